"""Random expressions, against what Python makes of the same text."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from uqgof import InputError, read_events
from uqgof.data.formats.registry import UNREADABLE

seeded = settings(derandomize=True, max_examples=30, deadline=None, database=None)

RNG, N = np.random.default_rng(0), 40
COLUMNS = {"x": RNG.normal(size=N), "n": RNG.poisson(2, N).astype("u1"), "tenths": (np.arange(N) - 15) / 10}
PYTHON = {"sqrt": np.sqrt, "min": np.minimum, "max": np.maximum, "where": lambda c, a, b: a if c else b}
SIGNS = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])


def joined(form, *parts):
    return st.builds(form.format, *parts)


def picks(inner):
    """What rounds nothing."""
    forms = ["abs({})", "-{}", "min({}, {})", "max({}, {})", "where(n > 1, {}, {})"]
    return st.builds(str.format, st.sampled_from(forms), inner, inner | st.just("0.3"))


def arithmetic(inner):
    operator = st.sampled_from(["+", "-", "*", "/", "//", "%"])
    return joined("{} {} {}", inner, operator, inner) | joined("({})**2", inner) | joined("sqrt({})", inner)


def logic(inner):
    return joined("{} {} {}", inner, st.sampled_from(["and", "or"]), inner) | joined("not ({})", inner)


NUMBERS = st.recursive(
    st.sampled_from([*COLUMNS, "2", "0.3"]), lambda each: picks(each) | arithmetic(each), max_leaves=4
)
COMPARISONS = joined("x {} {}", SIGNS, NUMBERS) | joined("{} {} n {} {}", NUMBERS, SIGNS, SIGNS, NUMBERS)


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    path = tmp_path_factory.mktemp("expressions") / "a.npz"
    np.savez(path, **COLUMNS, single=COLUMNS["tenths"].astype("f4"), place=np.arange(N))
    return lambda select: read_events(path, "place", select=select, allow_empty=True).place.tolist()


def by_python(text):
    rows = ({name: np.float64(each[place]) for name, each in COLUMNS.items()} for place in range(N))
    doubles = text.replace("0.3", "double(0.3)").replace("2", "double(2)")  # so that 2 / 0 is no error
    with np.errstate(all="ignore"):
        return [place for place, row in enumerate(rows) if eval(doubles, PYTHON | row | {"double": np.float64})]


@seeded
@given(st.recursive(COMPARISONS, logic, max_leaves=3))
def test_a_cut_keeps_the_rows_for_which_python_finds_it_true(passing, text):
    assert passing(text) == by_python(text)


@settings(seeded, max_examples=20)
@given(st.recursive(st.just("X"), picks, max_leaves=3), SIGNS, st.sampled_from([0.3, 1.1, 2.4]))
@example("max(X, 0)", "<=", 2.4)
def test_single_precision_passes_the_cuts_that_the_written_values_pass(passing, picked, sign, limit):
    text = f"{picked} {sign} {limit}"
    assert passing(text.replace("X", "single")) == passing(text.replace("X", "tenths"))


WORDS = "x n 2 'a' `x` ( ) ( ) [ ] , + - * ** / < == != ! ~ & | and or not in abs max where isnan pi true"


@settings(seeded, max_examples=80)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=6).map(" ".join))
def test_any_other_text_is_refused_as_an_expression(passing, text):
    try:
        assert set(passing(text)) <= set(range(N))
    except InputError as error:
        assert UNREADABLE not in str(error)  # noqa: PT017 (which is how a crash would show)
