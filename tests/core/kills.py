"""Rounds of kill -9 at `run` and `tell`, which a test makes briefly and the benchmark at length."""

import multiprocessing
import os
import time

import numpy as np

import hint_adaptive as ha
from hint_adaptive.cli import main

STUDY = """
budget = 1000000
workers = 0
progress = false
strategy = "paper"
[simulator]
kind = "python"
target = "model.py:simulate"
[parameters]
a = [0, 1]
b = [0, 1]
c = [0, 1]
"""
MODEL = "import time\ndef simulate(a, b, c):\n    time.sleep(0.001)\n    return a * b + c\n"


def _stored(store):
    """By run, its value, which must be the model's."""
    evidence = ha.load(store).evidence
    runs = np.flatnonzero(evidence.ran)
    values = evidence.outputs["y"].values[runs] if len(runs) else np.empty(0)
    a, b, c = evidence.job(runs).inputs.values()
    assert np.array_equal(values, a * b + c) and evidence.evaluations == len(runs)
    return dict(zip(runs.tolist(), values.tolist(), strict=True))


def _command(*arguments):
    main([str(argument) for argument in arguments], standalone_mode=False)


def _tell_for_ever(folder):
    """Notes each run once `tell` has returned for it."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    while True:
        with ha.Campaign(store=folder / "study.hint") as campaign:
            runs = campaign.pending()[:5] or campaign.ask(5)
        rows = [f"{run.id},{(x := run.parameters)['a'] * x['b'] + x['c']!r}" for run in runs]
        (folder / "results.csv").write_text("\n".join(["id,y", *rows]))
        _command("tell", folder / "study.toml", folder / "results.csv")
        with (folder / "told").open("a") as told:
            print(*(run.id for run in runs), file=told)


def kill_repeatedly(folder, command, rounds, seed):
    """Returns the counts after each kill, and how many kills cut a commit short.

    The command runs in a fork of this process, so that the kills fall in its work and not in its imports.
    """
    rng, store = np.random.default_rng(seed), folder / "study.hint"
    (folder / "model.py").write_text(MODEL)
    (folder / "study.toml").write_text(STUDY)
    (folder / "told").touch()
    ha.explore(
        f"{folder}/model.py:simulate",
        dict.fromkeys("abc", (0, 1)),
        budget=14,
        strategy="paper",
        workers=0,
        store=store,
        progress=False,
    )
    ha.Campaign(store=store, budget=1_000_000).close()
    target, arguments = (
        (_tell_for_ever, [folder]) if command == "tell" else (_command, ["run", folder / "study.toml"])
    )
    counts, torn = [], 0
    for _ in range(rounds):
        written = store.stat().st_mtime_ns
        process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
        process.start()
        try:
            while store.stat().st_mtime_ns == written and process.is_alive():
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.2))
            shown = _stored(store)
            # Every other kill is aimed at a commit, which has a rollback journal for as long as it lasts.
            aimed, journal = rng.random() < 0.5, store.with_name("study.hint-journal")
            while aimed and not journal.exists() and process.is_alive():
                time.sleep(0)
        finally:
            process.kill()
            process.join()
        assert process.exitcode == -9
        torn += journal.exists()
        kept = _stored(store)
        assert shown.items() <= kept.items() and len(kept) >= max(counts, default=0)
        assert set(map(int, (folder / "told").read_text().split())) <= kept.keys()
        counts.append(len(kept))
    return counts, torn
