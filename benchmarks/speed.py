"""Our own time and memory, beside python-adaptive: python -m benchmarks.speed"""

import os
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
    """The study's wall time outside its simulator. With a store, that includes its ranking."""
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
    scores = min(timed(lambda: ha.Report(evidence).analysis().order("local"))[0] for _ in range(5))
    entries = min(timed(lambda: ha.Report(evidence).ranking())[0] for _ in range(5))
    print(
        f"\nOne Gaussians(100, 1000) stencil: ranked in {scores * 1e3:.0f} ms; with all entries {entries * 1e3:.0f} ms"
    )
    command = [sys.executable, "-m", "hint_adaptive", "--help"]
    print(f"--help: {min(timed(lambda: subprocess.check_output(command))[0] for _ in range(5)):.2f} s")
    problems.bumps(10, 1001).explore(1_000_000, 0, store=(store := folder / "large.hint"))
    seconds, peak = timed(lambda: subprocess.check_output([sys.executable, "-c", _OPEN, store]))
    print(
        f"Reopening and ranking a million evaluations of ten parameters: {seconds:.1f} s, {int(peak) // 1024} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        planning(Path(scratch))
