"""The parametric bootstrap: T = log Σ share / p over the measures, with each p taken among the data and the toys."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import special, stats

from uqgof.data.sample import Sample
from uqgof.density import DensityModel
from uqgof.engine.calibrations import Toy
from uqgof.engine.null_distribution import NullDistribution, ToyKey
from uqgof.engine.options import Options
from uqgof.engine.refitted.density_family import DensityFamily
from uqgof.engine.refitted.family import Family, Toys
from uqgof.engine.refitted.scipy_family import ScipyFamily
from uqgof.engine.refitted.ties import RoundingCells
from uqgof.engine.result import Result
from uqgof.engine.tails import toy_tail
from uqgof.engine.toys import refuse_mostly_failed, repeat
from uqgof.engine.workers import WORKER_STARTUP_SECONDS, Workers, silent
from uqgof.errors import InputError, first_line
from uqgof.numerics.arrays import Array
from uqgof.numerics.seeds import derive_seed

FEWEST_COUNTED = 5  # values above which a measure's tail is taken as exponential
FARTHEST = 700.0


def refitted_test(model: Any, data: Sample, known: Mapping[str, Any], options: Options) -> Result:
    if isinstance(model, DensityModel) and model.is_fitted:
        data = model.training_sample.aligned(data)
    family = fitted = _fitted(model, data, known)
    if cells := RoundingCells.of(data := data.shuffled(), family):
        rng = np.random.default_rng(derive_seed(options.seed, "ties"))
        family = _fitted(model, cells.evenly(data, family, rng), known)
        if (placed := cells.as_fitted(data, family, rng)) is not None:
            family = _fitted(model, placed, known)
    if (observed := family.observed()).isnan().any():
        raise InputError("the fit gives no probability to some of the data")

    n_toys = options.n_toys or options.max_toys or family.default_toys
    workers = Workers.of(options.n_jobs, family.device, seconds_alone=3 * WORKER_STARTUP_SECONDS)
    work = partial(_batch, family, n_toys, options.seed)
    batches = [*repeat(work, range(0, n_toys, family.toys_at_once), workers, silent)]
    measures = torch.cat([observed[None], *(each.measures for each in batches)]).numpy()
    statistics, parts = combined(measures, family.shares)

    facts = [(converged, batch.error) for batch in batches for converged in batch.converged]
    toys = {
        ToyKey(options.seed, number): Toy(t, converged, error if math.isnan(t) else None)
        for number, (t, (converged, error)) in enumerate(zip(statistics[1:].tolist(), facts, strict=True))
    }
    null = NullDistribution({"model": "fitted to the data", "calibration": "bootstrap", "n_test": len(data)}, toys)
    refuse_mostly_failed(null.errors, len(null), "pseudo-experiments")
    return Result(
        statistic=float(statistics[0]),
        **toy_tail(null, statistics[0], sequential=False)._asdict(),
        calibration="bootstrap",
        allowance="refits",
        n_train=len(data),
        n_test=len(data),
        n_directions=family.n_parameters,
        parts=parts,
        n_effective_train=len(data),
        n_effective_test=len(data),
        fit_converged=fitted.fit_result.success,
        seed=options.seed,
        settings={"fit": True, "known_params": [*known], "n_toys": n_toys, "ties_spread": bool(cells)},
        null=null,
        fit_result=fitted.fit_result,
        **Result.facts_of(null),
    )


def _fitted(model: Any, data: Sample, known: Mapping[str, Any]) -> Family:
    if not isinstance(known, Mapping):
        raise InputError(f"known_params must give a value for each name, as in {{'loc': 0}}, not {known!r}")
    if isinstance(model, stats.rv_continuous):
        return ScipyFamily(model, data, known)
    if isinstance(model, DensityModel):
        return DensityFamily(model, data, known)
    if isinstance(family := getattr(model, "dist", None), stats.rv_continuous):
        raise InputError(f"fit=True takes the family {family.name} itself; fix its parameters with known_params")
    raise InputError(
        f"fit=True takes a continuous family of SciPy or an instance of uqgof.DensityModel, not {type(model).__name__}"
    )


def _batch(family: Family, n_toys: int, seed: int, first: int) -> Toys:
    count = min(family.toys_at_once, n_toys - first)
    try:
        return family.toys(count, derive_seed(seed, "toy", first))
    except Exception as error:  # a user's fit can fail in any way, and one bad toy must not end a long run
        failed = torch.full((count, len(family.shares)), math.nan, dtype=torch.float64, device="cpu")
        return Toys(failed, [False] * count, first_line(error))


def combined(measures: Array, shares: list[tuple[str, float]]) -> tuple[Array, dict[str, float]]:
    """T for each row, and for the first the log of each kind's harmonic mean p. All rows are treated alike."""
    is_valid = ~np.isnan(measures).any(1)
    surprises = np.stack([*map(_surprise, measures[is_valid].T)], 1)
    kinds, weights = map(np.array, zip(*shares, strict=True))
    statistics = np.full(len(measures), math.nan)
    statistics[is_valid] = special.logsumexp(surprises, axis=1, b=weights)
    chosen = {kind: weights * (kinds == kind) for kind in kinds.tolist()}
    parts = {kind: -float(special.logsumexp(surprises[0], b=each / each.sum())) for kind, each in chosen.items()}
    return statistics, {f"log_pvalue_of_{kind}": value for kind, value in parts.items()}


def _surprise(values: Array) -> Array:
    """−log p of each value among all. The highest are not merely ranked, or every measure would tie for the first."""
    ranked, n = np.sort(values), len(values)
    counted = math.ceil(min(FEWEST_COUNTED, n / 4))
    knee, middle = ranked[-counted], ranked[n // 2]
    slope = math.log(max(n / 2 / counted, 2)) / max(knee - middle, 1e-12)
    beyond = (slope * (values - knee)).clip(0, FARTHEST)
    return np.log(n / (n - ranked.searchsorted(np.minimum(values, knee)))) + beyond
