"""Where tensors live, their precision, and how many threads work on them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from joblib import cpu_count
from joblib.parallel import get_active_backend

from uqgof.errors import InputError

T = TypeVar("T")
Block = TypeVar("Block")

BLOCKS_PER_THREAD = 8
_SPARE_THREADS = ContextVar("spare_threads", default=1)


def choose_device(device: str | torch.device) -> torch.device:
    """The named device; for "auto", a CUDA GPU if there is one. Apple's GPUs lack the float64 that the fits need."""
    gpus = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    available = ["cpu", *gpus] if torch.cuda.is_available() else ["cpu"]
    if device == "auto":
        device = "cuda" if "cuda" in available and not on_cluster() else "cpu"
    if str(device) not in available:
        raise InputError(f"device {str(device)!r} is not available; choose from {', '.join(['auto', *available])}")
    return torch.empty(0, device=device).device  # with its index filled in


def on_cluster() -> bool:
    """Whether joblib sends its work to Dask, whose workers need not have a GPU."""
    return type(get_active_backend()[0]).__name__ == "DaskDistributedBackend"


def passes_between_reads(device: torch.device) -> int:
    """How often a loop should ask whether it is done. Each answer makes a GPU wait for the host."""
    return 1 if device.type == "cpu" else 16


@contextmanager
def double_by_default() -> Iterator[None]:
    """Layers and tensors made in this block match the float64 events."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def full_precision() -> Iterator[None]:
    """Products of float32 tensors keep all their digits in this block, whatever the user chose for her own."""
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    by_backend = [each.fp32_precision for each in backends]
    for each in backends:
        each.fp32_precision = "ieee"  # torch refuses to give the overall setting while these contradict it
    overall = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for each, precision in zip(backends, by_backend, strict=True):
            each.fp32_precision = precision


@contextmanager
def one_thread(spare: int = 1) -> Iterator[None]:
    """Run a block on one thread, so that it rounds alike in every process and leaves the other cores alone."""
    before, token = torch.get_num_threads(), _SPARE_THREADS.set(spare)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        _SPARE_THREADS.reset(token)


@contextmanager
def threads_by_block() -> Iterator[None]:
    """Give torch's threads to `side_by_side`, as far as a CPU quota allows, and none to torch's own calls.

    Those spin until the last thread is done, so on a busy machine each short call would take a whole time slice.
    """
    wanted = max(torch.get_num_threads(), _SPARE_THREADS.get())
    with one_thread(spare=min(wanted, cpu_count()) if wanted > 1 else 1):
        yield


def side_by_side(
    work: Callable[[Block], T], blocks: Iterable[Block], device: torch.device, least: int = BLOCKS_PER_THREAD
) -> Iterator[T]:
    """The result for each block, in their order and the same on any number of threads. `work` must change no state.

    A thread is worth starting for the `least` number of blocks.
    """
    blocks = [*blocks]
    count = min(_SPARE_THREADS.get(), len(blocks) // least) if device.type == "cpu" else 1
    if count < 2:
        yield from map(work, blocks)
        return
    with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        yield from pool.map(work, blocks)
