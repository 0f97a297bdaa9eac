"""Where a simulator runs: in this process, or on Ray actors."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from hint_adaptive.simulators import Backend
from hint_adaptive.spec import Study
from hint_adaptive.workers.base import Runner
from hint_adaptive.workers.cores import check_workers
from hint_adaptive.workers.inline import InlineRunner

__all__ = ["Runner", "open_runner"]


@contextmanager
def open_runner(backend: Backend, study: Study, workers: int | None) -> Iterator[Runner]:
    """A runner for one study. `workers` is 0 for this process, or None for every core that it may use."""
    check_workers(workers, local=True)
    with closing(InlineRunner(backend, study)) as runner:
        yield runner
