"""Nutrient, phytoplankton, zooplankton and detritus in a water column. Units: m, days, mmol N/m³.

Arrays hold each cell's runs side by side, so that the innermost loops run in SIMD lanes.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from hint_adaptive.models.calling import Arguments, Model
from hint_adaptive.models.compiled import Array, exp, jit

CELLS, DZ, STEPS, DT = 40, 10.0, 1460, 0.25
N, P, Z, D = range(4)
MU, R, K_N, G, K_P, M_P, W_P, M_Z, BETA, W_D, K_SAT, K_INH, THETA_MIN, THETA_MAX, E_Z = range(15)


@functools.cache
def _setting() -> tuple[Array, Array, Array]:
    """The starting tracers, and at each step the surface light and the share mixed across each face."""
    t = (np.arange(STEPS) + 0.5) * DT
    light = 450 + 150 * np.cos(2 * np.pi * (t - 263) / 365)
    winter = np.select([t < 160, t < 200], [1 - np.cos(np.pi * t / 160), 1 + np.cos(np.pi * (t - 160) / 40)])
    diffusivity = 1000 ** expit((30 + 135 * winter[:, None] - DZ * np.arange(1, CELLS)) / 10)
    lit = expit((100 - DZ * (np.arange(CELLS) + 0.5)) / 20)
    start = np.array([0.05 + 3 * (1 - lit), 0.1 * lit, 0.05 * lit, 0.05 * lit])
    return start, light, diffusivity * DT / DZ**2


@jit
def _illuminate(p: Array, x: Array, surface: float, light: Array) -> None:
    runs = x.shape[1] // CELLS
    entering = np.full(runs, surface)
    for cell in range(CELLS):
        plankton, inside = x[P, cell * runs :], light[cell * runs :]
        for i in range(runs):
            theta = p[THETA_MIN, i] + (p[THETA_MAX, i] - p[THETA_MIN, i]) * exp(entering[i] * -0.01)
            half = exp(-DZ / 2 * (0.04 + 0.03 * 79.5 * theta * plankton[i]))
            inside[i] = entering[i] * half
            entering[i] *= half * half


@jit
def _react(p: Array, x: Array, light: Array) -> None:
    for i in range(len(light)):  # light becomes the growth rate that it allows
        light[i] = p[MU, i] * (1 - exp(-p[K_SAT, i] * light[i])) * exp(-p[K_INH, i] * light[i])
    for i in range(len(light)):
        n, plankton, z, d = x[N, i], x[P, i], x[Z, i], x[D, i]
        demand = DT * light[i] * plankton
        uptake = demand * n / (p[K_N, i] + n + demand)
        grazing = p[G, i] * plankton * z / (p[K_P, i] ** 2 + plankton**2)
        predation = p[M_Z, i] * z
        p_days = DT * plankton / (1 + DT * (grazing + p[M_P, i]))
        z_days = DT * z / (1 + DT * (predation + p[E_Z, i]))
        recycled = DT * p[R, i] * d / (1 + DT * p[R, i])
        eaten = p[BETA, i] * grazing * p_days
        lost = (grazing + p[M_P, i]) * p_days
        x[N, i] = n - uptake + p[E_Z, i] * z_days + recycled
        x[P, i] = plankton + uptake - lost
        x[Z, i] = z + eaten - (predation + p[E_Z, i]) * z_days
        x[D, i] = d + lost - eaten + predation * z_days - recycled


@jit
def _transport(x: Array, sinking: Array, mixing: Array, upper: Array) -> None:
    """A backward-Euler step of one tracer, (cell, run), by the Thomas algorithm; `upper` is scratch."""
    runs = x.shape[1]
    for i in range(runs):
        pivot = 1 / (1 + mixing[0] + sinking[i])
        upper[0, i], x[0, i] = mixing[0] * pivot, x[0, i] * pivot
    for k in range(1, CELLS):
        above = mixing[k - 1]
        below, sinks = (mixing[k], 1.0) if k < CELLS - 1 else (0.0, 0.0)
        for i in range(runs):
            inflow = above + sinking[i]
            pivot = 1 / (1 + above + below + sinks * sinking[i] - inflow * upper[k - 1, i])
            upper[k, i], x[k, i] = below * pivot, (x[k, i] + inflow * x[k - 1, i]) * pivot
    for k in range(CELLS - 2, -1, -1):
        for i in range(runs):
            x[k, i] += upper[k, i] * x[k + 1, i]


@jit
def _integrate(p: Array, x: Array, sinking: Array, surface: Array, mixing: Array) -> Array:
    runs = sinking.shape[1]
    by_cell, light, scratch = x.reshape(4, CELLS, runs), np.empty(CELLS * runs), np.empty((CELLS, runs))
    inventory = np.zeros((STEPS + 1, runs))
    for step in range(STEPS + 1):
        for cell in range(CELLS):
            for i in range(runs):
                inventory[step, i] += DZ * by_cell[P, cell, i]
        if step < STEPS:
            _illuminate(p, x, surface[step], light)
            _react(p, x, light)
            for tracer in range(4):
                _transport(by_cell[tracer], sinking[tracer], mixing[step], scratch)
    return inventory


def run_year(points: Array) -> tuple[Array, Array]:
    """Phytoplankton per m², (run, step), and the final tracers, (tracer, cell, run)."""
    start, surface, mixing = _setting()
    tracers, sinking = np.repeat(start, points.shape[1], axis=1), np.zeros((4, points.shape[1]))
    sinking[[P, D]] = points[[W_P, W_D]] * DT / DZ
    inventory = _integrate(np.tile(points, CELLS), tracers, sinking, surface, mixing)
    return inventory.T, tracers.reshape(4, CELLS, -1)


def _peak_day(inventory: Array) -> float:
    i = int(inventory.argmax())
    if i in (0, STEPS):
        return DT * i
    before, peak, after = inventory[i - 1 : i + 2]
    return float(DT * (i + (before - after) / (2 * (before - 2 * peak + after))))


def _simulate(points: Array, traces: Array) -> Array:
    inventories, _ = run_year(points)
    if traces.size:
        traces[:] = inventories
    return np.array([_peak_day(inventory) for inventory in inventories])


def _npzd(
    *,
    mu: ArrayLike = 1.1,
    r: ArrayLike = 0.0765,
    k_N: ArrayLike = 1.25,
    g: ArrayLike = 1.35,
    k_P: ArrayLike = 0.65,
    m_P: ArrayLike = 0.105,
    w_P: ArrayLike = 0.5,
    m_Z: ArrayLike = 0.185,
    beta: ArrayLike = 0.7,
    w_D: ArrayLike = 5.5,
    k_sat: ArrayLike = 0.03,
    k_inh: ArrayLike = 0.0015,
    theta_min: ArrayLike = 0.01,
    theta_max: ArrayLike = 0.035,
    e_Z: ArrayLike = 0.055,
) -> Arguments:
    """The day, counted from 1 October, on which the column holds most phytoplankton; 0 if it never blooms.

    `npzd_trace` returns `peak_day`, and `inventory` (mmol N/m²) every 0.25 days from 0 to 365.
    """
    return locals()


npzd, npzd_trace = Model(_simulate, "peak_day", "inventory", STEPS + 1, {"beta": (0, 1)}).variants(_npzd)
