"""The search's global false alarms, on samples without a signal.

python -m sidebands.false_alarms --events 25000 --trials 60 shapes scales drifting
"""

import argparse
import zlib
from functools import partial

import numpy as np
from sidebands.cases import BROKEN, COLUMNS, SMOOTH, jets

import uqgof

CASES = {name: partial(jets, columns=name) for name in COLUMNS} | SMOOTH | BROKEN

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES])
    parser.add_argument("--events", type=int, default=25_000)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    for name in options.cases:
        rng, found = np.random.default_rng([options.seed, zlib.crc32(name.encode())]), []
        for trial in range(options.trials):
            events = CASES[name](rng, options.events)
            result = uqgof.search(events, "mass", data_weight="weight" if "weight" in events else None, seed=trial)
            found.append((result.pvalue, result.significance, bool(result.rough_ranges)))
        p, z, is_rough = np.transpose(found)
        print(
            f"{name}: {(p <= 0.05).sum()} of {len(p)} at 5%, median p {np.median(p):.2f}, largest Z {z.max():.1f}, "
            f"{is_rough.sum():.0f} not smooth",
            flush=True,
        )
