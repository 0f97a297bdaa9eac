import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hint_adaptive as ha
from hint_adaptive.errors import SimulatorError, SpecError, StoreError
from hint_adaptive.simulators import exchange, parse_backend

DATA = Path(__file__).parent / "data"
POINT = {"a": 0.1 + 0.2, "n": 3}
# One child stays in the program's group, and one starts a session of its own and is orphaned.
FAMILY = f"""
sleep 300 & echo $! >> "$PIDS"
{sys.executable} -S -c 'import subprocess as s; print(s.Popen(["sleep", "300"], start_new_session=True).pid)' >> "$PIDS"
echo $$ >> "$PIDS"; pwd > "$PIDS.folder"
"""


def driver(folder, body, name="driver.sh", **keys):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return parse_backend({"kind": "command", "command": [f"./{name}"]} | keys, folder)


def run_once(backend, point=POINT, seed=7):
    with closing(backend.build(list(point))) as simulator:
        return simulator.run(point, seed)


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def family(tmp_path, monkeypatch):
    pids, folder = tmp_path / "pids", tmp_path / "pids.folder"
    monkeypatch.setenv("PIDS", str(pids))

    class Family:
        def started(self):
            return folder.exists() and folder.read_text().endswith("\n")

        def gone(self):
            assert len(pids.read_text().split()) == 3
            living = any(psutil.pid_exists(int(pid)) for pid in pids.read_text().split())
            return not living and not Path(folder.read_text().strip()).exists()

    return Family()


def test_the_program_gets_exact_values_and_the_seed(tmp_path):
    backend = driver(tmp_path, 'cp "$1" "$2"', name="a folder/my driver.sh", fixed={"c": 1e-300})
    results = run_once(backend)
    assert results == POINT | {"c": 1e-300, "seed": 7}
    assert isinstance(results["n"], int)


def test_each_run_has_a_fresh_folder_with_copies(tmp_path):
    (tmp_path / "deck.txt").write_text("1")
    body = 'printf 2 >> deck.txt; printf 3 >> left.txt; cat deck.txt left.txt > "$2"'
    with closing(driver(tmp_path, body, copy_files=["deck.txt"]).build(["a", "n"])) as simulator:
        assert [simulator.run(POINT, seed) for seed in (1, 2)] == [123, 123]
    assert (tmp_path / "deck.txt").read_text() == "1"


def test_arguments_stay_text_and_secrets_stay_home(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret")
    monkeypatch.setenv("HINT_ADAPTIVE_TOKEN", "secret")
    words = ["$(echo 1); *", "a b", "x" * 5000]
    body = f'printf "%s\\n" "$1" "$2" "$3" > {tmp_path}/seen; env > {tmp_path}/env; echo 1 > "$5"'
    run_once(driver(tmp_path, body, command=["./driver.sh", *words]))
    assert (tmp_path / "seen").read_text().splitlines() == words
    assert "TOKEN=secret" not in (tmp_path / "env").read_text()
    assert "HINT_ADAPTIVE_SEED=7" in (tmp_path / "env").read_text()


def test_files_among_the_arguments_are_resolved_and_identify_the_model(tmp_path):
    def backend(name, number):
        (folder := tmp_path / name).mkdir()
        (folder / "number.txt").write_text(number)
        return driver(folder, 'cp "${1#*=}" "$3"', command=["sh", "driver.sh", "--from=number.txt"])

    assert run_once(first := backend("first", "4")) == 4
    assert backend("moved", "4").fingerprint() == first.fingerprint()
    assert backend("edited", "5").fingerprint() != first.fingerprint()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["./absent"], "absent does not exist"),
        (["no-such-program --fast"], "item of its own"),
        (["./plain.txt"], "not executable"),
        (["sh", "absent.sh"], "script .*absent.sh does not exist"),
        ("./model --fast", "must be a list"),
        ([], "command"),
    ],
)
def test_a_bad_command_is_refused_before_any_run(tmp_path, command, message):
    (tmp_path / "plain.txt").touch()
    with pytest.raises(SpecError, match=message):
        parse_backend({"kind": "command", "command": command}, tmp_path)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "seq 100000 >&2; echo mesh is bad >&2; exit 3",
            r"(?s)driver.sh ended with exit code 3: .*mesh is bad$",
        ),
        ("echo only on stdout; exit 1", "exit code 1: only on stdout"),
        ("kill -SEGV $$", "signal 11"),
        ("true", "did not write the results file"),
        ('echo "{oops" > "$2"', "not JSON"),
        ('echo \'{"Y": 1}\' > "$2"', "no output 'y'. Did you mean 'Y'"),
    ],
)
def test_a_failure_says_why(tmp_path, body, message):
    with pytest.raises(SimulatorError, match=message):
        run_once(driver(tmp_path, body, outputs=["y"]))


