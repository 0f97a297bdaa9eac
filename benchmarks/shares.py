"""Sobol indices and pairs' shares on other people's models, beside peers: python -m benchmarks.shares"""

import argparse
import time
import warnings
from itertools import combinations

import numpy as np
from scipy import stats
from scipy.interpolate import RegularGridInterpolator
from threadpoolctl import threadpool_limits

import hint_adaptive as ha
from benchmarks import suite, truth
from benchmarks.accuracy import header, row

FLOOR = 0.015
"""An error that is good enough whatever the peers' is."""
_LOT = 64
_LEADING = 5


def _moments(function, size, masks, most, seconds):
    """By lot of draws, f at x, then at x with each mask's values from z. The lots double until time is up."""
    draws, lots, start = stats.qmc.Sobol(2 * size, rng=1).random(most), [], time.process_time()
    masks = np.vstack([np.zeros(size), masks]).astype(bool)
    for lot in draws.reshape(-1, _LOT, 1, 2 * size):
        points = np.where(masks, lot[..., size:], lot[..., :size])
        lots.append(function(points.reshape(-1, size)).reshape(_LOT, -1))
        if len(lots) > 3 and len(lots).bit_count() == 1 and time.process_time() - start > seconds / 2:
            break
    return np.vstack(lots)


def _with_doubt(estimator, y):
    """The estimate, and twice its standard error by the scatter of quarters."""
    return estimator(y), np.std([estimator(part) for part in np.split(y, 4)], axis=0, ddof=1)


def indices(function, size, most, seconds):
    """First-order indices (Saltelli and others, 2010), then total ones (Jansen, 1999), and their doubts."""

    def estimator(y):
        y = y - y.mean()
        changes = y[:, 2:] - y[:, :1]
        return np.hstack([(y[:, 1:2] * changes).mean(axis=0), (changes**2).mean(axis=0) / 2]) / y.var()

    masks = np.vstack([np.ones(size), np.eye(size)])
    return _with_doubt(estimator, _moments(function, size, masks, most, seconds))


def shares(function, size, most, seconds):
    """By pair (Liu and Owen, 2006), and their doubts."""
    pairs, steps = np.array(list(combinations(range(size), 2))), np.eye(size)

    def estimator(y):
        mixed = y[:, :1] - y[:, 1 + pairs].sum(axis=2) + y[:, 1 + size :]
        return (mixed**2).mean(axis=0) / 4 / y.var()

    masks = np.vstack([steps, steps[pairs].sum(axis=1)])
    return _with_doubt(estimator, _moments(function, size, masks, most, seconds))


@truth.memory.cache
def true_shares(name):
    model = suite.model(name)
    function, size = model.function, model.size
    if model.stochastic:
        means = truth._grid(name).mean(axis=0)
        function = RegularGridInterpolator([np.linspace(0, 1, len(means))] * size, means)
    return indices(function, size, 2**17, 20), shares(function, size, 2**14, 8)


def _simulate(model, points, seed):
    seeds = np.random.default_rng(seed).integers(2**31, size=len(points))
    return model.function(points, *[seeds] * model.stochastic)


