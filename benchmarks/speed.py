"""Our own time and memory, beside python-adaptive: python -m benchmarks.speed [planning] [doors]"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hint_adaptive as ha
from benchmarks import problems
from benchmarks.accuracy import header, row

_OPEN = """
import sys, hint_adaptive as ha
ha.load(sys.argv[1]).ranking()
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def own_seconds(problem, budget, seed, **settings):
    """The study's wall time outside its simulator."""
    seconds, report = timed(lambda: problem.explore(budget, seed, **settings))
    return seconds - report.evidence.seconds, report


def planning(folder):
    import adaptive

    problem = problems.bumps(5, 1000)
    learner = adaptive.LearnerND(lambda x: problem.function(np.array([x]))[0], [(0, 1)] * 5)
    peer = timed(lambda: adaptive.runner.simple(learner, npoints_goal=400))[0] / 400
    problems.hooker().explore(300, 0)
    header(
        "Planner, on Gaussian bumps with m = 5",
        "Own time",
        "For each evaluation",
        "LearnerND's, as a multiple",
    )
    row("LearnerND, 400 points", f"{400 * peer:.1f} s", f"{peer * 1e6:,.0f} µs", "1")
    for seed, budget in enumerate((1000, 10_000, 100_000, 1_000_000)):
        seconds = own_seconds(problem, budget, seed, store=folder / f"{budget}.hint")[0]
        row(
            f"Ours, {budget:,}",
            f"{seconds:.1f} s",
            f"{seconds / budget * 1e6:,.0f} µs",
            f"{peer * budget / seconds:.0f}",
        )
    header("Model", "Own time for 1,000 evaluations")
    for name in ("kink", "onset", "all pairs"):
        row(name, f"{own_seconds(problems.Problem(*problems.RIDGES[name], None), 1000, 1000)[0]:.1f} s")
    evidence = problems.gaussians(100, 1000, 1000).explore(5051, 0, step=0.01).evidence
    scores = min(timed(lambda: ha.Report(evidence).analysis().order("global"))[0] for _ in range(5))
    entries = min(timed(lambda: ha.Report(evidence).ranking())[0] for _ in range(5))
    print(
        f"\nOne Gaussians(100, 1000) stencil: ranked in {scores * 1e3:.0f} ms; with all entries {entries * 1e3:.0f} ms"
    )
    command = [sys.executable, "-m", "hint_adaptive", "--help"]
    print(f"--help: {min(timed(lambda: subprocess.check_output(command))[0] for _ in range(5)):.2f} s")


def doors(folder):
    """Each column from `Open` on is a new process, imports included."""
    header(
        "Parameters",
        "Evaluations",
        "Explore",
        "Resume",
        "Open and rank",
        "Its memory",
        "`explain`",
        "`report --html`",
    )
    for size, budget in [
        (2, 1000),
        (10, 1000),
        (30, 10_000),
        (100, 10_000),
        (2, 10**6),
        (10, 10**6),
        (100, 10**6),
    ]:
        problem, store = problems.bumps(size, 1001), folder / f"{size}-{budget}.hint"
        exploring, report = own_seconds(problem, budget, 0, store=store)
        resuming = timed(lambda: problem.explore(budget, 0, store=store))[0]  # noqa: B023
        opening, peak = timed(lambda: subprocess.check_output([sys.executable, "-c", _OPEN, store]))  # noqa: B023
        commands = (
            ["explain", store, *report.ranking()[0].pair],
            ["report", store, "--html", folder / "r.html"],
        )
        seconds = [
            timed(
                lambda c=c: subprocess.run(
                    [sys.executable, "-m", "hint_adaptive", *c], capture_output=True, check=True
                )
            )[0]
            for c in commands
        ]
        cells = [f"{s:.1f} s" for s in (exploring, resuming, opening, *seconds)]
        row(size, budget, *cells[:3], f"{int(peak) / 1024:.0f} MB", *cells[3:])
        store.unlink()


def main():
    tables = {table.__name__: table for table in (planning, doors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().tables:
            tables[name](Path(folder))


if __name__ == "__main__":
    main()
