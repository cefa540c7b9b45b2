"""Cut the built-in sample, uqgof/data/jets.npz, from the first rows of the Parquet files.

Usage: python cut_sample.py PARQUET_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import uqgof
from uqgof.data.jets import CLASSES, FEATURES, FILE, LEVELS

SIZES = dict.fromkeys(CLASSES, 7000) | {"qcd": 100_000}

if __name__ == "__main__":
    tables = {name: uqgof.read_events(Path(sys.argv[1], f"{name}.parquet"), FEATURES) for name in CLASSES}
    jets = {name: table.to_numpy()[: SIZES[name]] for name, table in tables.items()}
    pooled = np.concatenate(list(jets.values()))
    low, step = pooled.min(0), np.ptp(pooled, axis=0) / LEVELS
    cells = {name: ((each - low) / step).clip(max=LEVELS - 1).astype(int).T for name, each in jets.items()}
    planes = {name: np.ascontiguousarray(np.divmod(each, 256), np.uint8) for name, each in cells.items()}
    np.savez_compressed(FILE, low=low, step=step, **planes)  # the high bytes compress well when they lie together
