"""Every model and job gives on a GPU what it gives on the CPU.

`pytest --device cuda` takes a real one, and the default is a simulated one. The CPU's results are made while torch's
default device is "meta", on which any tensor made there by accident fails. A GPU has other random streams, so
only what does not depend on those is compared closely.
"""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from examples import Gauss, blobs, normal
from simulated_gpu import simulated_gpu

import uqgof
from uqgof import FlowEnsemble, GaussianMixture, Kernels, LikelihoodMixture, Measurements, Systematic, theories
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.global_fit.least_squares import LeastSquares
from uqgof.models.mixture.em import EM

TRAIN, DATA = blobs(600, 0), blobs(300, 1) + np.array([0.5, 0])
WEIGHTS = np.random.default_rng(0).uniform(0.5, 1.5, 600)
X = np.linspace(0, 1, 8)
QUICK = {"kernels": Kernels(centers=blobs(12, 2), width=1.5), "reference_size": 4096, "n_toys": 1, "n_jobs": 1}
REFERENCE_NOISE = 0.1  # of the statistic, between two random reference sets of this size
TINY = {"n_bins": 4, "width": 4, "max_epochs": 2, "batch_size": 200}


def measured(seed, slopes):
    rng = np.random.default_rng(seed)
    return [Measurements(X, rng.normal(slope * X, 0.1), 0.1, shifts=0.05) for slope in slopes]


def mixture(device):
    return GaussianMixture(3, n_starts=1, device=device).fit(TRAIN)


def warped_and_weighted(device):
    return GaussianMixture(3, n_starts=1, bounds=[(-30, 30), (-30, None)], transform=True, device=device).fit(
        TRAIN, WEIGHTS
    )


def of_all_kinds(device):
    x, y = TRAIN.T
    events = np.c_[np.where(y > np.median(y), x, -999), x > np.median(x), (2 * y).round()]
    return GaussianMixture(2, n_starts=1, tol=1e-3, device=device).fit(events)


def flows(device):
    return FlowEnsemble(2, **TINY, dropout=0.1, device=device).fit(TRAIN)


def own_members(device):
    members = [GaussianMixture(k, n_starts=1, device=each).fit(TRAIN[:300]) for k, each in ((1, "cpu"), (3, device))]
    return FlowEnsemble(members=members, device=device).fit(TRAIN)


def tilted(device):
    return uqgof.Tilted(GaussianMixture(1, device=device), n_kernels=30).fit(TRAIN)


def subclass(device):
    return Gauss(device=device).fit(TRAIN)


def generated(device):
    return uqgof.GeneratedSample(TRAIN, 600, device=device)


@pytest.fixture
def on_both(request, monkeypatch):
    monkeypatch.setattr("uqgof.models.mixture.model.MOST_REFITS_AT_ONCE", 2)  # all of these only to save time
    monkeypatch.setattr("uqgof.two_sample.features.JOINT_KERNELS", [(0.2, 32, 0.1)])
    monkeypatch.setattr("uqgof.two_sample.tail.POPULATION", (48, 48))
    monkeypatch.setattr("uqgof.engine.response.N_KERNELS", 32)
    monkeypatch.setattr("uqgof.engine.solver.TOLERANCE", 0.02)
    monkeypatch.setattr("uqgof.validation.localization.N_KERNELS", 50)
    monkeypatch.setattr("uqgof.engine.features.MEAN_CHUNK", 2**15)
    monkeypatch.setattr("uqgof.validation.localization.MODEL_EVENTS", (2**11, 2**11))

    def run(job):
        with torch.device("meta"):
            expected = job("cpu")
        torch.set_float32_matmul_precision("high")  # as many programs do, which must not reach our products
        with nullcontext() if (real := request.config.getoption("device")) else simulated_gpu() as gpu:
            found = job(real or "cuda")
        assert torch.get_float32_matmul_precision() == "high"
        assert real or not gpu.rough_products
        return found, expected

    yield run
    torch.set_float32_matmul_precision("highest")


def host(tensor, device):
    assert tensor.device.type == torch.device(device).type
    return tensor.cpu().numpy()


