import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from hint_adaptive.cli import main
from hint_adaptive.inputs import read_study
from hint_adaptive.study.spec import Parameter

MODEL = """
import random

def simulate(a, rate=0.2, n=4, volume: float = 30, on=True, label="x", seed=0):
    return {"height": a * rate * n + on}

def rough(a, b, seed):
    if a > 0.7:
        raise ValueError("too steep")
    return a * b + random.Random(seed).gauss(0, 0.1)

def broken(a, b):
    raise ValueError("no licence")

class Cell:
    def __call__(self, g, τ=-2.0):
        return g * τ
"""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL, encoding="utf-8")

    def cli(*arguments, succeeds=True):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return result.output

    return cli


def test_init_then_check_a_function(cli):
    cli("init", "model.py:simulate")
    assert read_study("study.toml").study.parameters == {
        "a": Parameter(low=0, high=1),
        "rate": Parameter(low=0.1, high=0.4),
        "n": Parameter(low=2, high=8, integer=True),
        "volume": Parameter(low=15, high=60),
    }
    before = set(Path().iterdir())
    output = cli("check", "study.toml", "--workers", "0")
    for fact in ("height", "Time per run", "none: repeated runs agree", "for 2,000 runs on 1 worker"):
        assert fact in output
    assert set(Path().iterdir()) == before


def test_check_reports_noise_and_failures(cli):
    cli("init", "model.py:rough")
    output = cli("check", "study.toml", "--workers", "0")
    assert 0.03 < float(output.partition("y: standard deviation ")[2].split()[0]) < 0.3
    assert "too steep" in output


def test_check_fails_when_every_run_does(cli):
    cli("init", "model.py:broken")
    assert "no licence" in cli("check", "study.toml", "--workers", "0", succeeds=False)


def test_init_in_another_folder_for_a_class_and_a_table(cli):
    Path("studies").mkdir()
    Path("p.txt").write_text("g 0 1\nτ 1 2", encoding="utf-8")
    cli("init", "model.py:Cell", "-o", "studies/own.toml")
    cli("init", "model.py:Cell", "-o", "studies/table.toml", "--parameters", "p.txt")
    assert read_study("studies/own.toml").study.parameters["τ"] == Parameter(low=-4, high=-1)
    assert read_study("studies/table.toml").study.parameters["τ"] == Parameter(low=1, high=2)


def test_init_for_a_program(cli):
    Path("my driver.sh").write_text('echo 1 > "$3"')
    cli("init", "--", "sh", "my driver.sh", '--say="hi"')
    assert read_study("study.toml").backend.command[1:] == (
        str(Path("my driver.sh").absolute()),
        '--say="hi"',
    )


def test_init_for_an_sbml_model(cli):
    pytest.importorskip("roadrunner")
    shutil.copy(Path(__file__).parents[2] / "examples" / "sbml" / "expression.xml", ".")
    cli("init", "expression.xml")
    file = read_study("study.toml")
    assert list(file.study.parameters) == ["synthesis", "efficiency", "maturation", "start"]
    assert file.backend.outputs == ("protein", "precursor")


def test_init_never_replaces_a_file_and_writes_none_for_a_bad_model(cli):
    assert "has no 'absent'" in cli("init", "model.py:absent", succeeds=False)
    assert "model.py:simulate" in cli("init", "model.py", succeeds=False)
    assert not Path("study.toml").exists()
    Path("study.toml").write_text("mine")
    assert "--output" in cli("init", "model.py:simulate", succeeds=False)
    assert Path("study.toml").read_text() == "mine"
