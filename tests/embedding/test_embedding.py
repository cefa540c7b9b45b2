import json
import math
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu, norm
from shortcuts import (
    imported_afresh,
    small_chunks,  # noqa: F401
)

import uqgof
from uqgof import Embedding, InputError, Systematic, cli
from uqgof.data import jets as jet_sample
from uqgof.data.files import write_events
from uqgof.data.sample import as_sample
from uqgof.datasets import jets
from uqgof.embedding.separation import neighbour_auc
from uqgof.embedding.training import supervised_contrastive
from uqgof.engine.options import Options
from uqgof.report import figures
from uqgof.validation import page
from uqgof.validation.samples import Samples

ROOT = Path(__file__).parents[2]
QUICK = {"calibration": "asymptotic", "reference_size": 2048, "kernels": uqgof.Kernels(40), "alpha": 0.2}
QUICK_KEYS = ("model.n_components=3", "test.reference_size=2048", "test.kernels.n=40", "alpha=0.2")


@pytest.fixture(scope="module")
def qcd():
    return jets("qcd", 3000)


@pytest.fixture(scope="module")
def top():
    return jets("top", 2000)


@pytest.fixture(scope="module")
def embedding(qcd, top):
    return Embedding(n_per_class=1000, n_steps=100, device="cpu").fit({"qcd": qcd, "top": top})


def test_the_loss_is_that_of_its_definition():
    points, labels = np.random.default_rng(0).normal(size=(9, 5)), [0, 1, 0, 2, 1, 1, 2, 0, 1]

    def affinity(i, j):
        return math.exp(points[i] @ points[j] / math.hypot(*points[i]) / math.hypot(*points[j]) / 0.3)

    terms = []
    for i in range(9):
        others = [j for j in range(9) if j != i]
        total = sum(affinity(i, j) for j in others)
        terms.append(np.mean([-math.log(affinity(i, j) / total) for j in others if labels[j] == labels[i]]))
    found = supervised_contrastive(torch.tensor(points), torch.tensor(labels), 0.3)
    assert float(found) == pytest.approx(np.mean(terms), rel=1e-12)


def test_it_finds_what_parts_the_classes_among_noise():
    """They lie 2 standard deviations apart in the difference of two columns, and hardly in either alone."""
    first, second = np.random.default_rng(0).normal(size=(2, 3000, 10))
    second[:, 0] += 2
    for each in (first, second):
        each[:, 1] *= 3
        each[:, 0] += each[:, 1]
    found = Embedding(2, n_steps=100, device="cpu").fit({"first": first, "second": second})
    assert found.classes == {"first": 1500, "second": 1500}
    auc = neighbour_auc(*(found.transform(found.unseen(each)).to_numpy() for each in (first, second)))
    assert auc == pytest.approx(norm.cdf(2**0.5), abs=0.04)


def test_the_points_fill_a_volume_of_order_one(embedding, qcd, top):
    trained = pd.concat([embedding.transform(each[embedding.seen(each)]) for each in (qcd, top)])
    np.testing.assert_allclose(trained.mean(), 0, atol=1e-9)
    np.testing.assert_allclose(trained.cov(), np.eye(4), atol=2e-3)
    points = embedding.transform(embedding.unseen(qcd)).to_numpy()
    assert mannwhitneyu(embedding.transform(top)["z1"], points[:, 0]).statistic > 0.95 * len(top) * len(points)
    # On a sheet, such as a sphere, the neighbours of a point would lie flat.
    near = np.linalg.norm(points[:200, None] - points, axis=2).argsort(1)[:, :30]
    extents = np.linalg.svdvals(points[near] - points[near].mean(1, keepdims=True))
    assert np.median(extents[:, -1] / extents[:, 0]) > 0.3


