import json
import math
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from examples import SMALLEST, Flaky, normal, with_bump
from scipy import stats

import uqgof
from uqgof import GaussianMixture, InputError, Kernels
from uqgof.datasets import toy2d

QUICK = {"n_jobs": 1, "kernels": Kernels(100), "n_toys": 12, "reference_size": 4096}
IN_1D = QUICK | {"kernels": Kernels(30), "reference_size": 2048}
NAMES = ["<script>alert(1)</script>", "$x_1$"]


@pytest.fixture(scope="module")
def bumped():
    train, data = (pd.DataFrame(each, columns=NAMES) for each in (toy2d(4000, 0), with_bump(toy2d(4000, 1), 0.025)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqgof.two_sample.tail.POPULATION", (48, 48))
        return uqgof.validate(train, data, GaussianMixture(8, n_starts=2, tol=1e-4), **QUICK | {"n_toys": 4})


def test_a_bump_makes_the_data_differ_and_is_located(bumped):
    first, data = bumped.regions[0], bumped.data.values.cpu().numpy()
    low, high = np.array([*first.bounds.values()]).T
    assert bumped.verdict == "data_differ"
    assert (low < [-0.5, 2.8]).all()
    assert (high > [-0.5, 2.8]).all()
    assert first.observed == ((data >= low) & (data <= high)).all(1).sum()
    truth = toy2d(400_000, 2)
    expected = ((truth >= low) & (truth <= high)).all(1).sum() / 100
    assert [first.expected, first.expected_from_training] == pytest.approx([expected] * 2, abs=4 * expected**0.5)
    signal, background = bumped.anomaly_scores[-100:], bumped.anomaly_scores[:-100]
    assert stats.mannwhitneyu(signal, background).statistic > 0.9 * len(signal) * len(background)


def test_the_page_stands_alone_and_keeps_names_as_text(bumped, tmp_path, monkeypatch):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    monkeypatch.setattr("uqgof.report.page.DPI", 20)
    bumped.save(tmp_path)
    tags, html = [], (tmp_path / "report.html").read_text()
    Page().feed(html + bumped._repr_html_())
    sources = [attributes[key] for _, attributes in tags for key in ("src", "href") if key in attributes]
    assert [source[:14] for source in sources] == ["data:image/png"] * 9
    assert "script" not in dict(tags)
    assert "&lt;script&gt;" in html
    assert "more events than expected" in html
    result = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    assert (result["verdict"], result["sample_pvalue"]) == ("data_differ", bumped.sample_pvalue)
    assert 0 < result["sample_pvalue"] < 1 / 400
    assert not result["sample_is_extrapolated"]
    assert np.array_equal(np.load(tmp_path / "anomaly_scores.npy"), bumped.anomaly_scores)
    with pytest.raises(InputError, match="already holds"):
        bumped.save(tmp_path)


@pytest.mark.usefixtures("coarse")
def test_a_stiff_model_is_blamed_only_if_its_training_sample_is_there_to_show_it():
    train, data = toy2d(3000, 0), toy2d(3000, 1)
    report = uqgof.validate(train, data, GaussianMixture(1), **QUICK)
    assert (report.verdict, report.blames_model, report.is_extrapolated) == ("model_rejected", True, False)
    assert report.significance > 5 + report.significance_error
    assert report.trust_horizon < 300
    assert re.search(f"at fault.* serves about {report.trust_horizon:.0f} events", report.meaning)
    alone = uqgof.validate(None, data, report.model, **QUICK)
    assert (alone.verdict, alone.blames_model, alone.level) == ("model_rejected", False, 0.05)
    assert alone.sample_pvalue is alone.trust_horizon is None
    assert "cause is open" in alone.meaning


@pytest.mark.usefixtures("coarse")
def test_a_faint_change_that_only_the_model_sees_leaves_the_cause_open():
    """A cluster in the far tail is plain under a normal law, but 300 training events say little there."""
    data = with_bump(normal(3000, 1)[:, None], 0.007, center=3.6, width=0.05)
    report = uqgof.validate(normal(300, 0), data, GaussianMixture(1), n_toys=10, n_jobs=1)
    assert (report.verdict, report.blames_model, report.trust_horizon) == ("model_rejected", False, math.inf)
    assert "cause is open" in report.meaning


@pytest.mark.usefixtures("coarse", "no_plots")
def test_without_data_half_is_held_out_and_edges_are_found(tmp_path):
    events = np.sort(np.random.default_rng(0).uniform(9, 9.7, 3001))  # sorted: a split by position would fail
    report = uqgof.validate(events, bounds=(None, 9.7), **IN_1D)
    assert (report.result.n_train, report.result.n_test) == (1501, 1500)
    assert report.verdict == "compatible"
    assert re.search("lower edge at 8.99.*, upper edge at 9.7$", str(report), re.MULTILINE)
    report.save(tmp_path)
    assert np.isfinite(np.load(tmp_path / "anomaly_scores.npy")).sum() == 1500
    assert json.loads((tmp_path / "result.json").read_text())["trust_horizon"] is None
    with pytest.raises(InputError, match="needs data"):
        uqgof.validate(events, model=report.model)


@pytest.mark.usefixtures("coarse")
def test_events_beyond_an_inferred_edge_are_evidence():
    train, data = np.random.default_rng(0).uniform(0, 1, (2, 2000))
    data[:20] = np.linspace(1.02, 1.03, 20)
    report = uqgof.validate(train, data, **IN_1D)
    assert (report.verdict, report.result.n_test) == ("data_differ", 2000)
    assert report.result.n_strays >= 20
    assert report.pvalue < 0.025
    assert report.regions[0].bounds["x1"][1] > 1.02
    assert set(report.anomaly_scores.argsort()[-report.result.n_strays :]) >= set(range(20))


FIVE_SIGMA = 2.9e-7


@pytest.mark.usefixtures("coarse", "rough_plots")
def test_nine_toys_that_all_fall_short_do_not_show_agreement(tmp_path):
    model, data = GaussianMixture(1).fit(normal(2000, 0)), with_bump(normal(2000, 1)[:, None], 0.03, center=2)
    counted = IN_1D | {"calibration": "bootstrap"}
    report = uqgof.validate(None, data, model, FIVE_SIGMA, **counted | {"n_toys": 9})
    assert (report.verdict, report.result.is_upper_limit) == ("inconclusive", True)
    assert "settle" in report.meaning
    report.save(tmp_path)
    assert "inconclusive" in (tmp_path / "report.html").read_text()
    few = uqgof.validate(None, data, model, **counted | {"n_toys": 3})
    assert (few.verdict, "so would n_toys=19" in few.meaning) == ("inconclusive", True)
    assert uqgof.validate(None, data, model, **counted | {"n_toys": 19}).verdict == "model_rejected"
    assert uqgof.validate(None, data, model, FIVE_SIGMA, **IN_1D).verdict == "model_rejected"


@pytest.mark.usefixtures("coarse")
def test_a_pvalue_that_few_toys_resolve_is_compatible():
    ideal = stats.norm.ppf((np.arange(500) + 0.5) / 500)
    report = uqgof.validate(None, ideal, GaussianMixture(1).fit(normal(2000, 0)), FIVE_SIGMA, **IN_1D | {"n_toys": 3})
    assert report.verdict == "compatible"


@pytest.mark.usefixtures("coarse")
def test_the_sample_test_decides_at_five_sigma():
    ideal = stats.norm.ppf((np.arange(500) + 0.5) / 500)
    train = with_bump(normal(500, 0)[:, None], 0.2, center=0, width=0.01)  # which the fit smooths over
    report = uqgof.validate(train, ideal, GaussianMixture(1), FIVE_SIGMA, **IN_1D | {"n_toys": 9})
    assert (report.verdict, report.ranking.kind[0]) == ("data_differ", "local deficit")
    assert report.sample_significance > 5


@pytest.mark.usefixtures("coarse")
def test_weights_that_leave_too_little_give_no_verdict():
    weights = np.r_[[300] * 3, np.ones(497)]
    report = uqgof.validate(
        normal(500, 0), normal(500, 1), GaussianMixture(1), train_weight=weights, **IN_1D | {"n_toys": 9}
    )
    assert (report.verdict, report.sample_pvalue, "weights" in report.meaning) == ("inconclusive", 1, True)


@pytest.mark.usefixtures("coarse")
def test_both_tests_count_a_repeated_row_once():
    train, data, options = normal(300, 0), normal(200, 1), IN_1D | {"n_toys": 9}
    plain = uqgof.validate(train, data, GaussianMixture(1), **options)
    repeated = uqgof.validate(train.repeat(3), data.repeat(2), GaussianMixture(1), **options)
    assert (repeated.pvalue, repeated.sample_pvalue) == (plain.pvalue, plain.sample_pvalue)
    assert uqgof.validate(train.repeat(3), data, repeated.model, **options).pvalue == plain.pvalue
    assert "900 rows count as 300" in str(repeated)
    assert np.isnan(repeated.anomaly_scores).tolist() == [False, True] * 200


@pytest.mark.usefixtures("coarse")
def test_failed_toys_alone_do_not_show_agreement():
    options = SMALLEST | {"calibration": "bootstrap", "n_toys": 19, "n_jobs": 1}
    report = uqgof.validate(None, normal(300, 1) + 1, Flaky(4).fit(normal(300, 0)), **options)
    assert report.result.n_failed_toys > 0
    assert (report.verdict, "failed toys" in report.meaning) == ("inconclusive", True)
