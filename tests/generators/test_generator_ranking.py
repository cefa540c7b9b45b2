import json

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from matplotlib.figure import Figure

import uqgof

NAMES = ["pt", "<b>$eta_$", "=phi"]
QUICK = {"min_pvalue": 0.01, "device": "cpu"}


def draw(seed, n=400):
    mixing = [[1, 0.9, 0], [0, 0.4, 0], [0, 0, 1]]
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 3)) @ mixing, columns=NAMES)


TRAIN, DATA = draw(0), draw(1)


class Crashes(uqgof.GaussianMixture):
    def _sample(self, n):
        raise RuntimeError("no checkpoint\nand a second line")


@pytest.fixture(scope="module")
def ranking(tmp_path_factory):
    file = tmp_path_factory.mktemp("events") / "true.csv"
    draw(2).assign(extra=1.0).iloc[:, ::-1].to_csv(file, index=False)
    entries = {
        "copy": TRAIN.to_numpy(),
        "nan": draw(3).assign(pt=np.nan),
        "<i>$collapsed_$": draw(4).assign(**{"=phi": 0.0}),
        "=uncorrelated": draw(5).assign(pt=draw(6).pt),
        "file": file,
        # A fit to the 400 training events would really be worse than true events, and so need not tie with them
        "model": uqgof.GaussianMixture(1, device="cpu").fit(draw(9, 20_000).iloc[:, ::-1]),
        "narrow": draw(7)[["pt"]],
        "few": draw(8, 10),
        "leak": DATA,
        "missing": "nowhere.csv",
        "unfitted": uqgof.GaussianMixture(),
        "crashes": Crashes(1, device="cpu").fit(TRAIN),
        "unknown": object(),
    }
    return uqgof.compare_generators(entries, TRAIN, DATA, n_events=500, **QUICK)


def test_good_generators_tie_ahead_of_faulty_ones_and_a_copy_has_no_rank(ranking):
    table = ranking.table
    assert {*table.index[:2]} == {"file", "model"}
    assert ranking.best == table.index[0]
    assert [*table["rank"].dropna()] == [1, 2, 3, 4]
    assert [*table.tied_with_next[:2]] == [True, False]
    assert table.tied_with["file"] == ("model",)
    assert [*table.worth_is_lower_bound[:4]] == [True, True, False, False]
    assert [*(table.pvalue[:4] < 0.01)] == [False, False, True, True]
    assert table.index[4] == "copy"
    assert [*table.index[table.is_copy]] == ["copy"]
    assert table.n_events[["file", "model"]].tolist() == [400, 500]


def test_faults_are_named_as_the_generator_less_the_data(ranking):
    assert ranking.table.worst_columns["<i>$collapsed_$"] == ("=phi",)
    assert {*ranking.table.worst_columns["=uncorrelated"]} == {*NAMES[:2]}
    worst = ranking.differences("<i>$collapsed_$").iloc[0]
    assert (worst.kind, worst["size"] > 0) in (("width", False), ("local excess", True))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nan", "column 'pt' of the generated events is nan"),
        ("narrow", "the generated events have ['pt']"),
        ("few", "at least 100 events, not 10"),
        ("leak", "all of its events copy the data"),
        ("missing", "nowhere.csv"),
        ("unfitted", "fit"),
        ("crashes", "RuntimeError: no checkpoint"),
        ("unknown", "object"),
    ],
)
def test_a_broken_entry_gets_a_row_that_says_why(ranking, name, cause):
    row = ranking.table.loc[name]
    assert cause in row.problem
    assert "\n" not in row.problem
    assert np.isnan([row.pvalue, row.distance, row.worth]).all()
    assert f"{name} is not ranked" in str(ranking)