def test_the_fit_depends_on_the_seed_and_not_on_units_or_the_form_of_the_labels(qcd, top):
    def fit(*arguments, seed=0):
        return Embedding(2, n_steps=10, seed=seed, device="cpu").fit(*arguments)

    state, table = torch.get_rng_state(), pd.concat([qcd[:300], top[:100]])
    labels = ["qcd"] * 300 + ["top"] * 100
    expected = fit({"qcd": qcd[:300], "top": top[:100].iloc[:, ::-1]}).transform(table)
    assert torch.equal(state, torch.get_rng_state())
    assert fit(table.assign(kind=labels), "kind").transform(table).equals(expected)
    other_units = table.to_numpy() * np.geomspace(1e-9, 1e9, 8) + 3e-9
    np.testing.assert_allclose(fit(other_units, labels).transform(other_units), expected, atol=1e-3)
    assert not np.allclose(fit(table, labels, seed=1).transform(table), expected, atol=0.1)


def test_columns_are_found_by_name(embedding, qcd):
    table = qcd[5:9]
    found = embedding.transform(table.iloc[:, ::-1].assign(note="text", gap=np.nan))
    assert found.equals(embedding.transform(table.to_numpy()).set_axis(table.index))
    assert list(found) == ["z1", "z2", "z3", "z4"]
    assert np.isfinite(embedding.transform(table * 1e30)).all(axis=None)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_its_training_events_are_known_in_any_file(embedding, qcd, tmp_path, suffix):
    seen = embedding.seen(qcd)
    assert seen.sum() == 1000
    assert not embedding.seen(jets("qcd", 20_000)[3000:]).any()
    write_events(tmp_path / f"a.{suffix}", qcd.astype(np.float32).iloc[::-1, ::-1])
    assert (embedding.seen(uqgof.read_events(tmp_path / f"a.{suffix}")) == seen[::-1]).all()
    assert embedding.unseen(qcd.assign(note="text")).equals(qcd.assign(note="text")[~seen])
    assert torch.equal(embedding.unseen(torch.tensor(qcd.to_numpy())), torch.tensor(qcd[~seen].to_numpy()))


def test_a_saved_encoder_applies_without_lightning(embedding, qcd, tmp_path):
    embedding.save(tmp_path / "encoder.safetensors")
    with imported_afresh(without=("pytorch_lightning",)) as package:
        opened = package.load(tmp_path / "encoder.safetensors")
        assert opened.transform(qcd).equals(embedding.transform(qcd))
        assert opened.describe() == embedding.describe()
        assert (opened.seen(qcd) == embedding.seen(qcd)).all()


def test_an_encoder_saved_earlier_gives_what_it_gave():
    opened = uqgof.load(ROOT / "tests/saved/embedding-format-1.safetensors")
    np.testing.assert_allclose(opened.transform([[5.0, 0.3, 0.7]]), [[-0.150274077512, 1.283199162506]], atol=1e-9)
    assert opened.seen(jets("top", 200)).sum() == 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, b: Embedding().fit(a), "one table and its labels"),
        (lambda a, b: Embedding().fit({"a": a}), "at least 2 classes"),
        (lambda a, b: Embedding().fit({"a": a, "b": b[:30]}), "on 15 of its 30 events"),
        (lambda a, b: Embedding().fit({"a": a, "b": b.drop(columns="ptd")}), "do not share the columns 'ptd'"),
        (lambda a, b: Embedding().fit({"a": a.assign(y=0), "b": b.assign(y=1)}), "'y' is constant within each class"),
        (lambda a, b: Embedding(9).fit({"a": a.assign(y=2 * a.ptd), "b": b.assign(y=2 * b.ptd)}), "span 8 dim"),
        (lambda a, b: Embedding().fit(a, "ptd"), "must name classes"),
        (lambda a, b: Embedding().fit(a, "kind"), "no column 'kind'"),
        (lambda a, b: Embedding().fit(a, [0, 1]), "one for each row"),
        (lambda a, b: Embedding().fit(a[:3], ["a", None, "b"]), "label in row 2 is missing"),
        (lambda a, b: Embedding().transform(a), "not fitted"),
        (lambda a, b: uqgof.validate(a, b, embedding="encoder.safetensors"), "must be a fitted uqgof.Embedding"),
        (lambda a, b: jets("gluon"), "one of qcd, w, z, higgs, top"),
    ],
)
def test_mistakes_are_named(qcd, top, call, message):
    with pytest.raises(InputError, match=message):
        call(qcd, top)


