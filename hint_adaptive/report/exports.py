"""Rankings and raw evaluations as tables: CSV text in chunks, or data frames."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.importance import Interval
from hint_adaptive.study.records import RETRIED, Columns, Role
from hint_adaptive.study.results import Rankings, in_words

if TYPE_CHECKING:
    import pandas

_CHUNK_CELLS = 200_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NEEDS_QUOTES = re.compile('[,"\r\n]')
_ROLES = np.array([role.name.lower() for role in sorted(Role)], object)


def _number(value: float | None) -> float:
    return np.nan if value is None else value


def _index(name: str, value: float | None, interval: Interval) -> dict[str, float]:
    return {name: _number(value), f"{name}_low": interval[0], f"{name}_high": interval[1]}


def _columns(rows: list[dict[str, Any]]) -> Columns:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def ranking_table(document: Rankings) -> Iterator[Columns]:
    """One row for each pair, best first."""
    rows = [
        {
            "rank": rank,
            "first": entry.pair[0],
            "second": entry.pair[1],
            "output": document.output,
            "verdict": entry.verdict,
            "effect": entry.effect or "",
            "local_score": entry.local_score,
            "local_low": entry.local_interval[0],
            "local_high": entry.local_interval[1],
            "global_score": entry.global_score,
            "global_low": entry.global_interval[0],
            "global_high": _number(entry.global_interval[1]),
            "peak_derivative": entry.peak.derivative if entry.peak else np.nan,
            "regions": "; ".join(in_words(region.bounds, document.parameters) for region in entry.regions),
            "peak_departure": entry.peak.outputs[3] - entry.peak.additive if entry.peak else np.nan,
            "peak_error": entry.peak.error if entry.peak else np.nan,
            "peak_repeats": entry.peak.repeats if entry.peak else 0,
            **_index("share", entry.share, entry.share_interval),
            "second_order": _number(entry.second_order),
            "negligible": entry.negligible,
        }
        for rank, entry in enumerate(document.interactions, 1)
    ]
    yield _columns(rows)


def sensitivity_table(document: Rankings) -> Iterator[Columns]:
    """One row for each parameter, then one for each group."""
    found = document.importance
    yield _columns(
        [
            {
                "name": entry.name,
                "kind": kind,
                "output": document.output,
                **_index("first_order", entry.first_order, entry.first_order_interval),
                **_index("total", entry.total, entry.total_interval),
                "fixable": entry.fixable,
            }
            for kind, entries in (("parameter", found.parameters), ("group", found.groups))
            for entry in entries
        ]
    )


def evaluation_table(evidence: Evidence) -> Iterator[Columns]:
    """One row for each evaluation, in the order they were planned. A retried run has a row for each try."""
    tries = Counter(failure.run for failure in evidence.failures)
    answered = evidence.ran.copy()
    answered[[run for run, kind, _ in evidence.failures if kind not in RETRIED or tries[run] > 1]] = False
    failed = np.array([failure.run for failure in evidence.failures], np.int64)
    runs = np.concatenate([failed, np.flatnonzero(answered)])
    causes = np.array([f"{kind}: {message}" for _, kind, message in evidence.failures] + [""], object)
    outputs = {name: each.values if each.raw is None else each.raw for name, each in evidence.outputs.items()}
    order = np.argsort(runs, kind="stable")
    size = max(_CHUNK_CELLS // (evidence.space.size + len(evidence.outputs)), 2000)
    for start in range(0, max(len(runs), 1), size):
        part = order[start : start + size]
        job = evidence.job(runs[part])
        columns = dict(job.inputs)
        for name, values in (
            *((name, np.where(part < len(failed), np.nan, raw[job.runs])) for name, raw in outputs.items()),
            ("failure", causes[np.minimum(part, len(failed))]),
            ("seed", job.seeds),
            ("role", _ROLES[evidence.rows.role[job.runs // evidence.study.copies]]),
            ("run", job.runs),
        ):
            while name in columns:
                name += "_"
            columns[name] = values
        yield columns


def _cell(value: object) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return repr(value)
    text = "'" + value if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _numbers(columns: list[NDArray[Any]]) -> Iterable[str]:
    """Each row's cells, joined. A JSON writer keeps every digit too, and is many times faster than `repr`."""
    block = np.array(columns)
    # A stencil's rows share most of their values, so only a value that differs from the one above is written.
    new = np.ones(block.shape, bool)
    new[:, 1:] = block[:, 1:] != block[:, :-1]
    text = to_json(block[new].tolist(), inf_nan_mode="constants").decode()
    cells = np.array(text[1:-1].replace("NaN", "").replace("Infinity", "inf").split(","), object)
    return map(",".join, cells[new.cumsum().reshape(block.shape).T - 1].tolist())


def as_csv(table: Iterable[Columns]) -> Iterator[str]:
    """On 100,000 runs of ten parameters this takes 0.4 s, `csv.writer` 1.7 s and pandas 2.3 s."""
    for index, columns in enumerate(table):
        parts: list[Iterable[str]] = []
        for dtype, alike in groupby(columns.values(), lambda column: column.dtype):
            if dtype.kind in "fiu":
                parts.append(_numbers(list(alike)))
            else:
                parts += [map(cache(_cell), column.tolist()) for column in alike]
        heading = [] if index else [",".join(map(_cell, columns))]
        yield "\r\n".join([*heading, *map(",".join, zip(*parts, strict=True)), ""])


def as_frame(table: Iterable[Columns]) -> "pandas.DataFrame":
    import pandas

    return pandas.concat(map(pandas.DataFrame, table), ignore_index=True)
