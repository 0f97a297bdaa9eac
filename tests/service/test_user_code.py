"""Users' code that crashes or hangs costs one study or one request, and never the service."""

import os
import shutil
from pathlib import Path

import psutil
import pytest

import hint_adaptive as ha
from hint_adaptive.service import user_code
from hint_adaptive.service.documents import NewSimulator, NewStudy
from hint_adaptive.service.folder import StateFolder
from hint_adaptive.service.registry import Registry
from hint_adaptive.workers import Pool
from tests.service.server import Server, eventually

ABC = dict.fromkeys("abc", (0, 1))
TRACED = "def f(a, b, c): return {'v': [c, a * b, c]}"
READOUTS = """
import ctypes, os, pathlib
FOLDER = pathlib.Path({folder!r})

def crash(trace):
    return trace[1] if (FOLDER / "mended").exists() else ctypes.string_at(0)

def hang(trace):
    (FOLDER / f"hanging-{{os.getpid()}}").touch()
    ctypes.PyDLL(None).sleep(1000)  # It keeps the GIL.
"""
PLUGIN = """
import ctypes, os, pathlib
pathlib.Path({folder!r}, f"imported-{{os.getpid()}}").touch()
if pathlib.Path({folder!r}, "broken").exists():
    ctypes.string_at(0)
from hint_adaptive_polynomial import PolynomialBackend
"""


def pids(folder, kind):
    return {int(path.name.partition("-")[2]) for path in folder.glob(f"{kind}-*")}


@pytest.fixture
def readouts(tmp_path):
    (path := tmp_path / "readouts.py").write_text(READOUTS.format(folder=str(tmp_path)))
    return path


@pytest.mark.slow
def test_crashing_and_hanging_readouts_and_plugins_leave_the_service_whole(tmp_path, readouts):
    example, site = Path(__file__).parents[2] / "examples/plugin", tmp_path / "site"
    (info := site / "plugin-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[hint_adaptive.simulators]\npolynomial = plugin:PolynomialBackend"
    )
    (site / "plugin.py").write_text(PLUGIN.format(folder=str(tmp_path)))
    shutil.copy(example / "hint_adaptive_polynomial.py", site)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    polynomial = {"kind": "polynomial", "path": str(example / "surface.json")}

    with Server(tmp_path, environment={"PYTHONPATH": path}) as server:
        client = server.client
        server.attach("traced", TRACED)
        for name in ("crash", "hang"):
            client.create(name, "traced", ABC, budget=100, readouts=[f"{readouts}:{name}"])
        failed = client.wait("crash", 60)
        assert failed.state == "failed"
        assert "readouts.py:crash' died of signal 11" in failed.message
        assert client.rankings("crash").evaluations == failed.evaluations > 0

        (tmp_path / "broken").touch()
        with pytest.raises(ha.SimulatorError, match="the kind 'polynomial' died of signal 11"):
            client.attach("surface", polynomial, remote=True)
        (tmp_path / "broken").unlink()
        assert client.attach("surface", polynomial, remote=True).keys["path"] == polynomial["path"]
        client.create("surface", "surface", ABC, budget=100)
        assert client.wait("surface", 60).leaders == [("a", "c")]
        assert server.process.pid not in pids(tmp_path, "imported")

        [first] = eventually(lambda: pids(tmp_path, "hanging"))
        server.kill()
        eventually(lambda: not psutil.pid_exists(first))
        client = server.start().client
        [second] = eventually(lambda: pids(tmp_path, "hanging") - {first})
        assert client.status("crash") == failed
        client.delete("hang")
        assert not psutil.pid_exists(second)
        assert [study.name for study in client.studies()] == ["crash", "surface"]

        (tmp_path / "mended").touch()
        client.resume("crash")
        assert client.wait("crash", 60).state == "finished"
        best = client.rankings("crash", output="v.crash").interactions[0]
        assert (best.pair, best.global_score) == (("a", "b"), pytest.approx(1, rel=0.02))
    assert "Traceback" not in server.log.read_text()


def test_a_readout_that_hangs_fails_its_study_and_a_slow_one_does_not(tmp_path, readouts, monkeypatch):
    monkeypatch.setattr(user_code, "READOUT_SECONDS", 1)
    (tmp_path / "model.py").write_text(TRACED)
    (tmp_path / "slow.py").write_text("import time\ndef slow(trace): return time.sleep(0.2) or trace[1]")
    folder = StateFolder(tmp_path / "state")
    with folder.held(), Pool(0) as pool:
        service = Registry(folder, pool)
        service.attach(NewSimulator(name="m", kind="python", target=f"{tmp_path}/model.py:f"))
        hang, slow = (
            service.create(NewStudy(name=name, simulator="m", parameters=ABC, budget=8, readouts=[target]))
            for name, target in {"hang": f"{readouts}:hang", "slow": f"{tmp_path}/slow.py:slow"}.items()
        )
        hang.join()
        slow.join()
    assert (hang.status().state, slow.status().state) == ("failed", "finished")
    assert hang.status().message.endswith("readouts.py:hang' gave no answer in 1 s")
    assert not any(map(psutil.pid_exists, pids(tmp_path, "hanging")))
