import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import parse_backend

KEYS = {"kind": "fmu", "path": "Tank.fmu", "end_time": 10, "samples": 11, "outputs": ["level"]}


def test_many_runs_each_start_afresh_and_leave_nothing(tank, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    backend = parse_backend(KEYS | {"fixed": {"rain": 0.25}}, tank)
    with closing(backend.build(["pressure", "opening"])) as simulator:
        for pressure, opening in np.random.default_rng(0).random((500, 2)):
            level = simulator.run({"pressure": pressure, "opening": opening}, 1)["level"]
            np.testing.assert_allclose(level, np.arange(11) * (opening * pressure**0.5 + 0.25))
    assert not list(tmp_path.iterdir())


def test_a_failed_run_says_why_and_the_next_works(tank):
    with closing(parse_backend(KEYS, tank).build(["pressure"])) as simulator:
        with pytest.raises(SimulatorError, match="the pressure is negative"):
            simulator.run({"pressure": -1}, 1)
        assert simulator.run({"pressure": 4}, 1)["level"][-1] == 10


def variant(tank, folder, old, new):
    """The tank's FMU, with an edit to its model."""
    with zipfile.ZipFile(tank / "Tank.fmu") as source, zipfile.ZipFile(folder / "Tank.fmu", "w") as edited:
        for name in source.namelist():
            edited.writestr(
                name, source.read(name).replace(old, new) if name.endswith("/tank.py") else source.read(name)
            )
    return parse_backend(KEYS, folder)


@pytest.mark.parametrize("inherited", [False, True])
def test_failures_of_a_python_model_leave_the_interpreter_sound(tank, tmp_path, inherited):
    shutil.copy(tank / "Tank.fmu", tmp_path)
    if inherited:  # With no function of its own, nothing else keeps the module's namespace alive.
        source = (tank / "tank.py").read_bytes()
        variant(tank, tmp_path, source, b"import vessel\nclass Tank(vessel.Tank): pass\n")
        with zipfile.ZipFile(tmp_path / "Tank.fmu", "a") as archive:
            archive.writestr("resources/vessel.py", source)
    code = f"""
import contextlib, gc, sys
from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators import as_backend
path = list(sys.path)
with contextlib.closing(as_backend({KEYS}).build(["pressure"])) as unit:
    for _ in range(30):
        with contextlib.suppress(SimulatorError):
            unit.run({{"pressure": -1}}, 1)
        assert unit.run({{"pressure": 4}}, 1)["level"][-1] == 10
        gc.collect()
gc.collect()
assert sys.path == path and "tank" not in sys.modules
"""
    # This allocator overwrites what is freed, so that any later use of it crashes.
    environment = os.environ | {"PYTHONMALLOC": "debug"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)


def test_python_models_of_one_name_each_run_their_own_code(tank, tmp_path):
    backends = parse_backend(KEYS, tank), variant(tank, tmp_path, b"**0.5", b"**2")
    with (
        closing(backends[0].build(["pressure"])) as first,
        closing(backends[1].build(["pressure"])) as second,
    ):
        assert [unit.run({"pressure": 4}, 1)["level"][-1] for unit in (first, second)] == [10, 80]


def test_ctrl_c_inside_a_python_model_is_no_failure_of_the_model(tank, tmp_path):
    backend = variant(tank, tmp_path, b"raise ValueError", b"import signal; signal.raise_signal(2); print")
    with closing(backend.build(["pressure"])) as simulator:
        with pytest.raises(KeyboardInterrupt):
            simulator.run({"pressure": -1}, 1)
        assert simulator.run({"pressure": 4}, 1)["level"][-1] == 10


def test_the_seed_can_go_to_a_variable(tank):
    with closing(parse_backend(KEYS | {"seed_key": "rain"}, tank).build(["pressure"])) as simulator:
        assert simulator.run({"pressure": 0}, 7)["level"][-1] == 70


def test_a_crash_leaves_no_folder(tank, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = (
        "import os, sys; from hint_adaptive.simulators import as_backend\n"
        f"unit = as_backend({KEYS}).build([]); os._exit(len(os.listdir({str(tmp_path)!r})))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tank, check=False).returncode == 1
    deadline = time.monotonic() + 30
    while list(tmp_path.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("keys", "names", "message"),
    [
        ({}, ["presure"], "Did you mean 'pressure'"),
        ({"outputs": ["levels"]}, [], "Did you mean 'level'"),
        ({"seed_key": "rain"}, ["rain"], "'rain' gets each run's seed"),
        ({"path": "tank.py"}, [], "cannot be read as an FMU"),
    ],
)
def test_a_mismatch_is_refused_at_build(tank, keys, names, message):
    with pytest.raises(SimulatorError, match=message):
        parse_backend(KEYS | keys, tank).build(names)


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_compiled_model_exchange_unit_is_integrated_tightly(tmp_path):
    fmpy, data = pytest.importorskip("fmpy"), Path(__file__).parent / "data"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "library", data / "decay.c"], check=True)
    with zipfile.ZipFile(tmp_path / "decay.fmu", "w") as archive:
        archive.write(data / "decay.xml", "modelDescription.xml")
        archive.write(tmp_path / "library", f"binaries/{fmpy.platform}/decay{fmpy.sharedLibraryExtension}")
    backend = parse_backend(KEYS | {"path": "decay.fmu", "outputs": ["x"]}, tmp_path)
    with closing(backend.build(["k", "n"])) as simulator:
        for k, n in [(0.1, 3), (0.02, 1)]:
            trace = simulator.run({"k": k, "n": n}, 1)["x"]
            np.testing.assert_allclose(trace, np.exp(-n * k * np.arange(11)), atol=1e-8)
        with pytest.raises(SimulatorError, match="'n' is an integer in the FMU"):
            simulator.run({"k": 1, "n": 1.5}, 1)
