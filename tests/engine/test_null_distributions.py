import json
from pathlib import Path

import numpy as np
import pytest
from examples import SMALLEST, Flaky, blobs, normal

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, InputError, Kernels, NullDistribution
from uqgof.engine import toys

pytestmark = pytest.mark.usefixtures("coarse")

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def model():
    return GaussianMixture(1).fit(normal(500, 0))


def built(model, **options):
    return GoodnessOfFit(model, **{"n_toys": 7, "n_jobs": 1, **SMALLEST, **options})


@pytest.fixture
def made(monkeypatch):
    """The numbers of the toys that get computed."""
    numbers, run_toy = [], toys.run_toy
    monkeypatch.setattr(toys, "run_toy", lambda *arguments: numbers.append(arguments[-1]) or run_toy(*arguments))
    return numbers


@pytest.mark.parametrize("calibration", ["bootstrap", "gaussian", "point"])
def test_shards_merge_into_the_toys_of_one_run(model, calibration, tmp_path):
    for shard in range(3):
        built(model, calibration=calibration).simulate(200, shard=shard, n_shards=3).save(tmp_path / str(shard))
    merged = NullDistribution.load(*(tmp_path / name for name in "2010"))
    whole = built(model, calibration=calibration)(normal(200, 1))
    assert merged == whole.null
    assert np.array_equal(merged.statistics, whole.null_distribution)


def test_other_seeds_add_toys_and_the_same_ones_count_once(model):
    first, longer, other = (built(model, **each).simulate(200) for each in ({}, {"n_toys": 9}, {"seed": 1}))
    assert len(first.merge(longer, other, first)) == len(set(longer.statistics) | set(other.statistics)) == 16


def test_a_saved_null_serves_new_data_and_a_reloaded_model(model, tmp_path, made):
    expected = built(model, calibration="gaussian")(normal(200, 2))
    expected.null.save(tmp_path / "null.jsonl")
    model.save(tmp_path / "model.safetensors")
    options = {"null": NullDistribution.load(tmp_path / "null.jsonl"), "n_jobs": 1, **SMALLEST}
    made.clear()
    found = uqgof.goodness_of_fit(uqgof.load(tmp_path / "model.safetensors"), normal(200, 2), **options)
    assert (found.to_dict(), made) == (expected.to_dict(), [])
    assert uqgof.goodness_of_fit(model, normal(200, 2), n_toys=9, **options).n_toys == 9
    assert made == [7, 8]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"calibration": "point"}, "calibration='bootstrap', not 'point'"),
        ({"kernels": Kernels(10, width=0.3)}, "kernels.width"),
        ({"lambda_max": 0.008}, "lambda_max=None"),
        ({"n_test": 201}, "n_test=200, not 201"),
        ({"model": GaussianMixture(1).fit(normal(500, 1))}, "another model"),
        ({"model": GaussianMixture(1, max_iter=50).fit(normal(500, 0))}, "another model"),
    ],
)
def test_a_mismatch_is_refused(model, change, message):
    null, options = built(model, n_toys=1).simulate(200), {"model": model, "n_toys": 1} | change
    n_test = options.pop("n_test", 200)
    with pytest.raises(InputError, match=message):
        built(null=null, **options)(normal(n_test, 2))
    with pytest.raises(InputError, match=message):
        built(**options).simulate(n_test).merge(null)


def test_failed_toys_survive_saving(tmp_path):
    model, data = Flaky(4).fit(normal(500, 0)), normal(200, 1) ** 2
    first = built(model, n_toys=20)(data)
    first.null.save(tmp_path / "null.jsonl")
    for line in (tmp_path / "null.jsonl").read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)
    again = built(model, n_toys=None, null=NullDistribution.load(tmp_path / "null.jsonl"))(data)
    assert again.pvalue == first.pvalue == (first.n_failed_toys + 1) / 21 > 1 / 21


def test_a_checkpoint_cut_in_mid_line_resumes_to_the_same_early_stop(model, tmp_path, made):
    options, data = {"n_toys": None, "calibration": "point", "checkpoint": tmp_path}, normal(200, 1)
    whole = built(model, **options)(data)
    (path,) = tmp_path.iterdir()
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:6]) + lines[6][:20])
    made.clear()
    assert built(model, **options)(data).to_dict() == whole.to_dict()
    assert made == list(range(5, whole.n_toys))
    assert NullDistribution.load(path) == whole.null


def test_other_settings_do_not_take_a_checkpoints_toys(model, tmp_path):
    built(model, checkpoint=tmp_path).simulate(200)
    for options in ({"seed": 1}, {"calibration": "point"}):
        assert built(model, checkpoint=tmp_path, **options).simulate(200) == built(model, **options).simulate(200)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "damaged"), ("a,b\n1,2\n", "damaged"), ('{"a": 1}\n', "damaged"), ('{"uqgof_null_format": 99}\n', "newer")],
)
def test_foreign_files_are_refused(tmp_path, text, message):
    (tmp_path / "null.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        NullDistribution.load(tmp_path / "null.jsonl")


def test_a_saved_file_that_lost_toys_is_refused(tmp_path):
    (tmp_path / "cut").write_bytes((SAVED / "null-format-1.jsonl").read_bytes()[:-30])
    with pytest.raises(InputError, match="3 of its 4"):
        NullDistribution.load(tmp_path / "cut")


def test_the_asymptotic_calibration_has_nothing_to_simulate():
    with pytest.raises(InputError, match="no toys"):
        built(GaussianMixture(1).fit(blobs(100, 0)), calibration="asymptotic").simulate(100)


def test_format_1_still_opens_and_suits_its_model():
    null, model = (
        NullDistribution.load(SAVED / "null-format-1.jsonl"),
        uqgof.load(SAVED / "mixture-format-1.safetensors"),
    )
    result = uqgof.goodness_of_fit(model, model.sample(300, seed=0), null=null)
    lines = (SAVED / "null-format-1.jsonl").read_text().splitlines()
    assert result.null_distribution.tolist() == [json.loads(line)["t"] for line in lines[1:]]
