"""The questions that a study asks its model by making finished runs again."""

import itertools
import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import numpy as np

from hint_adaptive.checks.comparison import Comparison
from hint_adaptive.checks.control_runs import ControlRuns, Reading, reading
from hint_adaptive.errors import OutageError
from hint_adaptive.store.evidence import EvidenceBuilder
from hint_adaptive.study.records import Failure, Ints, Results

PATIENCE_SECONDS = (30.0, 600.0)
"""An outage is waited out for as long as the study's runs have taken so far, within these limits."""
_AT_ONCE = 3
"""Tries before the first pause, since a model may fail by chance."""
_PAUSE_SECONDS = (0.1, 5.0)
_REVIEWED_CAUSES = 4
_log = logging.getLogger(__name__)


class ModelChecker:
    def __init__(
        self,
        builder: EvidenceBuilder,
        worked: deque[int],
        rerun: Callable[[Sequence[int]], list[Results]],
        wait: Callable[[float], None],
    ) -> None:
        """`worked` holds the latest runs that did. `wait` sleeps, and may raise to stop the study."""
        self.controls = ControlRuns()
        self._builder = builder
        self._worked = worked
        self._rerun = rerun
        self._wait = wait
        self._turns = itertools.count()
        self._failure: Failure | None = None

    def works(self) -> bool:
        """Tries a point that worked; a different one each time, since one may be close to the timeout."""
        run = self._worked[-1 - next(self._turns) % len(self._worked)]
        outcome = self._outcomes([run])[run]
        self._failure = outcome if isinstance(outcome, Failure) else None
        return self._failure is None

    def fail_again(self, runs: Sequence[int]) -> bool:
        return not runs or all(isinstance(outcome, Failure) for outcome in self._outcomes(runs).values())

    def await_recovery(self) -> bool:
        """Returns, once the model works, whether that took a wait. Raises `OutageError` if it never does."""
        start, pause = time.monotonic(), _PAUSE_SECONDS[0]
        if any(self.works() for _ in range(_AT_ONCE)):
            return False
        patience = float(np.clip(self._builder.seconds, *PATIENCE_SECONDS))
        warned = False
        while self._failure:
            waited, cause = time.monotonic() - start, self._failure.message
            if waited > patience:
                raise OutageError(
                    f"for {waited:.0f} s the model has failed at points where it worked before: {cause}. "
                    "These failures are not charged; mend the cause, then resume"
                )
            if waited > 1 and not warned:
                _log.warning(
                    "The model fails where it worked before: %s. Waiting up to %.0f s.", cause, patience
                )
                warned = True
            self._wait(pause)
            pause = min(1.5 * pause, _PAUSE_SECONDS[1])
            self.works()
        return True

    def difference(self, edits: list[str]) -> str | None:
        """How the model's results differ from those so far. Known `edits` call for a closer look."""
        builder = self._builder
        seconds = builder.seconds / max(builder.evaluations, 1)
        comparison = Comparison(self.controls, self._rerun_past_outages, seconds, builder.evaluations)
        if not (found := comparison.difference(thorough=bool(edits))):
            return None
        what = "; ".join(edits[:3]) or "the model, or something that it reads or imports"
        return f"at {builder.design().in_words(found.run)}, {found.words}. What has changed: {what}"

    def recovered(self, timeout_raised: bool) -> Ints:
        """For each failure whose cause has gone, its run."""
        failed = self._builder.failed()
        again = {failure.run for failure in failed if failure.kind == "timeout" and timeout_raised}
        causes = defaultdict(list)
        for failure in failed:
            if failure.kind != "timeout":
                causes[failure.cause].append(failure.run)
        for runs in sorted(causes.values(), key=len, reverse=True)[:_REVIEWED_CAUSES]:
            some = dict.fromkeys(runs[k] for k in (len(runs) // 2, 0, -1))
            if not any(isinstance(self._outcomes([run])[run], Failure) for run in some):
                again.update(runs)
        return np.array([failure.run for failure in failed if failure.run in again], np.int64)

    def _rerun_past_outages(self, runs: Sequence[int]) -> dict[int, Reading | Failure]:
        """Runs that worked before. A failure among them is not an outage's."""
        while True:
            outcomes = self._outcomes(runs)
            if not any(isinstance(outcome, Failure) for outcome in outcomes.values()) or self.works():
                return outcomes
            if not self.await_recovery():
                return outcomes

    def _outcomes(self, runs: Sequence[int]) -> dict[int, Reading | Failure]:
        outcomes: dict[int, Reading | Failure] = {}
        for results in self._rerun(runs):
            outcomes |= {run: reading(results, row) for row, run in enumerate(results.runs.tolist())}
            outcomes |= {failure.run: failure for failure in results.failures}
        return outcomes
