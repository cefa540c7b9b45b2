"""`GaussianMixture`: the built-in model, with a closed form for every hook that has one."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from uqgof.data.bounds import as_bounds, edges_of
from uqgof.data.degenerate import local_spreads, refuse_collapse, refuse_degenerate_columns
from uqgof.data.events import EventsLike
from uqgof.data.sample import Sample, as_sample
from uqgof.density import DensityModel
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.kernels import Kernels
from uqgof.errors import InputError, positive_number, whole_number
from uqgof.fisher import MAX_PARAMETERS
from uqgof.models.mixture.ascent import Ascent, climb_together
from uqgof.models.mixture.components import Components, lower_triangle, monomials
from uqgof.models.mixture.em import EM, Fit, least_variances
from uqgof.models.mixture.scores import FactoredScores
from uqgof.models.mixture.warp import Warp
from uqgof.null_model import Reference
from uqgof.numerics.blocks import blocks
from uqgof.numerics.kmeans import draw_categories
from uqgof.numerics.seeds import derive_seed

CANDIDATE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
MOST_REFITS_AT_ONCE = 16
BATCH_NUMBERS = 2**27  # the most monomials in a batch of refits
MOST_COMPONENTS = 4096
MOST_STARTS = 1000
FITTING_METHODS = ("fit", "_fit", "_fit_weighted", "cold_refit")  # a batch would bypass a subclass's own
PILOT_PENALTY = 2  # nats for each parameter: about what a mixture gains on its own events, and loses on others
MARGIN, GROWTH = 2.0, 0.1  # a test gets MARGIN · (1 + N_test / N_train)^GROWTH times the components that this chooses
DOUBTFUL, GROWTH_ON_BIAS, MOST_GROWTHS = 0.05, 1.5, 2  # below this p-value of a bias, K grows further
PILOT_GAIN = 1.0  # nats in a pass and for each column, at which a fit that only chooses K stops
QUICK_GAIN = 1 / 640  # the same in a fit for a test, times P·D²: later passes only fit noise, and add bias


class GaussianMixture(DensityModel):
    """p(x) = Σ wₖ N(x | μₖ, LₖLₖᵀ), fitted by EM.

    θ holds the first K − 1 logits, the means, and the entries of each L with the logarithm on the diagonal.

    Args:
        n_components: K, or "auto" to choose it by an information criterion.
        bounds: (low, high) by column name, as in {"M": (9.0, 9.7), "pt": (0, None)}, or a pair for each column.
        transform: Also warp the columns in which the training sample shows a hard edge or a heavy tail.
            None: only where `validate` chooses K. The components then describe the warped columns.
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

    @property
    def arguments(self) -> dict[str, Any]:
        names = ("bounds", "transform", "n_starts", "tol", "max_iter", "covariance_floor", "seed")
        return {"n_components": self.requested_components or "auto", **{name: getattr(self, name) for name in names}}

    def describe(self) -> dict[str, Any]:
        warped = {self.training_sample.names[index]: each for index, each in Warp(self.warp_table).describe().items()}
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
        return self._components().log_weights.detach().exp()

    @property
    def means(self) -> Tensor:
        """Of the components, shape (K, D)."""
        return self.locations.detach().clone().view(-1, self.training_sample.dimension)

    @property
    def covariances(self) -> Tensor:
        """Of the components, shape (K, D, D)."""
        factors = self._cholesky().detach()
        return factors @ factors.mT

    @property
    def is_approximation(self) -> bool:
        return len(self.locations) > 1

    # Fitting

    def tuned_for(self, train: EventsLike, n_test: float, sample_weight: EventsLike | None = None) -> Self:
        """About twice the components that predict best, since a test sees bias that the likelihood hardly does."""
        tuned = copy.deepcopy(self)
        if self.requested_components is not None:
            return tuned
        tuned.transform = self.transform is not False
        sample, pilot = as_sample(train, "the training sample", sample_weight).counted(), copy.deepcopy(tuned)
        with pilot._fitting(sample) as (events, weights), torch.no_grad():
            n_train = pilot.training_sample.effective_size
            most = min(n_train / 5, MAX_PARAMETERS)
            pilot.n_starts, pilot.tol = self.n_starts or 1, self.tol or PILOT_GAIN * events.shape[1] / n_train
            standard = pilot._standardized(events)
            pilot._accept(pilot._best_size(standard, weights, PILOT_PENALTY, most), 0, standard)
        k, ratio, dimension = len(pilot.locations), n_test / n_train, events.shape[1]
        affordable = max(k, int(most / (pilot._size(1) + 1)))
        fewest = 2 + 2 * dimension  # a shape in each single column takes many components to show any gain
        k = 1 + round((k - 1) * MARGIN * (1 + ratio) ** GROWTH) + (ratio > 2)
        k = k if pilot.warp_table is None else max(k, fewest)
        for growths_left in reversed(range(1 + MOST_GROWTHS)):
            tuned.requested_components = k = min(k, affordable)
            tuned.tol = self.tol or float(f"{QUICK_GAIN * pilot._size(k) * min(dimension, 8) ** 2 / n_train:.1g}")
            if not growths_left or k == affordable or not copy.deepcopy(tuned)._shows_bias(sample):
                break
            k = max(round(k * GROWTH_ON_BIAS), fewest)
        return tuned

    def _shows_bias(self, train: Sample) -> bool:
        """When fitted to these events, in a quick look with few kernels."""
        test = GoodnessOfFit(self.fit(train, train.weights), scan=True, kernels=Kernels(120))
        return test.bias(train, train.weights).pvalue < DOUBTFUL

    def _fit(self, events: Tensor) -> None:
        self._fit_weighted(events, None)

    @torch.no_grad()
    def _fit_weighted(self, events: Tensor, weights: Tensor | None) -> None:
        standard, k = self._standardized(events), self.requested_components
        n_train = self.training_sample.effective_size
        most = min(n_train / 5, 6 * math.sqrt(n_train))  # past it, AIC rewards spikes
        fit = climb_together([self._ascent(standard, weights, k)]) if k else self._best_size(standard, weights, 1, most)
        self._accept(fit, 0, standard)

    @property
    def refits_at_once(self) -> int:
        fitting = BATCH_NUMBERS // (self.n_train * (self._size(1) + 1))
        fits_as_here = all(getattr(type(self), name) is getattr(GaussianMixture, name) for name in FITTING_METHODS)
        return 1 if self.device.type == "cpu" or not fits_as_here else min(max(fitting, 1), MOST_REFITS_AT_ONCE)

    def cold_refits(self, seeds: Sequence[int]) -> list[Self]:
        refits, samples, ascents = [], [], []
        for refit, train in map(self._before_refit, seeds):
            with refit._fitting(train) as (events, weights):
                refits.append(refit)
                samples.append(refit._standardized(events))
                ascents.append(refit._ascent(samples[-1], weights, len(self.locations)))
        fits = climb_together(ascents)
        for index, refit in enumerate(refits):
            refit._accept(fits, index, samples[index])
        return refits

    def _standardized(self, events: Tensor) -> Tensor:
        """The training events as EM sees them: checked, warped and scaled."""
        refuse_degenerate_columns(self.training_sample.standardize(events), self.columns, "a Gaussian mixture")
        self._refuse_too_few(events)
        if self.warp_table is None and (self.bounds or self.transform):
            edges = edges_of(self.training_sample.labelled(events), self.bounds, infer=bool(self.transform))
            self.warp_table = Warp.table_for(events, edges, tame_tails=bool(self.transform))
        return self.training_sample.standardize(self.kernel_coordinates(events))

    def _accept(self, fits: Fit, index: int, standard: Tensor) -> None:
        means, variances = fits.components.means[index], fits.components.variances[index]
        refuse_collapse(means, variances, self._floor(), least_variances(means), standard, self.columns)
        self._adopt(fits.components[index])
        if not self.shapes.isfinite().all():
            raise InputError("a component of the mixture has collapsed; use fewer, or set covariance_floor")
        self.converged = bool(fits.converged[index])

    def _refuse_too_few(self, events: Tensor) -> None:
        k = self.requested_components or 1
        needed = self._size(k) + 1
        if len(events[: 2 * needed].unique(dim=0)) < needed and (distinct := len(events.unique(dim=0))) < needed:
            most = distinct // (self._size(1) + 1)
            raise InputError(
                f"a mixture of {k} in {events.shape[1]} dimension(s) needs at least {needed:,} distinct events, "
                f"not {distinct:,}" + (f"; use n_components={most} or fewer" if most else "")
            )

    def _size(self, k: int) -> int:
        return k * math.comb(self.training_sample.dimension + 2, 2) - 1

    def _floor(self) -> Tensor:
        return (self.covariance_floor or 0.0) / self.training_sample.spread.to(self.device) ** 2

    def _ascent(self, standard: Tensor, weights: Tensor | None, k: int) -> Ascent:
        weights = torch.full_like(standard[:, 0], 1 / len(standard)) if weights is None else weights
        # A large mixture never stops gaining, by fitting noise. A small one has an optimum, and passes are cheap.
        size = self._size(k)
        tol, keep_wide = self.tol or 1e-10 * size * min(size, 100), k > 1 and not self.covariance_floor
        floor, n_events, spreads = (
            each[None, None] for each in (self._floor(), 1 / (weights @ weights), local_spreads(standard))
        )
        em = EM(floor, n_events, spreads, keep_wide, tol, self.max_iter)
        return Ascent.prepared(em, standard, weights, k, self.n_starts or min(8, max(1, 48 // k)))

    def _best_size(self, standard: Tensor, weights: Tensor | None, penalty: float, most_parameters: float) -> Fit:
        """The K with the best log L − penalty · P, looking two sizes past it. A penalty of 1 gives AIC."""
        effective_size = self.training_sample.effective_size
        heaviest = 1.0 if weights is None else effective_size * float(weights.max())  # a component can settle on it
        fits: list[Fit] = []
        merits: list[float] = []
        for k in CANDIDATE_SIZES:
            if k > 1 and (self._size(k) > most_parameters or max(merits) not in merits[-2:]):
                break
            fits.append(climb_together([self._ascent(standard, weights, k)]))
            freedom = self._size(k) + 2 * k * (heaviest - 1)
            merits.append(effective_size * float(fits[-1].log_likelihood) - penalty * freedom)
        return fits[merits.index(max(merits))]

    def _freeze_choices(self, clone: Self) -> None:
        clone.requested_components, clone.warp_table, clone.transform = len(self.locations), self.warp_table, False

    # θ, in the user's units, to and from the components of the standardised events

    def _adopt(self, components: Components) -> None:
        center, spread = self.training_sample.center.to(self.device), self.training_sample.spread.to(self.device)
        factors = spread[:, None] * components.frames[:, 1:, 1:]
        factors.diagonal(dim1=1, dim2=2).log_()
        row, column = lower_triangle(len(spread), self.device)
        self.logits = nn.Parameter(components.log_weights[:-1] - components.log_weights[-1])
        self.locations = nn.Parameter(center + spread * components.frames[:, 1:, 0])
        self.shapes = nn.Parameter(factors[:, row, column].contiguous())

    def _cholesky(self) -> Tensor:
        dimension = self.training_sample.dimension
        row, column = lower_triangle(dimension, self.device)
        entries = self.shapes.new_zeros(len(self.shapes), dimension, dimension)
        entries[:, row, column] = self.shapes
        return entries.tril(-1) + entries.diagonal(dim1=1, dim2=2).exp().diag_embed()

    def _components(self) -> Components:
        factors = self._cholesky() / self.training_sample.spread.to(self.device)[:, None]
        frames = nn.functional.pad(factors, (1, 0, 1, 0))
        frames[:, 0, 0] = 1
        frames[:, 1:, 0] = self.training_sample.standardize(self.locations)
        return Components(nn.functional.pad(self.logits, (0, 1)).log_softmax(0), frames)

    def _monomials(self, warped: Tensor) -> Tensor:
        return monomials(self.training_sample.standardize(warped))

    # The density and its scores

    def _log_prob(self, events: Tensor) -> Tensor:
        warped, log_jacobian = Warp(self.warp_table).forward(events)
        *_, log_prob = self._components().shares(self._monomials(warped))
        return log_prob + log_jacobian - self.training_sample.spread.log().sum().item()

    def _sample(self, n: int) -> Tensor:
        component = draw_categories(self.weights, n)
        noise = torch.randn(n, self.locations.shape[1], dtype=torch.float64, device=self.device)
        return Warp(self.warp_table).inverse(self._place(component, noise))

    def _place(self, component: Tensor, noise: Tensor) -> Tensor:
        """Turn the noise into events, in place: μ + L·noise for each row's component."""
        factors = self._cholesky()
        for rows in blocks(noise, noise.shape[1]):
            events = self.locations[component[rows]]
            for axis in range(noise.shape[1]):
                events.addcmul_(factors[:, :, axis][component[rows]], noise[rows, axis, None])
            noise[rows] = events
        return noise

    def _shape_units(self, lengths: Tensor) -> Tensor:
        """The unit of each entry of `shapes`, given a length for each column. Logarithms have none."""
        row, column = lower_triangle(lengths.shape[-1], self.device)
        return torch.where(row == column, 1, lengths[..., row])

    @torch.no_grad()
    def score_table(self, events: Tensor) -> FactoredScores:
        components, spread = self._components(), self.training_sample.spread.to(self.device)
        by_location, by_shape = components.score_coefficients()
        in_user_units = by_location / spread[:, None], by_shape / self._shape_units(spread)[:, None]
        return FactoredScores(components, in_user_units, self._monomials(self.kernel_coordinates(events)))

    def _scores(self, events: Tensor) -> Tensor:
        return self.score_table(events).rows(slice(None))

    def _summed_scores(self, events: Tensor) -> Tensor:
        return self.score_table(events).summed(events.new_ones(len(events)))

    # Shortcuts for the engine

    def parameter_units(self) -> Tensor:
        widths = self.covariances.diagonal(dim1=1, dim2=2).sqrt()
        return torch.cat([torch.ones_like(self.logits), widths.flatten(), self._shape_units(widths).flatten()])

    def kernel_coordinates(self, events: Tensor) -> Tensor:
        return Warp(self.warp_table).forward(events)[0]

    @torch.no_grad()
    def plausibility(self, events: Tensor) -> Tensor:
        """The density of the warped events, in which an edge is a tail like any other."""
        log_prob, log_jacobian = self.log_prob(events), Warp(self.warp_table).forward(events)[1]
        return log_prob - log_jacobian.nan_to_num(neginf=0)

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor:
        factors = torch.linalg.cholesky(self.covariances + widths.square().diag())
        z = torch.linalg.solve_triangular(factors, (centers - self.means[:, None]).mT, upper=False)
        volumes = (widths / factors.diagonal(dim1=1, dim2=2)).prod(1)
        return (self.weights * volumes) @ torch.exp(z.square().sum(1) / -2)

    @torch.no_grad()
    def reference(self, n: int, seed: int) -> Reference:
        """Sobol points from each component and from a widened copy of it, equally many, importance-weighted.

        Light components and tails get more than their share, since their scores are the large ones.
        """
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
            for q in (self._monomials(events[rows]) for rows in blocks(events, k))
        ]
        return Reference(Warp(self.warp_table).inverse(events), torch.cat(log_ratios).softmax(0))
