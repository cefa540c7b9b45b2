"""How the features' means scatter: from event to event, and with the fit's error to first order."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import torch
from torch import Tensor

from uqgof import fisher
from uqgof.engine.settings import Settings
from uqgof.engine.tangent import whitening
from uqgof.errors import InputError
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.blocks import product, weighted_covariance
from uqgof.numerics.devices import full_precision

N_BUNDLES = 1024  # of reference events, whose random signs stand for the noise of a sample


class Covariance(NamedTuple):
    """Of the features' means: the variance of each, and the whole matrix for those in the sum of squares."""

    each: Tensor  # (J,)
    together: Tensor  # (T, T)

    @classmethod
    def of(cls, terms: Tensor, together: slice) -> "Covariance":
        """From independent one-sigma changes, (J, K)."""
        return cls(terms.square().sum(1), terms[together] @ terms[together].T)

    def plus(self, other: "Covariance", times: float = 1.0) -> "Covariance":
        return Covariance(self.each + times * other.each, self.together + times * other.together)

    def scaled(self, factors: Tensor) -> "Covariance":
        """With each variance times its factor, and the same correlations."""
        roots = factors[: len(self.together)].sqrt()
        return Covariance(self.each * factors, self.together * roots * roots[:, None])


class Covariances(NamedTuple):
    per_event: Covariance
    spanned: Covariance  # the part of that which lies along the scores
    of_the_fit: Covariance
    of_the_responses: list[Covariance]  # from the error of each systematic's direction, at a pull of 1
    training_noise: Tensor  # (J,): 1 / N_train, as the weights make it under each feature
    bundles: Tensor  # (J, N_BUNDLES), independent terms with the correlations of `per_event`
    steps: Tensor  # (J, M), the same for `of_the_fit`

    @classmethod
    @full_precision()
    def of(
        cls,
        model: NullModel,
        settings: Settings,
        reference: Reference,
        features: Iterable[tuple[slice, Tensor]],
        variances: Tensor,
        together: slice,
    ) -> Self:
        """In one pass over the reference set, whose centred `features` come in blocks of N_BUNDLES events.

        It gives only the shares of each feature's variance, since the `variances` themselves are known better.
        """
        (events, weights), scores = reference, _Scores(model, reference, model.n_parameters * settings.profiled)
        misses = [each.misses(events) for each in settings.nuisances.responses.values()]
        average, noise = 1 / events_seen(model), training_noise(model, events)
        plain_and_noisy = torch.stack([torch.ones_like(noise), noise], 1).float()
        signs = torch.randn(len(events), generator=torch.Generator().manual_seed(0), device="cpu").sign()
        signs, sizes = signs.to(plain_and_noisy), [scores.count, *(each.shape[1] for each in misses)]

        products, squares, bundles = (signs.new_zeros(len(variances), n) for n in (sum(sizes), 2, N_BUNDLES))
        matrix = weights.new_zeros(together.stop, together.stop)
        for rows, centered in features:
            roots = weights[rows].sqrt()
            terms = _without_denormals(centered.mul_(roots))
            directions = torch.cat([scores.rows(rows), *(each[rows] for each in misses)], 1)
            products += product(terms, _without_denormals(directions * roots[:, None]))
            matrix += centered[together] @ centered[together].T
            bundles[:, : len(roots)].addcmul_(terms, signs[rows])
            squares.addmm_(terms.square_(), plain_and_noisy[rows])

        (plain, noisy), (by_score, *by_miss) = (squares.double() + 1e-30).T, products.double().split(sizes, 1)
        along_scores, steps = scores.effects(by_score, settings)
        spanned, of_the_fit = (
            Covariance.of(each, together).scaled(variances / plain) for each in (along_scores, steps)
        )
        hidden = float(weights @ (average - noise).clamp(min=0))  # by heavy events that happen to miss a region
        return cls(
            Covariance(plain, matrix).scaled(variances / plain),
            spanned,
            of_the_fit.plus(spanned, hidden),
            [Covariance.of(each, together) for each in by_miss],
            (noisy / plain).where(plain > 1e-20, 0).clamp(min=average),
            bundles,
            steps.float(),
        )


def events_seen(model: NullModel) -> float:
    """The effective number of events on which the model's means rest."""
    return model.training_sample.effective_size if math.isinf(model.mean_sample_size) else model.mean_sample_size


def training_noise(model: NullModel, events: Tensor) -> Tensor:
    """1 / N_train near each event, as the weights and the given values of the training sample make it there."""
    variance, spectrum = model.training_sample.weight_variance, model.given_spectrum
    noise = variance.at(events) if variance else torch.full_like(events[:, 0], 1 / events_seen(model))
    return noise * spectrum.density_ratio(events) if spectrum else noise


class _Scores:
    """Those of the reference set, in their natural units."""

    def __init__(self, model: NullModel, reference: Reference, count: int) -> None:
        self._model, self._reference, self.count = model, reference, count
        if count:
            self._table = model.score_table(reference.events)
            self._units = fisher.natural_units(model, self._table, reference.weights)

    def rows(self, rows: slice) -> Tensor:
        return self._table.rows(rows) * self._units if self.count else self._reference.events[rows, :0]

    def effects(self, covariances: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
        """From Cov(f, ψ): the features along orthonormal scores, and their changes in one-sigma steps of the fit."""
        if not self.count:
            return covariances, covariances
        model = self._model
        matrix = weighted_covariance(lambda rows: _without_denormals(self.rows(rows)), self._reference.weights, False)
        if not matrix.sum().isfinite():
            raise InputError(f"the scores of {type(model).__name__} are not finite on its own sample")
        size = model.training_sample.effective_size
        information = fisher.information(model, matrix, self.rows, self._reference, self._units)
        steps = covariances @ whitening(model, information, self._units, settings.lambda_max)
        is_plain = not (model.training_sample.weighted or model.given_spectrum or settings.lambda_max)
        if is_plain and model.own_covariance() is None:
            return steps * math.sqrt(size), steps
        matrix.diagonal().add_(1 / size)
        return torch.linalg.solve_triangular(torch.linalg.cholesky(matrix), covariances.T, upper=False).T, steps


def _without_denormals(values: Tensor) -> Tensor:
    """In single precision, whose products would be slow with them."""
    return torch.nn.functional.hardshrink(values.float(), 1e-15)
