"""When a run that has no timeout is taken to have hung."""

from hint_adaptive.study.records import Results

LATE = (5.0, 2)
"""The status names a run after this many seconds, or this many times the longest so far if that is more."""
HUNG = (20.0, 10)
"""Under lognormal times with σ = 1.5, one run in 20,000 takes ten times the longest of a hundred."""
_SECOND_TRY = 3


class HangWatch:
    """A run is ended only once it holds the study up, and is then made again with more time."""

    def __init__(self) -> None:
        self._longest: float | None = None
        """Of the batches that worked. Until there is one, nothing says how long a run should take."""
        self._second_tries: set[int] = set()

    def note(self, results: Results) -> None:
        if len(results.failures) < len(results.runs):
            self._longest = max(self._longest or 0, results.seconds)

    def is_late(self, seconds: float) -> bool:
        return seconds > max(LATE[0], LATE[1] * (self._longest or 0))

    def hung(self, under_way: dict[int, float], busy: int, withheld: bool) -> list[int]:
        """The runs to end, given the seconds that each has had: those that take most of the `busy` workers.

        `withheld` says that other results cannot be released while they last.
        """
        if self._longest is None:
            return []
        limit = max(HUNG[0], HUNG[1] * self._longest)
        overdue = [run for run, seconds in under_way.items() if seconds > limit]
        if not (withheld or 2 * len(overdue) > busy):
            return []
        return [
            run for run in overdue if run not in self._second_tries or under_way[run] > _SECOND_TRY * limit
        ]

    def forgives(self, results: Results) -> bool:
        """Whether this is a run that was ended for the first time. A worker reports such a run alone."""
        if len(results.runs) != 1 or [failure.kind for failure in results.failures] != ["timeout"]:
            return False
        first = (run := int(results.runs[0])) not in self._second_tries
        self._second_tries.add(run)
        return first
