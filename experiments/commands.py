"""The whole commands of this checkout and of another, such as 0.3.0's, side by side by wall time.

python experiments/commands.py [small] [report] [toy] [signal] [quiet] [--old FOLDER] [--repeats 3]
python experiments/commands.py large --events 2e4 1e7  (this checkout's `validate` alone, with its memory)

The jets are read from the folder that UQGOF_TEST_DATA names. Each time is the least of its repeats. The other checkout
runs each long command once, between those.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sample_test.cases import FOUR, table

HERE = Path(__file__).resolve().parents[1]
PARTS = ("small", "report", "toy", "signal", "quiet")
LONG = {"toy": "", "signal": "train=train.csv data=signal.csv", "quiet": "train=train.csv data=quiet.csv"}
SMALL = ("fit train=a.csv model.n_components=2", "sample model_file=model/model.safetensors", "tension data=sets.csv")
# The first save also finds the regions and scores, and imports matplotlib.
REPORT = """
import time, pandas, uqgof
train, data = (pandas.read_csv(f"{name}.csv") for name in ("train", "signal"))
report = uqgof.validate(train, data, uqgof.GaussianMixture(16), calibration="asymptotic", n_jobs=1)
for _ in range(3):
    start = time.perf_counter()
    report.save(f"report{time.time_ns()}")
    print(time.perf_counter() - start)
"""
LARGE = """
import resource, sys, time, numpy as np
from uqgof import validate
rng, samples = np.random.default_rng(0), [np.empty((int(float(n)), 4)) for n in sys.argv[1:]]
for x in (part for sample in samples for part in np.array_split(sample, 100)):
    x[:] = rng.normal(size=x.shape)
    x[:, 1] += 0.3 * x[:, 0] ** 2
    x[:, 2] = np.exp(0.4 * x[:, 2])
    x[:, 3] += x[:, 0] + 2 * (rng.random(len(x)) < 0.3)
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
validate(*samples, n_jobs=1).save("large")
beyond = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e9
print(f"{time.process_time() - start:.0f} s of the processor, {beyond:.2f} GB beyond the data")
"""


def write_files(folder):
    """20,000 jets in each of the large files, of which 1% are top jets in one; 500 in each of the small."""
    qcd, top = (table(f"jets/{kind}.parquet")[FOUR].sample(frac=1, random_state=0) for kind in ("qcd", "top"))
    files = {"train": qcd[:20_000], "quiet": qcd[20_000:40_000], "a": qcd[:500], "b": qcd[500:1000]}
    files["signal"] = pd.concat([qcd[20_200:40_000], top[:200]])
    values = np.random.default_rng(0).normal(size=10) + np.repeat([0, 2], 5)
    files["sets"] = pd.DataFrame({"value": values, "error": 1.0})
    for name, events in files.items():
        events.to_csv(folder / f"{name}.csv", index=False)


def python(checkout, folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment, text=True)


def seconds(checkout, folder, command):
    """Of the clock, and of the processor."""
    before = os.times()
    python(checkout, folder, "-m", "uqgof", *command.split(), f"output=run{time.time_ns()}")
    after = os.times()
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def side_by_side(folder, command, repeats, old, old_repeats):
    new, other = [], []
    for turn in range(repeats):
        new.append(seconds(HERE, folder, command))
        if old and turn < old_repeats:
            other.append(seconds(old, folder, command))
    line = "{}: {:.1f} s ({:.1f} of the processor)".format(command, *min(new))
    if other:
        line += "; the other {:.1f} s ({:.1f}); ratio {:.1f}".format(*min(other), min(other)[0] / min(new)[0])
    print(line, flush=True)


def main(parts, old, repeats, events, folder):
    checkouts = [HERE, *filter(None, [old])]
    for checkout in checkouts:
        compileall.compile_dir(checkout / "uqgof", quiet=1)  # as an installation does
    if "large" in parts:
        print(python(HERE, folder, "-c", LARGE, *events), end="")
        return
    write_files(folder)
    if "small" in parts:
        python(checkouts[-1], folder, "-m", "uqgof", *SMALL[0].split(), "output=model")
        for command in SMALL:
            side_by_side(folder, command, repeats, old, repeats)
        side_by_side(folder, "compare train=a.csv data=b.csv", repeats, None, 0)
    for checkout in checkouts if "report" in parts else ():
        first, *later = map(float, python(checkout, folder, "-c", REPORT).split())
        print(f"A report of {checkout} is saved in {first:.1f} s, and drawn again in {min(later):.1f} s", flush=True)
    for part in filter(parts.__contains__, LONG):
        side_by_side(folder, f"validate {LONG[part]}", repeats, old, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--old", type=lambda path: Path(path).resolve(), help="the folder of the other checkout")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--events", nargs=2, default=["2e4", "1e6"], help="in the training sample and the data")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.parts, options.old, options.repeats, options.events, Path(scratch))