@pytest.mark.usefixtures("coarse")
def test_validate_drops_the_encoders_events_and_keeps_the_rows_in_line(embedding, qcd, top, tmp_path, monkeypatch):
    train, data = qcd[:2000], pd.concat([qcd[2000:], top[:150]]).iloc[:, ::-1]
    weights = np.random.default_rng(0).uniform(1, 2, len(train))
    report = uqgof.validate(train, data, uqgof.GaussianMixture(3), embedding=embedding, train_weight=weights, **QUICK)
    in_train, in_data = ~embedding.seen(train), ~embedding.seen(data)
    points = embedding.transform(train[in_train]), embedding.transform(data[in_data])
    by_hand = uqgof.validate(*points, uqgof.GaussianMixture(3), train_weight=weights[in_train], **QUICK)
    assert report.verdict == "data_differ"
    assert report.result.statistic == pytest.approx(by_hand.result.statistic, rel=1e-6)
    assert (np.isnan(report.anomaly_scores) == ~in_data).all()
    assert np.nanmean(report.anomaly_scores[1000:]) > np.nanmean(report.anomaly_scores[:1000]) + 0.3
    assert f"{(~in_train).sum():,} row(s) of train that trained the encoder" in str(report)

    inside = report.features_in_regions[0]
    assert len(inside) == report.regions[0].observed
    assert (inside.to_numpy() == data[list(qcd)].iloc[inside.index].to_numpy()).all()
    assert (inside.index >= 1000).mean() > 0.5
    assert "log_mass 5." in "".join(page._region_table(report)["In features"][:1])

    monkeypatch.setattr("uqgof.validation.page.write", lambda *_: None)  # its plots take seconds
    report.save(tmp_path)
    assert uqgof.load(tmp_path / "embedding.safetensors").transform(qcd).equals(embedding.transform(qcd))
    counts = json.loads((tmp_path / "result.json").read_text())["embedding"]["seen_rows"]
    assert counts == {"train": (~in_train).sum(), "data": (~in_data).sum()}


def test_held_out_rows_are_unseen_ones(embedding, qcd):
    given = Samples.checked(qcd, None, None, None, None, embedding, Options())
    assert given.tested.sum() == len(given.train.weights) == 1000
    assert not (given.tested & embedding.seen(qcd)).any()
    np.testing.assert_allclose(embedding.transform(qcd[given.tested]), given.data.values, atol=1e-12)
    assert given.embedded.features.equals(qcd[given.tested].reset_index(drop=True))


def test_systematics_of_the_features_are_carried_into_the_embedding(embedding, qcd):
    def shifted(events, nu):
        return events.assign(log_mass=events["log_mass"] + 0.1 * nu)

    other, unseen, weights = jets("qcd", 4500)[2500:], ~embedding.seen(qcd), 1 + qcd["tau21"].to_numpy()
    systematics = {
        "shift": Systematic(shift={"log_mass": 0.1}),
        "function": Systematic(transform=shifted),
        "copies": Systematic(shifted(qcd, 1), shifted(qcd, -1)),
        "weights": Systematic(up_weight=weights),
        "other": Systematic(other, up_weight=np.full(2000, 1.65)),
    }
    given = Samples.checked(qcd, None, None, None, None, embedding, Options(systematics=systematics))
    carried = given.systematics
    for name in ("shift", "function", "copies"):
        for events, nu in ((carried[name].up, 1), (carried[name].down, -1)):
            expected = embedding.transform(shifted(qcd[unseen], nu))
            np.testing.assert_allclose(as_sample(events).values, expected, atol=1e-12)
    np.testing.assert_allclose(carried["weights"].up_weight, weights[unseen] * weights.sum() / weights[unseen].sum())
    assert len(carried["other"].up) == (~embedding.seen(other)).sum() < 2000
    assert carried["other"].up_weight.sum() / given.nominal.weights.sum() == pytest.approx(1.65 * 2000 / 3000)


