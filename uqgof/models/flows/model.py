"""`FlowEnsemble`: frozen flows, mixed with signed weights that carry the uncertainty."""

import copy
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self
from uuid import uuid4

import torch
from torch import Tensor, nn

from uqgof.data.degenerate import refuse_degenerate_columns
from uqgof.data.events import EventsLike
from uqgof.density import DensityModel
from uqgof.engine.calibrations import LARGEST_DRAW
from uqgof.errors import InputError, whole_number
from uqgof.models.flows import sampling
from uqgof.models.flows.densities import MOST_CACHED, DensityCache, MemberDensities
from uqgof.models.flows.external import ExternalMembers
from uqgof.models.flows.hyperparameters import Hyperparameters
from uqgof.models.flows.members import Members, SplineMembers
from uqgof.models.flows.preprocessing import Preprocessing
from uqgof.models.flows.pretrained import Pretrained, gather
from uqgof.models.flows.weights import all_weights, fit_weights
from uqgof.null_model import OVERSAMPLING, Reference, thinned
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed, seeded
from uqgof.storage.checkpoint import Location
from uqgof.storage.digests import digest
from uqgof.storage.provenance import code_digest

USUAL_MEMBERS = 32
MOST_MEMBERS = 4096
LEAST_EVENTS = 100  # to train a flow on
EVENTS_PER_WEIGHT = 20
MOST_NEGATIVE_MASS = 0.25
MOST_EVENTS_FOR_NEGATIVE_MASS = 2**16
JUDGES_OF_TAILS = 2


class Band(NamedTuple):
    density: Tensor  # g, which can be negative
    error: Tensor  # its standard deviation from the weights


