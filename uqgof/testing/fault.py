"""What a failed check raises, and how strict the checks are."""

from uqgof.errors import InputError

ALARM = 6.0  # in standard deviations; a thousand comparisons then raise a false alarm less than once in 10⁵ runs


class ModelFault(InputError, AssertionError):
    """The model breaks the contract of `DensityModel`. The message is one line that names the fault."""
