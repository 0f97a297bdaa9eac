"""A study's results at one moment."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hint_adaptive import exports, remarks, wording
from hint_adaptive.analysis import Ranking, estimate
from hint_adaptive.analysis.confinement import failure_groups
from hint_adaptive.errors import SpecError
from hint_adaptive.evidence import Evidence
from hint_adaptive.files import FilePath, write_text
from hint_adaptive.findings import FailureGroup, GapGroup, Interaction, Order, PairMap, Rankings
from hint_adaptive.plots.table import as_html
from hint_adaptive.spec import Study
from hint_adaptive.terminal import as_text
from hint_adaptive.threads import one_blas_thread

if TYPE_CHECKING:
    from pandas import DataFrame

    from hint_adaptive.plots.style import Figure

_SUMMARISED = 12
"""Printing a report analyses this many outputs at most."""


class Report:
    """It never changes. Each output is analysed when it is first asked about, from any thread."""

    def __init__(self, evidence: Evidence, store: Path | None = None) -> None:
        self.evidence = evidence
        self.store = store and store.absolute()
        """Where the study is kept, if it is."""
        self._rankings: dict[str, Ranking] = {}
        self._documents: dict[tuple[str, str], Rankings] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type["Report"], tuple[Evidence, Path | None]]:
        return Report, (self.evidence, self.store)

    @property
    def study(self) -> Study:
        return self.evidence.study

    @property
    def evaluations(self) -> int:
        return self.evidence.evaluations

    @property
    def failures(self) -> int:
        """They are among the evaluations."""
        return len(self.evidence.failures)

    @property
    def outputs(self) -> list[str]:
        return list(self.evidence.outputs)

    @cached_property
    def failure_groups(self) -> list[FailureGroup]:
        """How many runs failed, why and where."""
        return failure_groups(self.evidence)

    @cached_property
    def gap_groups(self) -> list[GapGroup]:
        """In how many of the other runs each output has no value, and where."""
        return remarks.gap_groups(self.evidence)

    def output_name(self, output: str | None) -> str:
        """The output meant by an `output` argument."""
        if output is None:
            return next(iter(self.outputs), "y")
        if output not in self.outputs:
            raise SpecError(
                f"there is no output {output!r}; the outputs are {', '.join(self.outputs) or 'none yet'}"
            )
        return output

    def analysis(self, output: str | None = None) -> Ranking:
        name = self.output_name(output)
        with self._lock:
            if name not in self._rankings:
                self._rankings[name] = Ranking(estimate(self.evidence, name))
            return self._rankings[name]

    def ranking(self, by: Order = "local", output: str | None = None) -> list[Interaction]:
        """Every pair, best first, by its local or its global score. `output` defaults to the first."""
        return list(self.document(by, output).interactions)

    def interaction(self, first: str, second: str, output: str | None = None) -> Interaction:
        """One pair's entry of the ranking."""
        pair = self.evidence.space.pair(first, second)
        with self._lock, one_blas_thread():
            return self.analysis(output).interactions[pair]

    def map(self, first: str, second: str, output: str | None = None) -> PairMap:
        """Where the pair interacts. Cell c is centred at (c + 0.5) / 100 of a parameter's range."""
        space = self.evidence.space
        pair = space.pair(first, second)
        with self._lock, one_blas_thread():
            maps = self.analysis(output).estimate.maps(pair)
        if space.index(first) > space.index(second):
            maps = maps.transpose(0, 2, 1)
        return PairMap((first, second), maps[0].copy(), maps[1].copy())

    def document(self, by: Order = "local", output: str | None = None) -> Rankings:
        """The ranking, with the step and its reason, the noise, the failures and what could be hidden."""
        if by not in ("local", "global"):
            raise SpecError(f'a ranking is by "local" or "global", not {by!r}')
        key = (by, self.output_name(output))
        if key not in self._documents:
            with self._lock, one_blas_thread():
                self._documents[key] = self._write(by, key[1], self.analysis(output))
        return self._documents[key]

    def _write(self, by: Order, name: str, ranking: Ranking) -> Rankings:
        found, share = ranking.estimate, ranking.hidden_share
        hidden = (
            f"A region covering more than {100 * share:.2g}% of the box (for two parameters, "
            f"{100 * share**0.5:.0f}% of each range) would have been met with 95% probability; "
            "a smaller one could still be hidden."
        )
        return Rankings(
            output=name,
            outputs=self.outputs,
            by=by,
            evaluations=self.evaluations,
            failures=self.failures,
            interactions=[ranking.interactions[pair] for pair in ranking.order(by)],
            threshold=self.study.threshold,
            sd=found.sd,
            step=found.step.size,
            step_reason=found.step.reason,
            pilot=ranking.pilot(),
            settled=ranking.settled,
            hidden_share=share,
            hidden=hidden if share < 0.5 else "Too little has been scouted to rule out a region of any size.",
            failure_groups=self.failure_groups,
            gap_groups=self.gap_groups,
            remarks=remarks.on_values(self.evidence, name),
            about=found.differences.output.about if found.differences.output else None,
        )

    def plot_map(
        self, first: str, second: str, output: str | None = None, *, signed: bool = True, points: bool = True
    ) -> "Figure":
        """A pair's map, as a Matplotlib figure: `.savefig("map.pdf")`, or `.svg` or `.png`.

        `signed=False` colours it by magnitude; `points=False` leaves out the sampled and the failed points.
        """
        from hint_adaptive.plots import pair_map

        return pair_map.figure(self, first, second, output, signed, points)

    def plot_peak(self, first: str, second: str, output: str | None = None) -> "Figure":
        """The four outputs or traces of a pair's strongest stencil, beside the additive prediction."""
        from hint_adaptive.plots import peak

        return peak.figure(self, first, second, output)

    def plot_matrix(self, output: str | None = None) -> "Figure":
        """Every pair, coloured by its global score."""
        from hint_adaptive.plots import matrix

        return matrix.figure(self, output)

    def plot_ranking(self, by: Order = "local", output: str | None = None, *, rows: int = 15) -> "Figure":
        """The leading pairs' scores, with their intervals."""
        from hint_adaptive.plots import ranking

        return ranking.figure(self.document(by, output), rows)

    def rankings_frame(self, by: Order = "local", output: str | None = None) -> "DataFrame":
        """A row for each pair, best first."""
        return exports.as_frame(exports.ranking_table(self.document(by, output)))

    def evaluations_frame(self) -> "DataFrame":
        """A row for each evaluation: its parameters, its outputs, and why it failed if it did."""
        return exports.as_frame(exports.evaluation_table(self.evidence))

    def rankings_csv(self, by: Order = "local", output: str | None = None) -> Iterator[str]:
        """The text of `save_rankings`, in pieces."""
        return exports.as_csv(exports.ranking_table(self.document(by, output)))

    def evaluations_csv(self) -> Iterator[str]:
        """The text of `save_evaluations`, in pieces."""
        return exports.as_csv(exports.evaluation_table(self.evidence))

    def save_rankings(self, path: FilePath, by: Order = "local", output: str | None = None) -> None:
        """Writes `rankings_frame` as CSV. Text that a spreadsheet would run gets an apostrophe in front."""
        write_text(path, self.rankings_csv(by, output))

    def save_evaluations(self, path: FilePath) -> None:
        """Writes `evaluations_frame` as CSV, without holding it all in memory."""
        write_text(path, self.evaluations_csv())

    def save_html(self, path: FilePath, outputs: Sequence[str] = (), pairs: int | None = None) -> None:
        """Writes the web page's views as one file that needs nothing else.

        By default it holds as many outputs and pairs' maps, best first, as keep it small enough to send.
        """
        from hint_adaptive.service.page import standalone

        write_text(path, [standalone.html(self, outputs, pairs)])

    def _other_outputs(self) -> list[str]:
        others, rest = self.outputs[1:_SUMMARISED], self.outputs[_SUMMARISED:]
        lines = [wording.elsewhere(self.document("local", name)) for name in others]
        return [*lines, f"More outputs: {', '.join(rest)}."] if rest else lines

    def _repr_html_(self) -> str:
        return as_html(self.document(), self._other_outputs())

    def __repr__(self) -> str:
        return "\n".join([as_text(self.document()), *self._other_outputs()])
