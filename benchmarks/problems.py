"""Test functions on the unit cube, each with its known answer and the score of an estimate of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy import ndimage, stats
from sklearn.metrics import average_precision_score

import hint_adaptive as ha

CENTRES = (np.arange(100) + 0.5) / 100


@dataclass(frozen=True)
class Problem:
    size: int
    function: Callable
    """From an (n, size) array to (n,) values."""
    score: Callable
    """From maps, (pairs, 100, 100), or else from global scores, (pairs,), to a number that is best at 1."""
    maps: bool = True
    scored_pairs: int | None = None
    """How many of the first pairs the score looks at; None for all."""

    @property
    def names(self):
        return [f"x{k}" for k in range(self.size)]

    @property
    def pairs(self):
        return list(combinations(range(self.size), 2))

    @property
    def stencil(self):
        return 1 + self.size + len(self.pairs)

    def explore(self, budget, seed, **settings):
        def model(**columns):
            return self.function(np.column_stack([columns[name] for name in self.names]))

        settings = {"workers": 0, "vectorized": True, "progress": False} | settings
        return ha.explore(model, dict.fromkeys(self.names, (0, 1)), budget=budget, seed=seed, **settings)

    def judge(self, report):
        pairs = list(combinations(self.names, 2))
        if self.maps:
            return self.score(np.array([report.map(*pair).magnitude for pair in pairs[: self.scored_pairs]]))
        scores = {entry.pair: entry.global_score for entry in report.ranking(by="global")}
        return self.score(np.array([scores[pair] for pair in pairs]))


def bumps(size, seed, compact=False):
    """Polynomial main effects and three narrow bumps. Scored by average precision over all cells."""
    rng = np.random.default_rng([1, size, seed])
    slopes, powers = rng.integers(-5, 6, size), rng.integers(1, 4, size)
    planted = []
    for _ in range(3):
        held = np.sort(rng.choice(size, min(size, int(2 + rng.exponential())), replace=False))
        planted.append((held, rng.random(len(held)), rng.uniform(10, 20, len(held))))

    def function(x):
        total = (slopes * x**powers).sum(axis=1)
        for held, centre, sharpness in planted:
            q = ((sharpness * (x[:, held] - centre)) ** 2).sum(axis=1)
            total = total + (np.maximum(0, 1 - q / 5.9) ** 3 if compact else np.exp(-q))
        return total

    pairs = list(combinations(range(size), 2))
    truth = np.zeros((len(pairs), 100, 100), bool)
    for held, centre, sharpness in planted:
        along = (sharpness[:, None] * (CENTRES - centre[:, None])) ** 2
        for a, b in combinations(range(len(held)), 2):
            truth[pairs.index((held[a], held[b]))] |= along[a][:, None] + along[b] < 5.9

    def score(maps):
        # Cells at zero tie, so two weighted samples stand for them all.
        seen = maps > 0
        labels = np.append(truth[seen], [True, False])
        weights = np.append(np.ones(seen.sum()), [(truth & ~seen).sum(), (~truth & ~seen).sum()])
        return average_precision_score(labels, np.append(maps[seen], [0, 0]), sample_weight=weights)

    return Problem(size, function, score)


def _known_pairs(size, function, true_pairs):
    truth = [pair in true_pairs for pair in combinations(range(size), 2)]
    return Problem(size, function, lambda scores: average_precision_score(truth, scores), maps=False)


def hooker():
    """Hooker's function of ten parameters. Scored by average precision over pairs."""

    def function(unit):
        x = unit.copy()
        x[:, [3, 4, 7, 9]] = 0.6 + 0.4 * x[:, [3, 4, 7, 9]]
        x1, x2, x3, x4, x5, _, x7, x8, x9, x10 = x.T
        return (
            np.pi ** (x1 * x2) * np.sqrt(2 * x3)
            - np.arcsin(x4)
            + np.log(x3 + x5)
            - x9 / x10 * np.sqrt(x7 / x8)
            - x2 * x7
        )

    groups = [(0, 1, 2), (2, 4), (6, 7, 8, 9), (1, 6)]
    return _known_pairs(10, function, {pair for group in groups for pair in combinations(group, 2)})


