import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uqgof
from uqgof.data.sample import as_sample
from uqgof.report.bins import Bins
from uqgof.two_sample import page, plots

pytestmark = pytest.mark.filterwarnings("error")

NAME = r"$\nosuch$ <b>=1"


def compared(train, data, **options):
    return uqgof.compare_samples(train, data, n_permutations=99, min_pvalue=0.01, **options)


def collinear(seed, resolution):
    x, noise = np.random.default_rng(seed).normal(size=(2, 1500))
    return pd.DataFrame({NAME: x, "y": 2 * x + resolution * noise})


@pytest.fixture(scope="module")
def comparison():
    return compared(collinear(0, 0.01), collinear(1, 0.02))


def test_a_saved_page_has_its_plots_and_shows_names_as_text(comparison, tmp_path):
    comparison.save(tmp_path)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (html.count("<img"), "&lt;b&gt;=1" in html, "<b>" in html) == (5, True, False)
    assert len(pd.read_csv(tmp_path / "ranking.csv")) == 3


@pytest.mark.usefixtures("rough_plots")
def test_a_collinear_pair_is_drawn_without_its_trend(comparison):
    figure, _ = plots.pair(comparison, (NAME, "y"))
    cells = figure.axes[0].collections[0].get_array().mean(axis=1).compressed()
    assert min(cells[0], cells[-1]) > 1.5 > 1 > cells.min()
    assert any(axes.get_ylabel().startswith("y − ") for axes in figure.axes)


def test_the_training_sample_is_scaled_to_the_data_with_errors_from_the_weights(comparison):
    train, data = as_sample([0, 0, 1, 1], weights=[3, -1, 2, 4]), as_sample([0, 1, 1], weights=[1, 1, 2])
    events = plots.Events.of(replace(comparison, train=train, data=data))
    assert events.sums(np.array([0, 0, 1, 1, 0, 1, 1]), 2).tolist() == [[1, 3], [1, 3], [2.5, 5], [1, 5]]


def binned(values):
    bins = Bins([values[::2], values[1::2]], None, 20)
    return bins, np.bincount(bins.places(values), minlength=bins.n)


def test_bins_suit_flags_counts_markers_and_heavy_tails():
    rng = np.random.default_rng(0)
    assert binned(np.tile([0.1, np.float32(0.1), 0.3, 3 * 0.1], 10))[1].tolist() == [20, 20]
    assert len({*binned(np.arange(4500.0) % 45)[1]}) == 1
    for sign, place in ((-1, 0), (1, -1)):
        bins, counts = binned(np.append(np.full(3000, sign * 999), rng.normal(size=5000)))
        assert (counts[place], bins.contents()[place]) == (3000, str(sign * 999))
        assert np.sort(counts)[-2] < 700
    assert binned(rng.standard_cauchy(5000))[1].max() < 1700
    assert binned(rng.lognormal(0, 3, 5000))[1].max() < 700
    assert len(binned(rng.lognormal(0, 9, 5000))[0].ticks(is_horizontal=False)) == 5


def test_awkward_columns_and_negative_weights_are_drawn(comparison):
    def sample(seed, n):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=n)
        columns = x, x, x > 0, np.where(x > 0, -999, x), 1.7e9 + 9 * x, np.where(x > 1.5, 1e-9 * x, 0), np.full(n, seed)
        return as_sample(np.stack(columns, 1), weights=rng.choice([-1, 2, 3], n))

    awkward = replace(comparison, train=sample(0, 2000), data=sample(1, 30), names=tuple("abcdefg"))
    for name in "cdefg":
        assert plots.column(awkward, name).axes[0].containers[0][0].get_ydata().sum() == awkward.data.total
    assert [len(plots.pair(awkward, names)) for names in ("ab", "cd", "ef", "dg")] == [2] * 4


@pytest.mark.usefixtures("rough_plots")
def test_one_column_has_no_pairs_and_an_inconclusive_page_no_statistic(tmp_path):
    train, data = np.random.default_rng(0).normal(size=(2, 200))
    comparison = compared(train, data, train_weight=np.append(1e4, np.ones(199)))
    assert [each.title for each in page.sections(comparison)] == ["What differs", "The worst columns"]
    comparison.save(tmp_path)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("<h1>The comparison is inconclusive" in html, "Null distribution" in html) == (True, False)
    assert json.loads((tmp_path / "result.json").read_text())["is_inconclusive"]
