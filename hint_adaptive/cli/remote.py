"""The commands that talk to a running service."""

import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hint_adaptive.cli import options
from hint_adaptive.cli.options import Order

if TYPE_CHECKING:
    from hint_adaptive.service.client import Client
    from hint_adaptive.service.documents import StudyStatus

_RECONNECT_SECONDS = 120
_output = click.option("--output", help="The output to rank. Default: the first.")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_study = click.argument("name", metavar="STUDY")


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --url and --state, and passes the command a client."""

    @functools.wraps(command)
    def run(url: str | None, state: Path | None, **arguments: Any) -> None:
        from hint_adaptive.service.client import Client

        with Client(url, state=state) as client:
            command(client, **arguments)

    by_url = click.option("--url", help="The service's address. Default: the one on this machine.")
    by_state = click.option("--state", type=Path, metavar="DIR", help="Pick the service by its state folder.")
    return by_url(by_state(run))


def _budget(text: str) -> int | None:
    if text.lower() == "none":
        return None
    try:
        return int(text)
    except ValueError:
        raise click.BadParameter(f"a budget is a whole number or 'none', not {text!r}") from None


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _line(status: "StudyStatus") -> str:
    from hint_adaptive.study.runs import time_left

    parts = [
        f"{status.name}: {status.state}",
        f"{status.evaluations}/{status.budget or '∞'} evaluations",
        f"{status.failures} failed" if status.failures else "",
        time_left(status.seconds_left),
        f"leading: {', '.join(map(' × '.join, status.leaders))}" if status.leaders else "",
        status.message,
    ]
    return "; ".join(filter(None, parts))


@click.command()
@click.argument("name")
@click.argument("model", required=False)
@click.option("--set", "keys", multiple=True, metavar="KEY=VALUE", help="A [simulator] key: JSON, or text.")
@click.option("--remote", is_flag=True, help="Paths are on the service's machine, not on this one.")
@connected
def attach(client: "Client", name: str, model: str | None, keys: tuple[str, ...], remote: bool) -> None:
    """Attach a simulator to the service.

    MODEL is a target such as model.py:simulate, or a study file. For another kind, give its keys:
    --set kind=sbml --set path=model.xml --set end_time=10 --set 'outputs=["S1"]'
    """
    from hint_adaptive.inputs import read_study

    if (not model and not keys) or not all("=" in key for key in keys):
        raise click.UsageError("give a MODEL, or its keys as --set KEY=VALUE")
    table: dict[str, Any] = {"kind": "python", "target": model} if model else {}
    if model and model.lower().endswith(".toml"):
        table = read_study(model).backend.model_dump()
    table |= {key.strip(): _value(text) for key, text in (key.split("=", 1) for key in keys)}
    click.echo(f"Attached {name} ({client.attach(name, table, remote=remote).kind})")


@click.command()
@click.argument("name")
@connected
def detach(client: "Client", name: str) -> None:
    """Detach a simulator. Its studies go on."""
    client.detach(name)
    click.echo(f"Detached {name}")


@click.command()
@click.argument("file", type=Path)
@click.option("--name", help="The study's name, instead of the file's.")
@click.option("--budget", metavar="N|none", help="Evaluations in all; 'none' runs until paused.")
@click.option("--simulator", help="An attached simulator to use, instead of the file's.")
@options.runs
@click.option(
    "--replace", is_flag=True, help="Delete a study of that name, once this one has passed its checks."
)
@click.option("--watch", "watching", is_flag=True, help="Watch it to its end.")
@connected
def submit(
    client: "Client",
    file: Path,
    name: str | None,
    budget: str | None,
    simulator: str | None,
    runs: Path | None,
    replace: bool,
    watching: bool,
) -> None:
    """Start a study on the service.

    FILE is a study file. With --simulator it may be a parameter table.
    """
    changes: dict[str, Any] = {} if budget is None else {"budget": _budget(budget)}
    changes |= {"replace": replace} | ({"runs": runs} if runs else {})
    if simulator and file.suffix.lower() != ".toml":
        status = client.create(name or file.stem, simulator, file, **changes)
    else:
        status = client.submit(file, simulator, **changes, **({"name": name} if name else {}))
    if watching:
        _watch(client, status.name, "local", None)
    else:
        click.echo(_line(status))


@click.command()
@click.argument("name", metavar="[STUDY]", required=False)
@_json
@connected
def status(client: "Client", name: str | None, as_json: bool) -> None:
    """List the service's studies and simulators."""
    if name:
        found = client.status(name)
        click.echo(found.model_dump_json(indent=2) if as_json else _line(found))
        return
    studies, simulators = client.studies(), client.simulators()
    if as_json:
        lists = {"studies": studies, "simulators": simulators}
        click.echo(json.dumps(lists, indent=2, default=lambda entry: entry.model_dump(mode="json")))
        return
    click.echo("\n".join(map(_line, studies)) or "No studies.")
    click.echo(f"Simulators: {', '.join(f'{x.name} ({x.kind})' for x in simulators) or 'none'}")


