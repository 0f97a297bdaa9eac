"""How well the workers are kept busy: `python -m benchmarks.throughput [--seconds 60] [--actors 64]`.

Throughput is counted from the simulator's own log of when its runs ended, so start-up is left out on both
sides, and planning is counted against us alone.
"""

import argparse
import functools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import hint_adaptive as ha

PARAMETERS = dict.fromkeys("abcde", (0, 1))
WORKERS = 2
# Mean seconds a run, the ratio of the slowest run to the fastest, and the target beside multiprocessing.
CASES = [(0.02, 1, 0.90), (0.02, 10, 0.90), (0.001, 1, 0.80)]
SLEEPS = [1.0, 0.1, 0.01, 0.001]


def spin(seconds: float) -> None:
    """Uses CPU time, so that a core lost to planning slows the run."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def simulate(
    log: Path, wait: Callable[[float], None], mean: float, spread: float, seed: int, **point: float
) -> float:
    a, b, c, d, e = point.values()
    draw = hash((seed, a, b, c, d, e)) % 1009 / 1008
    wait(mean * (1 + (spread - 1) * draw) * 2 / (1 + spread))
    file = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.write(file, b"%f %d\n" % (time.time(), os.getpid()))
    os.close(file)
    return float(np.exp(-((a - 0.3) ** 2 + (b - 0.6) ** 2) / 0.02) + c * d + e)


def run_point(model: Callable[..., float], values: list[float]) -> float:
    return model(seed=0, **dict(zip(PARAMETERS, values, strict=True)))


def with_multiprocessing(model: Callable[..., float], runs: int, workers: int) -> None:
    points = np.random.default_rng(0).random((runs, len(PARAMETERS))).tolist()
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        pool.map(functools.partial(run_point, model), points, chunksize=max(1, runs // 500))


def with_explore(model: Callable[..., float], runs: int, workers: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ha.explore(model, PARAMETERS, budget=runs, workers=workers, store=Path(folder, "s"), progress=False)


def rate(
    driver: Callable[[Callable[..., float], int, int], None],
    wait: Callable[[float], None],
    mean: float,
    spread: float,
    workers: int,
    runs: int,
) -> tuple[float, int]:
    """Runs a second from when the last worker began, and how many workers took part."""
    with tempfile.NamedTemporaryFile() as log:
        driver(functools.partial(simulate, Path(log.name), wait, mean, spread), runs, workers)
        ends, processes = np.loadtxt(log.name).T
    firsts = np.unique(processes, return_index=True)[1]
    start = ends[firsts].max()
    return (ends > start).sum() / (ends.max() - start), len(firsts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="the length of each study")
    parser.add_argument("--actors", type=int, default=64, help="sleeping actors; 0 skips that part")
    arguments = parser.parse_args()

    print("| Simulator | multiprocessing, runs/s | explore, runs/s | Ratio | Target |\n|---|---|---|---|---|")
    for mean, spread, target in CASES:
        case = spin, mean, spread, WORKERS, int(arguments.seconds * WORKERS / mean)
        peer, ours = (rate(driver, *case)[0] for driver in (with_multiprocessing, with_explore))
        name = f"{mean * 1000:g} ms" + (f", varying {spread}-fold" if spread > 1 else "")
        print(f"| {name} | {peer:.0f} | {ours:.0f} | {ours / peer:.2f} | {target:.2f} |", flush=True)
    if actors := arguments.actors:
        print("\n| Sleep | Actors | Runs/s | Workers kept busy |\n|---|---|---|---|")
        for sleep in SLEEPS:
            runs = min(int(arguments.seconds * actors / sleep), 1_000_000)
            ours, used = rate(with_explore, time.sleep, sleep, 1, actors, runs)
            print(f"| {sleep * 1000:g} ms | {used} | {ours:.0f} | {ours * sleep:.1f} |", flush=True)


if __name__ == "__main__":
    main()
