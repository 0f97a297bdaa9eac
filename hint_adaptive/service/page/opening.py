"""The view that a study's page opens with, kept beside its store: analysing a large study takes seconds.

It is only a copy. When it is missing or out of date, the view is made again.
"""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from hint_adaptive.errors import HintError
from hint_adaptive.files import write_text
from hint_adaptive.report import Report
from hint_adaptive.service.page import views

_FILE = "page.cache"


def _stamp(evaluations: int) -> str:
    return f"{version('hint-adaptive')} {evaluations}\n"


def keep(store: Path, report: Report) -> str:
    """For a study that has stopped. Returns the view, as JSON."""
    view = views.ranking(report, None).model_dump_json()
    with suppress(HintError):
        write_text(store.with_name(_FILE), [_stamp(report.evaluations), view])
    return view


def kept(store: Path, evaluations: int) -> str | None:
    with suppress(OSError, ValueError), store.with_name(_FILE).open(encoding="utf-8") as file:
        if file.readline() == _stamp(evaluations):
            views.RankingView.model_validate_json(view := file.read())
            return view
    return None
