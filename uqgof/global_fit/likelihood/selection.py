"""How many components the data ask for."""

import math
from functools import partial
from itertools import chain
from typing import NamedTuple

from torch import Tensor

from uqgof.engine.tails import ENOUGH_EXCEEDANCES, counted_pvalue, reaches
from uqgof.engine.toys import repeat
from uqgof.engine.workers import WORKER_STARTUP_SECONDS, Progress, Workers, silent
from uqgof.global_fit.likelihood import search
from uqgof.global_fit.likelihood.fits_by_k import LEAST_GAIN, FitsByK
from uqgof.global_fit.likelihood.nll import Likelihood, Observations
from uqgof.numerics.seeds import derive_seed, seeded

CRITERIA = ("bootstrap", "aic", "bic")
MOST_TOYS_AT_ONCE = 50


class RatioTest(NamedTuple):
    """Of K + 1 components against K."""

    ratio: float  # 2 ΔNLL
    pvalue: float
    null_distribution: list[float]  # NaN for a toy that failed, which counts as exceeding the ratio


def toy_ratios(
    likelihood: Likelihood, truth: Tensor, start: Tensor, size: int, n_toys: int, seed: int, batch: int
) -> list[float]:
    """The ratio on data simulated from a mixture, each set refitted by the same search as the real one."""
    with seeded(derive_seed(seed, f"ratio {len(truth)}", batch), truth.device):
        data = likelihood.simulate(truth, size).pick(slice(n_toys - batch * size))
    return _ratios(likelihood, start, data, len(truth) + 1)


def _ratios(likelihood: Likelihood, start: Tensor, data: Observations, k: int) -> list[float]:
    try:
        _, nll = search.fit_batch(likelihood, start, data, k)
    except Exception:  # a user's theory can fail in any way, and one toy must not cost the others
        if (n := len(data.y)) == 1:
            return [math.nan]
        return [ratio for row in range(n) for ratio in _ratios(likelihood, start, data.pick(slice(row, row + 1)), k)]
    return (2 * (nll[:, -2] - nll[:, -1])).nan_to_num(math.nan, math.nan, math.nan).tolist()


def ratio_test(fits: FitsByK, k: int, n_toys: int, seed: int, n_jobs: int, progress: Progress = silent) -> RatioTest:
    """The ratio is not χ², so toys calibrate it. They stop early by Besag and Clifford's rule."""
    larger, smaller, likelihood = fits[k + 1], fits[k], fits.likelihood
    if (ratio := 2 * (smaller.nll - larger.nll)) < LEAST_GAIN:
        return RatioTest(0.0, 1.0, [])
    size = max(1, min(MOST_TOYS_AT_ONCE, 2**16 // (len(likelihood.points.y) * len(likelihood.scales))))
    work = partial(toy_ratios, likelihood, smaller.mixture, fits[1].mixture, size, n_toys, seed)
    workers = Workers.of(n_jobs, likelihood.scales.device, seconds_alone=WORKER_STARTUP_SECONDS)

    def exceedances(batch: list[float]) -> int:
        return sum(reaches(toy, ratio) for toy in batch)

    batches = repeat(work, range(math.ceil(n_toys / size)), workers, progress, exceedances=exceedances)
    toys = [*chain.from_iterable(batches)]
    reached = [number for number, toy in enumerate(toys, 1) if reaches(toy, ratio)]
    if len(reached) >= ENOUGH_EXCEEDANCES:  # within the last batch
        toys = toys[: reached[ENOUGH_EXCEEDANCES - 1]]
    return RatioTest(ratio, float(counted_pvalue(ratio, toys, sequential=True)), toys)
