"""What each word of a report means."""

from hint_adaptive.report import formatting
from hint_adaptive.study.results import Rankings


def of_ranking(document: Rankings) -> dict[str, str]:
    """The columns of the ranking."""
    verdicts = (
        "confirmed: new runs showed the interaction again, clear of noise; undecided: seen, but not yet confirmed."
        if document.strategy == "adaptive"
        else "undecided: seen. The published strategy measures no noise, so it confirms nothing."
    )
    if document.from_table:
        verdicts = "undecided: a fit to the table shows the interaction. Only new runs can confirm it."
    return {
        "Verdict": verdicts,
        "Effect": "synergy: raising both gives a higher output than adding their separate effects predicts; "
        f"antagonism: a lower one; mixed: each in places; {formatting.UNCLEAR}: the runs do not yet tell.",
        "Share": "how much of the output's variance involves both parameters together. Below 1% the "
        "interaction is negligible overall, though it may still be strong in a small region.",
        "Local": "the width, in % of each range, of the largest square of the pair's map that averages over "
        f"{document.threshold:g} times the typical interaction of all pairs. It finds hot spots, and 0 does not "
        "mean weak: an even interaction scores 0 among few pairs, and 100 among many that do nothing.",
        "Global": "the mean size of the interaction (the mixed derivative), in output units per range × range. "
        "For y = 3ab, with both from 0 to 1, it is 3.",
    }


def others(document: Rankings) -> dict[str, str]:
    """The rest of a page's words."""
    words = {
        "Interaction": "the effect of one parameter depends on the value of the other, so that the two effects do "
        "not simply add.",
        "Evaluation, run": "one call of the model, at one value of each parameter.",
        "Mixed derivative": "from four runs (with neither parameter moved, one, the other and both): what moving "
        "both does beyond the sum of the single moves, divided by the two steps. A choice moves along its list.",
        "Step": f"how far a parameter is moved for that: here {100 * document.step:g}% of its range. Finer detail "
        "is averaged away.",
        "SD": "the unit of the maps: the typical size of the mixed derivative over all pairs, here "
        f"{formatting.number(document.sd)}.",
        "Region": f"a part of a pair's map where the interaction passes the threshold of {document.threshold:g} SD.",
        "Peak": "the strongest interaction of a pair that four real runs have shown.",
        "Settled": "the share of the leading pairs that are confirmed, and whose score or place is firm.",
        "First-order index": "the share of the output's variance that a parameter causes by itself.",
        "Total index": "the share that it causes alone or with others. If that is below 1%, it can be held fixed.",
        "Interval": "the range in which the true value lies, with 95% confidence.",
    }
    if document.importance.exact:
        words["Step"] = "how far a parameter is moved for that: here to its next level."
    if document.from_table:
        words["Mixed derivative"] = (
            "how fast the effect of one parameter changes with the other, here in a fit to the table."
        )
        del words["Step"], words["Peak"], words["Settled"]
    return words
