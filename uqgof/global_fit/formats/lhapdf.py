"""Replicas of a parton distribution as an LHAPDF 6 set."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqgof.data.events import EventsLike, as_numbers
from uqgof.data.sample import as_sample
from uqgof.errors import InputError, whole_number
from uqgof.global_fit.formats.strong_coupling import coupling_entries
from uqgof.storage.atomic import whole_file

PARTONS = (-5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 21)
USUAL_X = np.concatenate([np.geomspace(1e-6, 0.1, 80, endpoint=False), np.linspace(0.1, 1, 60)])
USUAL_Q = np.geomspace(1.3, 1e4, 30)
USUAL_INFO = {
    "SetDesc": "Replicas of a mixture-likelihood fit",
    "Authors": "unknown",
    "Reference": "none",
    "DataVersion": 1,
    "Particle": 2212,
    "ErrorType": "replicas",
}
MAX_REPLICAS = 9999  # a member's file has four digits
LEAST_KNOTS = 4  # for LHAPDF's cubic interpolation

Xfx = Callable[[int, Tensor, Tensor, Tensor], ArrayLike]


def write_lhapdf(
    folder: str | os.PathLike[str],
    xfx: Xfx,
    replicas: EventsLike,
    *,
    flavours: Sequence[int] = PARTONS,
    x: ArrayLike = USUAL_X,
    q: ArrayLike = USUAL_Q,
    info: Mapping[str, Any] | None = None,
) -> None:
    """Write a new folder whose name is the set's. Member 0 is the mean of the replicas.

    Args:
        xfx: x·f as a function of (PDG code, x, Q in GeV, θ). x and Q are tensors of one length.
        replicas: Shape (n, P), as from `LikelihoodMixture.replicas`.
        x, q: The grid's knots.
        info: Entries for the set's metadata, such as Authors, OrderQCD (0 is leading order) or AlphaS_MZ.
    """
    folder, thetas = Path(folder).expanduser(), as_sample(replicas, "the replicas").values.cpu()
    if folder.exists() or not re.fullmatch(r"[\w.+-]+", folder.name, re.ASCII):
        raise InputError(f"{folder} must be a new folder, named with letters, digits and _.+- alone")
    whole_number("the number of replicas", len(thetas), most=MAX_REPLICAS)
    codes = [whole_number("a flavour", code, -100, 100) or 21 for code in flavours]  # LHAPDF reads 0 as the gluon
    if not codes or len(set(codes)) < len(codes):
        raise InputError(f"the flavours must be distinct PDG codes, not {list(flavours)}")
    xs, qs = _knots(x, "x", 1), _knots(q, "q", np.inf)
    points, total = torch.cartesian_prod(xs, qs).T, np.zeros((len(xs) * len(qs), len(codes)))
    metadata = _metadata(info or {}, len(thetas) + 1, codes, xs, qs)
    axes = "\n".join(" ".join(map(repr, each)) for each in (xs.tolist(), qs.tolist(), codes))
    with whole_file(folder) as draft:
        draft.mkdir()
        for number, theta in enumerate(thetas, 1):
            values = np.column_stack([_values(xfx, code, points, theta, number) for code in flavours])
            total += values
            _write_member(draft, number, axes, values)
        _write_member(draft, 0, axes, total / len(thetas))
        (draft / f"{folder.name}.info").write_text(metadata)


def _metadata(info: Mapping[str, Any], n_members: int, codes: list[int], xs: Tensor, qs: Tensor) -> str:
    given = {key: np.asarray(value).tolist() for key, value in info.items()}
    of_files: dict[str, Any] = {"Format": "lhagrid1", "NumMembers": n_members, "Flavors": codes}
    for key, value in of_files.items():
        if set(np.ravel(given.get(key, value))) != set(np.ravel(value)):
            raise InputError(f"info gives {key} as {given[key]}, but the files will have {value}")
    ranges = {"XMin": xs[0].item(), "XMax": xs[-1].item(), "QMin": qs[0].item(), "QMax": qs[-1].item()}
    coupling = coupling_entries(given, n_flavours=6 if {6, -6} & set(codes) else 5)
    entries = {**USUAL_INFO, **of_files, **ranges, **coupling, **given}
    return yaml.safe_dump(entries, default_flow_style=None, width=2**30, sort_keys=False)


def _knots(given: ArrayLike, name: str, most: float) -> Tensor:
    knots = as_numbers(given, name).cpu()
    is_grid = knots.ndim == 1 and len(knots) >= LEAST_KNOTS
    if not (is_grid and knots[0] > 0 and knots.diff().min() > 0 and knots[-1] <= most):
        raise InputError(f"{name} must be at least {LEAST_KNOTS} rising knots above 0 and up to {most}")
    return knots


def _values(xfx: Xfx, code: int, points: Tensor, theta: Tensor, number: int) -> NDArray[np.float64]:
    x, q = points.clone()
    values = as_numbers(xfx(int(code), x, q, theta.clone()), "xfx").cpu().numpy()
    if values.shape not in ((), x.shape):
        raise InputError(f"xfx gave shape {values.shape} for {len(x):,} points of flavour {code}")
    values = np.broadcast_to(values, len(x))
    if len(invalid := np.flatnonzero(~np.isfinite(values))):
        at_x, at_q = points[:, invalid[0]].tolist()
        raise InputError(f"xfx is not finite for flavour {code} of replica {number}, at x = {at_x:g} and Q = {at_q:g}")
    return values


def _write_member(folder: Path, number: int, axes: str, values: NDArray[np.float64]) -> None:
    header = f"PdfType: {'replica' if number else 'central'}\nFormat: lhagrid1\n---\n{axes}"
    np.savetxt(folder / f"{folder.name}_{number:04}.dat", values, "%.9e", header=header, footer="---", comments="")
