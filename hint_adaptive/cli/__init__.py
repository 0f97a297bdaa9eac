"""The command line. Each command is loaded by name, and imports what it needs only when it runs."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from hint_adaptive.errors import HintError

_COMMANDS = {
    "init": "init:command",
    "check": "check:command",
    "run": "run:command",
    "ask": "asking:ask",
    "tell": "asking:tell",
    "analyze": "analyze:command",
    "report": "report:command",
    "explain": "explain:command",
    "serve": "serve:command",
}
_REMOTE = "attach detach submit status watch rank pause resume budget timeout focus export delete link"
_COMMANDS |= {name: f"remote:{name}" for name in _REMOTE.split()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Windows writes to a file or a pipe in a code page, which lacks most symbols.
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
        try:
            return super().invoke(ctx)
        except HintError as error:
            raise click.ClickException(str(error)) from None


@click.group("hint-adaptive", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hint-adaptive")
def main() -> None:
    """Finds where a simulator's parameters interact, in few evaluations."""
