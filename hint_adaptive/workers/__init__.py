"""Where a simulator runs: in this process, or on Ray actors."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from hint_adaptive.simulators import Backend
from hint_adaptive.study.spec import Study
from hint_adaptive.workers.base import Runner
from hint_adaptive.workers.cores import check_workers, possible_workers
from hint_adaptive.workers.inline import InlineRunner
from hint_adaptive.workers.pool import Pool

__all__ = ["Pool", "Runner", "open_runner"]


@contextmanager
def open_runner(backend: Backend, study: Study, workers: int | None) -> Iterator[Runner]:
    """A runner for one study. `workers` is 0 for this process, or None for every core that it may use.

    Raises `SimulatorError` on entry if the simulator cannot be built.
    """
    check_workers(workers, local=False)
    workers = possible_workers(workers)
    if workers == 0 and study.timeout is None:
        with closing(InlineRunner(backend, study)) as inline:
            yield inline
        return
    # Only another process can be stopped whatever it is doing, so a timeout needs one even without Ray.
    with Pool(workers) as pool:
        runner = pool.runner(backend, study)
        runner.wait_until_built()
        yield runner
