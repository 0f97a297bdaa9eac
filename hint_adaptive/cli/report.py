"""`hint-adaptive report`"""

from functools import partial
from pathlib import Path

import click

from hint_adaptive.cli import options

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command("report")
@click.argument("path", metavar="PATH", type=click.Path(path_type=Path))
@click.option("--html", type=_FILE, help="Write the ranking and the maps as one self-contained page.")
@click.option("--rankings-csv", type=_FILE, help="Write a row for each pair, of every output.")
@click.option("--sensitivity-csv", type=_FILE, help="Write a row for each parameter, of every output.")
@click.option("--evaluations-csv", type=_FILE, help="Write a row for each evaluation.")
@options.by
@click.option("--output", "outputs", multiple=True, help="An output to show; may be repeated.")
@click.option("--pairs", type=click.IntRange(min=0), help="How many pairs' maps the page holds.")
@click.option(
    "--detailed", type=click.IntRange(min=0), help="How many pairs get every picture, beside the map."
)
@click.option("--methods", is_flag=True, help="Print a methods paragraph for a paper.")
@click.option("--json", "as_json", is_flag=True, help="Print only the rankings document, of one output.")
def command(
    path: Path,
    html: Path | None,
    rankings_csv: Path | None,
    sensitivity_csv: Path | None,
    evaluations_csv: Path | None,
    by: options.Order,
    outputs: tuple[str, ...],
    pairs: int | None,
    detailed: int | None,
    methods: bool,
    as_json: bool,
) -> None:
    """Show a stored study, or write it as HTML or CSV.

    PATH is a store, or the study file that was run.
    """
    from hint_adaptive import inputs, loading
    from hint_adaptive.report import exports, terminal
    from hint_adaptive.system import files

    store = inputs.store_of(path)
    targets = [target for target in (html, rankings_csv, sensitivity_csv, evaluations_csv) if target]
    if len({target.resolve() for target in targets} - {path.resolve(), store.resolve()}) < len(targets):
        raise click.UsageError("the study and each file to write need different paths")
    if as_json and (methods or len(outputs) > 1):
        raise click.UsageError("--json prints one output's document, and nothing else")
    report = loading.load(store)
    for name in outputs:
        report.output_name(name)
    if html:
        report.save_html(html, outputs, pairs, detailed)
    for file, table in ((rankings_csv, exports.ranking_table), (sensitivity_csv, exports.sensitivity_table)):
        if file:
            documents = [report.document(by, name) for name in outputs or report.outputs or (None,)]
            files.write_text(file, exports.as_csv(part for each in documents for part in table(each)))
    if evaluations_csv:
        report.save_evaluations(evaluations_csv)
    for target in targets:
        click.echo(f"Wrote {target}", err=True)
    if as_json:
        click.echo(report.document(by, *outputs).model_dump_json(indent=2))
    elif methods:
        click.echo("\n\n".join(report.methods(name) for name in outputs or (None,)))
    elif not targets:
        terminal.print_outputs(partial(report.document, by), outputs)
