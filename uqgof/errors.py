"""The error that stands for a user's mistake, and the checks of plain settings that raise it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real

MAX_COLUMNS = 10_000
MOST_CATEGORIES = 50  # texts in a column of a training sample
MOST_TEXTS = 2 * MOST_CATEGORIES  # in any column: the data may show values that the training sample does not
MAX_NUMBERS = 10**9  # read or drawn at once: 8 GB


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say what a mistake in this block concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def whole_number(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int. A float such as 1e5 counts, since that is how large numbers get typed."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}")
    return int(value)


def sample_size(n: object, dimension: int) -> int:
    """How many events to draw, unless they would not fit into memory."""
    if (count := whole_number("n", n, least=0)) > (most := MAX_NUMBERS // dimension):
        raise InputError(f"at most {most:,} events are drawn at once, not {count:,}; draw parts with different seeds")
    return count


def positive_number(name: str, value: object, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        allowed = "a positive, finite number" if below == math.inf else f"between 0 and {below:g}"
        raise InputError(f"{name} must be {allowed}, not {value!r}")
    return float(value)