def test_the_files_keep_names_as_text(ranking, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
    savefig = Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **options: savefig(*arguments, **options | {"dpi": 20}))
    ranking.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("<img"), "<i>" in page, "&lt;i&gt;$collapsed_$" in page) == (3, False, True)
    assert "'=uncorrelated" in [*pd.read_csv(tmp_path / "table.csv")["name"]]
    saved = json.loads((tmp_path / "result.json").read_bytes(), parse_constant=pytest.fail)
    assert [row["name"] for row in saved["table"]] == [*ranking.table.index]
    assert saved["table"][0]["distance"] == ranking.table.distance.iloc[0]


def test_other_entries_change_nothing_and_a_lone_copy_is_not_the_best(ranking):
    alone = uqgof.compare_generators({"copy": uqgof.GeneratedSample(TRAIN, 400)}, TRAIN, DATA, **QUICK)
    assert alone.table.loc["copy"].equals(ranking.table.loc["copy"])
    assert alone.best is None
    assert "No generator is ranked" in str(alone)


def test_a_model_from_another_library_is_wrapped():
    fit = scipy.stats.multivariate_normal(TRAIN.mean(), TRAIN.cov())
    row = uqgof.compare_generators({"scipy": fit}, TRAIN, DATA, n_events=300, **QUICK).table.loc["scipy"]
    assert (row.n_events, row.pvalue > 0.01, row.worth_is_lower_bound) == (300, True, True)


def test_text_is_matched_by_its_labels_and_a_marker_hides_nothing():
    def events(seed, labels="abc"):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(2, 600))
        return pd.DataFrame(
            {"x": x, "jet": np.where(rng.random(600) < 0.3, -999, y), "type": rng.choice([*labels], 600)}
        )

    wide = events(4)
    wide.loc[wide.jet != -999, "jet"] *= 1.6
    entries = {"no a": events(2, "bc"), "wide": wide, "true": events(3)}
    table = uqgof.compare_generators(entries, events(0), events(1), **QUICK).table
    assert (table.index[0], table.tied_with["true"]) == ("true", ())
    assert table.worst_columns[["no a", "wide"]].tolist() == [("type",), ("jet",)]
    assert "fewer events than expected with type a" in table.difference["no a"]


def test_repeated_real_events_count_once_but_a_generator_s_repeats_are_a_fault():
    entries = {"copy": TRAIN[:200], "collapsed": draw(2, 30).loc[[*range(30)] * 20]}
    ranking = uqgof.compare_generators(entries, pd.concat([TRAIN] * 3), pd.concat([DATA] * 2), **QUICK)
    assert ranking.table.copied_share.to_dict() == {"collapsed": 0, "copy": 1}
    assert ranking.table.pvalue["collapsed"] < 0.01 < ranking.table.pvalue["copy"]
    assert "800 rows count as 400 events" in str(ranking)


@pytest.mark.parametrize(
    ("entries", "data", "message"),
    [
        ([TRAIN], DATA, "by name"),
        ({}, DATA, "by name"),
        ({"a": TRAIN}, TRAIN, "independent events"),
        ({"a": TRAIN}, DATA[:20], "at least 100 events, not 20"),
        ({"a": TRAIN[:5], "b": TRAIN * np.inf}, DATA, "no generator can be ranked: a: .*; b: column"),
    ],
)
def test_what_leaves_nothing_to_rank_is_refused(entries, data, message):
    with pytest.raises(uqgof.InputError, match=message):
        uqgof.compare_generators(entries, TRAIN, data, **QUICK)


def test_a_file_without_names_is_matched_by_position_and_a_rejected_winner_is_called_so(tmp_path):
    rng = np.random.default_rng(0)
    train, data, soft = (each.assign(pt=rng.poisson(2, len(each))) for each in (TRAIN, DATA, draw(2)))
    np.save(tmp_path / "soft.npy", soft.assign(pt=soft.pt + rng.normal(0, 0.05, len(soft))))
    ranking = uqgof.compare_generators({"soft": tmp_path / "soft.npy"}, train, data, **QUICK)
    assert "The sample test rejects it, in pt" in " ".join(str(ranking).split())
