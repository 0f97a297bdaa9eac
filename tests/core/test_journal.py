import errno
import fcntl
import resource
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.store import journal
from hint_adaptive.store.journal import autosave, faults
from hint_adaptive.study.records import Results
from hint_adaptive.study.spec import Study
from tests.core.tools import explore

STUDY = Study(parameters=dict.fromkeys("ab", (0, 1)))
PAGE = 4096


def plain(a, b, c):
    return a * b + c


def results(size):
    return Results(np.arange(size), {"y": np.random.default_rng(size).random(size)}, 0.0)


def sizes(path):
    with journal.read(path) as (_, records):
        return [len(record.runs) for record in records]


def test_a_copy_taken_at_any_page_of_a_commit_holds_the_commits_before_and_extends(tmp_path):
    store, copy = tmp_path / "s.hint", tmp_path / "copy.hint"
    with closing(journal.Journal(store, STUDY, {})) as writer:
        writer.append(*map(results, range(100, 140)))
        before = store.read_bytes()
        writer.append(results(50), results(1000), results(60))
        after = store.read_bytes()
        assert sorted(path.name for path in tmp_path.iterdir()) == ["s.hint", "s.hint.lock"]
    whole = sizes(store)
    for cut in range(0, len(after) + 1, PAGE):
        # A kill leaves the first pages new, and a copy that the writer overtakes leaves them old.
        for mixture in (after[:cut] + before[cut:], before[:cut] + after[min(cut, len(before)) :]):
            copy.write_bytes(mixture)
            kept = sizes(copy)
            assert len(kept) >= 40 and kept == whole[: len(kept)]
            if len(before) - 2 * PAGE <= cut <= len(before) + PAGE:
                with closing(journal.Journal(copy, STUDY, {})) as writer:
                    writer.append(results(7))
                assert sizes(copy) == [*kept, 7]


def test_a_store_that_has_lost_its_end_is_not_taken_for_whole(tmp_path):
    with closing(journal.Journal(store := tmp_path / "s.hint", STUDY, {})) as writer:
        for size in range(500, 510):
            writer.append(results(size))
    store.write_bytes(store.read_bytes()[: 8 * PAGE])
    with pytest.raises(ha.StoreError, match="damaged"):
        sizes(store)


def test_an_io_error_gets_its_real_cause(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(journal.Journal(store := tmp_path / "s.hint", STUDY, {})) as writer:
        resource.setrlimit(resource.RLIMIT_FSIZE, (store.stat().st_size + PAGE, limits[1]))
        try:
            with pytest.raises(ha.StoreError, match="File too large"):
                writer.append(results(10_000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        writer.append(results(5))
    assert sizes(store) == [5]


def test_an_io_error_of_a_disk_with_room_is_not_called_a_full_disk(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    (store := tmp_path / "s.hint").touch()
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorname = "SQLITE_IOERR_LOCK"
    with pytest.raises(ha.StoreError, match=r"error \(SQLITE_IOERR_LOCK"), faults.explained(store, 0):
        raise error
    monkeypatch.setattr(fcntl, "lockf", refuse)
    with pytest.raises(ha.StoreError, match="cannot lock files"), faults.explained(store, 0):
        raise error


def test_a_costly_study_without_a_store_is_kept_in_a_bounded_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert explore(plain, "abc", 30).store is None and not list(tmp_path.iterdir())
    monkeypatch.setattr(autosave, "WORTH_SECONDS", 0)
    monkeypatch.setattr(autosave, "MOST_STUDIES", 2)
    stores = [explore(plain, "abc", 30).store for _ in range(3)]
    assert set(tmp_path.glob("hint-adaptive/kept/*.hint")) == set(stores[1:])
    assert str(stores[2]) in caplog.text and ha.load(stores[2]).evaluations == 30
    assert explore(plain, "abc", 60, store=shutil.copy(stores[2], tmp_path)).evaluations == 60


def test_a_study_that_cannot_be_kept_goes_on(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(autosave, "WORTH_SECONDS", 0)
    report = explore(plain, "abc", 30)
    assert (report.evaluations, report.store) == (30, None) and "cannot be kept" in caplog.text
