"""The figures of docs/explain.md: python -m benchmarks.explain [--data FOLDER] [--seeds N] [--only NAME]

FOLDER holds the NMDA runs that Doron, Segev and Shahaf published with HINT.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import hint_adaptive as ha
from benchmarks import problems

TEN = dict.fromkeys("abcdefghij", (0, 1))
INLINE = {"workers": 0, "vectorized": True}


def planted(kind, seed):
    rng = np.random.default_rng([3, seed])

    def model(a, b, c, **_):
        if kind == "poisson":
            return rng.poisson(np.exp(1 + 2 * a * b + c))
        return (3 * a * b + 2 * c) * (kind == "gaussian") + 0.3 * rng.standard_normal(len(a))

    return ha.explain(ha.explore(model, TEN, seed=seed, progress=False, **INLINE), "a", "b").equation


def equations(seeds, _):
    for kind, truth in (("gaussian", {"a*b": 3, "c": 2}), ("poisson", {"a*b": 2, "c": 1})):
        found = [planted(kind, seed) for seed in seeds]
        terms = [{t.name: t.coefficient for t in e.terms} for e in found if e and e.family == kind]
        exact = [each for each in terms if each.keys() == truth.keys()]
        worst = max(abs(each[name] / truth[name] - 1) for each in exact for name in truth)
        print(
            f"{kind}: exactly the planted terms in {len(exact)} of {len(seeds)}; "
            f"worst coefficient off by {worst:.1%}"
        )
    print(f"pure noise: an equation in {sum(bool(planted('noise', seed)) for seed in seeds)} of {len(seeds)}")


def hooker(seeds, _):
    problem, gaps, parts, errors = problems.hooker(), [], [], []

    def model(**columns):
        return problem.function(np.column_stack([columns[name] for name in problem.names]))

    for seed in seeds:
        found = ha.explain(problem.explore(2000, seed), "x0", "x1", model=model, **INLINE)
        start, end = (
            np.array(list(p.values())) for p in (found.attributions.baseline, found.attributions.point)
        )
        change = np.diff(problem.function(np.array([start, end])))[0]
        ours = np.array(list(found.attributions.integrated_gradients.values()))
        path, nudges = start + np.outer(problems.CENTRES, end - start), 1e-7 * np.diag(end - start)
        exact = [(problem.function(path + nudge) - problem.function(path)).mean() / 1e-7 for nudge in nudges]
        gaps.append(abs(ours.sum() / change - 1))
        parts.append(np.abs(ours - exact).max() / abs(change))
        # Of Hooker's terms only pi^(x1 x2) sqrt(2 x3) holds both, and the mean of its root is 2 sqrt(2) / 3.
        grid, fine = np.array(found.dependence.first), problems.CENTRES
        means = (np.pi ** np.outer(grid, fine)).mean(axis=1)
        truth = (
            np.pi ** np.outer(grid, grid) - means - means[:, None] + (np.pi ** np.outer(fine, fine)).mean()
        )
        truth *= 2 * np.sqrt(2) / 3
        errors.append(np.abs(found.dependence.values - truth).max() / np.ptp(truth))
    print(
        f"integrated gradients, at worst: their sum is off by {max(gaps):.1g}, "
        f"one of them by {max(parts):.2%} of it"
    )
    print(f"partial dependence: largest error {np.mean(errors):.1%} of its range, at worst {max(errors):.1%}")


def nmda(seeds, folder):
    if not folder:
        return print("nmda: give --data")
    from hint_adaptive.models import nmda

    # The columns are the core, its three single steps, then the pairs (0, 1), (0, 2) and (1, 2).
    y = np.load(folder / "outputs_10000_0.01_NMDA.npy")
    theirs = np.abs(y[:, [4, 5, 6]] - y[:, [1, 1, 2]] - y[:, [2, 3, 3]] + y[:, :1]).max() / 0.01**2
    box = {"g_nmda": (0, 0.008), "g_gaba": (0, 0.001), "delay": (-50, 150)}
    for budget in (300, 1000):
        ratios = []
        for seed in seeds:
            report = ha.explore(nmda, box, budget=budget, seed=seed, step=0.01, progress=False, **INLINE)
            found = ha.explain(report, "g_nmda", "delay", model=nmda, budget=400, **INLINE)
            before = report.interaction("g_nmda", "delay").peak
            ratios.append([abs(before.derivative) / theirs, abs(found.peak.derivative) / theirs])
        before, after = np.array(ratios).T
        print(
            f"nmda, a study of {budget} and 400 more: reaches the authors' {theirs:.4g} "
            f"in {(after >= 1).sum()} of {len(seeds)}; {after.mean():.2f} of it on average, "
            f"at least {after.min():.2f}; before the search, {before.mean():.2f}"
        )
    return None


def speed(*_):
    for name, problem, budget, settings in (
        ("10 parameters, 2,000 evaluations", problems.hooker(), 2000, {}),
        ("100 parameters, 20,000 evaluations", problems.gaussians(100, 1000, 0), 20_000, {}),
        ("10 parameters, a million evaluations", problems.hooker(), 1_000_000, {"strategy": "paper"}),
    ):
        report = problem.explore(budget, 0, **settings)
        first, second = report.ranking()[:2]
        ha.explain(report, *second.pair)
        start = time.process_time()
        ha.explain(report, *first.pair)
        print(f"without new runs, {name}: {time.process_time() - start:.2f} CPU seconds")


if __name__ == "__main__":
    figures = {each.__name__: each for each in (equations, hooker, nmda, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--only", choices=figures)
    given = parser.parse_args()
    for figure in [figures[given.only]] if given.only else figures.values():
        figure(range(given.first_seed, given.first_seed + given.seeds), given.data)
