"""The models against runs of NEURON and of an independent implementation of the water column."""

from pathlib import Path

import numpy as np
import pytest

from hint_adaptive import models
from hint_adaptive.models import hay_soma, npzd_column


def reference(name):
    table = np.genfromtxt(Path(__file__).parent / "data" / name, delimiter=",", names=True)
    return {column: table[column] for column in table.dtype.names if column != "id"}


def test_nmda_matches_the_published_recipe():
    assert models.nmda(0.004, 0.0005, 20) == pytest.approx(2249.364, abs=1e-3)


def test_nmda_without_input_decays_passively():
    keep = 1 / (1 + 0.025 * 5e-5 / 1e-3)
    assert models.nmda(0, 0, 0) == pytest.approx(0.025 * 5 * np.sum(keep ** np.arange(4000, 20001)))


def test_bap_matches_neuron():
    runs = reference("bap_neuron.csv")
    expected = runs.pop("integral_mV_ms")
    assert models.bap(**runs) == pytest.approx(expected, abs=0.01)
    assert models.bap() == pytest.approx(2828.063, abs=0.01)


def test_soma_matches_neuron():
    runs = reference("soma_neuron.csv")
    count, first, cv, mean = (
        runs.pop(key) for key in ("spike_count", "first_spike_ms", "isi_cv", "mean_v_mV")
    )
    voltages = map(hay_soma.voltage_of, np.column_stack(list(runs.values())))
    spikes, means = zip(*((hay_soma.spike_times(v), v.mean()) for v in voltages), strict=True)
    firsts = [times[0] if len(times) else np.nan for times in spikes]
    assert firsts == pytest.approx(first, abs=1e-5, nan_ok=True)
    # A few points amplify rounding.
    assert np.mean([len(times) for times in spikes] == count) >= 0.97
    assert np.mean(np.abs(means - mean) < 0.01) >= 0.97
    assert np.mean(np.abs(models.soma(**runs) - cv) < 0.01) >= 0.97


@pytest.mark.parametrize(("sk", "kv3", "spikes"), [(0, 0, 17), (0.00882, 0, 7), (0, 0.1386, 0)])
def test_soma_bursts_until_a_potassium_current_grows(sk, kv3, spikes):
    voltage = models.soma_trace(
        tau_Ca=881, g_HVA=0.001297, g_LVA=0.005678, g_KP=0.002381, g_KT=0.00669, g_NaT=2.188,
        g_NaP=0.002167, g_SK=0.0078 + sk, g_Kv3=0.6662 + kv3, g_leak=6.373e-5, gamma=6.234e-5,
    )["voltage"]  # fmt: skip
    assert np.sum((voltage[:-1] < -20) & (voltage[1:] >= -20)) == spikes


def test_npzd_matches_the_reference_and_conserves_nitrogen():
    runs = reference("npzd_reference.csv")
    day, peak = runs.pop("peak_day"), runs.pop("peak_inventory")
    result = models.npzd_trace(**runs)
    assert result["peak_day"] == pytest.approx(day, abs=1e-5)
    assert result["inventory"].max(axis=1) == pytest.approx(peak, abs=1e-5)
    nitrogen = 10 * npzd_column.run_year(np.array(list(runs.values())))[1].sum(axis=(0, 1))
    assert nitrogen == pytest.approx(939.6278, abs=1e-4)
    assert np.ptp(nitrogen) < 1e-12 * 939.6278
