import json

import numpy as np
import pandas as pd
import pyhf
import pytest
from examples import Gauss, normal
from flow_examples import tiny_fit
from scipy import stats

import uqgof
from uqgof import GaussianMixture, InputError, Process, Systematic

N_TRAIN, N_DATA = 500, 1000
TRAIN, DATA, SIGNAL = normal(N_TRAIN, 0), normal(N_DATA, 1), 1 + 0.1 * normal(3000, 2)
EDGES = np.linspace(-2, 2, 9)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("uqgof.studies.background.DRAWS_AT_ONCE", 2**13)
    monkeypatch.setattr("uqgof.studies.background.CHUNK", 2**12)
    monkeypatch.setattr("uqgof.engine.nuisances.SIMULATED_EVENTS", 2**10)
    monkeypatch.setattr("uqgof.engine.response.N_KERNELS", 20)


@pytest.fixture(scope="module")
def model():
    return GaussianMixture(1).fit(TRAIN)


def export(model, data=DATA, **changes):
    options = {"column": 0, "bins": EDGES, "signal": SIGNAL, "signal_weight": 0.01, "name": "x"} | changes
    return json.loads(json.dumps(uqgof.to_pyhf(model, data, **options), allow_nan=False))


def parts(spec, sample=1):
    """The yields, and the modifiers' data by name and type."""
    found = spec["channels"][0]["samples"][sample]
    return np.array(found["data"]), {(each["name"], each["type"]): each["data"] for each in found["modifiers"]}


def shifts(spec):
    yields, modifiers = parts(spec)
    return np.array([each["hi_data"] - yields for (name, _), each in modifiers.items() if "_fit_" in name])


def rates(spec, **values):
    """As pyhf computes them."""
    pdf = pyhf.Workspace(spec, validate=False).model(validate=False)
    parameters = np.array(pdf.config.suggested_init())
    for name, value in ({"mu": 0} | values).items():
        parameters[pdf.config.par_slice(name)] = value
    return pdf.expected_actualdata(parameters)


def probabilities(edges, mean=None, std=None):
    return np.diff(stats.norm(TRAIN.mean() if mean is None else mean, std or TRAIN.std()).cdf(edges))


def test_two_parameters_give_two_modifiers_with_the_closed_forms_covariance(model):
    spec = export(model, expected=N_DATA)
    assert spec["observations"][0]["data"] == np.histogram(DATA, EDGES)[0].tolist()
    np.testing.assert_allclose(parts(spec, 0)[0], 0.01 * np.histogram(SIGNAL, EDGES)[0])
    truth, z = N_DATA * probabilities(EDGES), (EDGES - TRAIN.mean()) / TRAIN.std()
    assert abs((parts(spec)[0] - truth) / truth**0.5).max() < 0.3  # three times the promised noise
    slopes = N_DATA * np.diff([stats.norm.pdf(z), z * stats.norm.pdf(z) / 2**0.5]) / (N_TRAIN * truth) ** 0.5
    found = shifts(spec) / truth**0.5
    assert len(found) == 2
    np.testing.assert_allclose(found.T @ found, slopes.T @ slopes, atol=0.03)
    assert len(shifts(export(model, DATA[:5], expected=5))) == 0  # beside so few events, the fit's error is nothing


def test_pyhf_finds_a_signal_beside_empty_bins(model):
    spec = export(model, np.r_[DATA, SIGNAL[:150], 7.0], bins=[*EDGES, 3, 6, 8], signal_weight=0.05)
    workspace = pyhf.Workspace(spec)
    pdf = workspace.model()
    best = pyhf.infer.mle.fit(workspace.data(pdf), pdf, do_stitch=True)
    assert best[pdf.config.poi_index] == pytest.approx(1, abs=0.35)  # three standard deviations
    assert pdf.expected_actualdata(best)[-1] == pytest.approx(2 / 3, abs=0.15)  # as with a histogram of half the size
    assert parts(spec)[0].sum() == pytest.approx(sum(spec["observations"][0]["data"]))
    assert (5 * np.linalg.norm(shifts(spec), axis=0) < parts(spec)[0]).all()


def test_a_selection_has_the_expressions_of_read_events():
    def events(n, seed):
        x, kind = normal(n, seed), np.random.default_rng(seed).choice(["a", "b"], n)
        return pd.DataFrame({"x": x, "kind": kind})

    data, signal = events(N_DATA, 1)[["kind", "x"]], events(100, 2).assign(kind="b")
    model, options = GaussianMixture(1).fit(events(N_TRAIN, 0)), {"signal": signal, "expected": (N_DATA, 100)}
    spec = export(model, data, column="2 * x", select="kind == 'b' and x > 0", bins=[-1, 1, 2], **options)
    assert spec["observations"][0]["data"] == np.histogram(data.query("kind == 'b'").x, [0, 0.5, 1])[0].tolist()
    np.testing.assert_allclose(parts(spec)[0], N_DATA / 2 * probabilities([0, 0.5, 1]), rtol=0.15)
    np.testing.assert_allclose(rates(spec, x_norm=1), 1.1 * parts(spec)[0])
    errors = parts(spec, 0)[1]["x_signal_statistics", "staterror"]
    np.testing.assert_allclose(errors, 0.01 * np.histogram(signal.x, [0, 0.5, 1])[0] ** 0.5)


