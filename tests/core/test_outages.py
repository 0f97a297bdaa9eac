import itertools
import time

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.checks import model_checker
from tests.core.tools import confirmed, explore


def plain(a, b, c):
    return a * b + c


def licensed(is_away, model=plain):
    """`is_away` takes the number of the call."""
    calls = itertools.count()

    def simulate(a, b, c):
        if is_away(next(calls)):
            raise OSError("no licence")
        return model(a, b, c)

    return simulate


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(model_checker, "_PAUSE_SECONDS", (0.001, 0.001))


@pytest.mark.parametrize("away", [range(100, 101), range(100, 110), range(100, 400), range(299, 320)])
def test_an_outage_leaves_no_trace(away):
    report = explore(licensed(away.__contains__), "abc", 300)
    assert report.failures == 0 and report.document() == explore(plain, "abc", 300).document()


def test_an_outage_at_the_start_is_not_charged():
    report = explore(licensed(range(10).__contains__), "abc", 300)
    assert (report.evaluations, report.failures) == (300, 0) and confirmed(report) == {"ab"}


def test_a_failing_region_is_charged_and_an_outage_beside_it_is_not():
    calls = []

    def model(a, b, c):
        calls.append(a)
        return a * b + c if c < 0.8 else None

    alone = explore(model, "abc", 400)
    assert alone.failures > 20 and len(calls) < 1.1 * 400
    assert explore(licensed(range(150, 250).__contains__, model), "abc", 400).document() == alone.document()


def test_a_long_outage_stops_the_study_and_a_resume_makes_its_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(model_checker, "PATIENCE_SECONDS", (0.05, 0.05))
    store = tmp_path / "s.hint"
    with pytest.raises(ha.SimulatorError, match=r"worked before: .*no licence"):
        explore(licensed(lambda call: call >= 100), "abc", 300, store=store)
    assert (ha.load(store).evaluations, ha.load(store).failures) == (100, 0)
    assert explore(plain, "abc", 300, store=store).document() == explore(plain, "abc", 300).document()


def test_a_model_that_comes_back_changed_is_not_mixed_in():
    away = []
    model = licensed(
        lambda call: 100 <= call < 300 and not away.append(call), lambda a, b, c: a * b + bool(away)
    )
    with pytest.raises(ha.SimulatorError, match="changed during the study"):
        explore(model, "abc", 300)


def test_a_point_that_brings_its_server_down_is_blamed_in_the_end():
    down = [0]

    def model(a, b, c):
        if not down[0] and a > 0.8 and b > 0.5:
            down[0] = 30
        if down[0]:
            down[0] -= 1
            raise ConnectionError("the server has gone")
        return a * b + c

    report = explore(model, "abc", 140, strategy="paper")
    failed = report.evidence.points(np.array([failure.run for failure in report.evidence.failures]))
    assert report.evaluations == 140 and len(failed) and (failed[:, :2] > [0.8, 0.5]).all()


@pytest.mark.parametrize("fails", [(0, 1), (0, 1, 1), (0, 0, 1), (0, 0, 0, 1, 1)])
def test_a_model_that_fails_by_turns_still_ends(fails):
    report = explore(licensed(lambda call: fails[call % len(fails)]), "abc", 100, strategy="paper")
    assert report.evaluations == 100


@pytest.mark.slow
def test_a_data_file_that_is_away_for_a_while_on_ray(tmp_path):
    data, back = tmp_path / "data", tmp_path / "back"
    data.touch()

    def model(a, b, c):
        with data.open("a") as file:
            print(file=file)
        if data.stat().st_size >= 150 and not back.exists():
            (draft := tmp_path / str(time.time_ns())).write_text(str(time.time() + 0.5))
            draft.replace(back)
        if back.exists() and time.time() < float(back.read_text()):
            raise FileNotFoundError("table.csv")
        return a * b + c

    report = explore(model, "abc", 600, workers=2, strategy="paper")
    assert back.exists() and (report.evaluations, report.failures) == (600, 0)
