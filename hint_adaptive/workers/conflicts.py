"""Keeps runs that use the same scratch file, such as a solver's input deck, from spoiling each other.

A folder for each worker would miss absolute paths, and break a model that mixes them with relative ones.
So files stay where they are: batches that changed the same one at once are made again, in turns.
"""

import itertools
import logging
import math
from dataclasses import dataclass, field

from hint_adaptive.study.records import Job, Results
from hint_adaptive.workers.study_queue import Share

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Turn:
    """One batch's time on a worker."""

    share: Share
    job: Job
    start: int
    end: float = math.inf
    files: frozenset[str] = frozenset()
    made: list[Results] = field(default_factory=list)
    spoiled: bool = False


class Turns:
    """The batches of a pool, whose lock guards it."""

    def __init__(self) -> None:
        self._clock = itertools.count()
        self._running: list[Turn] = []
        self._held: list[Turn] = []

    def allow(self, share: Share) -> bool:
        return not share.contested or not any(
            turn.share is share or share.contested & turn.share.contested for turn in self._running
        )

    def take(self, share: Share) -> Turn:
        self._running.append(Turn(share, share.take(), next(self._clock)))
        return self._running[-1]

    def end(self, turn: Turn, made: list[Results], files: frozenset[str]) -> None:
        """Delivers the turns that are now known to be sound or spoiled. One that changed no file is sound."""
        self._running.remove(turn)
        turn.end, turn.made, turn.files = next(self._clock), made, files
        if made:
            turn.share.files = files
            if not files & turn.share.contested:
                turn.share.contested = frozenset()
        for other in self._held:
            if other.end > turn.start and (common := other.files & files):
                _clash(turn, common)
                _clash(other, common)
        held, self._held = [*self._held, turn], []
        for each in held:
            if each.files and self._exposed(each):
                self._held.append(each)
            else:
                each.share.deliver(each.job, each.made, each.spoiled)

    def _exposed(self, turn: Turn) -> bool:
        """Whether a batch that ran beside it may yet turn out to have changed the same files."""
        return any(
            other.start < turn.end
            and (other.share.recipe.pickles == turn.share.recipe.pickles or other.share.files & turn.files)
            for other in self._running
        )


def _clash(turn: Turn, files: frozenset[str]) -> None:
    turn.spoiled = True
    turn.share.contested |= files
    if not turn.share.has_clashed:
        turn.share.has_clashed = True
        _log.warning(
            "Two runs changed %s at once, so they are made again, and runs that change it take turns. To use "
            "every worker, give each run its own folder, as tempfile.TemporaryDirectory does.",
            min(files),
        )
