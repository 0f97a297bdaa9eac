import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hint_adaptive.readouts import OutputTable, trace_store
from hint_adaptive.readouts.packing import pack, unpack
from hint_adaptive.study.records import Results
from hint_adaptive.study.spec import Study
from hint_adaptive.workers.outputs import gather
from hint_adaptive.workers.returns import named


def table_of(returns, batches=None, **settings):
    table = OutputTable(Study(parameters={"a": (0, 1), "b": (0, 1)}, **settings))
    for runs in batches or [np.arange(len(returns))]:
        table.take(gather(runs, [named(returns[run]) for run in runs], 0))
        table.outputs(len(returns))
    return table


def values(returns, **settings):
    return {name: out.values for name, out in table_of(returns, **settings).outputs(len(returns)).items()}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.floats(), min_size=1) | st.lists(st.floats(width=32), min_size=1), st.sampled_from([1, 3000])
)
def test_packing_loses_nothing(samples, copies):
    trace = np.tile(samples, copies)
    np.testing.assert_array_equal(unpack(pack(trace)), trace)


def test_a_smooth_trace_packs_to_under_a_quarter():
    trace = np.sin(np.linspace(0, 30, 80_001)) - 65
    assert len(pack(trace)) < trace.nbytes / 4
    np.testing.assert_array_equal(unpack(pack(trace)), trace)


def test_named_readouts_have_their_textbook_values():
    time = np.array([0, 1, 2, 3, 4, 5, 8, 9.0])
    trace = np.array([-2, 2, -2, 2, -2, -3, -2, 2.0])
    kinds = ["integral", "max", "min", "peak_time", "spike_count", "isi_cv"]
    high = {"kind": "spike_count", "threshold": 3, "name": "high"}
    found = values([{"time": time, "V": trace}], readouts=[*kinds, high, lambda v, time: v @ time])
    expected = {"final": 2, "mean": -10 / 9, "integral": -10, "max": 2, "min": -3, "peak_time": 1}
    expected |= {"spike_count": 3, "isi_cv": 8**0.5 / 4, "high": 0, "lambda": trace @ time}
    assert {name: x[0] for name, x in found.items()} == pytest.approx(
        {f"V.{k}": x for k, x in expected.items()}
    )


def test_outputs_keep_the_simulators_order_and_a_scalar_keeps_its_name():
    found = values([{"z": None, "V": [1, 3], "V.mean": 7, "t": [3, 1]}])
    assert list(found) == ["z", "V.final", "V.mean_", "V.mean", "t.final", "t.mean"]
    assert (found["V.mean"], found["V.mean_"]) == (7, 2)


@pytest.mark.parametrize("prior", ["add", "multiply"])
@pytest.mark.parametrize("seed", range(3))
def test_batching_and_order_change_no_bit(seed, prior):
    rng = np.random.default_rng(seed)
    traces = [rng.random(rng.choice([30, 30, 41])).round(4) for _ in range(24)]
    traces[0], traces[5], traces[7][3] = None, 2.5, np.nan
    returns = [{"V": trace, "y": rng.random()} for trace in traces]
    batches = np.split(rng.permutation(24), [1, 2, 9, 10])
    tables = [table_of(returns, cut, prior=prior, readouts=["integral", "max"]) for cut in (None, batches)]
    for table in tables:
        for note in table.freeze(np.arange(20), np.arange(20), final=False):
            table.take(note)
    whole, pieces = (table.outputs(24) for table in tables)
    assert list(whole) == list(pieces) and any(output.automatic for output in whole.values())
    for name in whole:
        np.testing.assert_array_equal(whole[name].values, pieces[name].values)
        np.testing.assert_array_equal(whole[name].error, pieces[name].error)


def test_frozen_readouts_depend_only_on_the_runs_given():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 50)
    returns = [{"V": np.sin(time * 9 * rng.random())} for _ in range(20)]
    others = [{"V": rng.random(90)} for _ in range(20)]
    runs = np.arange(20)
    (alone,), (beside,) = (table_of(each).freeze(runs, runs, False) for each in (returns, returns + others))
    assert alone.facts == beside.facts and alone.facts["automatic"]
    np.testing.assert_array_equal(alone.arrays["weights"], beside.arrays["weights"])