@truth.memory.cache
def peer_indices(name, budget, seed):
    """A Gaussian process's on as many Sobol points, and SALib's on ten times as many runs."""
    from SALib.analyze import sobol as analysis
    from SALib.sample import sobol as design

    model = suite.model(name)
    problem = {"num_vars": model.size, "names": list(range(model.size)), "bounds": [(0, 1)] * model.size}
    settings = {"calc_second_order": False, "seed": seed}
    with warnings.catch_warnings(action="ignore"):  # its count is no power of two
        points = design.sample(problem, 10 * budget // (model.size + 2), **settings)
        found = analysis.analyze(problem, _simulate(model, points, seed), num_resamples=2, **settings)
    process = truth._fitted(name, "Gaussian process", budget, seed)
    return indices(process, model.size, 2**14, 4)[0], np.hstack([found["S1"], found["ST"]])


def study(name, budget, seed):
    model = suite.model(name)
    names = [f"x{k}" for k in range(model.size)]

    def function(seed, **columns):
        points = np.column_stack([columns[name] for name in names])
        return model.function(points, *[seed] * model.stochastic)

    settings = {"workers": 0, "vectorized": True, "progress": False}
    return ha.explore(function, dict.fromkeys(names, (0, 1)), budget=budget, seed=seed, **settings)


def judged(found, true, doubt, leading):
    """The largest error; and of the leading indices, which are covered and how wide their intervals are.

    The truth's own doubt counts in favour of an interval, and an index that is withheld counts as zero.
    """
    value = np.array([estimate or 0 for estimate, _ in found])
    low, high = np.array([interval for _, interval in found]).T
    covered = (low <= true + doubt + 1e-9) & (true - doubt - 1e-9 <= high)
    return np.abs(value - true).max(), covered[leading], (high - low)[leading], covered


def measure(report, name):
    """`judged` for the parameters' indices, and for the pairs' shares."""
    (true, doubt), (true_share, share_doubt) = true_shares(name)
    each, size = report.sensitivity(), len(true) // 2
    found = [(p.first_order, p.first_order_interval) for p in each] + [
        (p.total, p.total_interval) for p in each
    ]
    pairs = [report.interaction(first.name, second.name) for first, second in combinations(each, 2)]
    leading = np.argsort(-true[size:])[:_LEADING]
    return (
        judged(found, true, doubt, np.append(leading, size + leading)),
        judged(
            [(p.share, p.share_interval) for p in pairs],
            true_share,
            share_doubt,
            np.argsort(-true_share)[:_LEADING],
        ),
    )


def _count(flags):
    return f"{np.hstack(flags).sum()}/{np.hstack(flags).size}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="By default, the held-out ones.")
    parser.add_argument("--tuning", action="store_true", help="Those that were used in tuning.")
    parser.add_argument("--fresh", action="store_true", help="Those that were first run last.")
    parser.add_argument("--budget", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    seeds, table, trials = range(options.first_seed, options.first_seed + options.seeds), [], []
    header(
        f"{options.budget} evaluations",
        *("Ours", "Process", "SALib at 10×", "Truth's doubt", "Covered", "Width", "Shares", "Covered"),
    )
    for name in options.models or suite.names(options.tuning, options.fresh):
        true, doubt = true_shares(name)[0]
        own = [measure(study(name, options.budget, seed), name) for seed in seeds]
        (errors, covered, widths, _), (share_errors, shares_covered, _, _) = (
            zip(*kind, strict=True) for kind in zip(*own, strict=True)
        )
        peers = np.abs([peer_indices(name, options.budget, seed) for seed in seeds] - true).max(axis=2)
        table.append([np.mean(errors), *peers.mean(axis=0), np.mean(share_errors)])
        trials += own
        figures = (f"{x:.3f}" for x in (*table[-1][:3], doubt.max()))
        width, share_error = f"{np.median(widths):.3f}", f"{table[-1][3]:.3f}"
        row(name, *figures, _count(covered), width, share_error, _count(shares_covered))
    ours, process, salib, share_errors = np.array(table).T
    print(
        "Geometric means of ours, the process and SALib:",
        stats.gmean([ours, process, salib], axis=1).round(3),
    )
    print(f"No worse than the process, or {FLOOR}: {_count([ours <= np.maximum(process, FLOOR)])}")
    print(
        f"No worse than SALib: {_count([ours <= salib])}. Shares within 0.03: {_count([share_errors <= 0.03])}"
    )
    for label, kind in zip(("Indices", "Shares"), zip(*trials, strict=True), strict=True):
        _, leading, _, every = zip(*kind, strict=True)
        print(f"{label} covered: {_count(leading)} of the leading ones, {_count(every)} of all")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
