import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from scipy import stats
from sidebands.cases import BROKEN, drifting, frame, of_all_kinds

import uqgof
from uqgof.data.sample import as_sample
from uqgof.sidebands.spectrum import BinnedSpectrum
from uqgof.sidebands.tail import Field
from uqgof.sidebands.windows import Windows


@pytest.fixture(autouse=True)
def _coarse(monkeypatch):
    monkeypatch.setattr("uqgof.sidebands.spectrum.MOST_BINS", 64)
    monkeypatch.setattr("uqgof.sidebands.kernels.N_KERNELS", 256)
    monkeypatch.setattr("uqgof.sidebands.tail.DRAWN_KERNELS", 32)
    monkeypatch.setattr("uqgof.sidebands.tail.N_FIELDS", 16)


def with_signal(n_signal=60, n=4000, seed=0):
    """Both columns drift by many widths. The signal's rows come last, at a mass of 0.6."""
    rng = np.random.default_rng(seed)
    mass = np.r_[rng.random(n), rng.normal(0.6, 0.008, n_signal)]
    x, y = np.c_[rng.normal(size=(2, n)), rng.normal([[2.5], [-1]], 0.4, (2, n_signal))]
    return frame(100 + 50 * mass, x + 10 * mass, y + 3 * np.sin(3 * mass))


def test_a_resonance_is_found_with_its_window_region_and_rows():
    events = with_signal()
    events.index += 7
    result = uqgof.search(events, mass="mass")
    (region,) = result.regions
    assert (result.verdict, result.significance > 4, result.rough_ranges) == ("excess", True, [])
    assert 127 < result.window[0] < 130 < result.window[1] < 133

    cuts = [events[name].between(*each) for name, each in (region.bounds | {"mass": region.window}).items()]
    inside = np.flatnonzero(np.all(cuts, axis=0))
    assert sorted(result.candidates.row) == [*inside]
    assert result.candidates[events.columns].equals(events.iloc[result.candidates.row])
    assert region.observed == len(inside) < 2 * (inside >= 4000).sum()

    background = with_signal(0, 400_000, seed=1)
    cuts = [background[name].between(*each) for name, each in (region.bounds | {"mass": region.window}).items()]
    assert region.expected == pytest.approx(np.all(cuts, axis=0).sum() / 100, rel=0.5, abs=2)


def test_units_order_and_a_common_weight_change_nothing():
    events = with_signal(30)
    first = uqgof.search(events, "mass")
    other = (1000 * events + 5).assign(w=0.01, free_text=[*map(str, events.index)])[::-1]
    second = uqgof.search(other, "MASS", columns=["x1", "x2"], data_weight="w")
    assert second.statistic == pytest.approx(first.statistic, abs=0.01)
    assert second.window == pytest.approx(1000 * np.array(first.window) + 5)
    assert second.regions[0].observed == pytest.approx(first.regions[0].observed / 100)


def test_the_order_of_rows_and_columns_changes_nothing_among_equal_masses():
    events = with_signal(30, 2000).round({"mass": 1, "x1": 1})
    first, second = uqgof.search(events, "mass"), uqgof.search(events.to_numpy()[::-1, ::-1], 2)
    assert second.pvalue == pytest.approx(first.pvalue, rel=1e-3)
    assert sorted(len(events) - 1 - second.candidates.row) == sorted(first.candidates.row)
    assert "column 2 1" in str(second)


def test_copies_are_among_the_candidates():
    events = with_signal(60, 2000)
    result = uqgof.search(pd.concat([events, events]), "mass")
    assert len(result.candidates) == result.regions[0].observed == 2 * (result.candidates.row < len(events)).sum()


def test_masses_of_few_digits_beside_a_flag_are_no_copies():
    rng = np.random.default_rng(0)
    events = frame((9 + rng.exponential(0.3, 4000)).round(5), rng.random(4000) < 0.3)
    assert events.duplicated().sum() > 50
    once, twice = (BinnedSpectrum.of(as_sample(each)) for each in (events, pd.concat([events, events])))
    assert (len(once), once.notes, len(twice) <= 4000) == (4000, (), True)


@pytest.mark.parametrize(("n", "width"), [(3000, 0.02), (9000, 0.01)])
def test_a_peak_that_towers_over_the_spectrum_is_found(n, width):
    rng = np.random.default_rng(0)
    events = frame(np.r_[rng.random(3000), rng.normal(0.47, width, n)], np.r_[rng.random(3000) < 0.5, np.ones(n)])
    result = uqgof.search(events, "mass")
    assert (result.significance > 10, result.window[0] < 0.47 < result.window[1]) == (True, True)
    (region,) = result.regions
    assert abs(region.expected - events.mass.between(*region.window).sum() / 2) < 3 * region.expected_error < n / 4


@pytest.mark.parametrize("n", [0, 1])
def test_too_few_events_are_refused(n):
    with pytest.raises(uqgof.InputError, match=f"events, not {n}"):
        uqgof.search(with_signal(0, n), "mass")


