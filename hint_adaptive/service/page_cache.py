"""The views that a stopped study's page opens with, kept beside its store: analysis can take seconds.

They are only copies. One that is missing or out of date is made again.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import get_type_hints

from pydantic_core import from_json

from hint_adaptive.errors import HintError
from hint_adaptive.report.html import views
from hint_adaptive.report.report import Report
from hint_adaptive.study.validation import Frozen
from hint_adaptive.system.digest import digest
from hint_adaptive.system.files import write_text

View = Callable[..., Frozen]


def _path(store: Path, view: View) -> Path:
    return store.with_name(f"{view.__name__}.cache")


@cache
def _shape(view: View) -> str:
    """A view may change its shape within one version."""
    return digest(json.dumps(get_type_hints(view)["return"].model_json_schema()))


def _stamp(view: View, evaluations: int, pair: tuple[str, ...]) -> str:
    return f"{version('hint-adaptive')} {_shape(view)} {evaluations} {pair!r}\n"


def renew(store: Path, report: Report) -> None:
    """For a study that has just stopped. Its pictures wait for the first visitor."""
    for view in (views.matrix, views.pair):
        _path(store, view).unlink(missing_ok=True)
    keep(store, report, views.ranking)


def keep(store: Path, report: Report, view: View, *pair: str) -> str:
    """Returns the first output's view, as JSON."""
    text = view(report, *pair, None).model_dump_json()
    with suppress(HintError):
        write_text(_path(store, view), [_stamp(view, report.evaluations, pair), text])
    return text


def kept(store: Path, evaluations: int, view: View, *pair: str) -> str | None:
    with suppress(OSError, ValueError), _path(store, view).open(encoding="utf-8") as file:
        if file.readline() == _stamp(view, evaluations, pair):
            from_json(text := file.read())  # A power cut may have left it short.
            return text
    return None
