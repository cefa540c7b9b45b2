"""The sample test: do the data and the training sample come from one distribution?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from uqgof.data.events import EventsLike
from uqgof.data.inputs import unpacked
from uqgof.data.kinds import Kinds
from uqgof.data.sample import Given, Sample, as_sample
from uqgof.data.systematic import Systematic, checked_systematics
from uqgof.data.training import TrainingSample
from uqgof.engine.nuisances import Expected, Nuisances, Yield
from uqgof.errors import positive_number, whole_number
from uqgof.numerics.devices import choose_device, full_precision, threads_by_block
from uqgof.report.terminal import interval
from uqgof.two_sample.comparison import SampleComparison
from uqgof.two_sample.copies import notes_on_copies, with_copies_merged
from uqgof.two_sample.features import all_families
from uqgof.two_sample.given import matched, without_uncovered
from uqgof.two_sample.marks import was_fitted_to
from uqgof.two_sample.pool import Pool, effective_size
from uqgof.two_sample.ranking import ranking
from uqgof.two_sample.relabelling import permutations
from uqgof.two_sample.statistic import Statistic
from uqgof.two_sample.tail import Tail
from uqgof.two_sample.weighted import Pairing, multipliers

PERMUTATIONS = 399
MOST_PERMUTATIONS = 10**6
MOST_COLUMNS = 4096  # the time grows with their cube
MIN_PVALUE = 1e-13  # 7.3σ
PULL_SHARE, RATE_SHARE = 0.1, 0.25  # of the false alarms, beside those of the families
FEWEST_EFFECTIVE_EVENTS = 10  # of a weighted sample
MOST_LEFT_OUT = 0.25  # of the weight of either sample


def compare_samples(
    train: EventsLike,
    data: EventsLike,
    *,
    train_weight: EventsLike | None = None,
    data_weight: EventsLike | None = None,
    kinds: Kinds | None = None,
    given: Given | None = None,
    systematics: Mapping[str, Systematic] | None = None,
    expected: Expected | Literal["train"] | None = None,
    n_permutations: int = PERMUTATIONS,
    min_pvalue: float | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> SampleComparison:
    """Test whether two samples come from one distribution, with no model, and rank what differs.

    It is a permutation test, exact without weights, given columns, systematics and an expected number. Those,
    processes and `kinds` are as in `validate`.

    Args:
        n_permutations: The p-value is counted among them. If fewer than 10 reach the statistic, it is computed.
        min_pvalue: How far it is then followed, by default to 10⁻¹³. A larger value saves time.

    >>> from uqgof import datasets
    >>> comparison = compare_samples(datasets.normal(500, seed=0), datasets.normal(500, seed=1) + 0.3)
    >>> comparison.significance > 3, comparison.ranking.kind[0]
    (True, 'shift')
    """
    n_permutations = whole_number("n_permutations", n_permutations, 9, MOST_PERMUTATIONS)
    least = MIN_PVALUE if min_pvalue is None else positive_number("min_pvalue", min_pvalue, below=1)
    seed, device = whole_number("seed", seed, least=0), choose_device(device)
    train, train_weight, systematics, expected, inputs = unpacked(train, data, train_weight, systematics, expected)
    nominal = as_sample(train, "the training sample", train_weight, "train_weight").with_kinds(kinds).with_given(given)
    training = TrainingSample.of(replace(nominal.at_most(MOST_COLUMNS, "the sample test"), weights=None))
    tested = training.aligned(as_sample(data, "the data", data_weight, "data_weight"))
    training.independent(tested)
    paired = {name: each.paired_with(train) for name, each in checked_systematics(systematics or {}).items()}
    rate = None if expected is None else Yield.checked(expected)
    moved = with_copies_merged(nominal.counted(), tested.counted())[0].counted() if paired else nominal
    nuisances = Nuisances.of(paired, rate, training, nominal, moved, device)
    train, data = nominal.counted().to(device), tested.counted().to(device)
    return replace(compare(train, data, training.names, nuisances, seed, least, n_permutations), inputs=inputs)


@full_precision()
@threads_by_block()
def compare(
    train: Sample,
    data: Sample,
    names: Sequence[str],
    nuisances: Nuisances,
    seed: int,
    min_pvalue: float,
    n_draws: int = PERMUTATIONS,
    notes: Sequence[str] = (),
    merges_copies: bool = True,
) -> SampleComparison:
    """Only the relabellings depend on the seed."""
    # Pool the events, and choose the features without a look at the labels
    unmerged = train, data
    train, data = (each.counted() for each in (with_copies_merged(train, data) if merges_copies else unmerged))
    notes = [*notes, *notes_on_copies(unmerged, (train, data))]
    data, uncovered, own_notes = without_uncovered(train, data, names)
    pool, notes = Pool(train, data), [*notes, *own_notes]
    families = all_families(pool)

    # Sum the features, and say how the null hypothesis would relabel the events
    is_inconclusive = any(effective_size(each) < min(FEWEST_EFFECTIVE_EVENTS, len(each) / 2) for each in (train, data))
    is_inconclusive |= uncovered > MOST_LEFT_OUT
    if pool.is_weighted or nuisances.responses or pool.given:
        pairing = Pairing.of(pool)
        relabelling = multipliers(pool, families, pairing, nuisances)
        if pairing.is_left_out.any():
            share, note = _left_out(pool, pairing.is_left_out, names)
            is_inconclusive, notes = is_inconclusive or share > MOST_LEFT_OUT, [*notes, note]
    else:
        relabelling = permutations(pool, families)
    pulls = dict(zip(nuisances.responses, relabelling.observed[sum(map(len, families)) :].tolist(), strict=True))
    further = [PULL_SHARE / len(pulls) for _ in pulls]
    if nuisances.rate:
        relabelling = relabelling.with_normal_feature(nuisances.rate_significance(data))
        further.append(RATE_SHARE)

    # Hold the statistic against its null distribution
    statistic = Statistic(relabelling, families, further)
    t = -math.inf if is_inconclusive else float(statistic(relabelling.observed[None]))
    tail = Tail(relabelling, statistic, t, n_draws, min_pvalue, seed)
    pool, train = matched(pool, train, data)
    return SampleComparison(
        statistic=0.0 if is_inconclusive else t,
        pvalue=tail.pvalue_at(t),
        significance=tail.significance_at(t),
        significance_error=tail.significance_error,
        is_upper_limit=tail.is_upper_limit,
        is_exact=not (pool.is_weighted or nuisances or pool.given),
        is_inconclusive=is_inconclusive,
        is_circular=was_fitted_to(*unmerged) or was_fitted_to(*unmerged[::-1]),
        ranking=ranking(pool, families, statistic, relabelling.observed, tail.significance_at, names),
        notes=[*notes],
        pulls=pulls,
        null_distribution=tail.null,
        names=tuple(names),
        train=replace(train, known_kinds=pool.kinds),
        data=replace(data, known_kinds=pool.kinds),
    )


def _left_out(pool: Pool, is_left_out: NDArray[np.bool_], names: Sequence[str]) -> tuple[float, str]:
    """The larger share that a sample loses, and a sentence that names the column in which those events lie farthest."""
    share = max(abs(float(pool.amplitudes @ (is_left_out & side))) for side in (pool.is_data, ~pool.is_data))
    coordinates = pool.points[: pool.dimension].numpy()[:, is_left_out]
    column = int(np.abs(coordinates).mean(1).argmax())
    values, is_low = pool.values[column, is_left_out], coordinates[column] < 0
    sides = " and ".join(interval(each.min(), each.max()) for each in (values[is_low], values[~is_low]) if len(each))
    return share, f"The weights are too steep to compare {share:.1%} of the events, with {names[column]} {sides}."
