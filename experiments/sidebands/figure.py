"""Runs the tutorial on sidebands in the current folder, and draws its figure. python -m sidebands.figure"""

import io
import re
from pathlib import Path

import numpy as np
from matplotlib.image import imread, imsave

from uqgof.sidebands import plots

DOCS = Path(__file__).parents[2] / "docs"

if __name__ == "__main__":
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "tutorials/sidebands.md").read_text(), re.DOTALL)), names)
    result, images = names["result"], []
    spectra = (plots.spectrum(result.histograms[0], result.window, result.mass, is_cut) for is_cut in (False, True))
    for figure in (plots.significance(result), *spectra):
        figure.savefig(file := io.BytesIO(), dpi=110)
        images.append(imread(io.BytesIO(file.getvalue())))
    imsave(DOCS / "figures/sidebands.png", np.hstack(images))
