"""Bands and parameter ellipses of a fit to data sets in tension."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqgof.errors import InputError
from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.global_fit.recommended.posterior import ONE_SIGMA
from uqgof.global_fit.summary import with_error
from uqgof.global_fit.tension import TensionReport
from uqgof.report.figures import AS_TEXT, GUIDE, shared_legend, styled

RECOMMENDED, MIXTURE, LEAST_SQUARES = "#009E73", "#D55E00", "#0072B2"
FILLS: dict[str, dict[str, Any]] = {
    "recommended": {"color": RECOMMENDED, "alpha": 0.4, "linewidth": 0},
    "mixture": {"color": MIXTURE, "alpha": 0.35, "linewidth": 0},
    "least squares": {"color": LEAST_SQUARES, "alpha": 0.35, "linewidth": 0},
}
OUTLINES: dict[str, dict[str, Any]] = {
    "tolerance T² = 37": {"color": "#555555", "linestyle": "--"},
    "dynamic tolerance": {"color": "#E69F00", "linestyle": "-."},
    "two-tier tolerance": {"color": "#AA3377", "linestyle": (0, (1.5, 1))},
    "PDG scale factor": {"color": LEAST_SQUARES, "linestyle": "--"},
}
SET_COLORS = ("black", "#E69F00", "#56B4E9", "#009E73", "#CC79A7")
SET_LOOKS: list[dict[str, Any]] = [{"color": c, "marker": m} for c, m in zip(SET_COLORS, "os^Dv", strict=True)]
CURVE_POINTS = 211
MOST_ROWS = 60
CLOUD = 400


def bands(report: TensionReport) -> Figure:
    """The data and the components; below, they and each method's band relative to least squares."""
    fit, points, likelihood = report.fit, report.fit.points, report.fit.fits.likelihood
    if report.is_average and len(points.y) <= MOST_ROWS:
        return _forest(report)
    on_axis = points.x.ndim == 1 and points.sets[0].has_x
    at_points = points.x.cpu().numpy() if on_axis else np.arange(1.0, len(points.y) + 1)
    logarithmic = on_axis and 0 < 100 * at_points.min() < at_points.max()
    along, curve = _curve(fit, at_points, on_axis, logarithmic)
    curves = np.array([_numbers(curve(theta)) for theta in fit.components])
    center = report.spreads["least squares"].band(curve).value
    fitted = _numbers(likelihood.theory_at(fit.fits[1].thetas[0]))
    as_ratio = bool((center * center[0] > 0).all())

    def relative(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return values / reference if as_ratio else values - reference

    y, errors = _numbers(points.y), _numbers(points.errors)
    relative_y, relative_curves = relative(y, fitted), relative(curves, center)
    groups = [(f"data: {name}", span) for name, span in zip(points.names, points.spans, strict=True)]
    groups = groups if len(groups) <= len(SET_LOOKS) else [("data", slice(None))]
    with styled(6.4, 7.2) as figure:
        top, middle, bottom = figure.subplots(3, sharex=True)
        for axes, values, bars in (top, y, errors), (middle, relative_y, errors / abs(fitted) if as_ratio else errors):
            for (name, span), look in zip(groups, SET_LOOKS, strict=False):
                axes.errorbar(at_points[span], values[span], bars[span], ls="", ms=2.5, lw=0.6, label=name, **look)
        top.plot(along, curves.T, color=MIXTURE, linewidth=0.9, zorder=3)[0].set_label("components")
        middle.plot(along, relative_curves.T, color=MIXTURE, linewidth=0.9, zorder=3)
        for method in filter((FILLS | OUTLINES).get, report.spreads):
            band = report.spreads[method].band(curve)
            edges = relative(band.value + np.outer([-1, 1], band.error), center)
            if method in FILLS:
                bottom.fill_between(along, edges[0], edges[1], label=method, **FILLS[method])
            else:
                bottom.plot(along, edges.T, linewidth=0.9, **OUTLINES[method])[0].set_label(method)
        for axes in (middle, bottom):
            axes.axhline(float(as_ratio), **GUIDE)
            axes.set_ylabel("Ratio to least squares" if as_ratio else "Minus least squares")
        reach = 2.5 * np.quantile(abs(relative_y - as_ratio), 0.5)  # the loosest points may leave the panel
        reach = max(reach, 1.2 * np.quantile(abs(relative_curves - as_ratio), 0.95), 1e-12)
        middle.set_ylim(as_ratio - reach, as_ratio + reach)
        top.set(ylabel="Value", xscale="log" if logarithmic else "linear")
        bottom.set_xlabel("$x$" if on_axis else "Point")
        shared_legend(figure, 4)
    return figure


def _curve(
    fit: LikelihoodMixture, at_points: np.ndarray, on_axis: bool, logarithmic: bool
) -> tuple[np.ndarray, Callable[[torch.Tensor], Any]]:
    """Where to draw the theory, and its values there as a function of θ: between the points, if it has any."""
    theory, x = fit.fits.likelihood.theory, fit.points.x
    if on_axis and (at_points % 1).any():  # whole numbers may be indices
        along = (np.geomspace if logarithmic else np.linspace)(at_points.min(), at_points.max(), CURVE_POINTS)
        with suppress(IndexError, RuntimeError, ValueError):  # a theory may be tied to the fitted points
            if fit.predict(along).value.shape == along.shape:
                return along, partial(theory, torch.from_numpy(along).to(x))
    chosen = at_points.argsort()[:: max(1, len(at_points) // (5 * CURVE_POINTS))].copy()
    return at_points[chosen], lambda theta: theory(x, theta)[torch.from_numpy(chosen)]


def _numbers(values: Any) -> np.ndarray:
    return torch.as_tensor(values, device="cpu").numpy(force=True)


def _forest(report: TensionReport) -> Figure:
    """A row for each measurement and, below them, for each method, over the recommended intervals."""
    points, found, sides = report.fit.points, report.recommendation, report.fit.sides("point")
    shared = points.source_moves(points.y).norm(dim=0)
    y, down, up = map(_numbers, (points.y, points.error_down.hypot(shared), points.error_up.hypot(shared)))
    names = sides["point"] if len(points.sets) == 1 else sides["set"] + ": " + sides["point"]
    units = np.arange(len(y)) if len(found.names) == len(y) else _numbers(points.set_of_point)
    groups = {f"camp {number}": camp.units for number, camp in enumerate(found.camps, 1)} or {
        "measurement": np.setdiff1d(units, found.outliers).tolist(),
        "outlier": found.outliers,
    }
    methods = {"recommended": RECOMMENDED, "least squares": LEAST_SQUARES, "PDG scale factor": LEAST_SQUARES}
    methods["mixture"] = MIXTURE
    estimates = [report.spreads[method].band(lambda theta: theta[0]) for method in methods]
    below = len(y) + 0.5 + np.arange(len(methods))
    with styled(6.8, 1.2 + 0.22 * (len(y) + len(methods))) as figure:
        axes = figure.subplots()
        for level, alpha in ((ONE_SIGMA, 0.25), (0.95, 0.12)):
            label = f"recommended, {level:.0%}"
            axes.axvspan(*report.interval(level), color=RECOMMENDED, alpha=alpha, lw=0, label=label)
        for (label, members), look in zip(groups.items(), SET_LOOKS, strict=False):
            if len(rows := np.flatnonzero(np.isin(units, members))):
                axes.errorbar(y[rows], rows, xerr=[down[rows], up[rows]], ls="", lw=1, label=label, **look)
        for row, estimate, color in zip(below, estimates, methods.values(), strict=True):
            axes.errorbar(estimate.value, row, xerr=estimate.error, color=color, marker="D", lw=1.5)
        axes.axhline(len(y) - 0.25, **GUIDE)
        shown = [name[:40] for name in names] + [name.replace("least squares", "weighted mean") for name in methods]
        numbers = [*map(with_error, y, up, down), *(with_error(each.value, each.error) for each in estimates)]
        for side, labels in ((axes, shown), (axes.secondary_yaxis("right"), numbers)):
            side.set_yticks([*range(len(y)), *below], labels, **AS_TEXT)
        axes.set_ylim(below[-1] + 0.7, -0.7)
        axes.locator_params(axis="x", nbins=5)
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.set_xlabel(report.fit.layout.names[0], **AS_TEXT)
        shared_legend(figure, 4)
    return figure


def ellipses(report: TensionReport, pair: tuple[str, str] | None = None) -> Figure:
    """One-sigma ellipses of two parameters, by default those in which the components differ most."""
    fit, layout = report.fit, report.fit.layout
    if pair is None:
        widening = (fit.covariance.diagonal() / report.spreads["least squares"].covariance.diagonal())[layout.free]
        chosen = [layout.free[index] for index in sorted(widening.argsort(descending=True)[:2].tolist())]
    elif len(set(pair) & set(layout.free_names)) == 2:
        chosen = [layout.names.index(name) for name in pair]
    else:
        raise InputError(f"choose two of the free parameters {', '.join(layout.free_names)}")
    with styled(5.2, 4.4 if len(chosen) == 2 else 3.0) as figure:
        axes = figure.subplots()
        (_plane if len(chosen) == 2 else _line)(axes, report, chosen)
        for axis, index in zip((axes.xaxis, axes.yaxis), chosen, strict=False):
            axis.set_label_text(layout.names[index], **AS_TEXT)
        axes.ticklabel_format(useOffset=False)
        shared_legend(figure, 3)
    return figure


def _plane(axes: Axes, report: TensionReport, chosen: list[int]) -> None:
    fit, outline = report.fit, partial(_ellipse, chosen)
    axes.plot(*_numbers(fit.sample(CLOUD, seed=0))[:, chosen].T, ".", color="#999999", ms=1.5, label="mixture replicas")
    for method, spread in report.spreads.items():
        if method in OUTLINES:
            axes.plot(*outline(spread.mean, spread.covariance), linewidth=0.9, label=method, **OUTLINES[method])
        elif method in FILLS:
            axes.fill(*outline(spread.mean, spread.covariance), label=method, **FILLS[method])
    for center, covariance in zip(fit.components, fit.component_covariances, strict=True):
        axes.plot(*outline(center, covariance), color=MIXTURE, linewidth=1, label="components")


def _ellipse(chosen: list[int], center: torch.Tensor, covariance: torch.Tensor) -> np.ndarray:
    block, angles = _numbers(covariance)[np.ix_(chosen, chosen)], np.linspace(0, 2 * np.pi, 200)
    errors = np.sqrt(block.diagonal())
    phase = np.arccos(np.clip(block[0, 1] / max(errors.prod(), 1e-300), -1, 1))
    return _numbers(center)[chosen, None] + errors[:, None] * np.cos([angles, angles + phase])


def _line(axes: Axes, report: TensionReport, chosen: list[int]) -> None:
    """The density of the only parameter."""
    fit, (index,) = report.fit, chosen
    widths = 4.5 * fit.component_covariances[:, index, index].sqrt()
    ends = (fit.components[:, index] - widths).min().item(), (fit.components[:, index] + widths).max().item()
    thetas = fit.mean.repeat(1000, 1)
    along = thetas[:, index] = torch.linspace(*ends, len(thetas), dtype=thetas.dtype, device=thetas.device)
    axes.fill_between(_numbers(along), _numbers(fit.log_prob(thetas).exp()), label="mixture", **FILLS["mixture"])
    looks = {"recommended": {"color": RECOMMENDED}, "least squares": {"color": LEAST_SQUARES}} | OUTLINES
    for method in ("recommended", "least squares", "PDG scale factor"):
        spread, look = report.spreads[method], looks[method]
        normal = torch.distributions.Normal(spread.mean[index], spread.covariance[index, index].sqrt())
        axes.plot(_numbers(along), _numbers(normal.log_prob(along).exp()), label=method, **look)
    axes.set(ylabel="Density", ylim=(0, None))
