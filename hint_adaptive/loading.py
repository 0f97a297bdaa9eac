"""Opening a stored study. It stands apart from `api`, whose imports take longer than this does."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from hint_adaptive.checks.imported import vetted
from hint_adaptive.errors import SpecError
from hint_adaptive.inputs.functions import functions_loaded
from hint_adaptive.readouts import check_missing, check_readouts
from hint_adaptive.report.report import Report
from hint_adaptive.store import journal
from hint_adaptive.store.evidence import EvidenceBuilder
from hint_adaptive.study.spec import Readout
from hint_adaptive.system.files import cache_home

Readouts = Sequence[str | Mapping[str, Any] | Callable[..., Any] | Readout]
Missing = float | Sequence[float] | Mapping[str, float | Sequence[float]]


def store_path(store: object) -> Path:
    if not isinstance(store, str | os.PathLike):
        raise SpecError(f"a store is the path of a file, not {store!r:.80}")
    return Path(store).expanduser().absolute()


def load(
    path: str | os.PathLike[str],
    *,
    readouts: Readouts = (),
    prior: Literal["add", "multiply"] | None = None,
    threshold: float | None = None,
    missing: Missing | None = None,
) -> Report:
    """The report of a stored study, which may still be running. It needs no simulator.

    Args:
        path: The store, which is left as it is.
        readouts: Ranked from the stored traces, beside the study's own or in place of one of that name.
        prior: Instead of the study's.
        threshold: Instead of the study's.
        missing: Instead of the study's.
    """
    given = {"prior": prior, "threshold": threshold, "missing": missing}
    settings = {key: value for key, value in given.items() if value is not None}
    store = store_path(path)
    with (
        journal.read(store) as (stored, records),
        functions_loaded(stored.changed(readouts=readouts, **settings)) as asked,
    ):
        # The stored readouts join only now, so that no function that a store names is ever loaded.
        builder = EvidenceBuilder(asked.model_copy(update={"readouts": stored.readouts + asked.readouts}))
        for record in records:
            builder.take(record)
        evidence = vetted(builder.evidence())
    check_readouts(asked.readouts, evidence.outputs)
    if missing is not None:
        check_missing(asked, evidence.outputs)
    return cached(Report(evidence, store.resolve()))


def cached(report: Report) -> Report:
    """Has a stored study's rankings kept in the user's cache folder."""
    if report.store:
        with suppress(RuntimeError):  # The user has no home.
            report.cache_in(cache_home())
    return report