@pytest.mark.parametrize(
    ("form", "body"),
    [
        ("json", "exit 1"),
        ("json", 'set -x; : "$@"; echo "bad key ${1#*=}, ${4#-k}" >&2; env >&2; echo $LICENCE >&2; exit 1'),
        ("json", 'printf "%s%01497d" "$3" 0 >&2; exit 1'),
        ("json", 'printf "%0195d%s" 0 "$3" > results.json'),
        ("dakota", 'echo "fail: $LICENCE $*" > "$DAKOTA_RESULTS_FILE"'),
        ("dakota", 'echo "$3" > "$DAKOTA_RESULTS_FILE"'),
    ],
)
def test_a_failure_shows_no_argument_and_no_value_of_the_environment(tmp_path, monkeypatch, form, body):
    monkeypatch.setenv("LICENCE", "QQ4-ZZ4")
    command = ["./driver.sh", "--licence-key=QQ1-ZZ1", "--token", "QQ2-ZZ2", "-kQQ3-ZZ3"]
    with pytest.raises(SimulatorError, match=r"driver\.sh ended|results file|reported a failure") as caught:
        run_once(driver(tmp_path, body, command=command, format=form))
    assert "QQ" not in str(caught.value)
    assert "ZZ" not in str(caught.value)


@pytest.mark.parametrize("command", ["solver --key=SECRET", ["solver --key=SECRET"]])
def test_a_refused_command_is_not_quoted(tmp_path, command):
    with pytest.raises(SpecError) as caught:
        parse_backend({"kind": "command", "command": command}, tmp_path)
    assert "SECRET" not in str(caught.value)


def test_a_store_knows_its_command_without_holding_it(tmp_path):
    def explore(key, budget):
        model = driver(tmp_path, 'echo $HINT_ADAPTIVE_SEED > "$3"', command=["./driver.sh", key])
        return ha.explore(
            model, {"a": (0, 1), "b": (0, 1)}, budget=budget, workers=0, store=store, progress=False
        )

    store = tmp_path / "study.hint"
    made = explore("SECRET", 60).evaluations
    assert b"SECRET" not in store.read_bytes()
    with closing(sqlite3.connect(store)) as db, db:
        labels = json.loads(db.execute("SELECT simulator FROM study").fetchone()[0])
        released = labels | {"the command": json.dumps(["driver.sh", "SECRET"])}
        db.execute("UPDATE study SET simulator = ?", [json.dumps(released)])
    with pytest.raises(StoreError, match="the command was") as caught:
        explore("SECRET2", 60)
    assert "SECRET" not in str(caught.value)
    assert explore("SECRET", 60).evaluations == made


def test_a_driver_finds_its_files_in_dakotas_variables(tmp_path):
    body = 'sed -n 2p "$DAKOTA_PARAMETERS_FILE" > "$DAKOTA_RESULTS_FILE"'
    assert run_once(driver(tmp_path, body, format="dakota")) == {"y": POINT["a"]}


def test_a_fixed_seed_is_refused_rather_than_overwritten(tmp_path):
    with pytest.raises(SimulatorError, match="'seed' is set for each run"):
        run_once(driver(tmp_path, 'echo 1 > "$2"', fixed={"seed": 3}))


def test_a_crash_ends_the_whole_tree(tmp_path, family):
    with closing(driver(tmp_path, FAMILY + "kill -SEGV $$").build(["a", "n"])) as simulator:
        with pytest.raises(SimulatorError, match="signal 11"):
            simulator.run(POINT, 1)
        assert family.gone()


def test_prints_take_no_room_and_their_end_explains_a_failure(tmp_path):
    # The limit on the size of a file would kill a program whose prints went to one.
    flood = (
        "ulimit -f 2048; yes | head -c 30000000 && yes | head -c 30000000 >&2 && echo diverged >&2; exit 3"
    )
    with closing(driver(tmp_path, flood).build(["a", "n"])) as simulator:
        tracemalloc.start()
        try:
            with pytest.raises(SimulatorError, match=r"exit code 3: [y\n]+diverged$"):
                simulator.run(POINT, 1)
            assert tracemalloc.get_traced_memory()[1] < 10_000_000
        finally:
            tracemalloc.stop()


def test_a_killed_supervisor_costs_one_run(tmp_path):
    body = '[ $HINT_ADAPTIVE_SEED = 1 ] && kill -KILL $PPID && exit; echo 5 > "$2"'
    with closing(driver(tmp_path, body).build(["a", "n"])) as simulator:
        with pytest.raises(SimulatorError, match="supervises the program was killed"):
            simulator.run(POINT, 1)
        assert simulator.run(POINT, 2) == 5


def test_an_interruption_ends_the_whole_tree_and_the_next_run_works(tmp_path, family):
    body = f'[ $HINT_ADAPTIVE_SEED = 2 ] && echo 5 > "$2" && exit\n{FAMILY}wait'

    def interrupt():
        wait_for(family.started)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with closing(driver(tmp_path, body).build(["a", "n"])) as simulator:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            simulator.run(POINT, 1)
        signal.signal(signal.SIGUSR1, previous)
        assert family.gone()
        assert simulator.run(POINT, 2) == 5


