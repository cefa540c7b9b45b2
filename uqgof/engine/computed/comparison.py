"""A data set's means of the features beside the predicted ones, each with its distribution under the null."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.engine.computed.covariances import Covariance
from uqgof.engine.computed.prediction import Prediction
from uqgof.engine.nuisances import Nuisances
from uqgof.numerics.counting import excess_significance

RIDGE_PER_KERNEL = 0.005  # in the sum of squares. With less, errors of second order would show in it.
SLACK = 1.25  # how far a pull in that sum may exceed its significance
LEAST_JUMP = 0.01  # in standard deviations of a feature; a smaller skew is none
PROFILING_STEPS = 4


class Observed(NamedTuple):
    means: Tensor  # (J,)
    noise: Covariance  # of those, under the null
    weights: Tensor  # (J,): the share of the sample that one event under each feature has
    skew: Tensor | float = 1.0  # as a share of that of a plain count

    @classmethod
    def of(cls, prediction: Prediction, data: Sample) -> Self:
        if data.weight_variance is None:
            return cls.counted(prediction, prediction.sums(data.values, data.shares_or_equal), len(data))
        shares, together = data.weights_or_ones / data.total, prediction.families.together
        factors = torch.stack([shares.abs(), shares.square(), shares.clamp(max=0).square()], 1)
        sums, matrix = (
            shares.new_zeros(len(prediction.means), 3),
            torch.zeros_like(prediction.covariances.per_event.together),
        )
        for rows, centered in prediction.centered_blocks(data.values):
            matrix += (terms := centered[together] * shares[rows]) @ terms.T
            sums += centered.square_() @ factors[rows]
        sizes, scatter, of_the_negative = sums.T
        weights = (scatter / sizes.clamp(min=1e-300)).clamp(min=float(shares @ shares / shares.abs().sum()))

        # A negative event adds its own noise and that of the positive one that it cancels, but no skew.
        variances = weights * prediction.variances + 2 * of_the_negative
        cancelled = 2 * of_the_negative / variances
        variances = variances.lerp(scatter, cancelled)
        missing = prediction.covariances.per_event.scaled((variances - scatter).clamp(min=0) / prediction.variances)
        noise = Covariance(variances, matrix + missing.together)
        return cls(prediction.sums(data.values, shares), noise, weights, 1 - cancelled)

    @classmethod
    def counted(cls, prediction: Prediction, means: Tensor, n: float) -> Self:
        """For n events of equal weight."""
        noise = Covariance(prediction.variances / n, prediction.covariances.per_event.together / n)
        return cls(means, noise, torch.full_like(means, 1 / n))


class Comparison(NamedTuple):
    excess: Tensor  # (J,): the observed means less the predicted ones
    noise: Covariance  # of the former
    uncertainty: Covariance  # of the latter
    steps: Tensor  # (J,): by how much one event moves a mean, if that is taken for a count
    responses: Tensor  # (J, S): the change of the prediction with each systematic
    pulls: Tensor  # (S,)
    posterior: Tensor  # (S, S): their covariance

    @classmethod
    def of(cls, prediction: Prediction, observed: Observed, uncertainty: Covariance, nuisances: Nuisances) -> Self:
        """The systematics are fitted to the broad kernels, by Gauss-Newton steps."""
        uncertainty = uncertainty._replace(each=uncertainty.each + prediction.of_the_unseen)
        least = LEAST_JUMP * prediction.variances.sqrt()
        steps = (prediction.jumps.abs() * observed.skew).maximum(least).copysign(prediction.jumps) * observed.weights
        excess, none = observed.means - prediction.means, steps.new_zeros(len(steps), len(nuisances.responses))
        found = cls(excess, observed.noise, uncertainty, steps, none, none[0], none[0].diag())
        if not nuisances.responses:
            return found

        (events, weights), together, pulls = prediction.reference, prediction.families.together, found.pulls
        directions, plain = nuisances.directions(events), prediction.sums(events, weights) + prediction.unseen
        if spectrum := prediction.model.given_spectrum:
            directions = torch.stack([spectrum.centered(each, events, weights) for each in directions.T], 1)
        for _ in range(PROFILING_STEPS):
            tilted = (weights.log() + directions @ pulls).softmax(0)
            slopes = tilted[:, None] * (directions - tilted @ directions)
            sums = prediction.sums(events, torch.cat([tilted[:, None], slopes], 1))
            growth, scale = (sums[:, 0] + prediction.unseen) / plain, prediction.means / plain
            moved = uncertainty.scaled(growth.square())
            for each, pull in zip(prediction.covariances.of_the_responses, pulls.tolist(), strict=True):
                moved = moved.plus(each, pull**2)
            found = found._replace(
                excess=excess - (sums[:, 0] + prediction.unseen - plain) * scale,
                noise=observed.noise.scaled(growth),
                uncertainty=moved,
                responses=sums[:, 1:] * scale[:, None],
            )
            solved = torch.linalg.solve(found._regularized(), found.responses[together])
            posterior = torch.linalg.inv(solved.T @ found.responses[together] + torch.ones_like(pulls).diag())
            step = posterior @ (solved.T @ found.excess[together] - pulls)
            pulls = pulls + step
        return found._replace(excess=found.excess - found.responses @ step, pulls=pulls, posterior=posterior)

    @property
    def significances(self) -> Tensor:
        """Each mean as a count with its variance and skew, against a background that is counted too."""
        uncertainty = self.uncertainty.each + (self.responses @ self.posterior * self.responses).sum(1)
        expected, excess = self.noise.each / self.steps.square(), self.excess / self.steps
        inner = excess.maximum(-0.999 * expected)  # beyond that, the square grows in proportion
        z = excess_significance(expected + inner, expected, self.noise.each / uncertainty)
        return z * (excess / inner).nan_to_num(1).sqrt() * self.steps.sign()

    def sum_of_squares(self, significances: Tensor) -> tuple[Tensor, NDArray[np.float64]]:
        """zᵀ(R + λ)⁻¹z for the broad kernels, whose correlations are R; and the wⱼ for which it follows Σ wⱼ χ²₁."""
        together = slice(len(self.noise.together))
        deviations, responses = self.deviations, self.responses[together]
        limits = SLACK * significances[..., together].abs()  # so that no single event decides the sum
        pulls = (self.excess[..., together] / deviations).clamp(-limits, limits) + responses @ self.pulls / deviations
        covariance = self.noise.together + self.uncertainty.together + responses @ responses.T
        spectrum, axes = torch.linalg.eigh(covariance / deviations / deviations[:, None])
        spectrum = spectrum.clamp(min=0)
        weights = (spectrum / (spectrum + self._ridge)).cpu().numpy()
        return (pulls @ axes).square() @ (1 / (spectrum + self._ridge)), weights[weights > 1e-6]

    @property
    def deviations(self) -> Tensor:
        return (self.noise.each + self.uncertainty.each)[: len(self.noise.together)].sqrt()

    @property
    def _ridge(self) -> float:
        return RIDGE_PER_KERNEL * len(self.noise.together)

    def _regularized(self) -> Tensor:
        return self.noise.together + self.uncertainty.together + (self._ridge * self.deviations.square()).diag()
