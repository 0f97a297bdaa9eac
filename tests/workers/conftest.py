import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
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


PRELUDE = f"""
import os, runpy, signal, sys, threading, time, types
from hint_adaptive.simulators import as_backend
from hint_adaptive.workers import Pool, open_runner
kit = types.SimpleNamespace(**runpy.run_path({__file__!r}))
"""


@pytest.fixture
def script(tmp_path):
    # With this file in its home folder, even a dashboard started by mistake would contact nothing.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")

    @contextmanager
    def start(source):
        (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(source))
        environment = {name: x for name, x in os.environ.items() if not name.startswith("RAY_")}
        with subprocess.Popen(
            [sys.executable, "-u", "script.py"],
            cwd=tmp_path,
            env=environment | {"HOME": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


@pytest.fixture
def cluster_script(script):
    """Runs a script that starts nodes and prints "done", and returns its two streams."""

    def run(source):
        family = set()
        with script(source) as process:
            while process.poll() is None:
                with suppress(psutil.Error, subprocess.TimeoutExpired):
                    family |= set(psutil.Process(process.pid).children(recursive=True))
                    process.communicate(timeout=0.5)
            out, err = process.communicate()
        for member in family:  # The agents of a node that was killed linger.
            with suppress(psutil.Error):
                member.kill()
        assert "done" in out.splitlines(), err[-3000:]  # Ray announces a lost node there too.
        return out, err

    return run
