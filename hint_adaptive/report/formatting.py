"""Results in words, the same wherever they are shown."""

from collections.abc import Iterable, Sequence

from hint_adaptive.study.importance import NEGLIGIBLE, Importance
from hint_adaptive.study.origin import installed_version
from hint_adaptive.study.results import Interaction, Peak, Rankings, in_words, region_letter, value_in_words

PAPER = "Doron, Segev and Shahaf, 2019"
UNCLEAR = "unclear"
"""The effect of a pair that was seen, while its sign is withheld."""
SMALLEST_SHARE = 0.001
"""Below it, a share is not given in digits."""
UNSCOUTED = 0.5
"""From this hidden share up, no region is ruled out."""
_LISTED = 8


def seen(document: Rankings) -> list[Interaction]:
    """The pairs that a table or a picture shows."""
    return [entry for entry in document.interactions if entry.verdict != "not_seen"]


def number(value: float) -> str:
    """Three digits, with an exponent only where it saves room."""
    rounded = float(f"{value:.3g}")
    text = f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e6 else f"{rounded:g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def percent(share: float) -> str:
    """Two digits, down to a tenth of one per cent."""
    return "under 0.1%" if share < SMALLEST_SHARE else f"{float(f'{100 * share:.2g}'):g}%"


def percent_interval(low: float, high: float) -> str:
    return f"{percent(low).removesuffix('%') if low >= SMALLEST_SHARE else 0} to {percent(high)}"


