"""A study's evaluations, a page at a time, and what to do about those that failed."""

from dataclasses import replace
from pathlib import PurePath
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query

from hint_adaptive.report.exports import evaluation_table
from hint_adaptive.service.access import IN_TURN, TheRole, TheStudy
from hint_adaptive.service.stored import StudyRecord
from hint_adaptive.simulators.snapshot import Snapshot
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import FailureKind, Ints
from hint_adaptive.study.results import FailureGroup
from hint_adaptive.study.validation import Frozen, Value
from hint_adaptive.workers.evaluator import split_cause

router = APIRouter(prefix="/v1/studies/{name}", dependencies=IN_TURN, include_in_schema=False)

_ADVICE: dict[FailureKind, str] = {
    "exception": "The model reported an error. If that is a mistake in it, mend it and replace the model.",
    "no_value": "The model returned no finite number. Look for an overflow, a logarithm or a root of a negative "
    "number, or a missing return.",
    "timeout": "The run passed the study's time limit. If it would have ended, raise the limit, and it is made again.",
    "crash": "The model's process died; such a run is tried twice. Run the model by itself at this point to see why.",
    "memory": "The model ran out of memory. Give the service fewer workers, or the machine more memory.",
    "lost": "A worker or its machine went away, which is no fault of the model. The run is tried once more.",
}
_CONFINED = (
    " If the model is not meant for that region, clone the study with narrower ranges or a constraint."
)


class Call(Frozen):
    file: str
    line: int
    code: str | None
    """Only for the operator, and only from the study's own copy of the file."""


class Failed(Frozen):
    message: str
    traceback: list[Call]
    """The calls in the model's own files, outermost first. It holds no variable's value."""


class Evaluation(Frozen):
    run: int
    seed: int
    values: list[Value | None]
    """The parameters, then the outputs."""
    failure: Failed | None


class Cause(FailureGroup):
    traceback: list[Call]
    advice: str


class EvaluationsView(Frozen):
    evaluations: int
    parameters: list[str]
    outputs: list[str]
    rows: list[Evaluation]
    newer: int
    older: int
    """The runs on either side of these."""
    causes: list[Cause]


@router.get("/views/evaluations")
def view_evaluations(
    study: TheStudy,
    role: TheRole,
    failed: bool = False,
    before: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 25,
) -> EvaluationsView:
    """The latest runs before a run's number, which keeps a page still while the study grows."""
    report = study.report()
    evidence, sources = report.evidence, _sources(study.record) if role == "operator" else {}
    listed = np.zeros_like(evidence.ran) if failed else evidence.ran.copy()
    listed[[failure.run for failure in evidence.failures]] = True
    runs = np.flatnonzero(listed)
    end = len(runs) if before is None else int(np.searchsorted(runs, before))
    start = max(end - limit, 0)
    names, rows = _rows(evidence, runs[start:end], sources)
    return EvaluationsView(
        evaluations=report.evaluations,
        parameters=names,
        outputs=list(evidence.outputs),
        rows=rows[::-1],
        newer=len(runs) - end,
        older=start,
        causes=[
            Cause(
                **dict(group) | dict(_failed(group.message, sources)),
                advice=_ADVICE[group.kind] + _CONFINED * bool(group.bounds),
            )
            for group in report.failure_groups
        ],
    )


def _rows(
    evidence: Evidence, runs: Ints, sources: dict[str, list[str]]
) -> tuple[list[str], list[Evaluation]]:
    """The parameters' names, and the rows that the CSV file has for these runs."""
    wanted = np.zeros_like(evidence.finished)
    wanted[runs] = True
    failures = tuple(failure for failure in evidence.failures if wanted[failure.run])
    columns = next(
        evaluation_table(replace(evidence, finished=evidence.finished & wanted, failures=failures))
    )
    rows = [
        Evaluation(
            run=run,
            seed=seed,
            values=[None if x != x else x for x in values],
            failure=_failed(why.partition(": ")[2], sources) if why else None,
        )
        for *values, why, seed, _, run in zip(*(x.tolist() for x in columns.values()), strict=True)
    ]
    return list(columns)[: len(evidence.study.parameters)], rows


def _sources(record: StudyRecord) -> dict[str, list[str]]:
    """Each file's lines, by its name alone as in a failure's message. Files that share a name are left out."""
    texts: dict[str, set[str]] = {}
    for snapshot in record.backend.get("sources", {}).values():
        for path, text in Snapshot.model_validate(snapshot).files.items():
            texts.setdefault(PurePath(path).name, set()).add(text)
    return {name: alike.pop().split("\n") for name, alike in texts.items() if len(alike) == 1}


def _failed(message: str, sources: dict[str, list[str]]) -> Failed:
    text, calls = split_cause(message)
    traceback = [
        Call(file=file, line=line, code="".join(sources.get(file, [])[line - 1 : line]).strip() or None)
        for file, line in calls
    ]
    return Failed(message=text, traceback=traceback)
