"""A systematic uncertainty, as a user gives it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torch import Tensor

from uqgof.data.bounds import edges_of
from uqgof.data.events import EventsLike, as_numbers, by_column, by_row
from uqgof.data.kinds import Kind
from uqgof.data.sample import Sample, as_sample
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError, about

MOST_EVENTS_ACROSS_AN_EDGE = 1e-3
MOST_SYSTEMATICS = 100


class Variation(NamedTuple):
    up: Sample
    down: Sample
    span: float  # the standard deviations between them


@dataclass(frozen=True, eq=False)
class Systematic:
    """How the events change when a nuisance moves up or down by one standard deviation. Give it in one of three ways.

    Args:
        up, down: Varied samples. Without `down`, it mirrors `up`.
        up_weight, down_weight: The whole weight of each event under the variation: of those samples, or without
            them of the training events.
        scale, shift: A relative or an absolute change, for all columns or by column, as in {"pt": 0.01}.
        transform: A function of (events, ν) that gives the events at ν standard deviations.
    """

    up: EventsLike | None = None
    down: EventsLike | None = None
    up_weight: EventsLike | None = None
    down_weight: EventsLike | None = None
    scale: float | Mapping[str, float] | None = None
    shift: float | Mapping[str, float] | None = None
    transform: Callable[[Any, float], EventsLike] | None = None

    def __post_init__(self) -> None:
        given = {name for name, value in vars(self).items() if value is not None}
        samples = given <= {"up", "down", "up_weight", "down_weight"} and "up" in given
        weights = given in ({"up_weight"}, {"up_weight", "down_weight"})
        moves = given in ({"scale"}, {"shift"}, {"scale", "shift"}) or (
            given == {"transform"} and callable(self.transform)
        )
        if not (weights or moves or (samples and ("down" in given or "down_weight" not in given))):
            raise InputError(
                "a systematic takes up= and down= samples, or up_weight= and down_weight=, or scale= and shift=, "
                f"or a function as transform=; this one has {', '.join(sorted(given)) or 'nothing'}"
            )

    def paired_with(self, train: EventsLike | None) -> "Systematic":
        """With each weight in the row of its event: of the varied sample, or else of the training sample."""
        up, down = (train if each is None else each for each in (self.up, self.down))
        weights = by_row(self.up_weight, up, "up_weight"), by_row(self.down_weight, down, "down_weight")
        return replace(self, up_weight=weights[0], down_weight=weights[1])

    def variation(self, name: str, training: TrainingSample, train: Sample | None, nominal: Sample) -> Variation:
        """On the host. Weights alone refer to `train`, and a transformation moves the `nominal` events."""
        train, nominal = train and train.to("cpu"), nominal.to("cpu")

        def side(events: EventsLike | None, weights: EventsLike | None, which: str) -> Sample:
            if events is None and train is None:
                raise InputError("up_weight without up= refers to the training events; give those as up= and down=")
            values = training.align(train if events is None else events, f"the {which} sample").cpu()
            if len(values) < 2:
                raise InputError(f"the {which} sample needs at least 2 events, not {len(values)}")
            return as_sample(values, f"the {which} sample", weights, f"{which}_weight")

        with about(f"systematic {name!r}"):
            if self.is_transformation:
                up, down = (replace(nominal, values=self._moved(nominal.values, nu, training)) for nu in (1.0, -1.0))
                return Variation(up, down, 2.0)
            up = side(self.up, self.up_weight, "up")
            if self.down is None and self.down_weight is None:
                return Variation(up, train or nominal, 1.0)
            return Variation(up, side(self.down, self.down_weight, "down"), 2.0)

    @property
    def is_transformation(self) -> bool:
        return self.up is None and self.up_weight is None

    @property
    def changes_the_rate(self) -> bool:
        """Only weights tell how many events a variation predicts."""
        return self.up_weight is not None and (self.down is None or self.down_weight is not None)

    def _moved(self, events: Tensor, nu: float, training: TrainingSample) -> Tensor:
        if self.transform is None:
            for change in (self.scale, self.shift):
                _refuse_to_move_levels(change, training)
            scale, shift = (_by_column(each, training).to(events) for each in (self.scale, self.shift))
            moved = events * (1 + nu * scale) + nu * shift
            for index, kind in training.special.items():
                moved[:, index] = _as_its_kind_allows(kind, events[:, index], moved[:, index])
        else:
            output = self.transform(training.for_function(events), nu)
            moved = training.align(output, "the transformed events").to(events)
        inferred = edges_of(training.labelled(events), None, infer=True)
        for name, kind, column, edges in zip(training.names, training.kinds, moved.T, inferred, strict=True):
            is_across = ((column < edges.low) | (column > edges.high)) & kind.beside_spikes(column)
            if is_across.double().mean() > MOST_EVENTS_ACROSS_AN_EDGE:
                raise InputError(
                    f"it moves events across a hard edge of {name!r}, and those that would come in are unknown; "
                    "give up and down samples that were varied before the cut"
                )
        return moved


def _as_its_kind_allows(kind: Kind, before: Tensor, after: Tensor) -> Tensor:
    """Spikes, flags, categories and small counts stay as they are, and an angle goes round."""
    if kind.levels:
        return before
    if kind.period:
        low, high = kind.period
        after = after.where(after == before, low + (after - low) % (high - low))
    return after.where(kind.beside_spikes(before), before)


def checked_systematics(given: object) -> dict[str, Systematic]:
    if not isinstance(given, Mapping) or not all(isinstance(each, Systematic) for each in given.values()):
        raise InputError("systematics must map names to uqgof.Systematic objects")
    if len(given) > MOST_SYSTEMATICS:
        raise InputError(f"at most {MOST_SYSTEMATICS} systematics can be profiled, not {len(given):,}; merge some")
    return {str(name): each.paired_with(None) for name, each in given.items()}


def _refuse_to_move_levels(change: Any, training: TrainingSample) -> None:
    """One number for all columns passes over those with levels, unless they are all that there is."""
    changes, has_levels = _by_column(change, training), [bool(kind.levels) for kind in training.kinds]
    if len(changes) == 1 and not all(has_levels):
        return
    for name, each, is_fixed in zip(training.names, changes.expand(len(has_levels)), has_levels, strict=True):
        if each and is_fixed:
            raise InputError(f"{name!r} takes only a few values, so it cannot be moved; give varied samples or weights")


def _by_column(change: Any, training: TrainingSample) -> Tensor:
    if isinstance(change, Mapping):
        given = by_column(change, training.columns, training.dimension, training.positions)
        return _by_column([given.get(place, 0.0) for place in range(training.dimension)], training)
    values = as_numbers([0.0 if change is None else change], "a scale or shift").flatten()
    if len(values) not in (1, training.dimension) or not values.isfinite().all():
        raise InputError(f"a scale or shift must be one finite number, or one for each column, not {change!r}")
    return values
