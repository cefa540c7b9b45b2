"""Scores of any differentiable log-density."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd import grad

from uqgof.errors import InputError

LogProb = Callable[[Tensor], Tensor]


@torch.enable_grad()
def scores(log_prob: LogProb, events: Tensor, parameters: Sequence[Tensor], entries: list[int] | None = None) -> Tensor:
    """∂ log p(xᵢ) / ∂θ, shape (N, P), or by those `entries` of θ alone.

    The gradient of Σ uᵢ log p(xᵢ) is linear in u, so differentiating it by u gives one column of scores at a time.
    Unlike `vmap`, this copes with the argument checks of `torch.distributions` and with boolean masks.
    """
    probe = events.new_ones(len(events), requires_grad=True)
    total = _gradient(probe @ log_prob(events).flatten(), parameters, create_graph=True)
    total = total if entries is None else total[entries]
    return torch.stack([grad(entry, probe, retain_graph=True, materialize_grads=True)[0] for entry in total], dim=1)


@torch.enable_grad()
def summed_scores(log_prob: LogProb, events: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    return _gradient(log_prob(events).sum(), parameters)


def _gradient(value: Tensor, parameters: Sequence[Tensor], create_graph: bool = False) -> Tensor:
    parts = grad(value, parameters, create_graph=create_graph, allow_unused=True) if value.requires_grad else ()
    if all(part is None for part in parts):
        raise InputError("the model's log-density does not depend on its nn.Parameters through torch operations")
    filled = (torch.zeros_like(like) if part is None else part for like, part in zip(parameters, parts, strict=True))
    return torch.cat([part.flatten() for part in filled])
