import csv
import io
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hint_adaptive as ha
from hint_adaptive.cli import main
from hint_adaptive.controller import asking
from tests.core.tools import confirmed, explore

BOX = dict.fromkeys("abc", (0, 1))
STUDY = """
budget = 60
[simulator]
kind = "external"
[parameters]
a = [0, 1]
id = { low = 1, high = 5, integer = true }
mode = { choices = ["=x", "b,c", "3"] }
"""


def plain(a, b, c):
    return a * b + c


def test_batches_are_whole_and_results_come_in_any_order_late_twice_or_never(tmp_path):
    store, out = tmp_path / "c.hint", []
    for size in (60, 60, 30, 0):
        with ha.Campaign(BOX, budget=150, seed=3, store=store) as campaign:
            runs = campaign.ask(60)
            assert len(runs) == size and not {run.id for run in runs} & {run.id for run in out}
        random.Random(size).shuffle(out := out + runs)
        with ha.Campaign(store=store) as later:
            for run in out[5:] + out[5:8]:
                later.tell(run.id, plain(**run.parameters))
            out = out[:5]
            assert {run.id for run in later.pending()} == {run.id for run in out}
            report = later.report()
    assert (report.evaluations, report.study.seed) == (145, 3) and confirmed(report) == {"ab"}
    assert ha.load(store).document() == report.document()


@pytest.mark.parametrize("settings", [{}, {"strategy": "paper"}, {"repeats": 3}])
def test_batches_are_whole_with_nothing_told(settings):
    with ha.Campaign(BOX, budget=100, **settings) as campaign:
        assert [len(campaign.ask(count)) for count in (1, 7, 70, 70, 1)] == [1, 7, 70, 22, 0]


def test_a_conflicting_unknown_or_unreadable_result_is_refused(tmp_path):
    with ha.Campaign(BOX, budget=20, store=tmp_path / "c.hint") as campaign:
        first, second, third = campaign.ask(3)
        campaign.tell(first.id, {"y": 0.1, "v": [1, 2, np.nan, 4]})
        campaign.tell(second.id, RuntimeError("no mesh"))
    with ha.Campaign(store=tmp_path / "c.hint") as campaign:
        campaign.tell(np.int64(first.id), {"v": np.array([1, 2, np.nan, 4]), "y": 0.1})
        campaign.tell(second.id, None)
        for run, outputs, words in [
            (first.id, {"y": 0.2, "v": [1, 2, np.nan, 4]}, "told before with y=0.1, and now with y=0.2"),
            (first.id, {"y": 0.1, "v": [2, 1, np.nan, 4]}, "a trace v"),
            (second.id, 1.0, "told before with no value"),
            (third.id, "0.5 m", "return a number"),
            *((run, 1.0, "has been handed out") for run in (third.id + 1, -1, True, "x", None, 0.5)),
        ]:
            with pytest.raises(ha.SpecError, match=words):
                campaign.tell(run, outputs)
        assert campaign.pending() == [third]
    report = campaign.report()
    assert (report.evaluations, report.failures) == (2, 1) and "no mesh" in report.failure_groups[0].message
    with pytest.raises(ha.StoreError, match="seed was 0"):
        ha.Campaign(BOX, seed=1, store=tmp_path / "c.hint")
    with pytest.raises(ha.SpecError, match="budgett: is not a known key"):
        ha.Campaign(BOX, budgett=1)


def test_open_campaigns_share_a_store(tmp_path):
    def work(_):
        with ha.Campaign(BOX, budget=30, store=tmp_path / "c.hint") as campaign:
            made = []
            while runs := campaign.ask(2):
                made += [campaign.tell(run.id, plain(**run.parameters)) or run.id for run in runs]
            return made

    with ThreadPoolExecutor(3) as threads:
        made = [run for runs in threads.map(work, range(3)) for run in runs]
    assert len(made) == len(set(made)) == ha.load(tmp_path / "c.hint").evaluations == 30


