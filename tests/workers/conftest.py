import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from hint_adaptive.study.records import Job
from hint_adaptive.study.spec import Study


def study(**settings):
    return Study(parameters={"a": (0, 1000), "b": (0, 1)}, **settings)


def job(runs, start=0):
    """Run k has a = k, so that a model can tell which run it is making."""
    index = np.arange(start, start + runs)
    return Job(index, {"a": index.astype(float), "b": np.full(runs, 0.5)}, index + 1)


def finish(runner, runs):
    """Outputs and failures by run, once `runs` runs have come back, each exactly once."""
    seen, outputs, failures = [], {}, {}
    deadline = time.monotonic() + 120
    while len(seen) < runs:
        assert time.monotonic() < deadline
        for results in runner.collect(0.1):
            seen += results.runs.tolist()
            failures |= {failure.run: failure for failure in results.failures}
            for name, values in results.outputs.items():
                outputs.setdefault(name, {}).update(zip(results.runs.tolist(), values, strict=True))
    assert len(set(seen)) == len(seen) == runs
    return SimpleNamespace(runs=seen, outputs=outputs, failures=failures)


def run(runner, runs):
    runner.submit(job(runs))
    return finish(runner, runs)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="session")
def kit():
    return SimpleNamespace(study=study, job=job, finish=finish, run=run, eventually=eventually, alive=alive)
