"""Seconds for every feature through the library, the command line and HTTP.

python -m benchmarks.doors [PARAMETERSxEVALUATIONS ...] [--doors library cli http] [--seed N]

Each door explores a study of its own without Ray, the simulator's time included. The library and the
service then start a new process, which takes the other columns from left to right, so `Rank` pays for
opening and analysing the store. Every command pays for that again, and for starting Python.
`Map` is the leading pair's as a picture, which no command draws alone. `Explain` makes no new runs, `Export`
is all evaluations as CSV, `Report` is the HTML file, and `Resume` adds a hundredth to the budget and ranks
again. The model has main effects in every parameter, and wavy bumps on one pair and one triple.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import hint_adaptive as ha

FEATURES = ("Explore", "Rank", "Map", "Explain", "Export", "Report", "Resume")
SIZES = ("2x1000", "100x10000", "30x100000", "10x1000000", "100x1000000")
MODEL = """
import numpy as np

rng = np.random.default_rng([4, {size}, {seed}])
slopes = rng.normal(size={size})
held = [rng.choice({size}, min(count, {size}), replace=False) for count in (2, 3)]
centres, waves = rng.random((2, len(held), 3))

def f(**named):
    x = np.array(list(named.values()))
    y = slopes @ x**2
    for axes, centre, wave in zip(held, centres, waves):
        offset = x[axes] - centre[: len(axes), None]
        y += np.exp(-12 * (offset**2).sum(axis=0)) * np.cos(6 * wave[: len(axes)] @ offset)
    return y
"""


class Case(NamedTuple):
    folder: Path
    size: int
    budget: int

    @property
    def parameters(self):
        return {f"x{k}": [0, 1] for k in range(self.size)}

    @property
    def simulator(self):
        return {"kind": "python", "target": f"{self.folder / 'model.py'}:f", "vectorized": True}

    @property
    def extended(self):
        return self.budget + self.budget // 100


def timed(*steps):
    seconds = []
    for step in steps:
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return seconds


def _explore(case, budget):
    store = case.folder / "library.hint"
    ha.explore(
        case.simulator, case.parameters, budget=budget, workers=0, store=store, progress=False
    ).ranking()


def _use(case):
    start = time.perf_counter()
    report = ha.load(case.folder / "library.hint")
    pair = report.ranking()[0].pair
    ranking = time.perf_counter() - start
    return ranking, *timed(
        lambda: report.plot_map(*pair).savefig(case.folder / "map.png"),
        lambda: ha.explain(report, *pair),
        lambda: report.save_evaluations(case.folder / "runs.csv"),
        lambda: report.save_html(case.folder / "report.html"),
        lambda: _explore(case, case.extended),
    )


def library(case):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        exploring = fresh.submit(timed, partial(_explore, case, case.budget)).result()
        return *exploring, *fresh.submit(_use, case).result()


def cli(case):
    def command(*arguments):
        words = [sys.executable, "-m", "hint_adaptive", *map(str, arguments)]
        done = subprocess.run(words, cwd=case.folder, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    lines = ["workers = 0", "progress = false"]
    for table, keys in (("simulator", case.simulator), ("parameters", case.parameters)):
        lines += [f"[{table}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    (case.folder / "cli.toml").write_text("\n".join(lines))
    printed = []
    exploring = timed(lambda: printed.append(command("run", "cli.toml", "--budget", case.budget, "--json")))
    pair = json.loads(printed[0])["interactions"][0]["pair"]
    ranking = timed(lambda: command("report", "cli.hint"))
    return (
        *exploring,
        *ranking,
        None,
        *timed(
            lambda: command("explain", "cli.hint", *pair),
            lambda: command("report", "cli.hint", "--evaluations-csv", "runs.csv"),
            lambda: command("report", "cli.hint", "--html", "report.html"),
            lambda: command("run", "cli.toml", "--budget", case.extended),
        ),
    )


def http(case):
    from tests.service.server import Server

    def finish(status):
        assert server.client.wait(status.name).state == "finished"

    def download(route, **query):
        server.http.get(f"/v1/studies/s/{route}", params=query).raise_for_status()

    with Server(case.folder) as server:
        exploring = timed(
            lambda: server.client.attach("model", case.simulator),
            lambda: finish(server.client.create("s", "model", case.parameters, budget=case.budget)),
        )
        first, second = server.client.status("s").leaders[0]
    with Server(case.folder) as server:
        return sum(exploring), *timed(
            lambda: server.client.rankings("s"),
            lambda: download("figure", kind="map", first=first, second=second),
            lambda: server.client.explain("s", first, second),
            lambda: server.client.export("s", case.folder / "runs.csv"),
            lambda: download("report.html"),
            lambda: finish(server.client.set_budget("s", case.extended)),
        )


def main():
    # Not at the top, where the library's new processes would get its imports for free.
    from benchmarks.accuracy import header, row

    doors = {door.__name__: door for door in (library, cli, http)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--doors", nargs="+", choices=doors, default=doors)
    parser.add_argument("--seed", type=int, default=1000)
    given = parser.parse_args()
    header("Parameters", "Evaluations", "Door", *FEATURES)
    for size, budget in (map(int, text.split("x")) for text in given.sizes):
        for name in given.doors:
            with tempfile.TemporaryDirectory() as folder:
                case = Case(Path(folder), size, budget)
                (case.folder / "model.py").write_text(MODEL.format(size=size, seed=given.seed))
                cells = ("–" if seconds is None else f"{seconds:.1f}" for seconds in doors[name](case))
                row(size, budget, name, *cells)


if __name__ == "__main__":
    main()
