"""A study whose runs are made elsewhere: they are asked for, and their results are told."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hint_adaptive.checks import imported
from hint_adaptive.checks.control_runs import Reading, reading
from hint_adaptive.controller.base import POLL_SECONDS, BaseController, Planner, is_empty
from hint_adaptive.controller.planning import new_draft, plan, plan_focus
from hint_adaptive.errors import SpecError
from hint_adaptive.readouts.names import COMPANIONS
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.store.journal import Autosave, Journal
from hint_adaptive.study.records import Asked, Imported, Ints, Record, Results, Role
from hint_adaptive.study.runs import MAX_ASKED, Run, Told
from hint_adaptive.study.spec import MAX_OUTPUTS, Study
from hint_adaptive.study.validation import Value
from hint_adaptive.workers.evaluator import MAX_MESSAGE, cause
from hint_adaptive.workers.outputs import Fault, Outcome, gather
from hint_adaptive.workers.returns import WrongReturnError, named

if TYPE_CHECKING:
    from hint_adaptive.sampling import Draft

LOST = (600.0, 10)
"""A run is taken for lost after this many seconds, or this many times the longest so far if that is more."""
_LAST_FEW = 0.1
_SAME_RESULT = 1e-12
"""A spreadsheet keeps 15 digits."""
_SAME_PARAMETER = 5e-4
"""A program may echo a parameter with only four."""
_log = logging.getLogger(__name__)


class Receipt(NamedTuple):
    stored: int
    repeated: int
    """The same result had been told before."""
    refused: list[str]
    """Why, for each."""

    def refusal(self) -> str:
        if len(self.refused) == 1 and not self.stored + self.repeated:
            return self.refused[0]
        more = [f"and {len(self.refused) - 10} more"] if self.refused[10:] else []
        head = f"{len(self.refused)} refused; the other {self.stored + self.repeated} are stored:"
        return "\n  ".join([head, *self.refused[:10], *more])


class AskingController(BaseController):
    """A run that has been handed out counts against the budget. No plan waits for it."""

    def __init__(
        self, study: Study, journal: Journal | Autosave | None = None, planner: Planner = plan
    ) -> None:
        super().__init__(study, journal, planner, "external")
        self._told: dict[int, Reading] = {}
        self._names: set[str] = set()
        self._longest = 0.0
        """The seconds from asking to telling, among the runs that were told to this controller."""
        self._exhausted = False
        """Whether the plan has ended before the budget."""
        if self._store:
            for record in self._store.replay():
                self._take(record)
            self._store.adopt()
        self._name_late(self._builder.asked)

    @property
    def finished(self) -> bool:
        with self._lock:
            return not self._builder.asked and (self._unspent <= 0 or self._exhausted)

    @property
    def untold(self) -> int:
        return len(self._builder.asked)

    def pending(self) -> list[Run]:
        """The runs that were handed out and have not been told."""
        return self._described(np.array(sorted(self._builder.asked), int))

    def ask(self, count: int, deliver: Callable[[list[Run]], None] = lambda runs: None) -> list[Run]:
        """First come the runs that have been out for too long.

        If `deliver` raises, nothing was handed out.
        """
        if isinstance(count, bool) or not isinstance(count, Integral) or not 0 <= count <= MAX_ASKED:
            raise SpecError(f"ask for a whole number of runs from 0 to {MAX_ASKED:,}, not {count!r:.80}")
        asked, now = self._builder.asked, time.time()
        patience = self._patience()
        overdue = np.array([run for run, since in asked.items() if now - since > patience][:count], int)
        runs = np.concatenate([overdue, self._fresh(int(count) - len(overdue))])
        described = self._described(runs)
        deliver(described)
        if len(runs):
            self._commit(Asked(runs, now))
        self._name_late(asked)
        return described

    def _patience(self) -> float:
        """Without a timeout, only the last few runs of a study are ever handed out again."""
        if self.study.timeout:
            return self.study.timeout
        held_up = self._unspent <= self.untold <= max(_LAST_FEW * self.evaluations, 1)
        return max(LOST[0], LOST[1] * self._longest) if held_up and self._longest else np.inf

    def _fresh(self, count: int) -> Ints:
        builder, room = self._builder, max(self._unspent - self.untold, 0)
        count = min(count, room)
        while self._focuses:
            self._open(plan_focus(builder.evidence(), self._focuses.popleft(), room))
            self.focus_runs = range(*builder.round_ends[-2:])
        runs: Ints = np.setdiff1d(np.flatnonzero(~builder.finished), list(builder.asked)).astype(int)
        if self.focus_runs:
            runs = runs[np.argsort(~np.isin(runs, self.focus_runs), kind="stable")]
        while len(runs) < count:
            self._freeze(builder.round_ends[-1], final=False)
            planned = self._planner(self.report().evidence, room - len(runs), count - len(runs))
            self._exhausted = is_empty(planned) and bool(builder.finished.all())
            if is_empty(planned):
                break
            runs = np.concatenate([runs, self._open(planned)])
        return runs[:count]

    def tell(self, told: Iterable[Told]) -> Receipt:
        """Commits all that it does not refuse."""
        new: dict[int, tuple[Outcome, Reading]] = {}
        names, repeated, refused = set(self._names), 0, []
        for each in told:
            try:
                run, outcome = self._identified(each), self._outcome(each, names)
                values = reading(gather(np.array([run]), [outcome], 0), 0)
                if (earlier := new[run][1] if run in new else self._told.get(run)) is not None:
                    _refuse_other(run, earlier, values)
                    repeated += 1
                    continue
                if len(names | _own(values)) > MAX_OUTPUTS:
                    raise SpecError(f"run {run} would take the study past {MAX_OUTPUTS} output names")
            except SpecError as error:
                refused.append(str(error))
            else:
                new[run] = outcome, values
                names |= _own(values)
        if new:
            self._longest = max(self._longest, time.time() - min(self._builder.asked[run] for run in new))
            # Nobody sees the study as finished before its last readouts are fitted.
            with self._lock:
                self._commit(gather(np.array(list(new)), [outcome for outcome, _ in new.values()], 0.0))
                self._freeze(self._builder.round_ends[-1], final=self.finished)
            self._name_late(self._builder.asked)
            self._estimate_time(self.untold)
            self._warn_of_imports(np.array(list(new)))
        return Receipt(len(new), repeated, refused)

    def _identified(self, told: Told) -> int:
        run = told.run
        whole = isinstance(run, Integral) or (isinstance(run, float) and run.is_integer())
        if isinstance(run, str) and run.strip().isdecimal() and len(run) < 20:
            run, whole = int(run), True
        if isinstance(run, bool) or not whole or not (run in self._builder.asked or run in self._told):
            raise SpecError(f"no run with the id {run!r:.80} has been handed out")
        if told.parameters:
            (planned,) = self._described(np.array([int(run)]))
            for name, value in told.parameters.items():
                if not _is_alike(value, wanted := planned.parameters[name]):
                    raise SpecError(
                        f"run {int(run)} has {name}={wanted!r}, not {value!r:.80}; is this result another study's?"
                    )
        return int(run)

    def _outcome(self, told: Told, names: set[str]) -> Outcome:
        if isinstance(told.outputs, BaseException):
            return Fault("exception", cause(told.outputs)[:MAX_MESSAGE])
        try:
            outputs = named(told.outputs)
        except WrongReturnError as error:
            raise SpecError(f"run {told.run}: {error}") from None
        # A bare number belongs to the study's only output, whatever an imported table called that.
        if not isinstance(told.outputs, Mapping) and list(outputs) == ["y"] and len(names) == 1:
            return {next(iter(names)): outputs["y"]}
        return outputs

    def run(self, stop: threading.Event | None = None, tick: Callable[[], None] = lambda: None) -> bool:
        """Only waits, while another thread asks and tells."""
        stop = stop or threading.Event()
        self._start_clock()
        while not self.finished:
            if stop.wait(POLL_SECONDS):
                return False
            tick()
        return True

    def drain(self, seconds: float) -> bool:
        return True

    def _run_now(self, draft: "Draft", rows: Ints) -> tuple[Ints, Evidence]:
        raise SpecError("this study's runs are made elsewhere, so explain it with a budget of 0")

    def _import(self, table: Imported, controls: Ints, stop: threading.Event | None) -> bool:
        """The control runs are the next to be handed out. While they differ, the table is left out."""
        if outputs := self.report().evidence.outputs:
            table = imported.as_outputs(table, outputs)
        draft = new_draft(self.report().evidence)
        draft.points(table.points[controls], Role.CONTROL, table.seeds[controls])
        self._commit(draft.round(), table)  # Together, or a kill could leave the table unchecked.
        return True

    def _warn_of_imports(self, told: Ints) -> None:
        if (self._builder.design().rows.role[told // self.study.copies] == Role.CONTROL).any():
            for remark in self.report().evidence.import_remarks[len(self._builder.import_remarks) :]:
                _log.warning("%s", remark)

    def _take(self, record: Record) -> None:
        if isinstance(record, Results):
            for row, run in enumerate(record.runs.tolist()):
                if run in self._builder.asked:
                    self._told[run] = reading(record, row)
        self._names |= _own(getattr(record, "outputs", ()))
        super()._take(record)


def _own(names: Iterable[str]) -> set[str]:
    return {name for name in names if not name.endswith(COMPANIONS)}


def _is_alike(told: Value, planned: Value) -> bool:
    if isinstance(told, str) or not isinstance(planned, float):
        return told == planned
    return abs(told - planned) <= _SAME_PARAMETER * abs(planned)


def _refuse_other(run: int, earlier: Reading, now: Reading) -> None:
    for name in earlier | now:
        old, new = earlier.get(name), now.get(name)
        if old is None or new is None or old.shape != new.shape or not np.allclose(old, new, _SAME_RESULT, 0):
            raise SpecError(
                f"run {run} was told before with {_in_words(name, old)}, and now with {_in_words(name, new)}; "
                "the first stays"
            )


def _in_words(name: str, values: Any) -> str:
    if values is None:
        return f"no value for {name}"
    return f"{name}={float(values[0])!r}" if len(values) == 1 else f"a trace {name} of mean {values[0]:g}"