def test_a_run_is_handed_out_again_after_the_timeout():
    with ha.Campaign(BOX, budget=4, timeout=1e-3) as campaign:
        runs = campaign.ask(4)
        campaign.tell(runs[0].id, 1.0)
        time.sleep(0.01)
        assert campaign.ask(4) == runs[1:]


def test_without_a_timeout_only_the_last_few_runs_are_taken_for_lost(monkeypatch):
    monkeypatch.setattr(asking, "LOST", (0, 0))
    with ha.Campaign(BOX, budget=24) as campaign:
        runs = campaign.ask(24)
        for told, again in ((runs[:12], []), (runs[12:22], runs[22:])):
            for run in told:
                campaign.tell(run.id, plain(**run.parameters))
            assert campaign.ask(24) == again


def test_a_store_goes_from_a_campaign_to_its_model_and_back(tmp_path):
    store = tmp_path / "c.hint"
    with ha.Campaign(BOX, budget=30, store=store) as campaign:
        for run in campaign.ask(30)[:25]:
            campaign.tell(run.id, plain(**run.parameters))
    with pytest.raises(ha.StoreError, match="different study"):
        explore(lambda a, b, c: a + b, "abc", 40, store=store)
    assert explore(plain, "abc", 40, store=store).evaluations == 40
    with ha.Campaign(store=store, budget=45) as campaign:
        assert not campaign.pending() and len(campaign.ask(10)) == 5


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(STUDY)

    def invoke(line, code=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


def test_the_commands_take_results_as_people_save_them(command, tmp_path):
    command("ask s.toml -n 20 -o runs.csv")
    runs = pd.read_csv("runs.csv", dtype={"mode": str})
    assert list(runs) == ["id_", "a", "id", "mode", "seed"] and set(runs["mode"]) <= {"'=x", "b,c", "3"}
    runs["cost"], runs["host"] = runs["a"] * runs["id"], "node"
    runs.loc[15:, "cost"] = None
    runs.to_csv("runs.csv")
    assert "have not been told" in command("ask s.toml -o runs.csv", 1).output
    assert "Stored 15 results. 5 rows have no result yet" in command("tell s.toml runs.csv").output
    runs[::-1].to_csv(
        "german.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig", float_format="%.15g"
    )
    runs.to_excel("runs.xlsx", startrow=2)
    assert "Stored 0 results. 30 had been told before" in command("tell s.toml german.csv runs.xlsx").output

    left = [row["id_"] for row in csv.DictReader(io.StringIO(command("ask s.toml --pending").stdout))]
    rows = [
        f"{left[0]},,nan",
        f"{left[1]},,,out of memory",
        f"{left[2]},,1.5.2",
        f"{left[3]},7,1",
        f"{left[4]},,2",
    ]
    (tmp_path / "rest.csv").write_text("\n".join(["id_,a,cost,failure", *rows, "999,,1", "0,,-5"]))
    refusal = command("tell s.toml rest.csv absent.csv", 1).output
    for words in ("5 refused", "line 4: cost is '1.5.2'", "not 7.0", "id 999", "told before", "absent.csv"):
        assert words in refusal
    report = ha.load("s.hint")
    assert (report.evaluations, report.failures, report.outputs) == (18, 2, ["cost"])
    assert "Wrote 40 runs" in command("ask s.toml -n 100 -o runs.csv").output
    assert "hint-adaptive ask" in command("run s.toml", 1).output


def test_runs_that_could_not_be_written_were_not_handed_out(command):
    assert "cannot write" in command("ask s.toml -n 5 -o absent/runs.csv", 1).output
    assert "0 are out" in command("ask s.toml --pending").output


def test_listing_and_telling_keep_the_budget_and_load_no_planner(command, tmp_path):
    command("ask s.toml -n 2 --budget 77")
    assert "0/77 evaluations" in command("ask s.toml --pending").output
    (tmp_path / "told.csv").write_text("id_,cost\n0,1.5\n")
    words = [sys.executable, "-X", "importtime", "-m", "hint_adaptive", "tell", "s.toml", "told.csv"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "1/77 evaluations" in done.stdout and "numpy" in done.stderr and "scipy" not in done.stderr
