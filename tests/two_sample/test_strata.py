"""The conditional sample test."""

import numpy as np
import pandas as pd
import pytest

import uqgof
from uqgof.numerics.cells import Cells


def events(n, seed, shift=0.0, slope=1.0, n_given=1):
    rng = np.random.default_rng(seed)
    given = rng.normal(shift, 1, (n, n_given))
    return pd.DataFrame(np.c_[slope * given.sum(1) + 0.2 * rng.normal(size=n), given], columns=[*"xabc"[: 1 + n_given]])


def test_cells_hold_equally_many_points_and_never_part_ties():
    points = np.c_[np.random.default_rng(0).normal(size=1024), np.repeat([0, 1e4], 512)]
    cells = Cells(points, 16)
    assert (np.bincount(cells.of_points) == 16).all()
    assert (cells(points) == cells.of_points).all()
    assert np.bincount(Cells(np.repeat([[1.0], [2.0]], [90, 10], 0), 4).of_points).tolist() == [90, 10]


@pytest.mark.parametrize("given", ["a", "abc"])
def test_another_spectrum_alone_is_no_difference(given, coarse):
    train, data = (events(2000, seed, shift, n_given=len(given)) for seed, shift in ((0, 0), (1, 0.5)))
    assert uqgof.compare_samples(train, data, given=[*given], min_pvalue=0.01).pvalue > 0.01


def test_another_slope_is_found_named_and_sized_at_the_spectrum_of_the_data(coarse):
    comparison = uqgof.compare_samples(events(2000, 0), events(2000, 1, 1, slope=1.06), given="a", min_pvalue=1e-3)
    assert comparison.pvalue < 0.003
    assert all("x" in each for each in comparison.ranking["columns"])
    assert np.average(comparison.train.values[:, 1], weights=comparison.train.weights) == pytest.approx(1, abs=0.1)


def test_weights_that_depend_on_the_modelled_column_bring_no_bias(coarse):
    """Without its weights, the training sample is 1.5 widths too high at every given value."""
    train, data = events(8000, 0), events(8000, 1, 0.5)
    train["x"] += 0.3
    weights = np.exp(-1.5 * (train.x - train.a) / 0.2)
    assert uqgof.compare_samples(train, data, train_weight=weights, given="a", min_pvalue=0.01).pvalue > 0.01


def test_a_category_is_compared_within_each_of_its_values(coarse):
    def tagged(seed, shares, rates):
        rng = np.random.default_rng(seed)
        group = rng.choice(3, 2000, p=shares)
        return pd.DataFrame({"group": np.array([*"abc"])[group], "tag": rng.random(2000) < np.array(rates)[group]})

    train, shares = tagged(0, [0.6, 0.3, 0.1], [0.1, 0.5, 0.9]), [0.2, 0.3, 0.5]
    same, other = (
        uqgof.compare_samples(train, tagged(1, shares, rates), given="group", min_pvalue=0.001).pvalue
        for rates in ([0.1, 0.5, 0.9], [0.1, 0.67, 0.9])
    )
    assert same > 0.01 > other
