"""A stored study's rankings come from the cache, and are those that analysing it would give."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.report import cache

ORDERS = ("local", "global", "share")
BOX = {"a": (0, 1), "b": ha.Integer(1, 9), "c": ha.Choice(["x", 2.0, True]), "held": 3}


def model(a, b, c, held):
    if a > 0.9:
        raise ValueError("too large")
    return {"y": a * b + (c == "x"), "z": np.linspace(0, a + b, 3)}


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    home = tmp_path_factory.mktemp("reopening")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(home))
        return ha.explore(model, BOX, budget=60, workers=0, store=home / "study.hint", progress=False)


@pytest.fixture
def folder(explored, tmp_path, monkeypatch):
    """A copy of the cache as `explore` left it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return shutil.copytree(explored.store.with_name("hint-adaptive"), tmp_path / "hint-adaptive")


def test_a_moved_store_is_ranked_without_analysis_and_left_as_it_is(explored, folder, tmp_path):
    store = shutil.copy(explored.store, tmp_path / "moved.hint")
    script = (
        "import sys, hint_adaptive as ha; report = ha.load(sys.argv[1]); report.summary(); report.sensitivity();"
        "print(report.document().model_dump_json()); assert 'scipy' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, store], text=True)
    fresh = ha.Report(ha.load(store).evidence)
    assert printed.strip() == fresh.document().model_dump_json()
    assert [ha.load(store).document(by) for by in ORDERS] == [fresh.document(by) for by in ORDERS]
    assert store.read_bytes() == explored.store.read_bytes()


def test_no_ranking_is_taken_for_other_runs_settings_outputs_or_code(explored, folder, monkeypatch):
    evidence = ha.load(explored.store).evidence
    y = evidence.outputs["y"]
    nudged = np.where(y.values == np.nanmax(y.values), np.nextafter(y.values, 0), y.values)
    others = [
        replace(evidence, outputs=evidence.outputs | {"y": replace(y, values=nudged)}),
        replace(evidence, failures=evidence.failures[1:]),
        replace(evidence, rows=evidence.rows._replace(seed=evidence.rows.seed + 1)),
        ha.load(explored.store, threshold=2).evidence,
        ha.load(explored.store, prior="multiply").evidence,
    ]
    assert cache.RankingCache(folder, evidence).get("y")
    assert not any(cache.RankingCache(folder, other).get("y") for other in others)
    assert not cache.RankingCache(folder, evidence).get("z.final")
    monkeypatch.setattr(cache, "CODE", b"another version")
    assert not cache.RankingCache(folder, evidence).get("y")


def test_a_damaged_or_unwritable_cache_changes_nothing(explored, folder):
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-9], whole[:-30] + bytes([whole[-30] ^ 1]) + whole[-29:]):
        file.write_bytes(damaged)
        assert not cache.RankingCache(folder, explored.evidence).get("y")
    assert ha.load(explored.store).document() == explored.document()
    assert file.read_bytes() == whole
    shutil.rmtree(folder)
    folder.write_text("not a folder")
    assert ha.load(explored.store).document() == explored.document()


def test_the_cache_keeps_the_rankings_that_were_used_last(explored, folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 2)
    kept = cache.RankingCache(folder, explored.evidence)
    kept.put("unused", kept.get("y"))
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    kept.put("new", kept.get("y"))
    assert [bool(kept.get(name)) for name in ("y", "unused", "new")] == [True, False, True]