@pytest.mark.usefixtures("coarse")
def test_a_shift_of_a_feature_is_pulled_through_the_embedding(embedding):
    fresh = jets("qcd", 7000)[3000:]
    train, data = fresh[:2000], fresh[2000:].assign(log_mass=fresh["log_mass"][2000:] + 0.04)
    options = {"embedding": embedding, "systematics": {"mass": Systematic(shift={"log_mass": 0.04})}}
    options |= QUICK | {"calibration": "gaussian", "n_toys": 1, "n_jobs": 1, "scan": False}
    found = uqgof.validate(train, data, uqgof.GaussianMixture(3), **options).result.systematics["mass"]
    assert found["constraint"] < 0.4
    assert found["pull"] == pytest.approx(1, abs=3 * found["constraint"])


def test_what_cannot_pass_through_an_embedding_is_refused(embedding, qcd):
    validate, fresh = partial(uqgof.validate, embedding=embedding), embedding.unseen(qcd)
    with pytest.raises(InputError, match="all rows of the data trained the encoder"):
        validate(fresh, qcd[embedding.seen(qcd)])
    with pytest.raises(InputError, match="needs the columns 'ptd', which are not in the data"):
        validate(fresh, fresh.drop(columns="ptd"))
    with pytest.raises(InputError, match=r"\d+ rows of the data trained the encoder, so .* cannot be counted"):
        validate(qcd[:2000], qcd[2000:], expected=1000)
    with pytest.raises(InputError, match="systematic 'a' moves features"):
        validate(None, fresh, systematics={"a": Systematic(scale=0.01)})
    with pytest.raises(InputError, match="systematic 'a': there is no column 'z1'"):
        validate(fresh, systematics={"a": Systematic(shift={"z1": 0.01})})


@pytest.mark.usefixtures("rough_plots")
def test_the_plot_shows_each_class_under_its_own_name(embedding, qcd, top):
    figure = uqgof.plot_classes({"_qcd": qcd[["log_mass", "tau32"]], "$top^": top[["tau32", "log_mass"]]})
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_qcd", "$top^"]
    shares, edges, _ = figure.axes[0].patches[1].get_data()
    assert np.exp(edges[shares.argmax()]) == pytest.approx(173, abs=15)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, quick_hydra, coarse):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "hydra._internal.hydra.Hydra.get_mode", lambda *_, **__: None
    )  # it composes the config once more
    monkeypatch.setattr("uqgof.validation.page.write", lambda *_: None)  # plots take seconds
    monkeypatch.setattr(figures, "save_figure", lambda figure, stem: stem.with_suffix(".png").write_text(figure))
    monkeypatch.setattr("uqgof.embedding.plots.plot_classes", ",".join)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["uqgof", *arguments, "output=out"])
        try:
            cli.main()
        except SystemExit:
            return capsys.readouterr().err
        return Path("out").rename(f"out{len(list(Path().glob('out*')))}")

    return run


def result(folder):
    return json.loads((folder / "result.json").read_text())


def test_the_command_trains_what_python_trains(run, qcd, top, monkeypatch):
    classes = {"qcd": qcd[:200], "top": top[:200]}
    for name, table in classes.items():
        table.to_csv(f"{name}.csv", index=False)
    pd.concat([table.assign(y=name) for name, table in classes.items()]).to_csv("both.csv", index=False)
    expected = Embedding(2, n_steps=10, seed=3).fit(classes).transform(qcd)
    for given in ("classes=[qcd.csv,top.csv]", "+classes.qcd=qcd.csv +classes.top=top.csv", "train=both.csv label=y"):
        out = run("embed", *given.split(), "embedding.dimension=2", "embedding.n_steps=10", "seed=3")
        np.testing.assert_allclose(uqgof.load(out / "embedding.safetensors").transform(qcd), expected, atol=1e-4)
        assert result(out)["auc"]["top"] > 0.8
        assert (out / "embedding.png").read_text() == "qcd,top"
    assert "together with label=COLUMN" in run("embed", "train=both.csv")
    monkeypatch.setattr(jet_sample, "jets", partial(jets, n=200))
    assert list(result(run("embed", "embedding.n_steps=10"))["auc"]) == ["w", "z", "higgs", "top"]


