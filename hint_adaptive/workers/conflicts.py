"""Keeps runs that use the same scratch file, such as a solver's input deck, from spoiling each other.

A folder for each worker would miss absolute paths, and break a model that mixes them with relative ones.
So files stay where they are: batches that changed the same one at once are made again, in turns.
"""

import itertools
import logging
import math
from dataclasses import dataclass, field

from hint_adaptive.study.records import Job, Results
from hint_adaptive.workers.study_queue import StudyQueue

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Batch:
    """A job on a worker, from its start until its results are known to be valid or not."""

    queue: StudyQueue
    job: Job
    start: int
    end: float = math.inf
    files: frozenset[str] = frozenset()
    known_until: int = 0
    """While it runs: `files` holds all that it changed before this."""
    checked_in: int = 0
    made: list[Results] = field(default_factory=list)
    invalid: bool = False


class FileConflicts:
    """The batches of a pool, whose lock guards it."""

    def __init__(self) -> None:
        self._clock = itertools.count()
        self._running: list[Batch] = []
        self._held: list[Batch] = []

    def allow(self, queue: StudyQueue) -> bool:
        return not queue.contested or not any(
            batch.queue is queue or queue.contested & batch.queue.contested for batch in self._running
        )

    def take(self, queue: StudyQueue) -> Batch:
        self._running.append(Batch(queue, queue.take(), next(self._clock)))
        return self._running[-1]

    def check_in(self, batch: Batch, files: frozenset[str] | None) -> None:
        """A slow batch says what it has changed so far, so that the others need not wait for its end."""
        if files is not None:
            # Its worker looked at some time after the previous check-in.
            batch.known_until, batch.checked_in = batch.checked_in, next(self._clock)
            batch.files |= files
            self._deliver()

    def end(self, batch: Batch, made: list[Results], files: frozenset[str]) -> None:
        self._running.remove(batch)
        batch.end, batch.made, batch.files = next(self._clock), made, files
        if made:
            batch.queue.files = files
            if not files & batch.queue.contested:
                batch.queue.contested = frozenset()
        for other in self._held:
            if other.end > batch.start and (common := other.files & files):
                _mark_conflict(batch, common)
                _mark_conflict(other, common)
        self._held.append(batch)
        self._deliver()

    def _deliver(self) -> None:
        """The batches that are now known to be valid or invalid. One that changed no file is valid."""
        held, self._held = self._held, []
        for each in held:
            if each.files and self._may_conflict(each):
                self._held.append(each)
            else:
                each.queue.deliver(each.job, each.made, each.invalid)

    def _may_conflict(self, batch: Batch) -> bool:
        """Whether a batch that ran beside it may yet turn out to have changed the same files."""
        return any(
            other.start < batch.end
            and (other.known_until < batch.end or other.files & batch.files)
            and _may_share(other.queue, batch)
            for other in self._running
        )


def _may_share(queue: StudyQueue, batch: Batch) -> bool:
    """Another simulator is judged by its latest batch, once it has had one."""
    return (
        queue.files is None
        or queue.spec.pickles == batch.queue.spec.pickles
        or bool(queue.files & batch.files)
    )


def _mark_conflict(batch: Batch, files: frozenset[str]) -> None:
    batch.invalid = True
    batch.queue.contested |= files
    if not batch.queue.warned:
        batch.queue.warned = True
        _log.warning(
            "Two runs changed %s at once, so they are made again, and runs that change it take turns. To use "
            "every worker, give each run its own folder, as tempfile.TemporaryDirectory does, or list the "
            "file in the simulator's `ignore_files` if no result depends on it.",
            min(files),
        )
