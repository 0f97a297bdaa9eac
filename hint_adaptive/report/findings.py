"""What a study found, in plain sentences: which pairs, how much, where, which way, how surely, and what next."""

from hint_adaptive.report import formatting
from hint_adaptive.report.formatting import counted, listed, pair_name, percent
from hint_adaptive.study.importance import NEGLIGIBLE
from hint_adaptive.study.results import CELLS, Interaction, Rankings, in_words
from hint_adaptive.study.validation import Frozen

_LEADERS = 3
_EVEN = 1.25
"""A peak within this factor of the mean does not stand out, whatever the local score."""
_WAYS = {
    "synergy": "raising both gives a higher {} than adding their separate effects predicts (synergy)",
    "antagonism": "raising both gives a lower {} than adding their separate effects predicts (antagonism)",
    "mixed": "raising both gives a higher {} than adding their separate effects predicts in some places, and "
    "a lower one in others (mixed)",
    None: "it is still unclear whether raising both gives a higher or a lower {} than their effects add up to",
}


class Finding(Frozen):
    pair: tuple[str, str]
    text: str


class Findings(Frozen):
    headline: str
    leaders: list[Finding]
    sureness: str
    next: list[str]

    def paragraphs(self) -> list[tuple[str, str]]:
        """Each with its heading, but for the first."""
        return [
            ("", self.headline),
            *((" × ".join(each.pair), each.text) for each in self.leaders),
            ("How sure", self.sureness),
            ("What next", " ".join(self.next)),
        ]

    def __str__(self) -> str:
        return "\n".join(f"{title}: {text}" if title else text for title, text in self.paragraphs() if text)


def findings(document: Rankings) -> Findings:
    if not document.outputs:
        return Findings(headline="No evaluation has given an output yet.", leaders=[], sureness="", next=[])
    seen = formatting.seen(document)
    return Findings(
        headline=_headline(document, seen),
        leaders=[
            Finding(pair=entry.pair, text=of_pair(document, entry)) for entry in _notable(seen)[:_LEADERS]
        ],
        sureness=_sureness(document, seen),
        next=_next(document, seen),
    )


def _notable(seen: list[Interaction]) -> list[Interaction]:
    """The pairs that may matter overall or in a region; all of them if none may."""
    return [entry for entry in seen if entry.share_interval[1] >= NEGLIGIBLE or entry.local_score] or seen


def _mattering(seen: list[Interaction]) -> list[Interaction]:
    """The confirmed pairs that are not negligible, the largest share first."""
    found = [entry for entry in seen if entry.verdict == "confirmed" and not entry.negligible]
    return sorted(found, key=lambda entry: -(entry.share or 0))


def _with_hot_spots(seen: list[Interaction]) -> list[Interaction]:
    """The confirmed pairs that pass the threshold in a region of at most half of each range."""
    return [entry for entry in seen if entry.verdict == "confirmed" and 0 < entry.local_score <= CELLS / 2]


def _driver(document: Rankings) -> str:
    first = max(document.importance.parameters, key=lambda each: each.first_order or 0)
    return f"; {first.name} alone causes {percent(first.first_order)}" if first.first_order else ""


def _headline(document: Rankings, seen: list[Interaction]) -> str:
    pairs, output = len(document.interactions), document.quantity
    confirmed = [entry for entry in seen if entry.verdict == "confirmed"]
    undecided = len(seen) - len(confirmed)
    if not seen:
        # A fit may give a pair a share that no direct test has shown.
        hinted = [pair_name(entry) for entry in document.interactions if entry.share_interval[0] > NEGLIGIBLE]
        doubt = f" A fit to the runs suggests {listed(hinted, _LEADERS)}, which no test has shown." * bool(
            hinted
        )
        return f"No interaction was seen in the parameters' effects on {output}.{doubt}"
    if not confirmed:
        names = listed([pair_name(entry) for entry in _notable(seen)], _LEADERS)
        doubt = "a table alone confirms no pair" if document.from_table else "no pair is confirmed"
        return f"{names} may interact in their effect on {output}, but {doubt}."
    if len(confirmed) == 1:
        others = " No other pair was seen to." * (pairs > 1 and not undecided)
        sentences = [f"{' and '.join(confirmed[0].pair)} interact in their effect on {output}.{others}"]
    else:
        count = f"All {pairs}" if len(confirmed) == pairs else f"{len(confirmed):,} of the {pairs:,}"
        sentences = [f"{count} pairs of parameters are confirmed to interact in their effect on {output}."]
    mattering, spots = _mattering(seen), _with_hot_spots(seen)
    if len(confirmed) > 1 and mattering and mattering[0].share is not None:
        first = mattering[0]
        clear = all(first.share_interval[0] > each.share_interval[1] for each in seen if each is not first)
        sentences.append(
            f"{pair_name(first)} {'matters' if clear else 'seems to matter'} most, with "
            f"{percent(mattering[0].share)} of the variance."
        )
    if spots and spots[0] not in mattering[:1]:
        subject = pair_name(spots[0]) if len(confirmed) > 1 else "The interaction"
        sentences.append(f"{subject} is strong in one part of the ranges.")
    if not mattering:
        each = "each pair accounts" if len(confirmed) > 1 else "it accounts"
        sentences.append(f"Over the whole ranges {each} for under 1% of the variance{_driver(document)}.")
    elif slight := len(confirmed) - len(mattering):
        sentences.append(
            f"{counted(slight, 'pair')} {'is' if slight == 1 else 'are'} real, but below 1% of the variance."
        )
    if undecided:
        sentences.append(f"{counted(undecided, 'more pair')} may interact.")
    return " ".join(sentences)


