"""A theory's parameters: named, and each free, fixed or constrained."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from uqgof.data.events import as_numbers
from uqgof.errors import InputError

MAX_PARAMETERS = 256

Start = Sequence[float] | Mapping[str, float]
Constraints = Mapping[Any, Sequence[float]]


class Parameters:
    """The fit works on the free parameters alone. Users' functions get all of them."""

    def __init__(
        self, start: Start, fixed: Sequence[str | int], constraints: Constraints, device: torch.device
    ) -> None:
        values = torch.atleast_1d(as_numbers([*start.values()] if isinstance(start, Mapping) else start, "start"))
        if values.ndim != 1 or not values.isfinite().all() or len(values) > MAX_PARAMETERS:
            raise InputError(f"start must be a list or dictionary of up to {MAX_PARAMETERS} finite numbers")
        self.names = [*map(str, start)] if isinstance(start, Mapping) else [f"p{i}" for i in range(len(values))]
        held = {self._index(key) for key in ([fixed] if isinstance(fixed, str | int) else fixed)}
        self.free = [index for index in range(len(self.names)) if index not in held]
        if not self.free:
            raise InputError("the theory needs at least one parameter that is not fixed")
        self.free_names, self.start = [self.names[index] for index in self.free], values[self.free].to(device)
        self.embedding = torch.ones_like(values).diag()[self.free].to(device)  # of the free ones among all
        self._fixed = values.to(device) - self.start @ self.embedding

        if not isinstance(constraints, Mapping):
            raise InputError(f"constraints must be a dictionary of parameter: (value, error), not {constraints!r}")
        self.constrained = bool(constraints)
        self.centers, self.precisions = torch.zeros_like(self.start), torch.zeros_like(self.start)
        for key, constraint in constraints.items():
            index, pair = self._index(key), as_numbers(constraint, "a constraint")
            if index not in self.free or pair.shape != (2,) or not (pair.isfinite().all() and pair[1] > 0):
                raise InputError(f"to constrain {self.names[index]!r}, leave it free and give (value, positive error)")
            self.centers[self.free.index(index)], self.precisions[self.free.index(index)] = pair[0], pair[1] ** -2

    def _index(self, key: str | int) -> int:
        if key in self.names:
            return self.names.index(str(key))
        if key not in range(len(self.names)):
            raise InputError(f"there is no parameter {key!r}; they are {', '.join(self.names)}")
        return int(key)

    def with_sources(self, names: list[str]) -> Self:
        """With the pull of each named source, constrained to 0 ± 1, after the free parameters of the theory."""
        extended, pad = copy.copy(self), partial(torch.nn.functional.pad, pad=(0, len(names)))
        extended.start, extended.centers = pad(self.start), pad(self.centers)
        extended.precisions = pad(self.precisions, value=1)
        extended.free_names, extended.constrained = self.free_names + names, self.constrained or bool(names)
        return extended

    def full(self, free: Tensor) -> Tensor:
        """All the theory's parameters, from the free ones and any pulls."""
        free = free[..., : len(self.free)]
        return free if len(self.free) == len(self.names) else free @ self.embedding + self._fixed


def for_each(function: Callable[[Tensor], Any], thetas: Tensor, strict: bool = False) -> Tensor:
    """A function of one θ, on a batch (..., P): in one call if `vmap` can, and else one at a time.

    Unless `strict`, a θ outside the function's domain gives NaN, as it does in torch.
    """
    flat = thetas.reshape(-1, thetas.shape[-1])
    try:
        values = torch.vmap(function)(flat).detach().double()
    except (AttributeError, RuntimeError, TypeError, ValueError):  # a true fault comes back below, in plain form
        rows = []
        for theta in flat:
            try:
                rows.append(as_numbers(function(theta.clone()), "the function's values").to(flat))
            except (ArithmeticError, ValueError):
                if strict:
                    raise
                rows.append(flat.new_full((), torch.nan))
        values = torch.stack(torch.broadcast_tensors(*rows))
    return values.reshape(thetas.shape[:-1] + values.shape[1:])
