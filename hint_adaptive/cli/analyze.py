"""`hint-adaptive analyze`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from hint_adaptive.cli import options

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command("analyze")
@click.argument("runs", metavar="RUNS.csv", type=_FILE)
@click.option(
    "--parameters",
    metavar="TABLE",
    type=_FILE,
    help="A parameter table or a study file. Default: every column but the outputs, over its range.",
)
@click.option("--output", "outputs", multiple=True, help="A column of results; may be repeated.")
@click.option(
    "--missing", type=float, multiple=True, help="A value that stands for no result; may be repeated."
)
@options.by
@click.option("--html", type=_FILE, help="Also write the ranking and the maps as one self-contained page.")
@click.option("--json", "as_json", is_flag=True, help="Print only the rankings document of the first output.")
def command(
    runs: Path,
    parameters: Path | None,
    outputs: tuple[str, ...],
    missing: tuple[float, ...],
    by: options.Order,
    html: Path | None,
    as_json: bool,
) -> None:
    """Rank the pairs from a table of runs alone.

    RUNS.csv, or a workbook, has a row for each run and a column for each parameter and each output.
    """
    from hint_adaptive import api, inputs
    from hint_adaptive.report import terminal

    if html and html.resolve() in {path.resolve() for path in (runs, parameters) if path}:
        raise click.UsageError("the tables and the page to write need different paths")
    settings: dict[str, Any] = {"parameters": parameters}
    if parameters and parameters.suffix.lower() == ".toml":
        study = inputs.read_study(parameters).study
        kept = ("parameters", "constraints", "groups", "missing", "prior", "threshold", "seed")
        settings = {key: getattr(study, key) for key in kept}
    if missing:
        settings["missing"] = missing
    report = api.analyze(runs, outputs=outputs, **settings)
    if as_json:
        click.echo(report.document(by).model_dump_json(indent=2))
    else:
        terminal.print_outputs(partial(report.document, by), report.outputs if outputs else ())
    if html:
        report.save_html(html)
        click.echo(f"Wrote {html}", err=True)
