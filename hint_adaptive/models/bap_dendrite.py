"""An active dendrite under random synaptic input, which a back-propagating spike invades."""

import numpy as np
from numpy.typing import ArrayLike

from hint_adaptive.errors import SpecError
from hint_adaptive.models.calling import Arguments, Model
from hint_adaptive.models.channels import rate_table
from hint_adaptive.models.compartment import Cell, advance, resting_state
from hint_adaptive.models.compiled import Array, jit
from hint_adaptive.models.membrane import AMPA, DT, GABA, NMDA, synapse

STEPS, STRIDE, V_START = 8_000, 4, -90.0
ONSET, SPIKE_START, SPIKE_END = 4_000, 6_000, 6_160
BINS, BIN_STEPS = 100, 40  # each 1 ms bin holds at most one event of each kind
G_EXCITATORY, G_INHIBITORY = 0.0004, 0.001
MODULUS = 2**31 - 1
_REST = resting_state(V_START)
_PHASE = np.arange(SPIKE_END - SPIKE_START + 1) * DT / 0.7
_SPIKE = 100 * _PHASE**2 * np.exp(2 * (1 - _PHASE))


@jit
def _input(seed: int, rate_e: float, rate_i: float) -> Array:
    """Synaptic conductances from the onset on. For one seed, a higher rate only adds events."""
    state = seed if 0 < seed < MODULUS else seed // 2 + 123_456_789  # the generator would stay at zero
    draws = np.empty(10 + 2 * BINS)
    for k in range(len(draws)):
        state = 48271 * state % MODULUS
        draws[k] = state / MODULUS
    excitation, inhibition = np.zeros(STEPS - ONSET), np.zeros(STEPS - ONSET)
    for k in range(BINS):
        excitation[k * BIN_STEPS] = G_EXCITATORY * (draws[10 + k] < 1 - np.exp(-rate_e / 1000))
        inhibition[k * BIN_STEPS] = G_INHIBITORY * (draws[10 + BINS + k] < 1 - np.exp(-rate_i / 1000))
    return np.column_stack((synapse(AMPA, excitation), synapse(NMDA, excitation), synapse(GABA, inhibition)))


def _voltage_of(point: Array) -> Array:
    tau_ca, hva, lva, m, nat, sk, kv3, leak, gamma, height, rate_e, rate_i, seed = point.tolist()
    if not seed.is_integer():
        raise SpecError(f"seed must be a whole number, not {seed}.")
    cell = Cell(nat, 0.0, 0.0, 0.0, kv3, m, sk, hva, lva, 0.0128597, leak, tau_ca, gamma)
    synapses, voltage = _input(int(seed), rate_e, rate_i), np.full(STEPS + 1, V_START)

    def run(state: Array, start: int, stop: int, clamped: bool = False) -> None:
        active = synapses[start - ONSET :] if start >= ONSET else synapses[:0]
        advance(cell, rate_table(), state, voltage[start : stop + 1], 0.0, active, clamped)

    state = _REST.copy()
    run(state, 0, ONSET)
    run(state, ONSET, SPIKE_START)
    run(state.copy(), SPIKE_START, SPIKE_END)  # the spike lifts this free voltage, and never lowers it
    spike = voltage[SPIKE_START + 1 : SPIKE_END + 1]
    np.maximum(spike, -70 + height * _SPIKE[1:], out=spike)
    run(state, SPIKE_START, SPIKE_END, clamped=True)
    run(state, SPIKE_END, STEPS)
    return voltage


def _simulate(points: Array, traces: Array) -> Array:
    voltages = np.array([_voltage_of(point) for point in points.T])
    if traces.size:
        traces[:] = voltages[:, ::STRIDE]
    return np.asarray(DT * (voltages[:, ONSET:] - V_START).sum(axis=1))


def _bap(
    *,
    tau_Ca: ArrayLike = 122,
    g_HVA: ArrayLike = 5.55e-5,
    g_LVA: ArrayLike = 1.87e-4,
    g_M: ArrayLike = 6.75e-5,
    g_NaT: ArrayLike = 0.0213,
    g_SK: ArrayLike = 0.0012,
    g_Kv3: ArrayLike = 2.61e-4,
    g_leak: ArrayLike = 5.89e-5,
    gamma: ArrayLike = 5.09e-4,
    height: ArrayLike = 0.5,
    rate_E: ArrayLike = 1350,
    rate_I: ArrayLike = 1350,
    seed: ArrayLike = 1,
) -> Arguments:
    """The integral of the depolarisation from 100 to 200 ms, in mV·ms.

    Conductances are in S/cm², `tau_Ca` in ms and the input rates in Hz. The spike starts at 150 ms and
    peaks at -70 + 100 × `height` mV. `seed`, from 0 to 2**31 - 1, fixes the input's timing.
    `bap_trace` returns `integral`, and `voltage` every 0.1 ms from 0 to 200 ms.
    """
    return locals()


bap, bap_trace = Model(
    _simulate, "integral", "voltage", STEPS // STRIDE + 1, {"seed": (0, MODULUS)}
).variants(_bap)
