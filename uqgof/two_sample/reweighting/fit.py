"""The log-ratio of the two densities, by a penalised logistic regression whose terms are found as it goes.

Each round puts the most promising terms on trial, lets the evidence choose among all, and takes one Newton step.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.numerics.devices import full_precision
from uqgof.two_sample.copies import Array
from uqgof.two_sample.pool import effective_size
from uqgof.two_sample.reweighting.candidates import MOST_PRODUCTS, Candidates, Offer
from uqgof.two_sample.reweighting.evidence import Evidence, Group, Likelihood
from uqgof.two_sample.reweighting.terms import CONSTANT, JointKernels, Product, Term, features, summed
from uqgof.two_sample.reweighting.views import Axis, views_of

AXIS_EVENTS = 2**15  # of each sample
FIRST_EVENTS = 2**15
MOST_ROUNDS = 12
NEW_FEATURES = 160
LEAST_PROMISE = 1.0
SETTLED = 3.0  # nats gained in a round
LEAST_FREEDOM = 0.03
COST, SCAN_COST, PAIR_COST = 1.0, 3.0, 1.0
DEBUG = False


class LogRatio(NamedTuple):
    axes: list[Axis]
    terms: list[Term]
    amplitudes: Tensor
    converged: bool

    @full_precision()
    def __call__(self, values: Tensor) -> Tensor:
        parts = (summed(self.terms, self.amplitudes, views_of(self.axes, each)) for each in values.split(2**17))
        return torch.cat([*parts]).double()


class Events(NamedTuple):
    """Both samples in a random order. The weights of each add up to its effective size."""

    views: Tensor
    is_data: Tensor
    weights: Tensor
    masses: Tensor  # as the weights, but never negative

    def first(self, n: int) -> "Events":
        return Events(*(each[..., :n] for each in self))

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        chances = logits.clamp(-25, 25).sigmoid()
        return self.weights * (self.is_data - chances), self.masses * (chances * (1 - chances)).clamp(min=1e-7)

    def loss(self, logits: Tensor) -> float:
        return float(self.weights.double() @ torch.nn.functional.softplus(logits * (1 - 2 * self.is_data)).double())


@full_precision()
def fit_log_ratio(train: Sample, data: Sample, seed: int, categories: Sequence[int] = ()) -> LogRatio:
    rng = np.random.default_rng(seed)
    axes = _axes(train, data, categories, rng)
    everything = _pooled(train, data, axes, rng)
    candidates, n_events = Candidates(axes, everything.views), len(everything.weights)
    simple = candidates.simple()
    held: dict[Term, Array] = {CONSTANT: np.array([math.log(effective_size(data) / effective_size(train))])}
    chosen: list[Term] = []
    tried: dict[Term, float] = {}
    converged = False
    for number in range(MOST_ROUNDS):
        events = everything.first(FIRST_EVENTS * 4**number if n_events > 2 * FIRST_EVENTS * 4**number else n_events)
        logits = summed([*held], _joined(held), events.views)
        residuals, curvatures = events.derivatives(logits)
        offers = [
            *candidates.in_columns(events.views, residuals, curvatures, chosen),
            *candidates.in_pairs(events.views, residuals, curvatures),
        ]
        used = sorted({column for each in chosen for column in each.columns})
        offers += [Offer(2.0, each) for each in candidates.joint(used)] if number else []
        new = _on_trial(offers, tried, used, number)
        terms = [*dict.fromkeys([CONSTANT, *simple, *held, *new])]
        start = np.concatenate([held.get(each, np.zeros(each.size)) for each in terms])
        likelihood = _likelihood(terms, start, events, residuals, curvatures)

        spans = np.split(np.arange(len(start)), np.cumsum([each.size for each in terms])[:-1])
        least = np.zeros(len(start))
        lines = slice(1, 1 + len(candidates.lines))
        least[0], least[lines] = 100, LEAST_FREEDOM / float(curvatures.sum())
        evidence = Evidence(likelihood, least, _groups(terms, spans, len(candidates.lines)), len(axes))
        variances = evidence.best_variances()
        before = chosen
        chosen = [term for term, variance in zip(terms[1:], evidence.chosen, strict=False) if variance]
        best = likelihood.best_amplitudes(variances)
        step = best - start
        moved = step @ likelihood.curvature @ step / 2
        if moved > SETTLED:
            best = _damped(terms, spans, start, best, variances, events, logits)
        held = {term: best[span] for term, span in zip(terms, spans, strict=True) if best[span].any()}
        if DEBUG:
            print(number, len(logits), len(start), round(moved, 1), evidence.chosen[len(terms) - 1 :], [(t.columns, t.size, [f.shape[0] + str(f.width) for f in getattr(t, "factors", ())]) for t in chosen])
        if number > 1 and len(logits) == n_events and moved < SETTLED + 0.25 * len(before):
            converged = True
            break
    return LogRatio(axes, [*held], _joined(held), converged)


def _joined(held: dict[Term, Array]) -> Tensor:
    return torch.from_numpy(np.concatenate([*held.values()]))


def _axes(train: Sample, data: Sample, categories: Sequence[int], rng: np.random.Generator) -> list[Axis]:
    rows = (each.values[rng.choice(len(each), min(len(each), AXIS_EVENTS), replace=False)] for each in (train, data))
    probe = torch.cat([*rows]).cpu().numpy()
    return [Axis.of(column, number in categories) for number, column in enumerate(probe.T)]


def _pooled(train: Sample, data: Sample, axes: Sequence[Axis], rng: np.random.Generator) -> Events:
    views = torch.cat([views_of(axes, each.values) for each in (train, data)], 1)
    shares = [(each.weights_or_ones, effective_size(each)) for each in (train, data)]
    weights = torch.cat([given * (size / given.sum()) for given, size in shares])
    masses = torch.cat([given.abs() * (size / given.abs().sum()) for given, size in shares])
    order = torch.from_numpy(rng.permutation(len(weights))).to(views.device)
    for row in views:
        row.copy_(row[order])
    return Events(views, (order >= len(train)).float(), weights[order].float(), masses[order].float())


def _on_trial(offers: list[Offer], tried: dict[Term, float], used: Sequence[int], number: int) -> list[Term]:
    """The single features that promise most, and as many of the larger terms as a round can afford."""
    offers = [Offer(promise - 0.7 * len({*term.columns} - {*used}) * isinstance(term, Product), term) for promise, term in offers]
    offers.sort(key=lambda each: -each.promise)
    singles = [term for promise, term in offers if term.size == 1 and len(term.columns) == 1 and promise > LEAST_PROMISE]
    terms = singles[:24] + [term for _, term in offers if term.size == 1 and len(term.columns) == 2][:MOST_PRODUCTS]
    room = NEW_FEATURES if number else 0
    for promise, term in offers:
        if term.size > 1 and room > 0 and promise > tried.get(term, -2.0) + 1.5:
            terms.append(term)
            tried[term], room = promise, room - term.size
    return terms


def _likelihood(terms: Sequence[Term], start: Array, events: Events, residuals: Tensor, curvatures: Tensor) -> Likelihood:
    curvature, (slope, noise) = residuals.new_zeros(len(start), len(start)).double(), residuals.new_zeros(2, len(start)).double()
    roots, squares = curvatures.sqrt(), residuals.square()
    for rows, table in features(terms, events.views):
        scaled = table * roots[rows]
        curvature += scaled @ scaled.T
        slope += table @ residuals[rows]
        noise += torch.square(table, out=scaled) @ squares[rows]
    curvature.diagonal().mul_(1 + 2e-6)  # outweighs rounding, so it stays positive
    matrix = curvature.cpu().numpy()
    return Likelihood(matrix, slope.cpu().numpy() + matrix @ start, noise.cpu().numpy())


def _groups(terms: Sequence[Term], spans: Sequence[np.ndarray], n_lines: int) -> list[Group]:
    """Each term; then all lines, and all products of two, for many small differences."""
    groups, products = [], []
    for term, span in zip(terms[1:], spans[1:], strict=True):
        if isinstance(term, JointKernels):
            groups.append(Group(span, (), COST + 1))
            continue
        is_scanned = term.size == len(term.factors) == 1 and term.factors[0].shape != "line" and span[0] > n_lines
        groups.append(Group(span, term.columns, COST + SCAN_COST * is_scanned + PAIR_COST * (len(term.columns) > 1)))
        products += [span[0]] if term.size == 1 and len(term.factors) == 2 else []
    families = (np.arange(1, 1 + n_lines), np.array(products))
    return groups + [Group(each, (), COST + 1) for each in families if len(each) > 1]


def _damped(terms, spans, start: Array, best: Array, variances: Array, events: Events, logits: Tensor) -> Array:
    """Far from the optimum, a whole Newton step can overshoot."""
    change = summed(terms, torch.from_numpy(best - start), events.views)
    precisions = np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)
    shares = [1.0, 0.5, 0.25, 0.1]
    losses = [events.loss(logits + each * change) + precisions @ (start + each * (best - start)) ** 2 / 2 for each in shares]
    share = shares[0] if losses[0] < min(losses) + 10 else shares[np.argmin(losses)]
    return best if share == 1 else start + share * (best - start)
