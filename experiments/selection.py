"""The time and memory that selecting 1% of a wide file takes, beside the format's library alone.

python experiments/selection.py FOLDER [FORMAT ...]

It writes 2 GB into the folder for each format, unless the file is there. Each reading runs in a process of its own.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import h5py
import numpy as np
import pandas as pd
import uproot

from uqgof import read_events

N_ROWS, N_TEXT_ROWS, BLOCK, REPEATS = 10**7, 10**6, 250_000, 5
SELECT = "n_jets >= 2 and abs(eta) < 2.4 and pt > 90"
WANTED, NEEDED = ["pt", "x0"], ["n_jets", "eta", "pt", "x0"]
FORMATS = ["tree.root", "rntuple.root", "columns.h5", "records.h5", "a.parquet", "a.csv"]


def blocks(n_rows):
    rng = np.random.default_rng(0)
    for _ in range(n_rows // BLOCK):
        cut = {"n_jets": rng.poisson(1, BLOCK).astype("i4"), "eta": 2 * rng.standard_normal(BLOCK, "f4")}
        cut["pt"] = 30 * rng.standard_exponential(BLOCK, "f4")
        yield cut | {f"x{i}": rng.random(BLOCK, "f4") for i in range(47)}


def write(path):
    parts = blocks(N_TEXT_ROWS if path.suffix == ".csv" else N_ROWS)
    first = next(parts)
    if path.suffix == ".root":
        with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
            tree = (file.mktree if path.stem == "tree" else file.mkrntuple)("events", first)
            for part in parts:
                tree.extend(part)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            for number, part in enumerate([first, *parts]):
                arrays = part if path.stem == "columns" else {"events": pd.DataFrame(part).to_records(index=False)}
                for name, values in arrays.items():
                    file.require_dataset(name, (N_ROWS,), values.dtype)[number * BLOCK : (number + 1) * BLOCK] = values
    else:
        frame = duckdb.from_df(pd.concat(map(pd.DataFrame, [first, *parts])))
        (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(str(path))


def cut(arrays):
    rows = (arrays["n_jets"] >= 2) & (abs(arrays["eta"]) < 2.4) & (arrays["pt"] > 90)
    return pd.DataFrame({name: np.asarray(arrays[name][rows]) for name in WANTED})


def library(path):
    """It reads the four columns that are needed, and NumPy cuts them."""
    if path.suffix == ".root":
        with uproot.open(path) as file:
            return cut(file["events"].arrays(NEEDED, library="np"))
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return cut(file["events"].fields(NEEDED)[:] if "events" in file else {n: file[n][:] for n in NEEDED})
    return cut(duckdb.connect().execute(f"SELECT {', '.join(NEEDED)} FROM '{path}'").fetchnumpy())


def query(path):
    """DuckDB cuts while it reads. That gives no cut flow."""
    return duckdb.connect().execute(f"SELECT {', '.join(WANTED)} FROM '{path}' WHERE {SELECT}").df()


def ours(path):
    return read_events(path, WANTED, select=SELECT)


def measure(reader, path):
    """The least CPU time of some readings, so without imports and with the file in the system's cache."""
    times = []
    for _ in range(2 if path.suffix == ".csv" else REPEATS):
        start = time.process_time()
        n_rows = len(reader(path))
        times.append(time.process_time() - start)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{path.name:14}{reader.__name__:9}{min(times):6.2f} s{memory:7.0f} MB{n_rows:9,} rows")


if __name__ == "__main__":
    if sys.argv[1] in ("library", "query", "ours"):
        measure(globals()[sys.argv[1]], Path(sys.argv[2]))
    elif sys.argv[1] == "write":  # apart, since a child starts with its parent's peak of memory
        write(Path(sys.argv[2]))
    else:
        for path in (Path(sys.argv[1], name) for name in sys.argv[2:] or FORMATS):
            steps = ["write"] * (not path.exists()) + ["ours", "library"]
            for step in steps + ["query"] * (path.suffix in (".csv", ".parquet")):
                subprocess.run([sys.executable, __file__, step, path], check=True)
