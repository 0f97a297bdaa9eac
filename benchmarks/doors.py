"""CPU seconds for every feature through the library, the command line and HTTP.

python -m benchmarks.doors [CASE:PARAMETERSxEVALUATIONS ...] [--doors ...] [--features ...] [--seed N]

plain     A function with main effects in every parameter, and wavy bumps on one pair and one triple
spaces    The same, with distributions, constraints and groups
campaign  The same, asked and told in ten batches
table     The same, from a CSV file alone, which the service does not analyse
earlier   The same, from a CSV file of that many runs and a tenth as many new ones
onnx      A random network, in which every pair interacts
petab     The first parameters of the problem that --petab names

Each door explores and ranks a study of its own without Ray, the simulator's time included. The library and the
service then start a new process, which takes the other features from left to right. So `Rank` pays for opening
the store, and `Shares`, a main effect, for fitting the output again. Every command pays for both, and for
starting Python. `Map` is the leading pair's as a picture. `Explain` makes no new runs, `Export` is all
evaluations as CSV, `Report` is the HTML file, and `Resume` adds a hundredth to the budget and ranks again.
"""

import argparse
import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil

import hint_adaptive as ha

FEATURES = ("Rank", "Shares", "Map", "Explain", "Export", "Report", "Resume")
KINDS = ("plain", "spaces", "campaign", "table", "earlier", "onnx")
_LARGE = dict.fromkeys(KINDS, "30x5000") | {"plain": "30x10000"}
CASES = (*(f"{kind}:{size}" for kind in KINDS for size in ("4x300", _LARGE[kind])), "petab:4x300")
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
_BATCHES = 10


@dataclass
class Case:
    kind: str
    folder: Path
    budget: int
    simulator: dict
    parameters: dict
    settings: dict = field(default_factory=dict)

    @property
    def extended(self):
        return self.budget + max(self.budget // 100, 1)

    @property
    def batch(self):
        return -(-self.budget // _BATCHES)

    def simulate(self, points):
        """`points` are dicts of the parameters."""
        model = runpy.run_path(self.folder / "model.py")["f"]
        return model(**{name: [point[name] for point in points] for name in self.parameters}).tolist()


def prepared(kind, folder, size, budget, seed, problem):
    import numpy as np

    (folder / "model.py").write_text(MODEL.format(size=size, seed=seed))
    names, rng = [f"x{k}" for k in range(size)], np.random.default_rng(seed)
    simulator = {"kind": "python", "target": f"{folder / 'model.py'}:f", "vectorized": True}
    case = Case(kind, folder, budget, simulator, {name: [0, 1] for name in names})
    if kind == "spaces":
        case.parameters |= {name: {"distribution": "beta", "a": 2, "b": 3} for name in names[::2]}
        case.settings = {
            "constraints": [f"{names[k]} + {names[k + 1]} <= 1.3" for k in range(0, size - 1, 6)],
            "groups": {f"g{k}": names[k : k + 2] for k in range(0, size, 2)},
        }
    elif kind == "campaign":
        case.simulator = {"kind": "external"}
    elif kind in ("table", "earlier"):
        points = rng.random((budget, size))
        values = case.simulate([dict(zip(names, point, strict=True)) for point in points])
        table, headings = folder / "earlier.csv", ",".join([*names, "y"])
        np.savetxt(table, np.c_[points, values], delimiter=",", header=headings, comments="")
        case.settings, case.budget = {"runs": str(table)}, budget // 10
    elif kind == "onnx":
        case.simulator = {"kind": "onnx", "path": str(_network(folder / "network.onnx", size, rng))}
    elif kind == "petab":
        _command(folder, "init", problem.resolve())
        drafted = tomllib.loads((folder / "study.toml").read_text())
        case.simulator = drafted["simulator"] | {"path": str(problem.resolve())}
        case.parameters = dict(list(drafted["parameters"].items())[:size])
    return case


def _network(path, size, rng):
    import onnx
    from onnx import helper, numpy_helper

    shapes = {"lower": (size, 64), "middle": (64, 64), "upper": (64, 1)}
    weights = {name: rng.normal(0, 2 / shape[0] ** 0.5, shape).astype("f4") for name, shape in shapes.items()}
    nodes = [
        helper.make_node("MatMul", ["x", "lower"], ["first"]),
        helper.make_node("Tanh", ["first"], ["second"]),
        helper.make_node("MatMul", ["second", "middle"], ["third"]),
        helper.make_node("Tanh", ["third"], ["fourth"]),
        helper.make_node("MatMul", ["fourth", "upper"], ["y"]),
    ]
    x, y = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["runs", width])]
        for name, width in (("x", size), ("y", 1))
    )
    graph = helper.make_graph(
        nodes, "network", x, y, [numpy_helper.from_array(w, k) for k, w in weights.items()]
    )
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def _spent():
    """The CPU seconds of this process and of all that it has started, running or ended."""
    total, own = 0.0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def timed(steps, wanted):
    seconds = {}
    for name, step in steps.items():
        if name in wanted:
            start = _spent()
            step()
            seconds[name] = _spent() - start
    return seconds


def _explore(case, budget):
    settings = {"budget": budget, "store": case.folder / "library.hint"} | case.settings
    if case.kind == "table":
        report = ha.analyze(case.settings["runs"], case.parameters)
    elif case.kind == "campaign":
        with ha.Campaign(case.parameters, **settings) as campaign:
            while runs := campaign.ask(case.batch):
                for run, value in zip(runs, case.simulate([run.parameters for run in runs]), strict=True):
                    campaign.tell(run.id, value)
            report = campaign.report()
    else:
        report = ha.explore(case.simulator, case.parameters, workers=0, progress=False, **settings)
    report.ranking()


