"""Records as a kind, a JSON header and bytes."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.readouts.packing import pack, unpack
from hint_adaptive.study.records import Cores, Failure, Note, Quads, Record, Results, Retry, Round, Rows

_TABLES = (Cores, Rows, Quads)
_PACKED = "packed"


def encode(record: Record) -> tuple[str, str, bytes]:
    arrays: dict[str, NDArray[Any]]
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
        arrays = {"runs": record.runs} | {f"output.{name}": x for name, x in record.outputs.items()}
    elif isinstance(record, Retry):
        kind, facts, arrays = "retry", {}, {"runs": record.runs}
    else:
        kind, facts, arrays = "note", record.facts, record.arrays
    layout, parts = [], []
    for name, array in arrays.items():
        packed = kind != "round" and array.ndim == 2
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
        tables: list[Any] = [
            table(*(arrays[f"{table.__name__}.{name}"] for name in table._fields)) for table in _TABLES
        ]
        return Round(*tables)
    if kind == "note":
        return Note(facts, arrays)
    runs = arrays.pop("runs")
    if kind == "retry":
        return Retry(runs)
    outputs = {name.removeprefix("output."): array for name, array in arrays.items()}
    return Results(runs, outputs, facts["seconds"], [Failure(*failure) for failure in facts["failures"]])
