"""The map from features to the embedding: smooth everywhere, and without flat parts that would pile events up."""

import torch
from torch import Tensor, nn

WIDTH = 64
LINEAR_RANGE = 3.0  # in standard deviations; beyond it a feature counts logarithmically


class Encoder(nn.Module):
    """z = (f(x) + A x − offset) R, for standardised features x."""

    offset: Tensor
    rotation: Tensor

    def __init__(self, n_features: int, dimension: int) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(n_features, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, dimension)
        )
        self.linear = nn.Linear(n_features, dimension)
        self.register_buffer("offset", torch.zeros(dimension))
        self.register_buffer("rotation", torch.eye(dimension))

    def forward(self, standardized: Tensor) -> Tensor:
        features = soften(standardized)
        return (self.network(features) + self.linear(features) - self.offset) @ self.rotation

    @torch.no_grad()
    def fix_axes(self, classes: list[Tensor]) -> None:
        """Give equal parts of the classes zero mean and unit covariance, with the most telling axis first."""
        embedded = [self(each) for each in classes]
        means = torch.stack([each.mean(0) for each in embedded])
        offset = means.mean(0)
        covariance = torch.stack([(each - offset).T @ (each - offset) / len(each) for each in embedded]).mean(0)
        white = whitening(covariance)
        apart = (means - offset) @ white
        rotation = white @ torch.linalg.eigh(apart.T @ apart).eigenvectors.flip(1)
        first_class_low = torch.where((means[0] - offset) @ rotation > 0, -1, 1)
        self.offset, self.rotation = offset, rotation * first_class_low


def soften(standardized: Tensor) -> Tensor:
    return LINEAR_RANGE * torch.asinh(standardized / LINEAR_RANGE)


def whitening(covariance: Tensor) -> Tensor:
    """W such that x W has unit covariance."""
    identity = torch.eye(len(covariance)).to(covariance)
    root = torch.linalg.cholesky(covariance + 1e-6 * covariance.trace() * identity)
    return torch.linalg.solve_triangular(root.T, identity, upper=True)
