import csv
import io
import pickle

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import hint_adaptive as ha
from hint_adaptive.cli import main
from hint_adaptive.report import exports
from hint_adaptive.store.evidence import EvidenceBuilder
from hint_adaptive.study.records import Failure, Results, Round
from hint_adaptive.study.spec import Study
from hint_adaptive.system import files
from tests.page.conftest import DOLLARS, FORMULA, SCRIPT, awkward


def rows(chunks):
    return list(csv.reader(io.StringIO("".join(chunks), newline="")))


def test_every_evaluation_is_a_row_that_the_model_gives_again(report):
    frame = report.evaluations_frame()
    assert len(frame) == report.evaluations
    assert (frame.failure != "").sum() == report.failures > 0
    for row in frame.to_dict("records"):
        if row["failure"]:
            assert "diverged" in row["failure"] and np.isnan(row["y"])
        else:
            assert row["y"] == awkward(**row)["y"]


def test_csv_holds_the_same_numbers_and_no_formula(report, tmp_path):
    report.save_evaluations(tmp_path / "runs.csv")
    read = pandas.read_csv(tmp_path / "runs.csv", converters={"y": lambda cell: float(cell or "nan")})
    assert list(read)[:5] == [SCRIPT, f"'{FORMULA}", DOLLARS, "y", "'@z"]
    assert set(read[DOLLARS]) == {"'-x", 'a,"b"'}
    np.testing.assert_array_equal(read.y, report.evaluations_frame().y)
    assert rows(report.rankings_csv())[1][:3] == ["1", SCRIPT, f"'{FORMULA}"]


def test_the_rankings_frame_is_the_ranking(report):
    frame, ranking = report.rankings_frame("global", "@z"), report.ranking("global", "@z")
    assert list(zip(frame["first"], frame.second, strict=True)) == [entry.pair for entry in ranking]
    assert list(frame.global_score) == [entry.global_score for entry in ranking]
    with pytest.raises(ha.HintError, match="no output 'w'"):
        report.rankings_csv(output="w")


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.text("=+-@ \t\r\n,\"'a1", min_size=1), min_size=1), st.floats(allow_nan=False))
def test_any_text_comes_back_as_text(texts, number):
    table = {"text": np.array(texts, object), "number": np.full(len(texts), number)}
    for text, (cell, written) in zip(texts, rows(exports.as_csv([table]))[1:], strict=True):
        assert cell in (text, f"'{text}") and not cell.lstrip().startswith(tuple("=+-@"))
        assert float(written) == number


@given(st.lists(st.tuples(st.floats(), st.integers(-(2**63), 2**63 - 1), st.booleans()), min_size=1))
def test_any_number_comes_back_exactly(cells):
    table = dict(zip("xnb", map(np.array, zip(*cells, strict=True)), strict=True))
    x, n, b = zip(*rows(exports.as_csv([table]))[1:], strict=True)
    assert [cell and float(cell) for cell in x] == ["" if np.isnan(cell) else cell for cell in table["x"]]
    assert list(zip(n, b, strict=True)) == [(str(whole), str(flag)) for _, whole, flag in cells]


def test_a_long_study_comes_in_pieces_with_its_raw_outputs_and_no_column_lost(monkeypatch):
    monkeypatch.setattr(exports, "_CHUNK_CELLS", 1)
    found = ha.explore(
        lambda run, y: run * y,
        {"run": (1, 2), "y": (1, 2)},
        budget=4400,
        strategy="paper",
        prior="multiply",
        vectorized=True,
        workers=0,
        progress=False,
    )
    pieces = list(found.evaluations_csv())
    read = pandas.read_csv(io.StringIO("".join(pieces)))
    assert len(pieces) == 3 and list(read.run_) == list(range(4400))
    np.testing.assert_allclose(read.y_, read.run * read.y)


def test_a_retried_run_has_a_row_for_each_try(report):
    planned, builder = report.evidence, EvidenceBuilder(report.study)
    builder.take(Round(planned.cores, planned.rows, planned.quads))
    crashes = [Failure(0, "crash", "once"), Failure(1, "crash", "twice")]
    builder.take(Results(np.array([0, 1]), {}, 0, crashes))
    builder.take(Results(np.array([0, 1]), {"y": np.array([5, np.nan])}, 0, crashes[1:]))
    frame = ha.Report(builder.evidence()).evaluations_frame()
    assert list(frame.failure) == ["crash: once", "", "crash: twice", "crash: twice"]
    np.testing.assert_array_equal(frame.y, [np.nan, 5, np.nan, np.nan])


def test_a_study_with_no_evaluation_still_gives_every_view(tmp_path):
    empty = ha.Report(EvidenceBuilder(Study(parameters={"a": (0, 1), "b": (0, 1)})).evidence())
    assert rows(empty.evaluations_csv()) == [["a", "b", "failure", "seed", "role", "run"]]
    assert list(empty.rankings_frame().verdict) == ["not_seen"]
    empty.save_html(tmp_path / "empty.html")
    assert '"rows":[]' in (tmp_path / "empty.html").read_text()


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    def broken():
        yield "new"
        raise OSError(28, "No space left on device")

    (tmp_path / "kept.csv").write_text("old")
    with pytest.raises(ha.HintError, match=r"kept\.csv: No space"):
        files.write_text(tmp_path / "kept.csv", broken())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_notebook_table_is_text(report):
    table = pickle.loads(pickle.dumps(report))._repr_html_()
    assert "<table>" in table and "&lt;script&gt;" in table and "Output @z: confirmed" in table
    assert "<script" not in table and "<b>diverged" not in table


def test_the_command_writes_files_and_never_over_the_store(report, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["report", str(report.store), *map(str, arguments)])

    done = run(
        "--rankings-csv",
        tmp_path / "r.csv",
        "--evaluations-csv",
        tmp_path / "e.csv",
        "--output",
        "y",
        "--output",
        "@z",
    )
    assert done.exit_code == 0, done.output
    assert [len(pandas.read_csv(tmp_path / name)) for name in ("r.csv", "e.csv")] == [6, 700]
    assert "confirmed" in run().output
    for arguments, message in [
        (("--html", report.store), "different paths"),
        (("--rankings-csv", tmp_path / "absent" / "r.csv"), "cannot write"),
        (("--output", "w"), "no output 'w'"),
    ]:
        refused = run(*arguments)
        assert refused.exit_code and message in refused.output
    assert ha.load(report.store).evaluations == 700
