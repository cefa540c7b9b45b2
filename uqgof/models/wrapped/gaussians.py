"""Gaussian mixtures of other libraries, in closed form."""

import math

import torch
from torch import Tensor

from uqgof.data.events import EventsLike, as_numbers
from uqgof.models.kernel_means import gaussian_kernel_means
from uqgof.models.wrapped.adapter import Adapter
from uqgof.numerics.blocks import blocks
from uqgof.numerics.kmeans import draw_categories
from uqgof.numerics.seeds import seeded


class Gaussians(Adapter):
    """`covariance_type` and the shape of `covariances` are as in scikit-learn."""

    most_parameters, has_exact_scores = 2000, True

    def __init__(
        self, name: str, weights: EventsLike, means: EventsLike, covariances: EventsLike, covariance_type: str = "full"
    ) -> None:
        self.name, self._type = name, covariance_type
        shares, self._means, given = (as_numbers(each, name).clone() for each in (weights, means, covariances))
        self._weights, (k, d) = shares / shares.sum(), self._means.shape
        if covariance_type in ("diag", "spherical"):
            given = given.reshape(k, -1).expand(k, d).diag_embed()
        self._covariances = given.expand(k, d, d)
        self._factors = torch.linalg.cholesky(self._covariances)
        shapes = {"full": k * math.comb(d + 1, 2), "tied": math.comb(d + 1, 2), "diag": k * d, "spherical": k}
        self.n_parameters = k - 1 + k * d + shapes[covariance_type]

    def _whitened(self, events: Tensor) -> tuple[Tensor, Tensor]:
        """The events as each component sees them, (K, D, N), and log wₖNₖ(x), (K, N)."""
        weights, means, factors = (each.to(events) for each in (self._weights, self._means, self._factors))
        z = torch.linalg.solve_triangular(factors, events.T - means[..., None], upper=False)
        log_volumes = (factors.diagonal(dim1=1, dim2=2) * math.sqrt(2 * math.pi)).log().sum(1)
        return z, (weights.log() - log_volumes)[:, None] - z.square().sum(1) / 2

    def log_prob(self, events: Tensor) -> Tensor:
        parts = blocks(events, self._means.numel())
        return torch.cat([self._whitened(events[rows])[1].logsumexp(0) for rows in parts])

    def sample(self, n: int, seed: int) -> Tensor:
        with seeded(seed, self._means.device):
            counts = torch.bincount(draw_categories(self._weights, n), minlength=len(self._weights))
            noise = self._means.new_empty(n, self._means.shape[1]).normal_().split(counts.tolist())
        return torch.cat(
            [mean + z @ factor.T for mean, factor, z in zip(self._means, self._factors, noise, strict=True)]
        )

    def scores(self, events: Tensor) -> Tensor:
        """By the logits, and by each component's location and shape in its own whitened coordinates."""
        z, log_joint = self._whitened(events)
        shares = log_joint.softmax(0)
        if self._type in ("full", "tied"):
            row, column = torch.tril_indices(z.shape[1], z.shape[1], device=z.device)
            shapes = shares[:, None] * (z[:, row] * z[:, column] - (row == column).to(z)[:, None])
        else:
            shapes = shares[:, None] * (z.square() - 1)
        if self._type in ("tied", "spherical"):
            shapes = shapes.sum(0 if self._type == "tied" else 1, keepdim=True)
        by_logit = (shares - self._weights.to(z)[:, None])[:-1]
        return torch.cat([by_logit, (shares[:, None] * z).flatten(0, 1), shapes.flatten(0, 1)]).T

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor:
        weights, means, covariances = (each.to(centers) for each in (self._weights, self._means, self._covariances))
        return gaussian_kernel_means(weights, means, covariances, centers, widths)
