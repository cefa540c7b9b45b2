"""CPU seconds of the search in five columns, beside CWoLa's scan of the same jets. python -m sidebands.speed"""

import time

import numpy as np
from sidebands.cases import drifting, jets
from sidebands.peers import cwola

import uqgof


def timed(label, function, *arguments):
    start = time.process_time()
    function(*arguments)
    print(f"{label}: {time.process_time() - start:.1f} s", flush=True)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    uqgof.search(drifting(rng, 1000), "mass")  # for the imports
    timed("100,000 jets", uqgof.search, events := jets(rng, 100_000), "mass")
    timed("CWoLa", cwola, events)
    for n in (10**5, 10**6):
        timed(f"{n:,} synthetic events", uqgof.search, drifting(rng, n), "mass")
