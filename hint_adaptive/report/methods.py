"""A methods paragraph that is true of the study at hand: it names only what was done in it."""

from hint_adaptive.report import formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.formatting import counted, listed
from hint_adaptive.study.origin import installed_version
from hint_adaptive.study.results import Rankings

REFERENCE = (
    "Doron, M., Segev, I. and Shahaf, D. (2019). Discovering unexpected local nonlinear interactions in "
    "scientific black-box models. KDD 2019."
)


_POOLED = "root mean square over all pairs"


def paragraph(report: BaseReport, output: str | None = None) -> str:
    document = report.document("local", output)
    parts = (_subject, _space, _measure, _runs, _estimates, _verdicts, _shares)
    return " ".join(sentence for part in parts for sentence in part(report, document) if sentence)


def _subject(report: BaseReport, document: Rankings) -> list[str]:
    origins, paper = report.evidence.origins, document.strategy == "paper"
    model = f"the model ({origins[-1].model})" if origins else "the model"
    return [
        f"We looked for pairwise interactions among {report.evidence.space.size} parameters of {model}, in their "
        f"effect on {document.quantity}, with hint-adaptive {installed_version()}, "
        f"{'using the published algorithm of' if paper else 'which builds on'} HINT ({formatting.PAPER}).",
        document.about or "",
    ]


def _space(report: BaseReport, _: Rankings) -> list[str]:
    study = report.study
    logged = [name for name, each in study.varied.items() if each.logarithmic]
    weighted = [f"{name}: {law}" for name, each in study.varied.items() if (law := each.law())]
    held = [f"{name} = {each.held}" for name, each in study.parameters.items() if each.held is not None]
    uniform = "uniform for the others" if len(weighted) < len(study.varied) else ""
    weights = (
        f"follow the parameters' distributions ({'; '.join(filter(None, [listed(weighted), uniform]))})"
        if weighted
        else "are uniform over these ranges"
    )
    return [
        f"Each parameter was scaled to its range{f' ({listed(logged)} on a logarithmic scale)' * bool(logged)}, "
        f"and means {weights}{f', subject to {listed(study.constraints)}' * bool(study.constraints)}.",
        f"We held {listed(held)}." * bool(held),
    ]


def _measure(report: BaseReport, document: Rankings) -> list[str]:
    if document.from_table:
        return [
            "A pair's interaction was defined as the mixed derivative of a fit to the runs, which is zero where "
            "the two effects add."
        ]
    return [
        "A pair's interaction was defined as the mixed finite difference of the output, which is zero where the "
        f"two effects add, {formatting.spacing(document, report.study.varied)}."
    ]


def _runs(report: BaseReport, document: Rankings) -> list[str]:
    study, pilot = report.study, document.pilot
    gaps = sum(group.count for group in document.gap_groups if document.output in group.outputs)
    lost = [f"{document.failures:,} that failed"] * bool(document.failures)
    lost += [f"{gaps:,} without a value"] * bool(gaps)
    placed = (
        "in full stencils at uniformly drawn points"
        if document.strategy == "paper"
        else "at points chosen adaptively"
    )
    if document.importance.exact:
        placed = "covering every combination"
    repeated = f", with {study.copies} repeats averaged at each point" * (study.copies > 1)
    shared = ", and the four runs of a difference shared a seed" * bool(pilot.honours_seed)
    return [
        f"The model was run {counted(document.evaluations, 'time')} (seed {study.seed}), {placed}{repeated}."
        * bool(document.evaluations),
        f"The analysis {'also ' * bool(document.evaluations)}used {formatting.runs(document.imported)} made elsewhere."
        * bool(document.imported),
        f"We left out {listed(lost)}." * bool(lost),
        f"The output was found to be stochastic{shared}." * bool(pilot.stochastic),
    ]


def _estimates(_: BaseReport, document: Rankings) -> list[str]:
    if not formatting.seen(document):
        return ["No pair was seen to interact.", document.hidden]
    if document.strategy == "paper":
        source = "Maps interpolate the differences linearly, after clipping them at their 0.1% and 99.9% quantiles."
        unit = "standard deviation of the clipped differences"
    elif document.importance.exact:
        source, unit = "Scores and maps were computed exactly.", _POOLED
    else:
        unit = _POOLED
        source = (
            "Scores and maps come from a fit of the output (a polynomial if one matched every run, and otherwise a "
            "Gaussian process, averaged with small neural networks where those predicted left-out runs as well)"
        )
        source += (
            ", corrected by directly evaluated differences, or from those alone for a pair with no adequate fit."
            if document.evaluations
            else "."
        )
    return [
        source,
        "A pair's global score is the mean size of its interaction per unit area. Its local score is the side of the "
        f"largest square of its map whose mean size exceeds {document.threshold:g} times the {unit}.",
    ]


def _verdicts(_: BaseReport, document: Rankings) -> list[str]:
    if document.importance.exact:
        return []
    if document.from_table:
        return ["We made no further runs, so no pair was tested directly or confirmed."]
    if not any(entry.verdict == "confirmed" for entry in document.interactions):
        return ["No pair was confirmed by further runs."] * bool(formatting.seen(document))
    test = (
        "fresh repeats of one difference passed a sequential test, which for symmetric noise keeps the chance of "
        "any false confirmation below 3%"
        if document.pilot.stochastic
        else "a substantial difference, clear of numerical noise, recurred in new runs"
    )
    return [f"A pair was called confirmed only when {test}."]


def _shares(_: BaseReport, document: Rankings) -> list[str]:
    importance = document.importance
    if all(each.total is None for each in importance.parameters):
        return []
    source = (
        "computed exactly from every combination"
        if importance.exact
        else "estimated from a fit to the same runs"
    )
    return [
        f"Sobol indices and each pair's share of the variance (its total interaction index) were {source}."
        + " Intervals are at the 95% level." * (not importance.exact)
    ]