def share(value: float | None, ends: tuple[float, float]) -> tuple[str, str]:
    """A share of the variance; and its interval, if that adds anything."""
    if value is None:
        return "unknown", ""
    return percent(value), percent_interval(*ends) * (percent(ends[0]) != percent(ends[1]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def runs(count: int) -> str:
    return counted(count, "run")


def listed(items: Sequence[str], most: int = _LISTED) -> str:
    """Such as "a, b and c", or "a, b and 5 more"."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def heading(document: Rankings) -> str:
    if document.from_table:
        return f"Output {document.output}: {runs(document.imported)} from a table"
    imported = f", {document.imported:,} imported" * bool(document.imported)
    return (
        f"Output {document.output}: {document.evaluations} evaluations, {document.failures} failed{imported}"
    )


def step(document: Rankings) -> str:
    return f"{100 * document.step:g}% of each range: {document.step_reason}"


def spacing(document: Rankings, names: Iterable[str]) -> str:
    """How far apart the runs of a difference lie, along these parameters."""
    if document.importance.exact:
        return "between neighbouring levels"
    whole = any(document.parameters[name].discrete for name in names)
    return (
        f"at a step of {100 * document.step:g}% of each range"
        + " (at least one level of a discrete parameter)" * whole
    )


def roughness(importance: Importance) -> str:
    """For the caption of a picture that is drawn from the fit alone."""
    missed = importance.unexplained or 0
    return f" It rests on a fit that misses {percent(missed)} of the variance." * (missed >= NEGLIGIBLE)


def credit(count: int) -> str:
    """How a caption ends."""
    return f"From {runs(count)}, with hint-adaptive {installed_version()}, which builds on HINT ({PAPER})."


def interval(low: float, high: float | None) -> str:
    return "too little evidence" if high is None else f"{number(low)} to {number(high)}"


def pair_name(entry: Interaction) -> str:
    return " × ".join(entry.pair)


def where(document: Rankings, entry: Interaction, most: int) -> list[str]:
    """A line for each of the strongest regions."""
    regions = entry.regions if entry.local_score else []
    lines = [in_words(region.bounds, document.parameters) for region in regions[:most]]
    if len(regions) > 1:
        lines = [f"{region_letter(index)}: {line}" for index, line in enumerate(lines)]
    return lines + [f"and {len(regions) - most} more"] * (len(regions) > most)


def departure(peak: Peak) -> str:
    """Of the fourth output from the prediction, with its standard error if the output is stochastic."""
    return f"{peak.outputs[3] - peak.additive:+.3g}" + f" ± {peak.error:.2g}" * bool(peak.error)


def peak_sentence(document: Rankings, entry: Interaction) -> str:
    if entry.verdict == "not_seen" or document.from_table:
        return ""
    if entry.peak is None:
        return f"{pair_name(entry)} has no peak yet: no single test of it rises above the noise."
    peak, (first, second) = entry.peak, entry.pair
    start, one, other, both = peak.outputs

    def move(name: str) -> str:
        ends, parameter = (peak.point[name], peak.stepped[name]), document.parameters[name]
        start, end = value_in_words(ends[0], parameter, ends[1]), value_in_words(ends[1], parameter, ends[0])
        return f"{name} from {start} to {end} {parameter.unit or ''}".rstrip()

    means = f"These are means of {peak.repeats} repeats" if peak.repeats > 1 else "Each was run once"
    doubt = f" {means}: the difference is {departure(peak)} (standard error)." if peak.error else ""
    return (
        f"At the peak of {pair_name(entry)}, {document.quantity} is {start:.{4 if peak.error else 6}g}. "
        f"Moving {move(first)} changes it by {one - start:+.4g}, and moving {move(second)} by "
        f"{other - start:+.4g}. Adding these predicts {peak.additive - start:+.4g}; moving both gives "
        f"{both - start:+.4g}.{doubt}"
    )


def hidden(share: float, effect: float | None) -> str:
    """How small a region could have been missed and, given the `effect` that noise hides, how weak."""
    if not share:
        return "Every combination was run, so nothing is hidden."
    weak = "" if effect is None else f"a departure from additivity of up to {number(effect)} output units"
    if share >= UNSCOUTED:
        noise = weak and f" Noise can hide {weak}."
        return f"Too little has been scouted to rule out a region of any size.{noise}"
    noise = weak and f" So could a weak one of any size: noise hides {weak} from one look."
    return (
        f"An interaction that fills more than {100 * share:.2g}% of the parameter space (for two "
        f"parameters, {100 * share**0.5:.0f}% of each range) would have been sampled with 95% probability; "
        f"a smaller one could still be hidden.{noise}"
    )


def hidden_in_table(share: float) -> str:
    """A table bounds only its own gaps: how weak an interaction its fit could miss is unknown."""
    if share >= UNSCOUTED:
        return "The runs are too sparse to rule out an interaction of any size."
    return (
        f"An interaction that fills up to {100 * share:.2g}% of the parameter space could lie between the runs, "
        "and the fit could miss a weak one of any size."
    )


def left_out(document: Rankings, shown: int) -> list[str]:
    """What a table of the first pairs that were seen does not show."""
    pairs, found = len(document.interactions), len(seen(document))
    return [f"Pairs seen to interact that rank lower: {found - shown}."] * (found > shown) + [
        f"No interaction was seen in {pairs - found} of the {pairs} pairs."
    ] * (found < pairs and bool(document.outputs))


def elsewhere(document: Rankings) -> str:
    """One line on an output other than the one shown."""
    pairs = [pair_name(entry) for entry in document.interactions if entry.verdict == "confirmed"]
    more = f" and {len(pairs) - 3} more" if len(pairs) > 3 else ""
    found = (
        f"confirmed {', '.join(pairs[:3])}{more}. {document.about or ''}"
        if pairs
        else "no pair is confirmed."
    )
    return " ".join([f"Output {document.output}: {found}".strip(), *_on_values(document)])


def _on_values(document: Rankings) -> list[str]:
    working = " that did not fail" * (not document.from_table)
    gaps = [
        f"{document.output} has no value in {runs(group.count)}{working} ({group.where})."
        for group in document.gap_groups
        if document.output in group.outputs
    ]
    return gaps + document.remarks


def _other_gaps(document: Rankings) -> list[str]:
    counts = [
        f"{name} in {runs(group.count)}"
        for group in document.gap_groups
        for name in group.outputs
        if name != document.output
    ]
    more = f", and {len(counts) - _LISTED} more" * (len(counts) > _LISTED)
    return [f"Other outputs with gaps: {', '.join(counts[:_LISTED])}{more}."] * bool(counts)


def notes(document: Rankings) -> list[str]:
    """How the model behaved."""
    return [
        *["Repeated runs agree: the output is deterministic."] * (document.pilot.stochastic is False),
        *[f"The step is {step(document)}."] * (bool(document.evaluations) and not document.importance.exact),
        *document.pilot.remarks,
        *(f"{group.count} failed ({group.where}): {group.message}" for group in document.failure_groups),
        *_on_values(document),
        *_other_gaps(document),
        *document.importance.remarks,
    ]
