import threading
import time

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive import api, simulators
from hint_adaptive.checks import hangs
from hint_adaptive.controller import Controller, lookahead
from hint_adaptive.study.records import Results
from hint_adaptive.study.spec import Study
from hint_adaptive.workers import Pool, sandbox
from tests.core.simulated import SimulatedWorkers
from tests.core.tools import confirmed, explore
from tests.service.server import eventually

BOX = dict.fromkeys("abc", (0, 1))


def plain(a, b, c):
    return a * b + c


def simulated(width, duration, budget=200, **settings):
    workers = SimulatedWorkers(plain, width, duration)
    controller = Controller(Study(parameters=BOX, budget=budget, **settings), workers)
    left = []
    assert controller.run(tick=lambda: left.append(controller.seconds_left))
    return controller.report(), workers, left


def lognormal(seed, sigma):
    rng = np.random.default_rng(seed)
    return lambda: 1200 * rng.lognormal(0, sigma)


def test_workers_stay_busy_under_heavy_tailed_run_times(monkeypatch):
    report, workers, left = simulated(12, lognormal(0, 1.5))
    assert workers.use > 0.9 and len(workers.spans) == report.evaluations == 200
    assert confirmed(report) == {"ab"} and any(seconds is not None for seconds in left)
    monkeypatch.setattr(lookahead.Lookahead, "blocked", lambda *_: None)
    assert simulated(12, lognormal(0, 1.5))[1].use < 0.8


def test_a_study_without_late_runs_repeats_whatever_their_order():
    one, other = (simulated(4, lognormal(seed, 0.01), budget=100)[0] for seed in (1, 2))
    assert one.document() == other.document()


def test_a_run_is_ended_only_when_it_is_far_longer_than_any_and_holds_the_study_up():
    watch = hangs.HangWatch()
    assert watch.hung({7: 1e9}, busy=1, withheld=False) == []
    watch.note(Results(np.arange(1), {"y": np.ones(1)}, 600.0))
    assert (
        watch.hung({7: 5000}, busy=1, withheld=False) == watch.hung({7: 7000}, busy=8, withheld=False) == []
    )
    assert (
        watch.hung({7: 7000}, busy=1, withheld=False) == watch.hung({7: 7000}, busy=8, withheld=True) == [7]
    )


def test_runs_that_give_up_early_do_not_make_the_others_look_hung():
    watch, stalled = hangs.HangWatch(), dict.fromkeys(range(10, 22), 3600.0)
    watch.note(Results(np.arange(100), {"y": np.ones(100)}, 0.0))
    assert watch.hung({7: 3600}, busy=1, withheld=False) == []
    watch.note(Results(np.arange(6), {"y": np.ones(6)}, 0.1))
    assert watch.hung(stalled, busy=12, withheld=False) == []
    watch.note(Results(np.arange(1000), {"y": np.ones(1000)}, 0.1))
    assert watch.hung(stalled, busy=12, withheld=False) == list(stalled)


@pytest.mark.slow
def test_a_run_that_failed_as_hung_is_taken_back_once_another_works_in_more_time(
    tmp_path, brisk, monkeypatch
):
    monkeypatch.setattr(hangs, "HUNG", (0.3, 2))
    monkeypatch.setattr(hangs, "_RARE", 0.001)
    model = stalling(tmp_path, [1.5])

    def twice_slow(a, b, c):
        value = model(a, b, c)
        time.sleep(1.5 * (len((tmp_path / "calls").read_text().splitlines()) == 45))
        return value

    failures = set()
    report = run_in_a_child(twice_slow, None, lambda controller: failures.add(controller.failures))
    assert (report.evaluations, report.failures, failures) == (56, 0, {0, 1})


def stalling(folder, seconds):
    """The model's 30th run takes each of these times in turn."""

    def model(a, b, c):
        with (folder / "calls").open("a") as log:
            print(a, b, c, file=log)
        calls = (folder / "calls").read_text().splitlines()
        if calls[29:30] == calls[-1:]:
            time.sleep(seconds[min(calls.count(calls[29]), len(seconds)) - 1])
        return a * b + c

    return model


def run_in_a_child(model, store, tick=lambda controller: None, **settings):
    study = Study(parameters=BOX, budget=56, strategy="paper", **settings)
    with (
        Pool(0) as pool,
        api.open_study(study, simulators.as_backend(model), store=store, pool=pool) as controller,
    ):
        assert controller.run(tick=lambda: tick(controller))
        return controller.report()


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr(hangs, "LATE", (0.1, 2))
    monkeypatch.setattr(hangs, "HUNG", (0.8, 2))
    monkeypatch.setattr(sandbox, "_CHECK_IN_SECONDS", (0.05, 0.05))


def test_a_hung_run_is_named_ended_and_made_again_uncharged(tmp_path, brisk):
    named = {}
    model = stalling(tmp_path, [600, 1.2])
    report = run_in_a_child(
        model, None, lambda controller: named.update({run.id: run for run in controller.late})
    )
    assert (report.evaluations, report.failures) == (56, 0)
    assert (
        " ".join(map(str, named[29].parameters.values())) == (tmp_path / "calls").read_text().split("\n")[29]
    )
    assert report.document() == explore(plain, "abc", 56, strategy="paper").document()


@pytest.mark.slow
def test_a_run_that_hangs_twice_fails_until_it_is_given_a_timeout(tmp_path, brisk):
    model, store = stalling(tmp_path, [600, 600, 0]), tmp_path / "s.hint"
    report = run_in_a_child(model, store)
    (group,) = report.failure_groups
    assert (report.evaluations, group.kind, group.count) == (56, "timeout", 1) and "hung" in group.message
    assert run_in_a_child(model, store, timeout=60).failures == 0


def test_the_timeout_of_a_live_study_ends_a_run_under_way_and_a_longer_one_takes_it_back(tmp_path, brisk):
    def steer(controller):
        if controller.late and controller.study.timeout == 500:
            controller.set_timeout(0.3)
        elif controller.failures and controller.study.timeout == 0.3:
            controller.set_timeout(400)

    report = run_in_a_child(stalling(tmp_path, [600, 0]), tmp_path / "s.hint", steer, timeout=500)
    assert (report.evaluations, report.failures) == (56, 0)
    assert ha.load(tmp_path / "s.hint").study.timeout == 400


@pytest.mark.slow
def test_a_study_on_ray_goes_on_past_a_hung_run_and_finishes(tmp_path):
    def model(a, b, c):
        with (tmp_path / "calls").open("a") as log:
            print(file=log)
        if (tmp_path / "calls").stat().st_size > 95 and not (tmp_path / "hung").exists():
            (tmp_path / "hung").mkdir()
            time.sleep(1e6)
        time.sleep(0.1)
        return a * b + c

    with api.open_study(Study(parameters=BOX, budget=300), simulators.as_backend(model), 3) as controller:
        thread = threading.Thread(target=controller.run)
        thread.start()
        eventually(lambda: controller.late and controller.evaluations > 200, 200)
        thread.join()
        assert (controller.evaluations, controller.failures) == (300, 0)
        assert confirmed(controller.report()) == {"ab"}
