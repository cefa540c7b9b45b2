import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uqgof
from uqgof.data.kinds import Kind
from uqgof.report.bins import Bins
from uqgof.studies.marginal_plots import marginal_panel
from uqgof.studies.marginals import marginals
from uqgof.two_sample import plots


def ntuple(seed, n, channels=("$ee$", "mu", "_tau")):
    rng = np.random.default_rng(seed)
    n_jets = 1 + rng.poisson(1.2, n)
    return pd.DataFrame(
        {
            "n_jets": n_jets,
            "channel": rng.choice(channels, n),
            "pt2": np.where(n_jets > 1, 20 + rng.exponential(15, n), -999.0),
            "isolation": np.where(rng.random(n) < 0.6, 0.0, rng.exponential(2, n)),
        }
    )


TOP, W, DATA = ntuple(0, 600, ("mu",)), ntuple(1, 900), ntuple(2, 800, ("$ee$", "mu", "new"))


@pytest.fixture(scope="module")
def comparison():
    processes = {"top": uqgof.Process(TOP, 0.5, 0.1), "_w": uqgof.Process(W, 2.0)}
    return uqgof.compare_samples(processes, DATA, n_permutations=19, min_pvalue=0.1)


def drawn(figure):
    """The data's points, by the texts at their ticks."""
    above, below = figure.axes
    points = above.containers[0][0].get_ydata()
    ticks = zip(below.get_xticks(), below.get_xticklabels(), strict=True)
    return {text.get_text(): points[int(x)] for x, text in ticks if x == int(x)}, points


def test_each_value_of_a_count_or_a_category_has_its_bar(comparison):
    assert drawn(plots.column(comparison, "channel"))[0] == {"_tau": 0} | DATA.channel.value_counts().to_dict()
    counts = {str(value): n for value, n in DATA.n_jets.value_counts().items()}
    assert drawn(plots.column(comparison, "n_jets"))[0].items() >= counts.items()


@pytest.mark.parametrize(("name", "value", "text"), [("pt2", -999, "−999"), ("isolation", 0, "0")])
def test_a_spike_has_its_own_bin_and_leaves_the_axis_to_the_rest(comparison, name, value, text):
    by_text, points = drawn(plots.column(comparison, name))
    assert by_text[text] == points[0] == (DATA[name] == value).sum()
    assert points[1:].max() < 0.5 * points[1:].sum()


def test_processes_are_stacked_with_their_scales(comparison):
    figure = plots.column(comparison, "channel")
    layers = {each.get_label().strip(): each.get_data() for each in figure.axes[0].patches if each.get_label()}
    scale = len(DATA) / (0.5 * len(TOP) + 2 * len(W))
    assert layers["top"].values.tolist() == pytest.approx([0, 0, 0.5 * len(TOP) * scale, 0])
    heights = layers["_w"].values - layers["_w"].baseline
    assert heights.tolist() == pytest.approx([*(2 * scale * W.channel.value_counts().sort_index()), 0])
    assert [each.get_text().strip() for each in figure.legends[0].get_texts()] == ["_w", "top", "data"]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_bins_follow_the_grid_of_a_rounded_column(dtype):
    values = np.tile((np.arange(93) / 10 + 0.05).astype(dtype), 20).astype(float)
    bins = Bins([values], Kind("rounded", step=0.1, origin=0.05), 40)
    assert set(np.bincount(bins.places(values))) == {60}


def test_a_marker_that_only_the_data_have_is_set_apart():
    train, data = np.random.default_rng(0).normal(size=(2, 1000))
    data[:100] = -999
    bins = Bins([train, data], Kind(), 20)
    assert (bins.contents()[0], np.bincount(bins.places(data))[0]) == ("-999", 100)
    assert bins.edges[0] > -4


def test_marginals_give_each_value_its_probability():
    model = uqgof.GaussianMixture(1).fit(W[["channel", "pt2"]])
    channel, pt2 = marginals(model, DATA[["pt2", "channel"]], 10, "gaussian", is_quick=True)
    assert channel.describe()["bins"] == ["$ee$", "_tau", "mu", "new"]
    assert channel.probability == pytest.approx([*W.channel.value_counts(normalize=True).sort_index(), 0], abs=0.015)
    assert channel.errors["gaussian"][:3] == pytest.approx([(2 / 9 / len(W)) ** 0.5] * 3, rel=0.3)
    assert (pt2.counts[0], pt2.counts.sum()) == ((DATA.pt2 == -999).sum(), len(DATA))
    assert drawn(marginal_panel(pt2))[0]["−999"] == pytest.approx((DATA.pt2 == -999).mean())


def test_the_page_has_its_parts_in_order_and_each_plot_as_pdf(comparison, tmp_path):
    worst = comparison.ranking[comparison.ranking["columns"].isin([("channel",), ("n_jets", "channel")])]
    replace(comparison, ranking=worst).save(tmp_path, command="uqgof compare select='x < 1'")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    titles = re.findall(r"<h\d>(.*?)<", html)
    assert titles[:4] == [
        "The data differ from the training sample",
        "What differs",
        "The worst columns",
        "The worst pairs",
    ]
    assert titles[4:6] == ["Pulls of the systematics", "Processes"]
    assert "<pre>uqgof compare select=&#39;x &lt; 1&#39;</pre>" in html
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "plots.pdf").read_bytes())) == html.count("<img") == 5
