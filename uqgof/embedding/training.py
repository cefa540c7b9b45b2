"""Training the encoder on batches that hold as many events of each class."""

from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR

from uqgof.embedding.encoder import WIDTH, Encoder, discriminant_axes, soften, whitening
from uqgof.embedding.separation import neighbour_auc
from uqgof.numerics import lightning
from uqgof.numerics.devices import full_precision, one_thread
from uqgof.numerics.seeds import derive_seed, seeded

BATCH_SIZE = 320
LEAST_PER_CLASS_IN_BATCH = 4
LEARNING_RATE = 1e-2
TEMPERATURE = 0.1
PROJECTION_DIMENSION = 16
BLUR = 0.15
RECONSTRUCTION_WEIGHT = 0.3
COMPARED_EVENTS = 2000  # of each class
CLEAR_LEAD = 0.02  # in AUC


@full_precision()
def train(classes: list[Tensor], dimension: int, n_steps: int, seed: int, device: torch.device) -> Encoder:
    """An encoder in float64 on the CPU, from the standardised events of each class."""

    def trained(start: Tensor | None) -> Encoder:
        with seeded(derive_seed(seed, "encoder"), torch.device("cpu")), torch.device("cpu"):
            training = Training([each.to(device, torch.float32) for each in classes], dimension, n_steps, seed)
        if start is not None:
            training.encoder.start_as(start)
        lightning.run(training.float(), range(n_steps), 1, device, None)
        encoder = training.encoder.to("cpu", torch.float64).requires_grad_(False)
        encoder.offset, encoder.rotation = discriminant_axes([encoder(each) for each in classes])
        return encoder

    with one_thread():  # the batches are too small to share
        encoder = trained(None)
        # SupCon has no gradient towards a difference that the encoder does not show at all, as when it lies in a
        # narrow combination of correlated features. Fisher's discriminant finds just those.
        linear = discriminant_axes([soften(each) for each in classes])[1][:, :dimension]
        lead = _aucs([soften(each) @ linear for each in classes]) - _aucs([encoder(each) for each in classes])
        return trained(linear) if lead.max() > CLEAR_LEAD else encoder


def _aucs(classes: list[Tensor]) -> np.ndarray:
    first, *others = (each[:COMPARED_EVENTS].numpy() for each in classes)
    return np.array([neighbour_auc(first, each) for each in others])


def supervised_contrastive(points: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The mean over events i, and over the other events p of i's class, of −log (exp s_ip / Σ_{a≠i} exp s_ia).

    s is the cosine between two points over the temperature. Each class must occur at least twice.
    This is SupCon (Khosla et al., arXiv:2004.11362), with which the SIGMA paper trains its embedding.
    """
    unit = torch.nn.functional.normalize(points, dim=1)
    similarity = unit @ (unit.T / temperature)
    itself = torch.eye(len(points), dtype=torch.bool, device=points.device)
    positive = ((labels[:, None] == labels) & ~itself).to(points.dtype)
    log_share = similarity.masked_fill(itself, -1e4).log_softmax(1)  # not −∞, which would give 0 × ∞ below
    return -((log_share * positive).sum(1) / positive.sum(1)).mean()


class Training(LightningModule):
    """SupCon alone would press the events onto a thin sheet, which has no density to fit. Four things keep a volume.

    The loss's sphere lies behind a projection head. Each batch is whitened, so no axis can shrink. The head sees
    blurred points, so classes must part on a scale that kernels resolve. And a linear decoder asks for the features
    back, which fills the directions that the labels leave free.
    """

    def __init__(self, classes: list[Tensor], dimension: int, n_steps: int, seed: int) -> None:
        super().__init__()
        n_features = classes[0].shape[1]
        self.classes, self.n_steps = classes, n_steps
        self.per_class = max(BATCH_SIZE // len(classes), LEAST_PER_CLASS_IN_BATCH)
        self.labels = torch.arange(len(classes)).repeat_interleave(self.per_class).to(classes[0].device)
        self.generator = torch.Generator(classes[0].device).manual_seed(derive_seed(seed, "batches"))
        self.encoder = Encoder(n_features, dimension)
        self.head = nn.Sequential(nn.Linear(dimension, WIDTH), nn.SiLU(), nn.Linear(WIDTH, PROJECTION_DIMENSION))
        self.decoder = nn.Linear(dimension, n_features)

    def configure_optimizers(self) -> Any:
        adam = torch.optim.AdamW(self.parameters(), LEARNING_RATE, fused=True)
        schedule = OneCycleLR(adam, LEARNING_RATE, self.n_steps + 1)
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, step: int) -> Tensor:
        features = self.batch()
        points = self.encoder(features)
        points = points - points.mean(0)
        points = points @ whitening(points.T @ points / len(points))
        blur = BLUR * torch.randn(points.shape, generator=self.generator, dtype=points.dtype, device=points.device)
        contrast = supervised_contrastive(self.head(points + blur), self.labels, TEMPERATURE)
        return contrast + RECONSTRUCTION_WEIGHT * (self.decoder(points) - soften(features)).square().mean()

    def batch(self) -> Tensor:
        """Events in the order of `labels`."""
        draw = partial(torch.randint, size=(self.per_class,), generator=self.generator, device=self.labels.device)
        return torch.cat([each[draw(len(each))] for each in self.classes])
