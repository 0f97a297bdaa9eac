"""A study's folder: its store, and beside it what the service must remember to carry on."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from hint_adaptive.errors import StoreError
from hint_adaptive.service.documents import Headline, State
from hint_adaptive.service.folder import as_json, on_disk, write
from hint_adaptive.simulators.targets import Sources
from hint_adaptive.store import journal
from hint_adaptive.study.records import Results, Retry
from hint_adaptive.study.spec import Focus, Study
from hint_adaptive.study.validation import Frozen

STORE = "study.hint"
_RECORD = "study.json"


class StudyRecord(Frozen):
    study: Study
    simulator: str
    backend: dict[str, Any]
    """The study's own copy, so that detaching or replacing the simulator never changes it."""
    sources: Sources
    """The files of its readout functions."""
    created: datetime
    state: State = "running"
    message: str | None = None
    focuses: tuple[Focus, ...] = ()
    """Those that wait for the study to be resumed."""
    headline: Headline = Headline()

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / _RECORD
        with on_disk(path):
            try:
                return cls.model_validate(json.loads(path.read_bytes()))
            except ValueError:
                raise StoreError(f"{path} is damaged; the store beside it may still open") from None

    def write(self, folder: Path) -> None:
        write(folder / _RECORD, as_json(self.model_dump()))


def count(store: Path) -> tuple[int, int]:
    """Evaluations and failures. It reads every record, so it raises `StoreError` for a damaged store."""
    evaluations = failures = 0
    with journal.read(store) as (_, records):
        for record in records:
            if isinstance(record, Results):
                evaluations += len(record.runs)
                failures += len(record.failures)
            elif isinstance(record, Retry):
                evaluations -= len(record.runs)
                failures -= len(record.runs)
    return evaluations, failures
