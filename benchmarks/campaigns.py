"""Slow runs, batch queues and large tables: `python -m benchmarks.campaigns [busy] [table] [kills]`."""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import header, row
from hint_adaptive.controller import Controller
from hint_adaptive.study.spec import Study
from tests.core import kills
from tests.core.simulated import SimulatedWorkers
from tests.service import trials
from tests.service.server import Server

NAMES = "abcdefgh"


def model(**x: np.ndarray) -> np.ndarray:
    bump = np.exp(-((x["a"] - 0.3) ** 2 + (x["b"] - 0.6) ** 2) / 0.02)
    return np.asarray(bump + x["c"] * x["d"] + np.sin(3 * x["e"]) + sum(x.values()))


def use(workers: int, budget: int, median: float, sigma: float, seed: int) -> float:
    rng = np.random.default_rng(seed)
    runner = SimulatedWorkers(model, workers, lambda: median * rng.lognormal(0, sigma))
    Controller(Study(parameters=dict.fromkeys(NAMES, (0, 1)), budget=budget, seed=seed), runner).run()
    return float(runner.use)


def busy(seeds: int) -> None:
    """The lowest over the seeds, on a simulated clock to which the controller's CPU time is added."""
    header("Workers", "Evaluations", "Median run", "σ = 1", "σ = 1.5")
    for workers, budget in ((12, 300), (64, 1000)):
        for median in (1200, 2):
            uses = (
                min(use(workers, budget, median, sigma, seed) for seed in range(seeds)) for sigma in (1, 1.5)
            )
            row(workers, budget, f"{median} s", *(f"{share:.1%}" for share in uses))


def table(folder: Path, rows: int = 100_000) -> None:
    frame = pd.DataFrame(np.random.default_rng(0).random((rows, len(NAMES))), columns=list(NAMES))
    frame.assign(y=model(**frame)).to_csv(folder / "runs.csv", index=False)
    subprocess.run([sys.executable, "-m", "hint_adaptive", "analyze", folder / "runs.csv"], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{rows:,} rows: {used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 1000:.0f} MB")


def kill(folder: Path, rounds: int, serve_rounds: int) -> None:
    for command in ("run", "tell"):
        (folder / command).mkdir()
        counts, torn = kills.kill_repeatedly(folder / command, command, rounds, seed=1)
        print(
            f"{command}: {rounds} kills, {torn} within a commit; none of {counts[-1]} results lost",
            flush=True,
        )
    with Server(folder) as server:
        counts = trials.kill_repeatedly(server, serve_rounds, seed=1, longest=0.5)
    print(f"serve: {serve_rounds} kills; none of {counts[-1]} results lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["busy", "table", "kills"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=90, help="kills of run, and of tell")
    parser.add_argument("--serve-rounds", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "busy" in arguments.tables:
            busy(arguments.seeds)
        if "table" in arguments.tables:
            table(Path(folder))
        if "kills" in arguments.tables:
            kill(Path(folder), arguments.rounds, arguments.serve_rounds)


if __name__ == "__main__":
    main()
