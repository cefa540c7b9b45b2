"""The paper's studies of Gaussian mixtures, each as one `uqgof` command that writes to outputs/SIZE/STUDY.

python experiments/paper.py STUDY [laptop|paper] [key=value ...]
"""

import subprocess
import sys

TOY = "closure experiment=toy2d"
STUDIES = {  # the command, and what makes it fit a laptop
    "gaussian": ("closure experiment=normal -m n_train=1000,10000,100000", ""),
    "marginals": ("marginals preset=paper n_demo=100000", None),  # it does at the paper's size
    "ladder": (f"{TOY} -m model.n_components=16,32,64,128", "n_test=[1000,20000,200000]"),
    "nulls": (f"{TOY} n_test=[100000]", "n_datasets=5"),
    "lambda_max": (f"{TOY} calibrations=[gaussian,bootstrap] -m test.lambda_max=0.001,0.008,0.064", "n_test=[200000]"),
    "narrow": (f"{TOY} test.kernels.width=0.1 -m model.n_components=16,32", "n_test=[10000,100000]"),
}
PAPER_SIZE = "n_fits=20 n_datasets=100 pooled=false test.n_toys=250 n_refits=100"

if __name__ == "__main__":
    study, *overrides = sys.argv[1:] or [""]
    if study not in STUDIES:
        sys.exit(f"{__doc__}\nStudies: {', '.join(STUDIES)}")
    size = overrides.pop(0) if overrides[:1] in (["laptop"], ["paper"]) else "laptop"
    command, small = STUDIES[study]
    sizes = "" if small is None else small if size == "laptop" else PAPER_SIZE
    arguments = f"{command} {sizes} output=outputs/{size}/{study}".split()
    sys.exit(subprocess.call([sys.executable, "-m", "uqgof", *arguments, *overrides]))
