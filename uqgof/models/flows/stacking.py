"""nflows builds each flow, with its masks and starting weights; here they are stacked into one `Network`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from nflows import transforms
from torch import Tensor

from uqgof.models.flows.network import Network
from uqgof.models.flows.recipe import Recipe
from uqgof.models.flows.spline import BOUND


def new_layers(recipe: Recipe, dimension: int) -> list[Any]:
    """The spline layers of one untrained flow. A reversal of the coordinates follows each."""
    sizes = {"num_bins": recipe.n_bins, "num_blocks": recipe.n_blocks}
    build = transforms.MaskedPiecewiseRationalQuadraticAutoregressiveTransform
    return [build(dimension, recipe.width, tails="linear", tail_bound=BOUND, **sizes) for _ in range(recipe.n_layers)]


@torch.no_grad()
def stacked(flows: Sequence[Sequence[Any]]) -> Network:
    """The network that computes what these flows do, each given as its layers."""
    return _stack([_stack([_weights(layer.autoregressive_net) for layer in flow]) for flow in flows])


def masks(layer: Any) -> Network:
    """1 for the entries of a layer that may be trained, and 0 for those that must stay 0."""
    return _fields(layer.autoregressive_net, lambda linear: linear.mask, lambda linear: torch.ones_like(linear.bias))


def _weights(made: Any) -> Network:
    fields = _fields(made, lambda linear: linear.weight * linear.mask, lambda linear: linear.bias)
    origin = made.initial_layer.weight.new_zeros(1, made.initial_layer.in_features)
    return fields._replace(leading=made(origin).T[: len(fields.leading)])  # in one dimension, it is not the bias


def _fields(made: Any, matrix: Callable[[Any], Tensor], vector: Callable[[Any], Tensor]) -> Network:
    first, last = made.initial_layer, made.final_layer
    blocks = [linear for block in made.blocks for linear in block.linear_layers]
    per_spline = last.out_features // first.in_features
    return Network(
        leading=vector(last)[:per_spline, None],
        input_weight=matrix(first)[:, :-1],
        input_bias=vector(first)[:, None],
        block_weight=torch.stack([*map(matrix, blocks)]),
        block_bias=torch.stack([*map(vector, blocks)])[..., None],
        output_weight=matrix(last)[per_spline:],
        output_bias=vector(last)[per_spline:, None],
    )


def _stack(networks: Sequence[Network]) -> Network:
    return Network(*map(torch.stack, zip(*networks, strict=True)))
