"""The paper's studies of Gaussian mixtures, each as one `uqgof` command.

python experiments/paper.py STUDY [laptop|paper] [key=value ...]
"""

import subprocess
import sys

TOY = "closure experiment=toy2d"
STUDIES = {
    "gaussian": "closure experiment=normal -m n_train=1000,10000,100000",
    "marginals": "marginals preset=paper n_demo=100000",
    "ladder": f"{TOY} -m model.n_components=16,32,64,128",
    "nulls": f"{TOY} n_test=[100000] n_datasets=5",
    "lambda_max": f"{TOY} n_test=[200000] calibrations=[gaussian,bootstrap] -m test.lambda_max=0.001,0.008,0.064",
    "narrow": f"{TOY} n_test=[1000,10000,100000] test.kernels.width=0.1 -m model.n_components=16,32",
}
PAPER_SIZE = "n_fits=20 n_datasets=100 pooled=false test.n_toys=250 n_refits=100"

if __name__ == "__main__":
    study, *overrides = sys.argv[1:] or [""]
    if study not in STUDIES:
        sys.exit(f"{__doc__}\nStudies: {', '.join(STUDIES)}")
    size = overrides.pop(0) if overrides[:1] in (["laptop"], ["paper"]) else "laptop"
    command = STUDIES[study].split()
    if size == "paper" and command[0] == "closure":  # the marginals are cheap at the paper's size
        command += PAPER_SIZE.split()
    sys.exit(subprocess.call([sys.executable, "-m", "uqgof", *command, f"output=outputs/{size}/{study}", *overrides]))
