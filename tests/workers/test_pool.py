"""Real Ray actors, on the one Ray that this process starts."""

import ctypes
import functools
import os
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing

import numpy as np
import psutil
import pytest

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import as_backend
from hint_adaptive.workers import Pool, open_runner


@pytest.fixture
def pool():
    with Pool(2) as pool:
        yield pool


def note(path, *words):
    with path.open("a") as file:
        print(*words, file=file)


def notes(path):
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def python(target, **keys):
    return as_backend({"kind": "python", "target": target, **keys})


@pytest.mark.parametrize("workers", [0, 2])
def test_every_fault_costs_one_run_and_no_run_is_made_twice(kit, tmp_path, workers):
    def hang():
        stray = subprocess.Popen(["sleep", "100"], start_new_session=True)
        note(tmp_path / "pids", stray.pid, os.getpid())
        ctypes.PyDLL(None).sleep(100)

    faults = {
        50: ("exception", lambda: 1 / 0),
        90: ("no_value", lambda: np.nan),
        130: ("crash", lambda: ctypes.string_at(0)),
        131: ("crash", lambda: print("out of range", flush=True) or os._exit(3)),
        200: ("memory", lambda: os.kill(os.getpid(), signal.SIGKILL)),
        260: ("timeout", hang),
    }

    def model(a, b):
        note(tmp_path / "calls", int(a))
        return faults[a][1]() if a in faults else a

    with open_runner(as_backend(model), kit.study(timeout=1.5), workers) as runner:
        done = kit.run(runner, 300)
        assert not any(kit.alive(int(pid)) for pid in notes(tmp_path / "pids")[0])
    assert {run: f.kind for run, f in done.failures.items()} == {run: f[0] for run, f in faults.items()}
    assert all(done.outputs["y"][run] == run for run in range(300) if run not in faults)
    assert sorted(int(a) for (a,) in notes(tmp_path / "calls")) == list(range(300))
    assert "Segmentation fault" in done.failures[130].message and "code 3" in done.failures[131].message
    assert not workers or "out of range" in done.failures[131].message


def test_a_vectorized_crash_is_pinned_on_its_point(kit, pool):
    backend = as_backend(lambda a, b: os._exit(1) if 77 in a else a, vectorized=True)
    done = kit.run(pool.runner(backend, kit.study()), 200)
    assert set(done.failures) == {77} and done.outputs["y"][78] == 78


def test_a_timeout_counts_neither_building_nor_queueing_nor_compiling(kit, pool):
    numba = pytest.importorskip("numba")

    @numba.njit
    def kernel(a):
        return np.sort(np.arange(3.0) * a)[-1]

    class Slow:
        def __init__(self):
            time.sleep(0.5)

        def __call__(self, a, b):
            time.sleep(0.05)
            return kernel(a)

    done = kit.run(pool.runner(python(Slow, concurrency=1), kit.study(timeout=0.4)), 12)
    assert not done.failures and done.outputs["y"][3] == 6


def test_a_killed_actor_costs_one_run_and_leaves_no_process(kit, pool, tmp_path):
    def model(a, b):
        note(tmp_path / "calls", int(a))
        if a == 30:
            actor = next(p for p in psutil.Process().parents() if p.name().startswith("ray::"))
            note(tmp_path / "pids", actor.pid, os.getpid(), subprocess.Popen(["sleep", "100"]).pid)
            time.sleep(100)
        return a

    runner = pool.runner(python(model, concurrency=1), kit.study())
    runner.submit(kit.job(60))
    kit.eventually(lambda: notes(tmp_path / "pids"))
    actor, *others = map(int, notes(tmp_path / "pids")[0])
    os.kill(actor, signal.SIGKILL)
    assert {run: f.kind for run, f in kit.finish(runner, 60).failures.items()} == {30: "lost"}
    assert [int(a) for (a,) in notes(tmp_path / "calls")] == list(range(60))
    assert not any(map(kit.alive, others))


def test_recall_withdraws_what_waits_and_close_ends_what_runs(kit, pool, tmp_path):
    runner = pool.runner(
        as_backend(lambda a, b: note(tmp_path / "pids", os.getpid()) or time.sleep(100)), kit.study()
    )
    runner.submit(kit.job(10))
    kit.eventually(lambda: len(notes(tmp_path / "pids")) == 2)
    assert runner.recall().tolist() == list(range(2, 10))
    runner.close()
    kit.eventually(lambda: not any(kit.alive(int(pid)) for (pid,) in notes(tmp_path / "pids")))


