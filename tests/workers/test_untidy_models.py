"""Models that share files, print without end, leak, or change the working folder."""

import ctypes
import os
import resource
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import hint_adaptive as ha
from hint_adaptive.simulators import as_backend, parse_backend
from hint_adaptive.workers import Pool, open_runner
from hint_adaptive.workers.sandbox import Sandbox
from hint_adaptive.workers.shipping import Manifest
from hint_adaptive.workers.worker_spec import WorkerSpec


def meet():
    """Waits until two workers are inside a run, the first time that each is."""
    with Path("arrived").open("a") as file:
        print(os.getpid(), file=file)
    while len(set(Path("arrived").read_text().split())) < 2:
        time.sleep(0.01)


def by_python(a, b):
    Path("deck.txt").write_text(str(a))
    meet()
    return float(Path("deck.txt").read_text()) * float(Path("data/gain").read_text())


def by_absolute_path(a, b):
    deck = Path("data/deck.txt").absolute()
    deck.write_text(str(a))
    meet()
    return 2 * float(subprocess.check_output(["cat", deck]))


class CFile:
    """Opened by the C library, with the interpreter's lock held, so Python hears nothing."""

    def __init__(self, path, mode):
        self.c = ctypes.PyDLL(None)
        self.c.fopen.restype = ctypes.c_void_p
        self.file = ctypes.c_void_p(self.c.fopen(os.fsencode(path), mode))

    def write(self, number):
        self.c.rewind(self.file)
        self.c.fputs(b"%8.1f" % number, self.file)
        self.c.fflush(self.file)

    def read(self):
        self.c.rewind(self.file)
        return float(os.pread(self.c.fileno(self.file), 100, 0))

    def close(self):
        self.c.fclose(self.file)


def by_compiled_code(a, b):
    """Outside the working folder, and gone by the end of the run."""
    path = Path.cwd().with_name(Path.cwd().name + "-deck.txt")
    with closing(CFile(path, b"w+")) as deck:
        deck.write(a)
        meet()
        deck.c.remove(os.fsencode(path))
        return 2 * deck.read()


class ByAFileKeptOpen:
    def __init__(self):
        self.deck = CFile("deck.txt", b"r+")

    def __call__(self, a, b):
        self.deck.write(a)
        meet()
        return 2 * self.deck.read()


