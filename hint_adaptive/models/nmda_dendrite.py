"""A passive dendrite in which one inhibitory event can cut an NMDA spike short."""

import numpy as np
from numpy.typing import ArrayLike

from hint_adaptive.models.calling import Arguments, Model
from hint_adaptive.models.compiled import Array, jit
from hint_adaptive.models.membrane import (
    AMPA,
    DT,
    GABA,
    NMDA,
    next_voltage,
    step_of,
    synapse,
    synaptic_current,
)

STEPS, ONSET, STRIDE = 20_000, 4_000, 20
G_LEAK, E_LEAK, V_START = 5e-5, -70.0, -65.0

# Every run scales and shifts the same three responses to a unit event.
_EVENT = np.eye(1, STEPS)[0]
_RESPONSES = np.array([synapse(times, _EVENT) for times in (AMPA, NMDA, GABA)])


@jit
def _simulate(points: Array, traces: Array, responses: Array) -> Array:
    g_nmda, g_gaba, runs = points[0], points[1], points.shape[1]
    inhibited_at = np.array([step_of(ONSET * DT + min(delay, STEPS * DT)) for delay in points[2]])
    v, gaba, total = np.full(runs, V_START), np.empty(runs), np.zeros(runs)
    traces[:, :1] = V_START
    for n in range(STEPS):
        ampa, nmda = responses[0, max(n - ONSET, 0)], responses[1, max(n - ONSET, 0)]
        counts = 1.0 if n + 1 >= ONSET else 0.0
        for i in range(runs):
            gaba[i] = g_gaba[i] * responses[2, np.uint64(max(n - inhibited_at[i], 0))]
        for i in range(runs):  # runs advance side by side, in SIMD lanes
            current, slope = synaptic_current(v[i], g_nmda[i] * ampa, g_nmda[i] * nmda, gaba[i])
            v[i] = next_voltage(v[i], current + G_LEAK * (v[i] - E_LEAK), slope + G_LEAK)
            total[i] += counts * (v[i] - E_LEAK)
        if traces.size and (n + 1) % STRIDE == 0:
            for i in range(runs):
                traces[i, (n + 1) // STRIDE] = v[i]
    return total * DT


def _nmda(g_nmda: ArrayLike, g_gaba: ArrayLike, delay: ArrayLike) -> Arguments:
    """The integral of the depolarisation from 100 to 500 ms, in mV·ms.

    Excitation of `g_nmda` µS arrives at 100 ms, and inhibition of `g_gaba` µS `delay` ms later.
    `nmda_trace` returns `integral`, and `voltage` every 0.5 ms from 0 to 500 ms.
    """
    return locals()


nmda, nmda_trace = Model(
    lambda points, traces: _simulate(points, traces, _RESPONSES),
    scalar="integral",
    trace="voltage",
    samples=STEPS // STRIDE + 1,
    limits={"delay": (-ONSET * DT, np.inf)},
).variants(_nmda)
