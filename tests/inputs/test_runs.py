import numpy as np
import pandas as pd
import pytest

import hint_adaptive as ha
from hint_adaptive.inputs.runs import parameters_in, read_runs
from hint_adaptive.inputs.sheets import read_sheet
from hint_adaptive.study.spec import Study

STUDY = Study(
    parameters={
        "a": (0, 2000),
        "k": ha.Real(1e-3, 10, log=True),
        "n": ha.Integer(1, 5),
        "m": ha.Choice(["x", "y z"]),
    }
)
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RNG.uniform(0, 2000, 40).round(3),
        "k": 10 ** RNG.uniform(-3, 1, 40),
        "n": RNG.integers(1, 6, 40),
        "m": RNG.choice(["x", "y z"], 40),
        "cost": RNG.normal(size=40),
    }
)


def titled(path):
    lines = FRAME.to_csv(index=False).splitlines()
    opening = ['# Made by "us', "Runs of 2026,,,,", "", "A (mm), K ,n,m,cost,,", "mm,1/s,,,EUR"]
    path.write_text("\r\n".join([*opening, *lines[1:20], "", opening[3], *lines[20:], ",,,,"]), "utf-8-sig")


def with_means(path):
    pd.concat([FRAME, pd.DataFrame([[900, 1, 3, "x", 0]], ["Mean"], FRAME.columns)]).to_csv(path)


def workbook(path):
    with pd.ExcelWriter(path.open("wb"), engine="openpyxl") as book:
        pd.DataFrame({"note": [1, 2]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Runs", startrow=2, startcol=1)


WRITERS = {
    "plain": lambda path: FRAME.to_csv(path, index=False),
    "indexed and reordered": lambda path: FRAME[FRAME.columns[::-1]].assign(run_id=range(40)).to_csv(path),
    "German": lambda path: FRAME.to_csv(path, sep=";", decimal=",", index=False),
    "quoted commas": lambda path: FRAME.to_csv(path, decimal=",", index=False),
    "Excel's Unicode text": lambda path: FRAME.to_csv(path, sep="\t", encoding="utf-16", index=False),
    "R": lambda path: FRAME.set_axis(range(1, 41)).to_csv(path, sep=" ", index_label=False),
    "NumPy": lambda path: path.write_text("# " + FRAME.to_csv(sep=" ", index=False)),
    "grouped digits": lambda path: FRAME.assign(a=FRAME["a"].map("{:,.3f}".format)).to_csv(path, index=False),
    "titled": titled,
    "with means": with_means,
    "workbook": workbook,
}


@pytest.mark.parametrize("style", WRITERS)
def test_a_table_as_people_save_it_gives_the_same_runs(tmp_path, style):
    WRITERS[style](tmp_path / "runs")
    clean, saved = read_runs(FRAME, STUDY), read_runs(tmp_path / "runs", STUDY)
    assert saved.points == pytest.approx(clean.points, abs=1e-12) and list(saved.outputs) == ["cost"]
    assert saved.outputs["cost"] == pytest.approx(FRAME["cost"].to_numpy(), rel=1e-12)
    assert bool(saved.remarks) == (style == "with means")


def test_rows_that_are_left_out_are_counted_and_named(tmp_path):
    frame = FRAME.astype(object).assign(n=3, a=900.0, d=2.5, host="node").astype(object)
    faults = [("a", 2001), ("a", -1), ("k", 0), ("n", 2.5), ("m", "w"), ("a", None), ("d", 3), ("a", 1500)]
    for row, (name, value) in enumerate([*faults, ("cost", "#N/A"), ("cost", -9999), ("cost", "see log")]):
        frame.loc[row, name] = value
    frame.to_csv(tmp_path / "old.csv", index=False)
    study = STUDY.changed(parameters=STUDY.parameters | {"d": 2.5}, constraints=["a < 1000"], missing=-9999)
    table = read_runs(tmp_path / "old.csv", study)
    assert len(table.points) == 29
    for words in (
        "In old.csv, 2 of 40 left out, out of bounds, as a is not from 0 to 2000: lines 2, 3.",
        "k is not from 0.001 to 10: line 4",
        "n is not a whole number from 1 to 5: line 5",
        "m is not one of x, y z: line 6",
        "no number for a: line 7",
        "d is not 2.5: line 8",
        "break a constraint: line 9",
        "no result: lines 10, 11, 12",
        "text such as 'see log': line 12",
        "hold no results: host",
    ):
        assert words in " ".join(table.remarks)
    assert "rows 0, 1." in " ".join(read_runs(frame, study).remarks)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs a header row"),
        ("1,2,3\n4,5,6", "needs a header row"),
        ("a,y\n1,2", "no column for b; its columns are a, y"),
        ("a,b\n1,2", "no column of results"),
        ("a,b,y", "no column of results"),
        ("a,b,y\n5,5,1", "no run that can be used.*out of bounds"),
        ("a,b,y\n0,5,0,5,1", "line 2: 5 cells, but the header has 3"),
        ("a,b,b,y\n1,1,1,1", "could each be 'b'"),
        ("a,b,y,y\n1,1,1,1", "two columns headed 'y'"),
        ("a;b;y\n1;1;1.250", "could be 1.25 or 1250"),
        ("a,b,y\n\0", "not UTF-8"),
    ],
)
def test_a_table_that_is_unclear_is_refused_with_the_cause(tmp_path, text, words):
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(ha.SpecError, match=words):
        read_runs(tmp_path / "runs.csv", Study(parameters=dict.fromkeys("ab", (0, 1))))


@pytest.mark.parametrize("style", ["plain", "German", "R", "with means", "workbook"])
def test_parameters_are_taken_from_the_columns(tmp_path, style):
    WRITERS[style](tmp_path / "runs")
    if style == "workbook":
        FRAME.to_excel(tmp_path / "runs", engine="openpyxl", startrow=1)
    found, remark = parameters_in(read_sheet(tmp_path / "runs"), (), ())
    assert list(found) == list("aknm") and remark.endswith("k on a log scale.")
    assert (found["a"].low, found["a"].high) == (FRAME["a"].min(), FRAME["a"].max())
    assert (found["n"].integer, found["m"].choices) == (True, ("x", "y z"))
