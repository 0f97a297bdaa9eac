import re

import numpy as np
import pytest
from click.testing import CliRunner

import hint_adaptive as ha
from hint_adaptive.cli import main

STUDY = """
budget = 300
workers = 0
[simulator]
kind = "python"
target = "model.py:simulate"
[parameters]
a = [0, 1]
b = [0, 1]
"""


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def printed(model, names):
    return str(ha.explore(model, dict.fromkeys(names, (0, 1)), budget=400, workers=0, progress=False))


def test_a_row_and_a_region_each_take_one_line():
    def bump(g_nmda, interval):
        return 1e4 * np.exp(-100 * ((g_nmda - 0.3) ** 2 + (interval - 0.6) ** 2))

    text = printed(bump, ["g_nmda", "interval"])
    assert re.search(
        r"^g_nmda × interval +confirmed +mixed +\d+% +\d+ +[\d,]+ +[\d,]+ to [\d,]+$", text, re.M
    )
    assert re.search(r"^  g_nmda \S+ to \S+, interval \S+ to \S+$", text, re.M)
    assert max(map(len, text.splitlines())) <= 80


def test_an_empty_ranking_is_not_called_unsettled():
    assert "settled" not in printed(lambda a, b: a + b, "ab")
    assert "settled" in printed(lambda a, b: a * b, "ab")


def test_run_and_report_name_every_output_and_take_the_study_file(tmp_path):
    (tmp_path / "model.py").write_text("def simulate(a, b):\n    return dict.fromkeys('vwxyz', a * b)\n")
    study = tmp_path / "study.toml"
    study.write_text(STUDY)
    for command in ("run", "report"):
        text = CliRunner().invoke(main, [command, str(study)]).stdout
        assert re.findall(r"^Output (\w)", text, re.M) == ["v", "w", "x"]
        assert "--output NAME: y, z" in text and text.count("Local:") == 1
    assert "Equation: v = " in CliRunner().invoke(main, ["explain", str(study), "a", "b"]).stdout


@pytest.mark.parametrize("name", ["model.py", "study.hint"])
def test_run_says_what_to_do_with_a_model_or_a_store(name):
    result = CliRunner().invoke(main, ["run", name])
    assert result.exit_code == 1 and f"{name} is not a study file" in result.stderr