def by_scripts_alone(a, b):
    subprocess.run(["sh", "solve.sh", str(a)], cwd="data", check=True)
    meet()
    return 2 * float(subprocess.check_output(["sh", "show.sh"], cwd="data"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/gain").write_text("2")
    Path("data/solve.sh").write_text("echo $1 >deck.txt")
    Path("data/show.sh").write_text("cat deck.txt")
    Path("deck.txt").write_text("-1")
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    return tmp_path


@pytest.mark.parametrize(
    "model", [by_python, by_absolute_path, by_scripts_alone, by_compiled_code, ByAFileKeptOpen]
)
def test_runs_that_share_a_file_give_what_one_worker_would(kit, folder, caplog, model):
    with open_runner(as_backend(model), kit.study(), 2) as runner:
        done = kit.run(runner, 12)
    assert not done.failures and done.outputs["y"] == {run: 2 * run for run in range(12)}
    assert caplog.text.count("deck.txt at once") == 1


def test_a_program_that_works_outside_its_runs_folder_takes_turns_too(kit, folder, caplog):
    Path("driver.sh").write_text(
        f"""cp $1 {folder}/deck.txt; echo $$ >>{folder}/arrived
        while [ $(wc -l <{folder}/arrived) -lt 2 ]; do sleep 0.01; done
        cp {folder}/deck.txt $2"""
    )
    backend = parse_backend({"kind": "command", "command": ["sh", "driver.sh"], "outputs": ["a"]}, folder)
    with open_runner(backend, kit.study(), 2) as runner:
        assert kit.run(runner, 6).outputs["a"] == {run: run for run in range(6)}
    assert caplog.text.count("deck.txt at once") == 1


def changed_by(kit, folder, model, **keys):
    """What a worker gives for one run, and the files that it says the run changed."""
    backend = as_backend({"kind": "python", "target": model, **keys})
    with closing(Sandbox(folder / "progress")) as sandbox:
        sandbox.load(WorkerSpec.of(backend, "ab", None, True, Manifest()))
        while not (answer := sandbox.run(kit.job(1), 1, None)).results:
            pass
    assert not answer.results[0].failures
    return answer.results[0].outputs["y"][0], {os.path.relpath(path, folder) for path in answer.files}


def test_only_files_that_another_worker_could_use_count_as_changed(kit, folder):
    def model(a, b):
        with closing(CFile("data/gain", b"r+")) as only_read, tempfile.TemporaryDirectory(dir=".") as own:
            Path(own, "link").symlink_to(folder / "deck.txt")
            os.system(f"cd {own}; touch own; echo 1 >link; mv own ../moved; rm link")
            os.system("echo >>appended; echo >solver.log; echo >/dev/null; echo >absent/file")
            with tempfile.TemporaryFile(dir="."):
                return only_read.read()

    assert changed_by(kit, folder, model, ignore_files=["*.log"]) == (2, {"deck.txt", "moved"})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a program away")
def test_a_setuid_program_keeps_its_privileges_and_is_taken_to_change_its_folder(kit, folder):
    program = shutil.copy(shutil.which("id"), folder / "data")
    os.chown(program, 4321, -1)
    Path(program).chmod(0o4755)

    def model(a, b):
        Path("deck.txt").write_text("")
        tempfile.tempdir = str(folder)
        with tempfile.TemporaryDirectory() as own, tempfile.NamedTemporaryFile():
            subprocess.run(["true"], cwd=own, check=True)
        return float(subprocess.check_output([program, "-u"], cwd="data"))

    assert changed_by(kit, folder, model) == (4321, {"deck.txt", "data"})


@pytest.mark.parametrize("other", [by_python, lambda a, b: by_python(a, b)])
def test_two_studies_take_turns_too(kit, folder, other):
    with Pool(2) as pool:
        runners = [pool.runner(as_backend(model), kit.study()) for model in (by_python, other)]
        for k, runner in enumerate(runners):
            runner.submit(kit.job(6, start=6 * k))
        for runner in runners:
            assert all(y == 2 * run for run, y in kit.finish(runner, 6).outputs["y"].items())


def test_runs_with_files_of_their_own_are_made_once_and_side_by_side(kit, folder, caplog):
    def model(a, b):
        with tempfile.TemporaryDirectory() as own, Path(os.devnull).open("w"):
            Path(own, "deck.txt").write_text(str(a))
            Path(f"result-{a}").write_text(Path("data/gain").read_text())
            meet()
            return float(Path(own, "deck.txt").read_text())

    with open_runner(as_backend(model), kit.study(), 2) as runner:
        assert kit.run(runner, 12).outputs["y"] == {run: run for run in range(12)}
    assert len(Path("arrived").read_text().split()) == len(list(folder.glob("result-*"))) == 12
    assert "at once" not in caplog.text


def test_a_slow_run_does_not_hold_back_results_that_changed_other_files(kit, folder):
    def model(a, b):
        Path(f"result-{a}").touch()
        meet()
        time.sleep(600 * (a == 0))
        return a

    with open_runner(as_backend(model), kit.study(), 2) as runner:
        runner.submit(kit.job(2))
        assert kit.finish(runner, 1).runs == [1]


def test_prints_take_no_room_and_their_end_explains_a_crash(kit):
    def model(a, b):
        for _ in range(50):
            os.write(1, bytes(2**20))
        os.write(1, f"{os.fstat(1).st_size} bytes are kept".encode())
        os._exit(1)

    with open_runner(as_backend(model), kit.study(), 1) as runner:
        assert kit.run(runner, 1).failures[0].message.endswith("\0" + "0 bytes are kept")


@pytest.mark.parametrize("leak", ["memory", "files"])
def test_a_process_that_leaks_is_closed_and_renewed(kit, tmp_path, leak):
    class Leaky:
        def __init__(self):
            self.kept = []
            resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

        def __call__(self, a, b):
            self.kept.append(b"x" * 5 * 2**20 if leak == "memory" else os.dup(0))
            time.sleep(0.01)
            return psutil.Process().memory_info().rss / 2**20

        def close(self):
            (tmp_path / str(os.getpid())).touch()

    with open_runner(as_backend(Leaky), kit.study(timeout=60), 0) as runner:
        done = kit.run(runner, 110)
    sizes = done.outputs["y"]
    assert not done.failures and max(sizes.values()) < sizes[0] + 400
    assert 2 <= len(list(tmp_path.iterdir())) <= 4


def test_a_model_that_changes_folder_moves_only_itself(folder):
    class Model:
        def __init__(self):
            os.chdir("data")

        def __call__(self, a, b):
            return a * b * float(Path("gain").read_text())

    report = ha.explore(Model, dict.fromkeys("ab", (0, 1)), budget=40, workers=0, store="s", progress=False)
    assert Path.cwd() == folder and report.store == folder / "s" and not report.failures
    assert ha.load(report.store).evaluations == 40