@pytest.mark.parametrize("build", [mixture, warped_and_weighted, subclass, generated, own_members])
def test_a_fit_gives_the_same_statistic_and_events_of_the_same_law(on_both, build):
    def job(device):
        model = build(device)
        result, sample = uqgof.goodness_of_fit(model, DATA, **QUICK), host(model.sample(4000, seed=0), device)
        assert result.first_toy_error is None
        assert np.array_equal(sample, host(model.sample(4000, seed=0), device))
        return result.statistic, sample

    (statistic, sample), (expected, theirs) = on_both(job)
    assert statistic == pytest.approx(expected, rel=REFERENCE_NOISE)
    assert (abs(sample.mean(0) - theirs.mean(0)) < 4 * theirs.std(0) * (2 / 4000) ** 0.5).all()


def test_a_mixture_of_all_kinds_of_column(on_both):
    def job(device):
        model = of_all_kinds(device)
        events = model.sample(4000, seed=0)
        result = uqgof.validate(None, events[:300], model, **QUICK | {"kernels": Kernels(10)}, progress=False).result
        assert result.first_toy_error is None
        return float(model.log_prob(events).mean()), host(events == -999, device).mean()

    found, expected = on_both(job)
    assert found == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("build", [partial(GaussianMixture, 2, n_starts=1), partial(FlowEnsemble, 1, **TINY)])
def test_a_conditional_model_and_both_its_tests(on_both, build):
    def job(device):
        report = uqgof.validate(TRAIN, DATA, build(device=device), given=1, **QUICK, progress=False)
        assert report.result.first_toy_error is None
        assert (host(report.model.sample(5, given=0.5), device)[:, 1] == 0.5).all()
        return report.samples.statistic

    found, expected = on_both(job)
    assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("calibration", ["gaussian", "asymptotic", "point"])
def test_the_other_calibrations(on_both, calibration):
    def job(device):
        model = GaussianMixture(1, device=device).fit(TRAIN)
        return uqgof.goodness_of_fit(model, DATA, calibration=calibration, **QUICK)

    found, expected = on_both(job)
    assert found.first_toy_error is expected.first_toy_error is None
    assert found.statistic == pytest.approx(expected.statistic, rel=REFERENCE_NOISE)


@pytest.mark.parametrize("build", [warped_and_weighted, flows, tilted, subclass])
def test_a_saved_fit_has_the_same_density_and_scores(on_both, build, tmp_path):
    def job(device):
        build(device).save(tmp_path / device)
        loaded = uqgof.load(tmp_path / "cpu", device)
        return [host(each(DATA), device) for each in (loaded.log_prob, loaded.scores, loaded.summed_scores)]

    for found, expected in zip(*on_both(job), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)  # flows work in single precision


@pytest.mark.parametrize("build", [warped_and_weighted, flows, tilted, subclass, generated])
def test_a_model_has_the_same_kernels(on_both, build, tmp_path):
    build("cpu").save(tmp_path / "model")
    centers = on_both(lambda on: host(KernelBasis.place(Kernels(20), uqgof.load(tmp_path / "model", on)).centers, on))
    np.testing.assert_allclose(*centers, atol=1e-6)


def test_a_seed_gives_the_same_mixture_and_a_gpu_repeats_it_exactly(on_both):
    train = uqgof.datasets.toy2d(9000, 0)

    def job(device):
        first, second = (GaussianMixture(5, n_starts=1, max_iter=3, device=device).fit(train) for _ in range(2))
        assert first.digest() == second.digest()
        return host(first.means, device)

    np.testing.assert_allclose(*on_both(job), atol=1e-3)


def test_toys_with_a_systematic_serve_on_another_device(on_both, tmp_path):
    subclass("cpu").save(tmp_path / "model")
    options = QUICK | {"systematics": {"shift": Systematic(TRAIN + 1, TRAIN - 1)}, "calibration": "gaussian"}
    found, expected = on_both(lambda on: uqgof.goodness_of_fit(uqgof.load(tmp_path / "model", on), DATA, **options))
    assert len(found.null.merge(expected.null)) == 1


def test_a_tilt_is_tested(on_both, tmp_path):
    """Its kernels lie at random, so both devices take one fit."""
    tilted("cpu").save(tmp_path / "model")
    found, expected = on_both(lambda on: uqgof.goodness_of_fit(uqgof.load(tmp_path / "model", on), DATA, **QUICK))
    assert found.first_toy_error is expected.first_toy_error is None
    assert found.statistic == pytest.approx(expected.statistic, rel=REFERENCE_NOISE)


