import numpy as np
import pandas as pd
import pytest
import torch
from examples import SMALL, SMALLEST, blobs, normal
from scipy import optimize, special, stats
from sklearn import mixture

import uqgof
from uqgof import DensityModel, GaussianMixture, InputError
from uqgof.datasets import toy2d


def total(model, events):
    return model.log_prob(events).sum().item()


@pytest.fixture(scope="module", params=[1, 2, 4])
def fitted(request):
    rng = np.random.default_rng(0)
    events = 50 + rng.gamma(3, size=(2000, request.param)) @ rng.normal(size=(request.param,) * 2)
    return GaussianMixture(3, device="cpu").fit(events), torch.tensor(events[:40])


def test_the_density_is_scipys(fitted):
    model, events = fitted
    parts = [
        stats.multivariate_normal(*each).logpdf(events) for each in zip(model.means, model.covariances, strict=True)
    ]
    expected = special.logsumexp(parts, b=model.weights.numpy()[:, None], axis=0)
    np.testing.assert_allclose(model.log_prob(events), expected, atol=1e-8)


def test_scores_match_autograd_and_finite_differences(fitted):
    model, events = fitted
    scores = model.scores(events)
    torch.testing.assert_close(scores, DensityModel._scores(model, events))
    torch.testing.assert_close(model.summed_scores(events), scores.sum(0))
    step = torch.linspace(-1, 1, model.n_parameters).double()
    torch.testing.assert_close(model.score_table(events).times(step), scores @ step)
    steps = 1e-6 * torch.eye(model.n_parameters).double()
    slopes = [(model.shifted(s).log_prob(events) - model.shifted(-s).log_prob(events)) / 2e-6 for s in steps]
    torch.testing.assert_close(scores, torch.stack(slopes, 1), atol=1e-4, rtol=1e-5)


