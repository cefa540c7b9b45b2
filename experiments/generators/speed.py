"""Processor seconds to rank generators: python speed.py GENERATORS EVENTS COLUMNS

The training sample and the data are as large as each generator. Of every five, one is true and the rest are too wide.
"""

import resource
import sys
import time

import numpy as np
import sources

from uqgof import compare_generators

count, n, dimension = (int(float(each)) for each in sys.argv[1:])
train, data, *fresh = np.split(sources.chain(np.random.default_rng(0), (count + 2) * n, dimension), count + 2)
generators = {f"g{k}": each * (1 + 0.005 * (k % 5)) for k, each in enumerate(fresh)}
start = time.process_time()
ranking = compare_generators(generators, train, data)
print(f"{time.process_time() - start:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB in all")
print(ranking)
