"""Additive models with every kind of noise, and the same models with a planted interaction."""

import numpy as np

from hint_adaptive import api, simulators
from hint_adaptive.study.spec import Study

SIZE = 5
PLANTED = ("x0", "x1")


def _solve(rates, tolerance):
    """Independent decays with forcing, in one adaptive Runge-Kutta solve, whose shared step couples them."""
    from scipy.integrate import solve_ivp

    def slope(t, y):
        return np.sin(2 * t) + 1 - rates * y

    return solve_ivp(slope, (0, 3), np.ones(len(rates)), rtol=tolerance).y[:, -1].sum()


def model(kind, seed, planted=False, size=SIZE):
    """A function of an (n, size) array. The planted term is x0 * x1 at half the spread of the main effects."""
    rng = np.random.default_rng([4, seed])
    slopes, powers = rng.uniform(1, 3, size) * rng.choice([-1, 1], size), rng.integers(1, 4, size)
    stairs = rng.integers(3, 30, size)

    def smooth(x):
        return (slopes * x**powers).sum(axis=1)

    def main(x):
        if kind == "staircase":
            return smooth(np.floor(x * stairs) / stairs)
        if kind == "loose solver":
            return np.array([_solve(0.3 + np.abs(slopes) * point, 1e-3) for point in x])
        return smooth(x)

    strength = 0.5 * main(rng.random((50, size))).std() * planted

    def function(x):
        y = main(x) + strength * x[:, 0] * x[:, 1]
        return {
            "Gaussian": lambda: y + 0.2 * rng.standard_normal(len(x)),
            "heavy-tailed": lambda: y + 0.1 * rng.standard_t(2, len(x)),
            "parameter-dependent": lambda: y + 0.5 * x[:, 0] * x[:, 2] * rng.standard_normal(len(x)),
            "six digits": lambda: np.array([float(f"{value + 20:.6g}") for value in y]),
            "float32": lambda: (y + 20).astype(np.float32),
        }.get(kind, lambda: y)()

    return function


KINDS = (
    "Gaussian",
    "heavy-tailed",
    "parameter-dependent",
    "six digits",
    "float32",
    "staircase",
    "loose solver",
)


def ever_confirmed(function, budget, seed, size=SIZE):
    """The pairs that any report confirmed, polled after every round."""
    study = Study(parameters={f"x{k}": (0, 1) for k in range(size)}, budget=budget, seed=seed)
    found = set()
    with api.open_study(study, simulators.from_array(function, vectorized=True), 0, None) as controller:

        def poll():
            estimate = controller.report().analysis().estimate
            found.update(map(estimate.space.pair_names, np.flatnonzero(estimate.confirmed)))

        controller.run(tick=poll)
    return found
