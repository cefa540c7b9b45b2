"""Data sets in tension, to try the mixture likelihood on."""

from typing import Any, NamedTuple

import numpy as np
import torch

from uqgof.errors import InputError
from uqgof.global_fit.measurements import Measurements
from uqgof.global_fit.theories import toy_pdf

TRUTH_A = {"a0": 30.0, "a1": 0.5, "a2": 2.4, "a3": 4.3, "a4": 2.4, "a5": -3.0}
TRUTHS = {"A": TRUTH_A, "B": TRUTH_A | {"a4": 2.6, "a5": -2.8}, "C": TRUTH_A | {"a2": 1.4}}
CASES = {  # the truths, the scale of the errors, and the free parameters
    "case1": ("AB", 0.05, ("a4", "a5")),
    "case2": ("AB", 0.15, ("a4", "a5")),
    "case3": ("AC", 0.05, ("a2", "a4")),
    "case4": ("A", 0.05, ("a4", "a5")),
    "case5": ("A", 0.05, ("a4", "a5")),
}
# In MeV, with total errors, as listed by the Particle Data Group (2026 edition, CC BY 4.0).
W_MASSES = {
    "CMS 2026": (80360.2, 9.9),
    "ATLAS 2024": (80366.5, 15.9),
    "LHCb 2022": (80354.0, 31.8),
    "D0 2012": (80375.0, 22.8),
    "DELPHI 2008": (80336.0, 67.4),
    "OPAL 2006": (80415.0, 52.2),
    "L3 2006": (80270.0, 55.5),
    "ALEPH 2006": (80440.0, 50.8),
    "D0 2002": (80483.0, 84.0),
    "CDF 2022": (80433.5, 9.4),
}


class Example(NamedTuple):
    sets: list[Measurements]
    arguments: dict[str, Any]  # for LikelihoodMixture


def tension_example(name: str, seed: int | None = 0, noise: bool = True) -> Example:
    """The sets and the fit's arguments for "w_mass", or "case1" to "case5" of the mixture-likelihood paper (Table 3).

    Case 4 never has noise.
    """
    if name == "w_mass":
        masses, errors = zip(*W_MASSES.values(), strict=True)
        sets = [Measurements(None, masses, errors, name="W mass", labels=[*W_MASSES])]
        return Example(sets, {"start": {"mass [MeV]": 8e4}})
    if name not in list(CASES):
        raise InputError(f"there is no example {name!r}; choose from w_mass, {', '.join(CASES)}")
    truths, alpha, free = CASES[name]
    x, rng, sets = np.geomspace(1e-5, 0.9, 50), np.random.default_rng(seed), []
    for truth in truths:
        values = toy_pdf(torch.from_numpy(x), torch.from_numpy(np.array([*TRUTHS[truth].values()]))).numpy()
        errors = alpha / np.sqrt(values)
        sets.append(Measurements(x, rng.normal(values, errors * (noise and name != "case4")), errors, name=truth))
    start = TRUTH_A | {key: value for key, value in {"a2": 2.0, "a4": 2.5, "a5": -2.9}.items() if key in free}
    return Example(sets, {"theory": toy_pdf, "start": start, "fixed": [key for key in start if key not in free]})
