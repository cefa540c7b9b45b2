"""What a fit to data sets in tension says, in sentences and small tables, for the terminal and the page alike."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.global_fit.recommended.leave_out import LEVEL
from uqgof.global_fit.recommended.posterior import LEAST_FOR_AN_OUTLIER
from uqgof.report import terminal

if TYPE_CHECKING:
    from uqgof.global_fit.tension import TensionReport

MOST_PARAMETERS_ON_A_TERMINAL = 4
MOST_ROWS_ON_A_TERMINAL = 5
STRONG_PULL = 3.0


def with_error(value: float, error: float, error_down: float | None = None) -> str:
    """Rounded to three digits of the error."""
    if not 0 < error < math.inf:
        return f"{value:.6g}"
    shown, up, down = _rounded(error, value, error, error if error_down is None else error_down)
    return f"{shown} ± {up}" if up == down else f"{shown} +{up} −{down}"


def _rounded(error: float, *values: float) -> list[str]:
    """To the third digit of an error."""
    digits = 2 - math.floor(math.log10(error))
    if -3 <= digits <= 8:
        return [f"{value:.{max(digits, 0)}f}" for value in values]
    return [f"{value:.{max(0, digits + math.floor(math.log10(abs(value) or error)))}e}" for value in values]


def reason(report: "TensionReport") -> str:
    found, n = report.recommendation, len(report.recommendation.names)
    units, scatters = _units(report), found.posterior.excess_probability > 0.5
    if n == 1 or not found.disagreement.degrees_of_freedom.any():
        widened = ", but the fit is poor, so the error is widened" if scatters else ""
        return f"No {units.removesuffix('s')} can be checked against another{widened}."
    if found.camps:
        return f"The {units} fall into two camps. The data cannot say which is right, so the interval spans both."
    if n < LEAST_FOR_AN_OUTLIER:
        caveat = f"With fewer than five {units} an outlier cannot be identified"
        if scatters or found.disagreement.pvalues.min() <= LEVEL:
            finding = "The sets disagree or fit poorly" if units == "sets" else "The measurements disagree"
            return f"{finding}. {caveat}, so the error is widened to cover the disagreement."
        return f"The {units} agree within their errors. {caveat}."
    scatter = "scatter by more than their errors, so the error is widened"
    if found.rivals and not scatters:
        pairs = "; ".join(f"{found.names[unit]} and {found.names[rival]}" for unit, rival in found.rivals.items())
        others = f" Counted for less: {terminal.listed_briefly(report.outliers)}." if report.outliers else ""
        return f"{pairs} disagree, and the others cannot say which is right, so the error allows for either.{others}"
    if outliers := report.outliers:
        verbs = ("disagrees", "counts") if len(outliers) == 1 else ("disagree", "count")
        rest = scatter if scatters else "agree within their errors"
        names = terminal.listed_briefly(outliers)
        return f"{names} {verbs[0]} with the rest, and {verbs[1]} for less. The other {units} {rest}."
    far = terminal.listed_briefly([found.names[unit] for unit in found.disagreement.set_aside])
    if scatters:
        return f"The {units} {scatter}. None is a clear outlier" + (f"; the farthest off: {far}." if far else ".")
    if far:
        return f"The {units} mostly agree, and the error allows for those that are off but no clear outliers: {far}."
    return f"The {units} agree within their errors, so the result is close to least squares."


def _units(report: "TensionReport") -> str:
    return "sets" if len(report.recommendation.names) < report.n_points else "measurements"


def _answer(report: "TensionReport") -> terminal.Rows:
    layout, rows = report.fit.layout, terminal.Rows()
    columns = np.reshape([report.value, report.error, *report.interval(0.95)], (4, -1))
    for index in layout.free[:MOST_PARAMETERS_ON_A_TERMINAL]:
        value, error, *ends = columns[:, index]
        text = f"{layout.names[index]} = {with_error(value, error)} (95%: {' to '.join(_rounded(error, *ends))})"
        rows.append(("" if rows else "Result", text))
    rows.append(("Meaning", report.reason))
    for number, camp in enumerate(report.camps, 1):
        rows.append((f"Camp {number}", f"{with_error(camp.value, camp.error)}: {terminal.listed_briefly(camp.names)}"))
    return rows


def sentences(report: "TensionReport") -> terminal.Rows:
    fit, least_squares, sets = report.fit, report.least_squares, report.fit.points.sets
    agreement = f"χ² = {least_squares.chi2:.1f} for {least_squares.degrees_of_freedom} degrees of freedom"
    rows = [*_answer(report), ("Data", f"{report.n_points:,} points in {len(sets)} set(s), mixed by {fit.mixing}")]
    rows += [("Read", source) for source in dict.fromkeys(each.source for each in sets) if source]
    rows += [("Agreement", f"least squares gives {agreement}"), ("Mixture", _conclusion(fit, report.misfit is None))]
    if fit.n_components > 1:
        rows += [(f"Component {k}", f"weight {w:.2f}: {_supporters(fit, k)}") for k, w in enumerate(fit.weights, 1)]
    if mean := report.weighted_mean:
        rows.append(("Weighted", f"mean {with_error(mean.value, mean.error)}, with the errors as stated"))
    if pdg := report.pdg:
        average = with_error(pdg.value, pdg.error_up, pdg.error_down)
        rows.append(("PDG average", f"{average}, with scale factor {pdg.scale_factor:.2f}"))
    if (factors := report.inflations)["aic"] > 1:
        inflations = f"× {factors['aic']:.2f} (AIC) or × {factors['bic']:.2f} (BIC)"
        rows.append(("Inflation", f"one component is preferred with errors {inflations}"))
    return rows + [("Warning", warning) for warning in report.warnings]


def warnings(report: "TensionReport") -> Iterator[str]:
    fit, layout = report.fit, report.fit.fits.likelihood.parameters
    if not fit.converged:
        yield "The fit did not converge."
    if fit.n_failed_toys:
        yield f"{fit.n_failed_toys} toy(s) of the choice of K failed; each counts against tension."
    if (misfit := report.misfit) is not None:
        chi2 = f"χ² = {misfit:.0f} for {report.n_points} points"
        yield f"The fit is poor: even with each {fit.mixing}'s best component, {chi2}."
    if fit.criterion and 1 < fit.n_components == fit.max_components < fit.points.n_units:
        yield f"The choice of K stopped at max_components={fit.max_components}."
    pulls = (fit.solution.thetas - layout.centers).abs().amax(0) * layout.precisions.sqrt()
    for name, pull in zip(layout.free_names, pulls.tolist(), strict=True):
        if pull > STRONG_PULL:
            yield f"The constraint on {name!r} is in tension: pulled by {pull:.1f} errors."
    if fit.n_merged:
        yield f"{fit.n_merged} of the components asked for merged with others."
    for k, name in fit.solution.unconstrained:
        yield f"The data that side with component {k + 1} leave {name!r} free; constrain it."
    if others := fit.solution.competitors:
        yield f"{len(others)} other optimum(s) compete, the best at ΔNLL = {others[0].nll - fit.nll:.2f}."
    yield from (f"Left out: {reason}." for reason in report.skipped)


def _conclusion(fit: LikelihoodMixture, fits_well: bool) -> str:
    how = {None: "as asked", "bootstrap": f"by the likelihood ratio at the {100 * fit.alpha:g}% level"}
    chosen = how.get(fit.criterion) or f"by {str(fit.criterion).upper()}"
    if fit.points.n_units == 1:
        advice = " To compare its points, leave out the errors that they share." if fit.mixing == "set" else ""
        return f"One component: a single {fit.mixing} has nothing to mix with." + advice
    if fit.criterion is None:
        return f"{fit.n_components} component(s), {'after merging' if fit.n_merged else chosen}."
    if fit.n_components == 1:
        finding = "no tension is seen" if fits_well else "a second does not mend the fit"
        return f"One component, {chosen}: {finding}."
    return f"{fit.n_components} components, {chosen}: the data are in tension, or an error or the theory is wrong."


def _supporters(fit: LikelihoodMixture, k: int) -> str:
    """The sets that side with a component, or else the points, as for a plain list of measurements."""
    sets, points = fit.sides("set"), fit.sides("point")
    siding = sets.loc[sets["component"] == k, ["set", f"chi2_{k}", "points"]].itertuples(index=False)
    names = [f"{name} (χ² = {chi2:.1f} for {size} points)" for name, chi2, size in siding]
    if fit.mixing == "point" and (len(sets) == 1 or not names or all(each.labels for each in fit.points.sets)):
        own = points[points["component"] == k]
        names = list(own["point"] if len(sets) == 1 else own["point"] + " of " + own["set"])
    return terminal.listed_briefly(names) or "no majority of any point"


def parameter_table(report: "TensionReport") -> pd.DataFrame:
    """A row for each method and component, and a column for each free parameter."""
    fit, free = report.fit, report.fit.layout.free
    methods = [*report.table.groupby("method", sort=False)]
    methods.insert(0, methods.pop())  # the recommended one leads
    rows = [[method, *map(with_error, part["value"], part["error"])] for method, part in methods]
    if fit.n_components > 1:  # they follow the mixture's row
        errors = fit.sampling_covariances.diagonal(dim1=1, dim2=2).sqrt()
        pairs = zip(fit.components[:, free].tolist(), errors[:, free].tolist(), strict=True)
        rows[2:2] = [[f"component {k}", *map(with_error, *pair)] for k, pair in enumerate(pairs, 1)]
    return pd.DataFrame(rows, columns=["method", *fit.layout.free_names])


def disagreement_table(report: "TensionReport") -> pd.DataFrame:
    """Worst first."""
    table = report.disagreement.sort_values(["pvalue", "chi2"], ascending=[True, False])
    shown = {
        "name": table["name"],
        "χ² / dof": [*map("{:.1f} / {}".format, table["chi2"], table["degrees_of_freedom"])],
    }
    shown["p against the rest"] = table["pvalue"].map(lambda p: f"{p:.2g}" if p else "< 1e-300")
    for name in report.fit.layout.free_names:
        shown[f"shift of {name}"] = [f"{each:+.3g}".replace("+nan", "free") for each in table[f"shift_{name}"]]
    return pd.DataFrame(shown)


def pull_table(report: "TensionReport") -> pd.DataFrame:
    """The sources that add most to an error come first."""
    table = report.pulls.iloc[np.argsort(-report.pulls.iloc[:, 3:].max(axis=1).to_numpy(), kind="stable")]
    shown = {"source": table["source"], "pull": [*map("{:+.2f} ± {:.2f}".format, table["pull"], table["error"])]}
    shares = {f"share of {name}": table[f"share_{name}"].map("{:.1%}".format) for name in report.fit.layout.free_names}
    return pd.DataFrame(shown | shares)


def criteria_table(fit: LikelihoodMixture) -> pd.DataFrame:
    table, floor = fit.criteria(), 1 / (fit.n_toys + 1)
    pvalues = ["" if math.isnan(p) else f"≤ {p:.2g}" if p == floor else f"{p:.2g}" for p in table["pvalue"]]
    numbers = {name.upper(): table[name].map("{:.2f}".format) for name in ("nll", "aic", "bic")}
    merged = table["merged"].map({True: "merged", False: ""})
    return pd.DataFrame({"K": table["k"], **numbers, "p against K − 1": pvalues, "": merged})


def tension_rows(report: "TensionReport") -> terminal.Rows:
    shown = parameter_table(report).iloc[:, : 1 + MOST_PARAMETERS_ON_A_TERMINAL]
    rows = sentences(report)
    if len(report.disagreement) > 1:
        rows += _top_rows("Left out", disagreement_table(report), 3)
    if len(report.pulls):
        rows += _top_rows("Sources", pull_table(report), 2)
    rows += terminal.table_rows("Choice of K", criteria_table(report.fit))
    rows += terminal.table_rows("Parameters", shown)
    if (hidden := len(report.fit.layout.free) - MOST_PARAMETERS_ON_A_TERMINAL) > 0:
        rows.append(("", f"The table and the page hold {hidden} more parameter(s)."))
    return rows


def _top_rows(label: str, table: pd.DataFrame, n_before_parameters: int) -> terminal.Rows:
    shown = table.iloc[:MOST_ROWS_ON_A_TERMINAL, : n_before_parameters + MOST_PARAMETERS_ON_A_TERMINAL]
    hidden = len(table) - len(shown)
    return terminal.table_rows(label, shown) + [("", f"and {hidden:,} more")] * bool(hidden)