def of_pair(document: Rankings, entry: Interaction) -> str:
    """How surely, how much, which way and where."""
    if entry.verdict == "not_seen":
        return "No interaction was seen."
    proof = "Confirmed" + " by new runs" * (not document.importance.exact)
    unproven = "Seen in a fit to the table" if document.from_table else "Seen, but not confirmed"
    verdict = proof if entry.verdict == "confirmed" else unproven
    way = _WAYS[entry.effect].format(document.quantity)
    return f"{verdict}. {_size(document, entry)} {way[0].upper()}{way[1:]}. {_place(document, entry)}".strip()


def _size(document: Rankings, entry: Interaction) -> str:
    if entry.share is None:
        return (
            f"Its share of the variance is unknown; its global score is {formatting.number(entry.global_score)} "
            f"({formatting.interval(*entry.global_interval)})."
        )
    share, doubt = formatting.share(entry.share, entry.share_interval)
    if entry.negligible and entry.local_score:
        return f"It is local: over the whole ranges it accounts for only {share} of the variance."
    if entry.negligible:
        return f"It is real but negligible, with {share} of the variance of {document.quantity}."
    return f"It accounts for {share} of the variance of {document.quantity}{doubt and f' (95% interval {doubt})'}."


def _place(document: Rankings, entry: Interaction) -> str:
    peak = entry.peak
    measured = peak and not peak.error and entry.global_interval[1] is not None
    if peak and measured and entry.global_score / _EVEN < abs(peak.derivative) < _EVEN * entry.global_score:
        return "No place was found to stand out: its strongest test is about as strong as its mean."
    if entry.local_score and entry.regions:
        first, more = entry.regions[0], len(entry.regions) - 1
        way = f"{first.effect}, " if first.effect and first.effect != entry.effect else ""
        return (
            f"It is strongest for {in_words(first.bounds, document.parameters)} ({way}up to "
            f"{formatting.number(float(f'{first.strength:.2g}'))} times the typical interaction of all pairs)"
            + f", and stands out in {counted(more, 'other region')} too" * bool(more)
            + "."
        )
    if not peak:
        return (
            "No region of the fit stands out."
            if document.from_table
            else "Where it is strongest is not yet known."
        )
    point = {name: (peak.point[name], peak.stepped[name]) for name in entry.pair}
    return f"No region stands out; its strongest test was over {in_words(point, document.parameters)}."


def _sureness(document: Rankings, seen: list[Interaction]) -> str:
    if document.importance.exact:
        return "Every combination was run, so the answer is exact and nothing is hidden."
    if document.from_table:
        return (
            "Everything rests on a fit to the table: no pair was tested directly, and noise was not measured. "
            + document.hidden
        )
    if not seen:
        return document.hidden
    if document.settled == 1:
        return (
            "The ranking is settled: the leading pairs are confirmed, each with a firm score or place. "
            + document.hidden
        )
    return f"The ranking is {document.settled:.0%} settled, so its order may still change. {document.hidden}"


def _next(document: Rankings, seen: list[Interaction]) -> list[str]:
    steps, mattering = [], _mattering(seen)
    unsure = document.settled < 1 or document.hidden_share >= formatting.UNSCOUTED
    if not document.evaluations:
        aim = "confirm a pair" if seen else "test the pairs directly"
        steps.append(f"To {aim}, give these runs to a study that can run the model.")
    elif document.strategy == "paper":
        steps.append("To confirm a pair, run the adaptive strategy.")
    elif unsure and not document.importance.exact:
        steps.append(f"Raise the budget, say to {2 * document.evaluations:,}; a stored study keeps its runs.")
    elif not seen:
        steps.append("Within these ranges, the parameters can be studied one at a time.")
    if mattering:
        steps.append(
            f"Vary {' and '.join(mattering[0].pair)} together, not one at a time, when you fit the model or plan "
            "an experiment."
        )
    if spots := _with_hot_spots(seen):
        steps.append(
            f"For a closer look at {pair_name(spots[0])}, narrow the ranges to its strongest region."
        )
    # A hot spot may add little variance, and still depend on its pair and on their partners.
    hot = {name for entry in spots for name in entry.pair}
    local = {name for entry in seen if hot & set(entry.pair) for name in entry.pair}
    if fixable := [x.name for x in document.importance.parameters if x.fixable and x.name not in local]:
        steps.append(
            f"For {document.quantity}, {listed(fixable, 5)} can be held fixed: {'each' if fixable[1:] else 'it'} "
            "causes under 1% of the variance."
        )
    if document.failures:
        steps.append(
            f"Look into the {counted(document.failures, 'failed run')}: where the model fails, nothing is known."
        )
    return steps
