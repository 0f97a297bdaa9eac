"""`hint-adaptive check`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from hint_adaptive.report.report import Report

_UNITS = (("days", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6))
_MOST_GROUPS = 5


@click.command("check", short_help="Try a study's simulator, and estimate how long the study takes.")
@click.argument("study_file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--workers", type=click.IntRange(min=0), help="0 runs in this process. [default: every core]")
def command(study_file: Path, workers: int | None) -> None:
    """Run the pilot of STUDY_FILE alone, and report outputs, time per run, noise and failures.

    Nothing is stored.
    """
    from hint_adaptive import api, inputs
    from hint_adaptive.workers.cores import possible_workers, usable_cores

    file = inputs.read_study(study_file)
    workers = possible_workers(file.workers if workers is None else workers)
    report = api.check(file.study, file.backend, workers)
    width = usable_cores() / max(file.backend.cpus, 1) if workers is None else workers
    width = max(1, int(min(width, file.backend.concurrency or width)))
    per_run = report.evidence.seconds / report.evaluations
    budget = file.study.budget
    facts = [
        ("Parameters", [", ".join(file.study.parameters)]),
        ("Outputs", [", ".join(report.outputs)]),
        ("Time per run", [f"{_duration(per_run)}, over {report.evaluations} runs"]),
        ("Noise", _noise(report)),
        ("Failures", _failures(report)),
        ("Gaps", [f"{', '.join(g.outputs)}: {g.count} runs ({g.where})" for g in report.gap_groups]),
    ]
    if budget:
        workforce = f"{width} worker{'s' if width > 1 else ''}"
        expected = f"{_duration(per_run * budget / width)} of simulation, for {budget:,} runs on {workforce}"
        facts.append(("Expected duration", [expected]))
    for label, lines in facts:
        for i, line in enumerate("\n".join(lines).splitlines()):
            click.echo(f"{'' if i else label:<19}{''.join(filter(str.isprintable, line))}")


def _noise(report: "Report") -> list[str]:
    pilots = {output: report.document(output=output).pilot for output in report.outputs}
    lines = [
        f"{output}: standard deviation {pilot.noise:.2g}"
        for output, pilot in pilots.items()
        if pilot.stochastic
    ]
    if not lines:
        tested = any(pilot.stochastic is False for pilot in pilots.values())
        lines = ["none: repeated runs agree" if tested else "not measured"]
    return lines + list(dict.fromkeys(remark for pilot in pilots.values() for remark in pilot.remarks))


def _failures(report: "Report") -> list[str]:
    if not report.failures:
        return ["none"]
    lines = [f"{report.failures} of {report.evaluations}"]
    for group in report.failure_groups[:_MOST_GROUPS]:
        lines += [f"{group.count} × {group.message}", f"  {group.where}"]
    return lines


def _duration(seconds: float) -> str:
    unit, size = next((entry for entry in _UNITS if seconds >= entry[1]), _UNITS[-1])
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"
