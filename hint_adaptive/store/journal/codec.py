"""Records as a kind, a JSON header and bytes."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.readouts.packing import pack, unpack
from hint_adaptive.study.records import (
    OWN,
    Asked,
    Cores,
    Failure,
    Imported,
    Note,
    Quads,
    Record,
    Results,
    Retry,
    Round,
    Rows,
)

_TABLES = (Cores, Rows, Quads)
_PACKED = "packed"
_OUTPUT = "output."


def _labelled(outputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {_OUTPUT + name: values for name, values in outputs.items()}


def encode(record: Record) -> tuple[str, str, bytes]:
    arrays: dict[str, NDArray[Any]]
    facts: dict[str, Any]
    if isinstance(record, Round):
        kind, facts = "round", {}
        arrays = {
            f"{type(table).__name__}.{name}": array
            for table in record
            for name, array in table._asdict().items()
        }
    elif isinstance(record, Results):
        kind = "results" if len(record.failures) < len(record.runs) else "failures"
        facts = {"seconds": record.seconds, "failures": record.failures}
        arrays = {"runs": record.runs} | _labelled(record.outputs)
    elif isinstance(record, Retry):
        kind, facts, arrays = "retry", {}, {"runs": record.runs}
    elif isinstance(record, Asked):
        kind, facts, arrays = "asked", {"time": record.time}, {"runs": record.runs}
    elif isinstance(record, Imported):
        kind, facts = "imported", {"remarks": record.remarks}
        arrays = {"points": record.points, "seeds": record.seeds} | _labelled(record.outputs)
    else:
        kind, facts, arrays = "note", record.facts, record.arrays
    layout, parts = [], []
    for name, array in arrays.items():
        packed = kind not in ("round", "imported") and array.ndim == 2
        parts.append(pack(array) if packed else array.tobytes())
        layout.append((name, _PACKED if packed else array.dtype.str, array.shape, len(parts[-1])))
    return kind, json.dumps([facts, layout]), b"".join(parts)


def decode(kind: str, header: str, data: bytes) -> Record:
    facts, layout = json.loads(header)
    arrays: dict[str, NDArray[Any]] = {}
    offset = 0
    for name, dtype, shape, size in layout:
        part, offset = data[offset : offset + size], offset + size
        arrays[name] = (unpack(part) if dtype == _PACKED else np.frombuffer(part, dtype)).reshape(shape)
    if kind == "round":
        # Before format 3, every row was run.
        arrays.setdefault("Rows.source", np.full(len(arrays["Rows.core"]), OWN, "i4"))
        tables: list[Any] = [
            table(*(arrays[f"{table.__name__}.{name}"] for name in table._fields)) for table in _TABLES
        ]
        return Round(*tables)
    if kind == "note":
        return Note(facts, arrays)
    outputs = {name.removeprefix(_OUTPUT): x for name, x in arrays.items() if name.startswith(_OUTPUT)}
    if kind == "imported":
        return Imported(arrays["points"], arrays["seeds"], outputs, tuple(facts["remarks"]))
    runs = arrays["runs"]
    if kind == "retry":
        return Retry(runs)
    if kind == "asked":
        return Asked(runs, facts["time"])
    return Results(runs, outputs, facts["seconds"], [Failure(*failure) for failure in facts["failures"]])
