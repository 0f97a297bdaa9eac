"""Accuracy against evaluations, for our default and its peers: python -m benchmarks.accuracy [TABLE ...]"""

import argparse
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers, problems

PROBLEMS = {
    **{
        f"{shape} bumps, m = {size}": partial(problems.bumps, size, compact=shape == "Compact")
        for size in (2, 5, 10, 30)
        for shape in ("Gaussian", "Compact")
    },
    **{name: lambda seed, name=name: problems.ridge(name) for name in problems.RIDGES},
    **{f"{name}, global": lambda seed, name=name: problems.sizes(name) for name in problems.RIDGES},
    "Hooker": lambda seed: problems.hooker(),
    "Gaussians(10, 25)": partial(problems.gaussians, 10, 25),
    "Gaussians(100, 20)": partial(problems.gaussians, 100, 20),
    "Gaussians(100, 1000)": partial(problems.gaussians, 100, 1000),
    "Noisy Gaussians(10, 25)": partial(problems.gaussians, 10, 25, noise_share=0.05),
}
BUMP_BUDGETS = {2: 400, 5: 533, 10: 1120, 30: 2330}
_SURROGATE_SEEDS = 4
"""A static surrogate is slow to fit, and varies little between seeds."""


def ours(problem, budget, seed, **settings):
    return {"": problem.judge(problem.explore(budget, seed, **settings))}


def unrefined(problem, budget, seed):
    """Our screening and estimator, with evenly spread points in place of those near the threshold."""
    with mock.patch("hint_adaptive.sampling.design._FILL_SHARE", 1):
        return ours(problem, budget, seed)


METHODS = {
    "Ours": ours,
    "Ours, unrefined": unrefined,
    "Paper strategy": partial(ours, strategy="paper"),
    "Published": peers.published,
    "Static surrogate": peers.static_surrogate,
    "SALib S2": peers.sobol_indices,
    "FAST": peers.fast,
}


def _trial(name, method, budget, seed):
    problem = PROBLEMS[name](seed)
    with threadpool_limits(1):
        start = time.process_time()
        return METHODS[method](problem, budget, seed), time.process_time() - start


class Bench:
    def __init__(self, pool, seeds, methods):
        self.pool, self.seeds, self.methods = pool, seeds, methods
        self.measure = cache(self._measure)

    def _measure(self, name, method, budget):
        """The scores by seed of the method's best variant, and its CPU seconds."""
        seeds = self.seeds[:_SURROGATE_SEEDS] if method == "Static surrogate" else self.seeds
        trials = list(self.pool.map(partial(_trial, name, method, budget), seeds))
        variants = defaultdict(list)
        for scores, _ in trials:
            for variant, score in scores.items():
                variants[variant].append(score)
        return np.array(max(variants.values(), key=np.mean, default=[])), np.mean([t for _, t in trials])

    def cell(self, name, method, budget, timed=False):
        if method not in self.methods:
            return "not run"
        scores, seconds = self.measure(name, method, budget)
        if not len(scores):
            return "–"
        return (
            f"{scores.mean():.3f} ± {scores.std(ddof=1) / len(scores) ** 0.5:.3f}"
            + timed * f" ({seconds:.1f} s)"
        )


def row(*cells):
    print("|", " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in cells), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def maps(bench, cases, reference):
    same = ("Ours, unrefined", "Paper strategy")
    header("Problem", "Budget", "Ours", *same, "Static surrogate, 2× budget", f"Published, {reference}")
    for name, budget, published, surrogate in cases:
        row(
            name,
            budget,
            bench.cell(name, "Ours", budget, timed=True),
            *(bench.cell(name, method, budget) for method in same),
            bench.cell(name, "Static surrogate", 2 * budget, timed=True) if surrogate else "not run",
            bench.cell(name, "Published", published),
        )


def bumps(bench):
    cases = [
        (f"{shape} bumps, m = {size}", budget, 1000 * (1 + size * (size + 1) // 2), budget < 2000)
        for size, budget in [*BUMP_BUDGETS.items(), (10, 5600)]
        for shape in ("Gaussian", "Compact")
    ]
    maps(bench, cases, "1,000 cores")


def ridges(bench):
    maps(bench, [(name, 700, 21_000, True) for name in problems.RIDGES], "21,000 evaluations")


def pairs(bench):
    methods = ("Ours", "Paper strategy", "SALib S2", "FAST")
    header("Problem", "Budget", *methods)
    budgets = {
        "Hooker": 56,
        "Gaussians(10, 25)": 56,
        "Gaussians(100, 20)": 1000,
        "Gaussians(100, 1000)": 5303,
        "Noisy Gaussians(10, 25)": 14_000,
    }
    for name, budget in budgets.items():
        # The last two take many minutes on thousands of pairs and rows.
        run = methods[:2] if name == "Gaussians(100, 1000)" else methods
        row(name, budget, *(bench.cell(name, m, budget) if m in run else "not run" for m in methods))


def worst(bench):
    """Our lead over the paper strategy at equal budgets, in standard errors of the paired difference."""
    counts = (10, 50, 200)
    header("Problem", *(f"{count:,} stencils: ours, paper (lead)" for count in counts))
    for name in ("waves", "waves, global", "jump", "jump, global", "all pairs"):
        cells = []
        for count in counts:
            budget = count * PROBLEMS[name](0).stencil
            mine, theirs = (bench.measure(name, method, budget)[0] for method in ("Ours", "Paper strategy"))
            lead = (mine - theirs).mean() / ((mine - theirs).std(ddof=1) / len(mine) ** 0.5 + 1e-9)
            cells.append(f"{mine.mean():.2f}, {theirs.mean():.2f} ({lead:+.1f})")
        row(name, *cells)


def main():
    tables = {table.__name__: table for table in (bumps, ridges, pairs, worst)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), help=", ".join(tables))
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument(
        "--first-seed", type=int, default=1000, help="The defaults were tuned on seeds below 100."
    )
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes) as pool:
        bench = Bench(pool, range(options.first_seed, options.first_seed + options.seeds), options.methods)
        for name in options.tables:
            tables[name](bench)


if __name__ == "__main__":
    main()
