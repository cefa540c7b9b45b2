"""Adding one component to fitted mixtures, from the few starts that the residuals point to."""

from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.global_fit.likelihood.newton import Optima, minimize
from uqgof.global_fit.likelihood.nll import Likelihood, Linearization, Observations
from uqgof.global_fit.likelihood.stacked import StackedMeasurements
from uqgof.numerics.blocks import blocks

TOLERANCE = 1e-5
SPLIT_DIRECTIONS = 2
PULLING_UNITS = 4
RIDGES = (1e-3, 0.1)
SHORTENING_GAIN = 2.0  # in NLL
HOPELESS = 20.0  # a start that is this far behind the best is dropped
LEAST_STARTS = 2


class Proposals(NamedTuple):
    """S ways to split a component of each of B mixtures."""

    parent: Tensor  # (B, S)
    step: Tensor  # (B, S, P), from the parent to its new part, in the parent's standard deviations
    share: Tensor  # (B, S), of the parent's weight


def fit_batch(likelihood: Likelihood, start: Tensor, data: Observations, n_components: int) -> tuple[Tensor, Tensor]:
    """Fit many data sets at once: the last mixtures, and NLL (B, n_components) for each K, which never rises."""
    parts = []
    for part in map(data.pick, blocks(data.y, data.y.shape[1] * 2, least=1)):
        mixtures, nll, _ = minimize(likelihood, start.expand(len(part.y), 1, -1), part, TOLERANCE)
        nlls = [nll]
        for _ in range(n_components - 1):
            optima = add_component(likelihood, mixtures, likelihood.linearize(mixtures, part), part, TOLERANCE)
            mixtures = optima.mixtures[:, 0]
            nlls.append(optima.nll[:, 0].minimum(nlls[-1]))
        parts.append((mixtures, torch.stack(nlls, 1)))
    return torch.cat([mixtures for mixtures, _ in parts]), torch.cat([nll for _, nll in parts])


def add_component(
    likelihood: Likelihood, mixtures: Tensor, local: Linearization, data: Observations, tolerance: float
) -> Optima:
    """The optima (B, S, ...) with one more component that S starts lead to, best first."""
    families = [_starts(likelihood, mixtures, local, data)]
    if likelihood.points.sources:  # a pull can hide a set's disagreement from the residuals
        released = mixtures.clone()
        released[..., likelihood.n_free : -1] = data.centers[:, None, likelihood.n_free :]
        families.append(_starts(likelihood, released, likelihood.linearize(released, data), data))
    starts, hopeful = (torch.cat(parts, 1) for parts in zip(*families, strict=True))
    nll = starts.new_full(hopeful.shape, torch.inf)
    optima = Optima(starts, nll, torch.zeros_like(hopeful))
    reached = minimize(likelihood, starts[hopeful], data.pick(hopeful.nonzero()[:, 0]), tolerance)
    for whole, part in zip(optima, reached, strict=True):
        whole[hopeful] = part
    fits, order = torch.arange(len(nll), device=nll.device)[:, None], optima.nll.argsort(dim=1, stable=True)
    return Optima(*(each[fits, order] for each in optima))


