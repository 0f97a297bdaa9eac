"""Gating of the voltage-dependent channels of Hay et al. (2011), and the rate table made from it."""

import functools

import numpy as np
from scipy.special import expit, exprel

from hint_adaptive.models.compiled import Array
from hint_adaptive.models.membrane import DT

Q = 2.3**1.3  # speeds the rates from 21 to 34 °C
TABLE_START, TABLE_CELL, TABLE_CELLS = -200.0, 0.25, 1600  # mV; KP's jump at -60 falls between two cells
GATES = 16  # fifteen, and one spare that fills the last SIMD lane


def _linoid(x: Array, k: float) -> Array:
    return k / exprel(-x / k)


def _from_rates(alpha: Array, beta: Array, speed: float = 1.0) -> tuple[Array, Array]:
    return alpha / (alpha + beta), 1 / (speed * (alpha + beta))


def kinetics(v: Array) -> Array:
    """Steady states and time constants, of shape (2, GATES, len(v)), in the order `compartment` reads."""
    u = v + 10
    nat_m = _from_rates(0.182 * _linoid(v + 38, 6), 0.124 * _linoid(-v - 38, 6), Q)
    nat_h = _from_rates(0.015 * _linoid(-v - 66, 6), 0.015 * _linoid(v + 66, 6), Q)
    nap_m = expit((v + 52.6) / 4.6), 6 * nat_m[1]
    nap_rate = 2.88e-6 * _linoid(-v - 17, 4.63) + 6.94e-6 * _linoid(v + 64.4, 2.63)
    nap_h = expit(-(v + 48.8) / 10), 1 / (Q * nap_rate)
    kp_delay = np.where(u < -50, 175.03 * np.exp(0.026 * u), 13 * np.exp(-0.026 * u))
    kp_m = expit((u + 1) / 12), (1.25 + kp_delay) / Q
    kp_h = expit(-(u + 54) / 11), (360 + (1010 + 24 * (u + 55)) * np.exp(-(((u + 75) / 48) ** 2))) / Q
    kt_m = expit(u / 19), (0.34 + 0.92 * np.exp(-(((u + 71) / 59) ** 2))) / Q
    kt_h = expit(-(u + 66) / 10), (8 + 49 * np.exp(-(((u + 73) / 23) ** 2))) / Q
    kv3 = expit((v - 18.7) / 9.7), 4 * expit((v + 46.56) / 44.14)
    m = _from_rates(0.0033 * np.exp(0.1 * (v + 35)), 0.0033 * np.exp(-0.1 * (v + 35)), Q)
    hva_m = _from_rates(0.055 * _linoid(v + 27, 3.8), 0.94 * np.exp(-(v + 75) / 17))
    hva_h = _from_rates(0.000457 * np.exp(-(v + 13) / 50), 0.0065 * expit((v + 15) / 28))
    lva_m = expit((u + 30) / 6), (5 + 20 * expit(-(u + 25) / 5)) / Q
    lva_h = expit(-(u + 80) / 6.4), (20 + 50 * expit(-(u + 40) / 7)) / Q
    ih = _from_rates(0.00643 * _linoid(-v - 154.9, 11.9), 0.193 * np.exp(v / 33.1))
    gates = nat_m, nat_h, nap_m, nap_h, kp_m, kp_h, kt_m, kt_h, kv3, m, hva_m, hva_h, lva_m, lva_h, ih, ih
    return np.array(gates).swapaxes(0, 1)


@functools.cache
def rate_table() -> Array:
    """Cubics in the position within a voltage cell, of shape (cell, power, 2, gate).

    They give each gate's steady state, and the share of the way to it that one step covers.
    """
    nodes = (1 + np.polynomial.chebyshev.chebpts1(4)) / 2
    steady, tau = kinetics(TABLE_START + TABLE_CELL * (np.arange(TABLE_CELLS)[:, None] + nodes).ravel())
    values = np.array([steady, -np.expm1(-DT / tau)]).reshape(2, GATES, TABLE_CELLS, 4)
    to_powers = np.linalg.inv(np.vander(nodes, increasing=True))
    return np.ascontiguousarray(np.einsum("pn,kgcn->cpkg", to_powers, values))
