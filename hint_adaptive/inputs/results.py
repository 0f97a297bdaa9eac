"""The tables of `ask` and `tell`: a row for each run, with its id."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.inputs.sheets import Column, Sheet, read_sheet
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.runs import Told
from hint_adaptive.study.validation import Value

_ID_HEADINGS = ("run", "run_id")


def id_heading(parameters: Mapping[str, Parameter]) -> str:
    heading = "id"
    while heading in parameters:
        heading += "_"
    return heading


@dataclass
class ResultTable:
    told: list[Told] = field(default_factory=list)
    blank: int = 0
    """Rows with no result yet."""
    faults: list[str] = field(default_factory=list)
    """Why rows could not be read."""
    unread: list[str] = field(default_factory=list)
    """The headings of the columns of text."""


def read_results(path: Path, parameters: Mapping[str, Parameter]) -> ResultTable:
    """Every column of numbers is an output, but for the id, the seed and the parameters."""
    headings = [name for name in (id_heading(parameters), *_ID_HEADINGS) if name not in parameters]
    sheet = read_sheet(path, [*headings, *parameters])
    ids = next(filter(None, (sheet.find(name, parameters) for name in headings)), None)
    if not ids:
        raise SpecError(f"{sheet.name} has no column {headings[0]!r}; keep it from the file that `ask` wrote")
    given = {
        name: column for name in parameters if (column := sheet.find(name, parameters)) and column is not ids
    }
    failure = None if "failure" in parameters else sheet.find("failure", parameters)
    failure = failure if failure and np.isnan(failure.numbers).all() else None
    known = {ids, failure, sheet.find("seed", parameters), *given.values()}
    others = [column for column in sheet.columns if column not in known and not column.is_numbering]
    outputs = {column.heading: column for column in others if column.is_numeric}
    if len(outputs) < sum(column.is_numeric for column in others):
        raise SpecError(f"{sheet.name} has two columns with the same heading; rename one")
    table = ResultTable(unread=[column.heading for column in others if not column.is_numeric])
    if table.unread and not outputs and not failure:
        word = next(iter(others[0].strays.values()))
        raise SpecError(
            f"{sheet.name} has no column of numbers to tell; {others[0].heading!r} holds {word!r:.80}"
        )
    _read_rows(table, sheet, ids, outputs, failure, _values(given, parameters))
    return table


def _values(given: dict[str, Column], parameters: Mapping[str, Parameter]) -> list[dict[str, Value]]:
    rows: list[dict[str, Value]] = [{} for _ in next(iter(given.values())).numbers] if given else []
    for name, column in given.items():
        choices = parameters[name].choices or ()
        positions = column.positions(choices)
        for row in np.flatnonzero(~column.blank).tolist():
            value = column.words.get(row, float(column.numbers[row]))
            rows[row][name] = value if np.isnan(positions[row]) else choices[int(positions[row])]
    return rows


def _read_rows(
    table: ResultTable,
    sheet: Sheet,
    ids: Column,
    outputs: dict[str, Column],
    failure: Column | None,
    values: list[dict[str, Value]],
) -> None:
    strays = {row: (name, word) for name, column in outputs.items() for row, word in column.strays.items()}
    empty = np.all([np.ones(len(sheet), bool), *(column.blank for column in outputs.values())], axis=0)
    for row in range(len(sheet)):
        cause = failure.strays.get(row) if failure else None
        numbers = {
            name: x for name, column in outputs.items() if np.isfinite(x := float(column.numbers[row]))
        }
        where = f"{sheet.name}, {sheet.rows_named([row])}"
        if empty[row] and not (failure and row in failure.words):
            table.blank += 1
        elif row in strays and not cause:
            table.faults.append(f"{where}: {strays[row][0]} is {strays[row][1]!r:.80}; give a number, or nan")
        elif np.isnan(ids.numbers[row]):
            table.faults.append(f"{where}: the id is {ids.words.get(row, 'missing'):.80}")
        else:
            run = float(ids.numbers[row])
            result: Any = SimulatorError(cause) if cause else numbers
            table.told.append(
                Told(int(run) if run.is_integer() else run, result, values[row] if values else None)
            )
