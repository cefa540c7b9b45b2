"""How the flows are built and trained."""

import math
from dataclasses import dataclass

from uqgof.errors import InputError, positive_number, whole_number

SCHEDULES = ("one_cycle", "cosine")
MOST = {"n_layers": 64, "n_blocks": 64, "width": 4096, "max_epochs": 10**6}
MOST_WEIGHTS = 5 * 10**8
MOST_BINS = 256  # a bin's number is counted in one byte


@dataclass
class Hyperparameters:
    n_layers: int
    n_bins: int
    n_blocks: int
    width: int
    dropout: float
    learning_rate: float
    schedule: str
    batch_size: int | None
    max_epochs: int
    patience: int

    def __post_init__(self) -> None:
        for name, most in MOST.items():
            setattr(self, name, whole_number(name, getattr(self, name), most=most))
        self.patience = whole_number("patience", self.patience)
        self.n_bins = whole_number("n_bins", self.n_bins, 2, MOST_BINS)
        self.dropout = 0.0 if self.dropout == 0 else positive_number("dropout", self.dropout, below=1)
        self.learning_rate = positive_number("learning_rate", self.learning_rate)
        if self.batch_size is not None:
            self.batch_size = whole_number("batch_size", self.batch_size)
        if self.schedule not in SCHEDULES:
            raise InputError(f"schedule must be one of {', '.join(SCHEDULES)}, not {self.schedule!r}")

    def refuse_oversized(self, n_members: int, dimension: int) -> None:
        per_layer = (2 * self.n_blocks * self.width + 3 * self.n_bins * dimension) * self.width
        if (size := n_members * self.n_layers * per_layer) > MOST_WEIGHTS:
            raise InputError(
                f"these flows would have {size:,} weights, and at most {MOST_WEIGHTS:,} can be trained; "
                "use fewer members, or a smaller width, n_layers or n_blocks"
            )

    def n_batches(self, n_events: int) -> int:
        """In one epoch. By default it grows as √N: a small sample then gets enough steps, and a large one is quick."""
        return math.ceil(n_events / (self.batch_size or 1.6 * math.sqrt(n_events)))
