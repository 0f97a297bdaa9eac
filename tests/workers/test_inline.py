import ctypes
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators import as_backend
from hint_adaptive.study.records import Job
from hint_adaptive.workers import open_runner
from hint_adaptive.workers.cores import usable_cores


@pytest.fixture
def evaluate(kit):
    def evaluate(model, runs=40, **keys):
        with open_runner(as_backend(model, **keys), kit.study(), 0) as runner:
            return kit.run(runner, runs)

    return evaluate


def test_a_gap_touches_one_output_and_a_run_without_any_fails(evaluate):
    returns = {3: {"u": None, "v": 1}, 4: {"u": np.inf, "v": 1}, 5: None, 6: np.nan, 7: {"u": None}, 8: {}}
    done = evaluate(lambda a, b: returns.get(a, {"u": a, "v": 1}))
    assert list(done.outputs) == ["u", "v"]
    assert {run: failure.kind for run, failure in done.failures.items()} == dict.fromkeys(
        range(5, 9), "no_value"
    )
    assert np.isnan([done.outputs["u"][3], done.outputs["u"][4]]).all()
    assert done.outputs["v"][3] == 1 and done.outputs["u"][9] == 9


def test_traces_are_copied_and_padded(evaluate):
    buffer = np.zeros(3)

    def model(a, b):
        buffer[:] = a
        return {"v": buffer[: 1 + int(a) % 3]}

    for run, trace in evaluate(model).outputs["v"].items():
        assert (trace[: 1 + run % 3] == run).all() and np.isnan(trace[1 + run % 3 :]).all()


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("1.5", "str"),
        (1j, "complex"),
        ((1, 2), "tuple of shape"),
        ({"v": {"w": "high"}}, "'v.w' is 'high'"),
        ({"v": {"w": 1}, "v.w": 2}, "two outputs named 'v.w'"),
        ({1: 1}, "named an output 1"),
        ({f"v{k}": 1 for k in range(101)}, "101 outputs"),
    ],
)
def test_a_wrong_return_is_explained(evaluate, value, words):
    calls = []
    with pytest.raises(SimulatorError, match=words):
        evaluate(lambda a, b: calls.append(a) or value)
    assert calls == [0]
    assert words in evaluate(lambda a, b: value if a else 1.0, 2).failures[1].message


def test_arguments_are_plain_and_a_seed_goes_only_where_it_is_named(kit):
    seen = []
    job = Job(np.arange(1), {"a": np.array([2]), "b": np.array(["on"])}, np.array([7]))
    for model in (lambda a, b, seed: seen.append([a, b, seed]), lambda **keys: seen.append(keys)):
        with open_runner(as_backend(model), kit.study(), 0) as runner:
            runner.submit(job)
            runner.collect(1)
    assert seen == [[2, "on", 7], {"a": 2, "b": "on"}]
    assert list(map(type, seen[0])) == [int, str, int]


