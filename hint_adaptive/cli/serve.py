"""`hint-adaptive serve`"""

from pathlib import Path

import click

from hint_adaptive.system.unix import IS_UNIX


@click.command("serve")
@click.option(
    "--state",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where simulators, studies and tokens are kept. Default: ~/.local/state/hint-adaptive/state.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8642, show_default=True, help="0: any free one."
)
@click.option("--workers", type=int, help="Ray actors; 0 is one process without Ray. Default: every core.")
@click.option("--ray-address", metavar="ADDRESS", help="A Ray cluster to use, instead of a private Ray.")
def command(state: Path | None, host: str, port: int, workers: int | None, ray_address: str | None) -> None:
    """Run the service. The same command carries on after a stop or a crash."""
    if not IS_UNIX:
        raise click.ClickException("the service needs Linux or macOS; on Windows, use WSL")
    from hint_adaptive.service.server import serve

    raise SystemExit(serve(state, host, port, workers, ray_address))
