"""Training all members at once, each on its own bootstrap replica and with its own early stop."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from nflows.transforms import MaskedPiecewiseRationalQuadraticAutoregressiveTransform as SplineLayer
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR, OneCycleLR

from uqgof.errors import InputError
from uqgof.models.flows.hyperparameters import Hyperparameters
from uqgof.models.flows.maf import BatchedMAF
from uqgof.models.flows.spline import BOUND
from uqgof.numerics import lightning
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed, seeded

VALIDATION_SHARE = 0.2
MOST_VALIDATION_EVENTS = 50_000


def train(
    events: Tensor,
    weights: Tensor,
    hyper: Hyperparameters,
    seeds: Sequence[int],
    checkpoint: Path | None,
    n_given: int = 0,
) -> BatchedMAF:
    """A flow for each seed, at its best epoch. The weights have a mean of 1, and any given columns come first."""
    training = Training(events.float(), weights.float(), hyper, seeds, n_given)
    lightning.run(training, range(training.n_batches), hyper.max_epochs, events.device, checkpoint)
    if failed := int((~training.best_loss.isfinite()).sum()):
        raise InputError(f"the training of {failed} flow(s) diverged; lower learning_rate={hyper.learning_rate:g}")
    return BatchedMAF(*(each.detach().to(events) for each in training.best))


def new_layers(hyper: Hyperparameters, dimension: int) -> list[SplineLayer]:
    """The layers of one untrained flow, with nflows' masks and starting weights."""
    sizes = {"num_bins": hyper.n_bins, "num_blocks": hyper.n_blocks}
    build = partial(SplineLayer, dimension, hyper.width, tails="linear", tail_bound=BOUND, **sizes)
    return [build() for _ in range(hyper.n_layers)]


@torch.no_grad()
def batched(flows: Sequence[Sequence[SplineLayer]]) -> BatchedMAF:
    """The batch that computes what these flows do, if a reversal of the coordinates follows each layer."""
    return BatchedMAF.stack(BatchedMAF.stack(_masked(layer.autoregressive_net) for layer in flow) for flow in flows)


def _masked(made: Any) -> BatchedMAF:
    first, last = made.initial_layer, made.final_layer
    hidden = [linear for block in made.blocks for linear in block.linear_layers]
    per_spline = last.out_features // first.in_features
    return BatchedMAF(
        leading=made(first.weight.new_zeros(1, first.in_features)).T[:per_spline],  # in one dimension, not the bias
        input_weight=(first.weight * first.mask)[:, :-1],
        input_bias=first.bias[:, None],
        block_weight=torch.stack([each.weight * each.mask for each in hidden]),
        block_bias=torch.stack([each.bias[:, None] for each in hidden]),
        output_weight=(last.weight * last.mask)[per_spline:],
        output_bias=last.bias[per_spline:, None],
    )


def replica(n: int) -> tuple[Tensor, Tensor]:
    """The rows of a bootstrap replica, and rows that it leaves out, on which to validate.

    A split of the replica itself would validate on copies of the events that it trains on.
    """
    rows, order = torch.randint(n, (n,)), torch.randperm(n)
    undrawn_first = order[(rows.bincount(minlength=n)[order] > 0).argsort(stable=True)]
    return rows.int(), undrawn_first[: min(round(VALIDATION_SHARE * n), MOST_VALIDATION_EVENTS)].int()


class Training(LightningModule):
    """The loss is the members' sum and Adam treats each weight alone, so no member feels another."""

    best_loss: Tensor
    stale_epochs: Tensor

    def __init__(
        self, events: Tensor, weights: Tensor, hyper: Hyperparameters, seeds: Sequence[int], n_given: int = 0
    ) -> None:
        super().__init__()
        self.events, self.weights, self.hyper, self.seed = events, weights, hyper, seeds[0]
        self.n_batches, self.n_given = hyper.n_batches(len(events)), n_given
        flows, replicas = [], []
        for seed in seeds:
            with seeded(seed, torch.device("cpu")), torch.device("cpu"):
                flows.append(new_layers(hyper, events.shape[1]))
                replicas.append(replica(len(events)))
        self.rows, self.validation_rows = (torch.stack(each).to(events.device) for each in zip(*replicas, strict=True))
        start = [each.to(events) for each in batched(flows)]
        self.masks = [each.any((0, 1)).to(events) for each in start]  # only the masked weights start at 0
        self.current = nn.ParameterList(start)
        self.best = nn.ParameterList([each.clone() for each in start]).requires_grad_(False)
        self.register_buffer("best_loss", events.new_full((len(seeds),), math.inf))
        self.register_buffer("stale_epochs", events.new_zeros(len(seeds), dtype=torch.int64))

    def configure_optimizers(self) -> Any:
        rate, steps = self.hyper.learning_rate, self.hyper.max_epochs * self.n_batches
        adam = torch.optim.Adam(self.current, rate, fused=True)
        one_cycle = self.hyper.schedule == "one_cycle"
        schedule = OneCycleLR(adam, rate, steps + 1) if one_cycle else CosineAnnealingLR(adam, steps, rate / 10)
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_epoch_start(self) -> None:
        # Each epoch has its own stream, so a resumed run draws what an unbroken one does.
        self.generator = torch.Generator(self.device).manual_seed(derive_seed(self.seed, "epoch", self.current_epoch))
        order = torch.randperm(len(self.events), generator=self.generator, device=self.device)
        self.batches = order.tensor_split(self.n_batches)

    def training_step(self, batch: int) -> Tensor:
        rows = self.rows[:, self.batches[batch]]
        return self._losses(self._network(), rows, drop=self.hyper.dropout > 0).mean(1).sum()

    @torch.no_grad()
    def on_train_epoch_end(self) -> None:
        network, rows = self._network(), self.validation_rows
        parts = [self._losses(network, rows[:, each]) for each in blocks(rows.T, len(rows) * network.numbers_per_event)]
        loss = torch.cat(parts, 1).mean(1)
        improved = (loss < self.best_loss) & (self.stale_epochs < self.hyper.patience)
        for best, current in zip(self.best, network, strict=True):
            best.copy_(current.where(improved.view(-1, *[1] * (best.ndim - 1)), best))
        self.best_loss = loss.where(improved, self.best_loss)
        self.stale_epochs = torch.where(improved, 0, self.stale_epochs + 1)
        self.trainer.should_stop = bool((self.stale_epochs >= self.hyper.patience).all())

    def _network(self) -> BatchedMAF:
        return BatchedMAF(*(each * mask for each, mask in zip(self.current, self.masks, strict=True)))

    def _losses(self, network: BatchedMAF, rows: Tensor, drop: bool = False) -> Tensor:
        events = self.events[rows].mT.contiguous()
        return -self.weights[rows] * network.log_prob(events, self.n_given, self._dropout if drop else None)

    def _dropout(self, hidden: Tensor) -> Tensor:
        kept = 1 - self.hyper.dropout
        return hidden * torch.empty_like(hidden).bernoulli_(kept, generator=self.generator).div_(kept)
