"""False alarms and power of 32 flows on the 2-D example, with default settings.

python -m experiments.model_test.flows
"""

import uqgof
from uqgof.datasets import bump, toy2d

if __name__ == "__main__":
    sizes = {"n_train": 20_000, "n_test": [4000, 20_000], "n_fits": 10, "n_datasets": 6}
    print(uqgof.power(toy2d, bump, uqgof.FlowEnsemble(), shares=0.01, **sizes))
