import importlib
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import hint_adaptive as ha
from tests.core.tools import confirmed, explore, points

SOURCE = """
from pathlib import Path
P = {"k": 1}

def f(a, b, c):
    P.update(a=a, b=b)
    return P["k"] * P["a"] * P["b"] + float(Path(__file__).with_name("data.txt").read_text()) * c
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "s.hint"


def refused(model, store, words="different study", **settings):
    before = store.read_bytes()
    with pytest.raises(ha.StoreError, match=words):
        explore(model, "abc", 10_000, store=store, **settings)
    return store.read_bytes() == before


def test_a_file_may_be_edited_in_any_way_that_leaves_its_results(tmp_path, store):
    file, data = tmp_path / "model.py", tmp_path / "data.txt"
    model = {"kind": "python", "target": f"{file}:f"}
    file.write_text(SOURCE)
    data.write_text("1")
    first = explore(model, "abc", 280, store=store, strategy="paper").document()

    data.write_text("1.001")
    assert refused(model, store, "'y' was .* and is now .* something that it reads", strategy="paper")
    data.write_text("1")
    for old, new in [('"k": 1', '"k": 500'), ("* c", "* c + (0.3 < c < 0.5)"), ("* c", "* c / (c < 0.5)")]:
        file.write_text(SOURCE.replace(old, new))
        assert refused(model, store, "model.py", strategy="paper")
    for harmless in (f"# A comment\n{SOURCE}", SOURCE.replace("P", "TABLE").replace("TABLEath", "Path")):
        file.write_text(harmless)
        assert explore(model, "abc", 280, store=store, strategy="paper").document() == first


def test_a_changed_global_or_package_is_refused(tmp_path, store, monkeypatch):
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "rate_laws.py").write_text("RATE = 1")
    monkeypatch.syspath_prepend(packages)
    package, table = importlib.import_module("rate_laws"), {"k": 1}

    def model(a, b, c):
        table.update(a=a, b=b)
        return table["k"] * a * b + package.RATE * c

    explore(model, "abc", 100, store=store)
    table["k"] = 500
    assert refused(model, store)
    table["k"] = 1
    (packages / "rate_laws.py").write_text("RATE = 1.5")
    importlib.reload(package)
    assert refused(model, store)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e100, 0), (1, 1e9)])
def test_a_change_is_seen_at_any_scale(store, scale, offset):
    explore(lambda a, b, c: offset + scale * (a * b + c), "abc", 40, store=store, strategy="paper")
    assert refused(lambda a, b, c: offset + scale * (a * b + 1.01 * c), store, strategy="paper")


def test_a_trace_that_changes_and_keeps_its_mean_is_refused(store):
    times = np.linspace(0, 2 * np.pi, 50)
    gain = [1]

    def model(a, b, c):
        return {"wave": a * b + gain[0] * c * np.sin(times)}

    assert explore(model, "abc", 60, store=store).evaluations == 60
    assert explore(model, "abc", 80, store=store).evaluations == 80
    gain[0] = 2
    assert refused(model, store, "a sample of 'wave'")


@pytest.mark.parametrize("noise", ["normal", "standard_cauchy", "poisson"])
def test_a_noisy_model_is_compared_within_its_noise(store, noise):
    draw, gain = getattr(np.random.default_rng(0), noise), [1]

    def model(a, b, c):
        return gain[0] * a * b + c + 0.05 * draw()

    for _ in range(5):
        assert explore(model, "abc", 200, store=store, strategy="paper").evaluations == 200
    gain[0] = 3
    assert refused(model, store, "beyond its noise", strategy="paper")


@pytest.mark.parametrize(("chance", "event"), [(0.03, 5), (0.3, np.nan)])
def test_rare_events_and_chance_failures_are_no_change(store, chance, event):
    rng = np.random.default_rng(0)

    def model(a, b, c):
        return a * b + c + (event if rng.random() < chance else 0)

    for _ in range(5):
        assert explore(model, "abc", 200, store=store, strategy="paper").evaluations == 200


def test_raising_the_timeout_retries_the_runs_that_timed_out(store):
    def model(a, b, c):
        time.sleep(0.3 * (a > 0.8 and b > 0.5))
        return a * b + c

    settings = {"store": store, "strategy": "paper"}
    first = explore(model, "abc", 70, timeout=0.15, **settings)
    assert first.failures and explore(model, "abc", 70, timeout=0.15, **settings).failures == first.failures
    again = explore(model, "abc", 70, timeout=30, **settings)
    assert (again.evaluations, again.failures) == (70, 0) and np.array_equal(points(again), points(first))
    assert ha.load(store).document() == again.document()


def test_a_mended_region_is_run_again(store):
    broken = explore(lambda a, b, c: a * b + c if c < 0.7 else None, "abc", 200, store=store)
    mended = explore(lambda a, b, c: a * b + c, "abc", 200, store=store)
    assert broken.failures and (mended.evaluations, mended.failures) == (200, 0)


def test_a_killed_store_of_the_first_format_extends(tmp_path):
    """It was written by release 0.1.0, and has all its runs in the write-ahead log."""
    with zipfile.ZipFile(Path(__file__).with_name("format-1-killed.zip")) as archive:
        archive.extractall(tmp_path)
        alone = Path(archive.extract("k.store", tmp_path / "alone"))
    store = tmp_path / "k.store"
    old = ha.load(store)
    assert old.evaluations == 96
    with pytest.raises(ha.StoreError, match="ends in -wal"):
        explore(lambda a, b, c: a * b + c, "abc", 200, store=alone)
    with pytest.raises(ha.StoreError, match="different study"):
        explore(lambda a, b, c: a * b - c, "abc", 200, store=store)
    assert ha.load(store).document() == old.document()
    new = explore(lambda a, b, c: a * b + c, "abc", 300, store=store)
    assert new.evaluations == 300 and confirmed(new) == {"ab"}
    assert np.array_equal(points(new)[: len(points(old))], points(old))
    assert not [*tmp_path.glob("*-wal"), *tmp_path.glob("*-shm")]
