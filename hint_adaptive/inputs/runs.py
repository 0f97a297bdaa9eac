"""Runs made elsewhere: a table with a column for each parameter and each output."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from hint_adaptive.errors import SpecError
from hint_adaptive.inputs.sheets import Column, Sheet, read_sheet, summary_rows, unquoted
from hint_adaptive.readouts.missing import without_missing
from hint_adaptive.readouts.names import COMPANIONS
from hint_adaptive.study.axis import Axis
from hint_adaptive.study.parameter import MAX_CHOICES, Parameter
from hint_adaptive.study.records import SEED_RANGE, Bools, Floats, Imported, Ints
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import MAX_OUTPUTS, REFERENCE, Study
from hint_adaptive.study.validation import MAX_NAME_LENGTH, Value

_BOOKKEEPING = re.compile(
    r"(run|eval|job|sample|case|row)?[ _]?(id|index|no|number)|run|seed|role|failure", re.I
)
_RESULT = re.compile(r"(y|out(put)?|result|response(_fn)?|qoi|target|objective)[ _]?\d*", re.I)
_SLACK = 1e-5
"""Of a range. A run at a bound may have been written with few digits."""
_SAME_HELD = 5e-4


def read_runs(source: Any, study: Study) -> Imported:
    """`source` is a data frame, or the path of a CSV file or a workbook."""
    return runs_in(read_sheet(source, study.parameters), study)


def runs_in(sheet: Sheet, study: Study, outputs: Sequence[str] = ()) -> Imported:
    """The rows that lie within the study, with remarks on the rest. By default every other column is an output."""
    if study.strategy == "paper":
        raise SpecError(
            'the published estimator takes only its own stencils; use runs with strategy="adaptive"'
        )
    space, remarks = Space.of(study), list[str]()
    given = {name: column for name in study.parameters if (column := sheet.find(name, study.parameters))}
    if absent := [name for name in space.names if name not in given]:
        raise SpecError(f"{sheet.name} has no column for {', '.join(absent):.300}; {_listing(sheet)}")
    chosen = [_required(sheet, name) for name in outputs] or _outputs(sheet, given.values(), remarks)
    values = _values(sheet, study, chosen, remarks)
    points = np.column_stack([_unit(given[axis.name], axis) for axis in space.axes])
    kept = np.ones(len(sheet), bool)

    def leave_out(rows: Bools, why: str) -> None:
        if len(found := np.flatnonzero(rows & kept)):
            remarks.append(
                f"{len(found):,} of {len(sheet):,} left out, {why}: {sheet.rows_named(found.tolist())}."
            )
            kept[found] = False

    leave_out(np.isin(np.arange(len(sheet)), summary_rows(sheet)), "as sums or means")
    for axis, unit in zip(space.axes, points.T, strict=True):
        if not axis.choices:
            leave_out(np.isnan(given[axis.name].numbers), f"with no number for {axis.name}")
        leave_out(np.isnan(unit), f"out of bounds, as {axis.name} is not {_allowed(axis)}")
    for name, value in space.held.items():
        if name in given:
            leave_out(~_holds(given[name], value), f"as {name} is not {value!r}")
    leave_out(~space.valid(np.nan_to_num(points)), "as they break a constraint")
    leave_out(np.all([np.isnan(column) for column in values.values()], axis=0), "with no result")
    if not kept.any():
        raise SpecError(" ".join([f"{sheet.name} has no run that can be used.", *remarks]))
    return Imported(
        points[kept],
        _seeds(sheet, study)[kept],
        {name: column[kept] for name, column in values.items()},
        tuple(f"In {sheet.name}, {remark}" for remark in remarks),
    )


def _listing(sheet: Sheet) -> str:
    return f"its columns are {', '.join(column.heading for column in sheet.columns) or 'none':.600}"


def _required(sheet: Sheet, name: str) -> Column:
    if column := sheet.find(name):
        return column
    raise SpecError(f"{sheet.name} has no column {name!r}; {_listing(sheet)}")


def _others(sheet: Sheet, taken: Collection[Column]) -> list[Column]:
    """Without the columns that only number or label the runs."""
    return [
        column
        for column in sheet.columns
        if column not in taken and not column.is_numbering and not _BOOKKEEPING.fullmatch(column.heading)
    ]


def _outputs(sheet: Sheet, taken: Collection[Column], remarks: list[str]) -> list[Column]:
    others = _others(sheet, taken)
    numeric = [column for column in others if column.is_numeric and np.isfinite(column.numbers).any()]
    if not numeric:
        raise SpecError(f"{sheet.name} has no column of results beside the parameters; {_listing(sheet)}")
    if unread := [column.heading for column in others if column not in numeric]:
        remarks.append(f"these columns hold no results: {', '.join(unread):.300}.")
    # The first output is the one that is shown, so settings that were only written down go last.
    return sorted(numeric, key=_is_constant)


def _is_constant(column: Column) -> bool:
    return len(np.unique(column.numbers[np.isfinite(column.numbers)])) + len(set(column.strays.values())) < 2


def _values(sheet: Sheet, study: Study, columns: list[Column], remarks: list[str]) -> dict[str, Floats]:
    if len(columns) > MAX_OUTPUTS:
        raise SpecError(f"{sheet.name} has {len(columns)} columns of results; the most is {MAX_OUTPUTS}")
    values = {}
    for column in columns:
        name = column.heading
        if name in values:
            raise SpecError(f"{sheet.name} has two columns headed {name!r}; rename one")
        if len(name) > MAX_NAME_LENGTH or name.startswith(REFERENCE) or name.endswith(COMPANIONS):
            raise SpecError(f"{sheet.name}: {name!r:.80} cannot name an output; rename the column")
        if strays := column.strays:
            word = next(iter(strays.values()))
            remarks.append(
                f"{name} is a gap where it holds text such as {word!r:.40}: {sheet.rows_named(strays)}."
            )
        values[name] = without_missing(study, name, column.numbers)
    return values


def _unit(column: Column, axis: Axis) -> Floats:
    """NaN where the value is not one of the axis's."""
    numbers = column.positions(axis.choices) if axis.choices else column.numbers
    with np.errstate(invalid="ignore", divide="ignore"):
        unit = axis.unit(np.rint(numbers) if axis.discrete else numbers)
    whole = np.abs(numbers - np.rint(numbers)) < 1e-9 if axis.discrete else True
    return np.where(
        whole & (np.abs(unit - 0.5) <= 0.5 + _SLACK * (not axis.discrete) + 1e-15), unit.clip(0, 1), np.nan
    )


