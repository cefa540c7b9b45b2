"""The means of Gaussian kernels under a Gaussian mixture, be it the built-in one or another library's."""

import torch
from torch import Tensor


def gaussian_kernel_means(
    weights: Tensor, means: Tensor, covariances: Tensor, centers: Tensor, widths: Tensor
) -> Tensor:
    """E exp(−½ |(x − c) / widths|²) for each centre c."""
    factors = torch.linalg.cholesky(covariances + widths.square().diag())
    z = torch.linalg.solve_triangular(factors, (centers - means[:, None]).mT, upper=False)
    volumes = (widths / factors.diagonal(dim1=1, dim2=2)).prod(1)
    return (weights * volumes) @ torch.exp(z.square().sum(1) / -2)