def test_more_studies_than_workers_all_advance(kit, pool):
    runners = [pool.runner(as_backend(lambda a, b: time.sleep(0.02) or a), kit.study()) for _ in range(3)]
    for runner in runners:
        runner.submit(kit.job(10_000))
    counts = Counter(dict.fromkeys(range(3), 0))
    while min(counts.values()) < 40:
        for k, runner in enumerate(runners):
            counts[k] += sum(len(results.runs) for results in runner.collect(0.01))
    assert max(counts.values()) < 4 * min(counts.values())
    # Once the others are idle, one study gets both workers.
    for runner in runners[1:]:
        runner.recall()
    kit.eventually(lambda: runners[0].instances == 2)
    for runner in runners:
        runner.recall()
    kit.eventually(lambda: not any(runner.running for runner in runners))


def test_concurrency_holds_across_the_studies_of_a_simulator(kit, pool, tmp_path):
    class Licensed:
        def __init__(self):
            (tmp_path / "licence").touch(exist_ok=False)

        def __call__(self, a, b):
            return a

        def close(self):
            (tmp_path / "licence").unlink()

    backend = python(Licensed, concurrency=1)
    with closing(pool.runner(backend, kit.study())) as one, closing(pool.runner(backend, kit.study())) as two:
        two.submit(kit.job(50))
        assert one.width == 1 and not kit.run(one, 50).failures and not kit.finish(two, 50).failures
    assert not (tmp_path / "licence").exists()


def test_resources_are_honoured_or_refused(kit, pool):
    for keys in ({"gpus": 64}, {"cpus": 1024}):
        with pytest.raises(SimulatorError, match="no node has that much"):
            pool.runner(python(max, **keys), kit.study())
    wide = python(lambda a, b: float(os.environ["OMP_NUM_THREADS"]), cpus=2)
    narrow = pool.runner(as_backend(lambda a, b: time.sleep(0.01) or a), kit.study())
    narrow.submit(kit.job(100_000))
    assert kit.run(pool.runner(wide, kit.study()), 1).outputs["y"] == {0: 2}
    narrow.recall()
    kit.eventually(lambda: not narrow.running)


@functools.cache
def scale():
    return 3


def test_a_worker_sees_our_environment_but_no_token(kit, pool, monkeypatch):
    monkeypatch.setenv("HINT_ADAPTIVE_TOKEN", "secret")
    monkeypatch.setenv("SET_LATER", "5")

    def model(a, b):
        inherited = subprocess.check_output(["env"], text=True)
        return {
            "secrets": "RAY_AUTH_TOKEN" in inherited or "HINT_ADAPTIVE_TOKEN" in inherited,
            "later": scale() * int(os.environ["SET_LATER"]),
            "threads": int(os.environ["OPENBLAS_NUM_THREADS"]),
        }

    outputs = kit.run(pool.runner(as_backend(model), kit.study()), 1).outputs
    assert outputs == {"secrets": {0: 0}, "later": {0: 15}, "threads": {0: 1}}


def test_a_simulator_that_cannot_be_built_gives_its_cause(kit, pool, tmp_path):
    (tmp_path / "model.py").write_text("import no_such_module")
    broken = as_backend(f"{tmp_path}/model.py:f")
    with pytest.raises(SimulatorError, match=r"no_such_module.*model.py, line 1"):
        pool.probe(broken)
    runner = pool.runner(broken, kit.study())
    with pytest.raises(SimulatorError, match="no_such_module"):
        kit.run(runner, 3)
    assert len(runner.recall()) == 3
    (tmp_path / "model.py").write_text("import os; os.abort()")
    with pytest.raises(SimulatorError, match="Abort"):
        pool.probe(as_backend(f"{tmp_path}/model.py:f"))
    with (
        pytest.raises(SimulatorError, match="no keyword 'b'"),
        open_runner(as_backend(lambda a: a), kit.study(), 1),
    ):
        pass
    lock = threading.Lock()
    with pytest.raises(SimulatorError, match="cannot be sent"):
        pool.probe(as_backend(lambda a, b: lock))
    pool.probe(as_backend(lambda a, b: a))
