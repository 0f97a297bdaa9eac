"""The views that a stopped study's page opens with, kept beside its store: analysis can take seconds.

They are only copies. One that is missing or out of date is made again.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json

from hint_adaptive.errors import HintError
from hint_adaptive.report.cache import CODE
from hint_adaptive.report.html import views
from hint_adaptive.report.report import Report
from hint_adaptive.study.validation import Frozen
from hint_adaptive.system.files import write_text

View = Callable[..., Frozen]


def _path(store: Path, view: View) -> Path:
    return store.with_name(f"{view.__name__}.cache")


def _stamp(evaluations: int, pair: tuple[str, ...]) -> str:
    return f"{CODE.hex()} {evaluations} {pair!r}\n"


def renew(store: Path, report: Report) -> None:
    """For a study that has just stopped. Its pictures wait for the first visitor."""
    for view in (views.matrix, views.pair):
        _path(store, view).unlink(missing_ok=True)
    keep(store, report, views.ranking)


def keep(store: Path, report: Report, view: View, *pair: str) -> str:
    """Returns the first output's view, as JSON."""
    text = view(report, *pair, None).model_dump_json()
    with suppress(HintError):
        write_text(_path(store, view), [_stamp(report.evaluations, pair), text])
    return text


def kept(store: Path, evaluations: int, view: View, *pair: str) -> str | None:
    with suppress(OSError, ValueError), _path(store, view).open(encoding="utf-8") as file:
        if file.readline() == _stamp(evaluations, pair):
            from_json(text := file.read())  # A power cut may have left it short.
            return text
    return None