def _use(case, features):
    def rank():
        nonlocal report, pair
        report = ha.load(case.folder / "library.hint")
        pair = report.ranking()[0].pair

    report, pair = None, ()
    steps = {
        "Rank": rank,
        "Shares": lambda: report.main_effect(pair[0]),
        "Map": lambda: report.plot_map(*pair).savefig(case.folder / "map.png"),
        "Explain": lambda: ha.explain(report, *pair),
        "Export": lambda: report.save_evaluations(case.folder / "runs.csv"),
        "Report": lambda: report.save_html(case.folder / "report.html", progress=False),
        "Resume": lambda: _explore(case, case.extended),
    }
    return timed(steps, ("Rank", *features))


def library(case, features):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        seconds = fresh.submit(timed, {"Explore": partial(_explore, case, case.budget)}, ["Explore"]).result()
        return seconds if case.kind == "table" else seconds | fresh.submit(_use, case, features).result()


def _command(folder, *arguments):
    words = [sys.executable, "-m", "hint_adaptive", *map(str, arguments)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def _toml(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{json.dumps(key)} = {_toml(each)}' for key, each in value.items())}}}"
    return json.dumps(value)


def cli(case, features):
    import pandas as pd

    def explore(budget):
        if case.kind == "table":
            command("analyze", case.settings["runs"], "--parameters", "cli.toml")
        elif case.kind == "campaign":
            for _ in range(_BATCHES if budget == case.budget else 1):
                command("ask", "cli.toml", "-n", case.batch, "-o", "asked.csv", "--budget", budget)
                asked = pd.read_csv(case.folder / "asked.csv")
                asked.assign(y=case.simulate(asked.to_dict("records"))).to_csv(told, index=False)
                command("tell", "cli.toml", told)
            command("report", "cli.hint")
        else:
            command("run", "cli.toml", "--budget", budget)

    command, told = partial(_command, case.folder), case.folder / "told.csv"
    keys = {"workers": 0, "progress": False, "simulator": case.simulator, "parameters": case.parameters}
    lines = (f"{key} = {_toml(value)}\n" for key, value in (keys | case.settings).items())
    (case.folder / "cli.toml").write_text("".join(lines))
    seconds = timed({"Explore": lambda: explore(case.budget)}, ["Explore"])
    if case.kind == "table":
        return seconds
    pair = json.loads(command("report", "cli.hint", "--json"))["interactions"][0]["pair"]
    steps = {
        "Rank": lambda: command("report", "cli.hint"),
        "Explain": lambda: command("explain", "cli.hint", *pair),
        "Export": lambda: command("report", "cli.hint", "--evaluations-csv", "runs.csv"),
        "Report": lambda: command("report", "cli.hint", "--html", "report.html"),
        "Resume": lambda: explore(case.extended),
    }
    return seconds | timed(steps, features)


def http(case, features):
    from tests.service.server import Server

    def finish(_):
        while case.kind == "campaign" and (runs := server.client.ask("s", case.batch)):
            values = case.simulate([run.parameters for run in runs])
            results = [{"id": run.id, "outputs": value} for run, value in zip(runs, values, strict=True)]
            server.http.post("/v1/studies/s/tell", json={"results": results}).raise_for_status()
        # `wait` asks ten times a second, which on a busy machine would be much of what is measured.
        while (state := server.client.status("s").state) == "running":
            time.sleep(0.5)
        assert state == "finished"

    def explore():
        server.client.attach("model", case.simulator)
        finish(server.client.create("s", "model", case.parameters, budget=case.budget, **case.settings))

    def download(route, **query):
        server.http.get(f"/v1/studies/s/{route}", params=query, timeout=None).raise_for_status()

    if case.kind == "table":
        return {}
    with Server(case.folder) as server:
        seconds = timed({"Explore": explore}, ["Explore"])
        first, second = server.client.rankings("s", limit=1).interactions[0].pair
    steps = {
        "Rank": lambda: download("rankings"),
        "Shares": lambda: server.client.main_effect("s", first),
        "Map": lambda: download("figure", kind="map", first=first, second=second),
        "Explain": lambda: server.client.explain("s", first, second),
        "Export": lambda: server.client.export("s", case.folder / "runs.csv"),
        "Report": lambda: download("report.html"),
        "Resume": lambda: finish(server.client.set_budget("s", case.extended)),
    }
    with Server(case.folder) as server:
        return seconds | timed(steps, features)


def main():
    # Not at the top, where the library's new processes would get its imports for free.
    from benchmarks.accuracy import header, row

    doors = {door.__name__: door for door in (library, cli, http)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--doors", nargs="+", choices=doors, default=doors)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument(
        "--petab", type=Path, default=Path(__file__).parents[1] / "examples/petab/problem.yaml"
    )
    parser.add_argument("--seed", type=int, default=1000)
    given = parser.parse_args()
    columns = ("Explore", *given.features)
    header("Case", "Parameters", "Evaluations", "Door", *columns)
    for kind, sizes in (text.split(":") for text in given.cases):
        if kind not in (*KINDS, "petab"):
            parser.error(f"there is no case {kind!r}")
        size, budget = map(int, sizes.split("x"))
        for name in given.doors:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["XDG_CACHE_HOME"] = folder
                case = prepared(kind, Path(folder), size, budget, given.seed, given.petab)
                if seconds := doors[name](case, given.features):
                    cells = (f"{seconds[each]:.1f}" if each in seconds else "–" for each in columns)
                    row(kind, len(case.parameters), f"{budget:,}", name, *cells)


if __name__ == "__main__":
    main()
