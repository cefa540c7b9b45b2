"""What `wrap` needs of another library's density."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from torch import Tensor

from uqgof.data.events import Columns
from uqgof.errors import InputError, first_line


class Adapter(ABC):
    """A private copy of a trained density. Events go in and out as float64 tensors (N, D), on any device."""

    name: str
    columns: Columns = None
    n_parameters = 0  # that `scores` reaches. 0 if any are out of reach.
    most_parameters = 300  # for which scores are worth their time
    has_exact_scores = False  # their mean is 0, and they are of order one
    can_refit = False
    can_be_sent = True  # to a worker
    converged = True
    is_kernel_density = False

    @abstractmethod
    def log_prob(self, events: Tensor) -> Tensor:
        """Outside the support, −∞ or NaN."""

    @abstractmethod
    def sample(self, n: int, seed: int) -> Any:
        """An array or a tensor of n events, in any order."""

    def sample_given(self, given: Tensor, seed: int) -> Tensor:
        """The other columns, for each row of the given ones."""
        raise NotImplementedError

    def scores(self, events: Tensor) -> Tensor:
        """(N, P): functions that, with a constant, span the derivatives of the log-density by all that was fitted."""
        raise NotImplementedError

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor | None:
        return None

    def refitted(self, events: Tensor, seed: int) -> Self:
        raise NotImplementedError

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and can be large


def descends_from(trained: object, package: str, *names: str) -> bool:
    """As `isinstance`, without importing a library that may not be installed."""
    return any(each.__module__.split(".")[0] == package and each.__name__ in names for each in type(trained).__mro__)


def has_methods(trained: object, *names: str) -> bool:
    return all(callable(getattr(trained, name, None)) for name in names)


@contextmanager
def blamed_on(name: str, action: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # another library's code can fail in any way
        raise InputError(f"{name} failed to {action}: {first_line(error)}") from error
