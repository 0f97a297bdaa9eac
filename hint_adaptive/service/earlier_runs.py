"""A table of runs made elsewhere, on its way from a client to its study's store.

It waits in the study's folder while a few of its runs are made again, which may outlast the service.
"""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hint_adaptive.errors import SpecError, StoreError
from hint_adaptive.inputs.runs import runs_in
from hint_adaptive.inputs.sheets import MAX_CELLS, read_sheet
from hint_adaptive.service.documents import MAX_BODY_BYTES, NewStudy
from hint_adaptive.service.folder import on_disk, write
from hint_adaptive.study.records import Imported
from hint_adaptive.study.spec import Study

MAX_COLUMNS = 2000
_FILE = "runs.json"


def to_send(source: Any, study: Study) -> dict[str, Any]:
    """The keys of a `NewStudy` for a data frame, or for a file on the client's machine."""
    sheet = read_sheet(source, study.parameters)
    runs_in(sheet, study)  # It refuses two columns of one heading, which JSON would merge.
    columns = {
        column.heading: [
            column.words.get(row, None if math.isnan(x) else x)
            for row, x in enumerate(column.numbers.tolist())
        ]
        for column in sheet.columns
    }
    keys = {
        "runs": columns,
        "runs_file": {"name": sheet.name, "places": list(map(str, sheet.places)), "unit": sheet.unit},
    }
    if (size := len(json.dumps(keys))) > MAX_BODY_BYTES:
        raise SpecError(
            f"{sheet.name} takes {size / 1e6:.1f} MB as JSON, and a service takes {MAX_BODY_BYTES / 1e6:g}; "
            "leave out rows or columns, or use `run` or `ask`"
        )
    return keys


def received(new: NewStudy, study: Study) -> Imported | None:
    if new.runs is None:
        return None
    headings = {heading for run in new.runs for heading in run} if isinstance(new.runs, list) else new.runs
    if len(headings) > MAX_COLUMNS or len(headings) * len(new.runs) > MAX_CELLS:
        raise SpecError(f"runs may have {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells")
    sheet = read_sheet(new.runs, study.parameters)
    if (file := new.runs_file) and len(file.places) == len(sheet):
        sheet = replace(sheet, **dict(file))
    return runs_in(sheet, study)


def keep(folder: Path, table: Imported) -> None:
    write(folder / _FILE, json.dumps(vars(table), default=np.ndarray.tolist))


def waiting(folder: Path) -> Imported | None:
    if not (path := folder / _FILE).exists():
        return None
    with on_disk(path):
        try:
            kept = json.loads(path.read_bytes())
            outputs = {name: np.array(values, float) for name, values in kept["outputs"].items()}
            return Imported(
                np.array(kept["points"]), np.array(kept["seeds"]), outputs, tuple(kept["remarks"])
            )
        except (ValueError, LookupError, TypeError):
            raise StoreError(f"{path} is damaged; start the study again with its runs") from None


def forget(folder: Path) -> None:
    with on_disk(folder):
        (folder / _FILE).unlink(missing_ok=True)
