"""A verdict in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from uqgof.embedding.model import Embedding
from uqgof.engine.options import MAX_REPEATS
from uqgof.engine.result import Result
from uqgof.report import terminal
from uqgof.report.terminal import Rows
from uqgof.validation.localization import Region
from uqgof.validation.verdict import is_unresolved

if TYPE_CHECKING:
    from uqgof.validation.report import Report

MOST_FEATURES_IN_A_LINE = 3


def verdict_rows(report: Report) -> Rows:
    """What a reader needs first."""
    rows = [
        ("Verdict", report.verdict),
        ("Meaning", meaning(report)),
        ("Model test", _model_test(report.result)),
        ("Sample test", _sample_test(report)),
        *(report.samples.difference_rows() if report.samples else []),
        *([("Horizon", _horizon(report))] if report.bias else []),
    ]
    if worth := report.worth:
        caveat = "; these data cannot tell it from the truth" * worth.is_lower_bound
        rows.append(("Worth", f"At the broad kernels' width, the generator is worth {worth}{caveat}."))
    return [*rows, *_nuisance_rows(report)]


def region_rows(report: Report) -> Rows:
    regions = [] if report.verdict == "compatible" else report.regions
    rows = terminal.labelled("Where", map(_region, regions))
    if regions and report.embedded and (features := typical_features(report, 0)):
        rows.append(("In features", f"the data in the first region have {features}"))
    return rows


def typical_features(report: Report, region: int) -> str:
    """The central 68% of those features of a region's data whose ranges hold the fewest of all data."""
    assert report.embedded
    inside, features = report.features_in_regions[region], report.embedded.features
    if len(inside) < 2:
        return ""
    low, high = inside.quantile(0.16), inside.quantile(0.84)
    telling = ((features >= low) & (features <= high)).mean().nsmallest(MOST_FEATURES_IN_A_LINE).index
    return ", ".join(f"{name} {terminal.interval(low[name], high[name])}" for name in telling) + " (central 68%)"


def embedding_rows(embedding: Embedding, seen_rows: dict[str, int]) -> Rows:
    features = ", ".join(embedding.columns or ()) or f"{embedding.training_sample.dimension} unnamed features"
    return [
        ("Embedding", f"{embedding.dimension} dimension(s) from {features}"),
        *(("Dropped", f"{n:,} row(s) of {role} that trained the encoder") for role, n in seen_rows.items() if n),
    ]


def _nuisance_rows(report: Report) -> Iterator[tuple[str, str]]:
    if rate := report.settings.nuisances.rate:
        counts = f"{_count(report.data.total)} events for {_count(rate.expected)} ± {_count(rate.error)} expected"
        yield "Rate", f"{counts}: Z = {report.result.rate_significance:+.2f} by counting alone"
    for number, (name, each) in enumerate(report.result.systematics.items()):
        effect = f"pull {each['pull']:+.2f} ± {each['constraint']:.2f}"
        yield (
            "" if number else "Systematics",
            f"{name}: {effect if each['resolved'] else 'no change of shape beyond its noise'}",
        )


def detail_rows(report: Report) -> Rows:
    result = report.result
    source = ", held out from the training sample" if report.held_out else ""
    return [
        *(embedding_rows(report.embedded.embedding, report.embedded.seen_rows) if report.embedded else []),
        *terminal.model_rows(report.model),
        ("Data", terminal.events(result.n_test, result.n_effective_test) + source),
        ("Statistic", f"{result.statistic:.1f}; under the null {terminal.spread_of(result.null_distribution)}"),
        ("Level", f"{100 * report.alpha:g}%" + (f": {100 * report.level:g}% for each test" if report.samples else "")),
        *(("Warning", warning) for warning in _warnings(report)),
    ]


def meaning(report: Report) -> str:
    """What the verdict means, and what to do next."""
    if report.verdict == "data_differ":
        if report.held_out:
            return "Two random halves of one sample differ, which only chance can cause. Run again with another seed."
        return (
            "The data differ from the training sample itself, whatever the model. Look at the regions"
            f"{' and the rate' if report.settings.nuisances.rate else ''}: "
            "the cause may be a signal, or a flaw in the training sample. `reweight` can correct a flaw."
        )
    if (
        report.verdict == "model_rejected"
        and math.erfc(abs(report.result.rate_significance or 0) / 2**0.5) < report.level
    ):
        return "The number of events is not the expected one. Check that expectation, and then look at the regions."
    if report.blames_model:
        return (
            "The model is at fault: it misses its own training sample too, and the data agree with that sample. "
            f"It serves about {report.trust_horizon:,.0f} events. "
            "Use a more flexible model such as uqgof.Tilted (model=tilted), more training events or fewer columns."
        )
    if report.verdict == "model_rejected":
        return f"The data disagree with the model, and the cause is open: {_open_cause(report)}"
    if report.verdict == "inconclusive":
        return _what_would_settle(report)
    n_test = report.result.n_effective_test
    if report.trust_horizon and report.trust_horizon < n_test:
        return "No difference is found, but the data outnumber the trust horizon. Prefer a more flexible model."
    return f"The data agree with the model within its uncertainty. It can stand in for {n_test:,.0f} events."


