"""`hint-adaptive explain`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from hint_adaptive.cli.options import typed


@click.command("explain")
@click.argument("store", metavar="PATH", type=click.Path(path_type=Path))
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.option(
    "--study",
    "study_file",
    metavar="STUDY.toml",
    type=click.Path(path_type=Path),
    help="The study file, whose simulator then makes new runs. Default: no new runs.",
)
@click.option("--budget", type=int, help="The most new evaluations, with --study. Default: 400.")
@click.option("--workers", type=int, help="Ray actors; 0 runs without Ray. Default: the study file's.")
@click.option("--output", help="The output to explain. Default: the first.")
@click.option(
    "--region",
    default="A",
    metavar="LETTER",
    help="Which region, by its letter on the map. Default: A, the strongest.",
)
@click.option(
    "--baseline", multiple=True, metavar="NAME=VALUE", help="Where attributions start. Default: mid-range."
)
@click.option("--target", metavar="max|min|VALUE", help="What the prototype input aims at. Default: max.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole explanation as JSON.")
def command(
    store: Path,
    first: str,
    second: str,
    study_file: Path | None,
    budget: int | None,
    baseline: tuple[str, ...],
    target: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Explain how the parameters A and B interact in a stored study."""
    from hint_adaptive import api, inputs
    from hint_adaptive.store import journal

    if budget and not study_file:
        raise click.UsageError("--budget is for new runs, which need --study STUDY.toml")
    if study_file and study_file.suffix.lower() != ".toml":
        raise click.UsageError(f"--study takes a .toml study file, not {study_file}")
    store = inputs.store_of(store)
    with journal.read(store) as (study, _):
        choices = {name: parameter.choices for name, parameter in study.parameters.items()}
    start = {}
    for entry in baseline:
        name, equals, value = map(str.strip, entry.rpartition("="))
        if not equals or name in start:
            raise click.UsageError(f"--baseline takes NAME=VALUE, once for each name, not {entry!r}")
        start[name] = typed(value, choices.get(name))
    settings |= {"baseline": start, "target": typed(target) if target else None}
    settings |= {} if budget is None else {"budget": budget}
    with redirect_stdout(sys.stderr):  # Ray announces a dead worker on standard output.
        explanation = api.explain(store, first, second, model=study_file, **settings)
    click.echo(explanation.model_dump_json(indent=2) if as_json else explanation.text)