def _allowed(axis: Axis) -> str:
    if axis.choices:
        return f"one of {', '.join(map(str, axis.choices)):.200}"
    return f"{'a whole number ' * axis.discrete}from {axis.low:g} to {axis.high:g}"


def _holds(column: Column, value: Value) -> Bools:
    if isinstance(value, float):
        return np.isclose(column.numbers, value, _SAME_HELD, 0) | column.blank
    return np.asarray((column.positions([value]) == 0) | column.blank)


def _seeds(sheet: Sheet, study: Study) -> Ints:
    """The table's where it has them, and else a different one for each run."""
    seeds = np.random.default_rng([study.seed, len(sheet)]).integers(1, SEED_RANGE, len(sheet))
    if column := sheet.find("seed", study.parameters):
        known = np.isfinite(column.numbers)
        seeds[known] = 1 + (column.numbers[known] - 1) % (SEED_RANGE - 1)
    return seeds


def parameters_in(
    sheet: Sheet, names: Sequence[str], outputs: Sequence[str]
) -> tuple[dict[str, Parameter], str]:
    """Parameters over the ranges that their columns cover, and a remark that says so.

    Without `names`, every column is one but the outputs: those given, those named as results, or the last.
    """
    if names:
        columns = {name: _required(sheet, name) for name in names}
    else:
        others = [column for column in _others(sheet, ()) if column.is_numeric or _is_choice(column)]
        numeric = [column for column in others if column.is_numeric and not _is_constant(column)]
        results = [_required(sheet, name) for name in outputs]
        results = (
            results or [column for column in numeric if _RESULT.fullmatch(column.heading)] or numeric[-1:]
        )
        columns = {each.heading: each for each in others if each not in results and not _is_constant(each)}
    runs = ~np.isin(np.arange(len(sheet)), summary_rows(sheet))
    parameters = {name: _covered(sheet, column, runs) for name, column in columns.items()}
    logs = ", ".join(name for name, parameter in parameters.items() if parameter.log)
    remark = f"The parameters were taken to be {', '.join(parameters):.600}, over the ranges of their columns"
    return parameters, remark + (f"; {logs:.300} on a log scale." if logs else ".")


def _is_choice(column: Column) -> bool:
    """A label that differs in most rows names the runs."""
    return len(set(column.strays.values())) <= min(MAX_CHOICES, len(column.numbers) / 10)


def _covered(sheet: Sheet, column: Column, runs: Bools) -> Parameter:
    if not column.is_numeric:
        return Parameter(choices=tuple(sorted({unquoted(word) for word in column.strays.values()})))
    levels = np.unique(column.numbers[runs & np.isfinite(column.numbers)])
    if not len(levels):
        raise SpecError(f"{sheet.name}: the column {column.heading!r} is empty")
    low, high = float(levels[0]), float(levels[-1])
    log = 0 < 10 * low < high and _unevenness(np.log(levels)) < _unevenness(levels) / 2
    whole = bool((levels == np.rint(levels)).all() and np.abs(levels).max() <= 2**50)
    return Parameter(low=low, high=high, log=log, integer=whole)


def _unevenness(levels: Floats) -> float:
    """How far sorted values lie from an even spacing, as a share of their range."""
    return float(np.abs((levels - levels[0]) / np.ptp(levels) - np.linspace(0, 1, len(levels))).max())