def test_a_batch_of_refits_gives_what_single_ones_do(on_both):
    def job(device):
        model = mixture(device)
        assert (model.refits_at_once > 1) == (device != "cpu")
        for seed, refit in enumerate(model.cold_refits([0, 1])):
            alone = model.cold_refit(seed)
            np.testing.assert_allclose(*(host(each.log_prob(DATA), device) for each in (refit, alone)), atol=0.01)

    on_both(job)


def test_flows_are_gathered_and_tested(on_both):
    def job(device):
        model = FlowEnsemble(members=trained, device=device).fit(TRAIN)
        result = uqgof.goodness_of_fit(model, DATA, **QUICK)
        assert result.first_toy_error is None
        return result.statistic, host(model.weights, device)

    trained = flows("cpu")
    (statistic, weights), expected = on_both(job)
    assert statistic == pytest.approx(expected[0], rel=REFERENCE_NOISE)
    assert weights == pytest.approx(expected[1], abs=1e-3)


def test_data_sets_in_tension(on_both):
    def job(device):
        sets, choice = measured(0, [1, 1, 2]), {"max_components": 2, "n_toys": 19, "n_jobs": 1}
        report = uqgof.tension(sets, theories.polynomial, [0, 0], **choice, device=device)
        result = uqgof.goodness_of_fit(report.fit, measured(1, [1.5]), **QUICK | {"kernels": Kernels(12)})
        assert result.first_toy_error is None
        assert host(report.fit.components, device).shape == (2, 2)
        return report.table.query("method != 'Monte Carlo replicas'")

    pd.testing.assert_frame_equal(*on_both(job), rtol=1e-4)


def test_an_embedding_separates_its_classes(on_both):
    classes = {"a": TRAIN, "b": TRAIN[::-1] + 20}

    def job(device):
        embedding = uqgof.Embedding(1, n_steps=10, device=device).fit(classes)
        return [embedding.transform(each)["z1"] for each in classes.values()]

    for a, b in on_both(job):
        assert abs(a.median() - b.median()) > 2 * max(a.std(), b.std())


def test_the_sample_comparison(on_both):
    found, expected = on_both(
        lambda device: uqgof.compare_samples(TRAIN[:100], DATA[:100] + 1, min_pvalue=1e-4, device=device)
    )
    assert max(found.pvalue, expected.pvalue) <= 1e-4
    assert found.ranking.kind[0] == expected.ranking.kind[0]
    assert found.statistic == pytest.approx(expected.statistic, rel=1e-3)


def test_the_ranking_of_generators(on_both):
    entries = {"copy": TRAIN[:150]}
    found, expected = on_both(
        lambda device: uqgof.compare_generators(entries, TRAIN[:150], DATA[:150], min_pvalue=0.01, device=device).table
    )
    assert found.copied_share["copy"] == expected.copied_share["copy"] == 1
    assert found.distance["copy"] == pytest.approx(expected.distance["copy"], rel=1e-3)


def test_validate_with_weights_a_systematic_and_a_yield(on_both):
    def job(device):
        shift = Systematic(TRAIN[:, 1] + 1, TRAIN[:, 1] - 1)
        options = {"systematics": {"shift": shift}, "expected": 200, "data_weight": WEIGHTS[:300], "scan": True}
        model, kernels = GaussianMixture(1, device=device), Kernels(centers=DATA[:12, 1], width=1.5)
        report = uqgof.validate(TRAIN[:, 1], DATA[:, 1], model, **QUICK | {"kernels": kernels}, **options)
        assert report.result.first_toy_error is None
        assert report.regions[0].observed >= 0
        return report, report.anomaly_scores

    (found, scores), (expected, theirs) = on_both(job)
    assert (found.verdict, found.blames_model) == (expected.verdict, expected.blames_model)
    assert found.significance == pytest.approx(expected.significance, rel=REFERENCE_NOISE)
    assert np.corrcoef(scores, theirs)[0, 1] > 0.9


@pytest.mark.parametrize("method", ["gaussian", "bootstrap"])
def test_propagation(on_both, method):
    def job(device):
        model = GaussianMixture(1, device=device).fit(normal(500, 0))
        return uqgof.propagate(model, lambda x: x[:, 0], [-1, 0, 2], method=method, n_toys=4, n_jobs=1)

    found, expected = on_both(job)
    assert found.value == pytest.approx(expected.value, abs=1e-4)
    assert found.n_failed_toys == 0
    assert method == "bootstrap" or found.error == pytest.approx(expected.error, rel=1e-3)


