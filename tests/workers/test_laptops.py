"""What works without Ray and Unix. See windows/sitecustomize.py for how they are taken away."""

import os
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path, PureWindowsPath

import pytest
from packaging.requirements import Requirement

import hint_adaptive as ha
from hint_adaptive.store.journal import tables
from hint_adaptive.workers import Pool

ROOT = Path(__file__).parents[2]
PRELUDE = f"""
import os, runpy, shutil, subprocess, sys, time, types
from pathlib import Path
import hint_adaptive as ha
from hint_adaptive.cli import main
from hint_adaptive.simulators import as_backend
from hint_adaptive.workers import open_runner
kit = types.SimpleNamespace(**runpy.run_path({str(Path(__file__).with_name("conftest.py"))!r}))
box = dict.fromkeys(["σ", "b", "c"], (0, 1))
"""


@pytest.fixture
def on_windows(tmp_path, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")

    def run(source):
        (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(source))
        settings = {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("windows")), str(ROOT)]),
            "PYTHONIOENCODING": "cp1252",
            "TMPDIR": str(temporary),
            "XDG_STATE_HOME": str(tmp_path),
        }
        done = subprocess.run(
            [sys.executable, "script.py"], cwd=tmp_path, env=os.environ | settings, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode("cp1252")
        assert not list(temporary.iterdir())
        return done.stdout.decode(), done.stderr.decode("cp1252")

    return run


def test_exploring_loading_and_campaigns_need_no_unix(on_windows):
    out, err = on_windows("""
        import pytest
        from hint_adaptive.store.journal import autosave

        model = lambda σ, b, c: σ * b + c
        ha.explore(model, box, budget=60, store="a.hint", progress=False)
        assert ha.load("a.hint").ranking()[0].pair == ("σ", "b")
        main(["report", "a.hint", "--json"], standalone_mode=False)
        with pytest.raises(ha.SpecError, match="WSL.*workers=0"):
            ha.explore(model, box, workers=2)
        with pytest.raises(Exception, match="WSL"):
            main(["serve"], standalone_mode=False)

        with ha.Campaign(box, budget=60, store="c.hint") as one, ha.Campaign(store="c.hint") as other:
            for run in one.ask(3):
                other.tell(run.id, model(**run.parameters))
            assert one.report().evaluations == 3

        autosave.WORTH_SECONDS, autosave.MOST_STUDIES = 0, 2
        for _ in range(3):
            with ha.Campaign(box, budget=60) as kept:
                kept.ask(1)
        assert len(list(Path("hint-adaptive/kept").glob("*.hint"))) == 2
    """)
    assert '"σ"' in out and err.count("one at a time") == 1


@pytest.mark.slow
def test_reports_tables_and_every_command_need_no_unix(on_windows, tmp_path):
    (tmp_path / "model.py").write_text("def f(σ, b, c):\n    return σ * b + c")
    (tmp_path / "s.toml").write_text(
        'budget = 150\n[simulator]\nkind = "python"\ntarget = "model.py:f"\n'
        '[parameters]\n"σ" = [0, 1]\nb = [0, 1]\nc = [0, 1]'
    )
    out, _ = on_windows("""
        import pandas as pd

        def command(line):
            assert not main(line.split(), standalone_mode=False)

        command("check s.toml")
        command("run s.toml")
        for _ in range(2):
            command("report s.hint --html s.html")
        command("explain s.hint σ b")
        command("ask s.toml --store c.hint -n 80 -o runs.csv")
        runs = pd.read_csv("runs.csv")
        runs.assign(y=runs["σ"] * runs.b + runs.c).to_csv("results.csv", index=False)
        command("tell s.toml results.csv --store c.hint")
        assert ha.load("c.hint").evaluations == 80
        assert ha.analyze("results.csv", box, outputs="y").ranking()[0].pair == ("σ", "b")
        for name in main.list_commands(None):
            command(f"{name} --help")
    """)
    assert "on 1 worker" in out and "σ" in (tmp_path / "s.html").read_text()


@pytest.mark.slow
def test_timeouts_crashes_programs_and_model_files_need_no_unix(on_windows, tmp_path):
    (tmp_path / "program.py").write_text(
        "import json, os, sys, time\n"
        "a = json.load(open(sys.argv[1]))['a']\n"
        "if a == 1: sys.exit('no good')\n"
        f"if a == 3: open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid())); time.sleep(100)\n"
        "json.dump({'y': 2 * a}, open(sys.argv[2], 'w'))"
    )
    on_windows(f"""
        def model(a, b):
            time.sleep(100 if a == 1 else 0)
            return os._exit(7) if a == 3 else a

        with open_runner(as_backend(model), kit.study(timeout=2), 0) as runner:
            made = kit.run(runner, 5)
        assert made.outputs["y"] == {{0: 0, 2: 2, 4: 4}} and made.failures[1].kind == "timeout"
        assert "exited with code 7" in made.failures[3].message

        program = as_backend({{"kind": "command", "command": [sys.executable, "-S", "program.py"]}})
        with open_runner(program, kit.study(), 0) as runner:
            made = kit.run(runner, 3)
        assert made.outputs["y"][2] == 4 and "no good" in made.failures[1].message
        with open_runner(program, kit.study(timeout=3), 0) as runner:
            assert kit.run(runner, 4).failures[3].kind == "timeout"
        kit.eventually(lambda: not kit.alive(int(Path("pid").read_text())))

        from hint_adaptive.inputs import read_study

        shutil.copytree("{ROOT}/examples/fmu", "fmu")
        subprocess.run([sys.executable, "-Em", "pythonfmu", "build", "-f", "tank.py"], cwd="fmu", check=True)
        for folder in ("{ROOT}/examples/sbml", "fmu"):
            read = read_study(f"{{folder}}/study.toml")
            assert not ha.explore(read.backend, read.study.parameters, budget=150).failures
    """)


def test_without_ray_the_default_is_no_workers_and_more_are_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with Pool() as pool:
        assert pool.width == 1
    for settings in ({"workers": 2}, {"address": "127.0.0.1:1"}):
        with pytest.raises(ha.SpecError, match="Ray is not installed"):
            Pool(**settings)


@pytest.mark.parametrize(
    ("system", "machine", "wanted"),
    [
        ("linux", "x86_64", True),
        ("darwin", "arm64", True),
        ("darwin", "x86_64", False),
        ("win32", "AMD64", False),
    ],
)
def test_ray_is_required_only_where_it_can_be_used(system, machine, wanted):
    required = map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    marker = next(each.marker for each in required if each.name == "ray")
    assert marker.evaluate({"sys_platform": system, "platform_machine": machine}) == wanted


def test_a_store_opens_on_a_windows_share(tmp_path):
    # Linux reads the share's name as the first folders of a path.
    tables.connect(PureWindowsPath(f"/{tmp_path}/a b.hint"), "mode=rwc").close()
    assert (tmp_path / "a b.hint").exists()
