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
    def start_as(self, axes: Tensor) -> None:
        """Become the linear map onto these axes, shape (F, D)."""
        self.linear.weight.copy_(axes.T)
        for parameter in self.network[-1].parameters():
            parameter.zero_()


def discriminant_axes(classes: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The offset and axes that give equal parts of the classes zero mean and unit covariance.

    They are Fisher's: the first is that along which the classes' means lie farthest apart.
    """
    means = torch.stack([each.mean(0) for each in classes])
    offset = means.mean(0)
    covariance = torch.stack([(each - offset).T @ (each - offset) / len(each) for each in classes]).mean(0)
    white = whitening(covariance)
    apart = (means - offset) @ white
    telling = torch.linalg.eigh(apart.T @ apart).eigenvectors.flip(1)[:, : len(classes) - 1]
    telling = telling * torch.where(apart[0] @ telling > 0, -1, 1)  # the first class lies low
    # The means span no more axes. As eigenvectors, the others would be set by rounding.
    basis = torch.linalg.qr(torch.cat([telling, torch.ones_like(white[0]).diag()], 1)).Q
    return offset, white @ torch.cat([telling, basis[:, telling.shape[1] :]], 1)


def soften(standardized: Tensor) -> Tensor:
    return LINEAR_RANGE * torch.asinh(standardized / LINEAR_RANGE)


def whitening(covariance: Tensor) -> Tensor:
    """W such that x W has unit covariance."""
    identity = torch.ones_like(covariance[0]).diag()
    root = torch.linalg.cholesky_ex(covariance + 1e-6 * covariance.trace() * identity).L  # a GPU need not wait
    return torch.linalg.solve_triangular(root.T, identity, upper=True)
