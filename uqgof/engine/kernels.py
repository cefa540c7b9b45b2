"""A user's choice of kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

from uqgof.data.events import EventsLike, as_numbers
from uqgof.data.sample import as_sample
from uqgof.errors import InputError, positive_number, whole_number

MAX_KERNELS = 4096


@dataclass(frozen=True, eq=False)
class Kernels:
    """The Gaussian kernels with which the test looks for a discrepancy.

    Args:
        n: How many, placed by k-means on a sample of the model.
        width: In the data's units: one number, or one per column. None: √D / 2 times each column's spread.
        centers: Shape (J, D), in the data's units, instead of k-means.
        ridge: λ, the penalty λ|α|² on the kernels' amplitudes.
        box: A, the most that one kernel may add to the log-density.
    """

    n: int = 500
    width: float | Sequence[float] | None = None
    centers: EventsLike | None = None
    ridge: float = 1.0
    box: float = 10.0

    def __post_init__(self) -> None:
        count = self.n if self.centers is None else len(as_sample(self.centers, "the kernels' centers").values)
        object.__setattr__(self, "n", whole_number("the number of kernels", count, most=MAX_KERNELS))
        for name in ("ridge", "box"):
            object.__setattr__(self, name, positive_number(name, getattr(self, name)))
        if self.width is not None:
            widths = as_numbers([self.width], "the kernels' width")
            if widths.ndim > 2 or not (widths.isfinite() & (widths > 0)).all():
                raise InputError(f"the kernels' width must be positive: one number or one per column, not {self.width}")
