"""What several commands take."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

import click

Order = Literal["local", "global", "share"]
"""As in `study.results`, whose imports would slow `--help` down."""

by = click.option("--by", type=click.Choice(get_args(Order)), default="local", help="The score to rank by.")
runs = click.option(
    "--runs", type=click.Path(path_type=Path), help="A table of runs made elsewhere, to start from."
)


def typed(text: str, choices: tuple[Any, ...] | None = None) -> Any:
    """The choice that is written so, or else a number, or else the text for the library to judge."""
    for choice in choices or ():
        if text == str(choice) or (isinstance(choice, bool) and text == str(choice).lower()):
            return choice
    with suppress(ValueError):
        return float(text)
    return text
