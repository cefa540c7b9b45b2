"""What a fit to data sets in tension says, in sentences and small tables, for the terminal and the page alike."""

import math

import pandas as pd

from uqgof.global_fit.comparison import Comparison
from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.report import terminal

MOST_NAMES = 12
MOST_PARAMETERS_ON_A_TERMINAL = 4


def with_error(value: float, error: float) -> str:
    """Rounded to three digits of the error."""
    if not 0 < error < math.inf:
        return f"{value:.6g}"
    digits = 2 - math.floor(math.log10(error))
    if -3 <= digits <= 8:
        return f"{value:.{max(digits, 0)}f} ± {error:.{max(digits, 0)}f}"
    return f"{value:.{max(0, digits + math.floor(math.log10(abs(value) or error)))}e} ± {error:.2e}"


def sentences(found: Comparison) -> terminal.Rows:
    fit, plain, stack = found.fit, found.least_squares, found.fit.ladder.problem.stack
    rows = [("Data", f"{plain.n_points:,} points in {len(stack.sets)} set(s), mixed by {fit.mixing}")]
    rows += [("Read", source) for source in dict.fromkeys(each.source for each in stack.sets) if source]
    agreement = f"χ² = {plain.chi2:.1f} for {plain.degrees_of_freedom} degrees of freedom"
    rows.append(("Agreement", f"least squares gives {agreement}"))
    rows.append(("Result", _conclusion(fit, found.misfit is None)))
    if fit.n_components > 1:
        rows += [
            (f"Component {k}", f"weight {weight:.2f}: {_supporters(fit, k)}")
            for k, weight in enumerate(fit.weights.tolist(), 1)
        ]
    if pdg := found.pdg:
        average = with_error(pdg.value, pdg.error_up)
        if pdg.error_up != pdg.error_down:
            average = f"{average.replace('± ', '+')} −{pdg.error_down:#.3g}"
        rows.append(("PDG average", f"{average}, with scale factor {pdg.scale_factor:.2f}"))
    if (factors := found.inflations)["aic"] > 1:
        inflations = f"× {factors['aic']:.2f} (AIC) or × {factors['bic']:.2f} (BIC)"
        rows.append(("Inflation", f"one component is preferred with errors {inflations}"))
    return rows + [("Warning", warning) for warning in found.warnings]


def _conclusion(fit: LikelihoodMixture, fits_well: bool) -> str:
    how = {None: "as asked", "bootstrap": f"by the likelihood ratio at the {100 * fit.alpha:g}% level"}
    chosen = how.get(fit.criterion) or f"by {str(fit.criterion).upper()}"
    if fit.ladder.problem.stack.n_units == 1:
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
    stack, sets, points = fit.ladder.problem.stack, fit.sides("set"), fit.sides("point")
    siding = sets.loc[sets["component"] == k, ["set", f"chi2_{k}", "points"]].itertuples(index=False)
    names = [f"{name} (χ² = {chi2:.1f} for {size} points)" for name, chi2, size in siding]
    if fit.mixing == "point" and (len(sets) == 1 or not names or all(each.labels for each in stack.sets)):
        own = points[points["component"] == k]
        names = list(own["point"] if len(sets) == 1 else own["point"] + " of " + own["set"])
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return (", ".join(names[:MOST_NAMES]) or "no majority of any point") + more


def parameter_table(found: Comparison) -> pd.DataFrame:
    """A row for each method and component, and a column for each free parameter."""
    fit, parameters = found.fit, found.fit.ladder.problem.parameters
    rows = {
        method: [*map(with_error, part["value"], part["error"])]
        for method, part in found.table.groupby("method", sort=False)
    }
    if fit.n_components > 1:
        errors = fit.sampling_covariances.diagonal(dim1=1, dim2=2).sqrt()
        own = zip(fit.components[:, parameters.free].tolist(), errors[:, parameters.free].tolist(), strict=True)
        rows = (
            {"mixture": rows["mixture"]}
            | {f"component {k}": [*map(with_error, *each)] for k, each in enumerate(own, 1)}
            | rows
        )
    names = [parameters.names[index] for index in parameters.free]
    return pd.DataFrame([[method, *cells] for method, cells in rows.items()], columns=["method", *names])


def criteria_table(fit: LikelihoodMixture) -> pd.DataFrame:
    table, floor = fit.criteria(), 1 / (fit.n_toys + 1)
    pvalues = ["" if math.isnan(p) else f"≤ {p:.2g}" if p == floor else f"{p:.2g}" for p in table["pvalue"]]
    numbers = {name.upper(): table[name].map("{:.2f}".format) for name in ("nll", "aic", "bic")}
    merged = table["merged"].map({True: "merged", False: ""})
    return pd.DataFrame({"K": table["k"], **numbers, "p against K − 1": pvalues, "": merged})


def tension_rows(found: Comparison) -> terminal.Rows:
    shown = parameter_table(found).iloc[:, : 1 + MOST_PARAMETERS_ON_A_TERMINAL]
    hidden = len(found.fit.ladder.problem.units) - MOST_PARAMETERS_ON_A_TERMINAL
    rows = [
        *sentences(found),
        *terminal.table_rows("Choice of K", criteria_table(found.fit)),
        *terminal.table_rows("Parameters", shown),
    ]
    if hidden > 0:
        rows.append(("", f"The table and the page hold {hidden} more parameter(s)."))
    return rows
