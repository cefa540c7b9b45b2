"""A verdict in plain words."""

import math
from collections.abc import Iterator

from uqgof.embedding.model import Embedding
from uqgof.engine.options import MAX_REPEATS
from uqgof.engine.tails import Evidence
from uqgof.report import terminal
from uqgof.report.terminal import Rows
from uqgof.validation.assessment import Assessment
from uqgof.validation.localization import Region

MOST_FEATURES_IN_A_LINE = 3


def verdict_rows(found: Assessment) -> Rows:
    """What a reader needs first."""
    result, own = found.result, found.findings.items()
    toys = f"{result.n_toys} {result.calibration} toys" if result.n_toys else result.calibration
    rows = [
        ("Verdict", found.verdict),
        ("Meaning", meaning(found)),
        ("Model test", f"{_strength(found.evidence, result.is_upper_limit)}; {toys}"),
        ("Sample test", _sample_test(found)),
        *([("Horizon", _horizon(found))] if found.bias else []),
        *((name.replace("_", " ").capitalize(), sentence) for name, (_, sentence) in own),
    ]
    return [*rows, *_nuisance_rows(found)]


def region_rows(found: Assessment) -> Rows:
    regions = [] if found.verdict == "compatible" else found.regions
    rows = [("" if number else "Where", _region(each)) for number, each in enumerate(regions)]
    if regions and found.embedded and (features := typical_features(found, 0)):
        rows.append(("In features", f"the data in the first region have {features}"))
    return rows


def typical_features(found: Assessment, region: int) -> str:
    """The central 68% of those features of a region's data whose ranges hold the fewest of all data."""
    assert found.embedded
    inside, features = found.features_in_regions[region], found.embedded.features
    if len(inside) < 2:
        return ""
    low, high = inside.quantile(0.16), inside.quantile(0.84)
    telling = ((features >= low) & (features <= high)).mean().nsmallest(MOST_FEATURES_IN_A_LINE).index
    return ", ".join(f"{name} {_interval(low[name], high[name])}" for name in telling) + " (central 68%)"


def embedding_rows(embedding: Embedding, seen_rows: dict[str, int]) -> Rows:
    features = ", ".join(embedding.columns or ()) or f"{embedding.training_sample.dimension} unnamed features"
    return [
        ("Embedding", f"{embedding.dimension} dimension(s) from {features}"),
        *(("Dropped", f"{n:,} row(s) of {role} that trained the encoder") for role, n in seen_rows.items() if n),
    ]


def _nuisance_rows(found: Assessment) -> Iterator[tuple[str, str]]:
    if rate := found.settings.nuisances.rate:
        counts = f"{_count(found.data.total)} events for {_count(rate.expected)} ± {_count(rate.error)} expected"
        yield "Rate", f"{counts}: Z = {found.result.rate_significance:+.2f} by counting alone"
    for number, (name, each) in enumerate(found.result.systematics.items()):
        effect = f"pull {each['pull']:+.2f} ± {each['constraint']:.2f}"
        yield (
            "" if number else "Systematics",
            f"{name}: {effect if each['resolved'] else 'no change of shape beyond its noise'}",
        )


def detail_rows(found: Assessment) -> Rows:
    result = found.result
    source = ", held out from the training sample" if found.held_out else ""
    return [
        *(embedding_rows(found.embedded.embedding, found.embedded.seen_rows) if found.embedded else []),
        *terminal.model_rows(found.model),
        ("Data", terminal.events(result.n_test, result.n_effective_test) + source),
        ("Statistic", f"{result.statistic:.1f}; under the null {terminal.spread_of(result.null_distribution)}"),
        ("Level", f"{100 * found.alpha:g}%" + (f": {100 * found.level:g}% for each test" if found.samples else "")),
        *(("Warning", warning) for warning in _warnings(found)),
    ]


def meaning(found: Assessment) -> str:
    """What the verdict means, and what to do next."""
    if found.verdict == "data_differ":
        if found.held_out:
            return "Two random halves of one sample differ, which only chance can cause. Run again with another seed."
        return (
            "The data differ from the training sample itself, whatever the model. Look at the regions"
            f"{' and the rate' if found.settings.nuisances.rate else ''}: "
            "the cause may be a signal, or a flaw in the training sample."
        )
    if found.verdict == "model_rejected" and math.erfc(abs(found.result.rate_significance or 0) / 2**0.5) < found.level:
        return "The number of events is not the expected one. Check that expectation, and then look at the regions."
    if found.blames_model:
        return (
            "The model is at fault: it misses its own training sample too, and the data agree with that sample. "
            "Use a more flexible model such as uqgof.Tilted (model=tilted), more training events or fewer columns."
        )
    if found.verdict == "model_rejected":
        return f"The data disagree with the model, and the cause is open: {_open_cause(found)}"
    if found.verdict == "inconclusive":
        return _what_would_settle(found)
    n_test = found.result.n_effective_test
    if found.trust_horizon and found.trust_horizon < n_test:
        return "No difference is found, but the data outnumber the trust horizon. Prefer a more flexible model."
    return f"The data agree with the model within its uncertainty. It can stand in for {n_test:,.0f} events."


