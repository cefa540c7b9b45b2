"""Processor seconds of the sample test on one core, and the memory that the whole run adds to its data.

python experiments/sample_test/speed.py N COLUMNS [SHIFT]

Both samples have N normal events, and the data's first column is moved by SHIFT standard errors.
"""

import resource
import sys
import time

import numpy as np
import torch

import uqgof

if __name__ == "__main__":
    n, dimension, shift = (*map(int, sys.argv[1:3]), float(sys.argv[3]) if sys.argv[3:] else 0)
    torch.set_num_threads(1)
    train, data = np.random.default_rng(0).normal(size=(2, n, dimension))
    data[:, 0] += train[:, 0].mean() - data[:, 0].mean() + shift * (2 / n) ** 0.5
    uqgof.compare_samples(train[:50, :2], data[:50, :2])  # loads the code
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    z = uqgof.compare_samples(train, data).evidence.significance
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024
    print(f"Z = {z:.1f}, {time.process_time() - start:.2f} s, {megabytes} MB")
