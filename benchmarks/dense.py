"""Global scores and their intervals on other people's models, beside peers: python -m benchmarks.dense"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import hint_adaptive as ha
from benchmarks import suite, truth
from benchmarks.accuracy import header, row

FLOOR = 0.02
"""Smaller errors count as this, which is near the truth's own."""
_MOST = {"Polynomial chaos": 600}
"""Its selection takes minutes on more points."""


class Trial(NamedTuple):
    error: float
    step: float
    covered: np.ndarray
    """Of the five strongest pairs, as are the next two. The truth's own uncertainty counts in its favour."""
    far_off: np.ndarray
    tight: np.ndarray
    planning: float
    """CPU seconds for each evaluation."""


def _in_batches(function, parameters, budget, seed, batches):
    with ha.Campaign(parameters, budget=budget, seed=seed) as campaign:
        for _ in range(batches):
            runs = campaign.ask(budget // batches)
            columns = {name: np.array([run.parameters[name] for run in runs]) for name in parameters}
            for run, value in zip(runs, function([run.seed for run in runs], **columns), strict=True):
                campaign.tell(run.id, value)
        return campaign.report()


def ours(name, budget, seed, batches=None, **settings):
    model, simulating = suite.model(name), [0.0]
    names = [f"x{k}" for k in range(model.size)]

    def function(seed, **columns):
        start = time.process_time()
        values = model.function(
            np.column_stack([columns[name] for name in names]), *[seed] * model.stochastic
        )
        simulating[0] += time.process_time() - start
        return values

    start, settings = time.process_time(), {"workers": 0, "vectorized": True, "progress": False} | settings
    parameters = dict.fromkeys(names, (0, 1))
    if batches:
        report = _in_batches(function, parameters, budget, seed, batches)
    else:
        report = ha.explore(function, parameters, budget=budget, seed=seed, **settings)
    planning = (time.process_time() - start - simulating[0]) / budget
    estimate = report.analysis().estimate
    (found, _, low, high), step = estimate.scores, estimate.step.size
    true, doubt = truth.truth(name, step)
    top = np.argsort(-true)[: min(np.count_nonzero(true > 1e-5 * true.max()), 5)]
    covered, far_off = (low <= true + doubt) & (true - doubt <= high), (low > 3 * true) | (3 * high < true)
    return Trial(
        truth.error(found, name, step), step, covered[top], far_off[top], (high < 2 * low)[top], planning
    )


def peers(name, budget, seed, step):
    """By peer, its error at our step."""
    found = {
        peer: truth.peer_scores(name, peer, min(budget, _MOST.get(peer, budget)), seed, step)
        for peer in truth.PEERS
    }
    errors = {peer: truth.error(scores, name, step) for peer, scores in found.items()}
    return errors | {"Paper strategy": truth.memory.cache(_paper)(name, budget, seed, step)}


def _paper(name, budget, seed, step):
    return ours(name, budget, seed, strategy="paper", step=step).error


def _measure(case):
    name, budget, seed, compared, batches = case
    with threadpool_limits(1):
        trial = ours(name, budget, seed, batches)
        return trial, *(peers(name, times * budget, seed, trial.step) for times in (1, 2) if compared)


def _mean(errors):
    return float(np.exp(np.log(np.maximum(errors, FLOOR)).mean()))


def report(names, budget, results):
    """`results` has, by model and seed, our trial and perhaps the peers' errors at one and two budgets."""
    header(
        f"{budget:,} evaluations", "Step", "Ours", "Best peer", "Best peer at 2×", "Covered", "Tight", "ms"
    )
    table = []
    for name, runs in zip(names, results, strict=True):
        trials, *others = zip(*runs, strict=True)
        by_peer = [{peer: _mean([each[peer] for each in other]) for peer in other[0]} for other in others]
        errors = [_mean([trial.error for trial in trials]), *(min(each.values()) for each in by_peer)]
        _, steps, covered, _, tight, planning = map(np.hstack, zip(*trials, strict=True))
        best = [f"{min(each.values()):.3f} {min(each, key=each.get).split()[0]}" for each in by_peer] or [
            "–"
        ] * 2
        counts = (f"{x.sum()}/{len(x)}" for x in (covered, tight))
        row(name, f"{steps.max()}", f"{errors[0]:.3f}", *best, *counts, f"{1000 * planning.mean():.1f}")
        table.append(errors + [error for each in by_peer for error in each.values()])
    _, _, covered, far_off, _, _ = map(
        np.hstack, zip(*(run[0] for runs in results for run in runs), strict=True)
    )
    print(
        "Geometric means: ours, the best peers, then each peer:",
        *(f"{_mean(x):.3f}" for x in zip(*table, strict=True)),
    )
    print(f"Covered {covered.sum()} of {len(covered)}; off threefold {far_off.sum()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="By default, the held-out ones.")
    parser.add_argument("--tuning", action="store_true", help="Those that were used in tuning.")
    parser.add_argument("--fresh", action="store_true", help="Those that were first run last.")
    parser.add_argument("--budgets", type=int, nargs="+", default=[50, 100, 300, 1000, 3000])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--batches", type=int, help="Ask for the budget in this many batches.")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    names = options.models or suite.names(options.tuning, options.fresh)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with ProcessPoolExecutor(options.processes) as pool:
        for budget in options.budgets:
            results = pool.map(
                _measure, product(names, [budget], seeds, [not options.no_peers], [options.batches])
            )
            report(names, budget, [[next(results) for _ in seeds] for _ in names])


if __name__ == "__main__":
    main()
