"""`compare_generators`: rank generators by their distance from held-out data, and flag those that copy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from uqgof.data.events import EventsLike
from uqgof.data.kinds import Kinds
from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.engine.options import MAX_EVENTS
from uqgof.errors import InputError, positive_number, whole_number
from uqgof.generators.entries import events_of
from uqgof.generators.ranking import GeneratorRanking
from uqgof.generators.real_events import RealEvents
from uqgof.models.generated.worth import LEAST_EVENTS
from uqgof.numerics.devices import choose_device
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.compare import MOST_COLUMNS

MOST_GENERATORS = 500
MIN_PVALUE = 1e-4
DRAWS_PER_EVENT, AMPLE_DRAWS = 4, 10**5


def compare_generators(
    generators: Mapping[str, Any],
    train: EventsLike,
    data: EventsLike,
    *,
    kinds: Kinds | None = None,
    n_events: int | None = None,
    min_pvalue: float = MIN_PVALUE,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> GeneratorRanking:
    """Rank generators by their distance from held-out data, say what is wrong with each, and flag those that copy.

    An entry that cannot be used gets a row that says why, and the others are still ranked.

    Args:
        generators: By name, each a fitted model, its events, or a file that holds either.
        train: The real events on which they were trained.
        data: Real events that none of them has seen.
        kinds: As in `validate`.
        n_events: How many events a model draws. By default it is four times the data, but above 10⁵ only as many.
        min_pvalue: How far a small p-value is followed. A smaller value takes longer.

    >>> from uqgof import datasets
    >>> train, data, fresh = (datasets.normal(300, seed) for seed in range(3))
    >>> ranking = compare_generators({"copy": train, "shifted": fresh + 1, "true": fresh}, train, data, min_pvalue=0.01)
    >>> ranking.table.is_copy.to_dict()
    {'true': False, 'shifted': False, 'copy': True}
    """
    if not isinstance(generators, Mapping) or not generators:
        raise InputError('give the generators by name, as in {"gan": events, "flow": model}')
    if len({*map(str, generators)}) < len(generators):
        raise InputError("two generators have the same name")
    whole_number("the number of generators", len(generators), most=MOST_GENERATORS)
    n_events = n_events if n_events is None else whole_number("n_events", n_events, LEAST_EVENTS, MAX_EVENTS)
    min_pvalue = positive_number("min_pvalue", min_pvalue, below=1)
    seed, device = whole_number("seed", seed, least=0), choose_device(device)
    train = as_sample(train, "the training sample").at_most(MOST_COLUMNS, "a ranking").with_kinds(kinds)
    training = TrainingSample.of(train)
    data = training.aligned(as_sample(data, "the data"))
    training.independent(data)
    # Text that only the data hold keeps its codes in the generated events
    training = replace(training, stated=data.stated, special={each: data.kinds[each] for each in training.special})
    n_events = n_events or max(LEAST_EVENTS, len(data), min(DRAWS_PER_EVENT * len(data), AMPLE_DRAWS))

    real = RealEvents(train.to(device), data.to(device), training)
    assessments, problems = {}, {}
    for name, entry in generators.items():
        try:
            generated = events_of(entry, train, training, n_events, derive_seed(seed, f"generator {name}"))
            assessments[name] = real.assess(generated.to(device), min_pvalue, seed)
        except InputError as error:
            problems[name] = str(error)
    if not assessments:
        raise InputError("no generator can be ranked: " + "; ".join(f"{k}: {why}" for k, why in problems.items()))
    return GeneratorRanking(assessments, problems, real.notes, training.names, len(train), len(data))
