"""What it costs to keep and read traces. Run as `python -m benchmarks.traces`; times are CPU seconds."""

import pickle
from time import process_time

import numpy as np

import hint_adaptive.uoi  # noqa: F401  (importing scikit-learn is no part of a fit)
from hint_adaptive.models import soma_trace
from hint_adaptive.readouts import OutputTable
from hint_adaptive.study.records import Floats, Results
from hint_adaptive.study.spec import Study


def measure(label: str, traces: Floats, batches: int) -> None:
    table, runs = OutputTable(Study(parameters={"a": (0, 1), "b": (0, 1)})), np.arange(len(traces) * batches)
    start = process_time()
    for batch in np.split(runs, batches):
        table.take(Results(batch, {"V": traces}, 0))
    taken = process_time()
    table.freeze(runs[:0], runs[:0], final=False)  # the first call also reads the final values and the means
    before = process_time()
    table.take(*table.freeze(runs[:64], runs[:64], final=False))
    fitting = process_time() - before
    table.outputs(len(runs))
    reading, each = process_time() - taken - fitting, 1e6 / len(runs)
    share = len(pickle.dumps(table.trace)) / traces.nbytes / batches
    print(
        f"{label}, {len(runs):,} x {traces.shape[1]:,}: {share:.0%} of the size; "
        f"{(taken - start) * each:.0f} us a run to keep; {fitting:.2f} s to fit; "
        f"{reading * each:.0f} us a run to read"
    )


if __name__ == "__main__":
    rates = np.random.default_rng(0).uniform(0.5, 1.5, (1000, 2))
    measure("soma", soma_trace(g_SK=0.0441 * rates[:64, 0], g_Kv3=0.693 * rates[:64, 1])["voltage"], 16)
    for label, count, samples, batches in ("long", 64, 80_001, 8), ("short", 1000, 101, 300):
        time = np.linspace(0, 10, samples)
        measure(label, np.exp(-rates[:count, :1] * time) * np.cos(rates[:count, 1:] * time), batches)
