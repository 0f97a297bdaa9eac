import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive import api, inputs, simulators
from hint_adaptive.store import journal
from hint_adaptive.study.spec import Focus, Study
from tests.core.tools import bump, confirmed, explore, holds, points

MODEL = """
import math, time
from pathlib import Path

def simulate(a, b, c):
    with open(Path(__file__).with_name("calls"), "a") as log:
        print(a, b, c, file=log)
    time.sleep({pause})
    return math.exp(-100 * ((a - 0.3) ** 2 + (b - 0.6) ** 2)) + c
"""
STUDY = """
budget = 400
[simulator]
kind = "python"
target = "model.py:simulate"
[parameters]
a = [0, 1]
b = [0, 1]
c = [0, 1]
"""


def model(a, b, c):
    return bump(a - 0.3, b - 0.6) + c


def write_study(folder, pause=0):
    (folder / "model.py").write_text(MODEL.format(pause=pause))
    (folder / "study.toml").write_text(STUDY)
    return [sys.executable, "-m", "hint_adaptive", "run", str(folder / "study.toml"), "--json"]


def calls(folder):
    return len((folder / "calls").read_text().splitlines()) if (folder / "calls").exists() else 0


def test_a_stored_study_loads_as_it_was_and_a_larger_budget_extends_it(tmp_path):
    made, store = [], tmp_path / "deep" / "a study.hint"

    def counted(a, b, c):
        made.append(a)
        return model(a, b, c)

    first = explore(counted, "abc", 250, store=store)
    assert (
        ha.load(store).document() == first.document() == explore(counted, "abc", 250, store=store).document()
    )
    assert 250 < len(made) <= 258 and set(made[250:]) <= set(made[:250])
    longer = explore(counted, "abc", 500, store=store)
    assert longer.evaluations == 500 and len(made) <= 516
    assert np.array_equal(points(longer)[:250], points(first))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"parameters": {"a": (0, 2), "b": (0, 1), "c": (0, 1)}}, "parameter 'a'"),
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"model": lambda a, b, c: a}, "different study"),
    ],
)
def test_a_store_of_another_study_is_refused_and_left_whole(tmp_path, change, words):
    same = {"model": model, "parameters": "abc", "budget": 40, "store": tmp_path / "s.hint"}
    explore(**same)
    with pytest.raises(ha.StoreError, match=words):
        explore(**same | change | {"budget": 80})
    assert ha.load(same["store"]).evaluations == 40


def test_a_second_writer_a_foreign_file_and_a_newer_format_are_refused(tmp_path):
    store, notes = tmp_path / "s.hint", tmp_path / "notes.txt"
    study = explore(model, "abc", 20, store=store).study
    with (
        closing(journal.Journal(store, study, simulators.as_backend(model).fingerprint())),
        pytest.raises(ha.StoreError, match="in use"),
    ):
        explore(model, "abc", 30, store=store)
    notes.write_text("my results\n" * 100)
    with pytest.raises(ha.StoreError, match="not a database"):
        explore(model, "abc", 20, store=notes)
    assert notes.read_text() == "my results\n" * 100
    with closing(sqlite3.connect(store)) as db:
        db.execute(f"PRAGMA user_version = {journal.FORMAT + 1}")
    with pytest.raises(ha.StoreError, match="upgrade"):
        ha.load(store)


def test_a_study_stored_in_the_first_format_opens_whole(tmp_path):
    report = ha.load(shutil.copy(Path(__file__).with_name("format-1.store"), tmp_path))
    assert (report.evaluations, report.failures) == (400, 4)
    assert report.outputs[:3] == ["height", "wave.final", "wave.mean"]
    assert confirmed(report) == {"ak"} and holds(report.ranking()[0].regions[0], a=0.4, k=1)
    assert "an" in confirmed(report, "wave.mean") and len(report.evidence.trace("wave", 0)) == 12


def test_ctrl_c_in_the_library_returns_the_results_so_far(tmp_path):
    made = []

    def interrupted(a, b, c):
        made.append(a)
        if len(made) == 150:
            os.kill(os.getpid(), signal.SIGINT)
        return a * b + c

    report = explore(interrupted, "abc", 1000, store=tmp_path / "s.hint")
    assert report.evaluations == ha.load(tmp_path / "s.hint").evaluations == 149
    assert report.ranking()[0].pair == ("a", "b")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    write_study(folder := tmp_path_factory.mktemp("unbroken"))
    read = inputs.read_study(folder / "study.toml")
    return api.run(read.study, read.backend, 0, None, False)[0].document().model_dump(mode="json")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_the_same_command_resumes_and_repeats_only_its_checks(tmp_path, unbroken, stop):
    command = [*write_study(tmp_path, pause=0.004), "--workers", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while calls(tmp_path) < 120 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        out, err = process.communicate()
    copy = shutil.copy(tmp_path / "study.hint", tmp_path / "copy")
    committed, before = ha.load(copy).evaluations, calls(tmp_path)
    assert 60 < committed < 400
    if stop != signal.SIGKILL:
        assert process.returncode == 128 + stop and "the same command resumes" in err
        assert json.loads(out)["evaluations"] == committed and "Traceback" not in err
    resumed = json.loads(subprocess.check_output(command))
    assert 0 < calls(tmp_path) - before - (400 - committed) <= 8
    assert resumed == unbroken


@pytest.mark.slow
def test_the_library_and_the_command_line_agree_on_ray(tmp_path):
    done = subprocess.run(
        [*write_study(tmp_path), "--workers", "2"], capture_output=True, text=True, check=True
    )
    assert "Stored in" in done.stderr
    report = explore({"kind": "python", "target": f"{tmp_path}/model.py:simulate"}, "abc", 400, workers=2)
    assert json.loads(done.stdout) == report.document().model_dump(mode="json")
    assert confirmed(report) == {"ab"} and calls(tmp_path) == 800


def test_bad_input_on_the_command_line_is_a_message(tmp_path):
    done = subprocess.run([*write_study(tmp_path), "--budget", "-3"], capture_output=True, text=True)
    assert done.returncode and "budget" in done.stderr and "Traceback" not in done.stderr and not done.stdout


@pytest.mark.slow
def test_focus_moves_the_next_evaluations_and_not_the_scores():
    study = Study(parameters=dict.fromkeys("abc", (0, 1)), budget=2500)
    with api.open_study(study, simulators.as_backend(model, True), 0, None) as controller:
        controller.run()
        before = controller.report().ranking()[0].global_score
        controller.set_budget(2850)
        controller.focus(Focus(pair=("a", "b"), box={"a": (0.32, 0.4), "b": (0.62, 0.7)}))
        controller.run()
        report = controller.report()
    assert (np.abs(points(report)[2500:, :2] - [0.36, 0.66]) <= 0.041).all(axis=1).mean() > 0.9
    assert report.ranking()[0].global_score == pytest.approx(before, rel=0.02)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, hint_adaptive as h; h.explore; print({'ray','fastapi','numba','matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
