"""False alarms, power, and finds under noise: python -m benchmarks.trust [nulls] [noise] [bump] [epidemic]"""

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

_RUNS = 10
_BUDGETS = [int(500 * 2 ** (k / 2)) for k in range(13)]
_NULLS = [*((kind, nulls.SIZE) for kind in nulls.KINDS), *product(("Gaussian", "six digits"), (12, 30))]


def _null(kind, size, planted, seed):
    budget = 400 if kind == "loose solver" else 1000
    return nulls.ever_confirmed(nulls.model(kind, seed, planted, size), budget, seed, size)


def false_alarms(pool, first):
    header(
        "Noise", "Parameters", "Null runs that confirm a pair", "Planted runs that confirm it", "or another"
    )
    for kind, size in _NULLS:
        runs = 6 if size == nulls.SIZE else 2
        alarms = list(pool.map(partial(_null, kind, size, False), range(first, first + runs)))
        finds = list(pool.map(partial(_null, kind, size, True), range(first, first + 2)))
        planted, other = sum(nulls.PLANTED in x for x in finds), sum(bool(x - {nulls.PLANTED}) for x in finds)
        row(kind, size, f"{sum(map(bool, alarms))} of {runs}", f"{planted} of 2", other)


def _kink_map(share, seed):
    problem, rng = problems.ridge("kink"), np.random.default_rng(seed)
    noise = share * problem.function(rng.random((2000, 3))).std()
    noisy = problems.Problem(3, lambda x: problem.function(x) + noise * rng.standard_normal(len(x)), None)
    return problem.judge(noisy.explore(700, seed))


def _drowned_bump(seed):
    """Whether a bump four times the noise is confirmed, with a region that holds it and is not the whole range."""
    rng = np.random.default_rng([6, seed])
    centre = rng.uniform(0.3, 0.7, 2)

    def function(x):
        bump = np.exp(-50 * ((x[:, :2] - centre) ** 2).sum(axis=1))
        return x[:, 0] + x[:, 1] ** 2 + x[:, 2] + bump + rng.normal(0, 0.25, len(x))

    best = problems.Problem(5, function, None).explore(1500, seed).ranking()[0]
    if (best.pair, best.verdict) != (("x0", "x1"), "confirmed"):
        return False
    low, high = np.array([best.regions[0].bounds[name] for name in best.pair]).T
    return bool(((low < centre) & (centre < high) & (high - low < 0.8)).all())


def noise(pool, first):
    header("Check", "Result")
    seeds = range(first, first + 5)
    for share in (0, 1e-5, 1e-3):
        row(
            f"The kink's map, noise {share:g}",
            f"{np.mean(list(pool.map(partial(_kink_map, share), seeds))):.3f}",
        )
    row("A bump four times the noise", f"{sum(pool.map(_drowned_bump, seeds))} of 5")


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
    tables = {"nulls": false_alarms, "noise": noise, "bump": bump, "epidemic": epidemic}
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
