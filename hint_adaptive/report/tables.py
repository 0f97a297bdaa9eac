"""The tables of a page or a notebook: as they are read, and as they are saved."""

from collections.abc import Iterable, Sequence

import numpy as np

from hint_adaptive.report import exports, formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.study.importance import Interval, Sensitivity
from hint_adaptive.study.origin import installed_version
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.records import Columns
from hint_adaptive.study.results import Rankings
from hint_adaptive.study.validation import Frozen


class Table(Frozen):
    name: str
    """For its file."""
    title: str
    note: str
    headings: list[str]
    rows: list[list[str]]
    csv: str


def _table(
    name: str,
    title: str,
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    note: str = "",
    saved: Iterable[Columns] = (),
) -> Table:
    """It is saved as it is read, unless `saved` has its numbers in full."""
    as_read = [{heading: np.array([row[k] for row in rows], object) for k, heading in enumerate(headings)}]
    csv = "".join(exports.as_csv(saved or as_read))
    return Table(name=name, title=title, note=note, headings=headings, rows=rows, csv=csv)  # type: ignore[arg-type]


def _exactly(value: float) -> str:
    return f"{value:.12g}"


def settings(report: BaseReport, output: str | None) -> Table:
    study, document, origins = report.study, report.document("local", output), report.evidence.origins
    unknown = "not recorded" if report.evaluations else "none: the runs were made elsewhere"
    days = list(dict.fromkeys(str(each.date) for each in (*origins[:1], *origins[-1:])))
    versions = list(dict.fromkeys(each.version for each in origins))
    older = f" (runs by {formatting.listed(versions)})" * (versions not in ([], [installed_version()]))
    stochastic = document.pilot.stochastic
    facts = {
        "Model": formatting.listed(list(dict.fromkeys(each.model for each in origins))) or unknown,
        "Run on": " to ".join(days) or "not recorded",
        "Software": f"hint-adaptive {installed_version()}{older}",
        "Outputs": formatting.listed(report.outputs, 30),
        "Evaluations": f"{report.evaluations:,} of a budget of {f'{study.budget:,}' if study.budget else 'no end'}, "
        f"{report.failures:,} failed" * bool(report.evaluations),
        "Imported runs": f"{report.imported:,}" * bool(report.imported),
        "Seed": str(study.seed),
        "Strategy": study.strategy,
        "Step": "one level: every combination was run"
        if document.importance.exact
        else formatting.step(document),
        "Repeats": "as noise requires" if study.repeats == "auto" else f"{study.repeats} at each point",
        "Noise": "not measured"
        if stochastic is None
        else f"stochastic, with a standard deviation of {formatting.number(document.pilot.noise)}"
        if stochastic
        else "none: repeated runs agree",
        "Threshold": f"{study.threshold:g} SD",
        "Expected": "that effects add" if study.prior == "add" else "that effects multiply",
        "Constraints": "; ".join(study.constraints),
        "Missing values": str(study.model_dump(mode="json")["missing"] or ""),
        "Time limit": f"{study.timeout:g} s for a run" if study.timeout else "",
    }
    if document.from_table:
        for unused in ("Run on", "Strategy", "Step", "Repeats"):
            del facts[unused]
    return _table("settings", "What was run", ("Setting", "Value"), [row for row in facts.items() if row[1]])


def _parameter(parameter: Parameter) -> list[str]:
    if parameter.held is not None:
        return [f"held at {parameter.held}", "", ""]
    if parameter.choices:
        return [", ".join(map(str, parameter.choices)), "choices", parameter.law() or "uniform"]
    scale = ("log" if parameter.logarithmic else "linear") + ", whole numbers" * parameter.discrete
    even = "log-uniform" if parameter.logarithmic else "uniform"
    return [" to ".join(map(_exactly, parameter.span())), scale, parameter.law() or even]


def parameters(report: BaseReport) -> Table:
    study = report.study
    groups = {name: group for group, members in study.groups.items() for name in members}
    headings = ["Parameter", "Range", "Scale", "Distribution", "Unit", "Group"]
    rows = [
        [name, *_parameter(each), each.unit or "", groups.get(name, "")]
        for name, each in study.parameters.items()
    ]
    used = [k for k in range(len(headings)) if any(row[k] for row in rows)]
    return _table(
        "parameters",
        "Parameters",
        [headings[k] for k in used],
        [[row[k] for k in used] for row in rows],
        "Every finding holds within these ranges, and may change with them.",
    )


def _share(share: float | None, interval: Interval) -> str:
    text, doubt = formatting.share(share, interval)
    return text + f" ({doubt})" * bool(doubt)


def _indices(each: Sensitivity) -> list[str]:
    first, total = (
        _share(each.first_order, each.first_order_interval),
        _share(each.total, each.total_interval),
    )
    return [each.name, first, total, "yes" if each.fixable else "no"]


def shares(document: Rankings) -> list[Table]:
    """Of parameters, groups and triples; those that have no row are left out."""
    importance, output = document.importance, document.output
    columns = ("Alone (first-order)", "With others (total)", "Can be fixed")
    note = f"Shares of the variance of {document.quantity}, with 95% intervals."
    ranked = sorted(importance.parameters, key=lambda each: -(each.total or 0))
    found = [
        _table(
            f"{output}-sobol-indices",
            "Each parameter's share",
            ("Parameter", *columns),
            list(map(_indices, ranked)),
            f"{note} A parameter below 1% in both can be held fixed, unless a small region matters to you.",
            exports.sensitivity_table(document),
        ),
        _table(
            f"{output}-triples",
            "Three at a time",
            ("Parameters", "Share"),
            [
                [" × ".join(each.triple), _share(each.share, each.share_interval)]
                for each in importance.triples
                if each.share >= formatting.SMALLEST_SHARE
            ],
            f"{note} In a triple, the third parameter changes how the other two interact.",
        ),
        _table(
            f"{output}-groups",
            "Each group's share",
            ("Group", *columns),
            list(map(_indices, importance.groups)),
            note,
        ),
        _table(
            f"{output}-group-pairs",
            "Pairs of groups",
            ("Groups", "Share"),
            [
                [" × ".join(each.pair), _share(each.share, each.share_interval)]
                for each in importance.group_pairs
            ],
            note,
        ),
    ]
    return [table for table in found if table.rows]
