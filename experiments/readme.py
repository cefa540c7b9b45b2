"""The example of the README, and its picture: the map of anomaly scores from `report.html`.

python experiments/readme.py
"""

from pathlib import Path

import numpy as np
from PIL import Image

import uqgof
from uqgof.datasets import bump, toy2d
from uqgof.validation import plots

PICTURE = Path(__file__).parents[1] / "docs/figures/readme.png"

if __name__ == "__main__":
    report = uqgof.validate(toy2d(10_000, seed=1), np.vstack([toy2d(9_900, seed=2), bump(100, seed=3)]))
    print(report)
    (figure,) = plots.scores(report)
    figure.savefig(PICTURE, dpi=110)
    Image.open(PICTURE).convert("RGB").quantize().save(PICTURE)  # a palette makes the file far smaller