def _open_cause(report: Report) -> str:
    if report.samples and report.samples.is_upper_limit:
        return "the sample test's p-value is only an upper limit, so they may differ from the training sample."
    if report.samples and report.bias is None:
        return (
            "they agree with the training sample, but the bias of this kind of fit cannot be checked on that. "
            "Try a more flexible model first."
        )
    if report.samples is None:
        return "the model may be biased, or the data may differ from its training sample. Give that sample to tell."
    return (
        "the training sample neither differs from the data nor shows enough bias. It may be a faint signal, a faint "
        "bias or chance. More training events would tell."
    )


def _what_would_settle(report: Report) -> str:
    result, needed = report.result, math.ceil(1 / report.level) - 1
    open_at = f"so its p-value may lie on either side of the level {report.level:.2g}."
    if report.samples and report.samples.is_inconclusive and report.data.given:
        return (
            "Too few of the data can be compared with training events at like given values. More training events "
            "there would settle it, and so would a cut that leaves those values out."
        )
    if report.samples and report.samples.is_inconclusive:
        return (
            "The weights leave too little to compare the samples by. More events where the weights are large would "
            "settle it, and so would a cut that leaves those places out."
        )
    if report.samples and report.samples.is_circular:
        return (
            "No difference is found, but the weights were fitted to these data, so this is no closure test. Other "
            "data would settle it, and so would the closure that `reweight` reports."
        )
    if not is_unresolved(result, report.level):
        return f"The sample test's tail could not be followed far enough, {open_at} More events would settle it."
    if not result.is_upper_limit:
        return f"It is the failed toys that keep the model test's p-value up, {open_at} Mend the fit to settle it."
    more = f", and so would n_toys={needed}" if needed <= MAX_REPEATS else ""
    return (
        f"None of the {result.n_toys} toys reached the model test's statistic, {open_at} "
        f"calibration='computed' would settle it{more}."
    )


def _model_test(result: Result) -> str:
    p, z = f"p = {result.pvalue:.2g}", f"Z = {result.significance:.2f}"
    if result.is_counted:
        strength = f"{p} or less, {z} or more" if result.is_upper_limit else f"{p}, {z}"
        return f"{strength}; {result.n_toys} {result.calibration} toys"
    error = f" ± {result.significance_error:.2f}" if result.significance_error else ""
    return f"{p}, {z}{error}; {result.calibration}" + (f" from {result.n_toys} refits" if result.n_toys else "")


def _sample_test(report: Report) -> str:
    return report.samples.strength if report.samples else "not made: it needs the training events, with any weights"


def _horizon(report: Report) -> str:
    if report.trust_horizon == math.inf:
        return "none seen: the training sample shows no bias that a test would notice"
    return f"about {report.trust_horizon:,.0f} events; beyond it the model's bias gets noticed"


def _count(events: float) -> str:
    return f"{round(events, 1):,.12g}"


def _region(region: Region) -> str:
    training = (
        "" if region.expected_from_training is None else f" (training sample: {region.expected_from_training:,.1f})"
    )
    counts = f"{_count(region.observed)} events for {region.expected:,.1f} expected{training}"
    return f"{region.description}: {counts}, local Z = {region.significance:+.1f}"


def _warnings(report: Report) -> Iterator[str]:
    result = report.result
    if report.train and not math.isclose(report.train.effective_size, result.n_effective_train, rel_tol=0.05):
        yield f"The model claims {result.n_train:,} training events, but {report.train.effective_size:,.0f} were given."
    if not result.solver_converged:
        yield "The maximisation did not converge, so t is approximate."
    if result.n_failed_toys:
        yield f"{result.n_failed_toys} pseudo-experiment(s) failed, which raises the p-value: {result.first_toy_error}"
    if result.n_unconverged_toys:
        yield f"{result.n_unconverged_toys} pseudo-experiment(s) did not converge."
    if result.n_strays:
        yield f"{result.n_strays:,} event(s) lie where the model expects almost none."
