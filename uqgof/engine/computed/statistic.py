"""T = log Σₘ shareₘ / pₘ over all measures m, and its p-value.

A measure is one feature, the broad kernels' sum of squares, a systematic's pull or the rate. Each pₘ comes from its own
distribution, which the refits have calibrated. The shares add up to 1, so P(T > t) tends to e⁻ᵗ however the measures
depend on one another. Normal draws with the features' correlations give the bulk, and the factor in front of that tail.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.special import log_ndtr

from uqgof.data.sample import Sample
from uqgof.engine import chi2
from uqgof.engine.computed.allowance import Allowance
from uqgof.engine.computed.comparison import Comparison, Observed
from uqgof.engine.computed.prediction import Prediction
from uqgof.engine.settings import Settings
from uqgof.engine.statistic import Evaluation
from uqgof.engine.tails import Tail, normal_density, significance_of
from uqgof.null_model import NullModel
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import full_precision
from uqgof.numerics.seeds import derive_seed

SHARES = {"kernels": 0.77, "strays": 0.03, "sum": 0.2, "pulls": 0.1, "rate": 0.3}  # of the false alarms
EXCESS_SHARE = 0.8  # of a kernel's; the rest is for deficits
N_DRAWS = 2000
FEWEST_COUNTED = 50  # draws above T
LAW_ERROR = 0.02  # of a significance, from the approximations in each pₘ


class Outcome(NamedTuple):
    evaluation: Evaluation
    constraints: Tensor  # the error of each pull
    tail: Tail


class ComputedStatistic:
    def __init__(self, model: NullModel, settings: Settings, n_test: float, seed: int) -> None:
        self.prediction, self._nuisances, self._seed = Prediction(model, settings, n_test), settings.nuisances, seed
        is_used = {"pulls": bool(self._nuisances.responses), "rate": bool(self._nuisances.rate)}
        shares = {name: share for name, share in SHARES.items() if is_used.get(name, True)}
        self._log_shares = {name: math.log(share / sum(shares.values())) for name, share in shares.items()}

    def __call__(self, data: Sample, allowance: Allowance) -> Outcome:
        prediction, rate = self.prediction, self._nuisances.rate_significance(data)
        observed = Observed.of(prediction, data)
        found, widened = (
            Comparison.of(prediction, observed, each.covariance(prediction), self._nuisances)
            for each in (allowance, allowance.widened)
        )
        parts = self.log_pvalues(found, rate)
        t = self.combined(parts)
        log_p, n_counted = self.log_pvalue(t)
        z, of_widened = self.significance(t), self.significance(self.combined(self.log_pvalues(widened, rate)))
        of_draws = z - significance_of(min(log_p, math.log(0.5)) + math.sqrt(1 / n_counted)) if z > 0 else 0.03
        error = math.hypot(z - of_widened, of_draws, LAW_ERROR * z)
        tail = Tail(chi2.pvalue_from(log_p), error * normal_density(z), z, error, self.null)
        n_strays = round(float(observed.means[-1].clamp(min=0)) * data.effective_size)
        named = {f"log_pvalue_of_{name}": value for name, value in parts.items()}
        evaluation = Evaluation(t, True, prediction.n_directions, n_strays, 0, named, found.pulls)
        return Outcome(evaluation, found.posterior.diagonal().sqrt(), tail)

    def log_pvalues(self, found: Comparison, rate: float = 0.0, is_noiseless: bool = False) -> dict[str, float]:
        """For each kind of measure, the harmonic mean of its pₘ."""
        z = found.significances
        parts = {
            "kernels": float(_of_kernels(z[:-1])),
            "strays": float(log_ndtr(-z[-1])),
            "sum": found.log_pvalue_of_the_sum(z, is_noiseless),
        }
        if len(found.pulls):
            pulls = found.pulls / (1 - found.posterior.diagonal()).clamp(min=1e-6).sqrt()
            parts["pulls"] = float(_harmonic_mean(math.log(2) + log_ndtr(-pulls.abs())))
        if self._nuisances.rate:
            parts["rate"] = math.log(2) + float(log_ndtr(z.new_tensor(-abs(rate))))
        return parts

    def combined(self, log_pvalues: dict[str, float]) -> float:
        return float(np.logaddexp.reduce([self._log_shares[name] - each for name, each in log_pvalues.items()]))

    def log_pvalue(self, t: float) -> tuple[float, int]:
        """With the number of draws on which it rests."""
        count = max(int((self.null >= t).sum()), FEWEST_COUNTED)
        beyond = max(t - np.sort(self.null)[-FEWEST_COUNTED], 0)
        return math.log(count / (N_DRAWS + 1)) - beyond, count

    def significance(self, t: float) -> float:
        return significance_of(self.log_pvalue(t)[0])

    @cached_property
    @full_precision()
    def null(self) -> NDArray[np.float64]:
        """T of the draws. The measures other than the kernels are taken as independent, which errs on the safe side."""
        prediction, rng = self.prediction, np.random.default_rng(derive_seed(self._seed, "draws"))
        bundles, variances = prediction.bundles[:-1], prediction.per_event.each[:-1]
        seen = (variances / (variances + prediction.unseen[:-1])).sqrt().float()
        terms = (bundles * (seen / bundles.norm(dim=1).clamp(min=1e-20))[:, None]).T
        normal = torch.from_numpy(rng.standard_normal((N_DRAWS, len(terms)), np.float32)).to(terms.device)
        kernels = torch.cat([_of_kernels(normal[rows] @ terms) for rows in blocks(normal, terms.shape[1], least=128)])
        parts = {name: -rng.exponential(size=N_DRAWS) for name in self._log_shares} | {"kernels": kernels.cpu().numpy()}
        return np.logaddexp.reduce([self._log_shares[name] - each for name, each in parts.items()])


def _of_kernels(significances: Tensor) -> Tensor:
    sides = (significances > 0) * math.log(EXCESS_SHARE / (1 - EXCESS_SHARE)) + math.log(1 - EXCESS_SHARE)
    return _harmonic_mean(log_ndtr(-significances.abs()) - sides)


def _harmonic_mean(log_pvalues: Tensor) -> Tensor:
    return math.log(log_pvalues.shape[-1]) - (-log_pvalues).logsumexp(-1)
