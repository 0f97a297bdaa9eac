import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.store import journal
from hint_adaptive.study.records import Imported, Role
from hint_adaptive.study.spec import Study
from tests.core.tools import explore, points


def contents(store):
    with closing(sqlite3.connect(store)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], db.execute("SELECT * FROM records").fetchall()


@pytest.mark.parametrize(("old", "counts"), [(1, (400, 4)), (2, (120, 6))])
def test_an_older_store_is_read_as_it_is_and_converted_whole_by_a_writer(tmp_path, old, counts):
    store = Path(shutil.copy(Path(__file__).with_name(f"format-{old}.store"), tmp_path))
    before = ha.load(store)
    version, records = contents(store)
    assert version == old and (before.evaluations, before.failures, before.imported) == (*counts, 0)
    with closing(sqlite3.connect(store)) as db:
        fingerprint = journal.tables.header(db, store)[1]
    journal.Journal(store, before.study, fingerprint).close()
    assert contents(store) == (journal.FORMAT, records)
    assert "".join(ha.load(store).evaluations_csv()) == "".join(before.evaluations_csv())


def test_a_store_of_the_second_format_extends(tmp_path):
    store = shutil.copy(Path(__file__).with_name("format-2.store"), tmp_path)
    old = ha.load(store)
    new = explore(lambda a, b, c: a * b + c if c < 0.9 else None, "abc", 150, store=store)
    assert new.evaluations == 150 and new.ranking()[0].pair == ("a", "b")
    assert np.array_equal(points(new)[: len(points(old))], points(old))


@pytest.mark.parametrize("repeats", ["auto", 3])
def test_imported_runs_are_finished_rows_and_no_evaluations(tmp_path, repeats):
    study = Study(parameters=dict.fromkeys("ab", (0, 1)), repeats=repeats)
    unit = np.random.default_rng(0).random((20, 2))
    with closing(journal.Journal(tmp_path / "s.hint", study, {})) as writer:
        writer.append(Imported(unit, np.arange(1, 21), {"y": unit.prod(axis=1)}, ("One was left out.",)))
    report = ha.load(tmp_path / "s.hint")
    evidence = report.evidence
    assert (report.imported, report.evaluations, evidence.import_remarks) == (20, 0, ("One was left out.",))
    assert np.array_equal(points(report), unit) and (evidence.rows.role == Role.IMPORTED).all()
    assert evidence.by_row(evidence.outputs["y"].values) == pytest.approx(unit.prod(axis=1))
