"""Global scores by brute force, of a model or of a surrogate. Results are kept under build/."""

import time
from itertools import combinations
from pathlib import Path

import numpy as np
from joblib import Memory
from scipy import stats

from benchmarks import suite, surrogates
from hint_adaptive.analysis.subspace import sobol

memory = Memory(Path(__file__).parents[1] / "build" / "benchmarks", verbose=0)
PEERS = {"Gaussian process": surrogates.Process, "Polynomial chaos": surrogates.Chaos}
_NODES, _REPEATS = 11, 16


def scores(function, size, step, most_cores, seconds):
    """By pair, the mean |H| over Sobol cores, which double until time is up, and its change in the last doubling."""
    pairs, steps = np.array(list(combinations(range(size), 2))), np.eye(size)
    masks = np.vstack([np.zeros(size), steps, steps[pairs].sum(axis=1)])
    draws, sizes, start = stats.qmc.Sobol(2 * size, rng=0).random(most_cores), [], time.process_time()
    for end in 2 ** np.arange(6, int(np.log2(most_cores)) + 1):
        done = 64 * len(sizes)
        for lot in draws[done:end].reshape(-1, 64, 2 * size):
            turned = lot[:, None, size:] < 0.5
            points = lot[:, None, :size] * (1 - step) + step * np.abs(masks - turned)
            y = function(points.reshape(-1, size)).reshape(64, -1)
            sizes.append(np.abs(y[:, :1] - y[:, 1 + pairs].sum(axis=2) + y[:, 1 + size :]).mean(axis=0))
        if time.process_time() - start > seconds / 2:
            break
    sizes = np.array(sizes) / step**2
    return sizes.mean(axis=0), np.abs(sizes.mean(axis=0) - sizes[: -(-len(sizes) // 2)].mean(axis=0))


@memory.cache
def _grid(name):
    """A stochastic model's means on a grid, from two independent halves of its repeats."""
    model = suite.model(name)
    nodes = np.indices([_NODES] * model.size).reshape(model.size, -1).T / (_NODES - 1)
    runs = [model.function(nodes, np.full(len(nodes), seed)) for seed in range(_REPEATS)]
    return np.reshape(runs, (2, -1, *[_NODES] * model.size)).mean(axis=1)


def _stochastic(name, step):
    """Noise inflates |H|, and deflates one half's H signed by the other's: the truth lies between."""
    grid, stride, bounds = _grid(name), max(round(step * (_NODES - 1)), 1), []
    for pair in combinations(range(1, grid.ndim), 2):
        h = np.moveaxis(grid, pair, (1, 2))
        h = h[:, stride:] - h[:, :-stride]
        h = (h[:, :, stride:] - h[:, :, :-stride]) * ((_NODES - 1) / stride) ** 2
        both = np.array([np.abs(h.mean(axis=0)), (np.sign(h[::-1]) * h).mean(axis=0)])
        while both.ndim > 1:
            both = np.trapezoid(both) / (both.shape[-1] - 1)
        bounds.append(both)
    high, low = np.array(bounds).T
    return (high + low) / 2, (high - low) / 2


@memory.cache
def truth(name, step):
    """By pair, the global score and its own uncertainty."""
    model = suite.model(name)
    return (
        _stochastic(name, step) if model.stochastic else scores(model.function, model.size, step, 2**17, 40)
    )


@memory.cache
def _fitted(name, peer, budget, seed):
    model = suite.model(name)
    x = sobol(model.size, budget, seed)
    seeds = [np.random.default_rng(seed).integers(2**31, size=budget)] * model.stochastic
    return PEERS[peer](x, model.function(x, *seeds))


@memory.cache
def peer_scores(name, peer, budget, seed, step):
    return scores(_fitted(name, peer, budget, seed), suite.model(name).size, step, 2**12, 0.8)[0]


def error(found, name, step):
    true = truth(name, step)[0]
    return float(np.abs(found - true).sum() / true.sum())
