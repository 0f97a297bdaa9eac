"""When a run that has no timeout is taken to have hung."""

from hint_adaptive.study.records import Results

LATE = (5.0, 2)
"""The status names a run after this many seconds, or this many times the longest so far if that is more."""
HUNG = (20.0, 10)
"""Likewise. Under lognormal times with σ = 1.5, few runs in 10,000 take ten times the longest of a hundred."""
_SECOND_TRY = 3
_RARE = 0.02
"""A larger share of stalled runs suggests that the quick ones are the exception, as when they give up early."""
_MOST_PATIENCE = 86_400.0


class HangWatch:
    """A run is ended only once it holds the study up, and is then made again with more time."""

    def __init__(self) -> None:
        self._longest = 0.0
        """Of the batches that worked."""
        self._worked = 0
        self._ended: set[int] = set()
        self._failed: dict[int, float] = {}
        """The seconds that each run had at its second try."""

    def note(self, results: Results) -> None:
        # Results that were told have no time.
        if results.seconds and (worked := len(results.runs) - len(results.failures)):
            self._longest, self._worked = max(self._longest, results.seconds), self._worked + worked

    def is_late(self, seconds: float) -> bool:
        return seconds > max(LATE[0], LATE[1] * self._longest)

    def hung(self, under_way: dict[int, float], busy: int, withheld: bool) -> list[int]:
        """The runs to end, given the seconds that each has had: those that take most of the `busy` workers.

        `withheld` says that other results cannot be released while they last.
        """
        if not self._worked:  # Nothing says how long a run should take.
            return []
        stalled = self._ended | {run for run, seconds in under_way.items() if self.is_late(seconds)}
        commonness = max((len(stalled) - 1) / self._worked / _RARE, 1)
        limit = max(min(HUNG[0] * commonness**2, _MOST_PATIENCE), HUNG[1] * self._longest)
        overdue = [run for run, seconds in under_way.items() if seconds > limit]
        if not (withheld or 2 * len(overdue) > busy):
            return []
        return [run for run in overdue if run not in self._ended or under_way[run] > _SECOND_TRY * limit]

    def forgives(self, results: Results) -> bool:
        """Whether this is a run that was ended for the first time. A worker reports such a run alone."""
        if len(results.runs) != 1 or [failure.kind for failure in results.failures] != ["timeout"]:
            return False
        if (run := int(results.runs[0])) in self._ended:
            self._failed[run] = results.seconds
            return False
        self._ended.add(run)
        return True

    def misjudged(self) -> list[int]:
        """The runs that failed as hung, in less time than another has since taken to work."""
        return [run for run, seconds in self._failed.items() if seconds < self._longest]

    def take_back(self, runs: list[int]) -> None:
        for run in runs:
            del self._failed[run]
