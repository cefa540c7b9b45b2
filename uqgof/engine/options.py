"""A user's options for the test, checked without a model, so that a mistake need not wait for a fit."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from uqgof import fisher
from uqgof.data.systematic import Systematic, checked_systematics
from uqgof.engine.calibrations import CALIBRATIONS, COMPUTED
from uqgof.engine.fixed_points import AtFixedPoints
from uqgof.engine.kernel_basis import kernel_widths, scanned_widths
from uqgof.engine.kernels import Kernels
from uqgof.engine.nuisances import Nuisances, Yield
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.settings import Settings
from uqgof.engine.workers import checked_jobs
from uqgof.errors import InputError, positive_number, whole_number
from uqgof.null_model import NullModel
from uqgof.storage.checkpoint import Location

MAX_TOYS = 199
MAX_REFERENCE_SIZE = 10**7
MAX_EVENTS = 10**8  # in one simulated data set
MAX_REPEATS = 10**6  # toys, fits or data sets


@dataclass
class Options:
    calibration: str | None = None
    kernels: Kernels = field(default_factory=Kernels)
    lambda_max: float | None = None
    n_toys: int | None = None
    max_toys: int | None = None
    reference_size: int | None = None
    scan: bool | None = None
    seed: int = 0
    n_jobs: int = -1
    null: NullDistribution | None = None
    checkpoint: Location | None = None
    systematics: dict[str, Systematic] = field(default_factory=dict)
    expected: Yield | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Those of a call's arguments that are options. None stands for the default."""
        return cls(**{each.name: arguments[each.name] for each in fields(cls) if arguments.get(each.name) is not None})

    def __post_init__(self) -> None:
        if self.null is not None:
            if not (isinstance(self.null, NullDistribution) and self.null.toys):
                raise InputError(f"null must be a uqgof.NullDistribution that holds toys, not {self.null!r}")
            self.calibration = self.calibration or self.null.conditions["calibration"]
            self.scan = self.null.conditions.get("scan", False) if self.scan is None else self.scan
            self.n_toys = max(len(self.null), 0 if self.n_toys is None else whole_number("n_toys", self.n_toys))
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise InputError(f"checkpoint must name a folder, not {self.checkpoint!r}")
        if self.calibration not in [None, *CALIBRATIONS]:
            raise InputError(f"calibration must be one of {', '.join(CALIBRATIONS)}, not {self.calibration!r}")
        if not isinstance(self.kernels, Kernels):
            raise InputError(f"kernels must be a uqgof.Kernels, not {self.kernels!r}")
        if not isinstance(self.scan, bool | None):
            raise InputError(f"scan must be true or false, not {self.scan!r}")
        if self.lambda_max is not None:
            self.lambda_max = positive_number("lambda_max", self.lambda_max)
        if self.n_toys is not None:
            self.n_toys = whole_number("n_toys", self.n_toys, most=MAX_REPEATS)
        if self.max_toys is not None:
            self.max_toys = whole_number("max_toys", self.max_toys, most=MAX_REPEATS)
        if self.reference_size is not None:
            self.reference_size = whole_number("reference_size", self.reference_size, 1000, MAX_REFERENCE_SIZE)
        self.systematics = checked_systematics(self.systematics)
        self.expected = None if self.expected is None else Yield.checked(self.expected)
        self.seed = whole_number("seed", self.seed, least=0)
        self.n_jobs = checked_jobs(self.n_jobs)

    @property
    def most_toys(self) -> int:
        return self.n_toys or self.max_toys or MAX_TOYS

    def calibration_for(self, model: NullModel) -> str:
        """A scan and a conditional test are computed, unless the user or the model's default says otherwise."""
        is_computed = (self.scan or model.given_spectrum) and model.default_calibration in ("bootstrap", "gaussian")
        return self.calibration or (COMPUTED if is_computed else model.default_calibration)

    def with_default_scan(self, model: NullModel) -> Self:
        """With the scan on, as `validate` has it, unless the user's choices call for one width."""
        can_scan = self.calibration_for(model) != "asymptotic"
        by_default = can_scan and self.kernels.width is None and self.kernels.centers is None
        return replace(self, scan=by_default if self.scan is None else self.scan)

    def settings(self, model: NullModel, nuisances: Nuisances) -> Settings:
        """The statistic for this fit. The widths are frozen here: a toy must not choose its own."""
        toy, profiled, linear_only = CALIBRATIONS[calibration := self.calibration_for(model)]
        model.check_calibration(calibration)
        scan = bool(self.with_default_scan(model).scan if calibration == COMPUTED else self.scan)
        if self.scan and (calibration == "asymptotic" or isinstance(model, AtFixedPoints)):
            raise InputError("scan needs independent events, and a calibration other than the asymptotic one")
        if toy is None and isinstance(model, AtFixedPoints):
            raise InputError(f"the {calibration} calibration does not hold for data at fixed points; choose another")
        if model.given_spectrum and calibration == "asymptotic":
            raise InputError("the asymptotic calibration does not hold for a conditional model; leave calibration out")
        widths = kernel_widths(self.kernels, model, scan)
        narrower = [each.tolist() for each in scanned_widths(widths, model.training_sample)] if scan else []
        if math.isfinite(model.mean_sample_size):  # its uncertainty lies in the kernel means, not in parameters
            if linear_only or not profiled:
                raise InputError(f"the {calibration} calibration needs a density; use bootstrap or asymptotic")
        elif profiled and (model.n_parameters or model.default_calibration != COMPUTED):  # else it gets the ceiling
            fisher.check_uncertainty(model)
        kernels, linear_only = replace(self.kernels, width=widths.tolist()), linear_only and not self.lambda_max
        sizes = self.lambda_max, self.reference_size
        return Settings(kernels, *sizes, profiled, linear_only, narrower, nuisances, calibration == COMPUTED)
