"""`LikelihoodMixture`: K copies of a theory, fitted at once to data sets that may disagree."""

from collections.abc import Callable, Sequence
from math import isnan, nan, tau
from os import PathLike
from typing import Any, Self

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqgof.data.events import EventsLike
from uqgof.data.training import TrainingSample
from uqgof.density import DensityModel
from uqgof.engine.fixed_points import Predictor
from uqgof.engine.options import MAX_REPEATS, MAX_TOYS
from uqgof.engine.workers import Progress, checked_jobs, silent
from uqgof.errors import InputError, positive_number, whole_number
from uqgof.global_fit import theories
from uqgof.global_fit.likelihood.at_points import AtPoints
from uqgof.global_fit.likelihood.fits_by_k import FitsByK, checked_likelihood
from uqgof.global_fit.likelihood.parameters import Constraints, Parameters, Start
from uqgof.global_fit.likelihood.selection import CRITERIA, RatioTest, ratio_test
from uqgof.global_fit.likelihood.solution import Solution
from uqgof.global_fit.likelihood.spread import Spread
from uqgof.global_fit.likelihood.stacked import StackedMeasurements, as_sets
from uqgof.numerics.kmeans import draw_categories
from uqgof.report.estimate import Estimate

MAX_COMPONENTS = 16