def test_a_strong_dependence_on_the_mass_raises_few_alarms():
    pvalues = [uqgof.search(drifting(np.random.default_rng(seed), 3000), "mass").pvalue for seed in range(8)]
    assert sorted(pvalues)[2] > 0.05
    assert min(pvalues) > 0.001


@pytest.mark.parametrize(("case", "where"), [("step", 0.43), ("kink", 0.55), ("step_in_correlation", 0.52)])
def test_a_break_is_named_and_is_no_signal(case, where):
    result = uqgof.search(BROKEN[case](np.random.default_rng(0), 60_000), "mass")
    assert result.pvalue > 0.01
    assert any(low - 0.02 < where < high + 0.02 for low, high in result.rough_ranges)
    assert "not smooth" in str(result)


@pytest.mark.parametrize("shape", ["flat top", "half of all events"])
def test_a_large_resonance_is_not_explained_away(shape):
    rng = np.random.default_rng(0)
    mass, x = rng.random(6000), rng.normal(size=6000)
    if shape == "flat top":
        x += 1.5 * (abs(mass - 0.5) < 0.04)
    else:
        mass[:3000], x[:3000] = rng.normal(0.5, 0.01, 3000), x[:3000] + 3
    result = uqgof.search(frame(mass, x), "mass")
    assert (result.significance > 5, result.window[0] < 0.5 < result.window[1]) == (True, True)


def test_all_kinds_of_column_are_searched_and_saved_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    events = of_all_kinds(np.random.default_rng(0), 4000).rename(columns={"mass": "$<m>", "x1": "row"})
    events.loc[events.index[events["$<m>"].between(130, 133)][:50], "x4"] = "=tau"
    events.loc[:99, "$<m>"] = -999
    result = uqgof.search(events, "$<m>")
    assert (result.verdict, result.regions[0].description) == ("excess", "x4 =tau")
    assert "100 events whose mass is -999" in str(result)
    result.save(tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["window"] == [*result.window]
    saved = pd.read_csv(tmp_path / "candidates.csv")
    assert ({*saved.x4}, {*events.x4[saved.row_]}) == ({"'=tau"}, {"=tau"})
    assert "<m>" not in (tmp_path / "report.html").read_text()


def test_copies_heavy_weights_and_functions_of_the_mass_are_no_signal():
    events = with_signal(0, 2000)
    events = pd.concat([events, events, *[events[:1]] * 50]).assign(log_mass=lambda each: np.log(each.mass))
    result = uqgof.search(events, "mass", data_weight=np.r_[1, 1000, np.ones(len(events) - 2)])
    assert result.pvalue > 0.01
    assert [each.split()[:3] for each in result.notes] == [["2,050", "rows", "repeat"], ["The", "column", "log_mass"]]


def test_thin_sidebands_are_said_so(tmp_path):
    for events in (with_signal(20, 40), with_signal().assign(mass=lambda each: (each.mass / 10).round())):
        result = uqgof.search(events, "mass")
        assert (result.verdict, result.pvalue, result.window) == ("inconclusive", 1, None)
    result.save(tmp_path)
    assert "too thin" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"mass": "m"}, "mass: there is no column 'm'"),
        ({}, {"columns": []}, "at least one column beside the mass"),
        ({"x2": 1.0}, {}, "'x2' of the data is constant"),
        ({"x2": np.nan}, {}, "'x2' of the data is nan in row 1"),
        ({"mass": ["a", "b"] * 500}, {}, "must be a number"),
        ({"x1": lambda each: each.mass**2}, {"columns": "x1"}, "'x1' follows from the mass"),
        ({f"y{number}": 0.0 for number in range(98)}, {}, "takes 100 columns, not 101"),
        ({}, {"alpha": 5}, "alpha must be"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(uqgof.InputError, match=message):
        uqgof.search(with_signal(0, 1000).assign(**change), **{"mass": "mass"} | options)


def test_the_sidebands_predict_a_cubic_exactly():
    spectrum = BinnedSpectrum.of(as_sample(with_signal(), weights=np.linspace(1, 3, 4060)))
    windows, sums = Windows.of(spectrum), spectrum.yields * np.polyval([0.1, -0.3, 0.2, 5], spectrum.centers)
    assert windows.prediction() @ sums == pytest.approx(windows.profile @ sums)
    assert not (windows.prediction() * windows.inside).any()


def test_the_far_tail_is_that_of_independent_tests(monkeypatch):
    """So far out, T exceeds t only if one of the n tests does by itself, with Z² / 2 > t + log n."""
    monkeypatch.setattr("uqgof.sidebands.tail.N_FIELDS", 200)
    field = Field.__new__(Field)
    field._seed, field._shares, field._windows, field._kernels = 0, np.full(20, 1 / 20), torch.eye(20), torch.eye(10)
    for t in (10, 40):
        exact = stats.norm.isf(200 * stats.norm.sf(math.sqrt(2 * (t + math.log(200)))))
        assert field.tail(t).significance == pytest.approx(exact, abs=0.03)
