"""The model's integral and its sampler, checked against draws from a known density q.

Pool equally many draws of the model and of q. If the sampler follows p / Z, an event at x is the model's with the
probability r = p / (p + Zq). The Z at which the r add up to the model's draws is the bridge-sampling estimate of the
integral (Meng and Wong, 1996), and any pattern in what then remains is the sampler's fault. All terms lie in [0, 1],
whatever the tails.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import torch
from scipy import optimize
from torch import Tensor

from uqgof.data.events import column_label
from uqgof.density import DensityModel
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.errors import InputError
from uqgof.testing.fault import ALARM, ModelFault
from uqgof.testing.proposal import Proposal
from uqgof.testing.unfolding import Unfolding

PROPOSAL_EVENTS = 8192
PRECISE_ENOUGH = 0.002
MOST_ROUNDS = 6
TOLERANCE = 0.003  # on the integral, beside its error: room for rounding and numerical normalisation
PLACES = 48
EVENTS_ONE_BY_ONE = 5000


def next_seed() -> int:
    return int(torch.randint(2**31, (), device="cpu"))


def log_prob_or_outside(model: DensityModel, events: Tensor) -> Tensor:
    """As `log_prob`, with −∞ for an event that the model refuses or answers with NaN."""
    try:
        values = model.log_prob(events)
    except InputError:
        if len(events) == 1:
            return events.new_full((1,), -math.inf)
        return torch.cat([log_prob_or_outside(model, half) for half in events.tensor_split(2)])
    return torch.where(values.isnan(), -math.inf, values)


class Bridge:
    """q also covers the `training` events, which shows a mode that the sampler leaves out."""

    def __init__(self, model: DensityModel, sample: Tensor, training: Tensor) -> None:
        self._model, self._name = model, type(model).__name__
        pilot = model.sample(PROPOSAL_EVENTS, next_seed())
        self._own_log_prob(pilot)
        self._unfolding = Unfolding(model.training_sample, pilot)
        pilot = self._unfolding.unfolded(pilot)
        if (pilot.amin(0) == pilot.amax(0)).any():
            raise ModelFault(f"the sampler of {self._name} gives a constant column, which no density has")
        training = training[torch.randperm(len(training), device=training.device)[: PROPOSAL_EVENTS // 4]]
        training = self._unfolding.unfolded(training[log_prob_or_outside(model, training).isfinite()])
        self._proposal = Proposal(torch.cat([pilot, training]))
        probe, _ = self._unfolding.folded(self._proposal.sample(PROPOSAL_EVENTS, next_seed()))
        try:
            model.log_prob(probe)
        except InputError:
            sample = sample[:EVENTS_ONE_BY_ONE]  # the refused events must then be found by bisection
        rounds = [self._round(sample)]
        self._solve(rounds)
        while self.error > PRECISE_ENOUGH and len(rounds) < MOST_ROUNDS:
            rounds.append(self._round(model.sample(len(sample), next_seed())))
            self._solve(rounds)

    def check_normalisation(self, where: str = "") -> None:
        if abs(math.log(self.integral)) > TOLERANCE + ALARM * self.error:
            raise ModelFault(
                f"the normalisation of {self._name} is wrong{where}: its density integrates to {self.integral:.4g} "
                f"± {self.integral * self.error:.1g}; look for a missing constant or Jacobian in _log_prob"
                + (", or a region that is never drawn" if self.integral < 1 else "")
            )

    def check_sampler(self) -> None:
        residuals, variances = self._is_own - self._shares, self._shares * (1 - self._shares)
        significances: dict[str, float] = {}
        for description, pattern in self._patterns():
            centered = pattern - pattern @ variances / variances.sum().clamp(min=1)  # Z has taken up the constant
            excess = abs(float(centered @ residuals))
            # Bernstein's bound, which unlike the normal law holds for a pattern that few events touch.
            variance = float(centered.square() @ variances) + excess * float(centered.abs().max()) / 3
            significance = excess / math.sqrt(variance) if excess else 0.0
            significances[description] = max(significance, significances.get(description, 0))
        if (worst := max(significances.values())) > ALARM:
            place = next(each for each in significances if significances[each] > 0.75 * worst)  # the plainest account
            raise ModelFault(f"the sampler of {self._name} disagrees with its density {place}, by {worst:.0f}σ")

    def _own_log_prob(self, sample: Tensor) -> Tensor:
        values = log_prob_or_outside(self._model, sample)
        if (outside := values == -math.inf).any():
            if outside.all():
                self._model.log_prob(sample)  # its own complaint, such as a wrong shape, says more
            raise ModelFault(
                f"the sampler of {self._name} gives events where its density is 0 or NaN, "
                f"such as {_as_text(sample[outside][0])}"
            )
        return values

    def _round(self, sample: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Unfolded events, log(p / q), and whether they are the model's."""
        others = self._proposal.sample(len(sample), next_seed())
        events = torch.cat([self._unfolding.unfolded(sample), others])
        folded, gains = self._unfolding.folded(events)
        log_p = gains + torch.cat([self._own_log_prob(sample), log_prob_or_outside(self._model, folded[len(sample) :])])
        is_own = torch.arange(len(events), device=events.device) < len(sample)
        return events, (log_p - self._proposal.log_prob(events)).nan_to_num(-math.inf), is_own.double()

    def _solve(self, rounds: list[tuple[Tensor, Tensor, Tensor]]) -> None:
        self._events, log_ratios, self._is_own = (torch.cat(part) for part in zip(*rounds, strict=True))
        n = float(self._is_own.sum())
        middle = float(log_ratios[self._is_own > 0].median())

        def surplus(log_z: float) -> float:
            return float((log_ratios - log_z).sigmoid().sum()) - n

        if not surplus(middle - 100) > 0 > surplus(middle + 100):
            raise ModelFault(f"the sampler of {self._name} disagrees with its density: they hardly overlap")
        log_z = optimize.brentq(surplus, middle - 100, middle + 100, xtol=1e-6)
        self._shares = (log_ratios - log_z).sigmoid()
        information = max(float(self._shares @ (1 - self._shares)), 1e-6)
        self.integral = math.exp(min(max(log_z, -700), 700))
        self.error = math.sqrt(max(1 / information - 2 / n, 0))  # relative

    def _patterns(self) -> Iterator[tuple[str, Tensor]]:
        """Bounded functions of the events, from broad to local, each with the words for a fault that it shows."""
        z = self._proposal.normal_scores(self._events)
        labels = [column_label(self._model.columns, index) for index in range(z.shape[1])]
        columns = dict(zip(labels, z.clamp(-3, 3).T, strict=True))
        for label, column in columns.items():
            yield f"in the location of column {label}", column
            yield f"in the spread of column {label}", column.square()
        for first, second in combinations(labels, 2):
            yield f"in the correlation of columns {first} and {second}", columns[first] * columns[second]
        for label, column in columns.items():
            for frequency in (1, 2, 4, 8):
                yield f"in the shape of column {label}", (frequency * column).sin()
                yield f"in the shape of column {label}", (frequency * column).cos()
            yield f"in the tails of column {label}", (column.abs() > 2.5).double()
        yield "in how often it gives likely and unlikely events", self._shares
        for width in (0.5, 0.15):
            places = torch.randint(len(z), (PLACES,), device=z.device)
            for place in places:
                kernel = KernelBasis(z[place, None], z.new_full(z.shape[1:], width * math.sqrt(z.shape[1])))
                yield f"near {_as_text(self._unfolding.folded(self._events[place, None])[0][0])}", kernel(z)[0]


def _as_text(event: Tensor) -> str:
    return "(" + ", ".join(f"{value:.4g}" for value in event.tolist()) + ")"