class LikelihoodMixture(DensityModel, Predictor):
    """NLL = −Σᵤ ln Σₖ wₖ Normal(yᵤ − Tᵤ(θₖ); 0, Cᵤ), over units u that are points or whole sets.

    This is Eq. 7 of the mixture-likelihood paper. Its density is that of the parameters, Σ wₖ Normal(θₖ, Vₖ)
    (Eq. 17), so `sample` draws replicas that keep the modes.

    Args:
        theory: A function of tensors (x, θ); see `uqgof.theories`. By default all points measure one number.
        start: A list of starting values, or a dictionary that also names the parameters.
        n_components: K, or how to choose it: "bootstrap" (the likelihood ratio at level `alpha`), "aic" or "bic".
        mixing: "point" or "set". None: by set if any set's points are correlated.
        fixed: Names or positions of parameters that stay at their start.
        constraints: Gaussian ones, as {parameter: (value, error)}.
        max_components, alpha, n_toys, n_jobs: Of the choice of K.

    >>> from uqgof import Measurements
    >>> fit = LikelihoodMixture(n_components=2).fit(Measurements(None, [9.9, 10.1, 10.0, 12.0], error=0.1))
    >>> fit.weights.numpy().round(2), fit.components.numpy().round(2).ravel()
    (array([0.75, 0.25]), array([10., 12.]))
    """

    def __init__(
        self,
        theory: theories.Theory = theories.constant,
        start: Start | None = None,
        n_components: int | str = "bootstrap",
        mixing: str | None = None,
        *,
        fixed: Sequence[str | int] = (),
        constraints: Constraints | None = None,
        max_components: int = 4,
        alpha: float = 0.05,
        n_toys: int = MAX_TOYS,
        n_jobs: int = -1,
        seed: int = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        super().__init__(seed=seed, device=device)
        if not callable(theory) or (start is None and theory is not theories.constant):
            raise InputError("give a theory(x, theta) together with its starting parameters, as start=[...]")
        if mixing not in (None, "point", "set"):
            raise InputError(f"mixing must be 'point' or 'set', not {mixing!r}")
        self.criterion = "bootstrap" if n_components == "auto" else n_components if n_components in CRITERIA else None
        largest = max_components if self.criterion else n_components
        label = "max_components" if self.criterion else f"n_components (or one of {', '.join(CRITERIA)})"
        self.max_components = whole_number(label, largest, most=MAX_COMPONENTS)
        self.alpha = positive_number("alpha", alpha, below=1)
        self.n_toys = whole_number("n_toys", n_toys, most=MAX_REPEATS)
        if self.criterion == "bootstrap" and self.alpha * (self.n_toys + 1) < 1:
            raise InputError(f"{self.n_toys} toys cannot reach alpha={self.alpha:g}; raise n_toys")
        self.n_jobs, self._mixing, self._theory = checked_jobs(n_jobs), mixing, [theory]  # not a submodule
        self.layout = Parameters({"mean": 0} if start is None else start, fixed or (), constraints or {}, self.device)

    def fit(self, train: EventsLike, sample_weight: None = None, progress: Progress = silent) -> Self:  # type: ignore[override]
        """Fit to one `Measurements` or a list of them, and return the model."""
        if sample_weight is not None:
            raise InputError("measurements are weighted by their errors, and take no sample_weight")
        self._training_sample = None
        points = StackedMeasurements(as_sets(train), self._mixing, self.device)
        if not self.criterion and self.max_components > points.n_units:
            raise InputError(
                f"{self.max_components} components need as many {points.mixing}s to mix, but there are {points.n_units}"
            )
        parameters = self.layout.with_sources(points.sources)
        start = parameters.start
        self._fits = FitsByK(checked_likelihood(self._theory[0], parameters, points, start), start)
        self._ratio_tests: dict[int, RatioTest] = {}
        self._chosen = self._choose(min(self.max_components, points.n_units), progress)
        self.converged, center = self._fits[self._chosen].converged, self.layout.full(start).cpu()
        names, ones = tuple(self.layout.names), torch.ones_like(center)
        self._training_sample = TrainingSample(len(points.y), names, False, center, ones, points.y.cpu())
        return self

    def _choose(self, most: int, progress: Progress) -> int:
        if self.criterion == "bootstrap":
            return next((k for k in range(1, most) if self._ratio_test(k, progress).pvalue > self.alpha), most)
        if self.criterion:
            self._fits.grow_to(most)
            return min(range(1, most + 1), key=lambda k: self._fits.criterion(k, str(self.criterion)))
        return most

    def _ratio_test(self, k: int, progress: Progress = silent) -> RatioTest:
        if k not in self._ratio_tests:
            self._ratio_tests[k] = ratio_test(self._fits, k, self.n_toys, self.seed, self.n_jobs, progress)
        return self._ratio_tests[k]

    def ratio_test(self, k: int = 1) -> RatioTest:
        """Do the data need k + 1 components rather than k?"""
        self.training_sample  # noqa: B018 (raises if not fitted)
        return self._ratio_test(whole_number("k", k, most=MAX_COMPONENTS))

    @property
    def n_failed_toys(self) -> int:
        """In the likelihood ratio tests so far. Each counts against a further component."""
        return sum(isnan(toy) for test in self._ratio_tests.values() for toy in test.null_distribution)

    @property
    def fits(self) -> FitsByK:
        self.training_sample  # noqa: B018 (raises if not fitted)
        return self._fits

    @property
    def points(self) -> StackedMeasurements:
        return self.fits.likelihood.points

    @property
    def solution(self) -> Solution:
        return self.fits[self._chosen]

    def extra_repr(self) -> str:
        return f"n_components={self.n_components if self.is_fitted else self.criterion or self.max_components!r}"

    # The optimum

    @property
    def n_components(self) -> int:
        """K, after any components have merged."""
        return len(self.solution)

    @property
    def n_merged(self) -> int:
        """How many of the requested components fell onto others, and were merged with them."""
        return self._chosen - self.n_components

    @property
    def mixing(self) -> str:
        return self.points.mixing

    @property
    def components(self) -> Tensor:
        """Each component's parameters, shape (K, P), heaviest first."""
        return self.layout.full(self.solution.thetas).clone()

    @property
    def weights(self) -> Tensor:
        """The components' weights, shape (K,)."""
        return self.solution.weights

    @property
    def pulls(self) -> dict[str, float]:
        """How far the fit moves each named source, in its standard deviations. All the components share it."""
        return dict(zip(self.points.sources, self.solution.thetas[0, len(self.layout.free) :].tolist(), strict=True))

    @property
    def nll(self) -> float:
        """The negative log-likelihood at the optimum."""
        return self.solution.nll

    @property
    def competing_optima(self) -> list[dict[str, Any]]:
        """Other optima within 4.5 in NLL."""
        return [
            {"nll": each.nll, "weights": each.weights, "components": self.layout.full(each.thetas)}
            for each in self.solution.competitors
        ]

    def criteria(self, most: int | None = None) -> pd.DataFrame:
        """NLL, AIC and BIC for K = 1 to `most`, with the likelihood ratio's p-value where it has been found."""
        most = min(whole_number("most", most or self.max_components, most=MAX_COMPONENTS), self.points.n_units)
        fits, pvalues = self.fits, {k + 1: test.pvalue for k, test in self._ratio_tests.items()}
        fits.grow_to(most)
        rows = [
            (k, fits[k].nll, fits.criterion(k, "aic"), fits.criterion(k, "bic"), pvalues.get(k, nan), len(fits[k]) < k)
            for k in range(1, most + 1)
        ]
        return pd.DataFrame(rows, columns=["k", "nll", "aic", "bic", "pvalue", "merged"])

    def sides(self, by: str = "set") -> pd.DataFrame:
        """For each set or point: the component that it sides with, and its responsibility and χ² under each."""
        points, local = self.points, self.solution.local
        shares, chi2 = points.by_point(local.shares), local.residuals.square()
        if by == "set":
            shares, chi2 = points.by_set(shares) / points.sizes, points.by_set(chi2)
            table = pd.DataFrame({"set": points.names, "points": points.sizes.tolist()})
        elif by == "point":
            pairs = zip(points.names, points.sets, strict=True)
            rows = [(name, each.point_name(index)) for name, each in pairs for index in range(len(each))]
            table = pd.DataFrame(rows, columns=["set", "point"])
        else:
            raise InputError(f"by must be 'set' or 'point', not {by!r}")
        # A set's mean share would follow the weights wherever its points cannot tell the components apart.
        side = chi2.argmin(0) if (by, points.mixing) == ("set", "point") else shares.argmax(0)
        table["component"] = (side + 1).tolist()
        for name, values in (("share", shares), ("chi2", chi2)):
            table[[f"{name}_{k + 1}" for k in range(len(values))]] = values.T.cpu().numpy()
        return table

    # Its uncertainty

    @property
    def spread(self) -> Spread:
        return self.solution.spread("mixture")

    @property
    def mean(self) -> Tensor:
        """μ = Σ wₖ θₖ, shape (P,) (Eq. 14 of the mixture-likelihood paper)."""
        return self.spread.mean

    @property
    def covariance(self) -> Tensor:
        """V = Σ wₖ [Vₖ + (θₖ − μ)(θₖ − μ)ᵀ] (Eq. 22): a spread that covers the components, not a confidence region."""
        return self.spread.covariance

    @property
    def component_covariances(self) -> Tensor:
        """(K, P, P): Vₖ = wₖ Iₖₖ⁻¹ (Eq. 16), as if all the data agreed with component k."""
        steps = self.solution.steps[..., : len(self.layout.free)] @ self.layout.embedding
        return steps.mT @ steps

    @property
    def sampling_covariances(self) -> Tensor:
        """(K, P, P): how much each θₖ would scatter if the measurements were repeated."""
        solution = self.solution
        scale = solution.likelihood.scales[: len(self.layout.free), None] * self.layout.embedding
        return scale.T @ solution.own_blocks(solution.sampling_covariance) @ scale

    def band(self, observable: Callable[[Tensor], Any]) -> Estimate:
        """The mean and covariance of any function of θ."""
        return self.spread.band(observable)

    def predict(self, x: ArrayLike) -> Estimate:
        """The band of the theory at x."""
        return self.spread.predict(x)

    def replicas(self, n: int = 1000, seed: int | None = None) -> pd.DataFrame:
        """n draws of the parameters, with a column for each."""
        return pd.DataFrame(self.sample(n, seed).cpu().numpy(), columns=self.layout.names)

    # As a density, and before the engine

    def _fit(self, events: Tensor) -> None:
        raise InputError("a LikelihoodMixture is fitted to uqgof.Measurements, not to events")

    def _sample(self, n: int) -> Tensor:
        solution, chosen = self.solution, draw_categories(self.weights, n)
        thetas = solution.thetas[chosen]
        for k, steps in enumerate(solution.steps):
            thetas[chosen == k] += torch.randn_like(thetas[chosen == k]) @ steps
        return self.layout.full(thetas)

    def _log_prob(self, events: Tensor) -> Tensor:
        p = len(self.layout.free)
        upper = torch.linalg.qr(self.solution.steps[..., :p]).R
        offsets = events[:, self.layout.free] - self.solution.thetas[:, None, :p]
        pulls = torch.linalg.solve_triangular(upper, offsets, upper=True, left=False)
        log_peaks = self.weights.log() - (tau**0.5 * upper.diagonal(dim1=1, dim2=2).abs()).log().sum(1)
        return (log_peaks[:, None] - pulls.square().sum(2) / 2).logsumexp(0)  # torch.distributions would load sympy

    def at(self, data: EventsLike) -> AtPoints:
        """The prediction for a new data set, which the test compares with it."""
        return AtPoints(self.solution, self.fits[1], data)

    def save(self, path: str | PathLike[str]) -> None:
        raise InputError("a LikelihoodMixture holds its theory, which is code, and has no file; save its replicas")
