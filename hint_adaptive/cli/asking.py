"""`hint-adaptive ask` and `tell`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hint_adaptive.errors import SpecError

if TYPE_CHECKING:
    from hint_adaptive.controller import AskingController
    from hint_adaptive.inputs import StudyFile
    from hint_adaptive.study.runs import Run
    from hint_adaptive.study.spec import Study

_study_file = click.argument("study_file", metavar="STUDY.toml", type=click.Path(path_type=Path))
_store = click.option(
    "--store", type=click.Path(path_type=Path), help="Where it is kept. Default: beside the study file."
)


@click.command()
@_study_file
@click.option("-n", "count", type=click.IntRange(min=1), default=1, show_default=True, help="How many runs.")
@click.option(
    "-o", "--out", type=click.Path(path_type=Path, dir_okay=False), help="Default: standard output."
)
@click.option("--pending", is_flag=True, help="Write the runs that have not been told, and no new ones.")
@click.option("--budget", type=int, help="Evaluations in all, instead of the file's.")
@_store
def ask(
    study_file: Path, count: int, out: Path | None, pending: bool, budget: int | None, store: Path | None
) -> None:
    """Hand out runs to make elsewhere, as CSV."""
    from hint_adaptive import inputs
    from hint_adaptive.campaign import Campaign

    read = inputs.read_study(study_file)
    store = store or read.store
    if out and out.resolve() in (study_file.resolve(), store.resolve()):
        raise click.UsageError("the study, its store and the file to write need different paths")
    settings = _settings(read) | ({} if budget is None else {"budget": budget})
    if pending and budget is None:
        del settings["budget"]  # Looking must not undo an earlier --budget.
    with Campaign(store=store, runs=read.runs, **settings) as campaign, campaign.turn() as controller:
        if out:
            _refuse_to_overwrite(out, controller)
        if pending:
            _write(runs := controller.pending(), controller.study, out)
        else:
            runs = controller.ask(count, lambda runs: _write(runs, controller.study, out))
        click.echo(f"Wrote {len(runs)} runs{f' to {out}' if out else ''}. {_standing(controller)}", err=True)


@click.command()
@_study_file
@click.argument("files", metavar="RESULTS.csv...", nargs=-1, required=True, type=click.Path(path_type=Path))
@_store
def tell(study_file: Path, files: tuple[Path, ...], store: Path | None) -> None:
    """Store the results of runs that were asked for.

    A file has the column id, and one for each output. A row with nan, or with a cause under the heading
    failure, has failed. One that is blank is left for later.
    """
    from hint_adaptive import inputs
    from hint_adaptive.campaign import Campaign
    from hint_adaptive.inputs.results import ResultTable, read_results

    read = inputs.read_study(study_file)
    store = store or read.store
    if not store.exists():
        raise SpecError(f"there is no store at {store}, so no run has been handed out; `ask` comes first")
    tables = []
    for file in files:
        try:
            tables.append(read_results(file, read.study.parameters))
        except SpecError as error:
            tables.append(ResultTable(faults=[str(error)]))
    settings = _settings(read)
    del settings["budget"]  # `ask` may have been given another.
    with Campaign(store=store, **settings) as campaign, campaign.turn() as controller:
        receipt = controller.tell(each for table in tables for each in table.told)
        parts = [f"Stored {receipt.stored} results."]
        if receipt.repeated:
            parts.append(f"{receipt.repeated} had been told before.")
        if blank := sum(table.blank for table in tables):
            parts.append(f"{blank} rows have no result yet; write nan for a run that failed.")
        if unread := dict.fromkeys(heading for table in tables for heading in table.unread):
            parts.append(f"These columns hold text, and were not read: {', '.join(unread)}.")
        click.echo(" ".join([*parts, _standing(controller)]))
    receipt.refused.extend(fault for table in tables for fault in table.faults)
    if receipt.refused:
        raise SpecError(receipt.refusal())


def _settings(read: "StudyFile") -> dict[str, Any]:
    if read.backend.reference is not None:
        raise SpecError(
            "a study with a reference model cannot be asked and told; tell the departures instead"
        )
    return dict(read.study)


def _standing(controller: "AskingController") -> str:
    if controller.finished:
        return f"The study is finished, with {controller.evaluations} evaluations; `report` shows it."
    budget = controller.study.budget or "∞"
    return f"{controller.evaluations}/{budget} evaluations are told, and {controller.untold} are out."


def _write(runs: "list[Run]", study: "Study", out: Path | None) -> None:
    import numpy as np

    from hint_adaptive.inputs.results import id_heading
    from hint_adaptive.report.exports import as_csv
    from hint_adaptive.system.files import write_text

    columns: dict[str, list[Any]] = {id_heading(study.parameters): [run.id for run in runs]}
    columns |= {name: [run.parameters[name] for run in runs] for name in study.parameters}
    columns["seed"] = [run.seed for run in runs]
    # Shell tools would take a carriage return for part of the last cell.
    pieces = (
        text.replace("\r\n", "\n") for text in as_csv([{k: np.array(x, object) for k, x in columns.items()}])
    )
    if out:
        write_text(out, pieces)
    else:
        click.echo("".join(pieces), nl=False)


def _refuse_to_overwrite(out: Path, controller: "AskingController") -> None:
    """People write their results into the file that they were given."""
    from hint_adaptive.inputs.results import read_results

    if not out.is_file() or not out.stat().st_size:
        return
    try:
        told = read_results(out, controller.study.parameters).told
    except SpecError:
        raise SpecError(f"{out} exists, and is no file of this study's runs; give another path") from None
    if {each.run for each in told} & {run.id for run in controller.pending()}:
        raise SpecError(f"{out} holds results that have not been told; tell them first, or give another path")
