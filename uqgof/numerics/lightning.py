"""Lightning's trainer as a library needs it: silent, on one device, and resumed from one file."""

import logging
import os
import signal
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]

from uqgof.errors import InputError
from uqgof.storage.atomic import whole_file

LOGGERS = ("pytorch_lightning", "lightning_fabric", "lightning.pytorch.utilities.rank_zero")


class SaveEachEpoch(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        with whole_file(self.path) as draft:
            trainer.save_checkpoint(draft, weights_only=False)


def run(module: LightningModule, batches: Iterable[int], epochs: int, device: torch.device, file: Path | None) -> None:
    gpu = torch.cuda.device(device.index if device.type == "cuda" else -1)
    with _unobtrusive(), gpu, TemporaryDirectory() as empty:
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # or it would take the tasks of a SLURM job for its own
            default_root_dir=empty,  # under SLURM it would resume from any checkpoint that it found there
            max_epochs=epochs,
            callbacks=[SaveEachEpoch(file)] if file else [],
            logger=False,
            enable_checkpointing=file is not None,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, batches, ckpt_path=_resumable(file), weights_only=True)
        except SystemExit as stop:  # Lightning's answer to both signals; the caller should get them as they came
            if trainer.received_sigterm:
                signal.raise_signal(signal.SIGTERM)
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise stop.__context__ from None
            raise


def _resumable(file: Path | None) -> Path | None:
    if file is None or not file.exists():
        return None
    try:
        torch.load(file, "cpu", weights_only=True, mmap=True)
    except Exception as error:  # unpickling can fail in any way
        raise InputError(f"the checkpoint {file} is damaged; delete it to train afresh") from error
    return file


@contextmanager
def _unobtrusive() -> Iterator[None]:
    """No banners and no advice, and the environment left as it was."""
    levels, environment = {name: logging.getLogger(name).level for name in LOGGERS}, set(os.environ)
    try:
        for name in LOGGERS:
            logging.getLogger(name).setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
        for name in set(os.environ) - environment:
            del os.environ[name]
