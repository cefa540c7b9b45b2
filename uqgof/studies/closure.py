"""How far a model can be trusted, and what it would find: closure and power studies."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from uqgof.data.events import EventsLike
from uqgof.density import DensityModel
from uqgof.engine.calibrations import CALIBRATIONS, COMPUTED, can_refit
from uqgof.engine.computed.allowance import FEWEST_REFITS
from uqgof.engine.kernels import Kernels
from uqgof.engine.options import MAX_EVENTS, MAX_REPEATS, Options
from uqgof.errors import InputError, positive_number, whole_number
from uqgof.models.mixture.model import GaussianMixture
from uqgof.report import terminal
from uqgof.storage.checkpoint import Location
from uqgof.studies.sources import Source, as_source
from uqgof.studies.study import Study
from uqgof.studies.trials import Point, Trials
from uqgof.two_sample.compare import PERMUTATIONS

SAMPLED_TRAINING_EVENTS = 10_000
USUAL_RATIOS = (0.01, 0.1, 0.3, 1, 2)  # N_test / N_train
USUAL_SIGNALS = (0.125, 0.25, 0.5, 1, 2, 4)  # in units of √N_test events
TOYS_PER_FALSE_ALARM = 5
MOST_SIZES = 100
MOST_PERMUTATIONS = 20_000


class Repeats(NamedTuple):
    n_fits: int
    n_datasets: int
    pooled: bool
    n_refits: int | None
    verdict: bool
    alpha: float


def closure(
    events: EventsLike,
    model: DensityModel | None = None,
    *,
    n_train: int | None = None,
    n_test: int | Sequence[int] | None = None,
    calibrations: str | Sequence[str] | None = None,
    n_fits: int = 20,
    n_datasets: int = 3,
    pooled: bool = True,
    n_toys: int | None = None,
    n_refits: int | None = None,
    verdict: bool = False,
    alpha: float = 0.05,
    kernels: Kernels | None = None,
    lambda_max: float | None = None,
    scan: bool | None = None,
    reference_size: int | None = None,
    checkpoint: Location | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> Study:
    """How often the test rejects events of the training source, against N_test. The median p should be 0.5.

    Args:
        events: A pool of events, split anew for each fit, or a function of (n, seed) that draws them.
        model: Unfitted; by default a Gaussian mixture.
        n_train: By default half of a pool, or 10,000.
        n_test: By default from N_train / 100 to 2 N_train, as far as a pool reaches.
        calibrations: By default "point", "asymptotic" and the model's own.
        n_fits, n_datasets: Independent fits (20), and the data sets tested against each (3).
        pooled: Make one null of the toys of all fits (the default). False: each fit has its own, as in the
            SIGMA paper.
        n_toys: For each fit; by default, enough to make each null about 100 toys.
        n_refits: The same for the bootstrap alone. The computed calibration makes 10 for each fit by default.
        verdict: Study the whole of `validate`: its model test, the sample test, and the verdict that this gives
            together with the first calibration.

    `alpha` and `progress` are as in `validate`, and the other arguments as in `GoodnessOfFit`.
    """
    options, repeats = Options.among(locals()), Repeats(n_fits, n_datasets, pooled, n_refits, verdict, alpha)
    source, model = as_source(events, "the events"), _unfitted(model)
    n_train = _training_size(source, n_train)
    if n_test is None:
        n_test = sorted({int(max(2, min(ratio * n_train, source.size - n_train))) for ratio in USUAL_RATIOS})
    if calibrations is None:
        alone = verdict or options.scan or model.default_calibration == "point"
        calibrations = (*(() if alone else ("point", "asymptotic")), _usual_calibration(model, options, verdict))
    return _run(
        model, source, None, n_train, [Point(n) for n in _sizes(n_test)], calibrations, repeats, options, progress
    )


def power(
    events: EventsLike,
    signal: EventsLike,
    model: DensityModel | None = None,
    *,
    shares: float | Sequence[float] | None = None,
    n_train: int | None = None,
    n_test: int | Sequence[int] | None = None,
    calibrations: str | Sequence[str] | None = None,
    n_fits: int = 20,
    n_datasets: int = 3,
    pooled: bool = True,
    n_toys: int | None = None,
    n_refits: int | None = None,
    verdict: bool = False,
    alpha: float = 0.05,
    kernels: Kernels | None = None,
    lambda_max: float | None = None,
    scan: bool | None = None,
    reference_size: int | None = None,
    checkpoint: Location | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> Study:
    """How often the test rejects data in which a share of the events is signal. A share of 0 is always included.

    Args:
        signal: A pool or a function, as `events` is.
        shares: By default, those that hold up to 4 √N_test signal events.
        n_test: By default N_train, as far as a pool reaches.
        calibrations: By default the model's own.

    All else is as in `closure`.
    """
    options, repeats = Options.among(locals()), Repeats(n_fits, n_datasets, pooled, n_refits, verdict, alpha)
    source, injected, model = as_source(events, "the events"), as_source(signal, "the signal"), _unfitted(model)
    n_train = _training_size(source, n_train)
    sizes = _sizes(max(2, min(n_train, source.size - n_train)) if n_test is None else n_test)
    if shares is None:
        most = min(1, injected.size / sizes[-1])
        shares = [min(float(f"{each / math.sqrt(sizes[0]):.1g}"), most) for each in USUAL_SIGNALS]
        shares = [each for each in shares if Point(sizes[0], each).n_signal]
    if not all(isinstance(each, Real) and 0 <= float(each) <= 1 for each in _listed(shares)):
        raise InputError(f"shares must be fractions from 0 to 1, as 0.01 is for 1%, not {shares!r}")
    points = [Point(n, share) for n in sizes for share in sorted({0.0, *map(float, _listed(shares))})]
    calibrations = _usual_calibration(model, options, verdict) if calibrations is None else calibrations
    return _run(model, source, injected, n_train, points, calibrations, repeats, options, progress)


def _run(
    model: DensityModel,
    background: Source,
    signal: Source | None,
    n_train: int,
    points: list[Point],
    calibrations: str | Sequence[str],
    repeats: Repeats,
    options: Options,
    progress: bool,
) -> Study:
    n_fits, n_datasets, pooled, n_refits, verdict, alpha = repeats
    alpha, n_fits = positive_number("alpha", alpha, below=1), whole_number("n_fits", n_fits, 2, MAX_REPEATS)
    for name, flag in (("pooled", pooled), ("verdict", verdict)):
        if not isinstance(flag, bool):
            raise InputError(f"{name} must be true or false, not {flag!r}")
    level = alpha / 2 if verdict else alpha
    n_toys = _toys_per_fit(_listed(calibrations), options.n_toys, n_refits, n_fits if pooled else 1, level)
    if COMPUTED in n_toys and can_refit(model):  # each fit has its own
        n_toys[COMPUTED] = whole_number("n_refits", n_refits or options.n_toys or FEWEST_REFITS, most=MAX_REPEATS)
    n_datasets = whole_number("n_datasets", n_datasets, most=MAX_REPEATS)
    n_permutations = min(max(PERMUTATIONS, math.ceil(10 / level) - 1), MOST_PERMUTATIONS) if verdict else 0
    trials = Trials(model, background, signal, n_train, tuple(points), n_datasets, n_toys, options, n_permutations)
    with terminal.progress_bar("Fits", progress) as advance:
        trials = trials.tuned()
        return Study(trials, trials.run(n_fits, advance), pooled, alpha)


def _toys_per_fit(
    calibrations: list[Any], n_toys: int | None, n_refits: int | None, fits_per_null: int, alpha: float
) -> dict[str, int]:
    if not calibrations or not all(name in list(CALIBRATIONS) for name in calibrations):
        raise InputError(f"calibrations must be from {', '.join(CALIBRATIONS)}, not {calibrations}")
    usual = n_toys or math.ceil(TOYS_PER_FALSE_ALARM / alpha / fits_per_null)
    if usual > MAX_REPEATS and any(CALIBRATIONS[name].toy for name in calibrations):
        raise InputError(f"alpha={alpha:g} needs more than {MAX_REPEATS:,} toys for each fit; raise it")
    special = {"bootstrap": usual if n_refits is None else whole_number("n_refits", n_refits, most=MAX_REPEATS)}
    counts = {name: special.get(name, usual) if CALIBRATIONS[name].toy else 0 for name in calibrations}
    for name, count in counts.items():
        if count and alpha * (count * fits_per_null + 1) < 1:
            raise InputError(
                f"a {name} null of {count * fits_per_null} toys cannot reach alpha={alpha:g}; ask for more"
            )
    return counts


def _usual_calibration(model: DensityModel, options: Options, verdict: bool) -> str:
    return (options.with_default_scan(model) if verdict else options).calibration_for(model)


def _unfitted(model: DensityModel | None) -> DensityModel:
    if model is not None and (not isinstance(model, DensityModel) or model.is_fitted):
        raise InputError("a study makes its own fits, so the model must be an unfitted uqgof.DensityModel")
    return GaussianMixture() if model is None else model


def _training_size(source: Source, n_train: int | None) -> int:
    default = SAMPLED_TRAINING_EVENTS if source.size == math.inf else max(2, source.size // 2)
    return whole_number("n_train", default if n_train is None else n_train, 2, MAX_EVENTS)


def _sizes(n_test: object) -> list[int]:
    sizes = sorted({whole_number("n_test", n, 2, MAX_EVENTS) for n in _listed(n_test) or [n_test]})
    if len(sizes) > MOST_SIZES:
        raise InputError(f"a study takes at most {MOST_SIZES} sizes as n_test, not {len(sizes):,}")
    return sizes


def _listed(given: object) -> list[Any]:
    return np.asarray(given, dtype=object).ravel().tolist()