def gaussians(size, terms, seed, noise_share=0.0):
    """A sum of broad Gaussians on few parameters each, plus noise with this share of their variance."""
    rng = np.random.default_rng([2, size, terms, seed])
    planted = []
    for _ in range(terms):
        held = np.sort(rng.choice(size, min(size, int(1.5 + rng.exponential())), replace=False))
        rotation = np.linalg.qr(rng.standard_normal((len(held), len(held))))[0]
        planted.append((held, rotation * rng.uniform(0.1, 2, len(held))))

    def signal(x):
        return sum(np.exp(-0.5 * ((x[:, held] @ root) ** 2).sum(axis=1)) for held, root in planted)

    noise = np.sqrt(noise_share * signal(rng.random((2000, size))).var()) if noise_share else 0.0
    true_pairs = {pair for held, _ in planted for pair in combinations(held.tolist(), 2)}
    return _known_pairs(size, lambda x: signal(x) + noise * rng.standard_normal(len(x)), true_pairs)


def converged_map(function, size, pair, samples):
    """The mean of |H| at step 0.01 over the other parameters, by brute force."""
    nodes = np.linspace(0, 1, 101)
    others = [k for k in range(size) if k not in pair]
    hidden = stats.qmc.LatinHypercube(max(len(others), 1), scramble=False, rng=0).random(
        samples if others else 1
    )
    x = np.empty((101, 101, size))
    x[..., pair[0]], x[..., pair[1]] = nodes[:, None], nodes
    total = np.zeros((100, 100))
    for values in hidden:
        x[..., others] = values[: len(others)]
        y = function(x.reshape(-1, size)).reshape(101, 101)
        total += np.abs(np.diff(np.diff(y, axis=0), axis=1)) * 1e4
    return total / len(hidden)


def _hottest(magnitude):
    return set(np.argsort(-ndimage.uniform_filter(magnitude, 5), axis=None, kind="stable")[:400])


def _nmda(x):
    from hint_adaptive.models import nmda

    return nmda(0.008 * x[:, 0], 0.001 * x[:, 2], -50 + 200 * x[:, 1])


def _kink(x):
    """A limiting factor: the smaller of two rates."""
    a, b, c = x.T
    return np.minimum(0.25 + a**2, 1.3 * b + 0.1 * c) + np.sin(2 * c)


def _resonance(x):
    """The amplitude of a driven, damped oscillator."""
    natural, driving, damping = 1 + 2 * x[:, 0], 0.5 + 3 * x[:, 1], 0.2 + 0.15 * x[:, 2]
    return 1 / np.hypot(natural**2 - driving**2, damping * driving)


def _jump(x):
    """A switch along a curved threshold, among parameters that only add."""
    a, b, c, d = x.T
    return (a * (b + 0.3) > 0.35) * (1 + b) + c**2 - np.cos(3 * d)


def _onset(x):
    """A square-root rise past a bifurcation, scaled by a third parameter and weakly moved by two more."""
    a, b, c, d, e = x.T
    return np.sqrt(np.maximum(a + 0.6 * np.sin(2.5 * b) + 0.04 * (d - e) - 0.9, 0)) * (1 + 0.5 * c)


def _waves(x):
    a, b, c = x.T
    return np.sin(25 * a * b + 2 * c) + c


def _all_pairs(x):
    """Every pair interacts, and the first two also have a hot spot."""
    spot = np.exp(-60 * ((x[:, 0] - 0.35) ** 2 + (x[:, 1] - 0.6) ** 2))
    return np.log(1 + x @ np.linspace(1, 3, x.shape[1])) * (1 + spot)


RIDGES = {
    "nmda": (3, _nmda),
    "kink": (3, _kink),
    "resonance": (3, _resonance),
    "jump": (4, _jump),
    "onset": (5, _onset),
    "waves": (3, _waves),
    "all pairs": (8, _all_pairs),
}


@cache
def ridge(name):
    """Scored by the share of the first pair's 400 hottest cells, after a 5x5 mean, that are among ours."""
    size, function = RIDGES[name]
    truth = _hottest(converged_map(function, size, (0, 1), 16 if name == "nmda" else 64))
    return Problem(size, function, lambda maps: len(truth & _hottest(maps[0])) / 400, scored_pairs=1)


@cache
def sizes(name):
    """A ridge model, scored by one minus the relative error of the global scores, summed over pairs."""
    size, function = RIDGES[name]
    cores, steps = 0.99 * stats.qmc.Sobol(size, rng=0).random(2**16), np.eye(size) / 100
    base, singles = function(cores), [function(cores + step) for step in steps]
    truth = np.array(
        [
            np.abs(function(cores + steps[i] + steps[j]) - singles[i] - singles[j] + base).mean() * 1e4
            for i, j in combinations(range(size), 2)
        ]
    )
    return Problem(size, function, lambda scores: 1 - np.abs(scores - truth).sum() / truth.sum(), maps=False)
