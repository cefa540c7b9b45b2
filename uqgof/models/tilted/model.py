"""`Tilted`: any density times a smooth factor that removes its bias, and carries the uncertainty."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from uqgof import fisher
from uqgof.data.events import EventsLike, as_numbers
from uqgof.data.sample import Sample
from uqgof.density import DensityModel
from uqgof.engine.kernel_basis import KernelBasis, kernel_widths
from uqgof.engine.kernels import Kernels
from uqgof.errors import InputError, positive_number
from uqgof.models import loading
from uqgof.models.mixture.model import GaussianMixture
from uqgof.models.tilted.tilt import LEAST_CEILING, Quadrature, Tilt, match, prior_modes, projected
from uqgof.null_model import Reference
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.kmeans import shuffled
from uqgof.numerics.score_table import DenseTable
from uqgof.numerics.seeds import derive_seed
from uqgof.storage.digests import digest
from uqgof.storage.model_file import ModelFile

QUADRATURE_EVENTS = 2**15
CENTER_CANDIDATES = 2**15  # training events; so many that the kernels reach into the tails
BASE_EVENTS_PER_TRAINING_EVENT = 16  # for the kernels' means, where the base has no exact ones
ROUND = 2**17  # the most events drawn from the base at once
FITTED = ("centers", "widths", "modes", "variances", "bound", *Quadrature._fields)


class Tilted(DensityModel):
    """q(x) = p(x) · min(exp α·k(x), ceiling) / Z: a base density p, corrected by Gaussian kernels k.

    The base is fitted first. The tilt then gives q the training sample's own mean of every kernel, which removes the
    base's bias at the kernels' resolution. θ holds the tilt's independent modes, and carries all the uncertainty.

    Args:
        base: Any `DensityModel`; by default a Gaussian mixture. One that is fitted already is kept as it is.
        n_kernels: How many. They should outnumber the test's.
        width: In the data's units: one number, or one per column. None: that of the test, √D / 2 spreads.
        strength: The size of log(q / p) that is plausible before seeing any event. It tames the far tails.
        ceiling: The most that q / p may be. The fit lowers it to what it needs, `bound`: drawing an event takes
            that many of the base's.
        seed: None: that of the base.

    >>> from uqgof import datasets
    >>> train = datasets.toy2d(5000, seed=0)
    >>> model = Tilted(GaussianMixture(2), n_kernels=200).fit(train)
    >>> bool(model.log_prob(train).mean() > model.base.log_prob(train).mean() + 0.05)
    True
    """

    follows_its_sample = True
    centers: Tensor  # (J, D)
    widths: Tensor  # (D,)
    modes: Tensor  # (J, P): α = modes·θ
    variances: Tensor  # (P,), of θ̂
    bound: Tensor
    simulated: Tensor | None  # events of a base that has no exact kernel means

    def __init__(
        self,
        base: DensityModel | None = None,
        *,
        n_kernels: int = 1000,
        width: float | Sequence[float] | None = None,
        strength: float = 3.0,
        ceiling: float = 50.0,
        seed: int | None = None,
    ) -> None:
        base = GaussianMixture() if base is None else base
        if not isinstance(base, DensityModel):
            raise InputError(f"the base of a tilt must be a uqgof.DensityModel, not {type(base).__name__}")
        if base.given_spectrum:
            raise InputError("the base of a tilt cannot be a conditional model")
        super().__init__(seed=base.seed if seed is None else seed, device=base.device)
        self._passed = ((), {})  # or every copy would carry the original base
        self.base = copy.deepcopy(base)
        self._kernels = Kernels(n_kernels, width)
        self.strength, self.ceiling = positive_number("strength", strength), positive_number("ceiling", ceiling)
        if not LEAST_CEILING <= self.ceiling <= 1000:
            raise InputError(f"ceiling must be from 2 to 1,000, not {ceiling!r}")
        self.default_calibration = "bootstrap" if base.default_calibration == "bootstrap" else "gaussian"
        self.theta = nn.Parameter(self._anchor.clone())
        self.register_buffer("simulated", None)
        self._is_refit = False
        self._normalized_at: tuple[Tensor, Tensor, Tensor] | None = None

    @property
    def _options(self) -> dict[str, Any]:
        width = None if self._kernels.width is None else as_numbers(self._kernels.width, "width").tolist()
        return {"n_kernels": self._kernels.n, "width": width, "strength": self.strength, "ceiling": self.ceiling}

    @property
    def arguments(self) -> dict[str, Any]:
        kind = type(self.base)
        base = {"class_name": kind.__name__, "module": kind.__module__, "arguments": self.base.arguments}
        return {"base": base, **self._options, "seed": self.seed}

    def digest(self) -> str:
        return digest(type(self).__name__, self.base.digest(), self._options, self.theta.detach())

    @property
    def label(self) -> str:
        return f"{type(self).__name__}({self.base.label})"

    def describe(self) -> dict[str, Any]:
        facts = super().describe() | {"tilt": {"widths": self.widths.tolist(), "bound": float(self.bound)}}
        return self.base.describe() | facts

    def check_savable(self) -> None:
        self.base.check_savable()

    def _as_file(self) -> ModelFile:
        base_training = self.base.training_sample.stored() if self._has_foreign_base else None
        return replace(super()._as_file(), base_training=base_training)

    @classmethod
    def from_file(cls, file: ModelFile, device: str | torch.device) -> Self:
        parameters, buffers = (
            {name.removeprefix("base."): each for name, each in tensors.items() if name.startswith("base.")}
            for tensors in (file.parameters, file.buffers)
        )
        training = file.base_training or file.training
        inner = replace(file, **file.arguments["base"], training=training, parameters=parameters, buffers=buffers)
        base = loading.class_of(inner, "the file of this tilt").from_file(inner, device)
        return super().from_file(replace(file, arguments=file.arguments | {"base": base}), device)

    # Fitting

    def tuned_for(self, train: EventsLike, n_test: float, sample_weight: EventsLike | None = None) -> Self:
        """The base needs no more detail for more data: that is the tilt's job."""
        tuned = copy.deepcopy(self)
        if not self.base.is_fitted:
            tuned.base = self.base.tuned_for(train, 0, sample_weight)
        return tuned

    def _fitting(self, train: Sample) -> Any:
        base = (self._unfitted or [self])[0].base  # as it was given
        if base.is_fitted and (base.columns or base.training_sample.positions):
            train = base.training_sample.aligned(train)
        return super()._fitting(train)

    def _fit(self, events: Tensor) -> None:
        self._fit_weighted(events, None)

    @torch.no_grad()
    def _fit_weighted(self, events: Tensor, weights: Tensor | None) -> None:
        widths = kernel_widths(self._kernels, self).to(self.device)
        self._fit_base(self.training_sample.labelled(events), weights)
        self.simulated = None
        points, n = self.kernel_coordinates(events), self.training_sample.effective_size
        candidates = points[shuffled(len(points), self.device)[:CENTER_CANDIDATES]]
        kernels = KernelBasis.among(candidates, widths, min(self._kernels.n, len(points)), self.training_sample.center)
        reference = self.base.reference(QUADRATURE_EVENTS, derive_seed(self.seed, "quadrature"))
        base = Quadrature(self.kernel_coordinates(reference.events), reference.weights, self._base_means(kernels))

        modes = prior_modes(kernels, self.strength, n)
        observed = kernels.sums(points, weights) / (len(points) if weights is None else 1)
        best = match(kernels, modes, base, self.ceiling, observed, n)
        tilted = Reference(reference.events, best.weights)
        information = fisher.information(self, weighted_covariance(best.scores, best.weights), best.scores, tilted)
        precisions, rotation = torch.linalg.eigh(information)

        self.theta = nn.Parameter(best.theta @ rotation)
        fitted = (kernels.centers, widths, modes @ rotation, 1 / (1 + precisions.clamp(min=0)), best.ceiling, *base)
        for name, value in zip(FITTED, fitted, strict=True):
            self.register_buffer(name, value)
        self.converged, self._normalized_at = best.converged and self.base.converged, None

    def _fit_base(self, events: Sample, weights: Tensor | None) -> None:
        base = self.base.eval()
        if self._is_refit:
            self.base = base.refit(events, self.seed, weights)
        elif not base.is_fitted:
            base.seed = self.seed
            base.fit(events, weights)

    @property
    def _has_foreign_base(self) -> bool:
        """One that was fitted to other events, and so is a fixed part of the estimator."""
        return not self.base.training_sample.is_same_as(self.training_sample)

    def events_to_test(self, data: EventsLike) -> Tensor:
        events = super().events_to_test(data)
        return self.base.events_to_test(events) if self._has_foreign_base else events

    def _base_means(self, kernels: KernelBasis) -> Tensor:
        if (exact := self.base.kernel_means(kernels.centers, kernels.widths)) is not None:
            return exact
        if self.simulated is None:  # kept, since its noise cancels only if all means share it
            n = max(ROUND, round(BASE_EVENTS_PER_TRAINING_EVENT * self.training_sample.effective_size))
            self.simulated = self.kernel_coordinates(self.base.sample(n, derive_seed(self.seed, "base means")))
        return kernels.sums(self.simulated) / len(self.simulated)

    def _freeze_choices(self, clone: Self) -> None:
        clone.base, clone._is_refit = copy.deepcopy(self.base), not self._has_foreign_base
        clone._kernels = replace(self._kernels, width=self.widths.tolist())

    def uncertain_parameters(self) -> list[nn.Parameter]:
        return [self.theta]

    @property
    def is_approximation(self) -> bool:
        return True

    def own_covariance(self) -> Tensor:
        return self.variances.diag()

    def parameter_units(self) -> Tensor:
        return torch.ones_like(self.variances)

    # The density, its scores and its events

    @property
    def _tilt(self) -> Tilt:
        return Tilt(KernelBasis(self.centers, self.widths), self.modes @ self.theta, float(self.bound))

    @property
    def _quadrature(self) -> Quadrature:
        return Quadrature(*map(self.get_buffer, Quadrature._fields))

    @torch.no_grad()
    def _normalization(self) -> tuple[Tensor, Tensor]:
        """log Z and ∂ log Z / ∂α, kept while θ stays where it is."""
        known = self._normalized_at
        if known is None or known[0].device != self.device or not torch.equal(known[0], self.theta):
            known = self._normalized_at = (self.theta.clone(), *self._tilt.normalization(self._quadrature))
        return known[1:]

    def log_tilt(self, events: EventsLike) -> Tensor:
        """log q − log p, shape (N,): where, and by how much, the base misses its training sample."""
        with torch.no_grad():
            return self._log_tilt(self._checked(events))

    def _log_tilt(self, events: Tensor) -> Tensor:
        tilt, (log_total, slope) = self._tilt, self._normalization()
        log_total = log_total + slope @ (tilt.amplitudes - tilt.amplitudes.detach())  # with its gradient
        return tilt.log_factor(self.kernel_coordinates(events)) - log_total

    def _log_prob(self, events: Tensor) -> Tensor:
        return self.base.log_prob(events).detach() + self._log_tilt(events)

    @torch.no_grad()
    def _centered_slopes(self, events: Tensor) -> Tensor:
        return self._tilt.slopes(self.kernel_coordinates(events)).sub_(self._normalization()[1][:, None])

    def _scores(self, events: Tensor) -> Tensor:
        return self._centered_slopes(events).T @ self.modes

    @torch.no_grad()
    def _summed_scores(self, events: Tensor) -> Tensor:
        tilt, points = self._tilt, self.kernel_coordinates(events)
        parts = [tilt.slopes(points[rows]).sum(1) for rows in blocks(points, len(self.centers), least=128)]
        return (torch.stack(parts).sum(0) - len(events) * self._normalization()[1]) @ self.modes

    def score_table(self, events: Tensor) -> DenseTable:
        table = DenseTable(events, self.n_parameters)
        for rows in blocks(events, len(self.centers), least=2048):
            table.values[rows] = projected(self._centered_slopes(events[rows]), self.modes)
        return table

    def _sample(self, n: int) -> Tensor:
        """By rejection, which the ceiling makes exact."""
        tilt, kept = self._tilt, []
        while n:
            wanted = min(math.ceil(tilt.ceiling * (n + 2 * math.sqrt(n))), ROUND)
            events = self.base.sample(wanted, int(torch.randint(2**31, (), device="cpu")))
            factors = tilt.log_factor(self.kernel_coordinates(events)).exp()
            kept.append(events[tilt.ceiling * torch.rand_like(factors) < factors][:n])
            n -= len(kept[-1])
        return torch.cat(kept)

    # Shortcuts for the engine

    def kernel_coordinates(self, events: Tensor) -> Tensor:
        return self.base.kernel_coordinates(events)

    def plausibility(self, events: Tensor) -> Tensor:
        return self.base.plausibility(events)

    @torch.no_grad()
    def reference(self, n: int, seed: int) -> Reference:
        events, weights = self.base.reference(n, seed)
        return Reference(events, (weights.log() + self._tilt.log_factor(self.kernel_coordinates(events))).softmax(0))

    @torch.no_grad()
    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor:
        """The base's, corrected on the very events that normalise the tilt, so that they agree with the scores."""
        kernels, (points, weights, _) = KernelBasis(centers, widths), self._quadrature
        means = self._base_means(kernels)
        tilted = (weights.log() + self._tilt.log_factor(points)).softmax(0)
        return (means + kernels.sums(points, tilted - weights)).maximum(means / 100)