def _starts(
    likelihood: Likelihood, mixtures: Tensor, local: Linearization, data: Observations
) -> tuple[Tensor, Tensor]:
    """Shape (B, S, K + 1, P + 1), and which of them are worth a fit."""
    points, p = likelihood.points, likelihood.n_free
    metric = local.metric[..., :p, :p]
    metric = metric + 1e-10 * (1 + metric.diagonal(dim1=2, dim2=3)).diag_embed()
    identity = torch.eye(metric.shape[-1], dtype=metric.dtype, device=metric.device)
    sigmas = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(metric)[0], identity, upper=False)
    local = local._replace(jacobian=sigmas @ local.jacobian[:, :, :p], scores=sigmas @ local.scores[:, :, :p])

    applies = {_towards_sets: len(points.sets) > 1, _towards_points: points.mixing == "point"}
    ways = [way for way in applies if applies[way]]
    kinds = [_along_scatter(local, points), *(way(local, points, PULLING_UNITS // len(ways)) for way in ways)]
    parent, step, share = (torch.cat(parts, 1) for parts in zip(*kinds, strict=True))

    fits = torch.arange(len(mixtures), device=mixtures.device)[:, None]
    steps = _shortened((step[:, :, None] @ sigmas[fits, parent])[:, :, 0], metric[fits, parent])
    steps = torch.nn.functional.pad(steps, (0, len(points.sources)))
    is_parent = parent[..., None] == torch.arange(mixtures.shape[1], device=parent.device)
    steps, share = likelihood.scales * steps, share[..., None].expand(*steps.shape[:-1], 1)
    new = mixtures[fits, parent] + torch.cat([steps, share.log()], -1)
    recoil = torch.cat([-steps * share / (1 - share), (1 - share).log()], -1)
    starts = torch.cat([mixtures[:, None] + is_parent[..., None] * recoil[..., None, :], new[..., None, :]], -2)

    repeated = data.pick(fits.expand(starts.shape[:3]).flatten())
    nll = likelihood.nll(starts.flatten(0, 2), repeated).view(starts.shape[:3]).nan_to_num(torch.inf)
    longest = (nll <= nll.amin(0) + SHORTENING_GAIN).byte().argmax(0)
    chosen = longest, fits, torch.arange(parent.shape[1], device=fits.device)
    nll = nll[chosen]
    return starts[chosen], (nll <= nll.amin(1, keepdim=True) + HOPELESS) | (nll.argsort(1).argsort(1) < LEAST_STARTS)


def _shortened(steps: Tensor, metric: Tensor) -> Tensor:
    """The steps, and then ever less of their weakly constrained parts, along which a theory is far from linear."""
    ridges = steps.new_tensor(RIDGES)[:, None, None, None] * metric.diagonal(dim1=-2, dim2=-1)
    shorter = torch.linalg.solve_ex(metric + ridges.diag_embed(), (metric @ steps[..., None])[None])[0]
    return torch.cat([steps[None], shorter[..., 0]])


def _along_scatter(local: Linearization, points: StackedMeasurements) -> Proposals:
    """Even splits, in the directions in which the units' scores scatter most, by enough to explain the excess."""
    shares = local.shares[:, :, None]
    scatter, directions = torch.linalg.eigh(((local.scores * shares) @ local.scores.mT).nan_to_num())
    scatter, directions = scatter[..., -SPLIT_DIRECTIONS:], directions.mT[:, :, -SPLIT_DIRECTIONS:]
    sensitivity = (points.by_unit((directions @ local.jacobian).square()).square() * shares).sum(3)
    lengths = ((scatter - 1).clamp(min=0.25) / sensitivity.clamp(min=0.25 / points.n_units)).sqrt()
    halves = torch.full_like(scatter, 0.5)
    return _best(scatter, lengths[..., None] * directions, halves, scatter[0].numel())


def _towards_sets(local: Linearization, points: StackedMeasurements, count: int) -> Proposals:
    """To a set's own fit, to first order, except in the directions that it hardly constrains."""
    weighted = local.jacobian * points.by_point(local.shares)[:, :, None]
    scores = points.by_set(weighted * local.residuals[:, :, None]).mT
    metrics = torch.stack([weighted[..., span] @ local.jacobian[..., span].mT for span in points.spans], 2)
    metrics.diagonal(dim1=3, dim2=4).add_(0.05 / len(points.sets))
    steps = torch.linalg.solve_ex(metrics, scores[..., None])[0][..., 0]
    held = points.by_set(points.by_point(local.shares)) if points.mixing == "point" else local.shares
    return _best((steps * scores).sum(3), steps, held / held.sum(2, keepdim=True), count)


def _towards_points(local: Linearization, points: StackedMeasurements, count: int) -> Proposals:
    """By the shortest step that fits one of the worst points."""
    reach = local.residuals / (local.jacobian.square().sum(2) + 0.05 / points.n_units)
    steps = (local.jacobian * reach[:, :, None]).mT
    gains = local.shares * local.residuals.square()
    return _best(gains, steps, local.shares / local.shares.sum(2, keepdim=True), count)


def _best(gains: Tensor, steps: Tensor, shares: Tensor, count: int) -> Proposals:
    """The candidates (B, K, n) that promise most."""
    chosen = gains.flatten(1).topk(min(count, gains[0].numel())).indices
    fits = torch.arange(len(gains), device=gains.device)[:, None]
    share = shares.flatten(1)[fits, chosen].clamp(1e-3, 0.5)
    return Proposals(chosen // gains.shape[2], steps.flatten(1, 2)[fits, chosen], share)
