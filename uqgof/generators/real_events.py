"""The real events, prepared once, against which each generator is held."""

from dataclasses import replace

from uqgof.data.sample import Sample
from uqgof.data.training import TrainingSample
from uqgof.engine.nuisances import Nuisances
from uqgof.errors import InputError
from uqgof.generators.assessment import Assessment
from uqgof.generators.copying import CopyCheck
from uqgof.generators.distance import Distance, Means
from uqgof.generators.features import FeatureMap
from uqgof.generators.summary import share_in_words
from uqgof.models.generated.worth import LEAST_EVENTS
from uqgof.numerics.devices import full_precision
from uqgof.two_sample.compare import compare
from uqgof.two_sample.copies import notes_on_copies, with_copies_merged

MANY_TIED = 0.25  # of the real events


class RealEvents:
    """No entry has a say in them, so none changes another's figures."""

    @full_precision()
    def __init__(self, train: Sample, data: Sample, training: TrainingSample) -> None:
        given = train, data
        train, data = (replace(each.counted(), weights=None).shuffled() for each in with_copies_merged(*given))
        if (fewest := min(len(train), len(data))) < LEAST_EVENTS:
            raise InputError(f"the training sample and the data each need at least {LEAST_EVENTS} events, not {fewest}")
        self._data, self._names = data, training.names
        self._features = FeatureMap(train.values, training)
        self._means = Means.of(self._features.bundle_means(data.values))
        self._copy_check = CopyCheck(train, data, training)
        self.notes = [*notes_on_copies(given, (train, data))]
        if (share := self._copy_check.tied_share) > MANY_TIED:
            self.notes.append(f"{share:.0%} of the real events equal another, and a copy of those does not show.")

    @full_precision()
    def assess(self, generated: Sample, min_pvalue: float, seed: int) -> Assessment:
        events = generated.shuffled().values
        copying = self._copy_check(events)
        if copying.share_of_data:
            share = share_in_words(copying.share_of_data)
            raise InputError(f"{share} of its events copy the data, which must be held out from it")
        distance = Distance.between(Means.of(self._features.bundle_means(events)), self._means)
        # In this order a difference reads as the generator less the data. If it repeats rows, that is one.
        comparison = compare(self._data, generated, self._names, Nuisances(), seed, min_pvalue, merges_copies=False)
        return Assessment(distance, copying, comparison)
