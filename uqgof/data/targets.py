"""Toy targets, to try the library on and to study it with."""

import numpy as np
from numpy.typing import NDArray

from uqgof.errors import sample_size


def toy2d(n: int, seed: int | None = None) -> NDArray[np.float64]:
    """The SIGMA paper's 2-D toy: ½ N(−0.7, 0.12²) + ½ N(−0.3, 0.12²) times a skew-normal(1, 0.75, shape 8).

    >>> toy2d(100_000, seed=0).mean(axis=0).round(1)
    array([-0.5,  1.6])
    """
    n = sample_size(n, 2)
    rng = np.random.default_rng(seed)
    two_peaks = rng.normal(rng.choice([-0.7, -0.3], n), 0.12)
    folded, plain = rng.standard_normal((2, n))
    skewed = 1 + 0.75 * (8 * np.abs(folded) + plain) / np.hypot(8, 1)
    return np.column_stack([two_peaks, skewed])


def normal(n: int, seed: int | None = None) -> NDArray[np.float64]:
    """The SIGMA paper's 1-D example: a standard normal, shape (n, 1)."""
    return np.random.default_rng(seed).standard_normal((sample_size(n, 1), 1))


def bump(n: int, seed: int | None = None) -> NDArray[np.float64]:
    """A signal for the 2-D toy: a Gaussian of width 0.08 at (−0.5, 2.8), between its peaks and in its tail."""
    return np.random.default_rng(seed).normal((-0.5, 2.8), 0.08, (sample_size(n, 2), 2))
