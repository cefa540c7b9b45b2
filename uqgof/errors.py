"""The error that stands for a user's mistake, and the checks of plain settings that raise it."""

import math
from numbers import Integral, Real


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause."""


def whole_number(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int. A float such as 1e5 counts, since that is how large numbers get typed."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}")
    return int(value)


def positive_number(name: str, value: object, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        allowed = "a positive, finite number" if below == math.inf else f"between 0 and {below:g}"
        raise InputError(f"{name} must be {allowed}, not {value!r}")
    return float(value)
