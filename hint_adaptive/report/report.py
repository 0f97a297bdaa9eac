"""The `Report`: a study's results, with the views that users ask of it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from hint_adaptive.report import exports, formatting
from hint_adaptive.report.base import BaseReport
from hint_adaptive.report.findings import findings
from hint_adaptive.report.html import pictures
from hint_adaptive.report.html.notebook import as_html
from hint_adaptive.report.methods import REFERENCE, paragraph
from hint_adaptive.report.terminal import as_text, writing_bar
from hint_adaptive.study.results import Order
from hint_adaptive.system.files import FilePath, write_text

if TYPE_CHECKING:
    from pandas import DataFrame

    from hint_adaptive.report.plots.style import Figure

_SUMMARISED = 12
"""Printing a report analyses this many outputs at most."""


class Report(BaseReport):
    """A study's results at one moment, as numbers, figures, tables and files. It never changes."""

    def plot_map(
        self, first: str, second: str, output: str | None = None, *, signed: bool = True, points: bool = True
    ) -> "Figure":
        """A pair's map, as a Matplotlib figure: `.savefig("map.pdf")`, or `.svg` or `.png`.

        Every figure has a `caption`, for a paper.

        `signed=False` colours it by magnitude; `points=False` leaves out the sampled and the failed points.
        """
        from hint_adaptive.report.plots import pair_map

        return pair_map.figure(self, first, second, output, signed, points)

    def plot_peak(self, first: str, second: str, output: str | None = None) -> "Figure":
        """The four outputs or traces of a pair's strongest stencil, beside the additive prediction."""
        return pictures.figure(self, "peak", first, second, output)

    def plot_surface(self, first: str, second: str, output: str | None = None) -> "Figure":
        """The mean output over a pair, beside what adding the two effects predicts, and the difference."""
        return pictures.figure(self, "surface", first, second, output)

    def plot_over_time(self, first: str, second: str, output: str | None = None) -> "Figure":
        """For an output that is read from a trace: when along the trace the pair interacts."""
        return pictures.figure(self, "over_time", first, second, output)

    def plot_matrix(self, output: str | None = None) -> "Figure":
        """Every pair, coloured by its global score."""
        return pictures.figure(self, "matrix", output=output)

    def plot_ranking(self, by: Order = "local", output: str | None = None, *, rows: int = 15) -> "Figure":
        """The leading pairs' shares and scores, with their intervals."""
        from hint_adaptive.report.plots import ranking

        return ranking.figure(self, by, output, rows)

    def plot_graph(self, output: str | None = None) -> "Figure":
        """The parameters, joined where they interact."""
        return pictures.figure(self, "graph", output=output)

    def plot_indices(self, output: str | None = None) -> "Figure":
        """The leading parameters' first-order and total Sobol indices."""
        return pictures.figure(self, "indices", output=output)

    def plot_main_effects(self, output: str | None = None) -> "Figure":
        """The mean output along each of the leading parameters."""
        return pictures.figure(self, "main_effects", output=output)

    def plot_outputs(self, *outputs: str) -> "Figure":
        """Each leading pair's share of each output; by default of every output."""
        return pictures.figure(self, "outputs", outputs=outputs)

    def plot_convergence(self, output: str | None = None) -> "Figure":
        """The leading global scores against the runs so far. It analyses the study again at two earlier sizes."""
        return pictures.figure(self, "convergence", output=output)

    def plot_failures(self, output: str | None = None) -> "Figure":
        """Where runs failed, or gave this output no value."""
        return pictures.figure(self, "failures", output=output)

    def summary(self, output: str | None = None) -> str:
        """The finding in plain sentences, and what to do next."""
        return str(findings(self.document("local", output)))

    def methods(self, output: str | None = None) -> str:
        """A paragraph for a paper on how this study was done, and its reference."""
        return f"{paragraph(self, output)}\n\n{REFERENCE}"

    def rankings_frame(self, by: Order = "local", output: str | None = None) -> "DataFrame":
        """A row for each pair, best first."""
        return exports.as_frame(exports.ranking_table(self.document(by, output)))

    def sensitivity_frame(self, output: str | None = None) -> "DataFrame":
        """A row of Sobol indices for each parameter and each group."""
        return exports.as_frame(exports.sensitivity_table(self.document(output=output)))

    def evaluations_frame(self) -> "DataFrame":
        """A row for each evaluation: its parameters, its outputs, and why it failed if it did."""
        return exports.as_frame(exports.evaluation_table(self.evidence))

    def rankings_csv(self, by: Order = "local", output: str | None = None) -> Iterator[str]:
        """The text of `save_rankings`, in pieces."""
        return exports.as_csv(exports.ranking_table(self.document(by, output)))

    def sensitivity_csv(self, output: str | None = None) -> Iterator[str]:
        """The text of `save_sensitivity`, in pieces."""
        return exports.as_csv(exports.sensitivity_table(self.document(output=output)))

    def evaluations_csv(self) -> Iterator[str]:
        """The text of `save_evaluations`, in pieces."""
        return exports.as_csv(exports.evaluation_table(self.evidence))

    def save_rankings(self, path: FilePath, by: Order = "local", output: str | None = None) -> None:
        """Writes `rankings_frame` as CSV. Text that a spreadsheet would run gets an apostrophe in front."""
        write_text(path, self.rankings_csv(by, output))

    def save_sensitivity(self, path: FilePath, output: str | None = None) -> None:
        """Writes `sensitivity_frame` as CSV."""
        write_text(path, self.sensitivity_csv(output))

    def save_evaluations(self, path: FilePath) -> None:
        """Writes `evaluations_frame` as CSV, without holding it all in memory."""
        write_text(path, self.evaluations_csv())

    def save_html(
        self,
        path: FilePath,
        outputs: Sequence[str] = (),
        pairs: int | None = None,
        detailed: int | None = None,
        *,
        progress: bool = True,
    ) -> None:
        """Writes the web page's views as one file that needs nothing else.

        By default it holds as many outputs and pairs' maps, best first, as keep it small enough to send.
        The first `detailed` pairs get every picture and an equation; by default, those that it opens with.
        """
        from hint_adaptive.report.html import standalone

        with writing_bar(shown=progress) as tell:
            write_text(path, [standalone.html(self, outputs, pairs, detailed, tell)])

    def _other_outputs(self) -> list[str]:
        others, rest = self.outputs[1:_SUMMARISED], self.outputs[_SUMMARISED:]
        lines = [formatting.elsewhere(self.document("local", name)) for name in others]
        return [*lines, f"More outputs: {', '.join(rest)}."] if rest else lines

    def _repr_html_(self) -> str:
        return as_html(self, self._other_outputs())

    def __repr__(self) -> str:
        return "\n".join([as_text(self.document()), *self._other_outputs()])
