"""The compartment and the synapses that the three neuron models share. Units: mV, ms, S/cm², mA/cm²."""

import math

import numpy as np

from hint_adaptive.models.compiled import Array, exp, jit

DT = 0.025
PER_AREA = 1e-6 / (400e-8 * math.pi)  # µS to S/cm², and nA to mA/cm²
CAPACITANCE = 1e-3
E_GABA = -80.0
AMPA, NMDA, GABA = (0.2, 1.7), (2.04, 75.2), (0.18, 5.0)  # rise and decay times


@jit
def step_of(time: float) -> int:
    return math.floor(time / DT + 0.5)


@jit
def synapse(times: tuple[float, float], events: Array) -> Array:
    """Conductance at each step, given the peak conductance (µS) that arrives at each step."""
    rise, decay = times
    peak = rise * decay * math.log(decay / rise) / (decay - rise)
    weight = PER_AREA / (math.exp(-peak / decay) - math.exp(-peak / rise))
    keep_fast, keep_slow = math.exp(-DT / rise), math.exp(-DT / decay)
    conductance = np.empty_like(events)
    fast = slow = 0.0
    for n in range(len(events)):
        conductance[n] = slow - fast
        fast = (fast + weight * events[n]) * keep_fast
        slow = (slow + weight * events[n]) * keep_slow
    return conductance


@jit
def synaptic_current(v: float, ampa: float, nmda: float, gaba: float) -> tuple[float, float]:
    """The current through the three synapses, and its derivative in v."""
    unblocked = 3.57 / (3.57 + exp(-0.08 * v))
    current = (ampa + nmda * unblocked) * v + gaba * (v - E_GABA)
    return current, ampa + gaba + nmda * unblocked * (1 + 0.08 * v * (1 - unblocked))


@jit
def next_voltage(v: float, current: float, slope: float) -> float:
    """One linearised backward-Euler step, as NEURON takes it."""
    return v - current / (CAPACITANCE / DT + slope)