def test_errors_and_exits_fail_one_run_and_name_the_line(evaluate):
    done = evaluate(lambda a, b: sys.exit(3) if a == 2 else 1 / (a - 5))
    assert set(done.failures) == {2, 5}
    assert (
        "ZeroDivisionError" in done.failures[5].message and "test_inline.py, line" in done.failures[5].message
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_vectorized_batch_is_narrowed_to_its_guilty_points(evaluate, seed):
    guilty = np.random.default_rng(seed).choice(500, 7, replace=False)

    def model(a, b, seed):
        a += 0.5
        if np.isin(seed - 1, guilty).any():
            raise ValueError("bad")
        return a

    done = evaluate(model, 500, vectorized=True)
    assert set(done.failures) == set(guilty)
    assert all(y == run + 0.5 for run, y in done.outputs["y"].items() if run not in guilty)


def test_a_vectorized_model_with_a_high_cost_per_call_gets_large_batches(evaluate):
    sizes = []
    evaluate(lambda a, b: sizes.append(len(a)) or time.sleep(0.1) or a, 100, vectorized=True)
    assert len(sizes) <= 5


def test_a_vectorized_model_must_return_one_value_for_each_run(evaluate):
    with pytest.raises(SimulatorError, match=r"\(n,\) array"):
        evaluate(lambda a, b: a.sum(), vectorized=True)


def test_ctrl_c_keeps_the_runs_already_made(kit):
    calls = []

    def model(a, b):
        if a == 10:
            raise KeyboardInterrupt
        calls.append(a)
        return a

    with open_runner(as_backend(model), kit.study(), 0) as runner:
        runner.submit(kit.job(30))
        made = []
        with pytest.raises(KeyboardInterrupt):
            while True:
                made += runner.collect(0)
        assert runner.recall().tolist() == list(range(10, 30))
        assert np.concatenate([results.runs for results in made + runner.collect(0)]).tolist() == calls


def test_a_simulator_can_mark_an_error_as_a_crash(evaluate):
    class DroppedError(SimulatorError):
        failure_kind = "crash"

    def model(a, b):
        raise DroppedError("no answer")

    assert evaluate(model, 1).failures[0] == (0, "crash", "no answer")


@pytest.mark.parametrize("timeout", [None, 30])
def test_an_error_that_ends_the_study_spends_no_more_runs(kit, timeout):
    class EditedError(SimulatorError):
        ends_study = True

    def model(a, b):
        if a == 5:
            raise EditedError("the program was edited")
        return a

    with open_runner(as_backend(model), kit.study(timeout=timeout), 0) as runner:
        runner.submit(kit.job(30))
        assert not kit.finish(runner, 5).failures
        with pytest.raises(SimulatorError, match="edited"):
            kit.finish(runner, 1)
        assert runner.recall().tolist() == list(range(5, 30))


def test_urgent_runs_go_first(kit):
    with open_runner(as_backend(lambda a, b: a), kit.study(), 0) as runner:
        runner.submit(kit.job(3))
        runner.submit(kit.job(2, start=3), urgent=True)
        assert kit.finish(runner, 5).runs == [3, 4, 0, 1, 2]


@pytest.mark.parametrize("timeout", [None, 30])
def test_what_a_model_prints_stays_off_standard_output(kit, capfd, timeout):
    def model(a, b):
        print("python")
        os.system("echo shell")
        return ctypes.CDLL(None).puts(b"libc")

    with open_runner(as_backend(model), kit.study(timeout=timeout), 0) as runner:
        assert not kit.run(runner, 2).failures
    print("ours")
    out, err = capfd.readouterr()
    assert out == "ours\n" and all(word in err for word in ("python", "shell", "libc"))


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_reference_adds_outputs_but_never_rescues_a_run(evaluate, vectorized):
    done = evaluate(
        lambda a, b: np.where(a == 3, np.nan, a), reference=lambda a, b: 2 * a, vectorized=vectorized
    )
    assert set(done.failures) == {3}
    assert (done.outputs["y"][5], done.outputs["reference:y"][5]) == (5, 10)


def test_a_broken_reference_is_named(evaluate):
    assert (
        "reference model failed" in evaluate(lambda a, b: a, reference=lambda a, b: 1 / a).failures[0].message
    )
    with pytest.raises(SimulatorError, match=r"reference model cannot be built.*'b'"):
        evaluate(lambda a, b: a, reference=lambda a: a)


@pytest.mark.parametrize("workers", [-1, 100_000, 4000, 1.5, True, "2"])
def test_absurd_worker_counts_are_refused(kit, workers):
    with pytest.raises(SpecError, match="workers"), open_runner(as_backend(max), kit.study(), workers):
        pass


def test_slurm_and_cgroups_limit_the_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    (tmp_path / "cpu.max").write_text("max 100000")
    assert usable_cores(tmp_path) == 32
    (tmp_path / "cpu.max").write_text("250000 100000")
    assert usable_cores(tmp_path) == 3
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores(tmp_path) == 1


def test_a_python_failure_carries_no_argument_option_or_environment_value(kit, monkeypatch):
    monkeypatch.setenv("LICENCE", "s3cret-one")

    def wrapper(a, b, key):
        if a == 1:
            raise RuntimeError(f"{os.environ['LICENCE']} and {key} were refused")
        if a:
            subprocess.run(
                ["false", "--key=s3cret-two"] if a == 2 else "K=s3cret-two false", shell=a > 2, check=True
            )
        return 1.0

    backend = as_backend({"kind": "python", "target": wrapper, "options": {"key": "s3cret-three"}})
    with open_runner(backend, kit.study(), 0) as runner:
        messages = [failure.message for failure in kit.run(runner, 4).failures.values()]
    assert len(messages) == 3 and "s3cret" not in str(messages)
    assert "$LICENCE and $key were refused" in messages[0] and "'false ...' returned non-zero" in messages[1]
