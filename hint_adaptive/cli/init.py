"""`hint-adaptive init`"""

import contextlib
import shlex
import sys
from pathlib import Path

import click

from hint_adaptive.errors import SpecError


@click.command("init", short_help="Write a commented study file for a model.")
@click.argument("model", nargs=-1, required=True)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="study.toml",
    show_default=True,
    help="The file to write. An existing one is never replaced.",
)
@click.option(
    "--parameters",
    "table",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A SALib, PEtab, PEST++, CSV or .xlsx table to take the parameters from.",
)
def command(model: tuple[str, ...], output: Path, table: Path | None) -> None:
    """Write a commented study file for MODEL, which is one of:

    \b
      model.py:simulate       a Python function or class
      model.xml, model.fmu    an SBML model or an FMU
      problem.yaml            a PEtab problem
      network.onnx            a trained model
      http://localhost:4242   a UM-Bridge server
      -- ./program --fast     a program and its arguments
    """
    from hint_adaptive.inputs.template import draft_study

    if not output.parent.is_dir():
        raise SpecError(f"the folder {output.parent} does not exist")
    with contextlib.redirect_stdout(sys.stderr):
        text = draft_study(model, output, table)
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise SpecError(
            f"cannot write {output}: {error.strerror}; choose another file with --output"
        ) from None
    click.echo(f"Wrote {output}. Review it, then run: hint-adaptive check {shlex.quote(str(output))}")