def test_systematics_keep_their_names_and_a_shift_moves_the_signal_too(model):
    processes = {"all": Process(TRAIN, scale=2, error=0.1)}
    tilt = Systematic(up_weight=np.exp(0.1 * TRAIN), down_weight=np.exp(-0.1 * TRAIN))
    spec = export(model, train=processes, expected="train", systematics={"a": Systematic(shift=0.1), "b": tilt})
    moved = N_DATA * probabilities(EDGES, TRAIN.mean() + 0.1)
    np.testing.assert_allclose(rates(spec, a=1), moved, rtol=0.04)
    np.testing.assert_allclose(rates(spec, b=1), moved, rtol=0.06)
    np.testing.assert_allclose(rates(spec, **{"all normalisation": -1}), rates(spec) / 1.1)
    signal = rates(spec, a=-1, mu=1) - rates(spec, a=-1)
    np.testing.assert_allclose(signal, 0.01 * np.histogram(SIGNAL - 0.1, EDGES)[0], atol=1e-9)


def test_weighted_data_count_in_effective_events(model):
    weights = np.random.default_rng(0).exponential(7, N_DATA)  # worth half as many events
    spec = export(model, data_weight=weights, expected=7 * N_DATA, bins=[-3, 0, 3])
    np.testing.assert_allclose(spec["observations"][0]["data"], N_DATA / 4, rtol=0.15)
    ratios = np.histogram(DATA, [-3, 0, 3], weights=weights)[0] / (7 * N_DATA * probabilities([-3, 0, 3]))
    np.testing.assert_allclose(spec["observations"][0]["data"] / parts(spec)[0], ratios, rtol=0.02)


def test_a_generated_sample_is_as_uncertain_as_both_of_its_samples():
    generated = normal(2000, 3)
    yields, modifiers = parts(export(uqgof.GeneratedSample(generated, N_TRAIN), expected=2000))
    np.testing.assert_allclose(yields, np.histogram(generated, EDGES)[0])
    np.testing.assert_allclose(modifiers["x_thin_bins", "shapesys"], (yields * (1 + 2000 / N_TRAIN)) ** 0.5)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: Gauss().fit(TRAIN),
        lambda: uqgof.wrap(stats.norm(), N_TRAIN),
        lambda: uqgof.Tilted(GaussianMixture(1), n_kernels=10).fit(TRAIN),
        lambda: GaussianMixture(1).fit(TRAIN, np.linspace(1, 2, N_TRAIN)),
    ],
    ids=["plugin", "wrapped", "tilted", "weighted"],
)
def test_each_kind_of_model_knows_a_half_about_as_well_as_its_training_sample(fit):
    spec = export(fit(), DATA[:200], bins=[-9, 0, 9])
    yields, modifiers = parts(spec)
    own = np.array(modifiers.get(("x_thin_bins", "shapesys"), [0, 0]))
    error = np.hypot(np.linalg.norm(shifts(spec)) / 2**0.5, np.linalg.norm(own) / 2)
    assert 0.75 < error / (200 * 0.5 / N_TRAIN**0.5) < 1.2  # √(2 / π) for a normal
    assert yields == pytest.approx([100, 100], abs=3 * error)


def test_flows_get_the_error_of_a_histogram():
    data = uqgof.datasets.toy2d(50, seed=5)
    yields, modifiers = parts(export(tiny_fit(), data, signal=data, bins=3, expected=50))
    np.testing.assert_allclose(modifiers["x_thin_bins", "shapesys"], (yields * 50 / 1000) ** 0.5, rtol=0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": stats.norm()}, "fitted model"),
        ({"model": GaussianMixture()}, "fit"),
        ({"data": TRAIN}, "independent"),
        ({"column": "mass"}, "no column 'mass'"),
        ({"select": "`0` > 99"}, "no signal event"),
        ({"select": "`0`.real > 0"}, "select"),
        ({"bins": [0, 2]}, "two bins"),
        ({"bins": [2, 0]}, "rising"),
        ({"bins": [50, 60], "signal": [55], "expected": 10}, "none of"),
        ({"signal_weight": -1}, "signal_weight"),
        ({"systematics": {"mu": Systematic(shift=0.1)}}, "rename"),
        ({"method": "point"}, "gaussian, bootstrap"),
    ],
)
def test_mistakes_are_named(model, changes, message):
    with pytest.raises(InputError, match=message):
        export(**{"model": model, "data": DATA[:50]} | changes)


@pytest.mark.parametrize("n", [0, 1])
def test_a_limit_needs_no_data_events(n):
    model = uqgof.GaussianMixture(1).fit(uqgof.datasets.normal(500, seed=0))
    spec = uqgof.to_pyhf(model, np.full((n, 1), 0.5), column=0, bins=[-9, 0, 9], signal=[0.1, 0.2], expected=3)
    assert spec["observations"][0]["data"] == [0, n]
    assert sum(spec["channels"][0]["samples"][1]["data"]) == pytest.approx(3, rel=0.01)
