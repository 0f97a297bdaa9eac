"""One compartment with Hay's channels, calcium and synapses, stepped in NEURON's order."""

import math
from typing import NamedTuple

import numpy as np

from hint_adaptive.models.channels import GATES, TABLE_CELL, TABLE_CELLS, TABLE_START, kinetics
from hint_adaptive.models.compiled import Array, exp, jit
from hint_adaptive.models.membrane import DT, next_voltage, synaptic_current

E_NA, E_K, E_H, E_LEAK = 50.0, -85.0, -45.0, -90.0
FARADAY = 96485.33212
NERNST = 1000 * 8.314462618 * 309.15 / (2 * FARADAY)
CALCIUM, SK = GATES, GATES + 1  # where the state keeps them, after the gates
SK_HALF, SK_POWER = 0.00043, 4.8


class Cell(NamedTuple):
    """Conductances in S/cm², calcium's decay time in ms, and the share of it that stays free."""

    nat: float
    nap: float
    kp: float
    kt: float
    kv3: float
    m: float
    sk: float
    hva: float
    lva: float
    ih: float
    leak: float
    tau_ca: float
    gamma: float


def resting_state(v: float) -> Array:
    calcium = 5e-5
    return np.append(kinetics(np.array([v]))[0], [calcium, 1 / (1 + (SK_HALF / calcium) ** SK_POWER)])


@jit
def advance(
    cell: Cell, table: Array, state: Array, voltage: Array, injected: float, synapses: Array, clamped: bool
) -> None:
    """Step from voltage[0] to fill the rest of `voltage`, or to follow it if `clamped`; updates `state`.

    `synapses` has a row of AMPA, NMDA and GABA conductances for each step, or no rows.
    """
    x, calcium, sk, v = state[:GATES].copy(), state[CALCIUM], state[SK], voltage[0]
    cubics = table.reshape(TABLE_CELLS, 8 * GATES)
    calcium_rate, sk_rate = -math.expm1(-DT / max(cell.tau_ca, 1e-9)), -math.expm1(-DT)
    influx = max(cell.tau_ca, 1e-9) * 1e4 * cell.gamma / (2 * FARADAY * 0.1)
    log_calcium = math.log(calcium)
    for n in range(len(voltage) - 1):
        g_na = cell.nat * x[0] ** 3 * x[1] + cell.nap * x[2] ** 3 * x[3]
        g_k = cell.kp * x[4] ** 2 * x[5] + cell.kt * x[6] ** 4 * x[7]
        g_k += cell.kv3 * x[8] + cell.m * x[9] + cell.sk * sk
        g_ca = cell.hva * x[10] ** 2 * x[11] + cell.lva * x[12] ** 2 * x[13]
        g_h = cell.ih * x[14]
        i_ca = g_ca * (v - NERNST * (math.log(2) - log_calcium))
        current = cell.leak * (v - E_LEAK) - injected + g_h * (v - E_H) + i_ca
        current += g_na * (v - E_NA) + g_k * (v - E_K)
        slope = (cell.leak + g_h + g_ca) + (g_na + g_k)
        if len(synapses):
            synaptic, synaptic_slope = synaptic_current(v, synapses[n, 0], synapses[n, 1], synapses[n, 2])
            current, slope = current + synaptic, slope + synaptic_slope
        v = voltage[n + 1] if clamped else next_voltage(v, current, slope)
        voltage[n + 1] = v

        # Past the table's ends the gates are saturated. The test also keeps a NaN inside the table.
        place = (v - TABLE_START) / TABLE_CELL
        place = min(place, TABLE_CELLS - 1.0) if place > 0 else 0.0
        row = np.uint64(place)
        t = place - row
        for k in range(GATES):
            x[k] += (_cubic(cubics, row, k, t) - x[k]) * _cubic(cubics, row, GATES + k, t)

        # Far above E_Ca one explicit step could pump out more calcium than there is.
        calcium = max(calcium + (1e-4 - influx * i_ca - calcium) * calcium_rate, 1e-12)
        log_calcium = math.log(calcium)
        sk += (1 / (1 + exp(SK_POWER * (math.log(SK_HALF) - log_calcium))) - sk) * sk_rate
    for k in range(GATES):
        state[k] = x[k]
    state[CALCIUM], state[SK] = calcium, sk


@jit
def _cubic(cubics: Array, row: np.uint64, k: int, t: float) -> float:
    low = cubics[row, k] + t * cubics[row, k + 2 * GATES]
    return float(low + t * t * (cubics[row, k + 4 * GATES] + t * cubics[row, k + 6 * GATES]))
