"""How well the workers are kept busy: `python -m benchmarks.throughput [peer] [saturation]`.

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
from contextlib import closing
from pathlib import Path

import numpy as np

import hint_adaptive as ha
from benchmarks.accuracy import header, row
from hint_adaptive import simulators
from hint_adaptive.controller import Controller
from hint_adaptive.store.journal import Journal
from hint_adaptive.study.spec import Study
from hint_adaptive.workers import Pool

PARAMETERS = dict.fromkeys("abcde", (0, 1))
WORKERS = 2
# Mean seconds a run, and the ratio of the slowest run to the fastest.
CASES = [(0.02, 1), (0.02, 10), (0.001, 1)]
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


def with_multiprocessing(model: Callable[..., float], runs: int) -> None:
    points = np.random.default_rng(0).random((runs, len(PARAMETERS))).tolist()
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        pool.map(functools.partial(run_point, model), points, chunksize=max(1, runs // 500))


def with_explore(model: Callable[..., float], runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ha.explore(model, PARAMETERS, budget=runs, workers=WORKERS, store=Path(folder, "s"), progress=False)


def rate(
    driver: Callable[[Callable[..., float], int], None],
    wait: Callable[[float], None],
    mean: float,
    spread: float,
    runs: int,
) -> tuple[float, int]:
    """Runs a second from when the last worker began, and how many workers took part."""
    with tempfile.NamedTemporaryFile() as log:
        driver(functools.partial(simulate, Path(log.name), wait, mean, spread), runs)
        ends, processes = np.loadtxt(log.name).T
    firsts = np.unique(processes, return_index=True)[1]
    start = ends[firsts].max()
    return (ends > start).sum() / (ends.max() - start), len(firsts)


def beside_multiprocessing(seconds: float) -> None:
    header("Simulator", "`multiprocessing`, runs/s", "`explore`, runs/s", "Ratio")
    for mean, spread in CASES:
        case = spin, mean, spread, int(seconds * WORKERS / mean)
        peer, ours = (rate(driver, *case)[0] for driver in (with_multiprocessing, with_explore))
        name = f"{mean * 1000:g} ms" + (f", varying {spread}-fold" if spread > 1 else "")
        row(name, f"{peer:,.0f}", f"{ours:,.0f}", f"{ours / peer:.2f}")


def saturation(seconds: float, actors: int) -> None:
    """One pool serves every study, since its actors take a minute to start on a small machine."""
    header("Run", "Actors", "Runs/s", "Kept busy", "Controller's CPU for each run", "It could feed")
    with Pool(actors) as pool, tempfile.TemporaryDirectory() as folder:
        used = []

        def with_pool(model: Callable[..., float], runs: int) -> None:
            backend, study = (
                simulators.as_backend(model, False, None),
                Study(parameters=PARAMETERS, budget=runs),
            )
            with closing(Journal(Path(folder, str(len(used))), study, backend.fingerprint())) as journal:
                start = time.process_time()
                Controller(study, pool.runner(backend, study), journal).run()
                used.append((time.process_time() - start) / runs)

        rate(with_pool, time.sleep, 1, 1, 60 * actors)
        for sleep in SLEEPS:
            ours, busy = rate(with_pool, time.sleep, sleep, 1, min(int(seconds * actors / sleep), 1_000_000))
            cells = (
                f"{ours:,.0f}",
                f"{ours * sleep:.0f}",
                f"{used[-1] * 1e6:,.0f} µs",
                f"{sleep / used[-1]:.0f}",
            )
            row(f"{sleep * 1000:g} ms", busy, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["peer", "saturation"])
    parser.add_argument("--seconds", type=float, default=60, help="the length of each study")
    parser.add_argument("--actors", type=int, default=64)
    arguments = parser.parse_args()
    if "peer" in arguments.tables:
        beside_multiprocessing(arguments.seconds)
    if "saturation" in arguments.tables:
        saturation(arguments.seconds, arguments.actors)


if __name__ == "__main__":
    main()
