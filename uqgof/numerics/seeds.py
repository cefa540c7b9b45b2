"""Reproducible random streams that leave the caller's generators as they were."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from uqgof.errors import whole_number

_GLOBAL_GENERATORS = threading.RLock()


def derive_seed(seed: int | None, purpose: str, index: int = 0) -> int:
    """A seed for one purpose, independent of those for any other purpose or index. None takes fresh entropy."""
    entropy = None if seed is None else whole_number("seed", seed, least=0)
    sequence = np.random.SeedSequence(entropy, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1)[0])  # 32 bits: all that torch's CPU generator keeps


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators for a block, since `torch.distributions` takes no other, and restore them after."""
    gpus = [device] if device.type == "cuda" else []
    with _GLOBAL_GENERATORS, torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        callers = np.random.get_state()  # noqa: NPY002 (SciPy and scikit-learn draw from it in a user's model)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(callers)  # noqa: NPY002
