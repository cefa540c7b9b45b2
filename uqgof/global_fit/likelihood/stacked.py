"""Several sets of measurements as one vector of points, in mixing units."""

import math
from collections.abc import Hashable, Iterable
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.global_fit.measurements import MAX_SOURCES, Measurements

MAX_POINTS = 200_000
MAX_SETS = 2000
MAX_SOURCE_ENTRIES = 2 * 10**7  # named sources times points


def as_sets(given: Measurements | Iterable[Measurements]) -> list[Measurements]:
    sets: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not sets or not all(isinstance(each, Measurements) for each in sets):
        raise InputError("the data must be a uqgof.Measurements, or a list of them")
    seen: dict[Hashable, int] = {}
    for number, each in enumerate(sets, 1):
        if (first := seen.setdefault(_identity(each), number)) != number:
            names = " and ".join(f"{n}{f' ({name!r})' if (name := sets[n - 1].name) else ''}" for n in (first, number))
            raise InputError(f"data sets {names} hold the same measurements, which would count twice; leave one out")
    return sets


def _identity(points: Measurements) -> Hashable:
    """Sets made in a program may be equal on purpose, as pseudo-data without noise are. Single points may by chance."""
    if points.source is None:
        return id(points)
    rows = torch.column_stack([points.x, points.y, points.error]).unique(dim=0)
    return rows.numpy().tobytes(), (points.name, points.point_name(0)) if len(points) == 1 else None


class StackedMeasurements:
    """A unit, which follows one component, is a point or a whole set. Tensors here run over the points last."""

    def __init__(
        self, sets: list[Measurements], mixing: str | None, device: torch.device, sources: list[str] | None = None
    ) -> None:
        """`sources` are the named ones that the sets may use; by default, all that they do use."""
        self.sets = sets
        self.names = [f"set {number}" if each.name is None else each.name for number, each in enumerate(sets, 1)]
        if len(sets) > MAX_SETS or sum(map(len, sets)) > MAX_POINTS:
            raise InputError(f"a fit takes at most {MAX_POINTS:,} points in {MAX_SETS:,} sets")
        for name, each in zip(self.names, sets, strict=True):
            if each.x.shape[1:] != sets[0].x.shape[1:] or each.has_x != sets[0].has_x:
                raise InputError(f"data sets {self.names[0]!r} and {name!r} must have the same number of x columns")
            if mixing == "point" and each.factor is not None:
                raise InputError(
                    f"the points of data set {name!r} are correlated, so they cannot mix one by one; use mixing='set'"
                )

        self.spans = [slice(*ends) for ends in pairwise(accumulate(map(len, sets), initial=0))]
        self.x, self.y, self.errors, self.error_up, self.error_down = (
            torch.cat([getattr(each, name) for each in sets]).to(device)
            for name in ("x", "y", "error", "error_up", "error_down")
        )
        self.sizes = torch.tensor([*map(len, sets)], device=device)
        self.set_of_point = torch.repeat_interleave(self.sizes)
        self._asymmetric = not torch.equal(self.error_up, self.error_down)

        pairs = zip(self.spans, sets, strict=True)
        self._factors = [(span, each.factor.to(device)) for span, each in pairs if each.factor is not None]
        self.mixing = mixing or ("set" if self._factors else "point")
        self.n_units = len(sets) if self.mixing == "set" else len(self.y)
        conditional = self.errors.clone()  # each point's error, given the points before it
        for span, factor in self._factors:
            conditional[span] = factor.diagonal()
        self.log_normalization = float(conditional.log().sum()) + len(self.y) * math.log(2 * math.pi) / 2

        named = dict.fromkeys(name for each in sets for name in (*each.shifts, *each.relative))
        self.sources = [*named] if sources is None else sources
        if unknown := [name for name in named if name not in self.sources]:
            raise InputError(f"the fit has no source {unknown[0]!r}; give it to the new set as a shift without a name")
        if len(self.sources) > (most := min(MAX_SOURCES, MAX_SOURCE_ENTRIES // len(self.y))):
            raise InputError(f"{len(self.y):,} points can share at most {most:,} named sources, not {len(named):,}")
        self.shifts = self._source_table([each.shifts for each in sets])
        self.relative = self._source_table([each.relative for each in sets]) if any(s.relative for s in sets) else None

    def _source_table(self, of_sets: list[dict[str, Tensor]]) -> Tensor:
        """(Q, N): how each named source moves each point."""
        table = self.y.new_zeros(len(self.sources), len(self.y), device="cpu")
        rows = {name: row for row, name in enumerate(self.sources)}
        for span, sources in zip(self.spans, of_sets, strict=True):
            for name, moves in sources.items():
                table[rows[name], span] = moves
        return table.to(self.y)

    def gains(self, pulls: Tensor) -> Tensor | float:
        """The factor that the relative sources put on the theory, when pulled by (..., Q) standard deviations."""
        return 1.0 if self.relative is None else 1 + pulls @ self.relative

    def with_sources(self, theory: Tensor, pulls: Tensor) -> Tensor:
        """The prediction T (1 + Σ ρₛ νₛ) + Σ βₛ νₛ, with the relative sources ρ and the additive ones β."""
        return theory * self.gains(pulls) + pulls @ self.shifts if self.sources else theory

    def source_moves(self, theory: Tensor) -> Tensor:
        """(..., Q, N): the derivatives of that prediction by the pulls ν."""
        return self.shifts if self.relative is None else self.shifts + theory[..., None, :] * self.relative

    def point_name(self, index: int) -> str:
        number = int(self.set_of_point[index])
        return f"{self.sets[number].point_name(index - self.spans[number].start)} of data set {self.names[number]!r}"

    def whiten(self, differences: Tensor, transposed: bool = False) -> Tensor:
        """Differences in y, as independent ones of unit error; or the transpose of that linear map."""
        white = differences / self.errors
        for span, factor in self._factors:
            rows, matrix = differences[..., span], factor if transposed else factor.T
            flat = rows.reshape(-1, len(factor))
            solved = torch.linalg.solve_triangular(matrix, flat, upper=not transposed, left=False)
            white[..., span] = solved.reshape(rows.shape)
        return white

    def sided(self, white: Tensor, residuals: Tensor) -> Tensor:
        """Whitened with the upper error where the theory lies above a point, else the lower: a split normal."""
        if not self._asymmetric:
            return white
        return white * self.errors / torch.where(residuals < 0, self.error_up, self.error_down)

    def noise(self, n: int) -> Tensor:
        """n draws of y − T, from the host's global generator, so that they are the same on every device."""
        normal = torch.randn(n, len(self.y), dtype=self.y.dtype, device="cpu").to(self.y)
        below = torch.rand_like(normal, device="cpu").to(normal) * (self.error_up + self.error_down) < self.error_up
        noise = normal.abs() * torch.where(below, -self.error_up, self.error_down)
        for span, factor in self._factors:
            noise[:, span] = normal[:, span] @ factor.T
        return noise

    def by_set(self, values: Tensor) -> Tensor:
        sums = values.new_zeros(*values.shape[:-1], len(self.sets))
        return sums.scatter_add_(-1, self.set_of_point.expand_as(values), values)

    def by_unit(self, values: Tensor) -> Tensor:
        return self.by_set(values) if self.mixing == "set" else values

    def by_point(self, of_units: Tensor) -> Tensor:
        return of_units[..., self.set_of_point] if self.mixing == "set" else of_units
