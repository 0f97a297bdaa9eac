"""The published estimator on its authors' own NMDA runs: python -m benchmarks.authors FOLDER"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.accuracy import header, row
from hint_adaptive.analysis import published, windows

NAMES = ("g_nmda", "g_gaba", "delay")
LOW, HIGH = np.array([0, 0, -50]), np.array([0.008, 0.001, 150])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Holds the authors' NMDA feature vectors and outputs.")
    folder = parser.parse_args().folder
    cores = (np.load(next(folder.glob("feature_vectors_*_NMDA.npy")))[:, :3] - LOW) / (HIGH - LOW)
    y = np.load(next(folder.glob("outputs_*_NMDA.npy")))
    pairs = np.array(list(combinations(range(3), 2)))
    derivatives = (y[:, :1] - y[:, 1 + pairs].sum(axis=2) + y[:, 4:]) / np.ptp(y) / 0.01**2
    low, high, sd = published.clipping(derivatives)
    header("Pair", "Global", "Clipped", "Local at threshold 3, 2, 1")
    for pair, derivative in zip(pairs, derivatives.T, strict=True):
        clipped = np.clip(derivative, low, high)
        activation = windows.activations(np.abs(published.interpolate(cores[:, pair], clipped)) / sd)
        local = ", ".join(str(windows.local_score(activation, threshold)) for threshold in (3, 2, 1))
        row(
            " × ".join(NAMES[k] for k in pair),
            f"{np.abs(derivative).mean():.4f}",
            f"{np.abs(clipped).mean():.4f}",
            local,
        )
    print(f"\nPooled clipped SD {sd:.4f}")


if __name__ == "__main__":
    main()
