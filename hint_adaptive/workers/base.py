"""What the controller needs from whatever runs a simulator."""

from typing import Protocol

from hint_adaptive.study.records import Ints, Job, Results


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

    def close(self) -> None:
        """Abandons what is still running."""
