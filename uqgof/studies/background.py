"""What a model predicts in the bins of a channel, and how well it knows that."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof import fisher
from uqgof.data.sample import Sample
from uqgof.data.systematic import Systematic
from uqgof.density import DensityModel
from uqgof.engine.calibrations import can_refit
from uqgof.engine.response import Response
from uqgof.errors import InputError
from uqgof.models.generated.model import GeneratedSample
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.seeds import derive_seed
from uqgof.studies.bands import MeanErrors, Propagation
from uqgof.studies.channel import Channel
from uqgof.studies.propagation import CHUNK

DRAWS_PER_EVENT = 100  # the draws then add 1% to the Poisson variance
DRAWS_AT_ONCE = 2**17
MOST_DRAWS = 2**28
LARGEST_SHARED_ERROR = 0.2  # histosys is linear, and pyhf follows it to 5σ: a larger one would make a rate negative
LEAST_REFERENCE_EVENTS = 10  # in a bin, for its covariance to be known
EMPTY_BIN = 0.01  # training events; a multiplicative nuisance could not raise a rate of 0
STEADYING_DRAWS = 10  # added on both sides of a ratio of counts


class Draws(NamedTuple):
    """Counts of the model's events in the bins."""

    n: int
    counts: Tensor
    ratios: dict[str, Tensor]  # (2, bins): to the counts, when a systematic moves the same events up and down


@dataclass(frozen=True)
class Background:
    """At first for one event in all, or with a free normalisation for one in the bins."""

    yields: Tensor
    covariance: Tensor  # 0 in a thin bin
    own_variances: Tensor  # independent, and only of the thin bins

    def times(self, scale: Tensor) -> "Background":
        return Background(self.yields * scale, self.covariance * scale * scale[:, None], self.own_variances * scale**2)


def model_events(model: NullModel, seed: int) -> Iterator[Sample]:
    """In blocks. Drawing from a generated sample would only add noise to it."""
    if isinstance(model, GeneratedSample):
        yield model.events.to("cpu")
        return
    for number in range(MOST_DRAWS // DRAWS_AT_ONCE):
        yield model.training_sample.labelled(model.sample(DRAWS_AT_ONCE, derive_seed(seed, "bins", number)).cpu())


def draw(
    model: NullModel, channel: Channel, moves: Mapping[str, Systematic], n_data: Callable[[Tensor], float], seed: int
) -> Draws:
    """Enough events that their noise is negligible. `n_data` gives the data's size from the selection's efficiency."""
    training, n = model.training_sample, 0
    counts = torch.zeros(channel.n_bins, dtype=torch.float64, device="cpu")
    moved = {name: counts.new_zeros(2, channel.n_bins) for name in moves}
    for events in model_events(model, seed):
        n, counts = n + len(events), counts + channel.histogram(events)
        for name, each in moves.items():
            moved[name] += moved_histograms(channel, name, each, model, events)
        size = n_data(counts.sum() / n) if counts.any() else training.size / DRAWS_PER_EVENT
        if n >= DRAWS_PER_EVENT * (min(size, training.size) if _is_like_a_histogram(model) else size):
            break
    if not counts.any():
        raise InputError(f"none of {n:,} events of the model passes the selection and falls in the bins")
    steadied = {name: (each + STEADYING_DRAWS) / (counts + STEADYING_DRAWS) for name, each in moved.items()}
    return Draws(n, counts, steadied)


def moved_histograms(channel: Channel, name: str, systematic: Systematic, model: NullModel, events: Sample) -> Tensor:
    """Shape (2, bins): up and down."""
    up, down, _ = systematic.variation(name, model.training_sample, None, events)
    return torch.stack([channel.histogram(up), channel.histogram(down)])


def reweighted_ratios(channel: Channel, response: Response, events: Sample) -> Tensor:
    """Shape (2, bins). The smooth response leaves out the noise that histograms of the varied samples would have."""
    bins, g = channel.bins_of(events), response(events.values.to(response.means.device)).cpu()
    nominal = channel.histogram(events)
    sides = [(sign * g).softmax(0) * len(g) * g.new_tensor(sign * response.rate).exp() for sign in (1, -1)]
    return torch.stack([(channel.sums(bins, each) / nominal).where(nominal > 0, 1) for each in sides])


def background(model: NullModel, channel: Channel, draws: Draws, is_free: bool, propagation: Propagation) -> Background:
    """A thin bin, which the fit knows poorly, is trusted no more than a histogram of the training sample would be.

    That bounds the fit's error in any sum of such bins too, so their correlations can be dropped.
    """
    training, seed = model.training_sample, derive_seed(propagation.seed, "reference")
    probabilities = draws.counts / draws.n
    covariance, is_thin = (probabilities / draws.n).diag(), torch.ones_like(probabilities, dtype=torch.bool)
    if _is_like_a_histogram(model):
        events = next(model_events(model, seed))
        bins, weights = channel.bins_of(events), events.weights_or_ones
    else:
        assert isinstance(model, DensityModel)
        fisher.check_uncertainty(model)
        least = min(max(CHUNK, 4 * training.size), 4 * CHUNK)
        reference = model.reference(fisher.reference_size(model.n_parameters, least=least), seed)
        events, weights = training.labelled(reference.events.cpu()), reference.weights.cpu()
        bins = channel.bins_of(events)
        covariance += _fits_covariance(model, reference, bins, channel.n_bins, propagation)
        is_thin = channel.sums(bins, torch.ones_like(weights)) < LEAST_REFERENCE_EVENTS

    per_event = torch.full_like(probabilities, 1 / training.effective_size)  # one training event's share
    if training.weight_variance:
        local = channel.sums(bins, weights * training.weight_variance.at(events.values)) / channel.sums(bins, weights)
        per_event = local.where(local > 0, per_event)
    is_thin |= probabilities < per_event
    probabilities = probabilities.maximum(EMPTY_BIN * per_event)
    own_variances = (probabilities * (per_event + 1 / draws.n)).maximum(covariance.diagonal())

    total = probabilities.sum() if is_free else 1.0
    shares, covariance = probabilities / total, covariance / total**2
    if is_free:  # a common factor is the normalisation's, and would only be a second parameter for it
        projection = torch.eye(len(shares), dtype=shares.dtype, device="cpu") - shares[:, None]
        covariance = projection @ covariance @ projection.T
    is_thin |= covariance.diagonal().sqrt() >= LARGEST_SHARED_ERROR * shares
    return Background(shares, covariance * ~is_thin * ~is_thin[:, None], own_variances * is_thin / total**2)


def _fits_covariance(
    model: DensityModel, reference: Reference, bins: Tensor, n_bins: int, propagation: Propagation
) -> Tensor:
    values = bins.to(model.device)[:, None] == torch.arange(n_bins, device=model.device)
    return propagation.covariance(MeanErrors(model, reference, values))[0].cpu()


def _is_like_a_histogram(model: NullModel) -> bool:
    """Whether it gets the ceiling: nothing shows that it knows a bin better than its training sample does."""
    if not isinstance(model, DensityModel) or not 0 < model.n_parameters <= fisher.MAX_PARAMETERS:
        return True
    return model.is_approximation and not can_refit(model)