def test_one_component_is_the_sample_mean_and_covariance():
    events = blobs(500, 0)
    model = GaussianMixture(1, device="cpu").fit(events)
    np.testing.assert_allclose(model.means[0], events.mean(0))
    np.testing.assert_allclose(model.covariances[0], np.cov(events.T, bias=True), rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_gaussians_run_to_the_optimum(seed):
    rng = np.random.default_rng(seed)
    events = np.r_[rng.normal(0, 1, 300), rng.normal(1.5, 1, 100)]
    model = GaussianMixture(2, device="cpu").fit(events)

    def loss(p):
        parts = stats.norm.logpdf(events[:, None], p[1:3], np.exp(p[3:])) + special.log_softmax([p[0], 0])
        return -special.logsumexp(parts, axis=1).sum()

    start = torch.cat([p.detach().flatten() for p in model.parameters()]).numpy()
    assert model.converged
    assert -total(model, events) < optimize.minimize(loss, start).fun + 0.01


def test_the_likelihood_reaches_scikit_learns():
    events = toy2d(10_000, 0)
    theirs = mixture.GaussianMixture(6, tol=1e-6, reg_covar=1e-8, max_iter=2000, random_state=0).fit(events)
    assert total(GaussianMixture(6).fit(events), events) > theirs.score(events) * len(events) - 1


@pytest.mark.parametrize("k", [4, 8])
def test_cold_fits_agree(k):
    events = toy2d(5000, 0)
    assert np.ptp([total(GaussianMixture(k, seed=seed).fit(events), events) for seed in range(8)]) < 10


@pytest.mark.usefixtures("small_constants")
def test_a_fit_cut_short_is_flagged():
    model = GaussianMixture(8, max_iter=2)
    report = uqgof.validate(toy2d(2000, 0), toy2d(500, 1), model, calibration="asymptotic", **SMALLEST)
    assert not report.result.fit_converged
    assert "did not converge" in str(report)


def test_auto_finds_k_and_refits_keep_it():
    model = GaussianMixture().fit(blobs(3000, 0))
    assert 3 <= model.n_components <= 6  # AIC errs upwards
    assert model.refit(normal(2000, 1).reshape(-1, 2), seed=1).n_components == model.n_components


@pytest.mark.usefixtures("small_constants")
def test_auto_leaves_little_bias_on_a_target_that_is_no_mixture():
    def rejections(k):
        samples = np.random.default_rng(0).standard_t(15, (15, 2, 3000))
        options = {"calibration": "asymptotic", "kernels": uqgof.Kernels(50), "reference_size": 4096}
        fits = ((GaussianMixture(k, n_starts=1, tol=1e-5).fit(train), data) for train, data in samples)
        return sum(uqgof.goodness_of_fit(*each, **options).pvalue < 0.05 for each in fits)

    assert rejections("auto") <= 3
    assert rejections(1) >= 8


def test_tail_events_get_no_spikes():
    train, fresh = np.random.default_rng(0).standard_t(2, (2, 3000))
    default, plain = (GaussianMixture(24, covariance_floor=floor).fit(train) for floor in (None, 1e-8))
    assert plain.covariances.min() < 1e-6 < default.covariances.min()
    assert total(default, fresh) > total(plain, fresh) + 20


def test_samples_follow_the_mixture_in_random_order():
    model = GaussianMixture(3, device="cpu").fit(blobs(5000, 0))
    events = model.sample(100_000, seed=0)[:20_000].numpy()
    direction = np.array([0.6, -0.8])
    means, deviations = model.means.numpy() @ direction, np.sqrt(direction @ model.covariances.numpy() @ direction)
    test = stats.kstest(
        events @ direction, lambda x: stats.norm.cdf(x[:, None], means, deviations) @ model.weights.numpy()
    )
    assert test.pvalue > 0.01


def test_weights():
    events = blobs(900, 0)
    counts = np.random.default_rng(0).integers(0, 4, 900)

    def density(train, weights=None):
        return GaussianMixture(3).fit(train, weights).log_prob(events)

    assert torch.equal(density(events, np.ones(900)), density(events))
    assert torch.equal(density(events, counts > 0), density(events[counts > 0]))
    torch.testing.assert_close(density(events, 1000 * counts), density(events, counts))
    torch.testing.assert_close(density(events, counts), density(events.repeat(counts, 0)), atol=1e-3, rtol=0)
    for wrong in (counts[1:], -counts, counts * np.nan):
        with pytest.raises(InputError, match="sample_weight"):
            density(events, wrong)


@pytest.mark.parametrize("k", ["auto", 8])
def test_a_wild_value_leaves_the_bulk_described(k):
    events, fresh = blobs(3000, 0), blobs(3000, 1)
    clean = total(GaussianMixture(k).fit(events), fresh)
    for wild in (1e3, 1e9):
        events[7, 1] = wild
        model = GaussianMixture(k).fit(events)
        assert total(model, fresh) > clean - 30
        assert uqgof.goodness_of_fit(model, fresh, calibration="asymptotic", **SMALL).pvalue > 1e-3


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda x: np.ones_like(x), "'odd' of the training sample is constant"),
        (lambda x: 2 * x + 1, "'x', 'odd' are identical or linearly dependent"),
        (lambda x: np.sign(x), "'odd' is not continuous"),
        (lambda x: np.where(np.arange(len(x)) % 3, 0, x), "'odd' is not continuous"),
        (lambda x: np.where(np.arange(len(x)) % 20, x[::-1], -999), "'odd' is not continuous"),
    ],
)
def test_degenerate_columns_are_named(column, message):
    frame = pd.DataFrame({"x": normal(2000, 0), "y": normal(2000, 1)})
    with pytest.raises(InputError, match=message):
        GaussianMixture().fit(frame.assign(odd=column(frame.x.to_numpy())), kinds={"odd": "continuous"})


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (np.empty((0, 2)), "at least 2"),
        ([[1.0, 2.0]], "at least 2"),
        (blobs(20, 0), "n_components=3 or fewer"),
        (np.tile(blobs(60, 0), (5, 1)), "distinct"),
        (blobs(100, 0).T, "events are rows"),
    ],
)
def test_too_few_events_are_refused_with_advice(events, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(16).fit(events)


def test_real_columns_with_atoms_and_outliers(public_data):
    frame = uqgof.read_events(public_data / "cms/Zmumu_Run2011A.csv", ["iso1", "Q1", "dxy2", "eta2"])
    drawn = GaussianMixture(3, n_starts=1).fit(frame[["iso1", "Q1"]]).sample_frame(20_000, seed=0)
    assert set(drawn.Q1) == {-1, 1}
    assert drawn.iso1.min() == 0
    assert (drawn.iso1 == 0).mean() == pytest.approx((frame.iso1 == 0).mean(), abs=0.015)
    model = GaussianMixture().fit(frame[["dxy2"]])
    assert stats.ks_2samp(model.sample(20_000, seed=0)[:, 0].cpu(), frame.dxy2).statistic < 0.02


@pytest.mark.parametrize("weighted", [False, True])
def test_refits_in_a_batch_are_those_made_one_by_one(weighted):
    events = uqgof.datasets.toy2d(3000, seed=0)
    model = uqgof.GaussianMixture(3, n_starts=2, device="cpu").fit(events, 1 + events[:, 1] if weighted else None)
    together, alone = model.cold_refits([0, 1, 2]), [*map(model.cold_refit, [0, 1, 2])]
    assert len({each.n_train for each in together}) == (3 if weighted else 1)
    for one, other in zip(together, alone, strict=True):
        assert one.converged
        assert one.log_prob(events).numpy() == pytest.approx(other.log_prob(events).numpy(), abs=0.02)
    assert together[0].log_prob(events).numpy() != pytest.approx(alone[1].log_prob(events).numpy(), abs=0.1)


def test_a_peak_too_narrow_for_single_precision_gets_its_width():
    rng = np.random.default_rng(0)
    peak = rng.normal(2, 3e-3, 5000)
    model = uqgof.GaussianMixture(2, tol=1e-6, device="cpu").fit(np.r_[rng.normal(0, 0.3, 20_000), peak])
    assert float(model.covariances.min().sqrt()) == pytest.approx(peak.std(), rel=1e-3)


@pytest.mark.parametrize(
    ("distance", "dtype"), [(1e2, np.float32), (1e4, np.float64), (1e5, np.float32), (1e6, np.float64)]
)
@pytest.mark.parametrize(("n", "share", "direction"), [(20_000, 0.5, [1]), (4000, 0.5, [1, 1]), (20_000, 0.05, [1, 0])])
def test_far_clusters_keep_their_widths(n, share, direction, distance, dtype):
    rng = np.random.default_rng(0)
    events = rng.normal(0, 0.3, (n, len(direction))) + np.outer(rng.random(n) < share, direction) * distance
    model = GaussianMixture(2, n_starts=1).fit(events.astype(dtype))
    assert model.converged
    assert model.covariances.diagonal(dim1=1, dim2=2).cpu().numpy() == pytest.approx(0.09, rel=0.1)


def test_a_small_far_cluster_is_not_widened_and_one_past_double_precision_is_refused():
    noise, side = 0.3 * normal(100, 0), np.arange(100) % 2
    model = GaussianMixture(2).fit(noise + 1e5 * side)
    assert sorted(model.covariances.flatten().tolist()) == pytest.approx(sorted(noise.reshape(-1, 2).var(0)), rel=1e-3)
    with pytest.raises(InputError, match="double precision"):
        GaussianMixture(2).fit(noise + 1e9 * side)


def test_a_fit_ignores_autocast_and_leaves_the_precision_of_products_as_it_was():
    expected, backend = GaussianMixture(3).fit(blobs(600, 0)).digest(), torch.backends.mkldnn.matmul
    before, backend.fp32_precision = backend.fp32_precision, "bf16"
    try:
        with torch.autocast("cpu"):
            assert GaussianMixture(3).fit(blobs(600, 0)).digest() == expected
        assert backend.fp32_precision == "bf16"
    finally:
        backend.fp32_precision = before


@pytest.mark.parametrize(("sizes", "places"), [([200] * 3, [0, 5, 1e6]), ([25, 25], [0, 100]), ([580, 20], [0, 1e5])])
@pytest.mark.parametrize("dimension", [1, 2])
def test_near_and_small_clusters_beside_far_ones_keep_their_widths(sizes, places, dimension):
    clusters = [np.random.default_rng(seed).normal(0, 0.3, (n, dimension)) for seed, n in enumerate(sizes)]
    events = np.vstack([each + np.eye(dimension)[0] * place for each, place in zip(clusters, places, strict=True)])
    model = GaussianMixture(len(sizes)).fit(events)
    variances = model.covariances[model.means[:, 0].argsort(), 0, 0].tolist()
    assert variances == pytest.approx([each[:, 0].var() for each in clusters], rel=0.1)


def test_more_data_get_more_components_and_a_given_number_stays():
    train = toy2d(1500, 0)
    few, many = (GaussianMixture().tuned_for(train, n).n_components for n in (15, 15_000))
    assert GaussianMixture().fit(train).n_components < few < many
    assert GaussianMixture(3).tuned_for(train, 15_000).arguments == GaussianMixture(3).arguments


def test_a_skew_is_straightened_in_three_columns_and_clusters_are_left_alone(tmp_path):
    rng = np.random.default_rng(0)
    shape = stats.johnsonsu(1.0, 1.8)
    centers = np.c_[np.zeros(10_000), rng.choice([0, 6], 10_000, p=[0.7, 0.3])]
    train, fresh = np.split(np.c_[shape.rvs(10_000, random_state=rng), rng.normal(centers)], 2)
    model = GaussianMixture(2, transform=True).fit(train)
    assert [name for name, each in model.describe()["warped_columns"].items() if each.get("skewed")] == ["x1"]
    clusters = np.log(0.7 * stats.norm.pdf(fresh[:, 2]) + 0.3 * stats.norm.pdf(fresh[:, 2], 6))
    truth = shape.logpdf(fresh[:, 0]) + stats.norm.logpdf(fresh[:, 1]) + clusters
    assert (model.log_prob(fresh).numpy() - truth).mean() == pytest.approx(0, abs=0.01)
    assert stats.kstest(model.sample(3000, seed=0)[:, 0], shape.cdf).pvalue > 0.01
    model.save(tmp_path / "model.safetensors")
    assert uqgof.load(tmp_path / "model.safetensors").digest() == model.digest()


@pytest.mark.usefixtures("small_constants")
def test_a_few_heavy_events_get_no_components_of_their_own():
    samples = np.random.default_rng(0).normal(0, 0.7, (6, 3000))
    sizes = [GaussianMixture().tuned_for(x, 1000, np.exp(0.5 * x**2 * (0.7**-2 - 1))).n_components for x in samples]
    assert max(sizes) <= 4  # the fewest for a shape in doubt


def test_one_component_is_kept_only_for_events_that_look_normal():
    rng = np.random.default_rng(0)
    normal, heavy = rng.normal(size=(2000, 3)), rng.standard_t(2, (2000, 3))
    assert [GaussianMixture().tuned_for(each, 2000).n_components for each in (normal, heavy)] == [1, 8]
