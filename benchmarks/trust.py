"""False alarms, power, and finds under noise: python -m benchmarks.trust [nulls] [bump] [epidemic]"""

import argparse
import runpy
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import hint_adaptive as ha
from benchmarks import nulls, problems
from benchmarks.accuracy import header, row

_NULL_RUNS = 29
_RUNS = 10
_BUDGETS = [int(500 * 2 ** (k / 2)) for k in range(13)]


def _null(kind, planted, seed):
    return nulls.ever_confirmed(
        nulls.model(kind, seed, planted), 2000 if kind != "loose solver" else 600, seed
    )


def false_alarms(pool, first):
    header(
        "Noise", "Null runs that ever confirm a pair", "Planted runs that confirm it", "and another pair too"
    )
    for kind in nulls.KINDS:
        alarms = list(pool.map(partial(_null, kind, False), range(first, first + _NULL_RUNS)))
        finds = list(pool.map(partial(_null, kind, True), range(first, first + _RUNS)))
        row(
            kind,
            f"{sum(map(bool, alarms))} of {_NULL_RUNS}",
            f"{sum(nulls.PLANTED in found for found in finds)} of {_RUNS}",
            f"{sum(bool(found - {nulls.PLANTED}) for found in finds)} of {_RUNS}",
        )


def _bump_located(budget, settings, seed):
    """The pair leads, and the hottest cell of its map lies on the bump."""
    rng = np.random.default_rng([5, seed])
    pair, centre = np.sort(rng.choice(10, 2, replace=False)), rng.uniform(0.15, 0.85, 2)

    def function(x):
        return (
            np.exp(-225 * ((x[:, pair] - centre) ** 2).sum(axis=1))
            + (x**2).sum(axis=1)
            + rng.normal(0, 0.02, len(x))
        )

    report = problems.Problem(10, function, None).explore(budget, seed, **settings)
    best = report.ranking()[0]
    hottest = np.array(np.unravel_index(report.map(*best.pair).magnitude.argmax(), (100, 100))) / 100
    proven = best.verdict == "confirmed" or bool(settings)
    return proven and best.pair == tuple(f"x{k}" for k in pair) and np.linalg.norm(hottest - centre) < 0.162


def _needed(pool, trial, seeds):
    """The smallest budget at which nine runs in ten succeed."""
    return next((b for b in _BUDGETS if np.mean(list(pool.map(partial(trial, b), seeds))) >= 0.9), "more")


def _with(trial, settings, budget, seed):
    return trial(budget, settings, seed)


def bump(pool, first):
    header("Strategy", "Evaluations to locate the bump in 9 runs of 10")
    papers = [{"strategy": "paper", "step": s, "repeats": r} for s, r in product((0.05, 0.1, 0.2), (1, 4))]
    for settings in [{}, *papers]:
        row(
            str(settings or "Ours, confirmed"),
            _needed(pool, partial(_with, _bump_located, settings), range(first, first + _RUNS)),
        )


def _threshold_found(budget, shared, seed):
    """beta x gamma leads and is confirmed, and its map's hottest cells lie along beta = gamma."""
    final_size = runpy.run_path(str(Path(__file__).parents[1] / "examples/sir/model.py"))["final_size"]
    fresh = np.random.default_rng(seed)

    def model(beta, gamma, immune, infected, seed):
        return final_size(beta, gamma, immune, infected, seed if shared else fresh.integers(2**31))

    parameters = {"beta": (0.05, 1), "gamma": (0.05, 1), "immune": (0, 0.1), "infected": ha.Integer(5, 20)}
    report = ha.explore(model, parameters, budget=budget, seed=seed, workers=0, progress=False)
    best, magnitude = report.ranking()[0], report.map("beta", "gamma").magnitude
    beta, gamma = np.unravel_index(np.argsort(-magnitude, axis=None)[:400], magnitude.shape)
    on_threshold = np.ptp(magnitude) > 0 and np.abs(beta - gamma).mean() < 15
    return best.pair == ("beta", "gamma") and best.verdict == "confirmed" and on_threshold


def epidemic(pool, first):
    header("Seeds", "Evaluations to find the threshold in 9 runs of 10")
    for label, shared in (("shared by a stencil's corners", True), ("ignored", False)):
        row(label, _needed(pool, partial(_with, _threshold_found, shared), range(first, first + _RUNS)))


def main():
    tables = {"nulls": false_alarms, "bump": bump, "epidemic": epidemic}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes) as pool:
        for name in options.tables:
            tables[name](pool, options.first_seed)


if __name__ == "__main__":
    main()