def test_every_task_drops_the_encoders_events_from_its_files(run, embedding, qcd):
    embedding.save("encoder.safetensors")
    table = qcd.assign(w=1 + qcd["tau21"], note="text")
    table[:1000].to_csv("sim.csv", index=False)
    table[1000:1600].assign(ptd=table["ptd"].drop(1003)).to_csv("obs.csv", index=False)
    unseen, through = ~embedding.seen(qcd), ("embedding_file=encoder.safetensors", "drop_invalid=true")
    usable = unseen[1000:1600] & (np.arange(600) != 3)
    seen_rows = {"train": 1000 - unseen[:1000].sum(), "data": 599 - usable.sum()}

    out = run("embed", *through, "data=obs.csv", "keep=w")
    expected = embedding.transform(table[1000:1600][usable]).join(table["w"])
    np.testing.assert_allclose(uqgof.read_events(out / "events.csv"), expected, atol=1e-9)
    assert (np.load(out / "rows.npy") == np.flatnonzero(usable)).all()

    fit = run("fit", *through, "train=sim.csv", "train_weight=w", "model.n_components=3")
    by_hand = uqgof.GaussianMixture(3).fit(
        embedding.transform(qcd[:1000][unseen[:1000]]), table["w"][:1000][unseen[:1000]]
    )
    np.testing.assert_allclose(uqgof.load(fit / "model.safetensors").means, by_hand.means, atol=1e-6)
    assert (fit / "embedding.safetensors").exists()

    saved = f"model_file={fit}/model.safetensors"
    out = run(
        "validate", *through, saved, "train=sim.csv", "data=obs.csv", *QUICK_KEYS[1:], "test.calibration=asymptotic"
    )
    assert result(out)["embedding"]["seen_rows"] == seen_rows
    assert (np.isnan(np.load(out / "anomaly_scores.npy")) == ~usable).all()

    small = ("n_fits=2", "n_datasets=1", "shares=0.1", "calibrations=[asymptotic]", "test.n_jobs=1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqgof.studies.closure.Study.plot", lambda _: "")
        out = run("power", *through, "train=sim.csv", "signal=obs.csv", *small, *QUICK_KEYS)
    assert result(out)["embedding"]["seen_rows"] == {"train": seen_rows["train"], "signal": seen_rows["data"]}

    assert "holds an encoder, not a model" in run("sample", "model_file=encoder.safetensors")
    assert "holds a GaussianMixture, not an encoder" in run("fit", f"embedding_file={fit}/model.safetensors")


def run_page(name, monkeypatch):
    """Its Python blocks, with a tenth of the events and a short training."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / name).read_text(encoding="utf-8"), re.DOTALL))
    monkeypatch.setattr(uqgof, "Embedding", partial(Embedding, n_per_class=500, n_steps=60))
    monkeypatch.setattr(uqgof.datasets, "jets", partial(jets, n=5000))
    monkeypatch.setattr(uqgof, "plot_classes", lambda _: Figure((0.1, 0.1)))
    names = {}
    exec(re.sub(r"(\d)(_\d\d)0\b", r"\1\2", code), names)
    return names


@pytest.mark.usefixtures("run")
def test_the_page_runs(monkeypatch):
    assert run_page("docs/embedding.md", monkeypatch)["points"].shape == (4500, 4)


@pytest.mark.usefixtures("run")
def test_the_tutorial_locates_its_excess(monkeypatch):
    def quick(train, data, model=None, validate=uqgof.validate, **options):
        options |= QUICK | {"calibration": "gaussian", "n_toys": 1, "n_jobs": 1, "scan": False}
        return validate(train, data, model or uqgof.GaussianMixture(3, n_starts=1), **options)

    monkeypatch.setattr(uqgof, "validate", quick)
    names = run_page("docs/tutorials/search.md", monkeypatch)
    assert names["report"].verdict == "data_differ"
    assert (names["excess"].index >= len(names["background"])).mean() > 0.5
    assert np.exp(names["excess"]["log_mass"].median()) == pytest.approx(173, abs=15)
    assert Path("search/embedding.safetensors").exists()


def test_a_background_that_would_lose_rows_of_several_classes_is_refused(embedding, qcd, top):
    with pytest.raises(InputError, match=r"'qcd', 'top'.*composition"):
        uqgof.validate(pd.concat([qcd, top]), embedding=embedding)
