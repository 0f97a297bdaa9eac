"""Check the NMDA model against the authors' 70,000 runs, and time every example model.

python -m benchmarks.models DATA_FOLDER
"""

import argparse
import time
import tomllib
from pathlib import Path

import numpy as np

from hint_adaptive import models

EXAMPLES = Path(__file__).parents[1] / "examples"
NMDA_FILES = "feature_vectors_10000_0.01_NMDA.npy", "outputs_10000_0.01_NMDA.npy"
TOLERANCE, SOMA_TARGET_MS = 1e-3, 150 / 20


def milliseconds_per_run(name: str, runs: int = 256) -> tuple[float, float]:
    """CPU time at random points of the model's study: in one array call, and in one call each."""
    model, rng = getattr(models, name), np.random.default_rng(0)
    bounds = tomllib.loads((EXAMPLES / name / "study.toml").read_text("utf-8"))["parameters"]
    points = {key: rng.uniform(low, high, runs) for key, (low, high) in bounds.items()}
    model(**{key: column[0] for key, column in points.items()})  # compiles
    start = time.process_time()
    model(**points)
    middle = time.process_time()
    for row in range(runs):
        model(**{key: column[row] for key, column in points.items()})
    return 1000 * (middle - start) / runs, 1000 * (time.process_time() - middle) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the authors' {' and '.join(NMDA_FILES)}")
    folder = parser.parse_args().folder
    if missing := [name for name in NMDA_FILES if not (folder / name).is_file()]:
        parser.error(f"{folder} lacks {' and '.join(missing)}")
    inputs, outputs = (np.load(folder / name) for name in NMDA_FILES)
    error = np.abs(models.nmda(*inputs.reshape(-1, 3).T) - outputs.ravel()).max()
    print(f"NMDA: largest error over {outputs.size:,} published runs is {error:.1e} mV·ms")
    times = {name: milliseconds_per_run(name) for name in ("nmda", "bap", "soma", "npzd")}
    print("model  ms a run, in arrays  ms a run, one by one")
    for name, (in_arrays, one_by_one) in times.items():
        print(f"{name:5}  {in_arrays:19.2f}  {one_by_one:20.2f}")
    if not error <= TOLERANCE or max(times["soma"]) > SOMA_TARGET_MS:
        raise SystemExit(f"Missed a target: NMDA within {TOLERANCE}, the soma within {SOMA_TARGET_MS} ms.")


if __name__ == "__main__":
    main()
