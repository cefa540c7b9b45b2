"""`GaussianMixture`: the built-in model, with a closed form for every hook that has one."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from uqgof.data.bounds import as_bounds
from uqgof.data.events import EventsLike
from uqgof.data.sample import as_sample
from uqgof.density import DensityModel
from uqgof.errors import InputError, positive_number, whole_number
from uqgof.models.kernel_means import gaussian_kernel_means
from uqgof.models.mixture import parameters, tuning
from uqgof.models.mixture.ascent import climb_together
from uqgof.models.mixture.components import Components, monomials
from uqgof.models.mixture.density import MixtureDensity
from uqgof.models.mixture.fitting import Fitting
from uqgof.models.mixture.layout import Layout
from uqgof.models.mixture.rounding import Rounding
from uqgof.null_model import Reference
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import threads_by_block
from uqgof.numerics.kmeans import draw_categories
from uqgof.numerics.score_table import ScoreTable
from uqgof.numerics.seeds import derive_seed

MOST_REFITS_AT_ONCE = 16
BATCH_NUMBERS = 2**27  # the most monomials in a batch of refits
MOST_COMPONENTS = 4096
MOST_STARTS = 1000
FITTING_METHODS = ("fit", "_fit", "_fit_weighted", "cold_refit")  # a batch would bypass a subclass's own


class GaussianMixture(DensityModel):
    """p(x) = Σ wₖ N(x | μₖ, LₖLₖᵀ), fitted by EM.

    θ holds the first K − 1 logits, the means, and the entries of each L with the logarithm on the diagonal.
    For counts, flags, categories and spikes, each component also has tables of probabilities, whose logits follow.
    With given columns, it is fitted to all columns, and divided by its own density of the given ones.

    Args:
        n_components: K, or "auto" to choose it by an information criterion.
        bounds: (low, high) by column name, as in {"M": (9.0, 9.7), "pt": (0, None)}, or a pair for each column.
        transform: Also warp the columns in which the training sample shows a hard edge or a heavy tail.
            None: where `validate` chooses K, or there are counts, flags or spikes.
            The components then describe the warped columns.
        n_starts: Starts that compete before the best is run to the end. None: more for smaller K.
        tol: Stop when a pass gains less log-likelihood per event. None: tighter for fewer parameters.
        max_iter: The most passes over the events, after which `converged` is False.
        covariance_floor: Added to every variance, in the data's units. None: nothing, except that
            a component on under 30 events is kept wide.

    >>> from uqgof import datasets
    >>> model = GaussianMixture(8, seed=0).fit(datasets.toy2d(5000, seed=0))
    >>> model.covariances.shape, model.converged
    (torch.Size([8, 2, 2]), True)
    """

    warp_table: Tensor | None
    tables: nn.Parameter | None

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        bounds: Any = None,
        transform: bool | None = None,
        n_starts: int | None = None,
        tol: float | None = None,
        max_iter: int = 2000,
        covariance_floor: float | None = None,
        seed: int = 0,
        device: str | torch.device = "auto",
    ) -> None:
        super().__init__(seed=seed, device=device)
        self.requested_components = (
            None if n_components == "auto" else whole_number("n_components", n_components, most=MOST_COMPONENTS)
        )
        self.bounds = None if bounds is None else as_bounds(bounds)
        if not isinstance(transform, bool | None):
            raise InputError(f"transform must be true or false, not {transform!r}")
        self.transform = transform
        self.register_buffer("warp_table", None)
        self.n_starts = None if n_starts is None else whole_number("n_starts", n_starts, most=MOST_STARTS)
        self.tol = None if tol is None else positive_number("tol", tol)
        self.max_iter = whole_number("max_iter", max_iter)
        self.covariance_floor = (
            None if covariance_floor is None else positive_number("covariance_floor", covariance_floor)
        )
        self.logits, self.locations, self.shapes = (nn.Parameter(self._anchor.clone()) for _ in range(3))
        self.register_parameter("tables", None)

    @property
    def arguments(self) -> dict[str, Any]:
        names = ("bounds", "transform", "n_starts", "tol", "max_iter", "covariance_floor", "seed")
        return {"n_components": self.requested_components or "auto", **{name: getattr(self, name) for name in names}}

    def describe(self) -> dict[str, Any]:
        warped = {self.training_sample.names[index]: each for index, each in self.layout.warp.describe().items()}
        return super().describe() | {"n_components": self.n_components, "warped_columns": warped}

    def extra_repr(self) -> str:
        return f"n_components={self.n_components!r}"

    @property
    def n_components(self) -> int | Literal["auto"]:
        """K: as fitted, or before that as requested."""
        return len(self.locations) if self.is_fitted else self.requested_components or "auto"

    @property
    def weights(self) -> Tensor:
        """Of the components, shape (K,)."""
        self.training_sample  # noqa: B018 (refuses a model that is not fitted)
        return parameters.log_probabilities(self.logits.detach()).exp()

    @property
    def means(self) -> Tensor:
        """Of the components, shape (K, D)."""
        self._refuse_tables("means")
        return self.locations.detach().clone()

    @property
    def covariances(self) -> Tensor:
        """Of the components, shape (K, D, D)."""
        self._refuse_tables("covariances")
        factors = parameters.cholesky(self.shapes.detach(), self.layout)
        return factors @ factors.mT

    def _refuse_tables(self, name: str) -> None:
        if not self._is_plain:
            raise InputError(
                f"the components have no plain {name} with counts, flags, spikes or given columns; use sample"
            )

    @property
    def _is_plain(self) -> bool:
        return not (self.given_spectrum or any(kind.atoms for kind in self.training_sample.special.values()))

    @property
    def is_approximation(self) -> bool:
        return len(self.locations) > 1

    @property
    def layout(self) -> Layout:
        return Layout(self.training_sample, self.warp_table, self.device)

    def _components(self) -> Components:
        return parameters.as_components(self.layout, self.logits, self.locations, self.shapes, self.tables)

    # Fitting

    def tuned_for(self, train: EventsLike, n_test: float, sample_weight: EventsLike | None = None) -> Self:
        """About twice the components that predict best, since a test sees bias that the likelihood hardly does."""
        return tuning.tuned_for(self, as_sample(train, "the training sample", sample_weight).counted(), n_test)

    def _fit(self, events: Tensor) -> None:
        self._fit_weighted(events, None)

    @torch.no_grad()
    @threads_by_block()
    def _fit_weighted(self, events: Tensor, weights: Tensor | None) -> None:
        fitting, k = Fitting(self, events, weights), self.requested_components
        n_train = self.training_sample.effective_size
        most = min(n_train / 5, 6 * math.sqrt(n_train))  # past it, AIC rewards spikes
        fit = climb_together([fitting.ascent(k)]) if k else fitting.best_size(1, most)
        self._adopt(*fitting.finished(fit, 0))

    def _adopt(self, components: Components, converged: bool) -> None:
        for name, value in parameters.of_components(components, self.layout).items():
            setattr(self, name, nn.Parameter(value))
        if not self.shapes.isfinite().all():
            raise InputError("a component of the mixture has collapsed; use fewer, or set covariance_floor")
        self.converged = converged

    @property
    def refits_at_once(self) -> int:
        fitting = BATCH_NUMBERS // (self.n_train * self.layout.component_size)
        fits_as_here = all(getattr(type(self), name) is getattr(GaussianMixture, name) for name in FITTING_METHODS)
        return 1 if self.device.type == "cpu" or not fits_as_here else min(max(fitting, 1), MOST_REFITS_AT_ONCE)

    def cold_refits(self, seeds: Sequence[int]) -> list[Self]:
        refits, fittings, ascents = [], [], []
        for refit, train in map(self._before_refit, seeds):
            with refit._fitting(train) as (events, weights):
                refits.append(refit)
                fittings.append(Fitting(refit, events, weights))
                ascents.append(fittings[-1].ascent(len(self.locations)))
        fits = climb_together(ascents)
        for index, (refit, fitting) in enumerate(zip(refits, fittings, strict=True)):
            refit._adopt(*fitting.finished(fits, index))
        return [*map(self._at_own_spectrum, refits)]

    def _freeze_choices(self, clone: Self) -> None:
        clone.requested_components, clone.warp_table, clone.transform = len(self.locations), self.warp_table, False

    # The density and its scores

    def _density(self) -> MixtureDensity:
        return MixtureDensity(self._components(), self.layout)

    def _log_prob(self, events: Tensor) -> Tensor:
        return self._density().log_prob(events)

    def _sample_given(self, given: Tensor) -> Tensor:
        return self._density().sample_given(given)

    def _sample(self, n: int) -> Tensor:
        layout, components, component = self.layout, self._components(), draw_categories(self.weights, n)
        if layout.pattern:
            events = layout.draw(components, component)
        else:
            noise = torch.randn(n, self.locations.shape[1], dtype=torch.float64, device=self.device)
            events = layout.warp.inverse(self._place(component, noise))
        return Rounding(self.training_sample).applied(events)

    def _place(self, component: Tensor, noise: Tensor) -> Tensor:
        """Turn the noise into events, in place: μ + L·noise for each row's component."""
        factors = parameters.cholesky(self.shapes, self.layout)
        for rows in blocks(noise, noise.shape[1]):
            events = self.locations[component[rows]]
            for axis in range(noise.shape[1]):
                events.addcmul_(factors[:, :, axis][component[rows]], noise[rows, axis, None])
            noise[rows] = events
        return noise

    @torch.no_grad()
    def score_table(self, events: Tensor) -> ScoreTable:
        return self._density().score_table(events)

    def _scores(self, events: Tensor) -> Tensor:
        return self.score_table(events).rows(slice(None))

    def _summed_scores(self, events: Tensor) -> Tensor:
        return self.score_table(events).summed(events.new_ones(len(events)))

    # Shortcuts for the engine

    @torch.no_grad()
    def parameter_units(self) -> Tensor:
        return parameters.units(self.layout, self.shapes, self.n_parameters)

    def kernel_coordinates(self, events: Tensor) -> Tensor:
        return self.layout.for_kernels(events)

    @torch.no_grad()
    def plausibility(self, events: Tensor) -> Tensor:
        """The density of the warped events, in which an edge is a tail like any other."""
        return self.log_prob(events) - self.layout.see(events).log_jacobian.nan_to_num(neginf=0)

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor | None:
        rounding = Rounding(self.training_sample)
        if not self._is_plain or not rounding.is_fine or any(self.layout.warp.of(i).has_edge for i in rounding.kinds):
            return None  # an edge's warp stretches the cells beside it
        return gaussian_kernel_means(self.weights, self.means, self.covariances, centers, widths)

    @torch.no_grad()
    def reference(self, n: int, seed: int) -> Reference:
        """Sobol points from each component and from a widened copy of it, equally many, importance-weighted.

        Light components and tails get more than their share, since their scores are the large ones.
        """
        if not self._is_plain:
            return super().reference(n, seed)
        components, (k, dimension) = self._components(), self.locations.shape
        widening = 1 + math.sqrt(8 / dimension)
        each = 16 * math.ceil(n / (2 * k) / 16)  # Sobol points are balanced in runs of a power of 2
        stratum = torch.arange(2 * k, device=self.device).repeat_interleave(each)
        sobol = torch.quasirandom.SobolEngine(dimension, scramble=True, seed=derive_seed(seed, "reference"))
        noise = torch.special.ndtri(sobol.draw(len(stratum), dtype=torch.float64).to(self.device) + 2**-31)
        noise[k * each :] *= widening
        events = self._place(stratum % k, noise)

        frames = components.frames.repeat(2, 1, 1)
        frames[k:, :, 1:] *= widening
        proposal = Components(frames.new_zeros(2 * k), frames)
        log_ratios = [
            components.shares(q)[2] - proposal.shares(q)[2]
            for q in (monomials(self.training_sample.standardize(events[rows])) for rows in blocks(events, k))
        ]
        events = Rounding(self.training_sample).applied(self.layout.warp.inverse(events))
        return Reference(events, torch.cat(log_ratios).softmax(0))