def _open_cause(found: Assessment) -> str:
    if not found.sample_test_is_resolved:
        return "no permutation reached the sample test's statistic either, so they may differ from the training sample."
    if found.samples and found.bias is None:
        return (
            "they agree with the training sample, but the bias of this kind of fit cannot be checked on that. "
            "Try a more flexible model first."
        )
    if found.samples is None:
        return "the model may be biased, or the data may differ from its training sample. Give that sample to tell."
    return (
        "the training sample neither differs from the data nor shows enough bias. It may be a faint signal, a faint "
        "bias or chance. More training events would tell."
    )


def _what_would_settle(found: Assessment) -> str:
    result, needed = found.result, math.ceil(1 / found.level) - 1
    open_at = f"so its p-value may lie on either side of the level {found.level:.2g}."
    if found.model_test_is_resolved:
        return (
            f"No permutation reached the sample test's statistic, {open_at} More events would settle it, "
            "as a real difference grows with them; so would a larger alpha."
        )
    if not result.is_upper_limit:
        return f"It is the failed toys that keep the model test's p-value up, {open_at} Mend the fit to settle it."
    more = f"n_toys={needed}" if needed <= MAX_REPEATS else "More toys would sharpen the fitted tail, and more events"
    return (
        f"None of the {result.n_toys} toys reached the model test's statistic, {open_at} {more} would settle it. "
        "calibration='asymptotic' needs no toys, where a closure study shows that it holds."
    )


def _strength(evidence: Evidence, is_upper_limit: bool = False) -> str:
    if evidence.is_extrapolated:
        return f"p = {evidence.pvalue:.1g}, Z = {evidence.significance:.1f} (extrapolated)"
    if is_upper_limit:
        return f"p = {evidence.pvalue:.2g} or less, Z = {evidence.significance:.2f} or more"
    return f"p = {evidence.pvalue:.2g}, Z = {evidence.significance:.2f}"


def _sample_test(found: Assessment) -> str:
    if found.samples is None or found.sample_evidence is None:
        return "not made: it needs the training events, with any weights"
    draws = "permutations" if found.samples.is_exact else "bootstrap draws, so not exact"
    return f"{_strength(found.sample_evidence)}; {len(found.samples.null_distribution):,} {draws}"


def _horizon(found: Assessment) -> str:
    if found.trust_horizon == math.inf:
        return "none seen: the training sample shows no bias that a test would notice"
    return f"about {found.trust_horizon:,.0f} events; beyond it the model's bias gets noticed"


def extent(region: Region) -> str:
    return ", ".join(f"{name} {_interval(*sides)}" for name, sides in region.bounds.items())


def _interval(low: float, high: float) -> str:
    """With enough digits to tell the ends apart, whatever the offset."""
    scale = max(abs(low), abs(high))
    digits = min(15, 3 + max(0, round(math.log10(scale / (high - low))))) if high > low else 6
    return f"{low:.{digits}g} to {high:.{digits}g}"


def _count(events: float) -> str:
    return f"{round(events, 1):,.12g}"


def _region(region: Region) -> str:
    training = (
        "" if region.expected_from_training is None else f" (training sample: {region.expected_from_training:,.1f})"
    )
    counts = f"{_count(region.observed)} events for {region.expected:,.1f} expected{training}"
    return f"{extent(region)}: {counts}, local Z = {region.significance:+.1f}"


def _warnings(found: Assessment) -> Iterator[str]:
    result = found.result
    if found.train and not math.isclose(found.train.effective_size, result.n_effective_train, rel_tol=0.05):
        yield f"The model claims {result.n_train:,} training events, but {found.train.effective_size:,.0f} were given."
    if not result.solver_converged:
        yield "The maximisation did not converge, so t is approximate."
    if result.n_failed_toys:
        yield f"{result.n_failed_toys} pseudo-experiment(s) failed and count as exceeding t: {result.first_toy_error}"
    if result.n_unconverged_toys:
        yield f"{result.n_unconverged_toys} pseudo-experiment(s) did not converge."
    if result.n_strays:
        yield f"{result.n_strays:,} event(s) lie where the model expects almost none."