def test_a_workspace(on_both, monkeypatch):
    monkeypatch.setattr("uqgof.studies.background.DRAWS_AT_ONCE", 2**15)
    monkeypatch.setattr("uqgof.studies.background.CHUNK", 2**12)
    monkeypatch.setattr("uqgof.engine.nuisances.SIMULATED_EVENTS", 2**10)

    def job(device):
        given = {"moved": Systematic(shift=0.1), "varied": Systematic(TRAIN + 1, TRAIN - 1)}
        model = GaussianMixture(1, device=device).fit(TRAIN, WEIGHTS)
        spec = uqgof.to_pyhf(model, DATA, column=0, bins=[-5, 0, 5], signal=DATA[:20], systematics=given)
        return [each["data"]["hi_data"] for each in spec["channels"][0]["samples"][1]["modifiers"][1::2]]

    np.testing.assert_allclose(*on_both(job), rtol=0.05)


def test_a_study(on_both):
    def job(device):
        sizes = {"n_train": 200, "n_test": 100, "n_fits": 2, "n_datasets": 1, "alpha": 0.5}
        return uqgof.power(blobs, blobs, GaussianMixture(1, device=device), shares=0.1, **sizes, **QUICK).to_dict()

    for study in on_both(job):
        assert (study["n_fits"], study["n_failed_toys"]) == (2, 0)


# The host does not wait for the GPU in inner loops


def test_a_step_of_flow_training_makes_no_wait():
    def count(batch_size):
        with simulated_gpu() as gpu:
            FlowEnsemble(1, **TINY | {"batch_size": batch_size, "dropout": 0.1}).fit(TRAIN)
        return gpu.waits

    assert count(600) == count(100)


def test_newton_waits_for_a_whole_batch_of_fits():
    def count(n_fits):
        with simulated_gpu() as gpu:
            fit = LikelihoodMixture(theories.polynomial, [0, 0], 1, device="cuda").fit(measured(0, [1, 1]))
            gpu.waits.clear()
            LeastSquares(fit).replicas(n_fits)
        return gpu.waits.total()

    assert count(1000) < 2 * count(10)


def test_a_step_of_the_embeddings_training_makes_no_wait():
    def count(n_steps):
        with simulated_gpu() as gpu:
            uqgof.Embedding(1, n_steps=n_steps).fit({"a": TRAIN, "b": TRAIN[::-1] + 20})
        return gpu.waits

    assert count(10) == count(15)


def test_a_search_finds_the_same_excess(on_both, monkeypatch):
    monkeypatch.setattr("uqgof.sidebands.kernels.N_KERNELS", 64)
    monkeypatch.setattr("uqgof.sidebands.tail.N_FIELDS", 8)
    mass = np.linspace(0, 1, 600)
    events = np.c_[mass, TRAIN + 30 * (abs(mass - 0.5) < 0.02)[:, None]]
    found, expected = on_both(lambda device: uqgof.search(events, 0, data_weight=WEIGHTS, device=device))
    assert (found.verdict, found.window) == ("excess", expected.window)
    assert found.significance == pytest.approx(expected.significance, abs=0.05)


def test_em_reads_back_seldom_and_for_a_whole_batch_of_refits(monkeypatch):
    passes, step = [], EM.maximization
    monkeypatch.setattr(EM, "maximization", lambda *given, **named: passes.append(1) or step(*given, **named))
    with simulated_gpu() as gpu:
        GaussianMixture(2, n_starts=1).fit(TRAIN).cold_refits(range(4))
    in_the_loop = sum(n for name, n in gpu.waits.items() if name.endswith(("_climb", "maximization", "expectation")))
    assert 0 < in_the_loop < len(passes) / 3


# The simulation itself


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: x[1:].numpy(),
        np.asarray,
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: x.long() @ x.long(),
        lambda x: x.normal_(generator=torch.Generator()),
    ],
)
def test_the_simulated_gpu_refuses_what_cuda_does(mistake):
    mistake(torch.ones(3))
    with simulated_gpu(), pytest.raises((RuntimeError, TypeError), match=r"(?i)cuda|device"):
        mistake(torch.ones(3, device="cuda"))


def test_the_simulated_gpu_counts_waits():
    with simulated_gpu() as gpu:
        x = torch.ones(3).to("cuda")
        assert float((x * 2)[x > 0].sum()) == 6
    assert gpu.waits.total() == 3
