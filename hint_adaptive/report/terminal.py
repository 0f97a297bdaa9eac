"""A study as text: its finding and its table, and the bar that is shown while a report is written."""

import io
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from hint_adaptive.report import formatting, terms
from hint_adaptive.report.findings import findings
from hint_adaptive.study.results import Rankings

_ROWS = 10
_REGIONS = 3
_TABLES = 3
_LINE_SECONDS = 3


@contextmanager
def writing_bar(*, shown: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function that is told how far a report has come. Away from a terminal it prints a line now and then."""
    console = Console(stderr=True, quiet=not shown)
    live, due = console.is_terminal or console.is_jupyter, time.monotonic() + _LINE_SECONDS
    columns = (TextColumn("{task.description}"), BarColumn(20), MofNCompleteColumn())
    quiet: dict[str, Any] = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
    with Progress(*columns, console=console, disable=not (live and shown), **quiet) as bar:
        task = bar.add_task("")

        def tell(what: str, done: int, total: int) -> None:
            nonlocal due
            bar.update(task, description=what, completed=done, total=total)
            if not live and time.monotonic() >= due:
                console.print(Text(f"{what}: {done}/{total}"))
                due = time.monotonic() + _LINE_SECONDS

        yield tell


def _headed(parts: Iterable[tuple[str, str]], style: str = "") -> list[Text]:
    return [
        Text.assemble((title and f"{title}: ", "bold"), text, style=style) for title, text in parts if text
    ]


def _legend(document: Rankings) -> list[Text]:
    return _headed(terms.of_ranking(document).items(), "dim")


def summary(document: Rankings, *, legend: bool = True) -> Group:
    """The finding, then the leading pairs and all that is needed to read them. A row fits 80 columns."""
    seen = formatting.seen(document)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for heading in ("Pair", "Verdict", "Effect", "Share", "Local", "Global", "95% interval"):
        numeric = heading in ("Share", "Local", "Global")
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold", no_wrap=numeric)
    places = []
    for entry in seen[:_ROWS]:
        cells = (
            formatting.pair_name(entry),
            entry.verdict,
            entry.effect or formatting.UNCLEAR,
            formatting.share(entry.share, entry.share_interval)[0].replace("under ", "<"),
            str(entry.local_score),
            formatting.number(entry.global_score),
            formatting.interval(*entry.global_interval),
        )
        table.add_row(*map(Text, cells))
        if regions := formatting.where(document, entry, _REGIONS):
            places += [
                f"Where {formatting.pair_name(entry)} is strongest:",
                *(f"  {line}" for line in regions),
            ]
    notes = [
        *places,
        *formatting.left_out(document, _ROWS),
        *(formatting.peak_sentence(document, entry) for entry in seen[:1]),
        *formatting.notes(document),
    ]
    opening = _headed([("", document.about or ""), *findings(document).paragraphs()])
    return Group(
        Text(formatting.heading(document), style="bold"),
        *(line for paragraph in opening for line in (Text(), paragraph)),
        *((Text(), table) if seen else ()),
        Text(),
        *(Text(note) for note in notes if note),
        *([Text(), *_legend(document)] if seen and legend else []),
    )


def print_outputs(document_of: Callable[[str | None], Rankings], chosen: Sequence[str]) -> None:
    """Prints the chosen outputs, or else the first few and the names of the rest, with one legend."""
    documents = [document_of(name) for name in chosen or (None,)]
    outputs = () if chosen else documents[0].outputs
    documents += map(document_of, outputs[1:_TABLES])
    console = Console()
    for document in documents:
        console.print(summary(document, legend=False), "")
    if any(map(formatting.seen, documents)):
        console.print(Group(*_legend(documents[0])))
    if rest := outputs[_TABLES:]:
        console.print(Text(f"Other outputs, each shown by --output NAME: {', '.join(rest)}"))


def as_text(document: Rankings) -> str:
    """As wide as the terminal, or 80 columns without one."""
    text = io.StringIO()
    width = shutil.get_terminal_size().columns
    Console(file=text, width=width, force_jupyter=False, color_system=None).print(summary(document))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