@click.command()
@_study
@options.by
@_output
@_json
@connected
def rank(client: "Client", name: str, by: Order, output: str | None, as_json: bool) -> None:
    """Print a study's current ranking."""
    from hint_adaptive.report.terminal import print_outputs

    if as_json:
        click.echo(client.rankings(name, by, output).model_dump_json(indent=2))
    else:
        print_outputs(lambda shown: client.rankings(name, by, shown), [output] if output else [])


@click.command()
@_study
@options.by
@_output
@connected
def watch(client: "Client", name: str, by: Order, output: str | None) -> None:
    """Follow a study's ranking until it stops. Ctrl-C leaves the study running."""
    _watch(client, name, by, output)


def _watch(client: "Client", name: str, by: Order, output: str | None) -> None:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    from hint_adaptive.report.terminal import summary
    from hint_adaptive.service.connection import UnreachableError
    from hint_adaptive.study.results import Rankings

    console, table, status = Console(), Group(), client.status(name)
    heard, said = time.monotonic(), None
    with Live(console=console, auto_refresh=False, transient=True) as live:
        while status.state == "running":
            try:
                for event in client.events(name, by, output):
                    heard = time.monotonic()
                    if isinstance(event, Rankings):
                        table = summary(event)
                    elif (status := event).state != "running":
                        break
                    if console.is_terminal:
                        live.update(Group(Text(_line(status)), table), refresh=True)
                    elif (status.leaders, status.message) != said:
                        said = status.leaders, status.message
                        click.echo(_line(status))
            except UnreachableError:
                # The service may be restarting.
                if time.monotonic() > heard + _RECONNECT_SECONDS:
                    raise
            time.sleep(status.state == "running")
    if status.state == "failed":
        raise click.ClickException(_line(status))
    console.print(summary(client.rankings(name, by, output)))
    click.echo(_line(status))


@click.command()
@_study
@connected
def pause(client: "Client", name: str) -> None:
    """Pause a study."""
    click.echo(_line(client.pause(name)))


@click.command()
@_study
@connected
def resume(client: "Client", name: str) -> None:
    """Resume a paused study, or retry a failed one."""
    click.echo(_line(client.resume(name)))


@click.command()
@_study
@click.argument("evaluations", metavar="N|none")
@connected
def budget(client: "Client", name: str, evaluations: str) -> None:
    """Change a study's budget; 'none' runs until paused."""
    click.echo(_line(client.set_budget(name, _budget(evaluations))))


@click.command()
@_study
@click.argument("seconds", metavar="SECONDS|none")
@connected
def timeout(client: "Client", name: str, seconds: str) -> None:
    """Change a study's time limit for one run, also for those under way."""
    limit = None if seconds.lower() == "none" else click.FLOAT(seconds)
    click.echo(_line(client.set_timeout(name, limit)))


@click.command()
@_study
@click.option("--pair", nargs=2, metavar="A B", help="Two parameters.")
@click.option("--box", nargs=3, multiple=True, metavar="NAME LOW HIGH", help="A range, in your units.")
@connected
def focus(
    client: "Client", name: str, pair: tuple[str, str] | None, box: tuple[tuple[str, str, str], ...]
) -> None:
    """Point a study's next evaluations at a pair or a box."""
    choices = {key: parameter.choices for key, parameter in client.status(name).parameters.items()}
    bounds = {
        key: (options.typed(low, choices.get(key)), options.typed(high, choices.get(key)))
        for key, low, high in box
    }
    click.echo(_line(client.focus(name, pair, bounds)))


@click.command()
@_study
@click.argument("file", type=Path)
@connected
def export(client: "Client", name: str, file: Path) -> None:
    """Save a study's store, or its evaluations as FILE.csv."""
    client.export(name, file)
    click.echo(f"Saved {file}")


@click.command()
@_study
@click.confirmation_option(prompt="Delete the study and all its evaluations for good?")
@connected
def delete(client: "Client", name: str) -> None:
    """Delete a study and its evaluations."""
    client.delete(name)
    click.echo(f"Deleted {name}")


@click.command()
@click.option("--read-only", is_flag=True, help="A link to share, which can change nothing.")
@connected
def link(client: "Client", read_only: bool) -> None:
    """Print a link that signs in to the service's page."""
    from hint_adaptive.service.client import Client
    from hint_adaptive.service.connection import sign_in_link

    token = client.token
    if read_only and not (token := client.folder.stored_token("reader") if client.folder else ""):
        raise click.ClickException("the read-only token is not stored on this machine")
    with Client(client.url, token) as checked:
        checked.info()
    click.echo(sign_in_link(client.url, token))
