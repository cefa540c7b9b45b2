"""T = log Σₘ shareₘ / pₘ over all measures m, and its p-value.

A measure is one kernel, the broad kernels' sum of squares, the strays, a systematic's pull or the rate. Each pₘ comes
from its own distribution, which the refits have calibrated. The shares add up to 1, so P(T > t) tends to e⁻ᵗ however
the measures depend on one another. Normal draws with the kernels' correlations give the bulk, and the factor in front
of that tail.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor
from torch.special import log_ndtr

from uqgof.data.sample import Sample
from uqgof.engine import chi2
from uqgof.engine.computed.allowance import Allowance
from uqgof.engine.computed.comparison import Comparison, Observed
from uqgof.engine.computed.prediction import Prediction
from uqgof.engine.computed.strays import Strays
from uqgof.engine.settings import Settings
from uqgof.engine.statistic import Evaluation
from uqgof.engine.tails import Tail, normal_density, significance_of
from uqgof.null_model import NullModel
from uqgof.numerics.blocks import blocks, product
from uqgof.numerics.devices import full_precision, side_by_side
from uqgof.numerics.seeds import derive_seed

SHARES = {"kernels": 0.77, "strays": 0.03, "sum": 0.2, "pulls": 0.1, "rate": 0.3}  # of the false alarms
EXCESS_SHARE = 0.8  # of a kernel's; the rest is for deficits
N_DRAWS = 2000
FEWEST_COUNTED = 50  # draws above T
LAW_ERROR = 0.1  # of a significance up to 5, and in proportion beyond: from the approximations in each pₘ


class Outcome(NamedTuple):
    evaluation: Evaluation
    constraints: Tensor  # the error of each pull
    tail: Tail


class Null(NamedTuple):
    draws: NDArray[np.float64]  # of T, in rising order

    def log_pvalue(self, t: float) -> float:
        return math.log(self._count(t) / (len(self.draws) + 1)) - max(t - self.draws[-FEWEST_COUNTED], 0)

    def significance(self, t: float) -> float:
        return significance_of(self.log_pvalue(t))

    def significance_error(self, t: float) -> float:
        """From the finite number of draws. It is symmetric about the median."""
        count = min(self._count(t), len(self.draws) + 1 - self._count(t))
        log_p = min(self.log_pvalue(t), math.log(count / (len(self.draws) + 1)))
        return significance_of(log_p - count**-0.5) - significance_of(log_p)

    def _count(self, t: float) -> int:
        return max(int((self.draws >= t).sum()), FEWEST_COUNTED)


class ComputedStatistic:
    def __init__(self, model: NullModel, settings: Settings, n_test: float, seed: int) -> None:
        self.prediction, self._nuisances, self._seed = Prediction(model, settings, n_test), settings.nuisances, seed
        is_used = {"pulls": bool(self._nuisances.responses), "rate": bool(self._nuisances.rate)}
        shares = {name: share for name, share in SHARES.items() if is_used.get(name, True)}
        self._log_shares = {name: math.log(share / sum(shares.values())) for name, share in shares.items()}
        self._strays = Strays(model, self.prediction.reference)
        rng = np.random.default_rng(derive_seed(seed, "draws"))
        terms = self.prediction.covariances.bundles, self.prediction.covariances.steps
        self._of_events, self._of_the_fit = (_draws(each, rng) for each in terms)

    def __call__(self, data: Sample, allowance: Allowance, train: Sample | None = None) -> Outcome:
        prediction, observed = self.prediction, Observed.of(self.prediction, data)
        noisier = self._unforeseen_noise(train)
        n_strays, of_strays = self._strays(data)
        counts = {"strays": of_strays}
        if self._nuisances.rate:
            counts["rate"] = math.log(2) + float(special.log_ndtr(-abs(self._nuisances.rate_significance(data))))
        found, widened = (
            Comparison.of(prediction, observed, each.covariance(prediction).scaled(noisier), self._nuisances)
            for each in (allowance, allowance.widened)
        )
        parts, null = self.log_pvalues(found) | counts, self.null(found, allowance, with_rate="rate" in counts)
        if not math.isfinite(t := float(self.combined(parts))):
            raise ArithmeticError("the statistic is not finite")
        z, of_widened = null.significance(t), null.significance(self.combined(self.log_pvalues(widened) | counts))
        error = math.hypot(z - of_widened, null.significance_error(t), LAW_ERROR * max(1, z / 5))
        tail = Tail(chi2.pvalue_from(null.log_pvalue(t)), error * normal_density(z), z, error, null.draws)
        named = {f"log_pvalue_of_{name}": value for name, value in parts.items()}
        evaluation = Evaluation(t, True, prediction.covariances.steps.shape[1], n_strays, 0, named, found.pulls)
        return Outcome(evaluation, found.posterior.diagonal().sqrt(), tail)

    def _unforeseen_noise(self, train: Sample | None) -> Tensor:
        """By what factor the training weights under each kernel are noisier than the model's summary of them says.

        That summary is too coarse for weights that change across a thin direction of the events.
        """
        foreseen, spectrum = self.prediction.covariances.training_noise, self.prediction.model.given_spectrum
        if train is None or train.weight_variance is None:
            return torch.ones_like(foreseen)
        seen = Observed.of(self.prediction, spectrum.matched(train).counted() if spectrum else train)
        return (seen.weights / foreseen).clamp(min=1)

    def log_pvalues(self, found: Comparison, is_noiseless: bool = False) -> dict[str, float]:
        """For each kind of measure, the harmonic mean of its pₘ. Without noise, the sum gets the mean that it adds."""
        z = found.significances
        total, weights = found.sum_of_squares(z)
        parts = {
            "kernels": float(of_kernels(z)),
            "sum": chi2.log_tail(weights, float(total) + is_noiseless * weights.sum()),
        }
        if len(found.pulls):
            pulls = found.pulls / (1 - found.posterior.diagonal()).clamp(min=1e-6).sqrt()
            parts["pulls"] = float(_harmonic_mean(math.log(2) + log_ndtr(-pulls.abs())))
        return parts

    def combined(self, log_pvalues: Mapping[str, Any]) -> Any:
        """T, of numbers or of arrays."""
        return np.logaddexp.reduce([self._log_shares[name] - each for name, each in log_pvalues.items()])

    def null(self, found: Comparison, allowance: Allowance, with_rate: bool = False) -> Null:
        """Each kernel's pull is made of the noise of events and of the fit's first-order error."""
        prediction, rng = self.prediction, np.random.default_rng(derive_seed(self._seed, "further draws"))
        total, fit = (
            found.noise.each + found.uncertainty.each,
            allowance.inflation * prediction.covariances.of_the_fit.each,
        )
        seen = prediction.covariances.per_event.each / prediction.variances
        of_events, of_the_fit = (each.sqrt().float() for each in (seen * (1 - fit / total), fit / total))
        z = torch.addcmul(self._of_events * of_events.nan_to_num(0), self._of_the_fit, of_the_fit)
        kernels = torch.cat(
            [*side_by_side(lambda rows: of_kernels(z[rows]), blocks(z, z.shape[1], least=32), z.device)]
        )
        broad = z[:, prediction.families.together].double()
        sums, _ = found._replace(excess=broad * found.deviations, pulls=0 * found.pulls).sum_of_squares(broad)
        further = ["pulls"] * bool(len(found.pulls)) + ["rate"] * with_rate
        parts = {name: -rng.exponential(size=N_DRAWS) for name in further} | {
            "kernels": kernels.cpu().numpy(),
            "strays": np.zeros(N_DRAWS),  # their allowance is generous
            "sum": np.log(((-sums).argsort().argsort().cpu().numpy() + 0.5) / N_DRAWS),
        }
        return Null(np.sort(self.combined(parts)))


def of_kernels(significances: Tensor) -> Tensor:
    """The log of the kernels' harmonic mean p-value, along the last axis."""
    sides = (significances > 0) * (2 * EXCESS_SHARE - 1) + (1 - EXCESS_SHARE)
    z = significances.abs()
    mills = (3 * z + (z.square() + 8).sqrt()) * (math.sqrt(2 * math.pi) / 4)  # exp(−z² / 2) / p; within 3% for z > 1
    return _harmonic_mean(-(sides * mills).log_().addcmul_(z, z, value=0.5))


def _harmonic_mean(log_pvalues: Tensor) -> Tensor:
    return math.log(log_pvalues.shape[-1]) - (-log_pvalues).logsumexp(-1)


@full_precision()
def _draws(terms: Tensor, rng: np.random.Generator) -> Tensor:
    """Standard normal numbers (N_DRAWS, J), with the correlations that the terms (J, K) give them."""
    normal = torch.from_numpy(rng.standard_normal((N_DRAWS, terms.shape[1]), np.float32)).to(terms.device)
    return product(normal, (terms / terms.norm(dim=1, keepdim=True).clamp(min=1e-18)).float().T)
