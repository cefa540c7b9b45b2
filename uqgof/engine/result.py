"""What a test returns."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uqgof.engine.calibrations import CALIBRATIONS
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.tails import Evidence


class FitResult(NamedTuple):
    """The fit that `goodness_of_fit` has made with `fit=True`."""

    params: Any  # a named tuple for a family of SciPy, and arrays by name for a `DensityModel`
    success: bool
    model: Any  # the frozen distribution, or the fitted model

    @property
    def message(self) -> str:
        return "The fit converged." if self.success else "The fit did not converge."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The statistic of one test, its p-value, and all that went into them."""

    statistic: float
    pvalue: float  # never 0
    significance: float  # one-sided, in standard deviations; negative for p > 0.5
    pvalue_error: float  # from the finite number of toys
    significance_error: float  # likewise
    calibration: str
    allowance: str  # for the fit's error: "scores", "ceiling" or "none"; "refits" with `fit=True`
    n_train: int
    n_test: int
    n_toys: int  # 0 where none are needed
    n_failed_toys: int  # they can only raise the p-value
    first_toy_error: str | None
    n_unconverged_toys: int
    n_directions: int  # of the fit's uncertainty, profiled
    n_strays: int = 0  # events beyond the model's reach
    n_at_box: int = 0  # kernel amplitudes held by the box
    parts: dict[str, float] = field(repr=False)  # what the scan has combined
    systematics: dict[str, dict[str, float]] = field(default_factory=dict)  # each one's pull, constraint and `resolved`
    rate_significance: float | None = None  # of the number of events alone, if one was expected
    n_effective_train: float
    n_effective_test: float
    fit_converged: bool
    solver_converged: bool = True
    seed: int
    settings: dict[str, Any] = field(repr=False)
    null_distribution: NDArray[np.float64] = field(repr=False)  # the toys' t, or draws from the computed distribution
    null: NullDistribution = field(repr=False)  # the same toys, to save and to use again
    fit_result: FitResult | None = field(default=None, repr=False)  # with `fit=True`

    @staticmethod
    def facts_of(null: NullDistribution) -> dict[str, Any]:
        return {
            "n_toys": len(null),
            "n_failed_toys": len(null.errors),
            "first_toy_error": next(iter(null.errors), None),
            "n_unconverged_toys": sum(toy.error is None and not toy.converged for toy in null.toys.values()),
        }

    @property
    def is_counted(self) -> bool:
        """The p-value is a share of the toys, and not computed."""
        return CALIBRATIONS[self.calibration].toy is not None

    @property
    def is_upper_limit(self) -> bool:
        """No toy reached the statistic, so the p-value is the smallest that this many toys can give."""
        return self.is_counted and self.pvalue == 1 / (self.n_toys + 1)

    @property
    def evidence(self) -> Evidence:
        """The p-value and the significance."""
        return Evidence(self.pvalue, self.significance)

    def __repr__(self) -> str:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        values |= {"params": self.fit_result.params} if self.fit_result else {}
        return "\n".join(f"{name:>18}: {f'{v:.4g}' if isinstance(v, float) else repr(v)}" for name, v in values.items())

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON."""
        plain = {"is_upper_limit": self.is_upper_limit, "null_distribution": self.null_distribution.tolist()}
        if self.fit_result:
            params = self.fit_result.params
            named = params if isinstance(params, dict) else params._asdict()
            plain["params"] = {name: np.asarray(value).tolist() for name, value in named.items()}
        return {name: value for name, value in vars(self).items() if name not in ("null", "fit_result")} | plain
