"""Both tests, the ranking and the regions on counts, flags, text, markers and angles."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sample_test.cases import ntuple

import uqgof
from uqgof.two_sample.regions import Box

pytestmark = pytest.mark.usefixtures("coarse")

TRAIN, DATA = (ntuple(np.random.default_rng(seed), 3000) for seed in (2, 3))
compared = partial(uqgof.compare_samples, n_permutations=199, min_pvalue=0.004)
validated = partial(uqgof.validate, kernels=uqgof.Kernels(60), n_toys=3, n_jobs=1, progress=False)


def chosen(share):
    return np.random.default_rng(0).random(len(DATA)) < share


def with_lepton(events, seed, texts=("e", "mu", "tau")):
    return events.assign(lepton=np.random.default_rng(seed).choice(texts, len(events)))


@pytest.mark.parametrize(
    ("data", "columns", "words"),
    [
        (DATA.assign(is_tagged=DATA.is_tagged | chosen(0.1)), ("is_tagged",), "the share of 1 is higher by 0.0"),
        (DATA.assign(isolation=DATA.isolation.mask(chosen(0.25), 0)), ("isolation",), "expected with isolation 0"),
        (DATA.assign(pt1=np.random.default_rng(0).permutation(DATA.pt1)), ("n_jets", "pt1"), "correlation is lower"),
        (DATA.assign(phi=np.angle(np.exp(1j * (DATA.phi + 0.6)))), ("phi",), "the mean sine is lower"),
    ],
)
def test_the_ranking_names_a_difference_as_its_kind_has_it(data, columns, words):
    first = compared(TRAIN, data).ranking.iloc[0]
    assert (first["columns"], first.significance > 2.5) == (columns, True)
    assert words in first.description


def test_a_shift_beside_a_marker_is_a_shift_in_the_users_units():
    rng = np.random.default_rng(0)
    train, data = (np.where(rng.random(3000) < 0.5, -999, rng.normal(mean, 10, 3000)) for mean in (50, 52.5))
    first = compared(train, data).ranking.iloc[0]
    assert (first.kind, first["size"]) == ("shift", pytest.approx(data[data > 0].mean() - train[train > 0].mean()))


def test_a_peak_across_the_ends_of_a_period_is_one_region():
    rng = np.random.default_rng(0)
    train, data = rng.uniform(-np.pi, np.pi, (2, 3000))
    data[:150] = np.angle(np.exp(1j * rng.normal(np.pi, 0.12, 150)))
    report = validated(train, data, uqgof.GaussianMixture(2))
    (low, high), inside = report.regions[0].bounds["x1"], report.features_in_regions[0].x1
    assert 2.6 < low < 3.1
    assert -3.1 < high < -2.6
    assert len(inside) == report.regions[0].observed == ((data >= low) | (data <= high)).sum()
    assert "across the ends of its period" in report.ranking.description[0]


def test_honest_data_agree_and_the_summary_lists_the_kinds():
    report = validated(with_lepton(TRAIN, 0), with_lepton(DATA, 1), uqgof.GaussianMixture(4, n_starts=1, tol=1e-4))
    assert report.verdict == "compatible"
    for line in ("n_jets: count", "pt2: continuous, with a spike at -999", "lepton: category of e, mu and tau"):
        assert line in str(report)


def test_values_that_the_training_sample_never_shows_are_evidence():
    train = with_lepton(TRAIN[["n_jets", "pt1"]], 0).assign(veto=False)
    data = with_lepton(DATA[["n_jets", "pt1"]], 1).assign(veto=False)
    model = uqgof.GaussianMixture(2, n_starts=1, tol=1e-4).fit(train)
    test = uqgof.GoodnessOfFit(model, scan=True, kernels=uqgof.Kernels(30), n_toys=3, n_jobs=1)
    for column, value in (("lepton", "<photon>"), ("n_jets", 2.5), ("veto", True)):
        one, many = (data.assign(**{column: data[column].mask(data.index < n, value)}) for n in (1, 40))
        assert test(one).pvalue > 0.01 > 1e-4 > test(many).pvalue
    report = validated(train, data.assign(lepton=data.lepton.mask(data.index < 40, "<photon>")), model)
    assert report.verdict == "data_differ"
    assert report.ranking.description[0] == "40 more events than expected with lepton <photon>"
    assert "lepton <photon>" in report.regions[0].description
    assert set(report.features_in_regions[0].lepton) == {"<photon>"}


def test_a_stated_kind_that_only_the_data_contradict_is_a_difference():
    train, data = (pd.DataFrame({"n": each.n_jets}) for each in (TRAIN, DATA))
    assert compared(train, data.assign(n=data.n + 0.5 * chosen(0.1)), kinds={"n": "count"}).pvalue < 0.01


def test_a_bound_in_single_precision_holds_the_same_value_in_double():
    low, high = float(np.float32(5.3)), float(np.float32(5.7))
    events = torch.tensor([[5.2], [5.3], [low], [high], [5.7], [5.8]], dtype=torch.float64)
    assert Box((low,), (high,), 1.0).holds(events).tolist() == [False, True, True, True, True, False]


def test_new_categories_are_expected_where_many_were_seen_only_once():
    train, data = (pd.DataFrame({"t": ["a", "b"] * 200 + [f"{stem}{n}" for n in range(20)]}) for stem in ("old", "new"))
    model = uqgof.GaussianMixture(1).fit(train)
    result = uqgof.goodness_of_fit(model, data, scan=True, kernels=uqgof.Kernels(10), n_toys=3, n_jobs=1)
    assert (result.n_strays, result.parts["log_pvalue_of_strays"] > -3) == (20, True)