class FlowEnsemble(DensityModel):
    """g(x) = Σ wᵢ fᵢ(x), with Σ wᵢ = 1. Each flow fᵢ is trained on its own bootstrap replica, and then frozen.

    θ holds the first M − 1 weights. Where g dips to 0 or below, the density is 0. See Appendix B of the SIGMA paper.

    Args:
        n_members: M. None: 32, or all of `members`. Fewer than those are drawn from them at random.
        members: Flows that are trained already, so that `fit` finds only the weights. Either ensembles that were
            fitted to the same events, as objects, model files or folders of them; or your own densities, each
            with `log_prob` and `sample` in the units of the events.
        n_layers, n_bins, n_blocks, width, dropout: The architecture of each masked autoregressive spline flow.
        learning_rate, schedule: Adam's highest rate. "one_cycle" rises to it and falls; "cosine" falls to a tenth.
        batch_size: None: 1.6 √N.
        max_epochs, patience: A member stops after `patience` epochs without a gain, and keeps its best epoch.
        toy_pool: Toys are picked from this many times N_test events, evaluated once. 0: each toy is drawn afresh.
        checkpoint: A folder in which each epoch is recorded. The same fit then resumes after a kill.
    """

    follows_its_sample = True
    members: Members
    _covariance: Tensor
    _negative_mass: Tensor

    def __init__(
        self,
        n_members: int | None = None,
        *,
        members: Any = None,
        n_layers: int = 2,
        n_bins: int = 16,
        n_blocks: int = 1,
        width: int = 32,
        dropout: float = 0.0,
        learning_rate: float = 0.01,
        schedule: str = "one_cycle",
        batch_size: int | None = None,
        max_epochs: int = 10,
        patience: int = 5,
        toy_pool: int = 16,
        checkpoint: Location | None = None,
        seed: int = 0,
        device: str | torch.device = "auto",
    ) -> None:
        super().__init__(seed=seed, device=device)
        self._passed = ((), {})  # or every copy would carry the original members
        self.hyperparameters = Hyperparameters(
            n_layers, n_bins, n_blocks, width, dropout, learning_rate, schedule, batch_size, max_epochs, patience
        )
        self._pretrained = None if members is None else gather(members, FlowEnsemble)
        if self._pretrained and self._pretrained.hyperparameters:
            self.hyperparameters = self._pretrained.hyperparameters
        usual, most = (len(self._pretrained.members),) * 2 if self._pretrained else (USUAL_MEMBERS, MOST_MEMBERS)
        self.n_members = whole_number("n_members", usual if n_members is None else n_members, most=most)
        self.toy_pool = 0 if toy_pool == 0 else whole_number("toy_pool (or 0 for none)", toy_pool, least=8)
        if not isinstance(checkpoint, str | os.PathLike | None):
            raise InputError(f"checkpoint must name a folder, not {checkpoint!r}")
        self.checkpoint = checkpoint
        self.default_calibration = "computed" if self.n_members > 1 else "point"
        self.free_weights = nn.Parameter(self._anchor.clone())
        self.members = SplineMembers()
        self._forget()

    @property
    def arguments(self) -> dict[str, Any]:
        others = {"toy_pool": self.toy_pool, "seed": self.seed}
        return {"n_members": self.n_members} | asdict(self.hyperparameters) | others

    def digest(self) -> str:
        """Flows that were trained here are part of the state once it is fitted, and the user's never are."""
        if self._pretrained is None or (self.is_fitted and isinstance(self.members, SplineMembers)):
            return super().digest()
        return digest(super().digest(), self._pretrained.digest())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"n_members": self.n_members, "negative_mass": self.negative_mass}

    def extra_repr(self) -> str:
        return f"n_members={self.n_members}" + (f", negative_mass={self.negative_mass:.1g}" if self.is_fitted else "")

    def check_savable(self) -> None:
        if isinstance(self.members, ExternalMembers):
            raise InputError("a model file holds no code, so not your own members; save them yourself, and fit again")

    # The fit's results

    @property
    def weights(self) -> Tensor:
        """(M,), signed, with a sum of 1."""
        self.training_sample  # noqa: B018 (refuses a model that is not fitted)
        return all_weights(self.free_weights.detach())

    @property
    def negative_mass(self) -> float:
        """∫ max(−g, 0), by sampling. It is also the excess over 1 of the integral of exp(log_prob)."""
        return float(self._negative_mass) if len(self.weights) > 1 else 0.0

    @property
    def is_approximation(self) -> bool:
        """The user's own members may well span the truth."""
        return isinstance(self.members, SplineMembers)

    def own_covariance(self) -> Tensor:
        return self._covariance.clone()

    def member_log_prob(self, events: EventsLike) -> Tensor:
        """log fᵢ(x), shape (N, M)."""
        return self.members.log_prob(self._checked(events))

    def band(self, events: EventsLike) -> Band:
        """g(x), and its standard deviation √(dᵀ Σ d) with dⱼ = fⱼ − f_M."""
        values = self._checked(events)
        density, error = values.new_empty(2, len(values))
        for rows in blocks(values, self.n_members, least=8192):
            densities = self.members.densities(values[rows])
            scale, differences = densities.log_scale.exp(), densities.differences()
            density[rows] = scale * (densities.relative @ self.weights)
            error[rows] = scale * (differences @ self._covariance * differences).sum(1).clamp(min=0).sqrt()
        return Band(density, error)

    # Fitting

    def _fit(self, events: Tensor) -> None:
        self._fit_weighted(events, events.new_full((len(events),), 1 / len(events)))

    def _fit_weighted(self, events: Tensor, weights: Tensor) -> None:
        self._refuse_too_few(len(events))
        if self._pretrained:
            self.members = self._pretrained.draw(self.n_members, self.training_sample).to(self.device)
        else:
            self.members = self._train(events, weights)
        densities = self.members.densities(events)
        if len(missed := (~(densities.relative.sum(1) > 0)).nonzero()):
            raise InputError(f"no member has any density at the training event with index {int(missed[0])}")
        free, covariance, self.converged = fit_weights(densities, weights)
        self.free_weights = nn.Parameter(free)
        self.register_buffer("_covariance", covariance)
        n = min(4 * len(events), MOST_EVENTS_FOR_NEGATIVE_MASS)
        mass = sampling.negative_mass(self.members, self.weights, n, self._given_values(n))
        if not mass < MOST_NEGATIVE_MASS:
            raise InputError(
                f"the best weights make the density negative, with a mass of {float(mass):.2g}; "
                "use members that fit the events, or fewer of them"
            )
        self.register_buffer("_negative_mass", mass)

    def _refuse_too_few(self, n: int) -> None:
        if self._pretrained is None and n < LEAST_EVENTS:
            raise InputError(f"a flow needs at least {LEAST_EVENTS} training events, not {n}; use a Gaussian mixture")
        if n < (needed := EVENTS_PER_WEIGHT * (self.n_members - 1)):
            raise InputError(
                f"{self.n_members} members need at least {needed:,} training events, not {n:,}; "
                f"use n_members={n // EVENTS_PER_WEIGHT + 1} or fewer"
            )

    def _train(self, events: Tensor, weights: Tensor) -> SplineMembers:
        self.hyperparameters.refuse_oversized(self.n_members, events.shape[1])
        refuse_degenerate_columns(
            self.training_sample.standardize(events), self.columns, "a flow", self.modelled_columns
        )
        from uqgof.models.flows import training  # late: Lightning and nflows take seconds to import

        preprocessing = Preprocessing.covering(events, self.training_sample)
        seeds = [derive_seed(self.seed, "member", number) for number in range(self.n_members)]
        given, order = self.given_columns, self.given_columns + self.modelled_columns
        name = code_digest(self.hyperparameters, seeds, events, weights, given)
        file = None if self.checkpoint is None else Path(self.checkpoint).expanduser() / f"flows-{name}.ckpt"
        inner = preprocessing.forward(events)[0][:, order]
        network = training.train(inner, weights * len(events), self.hyperparameters, seeds, file, len(given))
        places = torch.tensor(given, device=self.device) if given else None
        return SplineMembers(network, preprocessing, seeds=torch.tensor(seeds, device=self.device), given=places)

    def _freeze_choices(self, clone: Self) -> None:
        """A refit trains new flows. The user's own cannot be, so only their weights are fitted again."""
        clone._pretrained = Pretrained(self.members) if isinstance(self.members, ExternalMembers) else None
        clone.checkpoint = None

    # The density, its scores and its events

    def _log_prob(self, events: Tensor) -> Tensor:
        return self.members.densities(events).log_prob(all_weights(self.free_weights))

    def _scores(self, events: Tensor) -> Tensor:
        return (self._cache.get(events) or self.members.densities(events)).scores(self.weights)

    def _summed_scores(self, events: Tensor) -> Tensor:
        return self._scores(events).sum(0)

    def _sample(self, n: int) -> Tensor:
        if self.n_members == 1:
            return self.members.sample(torch.zeros(n, dtype=torch.int64, device=self.device))
        rounds = sampling.accepted(self.members, self.weights, n)
        if n * self.n_members > MOST_CACHED:
            return torch.cat([each.events for each in rounds])
        return self._cache.put(MemberDensities.joined(rounds)).events

    def _sample_given(self, given: Tensor) -> Tensor:
        events = sampling.accepted_given(self.members, self.weights, given, self.training_sample.dimension)
        return events[:, self.modelled_columns]

    def _given_values(self, n: int) -> Tensor | None:
        return self.given_spectrum.draw(n).to(self.device) if self.given_spectrum else None

    # Shortcuts for the engine, so that the members are evaluated once for each event

    def plausibility(self, events: Tensor) -> Tensor:
        if len(events) * self.n_members > MOST_CACHED:
            return self.log_prob(events)
        densities = self._cache.get(events) or self._cache.put(self.members.densities(events))
        return densities.log_prob(self.weights)

    def reference(self, n: int, seed: int) -> Reference:
        """Events of the members' plain mean, weighted to g. A few members are enough to tell where the tails are."""
        with seeded(derive_seed(seed, "reference"), self.device):
            owners = torch.randint(self.n_members, (OVERSAMPLING * n,), device=self.device)
            drawn = self.members.sample(owners, self._given_values(len(owners)))
        judges = self.members.select(torch.arange(self.n_members, device=self.device)[:JUDGES_OF_TAILS])
        events, weights = thinned(drawn, judges.log_prob(drawn).logsumexp(1), n)
        weights = weights * self._cache.put(self.members.densities(events)).importance(self.weights)
        return Reference(events[weights > 0], weights[weights > 0] / weights.sum())

    def pseudo_data(self, n: int, seed: int) -> Tensor:
        size = self.toy_pool * n
        is_part = 2 * n >= LARGEST_DRAW  # of a larger toy, perhaps, whose parts must not share events
        if (
            self.n_members == 1
            or is_part
            or self.given_spectrum
            or not 0 < size * self.n_members <= sampling.MOST_SHARED
        ):
            return self.sample(n, seed)
        with seeded(derive_seed(seed, "pick"), self.device):
            toy = sampling.from_shared_proposals(self.members, self.weights, n, size, self._identity, self.seed)
        return self._cache.put(toy).events

    def shifted(self, step: Tensor) -> Self:
        moved = copy.copy(self)  # it shares the members, and all that is known of them
        moved._parameters = self._parameters | {"free_weights": nn.Parameter(self.free_weights.detach() + step)}
        moved._buffers, moved._modules = dict(self._buffers), dict(self._modules)
        return moved

    def _forget(self) -> None:
        self._cache, self._identity = DensityCache(), uuid4()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._forget()  # at each fit, and at each move to another device
        return super()._apply(fn, recurse)
