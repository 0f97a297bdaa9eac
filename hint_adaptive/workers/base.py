"""What the controller needs from whatever runs a simulator."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from hint_adaptive.study.records import Ints, Job, Results


class Load(NamedTuple):
    """What a study's workers have in hand."""

    queued: int
    """Runs that have not started."""
    busy: int
    """Workers."""
    slow: dict[int, float]
    """The seconds so far of each run that has taken more than a second or two."""
    withheld: bool = False
    """Whether results wait for a batch that may have changed the same files."""


class Runner(Protocol):
    """One study's access to the workers. Every run handed over comes back once, from `collect` or `recall`."""

    width: int
    """How many runs can go at once; 0 when they run in the caller's thread, inside `collect`."""

    def submit(self, job: Job, *, urgent: bool = False) -> None:
        """Queues runs, behind the others or ahead of them, and returns at once."""

    def collect(self, timeout: float) -> list[Results]:
        """Whatever has finished, in any order; waits up to `timeout` seconds for something to."""

    def recall(self) -> Ints:
        """Withdraws the runs that have not started."""

    def load(self) -> Load: ...

    def end(self, runs: Iterable[int]) -> None:
        """Stops slow runs within a few seconds. They come back as timeouts."""

    def set_timeout(self, timeout: float | None) -> None:
        """For the runs under way too."""

    def close(self) -> None:
        """Abandons what is still running."""
