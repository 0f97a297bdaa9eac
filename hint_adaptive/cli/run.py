"""`hint-adaptive run`"""

import signal
import sys
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import click

from hint_adaptive.cli import options
from hint_adaptive.system.signals import sigterm_as_ctrl_c


@click.command("run")
@click.argument("study_file", metavar="STUDY.toml", type=click.Path(path_type=Path))
@click.option(
    "--store", type=click.Path(path_type=Path), help="Where to keep it. Default: beside the study file."
)
@click.option("--budget", type=int, help="Evaluations in all, instead of the file's.")
@click.option("--workers", type=int, help="Ray actors; 0 runs without Ray. Default: every core.")
@options.runs
@options.by
@click.option("--output", help="The output to show. Default: the first few, or with --json the first.")
@click.option("--json", "as_json", is_flag=True, help="Print only the rankings document.")
def command(
    study_file: Path,
    store: Path | None,
    budget: int | None,
    workers: int | None,
    runs: Path | None,
    by: options.Order,
    output: str | None,
    as_json: bool,
) -> None:
    """Explore a study. Run it again to resume or extend it."""
    from hint_adaptive import api, inputs
    from hint_adaptive.report import terminal

    read = inputs.read_study(study_file)
    study = read.study if budget is None else read.study.changed(budget=budget)
    store = store or read.store
    finished = False
    # It may come while the workers start or the ranking is worked out, and then there is nothing to show.
    with sigterm_as_ctrl_c() as caught, suppress(KeyboardInterrupt):
        with redirect_stdout(sys.stderr):  # Ray announces a dead worker on standard output.
            workers = read.workers if workers is None else workers
            report, ended = api.run(study, read.backend, workers, store, read.progress, runs or read.runs)
        if as_json:
            click.echo(report.document(by, output).model_dump_json(indent=2))
        else:
            terminal.print_outputs(partial(report.document, by), [output] if output else [])
        click.echo(f"Stored in {store}", err=as_json)
        finished = ended
    if not finished:
        click.echo("Interrupted; the same command resumes.", err=True)
        raise SystemExit(128 + (caught or [signal.SIGINT])[0])
