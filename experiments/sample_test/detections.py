"""How often the sample test finds some cases of cases.py at their own strength, and names the changed columns first.

python experiments/sample_test/detections.py
"""

import zlib

import numpy as np
from cases import DIFFERENT

import uqgof

CASES = {  # the trials, the changed columns and further arguments
    "shift_1_of_20": (80, ("x20",), {}),
    "one_correlation": (60, ("x1", "x2"), {}),
    "resolution": (50, ("x1", "x2"), {}),
    "weighted_shift": (50, ("x2",), {}),
    "stuck_value": (20, None, {}),
    "exponential_tail": (200, None, {"expected": 2000}),
    "exponential_excess": (200, None, {"expected": 2000}),
}

if __name__ == "__main__":
    for case, (n, changed, arguments) in CASES.items():
        pairs = (DIFFERENT[case](np.random.default_rng([zlib.crc32(case.encode()), 1000 + each])) for each in range(n))
        comparisons = (uqgof.compare_samples(**pair, **arguments, min_pvalue=0.01) for pair in pairs)
        named = [each.ranking["columns"][0] for each in comparisons if each.pvalue <= 0.05]
        print(f"{case}: found {len(named)} of {n}", f"and named {named.count(changed)}" * bool(changed), flush=True)