def test_a_killed_worker_leaves_nothing(tmp_path, family):
    keys = driver(tmp_path, FAMILY + "wait").model_dump(mode="json")
    code = f"from hint_adaptive.simulators import as_backend; as_backend({keys}).build([]).run({{}}, 1)"
    with subprocess.Popen([sys.executable, "-c", code]) as worker:
        wait_for(family.started)
        worker.kill()
    wait_for(family.gone)


@pytest.mark.parametrize(
    ("form", "name", "point"),
    [
        ("dakota", "params.in", {"a": 4.992962020332925e-01, "b": 2.859527012333274e-05}),
        ("aprepro", "params.aprepro.in", {"a": 4.170219984371215e-01, "b": 9.971848081331700e-01}),
    ],
)
def test_parameter_files_are_the_ones_that_dakota_writes(form, name, point):
    assert exchange.write_parameters(form, point, 1, ["y"]) == (DATA / name).read_text()


@settings(derandomize=True, deadline=None)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_every_number_survives_both_formats(x):
    assert json.loads(exchange.write_parameters("json", {"x": x}, 1, []))["x"] == x
    line = exchange.write_parameters("dakota", {"x": x}, 1, []).splitlines()[1]
    assert exchange.read_results("dakota", line, ["x"]) == {"x": x}


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n-2e-100\n",
        "  1.5D+00 f\r\n -0.2d-99 g\r\n",
        "1.5 first -0.2-099 second",
        "-2e-100 g\n1.5 f\n",
        "1.5 F\n-2e-100\n",
        "1.5 f[0]\n-2e-100\n[ 1 2 ]\n[[ 1 0\n 0 1 ]]",
    ],
)
def test_dakota_results(text):
    assert exchange.read_results("dakota", text, ["f", "g"]) == {"f": 1.5, "g": -2e-100}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FAIL", "reported a failure"),
        ("\n Failed: 1 2", "reported a failure"),
        ("1 f", "1 numbers for the outputs f, g"),
        ("1 G\n2 f", "labels, G, f, only partly match"),
        ("1 g\n2", "only partly match"),
        ("1 f\n2 other", "only partly match"),
        ("1 2 3", "3 numbers"),
        ("1 f\n2,5 g", "'2,5' where a number belongs"),
        ("f 1\ng 2", "'f' where a number belongs"),
    ],
)
def test_bad_dakota_results(text, message):
    with pytest.raises(SimulatorError, match=message):
        exchange.read_results("dakota", text, ["f", "g"])


def test_nan_and_inf_as_c_prints_them():
    results = exchange.read_results("json", '{"nan inf": -nan, "b": [inf, -inf, 1]}', [])
    assert str(results) == "{'nan inf': nan, 'b': [inf, -inf, 1]}"


@pytest.mark.skipif(not shutil.which("dakota"), reason="Dakota is not installed")
def test_a_driver_gives_what_it_gives_under_dakota(tmp_path):
    (tmp_path / "helper").write_text('#!/bin/sh\nawk \'NR==2{a=$1} NR==3{print a*$1, "y"}\' "$1"\n')
    (tmp_path / "helper").chmod(0o755)
    backend = driver(tmp_path, 'helper "$1" > "$2"', format="dakota")
    (tmp_path / "study.in").write_text(
        "environment tabular_data\nmethod list_parameter_study list_of_points 0.5 3\n"
        "variables continuous_design 2 descriptors 'a' 'b'\ninterface fork analysis_drivers 'driver.sh'\n"
        "responses response_functions 1 descriptors 'y' no_gradients no_hessians\n"
    )
    subprocess.run(["dakota", "study.in"], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    expected = float((tmp_path / "dakota_tabular.dat").read_text().split()[-1])
    assert run_once(backend, {"a": 0.5, "b": 3.0}) == {"y": expected} == {"y": 1.5}


def test_an_edited_program_is_never_run_but_its_log_may_grow(tmp_path):
    log = str(tmp_path / "calls.log")
    backend = driver(tmp_path, 'echo >> "$1"; echo 1 > "$3"', command=["./driver.sh", log])
    fingerprint = backend.fingerprint()
    with closing(backend.build(["a", "n"])) as simulator:
        assert [simulator.run(POINT, seed) for seed in (1, 2)] == [1, 1]
        assert backend.fingerprint() == fingerprint
        driver(tmp_path, 'echo 2 > "$3"')
        with pytest.raises(SimulatorError, match=r"driver\.sh has changed"):
            simulator.run(POINT, 3)


def test_an_edit_to_what_a_python_driver_imports_is_refused_too(tmp_path):
    (helper := tmp_path / "physics.py").write_text("GAIN = 1")
    (tmp_path / "driver.py").write_text(
        "import physics, sys; print(physics.GAIN, file=open(sys.argv[2], 'w'))"
    )
    backend = parse_backend({"kind": "command", "command": [sys.executable, "driver.py"]}, tmp_path)
    with closing(backend.build(["a", "n"])) as simulator:
        assert simulator.run(POINT, 1) == 1
        helper.write_text("GAIN = 20")
        with pytest.raises(SimulatorError, match=r"physics\.py has changed"):
            simulator.run(POINT, 2)
