"""The soma of Hay's layer 5 pyramidal cell under a current step."""

import numpy as np
from numpy.typing import ArrayLike

from hint_adaptive.models.calling import Arguments, Model
from hint_adaptive.models.channels import rate_table
from hint_adaptive.models.compartment import Cell, advance, resting_state
from hint_adaptive.models.compiled import Array
from hint_adaptive.models.membrane import DT, PER_AREA

STEPS, STRIDE = 80_000, 8
V_START, THRESHOLD = -82.0, -20.0
STIMULUS = (0, 20_000, 0.0), (20_000, 76_000, 0.05), (76_000, STEPS, 0.0)  # from step, to step, nA
_REST, _NO_SYNAPSES = resting_state(V_START), np.empty((0, 3))


def voltage_of(point: Array) -> Array:
    """The voltage at every step, for parameters in the order that `soma` takes them."""
    tau_ca, hva, lva, kp, kt, nat, nap, sk, kv3, leak, gamma = point.tolist()
    cell = Cell(nat, nap, kp, kt, kv3, 0.0, sk, hva, lva, 2e-4, leak, tau_ca, gamma)
    state, voltage = _REST.copy(), np.full(STEPS + 1, V_START)
    for start, stop, injected in STIMULUS:
        advance(
            cell, rate_table(), state, voltage[start : stop + 1], injected * PER_AREA, _NO_SYNAPSES, False
        )
    return voltage


def spike_times(voltage: Array) -> Array:
    """Upward crossings of the threshold, after the first 100 ms in which the cell settles."""
    n = np.flatnonzero((voltage[:-1] < THRESHOLD) & (voltage[1:] >= THRESHOLD))
    times: Array = DT * (n + (THRESHOLD - voltage[n]) / (voltage[n + 1] - voltage[n]))
    return times[times >= 100]


def _simulate(points: Array, traces: Array) -> Array:
    variation = np.zeros(len(traces))
    for i, point in enumerate(points.T):
        voltage = voltage_of(point)
        intervals = np.diff(spike_times(voltage))[1:]
        if len(intervals) > 1:
            variation[i] = intervals.std(ddof=1) / intervals.mean()
        if traces.size:
            traces[i] = voltage[::STRIDE]
    return variation


def _soma(
    *,
    tau_Ca: ArrayLike = 460,
    g_HVA: ArrayLike = 0.000992,
    g_LVA: ArrayLike = 0.00343,
    g_KP: ArrayLike = 0.00223,
    g_KT: ArrayLike = 0.0812,
    g_NaT: ArrayLike = 2.04,
    g_NaP: ArrayLike = 0.00172,
    g_SK: ArrayLike = 0.0441,
    g_Kv3: ArrayLike = 0.693,
    g_leak: ArrayLike = 3.38e-5,
    gamma: ArrayLike = 0.000501,
) -> Arguments:
    """The coefficient of variation of the inter-spike intervals after the first; 0 below four spikes.

    Conductances are in S/cm² and `tau_Ca` in ms. 0.05 nA is injected from 500 to 1900 ms.
    `soma_trace` returns `isi_cv`, and `voltage` every 0.2 ms from 0 to 2000 ms.
    """
    return locals()


soma, soma_trace = Model(_simulate, "isi_cv", "voltage", STEPS // STRIDE + 1).variants(_soma)
