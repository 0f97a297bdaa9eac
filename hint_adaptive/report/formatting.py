"""Results in words, the same wherever they are shown."""

from hint_adaptive.study.results import Interaction, Peak, Rankings, in_words

LEGEND = (
    "Local: the side of the largest window over the threshold, in % of each range. Global: the mean size "
    "of the mixed derivative, in output units per whole ranges. Synergy: raising both gives more than the "
    "sum of the two effects; antagonism: less; mixed: each in places; unclear: the runs do not yet tell."
)
UNCLEAR = "unclear"
"""The effect of a pair that was seen, while its sign is withheld."""
_LISTED = 8


def seen(document: Rankings) -> list[Interaction]:
    """The pairs that a table or a picture shows."""
    return [entry for entry in document.interactions if entry.verdict != "not_seen"]


def number(value: float) -> str:
    """Three digits, with an exponent only where it saves room."""
    rounded = float(f"{value:.3g}")
    text = f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e6 else f"{rounded:g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"


def interval(low: float, high: float | None) -> str:
    return "too little evidence" if high is None else f"{number(low)} to {number(high)}"


def pair_name(entry: Interaction) -> str:
    return " × ".join(entry.pair)


def where(entry: Interaction, most: int) -> list[str]:
    """A line for each of the strongest regions."""
    if entry.regions and not entry.local_score:
        return ["spread over the box"]
    more = len(entry.regions) - most
    return [in_words(region.bounds) for region in entry.regions[:most]] + [f"and {more} more"] * (more > 0)


def departure(peak: Peak) -> str:
    """Of the fourth output from the prediction, with its standard error if the output is stochastic."""
    return f"{peak.outputs[3] - peak.additive:+.3g}" + f" ± {peak.error:.2g}" * bool(peak.error)


def peak_sentence(entry: Interaction) -> str:
    if entry.verdict == "not_seen":
        return ""
    if entry.peak is None:
        return f"{pair_name(entry)} has no strongest stencil yet: none rises above the noise by itself."
    peak, (first, second) = entry.peak, entry.pair
    start, one, other, both = peak.outputs
    moves = in_words({name: (peak.point[name], peak.stepped[name]) for name in entry.pair})
    means = f"The outputs are means of {peak.repeats} repeats" if peak.repeats > 1 else "Each was run once"
    doubt = f" {means}: the departure is {departure(peak)} (standard error)." if peak.error else ""
    return (
        f"Strongest stencil of {pair_name(entry)} ({moves}): from {start:.6g}, {first} alone gives "
        f"{one - start:+.4g} and {second} alone {other - start:+.4g}. Adding them predicts "
        f"{peak.additive - start:+.4g}; together they give {both - start:+.4g}.{doubt}"
    )


def hidden(share: float, effect: float | None) -> str:
    """How small a region could have been missed and, given the `effect` that noise hides, how weak."""
    weak = "" if effect is None else f"a departure from additivity of up to {number(effect)} output units"
    if share >= 0.5:
        noise = weak and f" Noise can hide {weak}."
        return f"Too little has been scouted to rule out a region of any size.{noise}"
    noise = weak and f" So could a weak one of any size: noise hides {weak} from one look."
    return (
        f"A region covering more than {100 * share:.2g}% of the box (for two parameters, "
        f"{100 * share**0.5:.0f}% of each range) would have been met with 95% probability; "
        f"a smaller one could still be hidden.{noise}"
    )


def left_out(document: Rankings, shown: int) -> list[str]:
    """What a table of the first pairs that were seen does not show."""
    pairs, found = len(document.interactions), len(seen(document))
    return [f"Pairs seen to interact that rank lower: {found - shown}."] * (found > shown) + [
        f"No interaction was seen in {pairs - found} of the {pairs} pairs."
    ] * (found < pairs)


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
    gaps = [
        f"{document.output} has no value in {runs(group.count)} that did not fail ({group.where})."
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
    """How far to trust the ranking."""
    settled = f"The ranking is {document.settled:.0%} settled"
    settled += ". " if document.settled == 1 else "; a larger budget firms it up. "
    return [
        f"Step {document.step:g} of each range: {document.step_reason}.",
        *document.pilot.remarks,
        *(f"{group.count} failed ({group.where}): {group.message}" for group in document.failure_groups),
        *_on_values(document),
        *_other_gaps(document),
        settled * bool(seen(document)) + document.hidden,
    ]
