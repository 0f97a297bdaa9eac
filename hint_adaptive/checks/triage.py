"""Failures wait here until it is known that the model was working, and so that the point is to blame."""

from collections import Counter, deque

import numpy as np

from hint_adaptive.study.records import RETRIED, Ints, Results

_STREAK = 16
"""Failures in a row that are too many to put down to a failing region unchecked."""
_MOST_CAUSES = 32
_MOST_SUSPECTS = 4
_OUTAGES_TO_BLAME = 3
"""A run that is the first to fail in this many outages is their cause: it may bring a server down."""


class FailureTriage:
    """A failure is cleared when a point that worked is tried after it, and works again.

    Once that has happened to one of its cause, the success of any later run is enough.
    """

    def __init__(self) -> None:
        self.held: list[Results] = []
        self.worked: deque[int] = deque(maxlen=8)
        """Runs that worked, the latest last."""
        self._causes: set[tuple[str, str]] = set()
        self._unfamiliar = False
        self._excused: set[int] = set()
        self._outages_begun: Counter[int] = Counter()

    def __len__(self) -> int:
        return sum(len(results.runs) for results in self.held)

    def note(self, results: Results) -> int | None:
        """Remembers and returns the last run that worked."""
        if len(results.failures) == len(results.runs):
            return None
        self.worked.append(int(results.runs[results.worked][-1]))
        return self.worked[-1]

    def classify(self, results: Results, trusting: bool) -> tuple[list[Results], Ints]:
        """What can be committed now, and the runs to make again. Successes clear nothing unless `trusting`."""
        last, again = self.note(results), results.runs[:0]
        if not self.worked or not (results.failures or self.held):
            return [results], again
        ready = []
        if self._excused:
            excused = ~results.worked & np.isin(results.runs, list(self._excused))
            self._excused -= set(results.runs.tolist())
            results, again = results.part(~excused), results.runs[excused]
        if results.failures:
            if len(self._causes) < _MOST_CAUSES:
                distinct = {failure[1:]: failure for failure in results.failures}.values()
                self._unfamiliar |= any(failure.cause not in self._causes for failure in distinct)
            worked = results.worked
            self.held.append(results.part(~worked))
            results = results.part(worked)
        if len(results.runs):
            ready.append(results)
        if last is not None and trusting and not self._unfamiliar:
            # Runs start in the order of their numbers, though they may end in any.
            held, self.held = self.held, []
            for each in held:
                for side, chosen in ((ready, each.runs < last), (self.held, each.runs >= last)):
                    if chosen.any():
                        side.append(each.part(chosen))
        return ready, again

    def due(self, idle: bool) -> bool:
        """Whether to try a point that worked. `idle` says that no other run is coming."""
        return bool(self.held) and (idle or self._unfamiliar or len(self) >= _STREAK)

    def suspects(self) -> list[int]:
        """A run for each new cause, and for a streak, which an outage that is already over may have failed."""
        streak = len(self) >= _STREAK
        found: dict[tuple[str, str], int] = {}
        for results in self.held if streak or self._unfamiliar else ():
            for failure in {failure[1:]: failure for failure in results.failures}.values():
                # Some kinds get a second try anyway, and a timeout is dear.
                if failure.kind not in (*RETRIED, "timeout") and (
                    streak or failure.cause not in self._causes
                ):
                    found.setdefault(failure.cause, failure.run)
        return list(found.values())[:_MOST_SUSPECTS]

    def cause_of_outages(self) -> list[Results]:
        """After an outage: its first failure, if that run has begun too many."""
        first = self.held[0]
        run = int(first.runs[0])
        self._outages_begun[run] += 1
        if self._outages_begun[run] < _OUTAGES_TO_BLAME:
            return []
        rest = first.part(first.runs != run)
        self.held[:1] = [rest] if len(rest.runs) else []
        return [first.part(first.runs == run)]

    def clear(self, count: int) -> list[Results]:
        """The first of the held results, which came before a point that worked again."""
        cleared, self.held = self.held[:count], self.held[count:]
        if len(self._causes) < _MOST_CAUSES:
            distinct = {failure[1:]: failure for results in cleared for failure in results.failures}
            self._causes |= {failure.cause for failure in distinct.values()}
        self._unfamiliar = any(results.failures[0].cause not in self._causes for results in self.held)
        return cleared

    def withdraw(self) -> Ints:
        """The held runs, which an outage may have failed."""
        runs = np.concatenate([np.empty(0, int), *(results.runs for results in self.held)])
        self.held, self._unfamiliar = [], False
        return runs

    def excuse(self, runs: Ints) -> None:
        """These began during an outage, so if they fail they are made again."""
        self._excused = set(runs.tolist())
