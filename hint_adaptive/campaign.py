"""Studies whose runs are made elsewhere, such as on a batch queue."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

from hint_adaptive import inputs
from hint_adaptive.controller import AskingController
from hint_adaptive.errors import SpecError
from hint_adaptive.inputs.functions import functions_loaded
from hint_adaptive.inputs.runs import read_runs
from hint_adaptive.loading import cached, store_path
from hint_adaptive.report.report import Report
from hint_adaptive.simulators.told import ToldBackend
from hint_adaptive.store import journal
from hint_adaptive.study.records import Imported
from hint_adaptive.study.runs import Run, Told
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study
from hint_adaptive.study.validation import checked

_PATIENCE_SECONDS = 60.0
"""The jobs of an array may all end at once, and then tell in turns."""


class Campaign:
    """Hands out runs, and takes their results in any order. Any number of processes may share its store.

    >>> with Campaign(dict.fromkeys("abc", (0, 1)), budget=150) as campaign:
    ...     while runs := campaign.ask(50):
    ...         for run in runs:
    ...             campaign.tell(run.id, run.parameters["a"] * run.parameters["b"])
    ...     campaign.report().ranking()[0].pair
    ('a', 'b')

    Args:
        parameters: As in `explore`. None takes those of `store`.
        store: A file that keeps every run. If it holds a study, that goes on with the settings it had.
        runs: Runs made elsewhere, as in `explore`. The first few that are asked for repeat some of them.
        settings: Those of `explore` that do not concern its model or its workers. A run that has not been
            told within `timeout` seconds is handed out again.
    """

    def __init__(
        self,
        parameters: Any = None,
        *,
        store: str | os.PathLike[str] | None = None,
        runs: Any = None,
        **settings: Any,
    ) -> None:
        self._path = None if store is None else store_path(store)
        if parameters is not None:
            settings["parameters"] = inputs.as_parameters(parameters)
        self._lock = threading.RLock()
        self._held = ExitStack()
        self._closed = False
        self._controller: AskingController
        self._journal: journal.Journal | None = None
        with ExitStack() as functions:
            study = functions.enter_context(functions_loaded(_study(self._path, settings)))
            self._open(study, None if runs is None else read_runs(runs, study))
            self._functions = functions.pop_all()

    def ask(self, count: int = 1) -> list[Run]:
        """That many runs, while the budget lasts. They are planned from all that has been told so far."""
        with self.turn() as controller:
            return controller.ask(count)

    def tell(self, run: int, outputs: Any) -> None:
        """Stores a run's result, by its id. Telling the same again is harmless; another is refused.

        `outputs` is whatever a model may return. None, NaN or an exception says that the run failed.
        """
        with self.turn() as controller:
            receipt = controller.tell([Told(run, outputs)])
        if receipt.refused:
            raise SpecError(receipt.refusal())

    def pending(self) -> list[Run]:
        """The runs that have been handed out and not told, by any process."""
        with self.turn() as controller:
            return controller.pending()

    def report(self) -> Report:
        """Of all that has been told. It can still be had once the campaign is closed."""
        with self._lock, nullcontext() if self._closed else self.turn():
            return cached(self._controller.report())

    @contextmanager
    def turn(self) -> Iterator[AskingController]:
        """The controller, up to date with the store, which no other process writes meanwhile."""
        with self._lock:
            if self._closed:
                raise SpecError("this campaign is closed; open it again with its store")
            if not self._journal:
                yield self._controller
                return
            with self._journal.turn() as unchanged:
                if not unchanged:
                    self._controller = AskingController(self._journal.refresh(), self._journal)
                yield self._controller

    def close(self) -> None:
        with self._lock, self._functions, self._held:
            self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, study: Study, table: Imported | None) -> None:
        fingerprint = ToldBackend().fingerprint()
        with ExitStack() as held:
            if self._path:
                self._journal = journal.Journal(self._path, study, fingerprint, _PATIENCE_SECONDS)
            writer = self._journal or journal.Autosave(study, fingerprint)
            held.callback(writer.close)
            self._controller = AskingController(study, writer)
            if table:
                self._controller.import_runs(table)
            if self._journal:
                self._journal.release()
            self._held = held.pop_all()


def _study(store: Path | None, settings: dict[str, Any]) -> Study:
    """The given settings, over the store's if it has any."""
    if store and store.is_file() and store.stat().st_size:
        with journal.read(store) as (stored, _):
            # No function that a store names is ever loaded.
            plain = tuple(readout for readout in stored.readouts if not readout.function)
            kept = dict(stored) | {"readouts": plain}
        if "parameters" in settings and list(settings["parameters"]) != list(stored.parameters):
            kept = {}
        settings = kept | settings
    elif "parameters" not in settings:
        raise SpecError(
            f"there is no store at {store}; give the parameters" if store else "give the parameters"
        )
    with checked():
        study = Study(**settings).check_budget()
    Space.of(study)  # Before a store is made for constraints that nothing satisfies.
    return study