WRITERS = {
    "double": lambda v: v,
    "single": np.float32,
    "decimals": lambda v: v.round(2),
    "whole": lambda v: (100 * v).round(),
    "digits": lambda v: np.array([float(f"{x:.4g}") for x in v]),
}


@pytest.mark.parametrize("prior", ["add", "multiply"])
@pytest.mark.parametrize("grid", ["even", "ragged", "adaptive"])
@pytest.mark.parametrize("written", WRITERS)
def test_the_error_covers_every_mixed_difference_of_an_expected_trace(written, grid, prior):
    rng = np.random.default_rng(1)

    def run(a, b):
        time = np.linspace(0, 1, 60 if grid == "even" else rng.integers(50, 54))
        time **= rng.uniform(1, 1.3) if grid == "adaptive" else 1
        parts = 2 + np.sin(6 * time + 3 * a), np.exp(2 * b * time)
        trace = WRITERS[written](np.prod(parts, 0) if prior == "multiply" else np.sum(parts, 0))
        return {"V": trace} | ({"time": time} if grid == "adaptive" else {})

    steps = [(0, 0), (0.1, 0), (0, 0.1), (0.1, 0.1)]
    table = table_of([run(*core + step) for core in rng.random((12, 2)) for step in steps], prior=prior)
    table.take(*table.freeze(np.arange(48), np.arange(48) // 4, False))
    outputs = table.outputs(48)
    assert len(outputs) > 3
    for output in outputs.values():
        error = output.error.reshape(-1, 4).sum(axis=1)
        assert (np.abs(output.values.reshape(-1, 4) @ [1, -1, -1, 1]) <= error).all()
        assert error.max() < (
            1e-10 if (written, grid) == ("double", "even") else 0.03 * output.values.max() + 0.1
        )


def test_a_gap_never_shifts_a_mean():
    returns = [{"V": np.array([np.nan, 1, 2, 6])} for _ in range(20)]
    returns[19]["V"][2] = np.nan
    mean = table_of(returns).outputs(20)["V.mean"]
    np.testing.assert_allclose(mean.values, [3] * 19 + [np.nan])
    assert "skips 1 of 4 samples" in mean.about


def test_a_trace_that_breaks_off_has_no_final_value():
    table = table_of([{"V": [1, 2, 3]}] * 2)
    table.take(Results(np.array([2]), {"V": np.array([[1, 2, np.inf]])}, 0))
    np.testing.assert_array_equal(table.outputs(3)["V.final"].values, [3, 3, np.nan])


def test_traces_beyond_the_memory_limit_are_still_read_and_pickled(monkeypatch):
    monkeypatch.setattr(trace_store, "MEMORY_BYTES", 2000)
    traces = np.random.default_rng(0).random((9, 100))
    table = table_of([{"V": trace} for trace in traces], list(np.arange(9)[:, None]))
    for read in (table.trace, pickle.loads(pickle.dumps(table.trace))):
        np.testing.assert_array_equal([read("V", run) for run in range(9)], traces)
        assert read("V", 9) is None


def test_a_reference_trace_is_read_at_the_simulators_times():
    own, coarse = np.linspace(0, 0.9, 100), np.linspace(0, 1, 30)
    table = OutputTable(Study(parameters={"a": (0, 1), "b": (0, 1)}))
    traces = {"time": own, "V": np.sin(own) + 2, "reference:time": coarse, "reference:V": np.sin(coarse)}
    table.take(Results(np.array([0]), {name: trace[None] for name, trace in traces.items()}, 0))
    outputs = table.outputs(1)
    assert list(outputs) == ["V.final", "V.mean"]
    assert all(abs(output.values[0] - 2) <= output.error[0] < 1e-5 for output in outputs.values())


def test_an_output_is_not_listed_before_a_known_run_has_returned_it():
    table = table_of([{"y": 1.0}, {"y": 2.0, "z": 3.0}], list(np.arange(2)[:, None]))
    assert list(table.outputs(2, np.array([True, False]))) == ["y"]
    assert list(table.outputs(2)) == ["y", "z"]
