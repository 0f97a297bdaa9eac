"""`hint-adaptive report`"""

from functools import partial
from pathlib import Path

import click

from hint_adaptive.cli import options

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command("report")
@click.argument("path", metavar="PATH", type=click.Path(path_type=Path))
@click.option("--html", type=_FILE, help="Write the ranking and the maps as one self-contained page.")
@click.option("--rankings-csv", type=_FILE, help="Write a row for each pair.")
@click.option("--evaluations-csv", type=_FILE, help="Write a row for each evaluation.")
@options.by
@click.option("--output", "outputs", multiple=True, help="An output to show; may be repeated.")
@click.option("--pairs", type=click.IntRange(min=0), help="How many pairs' maps the page holds.")
def command(
    path: Path,
    html: Path | None,
    rankings_csv: Path | None,
    evaluations_csv: Path | None,
    by: options.Order,
    outputs: tuple[str, ...],
    pairs: int | None,
) -> None:
    """Show a stored study, or write it as HTML or CSV.

    PATH is a store, or the study file that was run.
    """
    from rich.console import Console

    from hint_adaptive import api, inputs
    from hint_adaptive.report import exports, terminal
    from hint_adaptive.system import files

    store = inputs.store_of(path)
    targets = [target for target in (html, rankings_csv, evaluations_csv) if target]
    if len({target.resolve() for target in targets} - {path.resolve(), store.resolve()}) < len(targets):
        raise click.UsageError("the study and each file to write need different paths")
    report = api.load(store)
    for name in outputs:
        report.output_name(name)
    if html:
        with Console(stderr=True).status("Drawing the maps"):
            report.save_html(html, outputs, pairs)
    if rankings_csv:
        documents = [report.document(by, name) for name in outputs or (None,)]
        tables = (part for document in documents for part in exports.ranking_table(document))
        files.write_text(rankings_csv, exports.as_csv(tables))
    if evaluations_csv:
        report.save_evaluations(evaluations_csv)
    for target in targets:
        click.echo(f"Wrote {target}", err=True)
    if not targets:
        terminal.print_outputs(partial(report.document, by), outputs)
