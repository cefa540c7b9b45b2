"""The built-in jets. `experiments/jet_sample/` holds their recipe."""

from pathlib import Path

import numpy as np
import pandas as pd

from uqgof.errors import InputError, whole_number

CLASSES = ("qcd", "w", "z", "higgs", "top")
FEATURES = ("log_mass", "tau21", "tau32", "ptd", "charged_frac", "log_mult", "log_kt12", "log_kt23")
FILE = Path(__file__).with_suffix(".npz")
LEVELS = 2**16  # to which each feature is stored
GOLDEN_RATIO = (1 + 5**0.5) / 2


def jets(name: str = "qcd", n: int | None = None) -> pd.DataFrame:
    """Eight features of large-radius jets, simulated with Pythia 8 as a stand-in for JetClass, in random order.

    Args:
        name: "qcd" (100,000 jets), or "w", "z", "higgs" or "top" (7,000 each).
        n: Only the first n.
    """
    if name not in CLASSES:
        raise InputError(f"the jets' class must be one of {', '.join(CLASSES)}, not {name!r}")
    with np.load(FILE) as file:
        (high_bytes, low_bytes), low, step = file[name], file["low"], file["step"]
    cells = (256.0 * high_bytes + low_bytes).T
    cells = cells if n is None else cells[: whole_number("n", n, most=len(cells))]
    # Spread evenly within its cell, a value has no ties. A formula, unlike a random stream, never changes.
    within = ((np.arange(cells.size) + CLASSES.index(name) / 5) * GOLDEN_RATIO % 1).reshape(cells.shape)
    return pd.DataFrame(low + step * (cells + within), columns=list(FEATURES))
