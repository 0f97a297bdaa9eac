"""The library's entry point for explanations."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Literal

from hint_adaptive import api, inputs, journal, simulators
from hint_adaptive.controller import Controller
from hint_adaptive.errors import SpecError
from hint_adaptive.explanations import Explanation, explain_report
from hint_adaptive.explanations.request import DEFAULT_BUDGET
from hint_adaptive.report import Report
from hint_adaptive.spec import Value
from hint_adaptive.workers import open_runner


def explain(
    study: Report | str | os.PathLike[str],
    first: str,
    second: str,
    *,
    model: Any = None,
    budget: int = DEFAULT_BUDGET,
    output: str | None = None,
    region: int = 0,
    baseline: Mapping[str, Value] | None = None,
    target: float | Literal["max", "min"] | None = None,
    workers: int | None = None,
    vectorized: bool = False,
    reference: Callable[..., Any] | str | None = None,
) -> Explanation:
    """Says what happens where a pair interacts. Print the result for a few lines of text.

    >>> from hint_adaptive import explore
    >>> box = dict.fromkeys("abc", (0, 1))
    >>> report = explore(lambda a, b, c: 3 * a * b + 2 * c, box, budget=300, workers=0)
    >>> explain(report, "a", "b").formula
    'y = 3*a*b + 2*c'

    Args:
        study: A report, or the path of a store.
        first: One parameter of the pair.
        second: The other.
        model: The study's model as it was given to `explore`, or the path of its study file (.toml). Without
            it nothing is run, and `left_out` names what is missing. New runs are added to the study's store.
        budget: The most new evaluations.
        output: By default the first.
        region: Its place among the pair's regions; 0 is the strongest.
        baseline: Where attributions start. A parameter that it leaves out starts at the middle of its range.
        target: What the prototype input aims at: "max" (the default), "min" or a value of the output.
        workers: As in `explore`; with a study file, by default the file's.
        vectorized: As in `explore`.
        reference: As in `explore`.
    """
    readouts: api.Readouts = ()
    if isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".toml"):
        read = inputs.read_study(os.fspath(model))
        model, readouts = read.backend, read.study.readouts
        workers = read.workers if workers is None else workers
    report = study if isinstance(study, Report) else api.load(study, readouts=readouts)
    controller = None
    if model is not None:
        controller = _controller(report, simulators.as_backend(model, vectorized, reference), workers, output)
    return explain_report(
        report,
        first,
        second,
        output,
        region,
        controller=controller,
        baseline=baseline,
        target=target,
        budget=budget,
    )


@contextmanager
def _controller(
    report: Report, backend: simulators.Backend, workers: int | None, output: str | None
) -> Iterator[Controller]:
    if not report.store and report.evidence.outputs[name := report.output_name(output)].automatic:
        raise SpecError(
            f"new runs of the automatic readout {name!r} need the study's store; "
            "explore with `store=`, or explain without `model`"
        )
    with ExitStack() as stack:
        writer = None
        if report.store:
            # The report may have been loaded with other settings, which must not replace the store's.
            with journal.read(report.store) as (stored, _):
                if stored.identity() != report.study.identity():
                    raise SpecError(f"the store {report.store} now holds another study than this report's")
            writer = stack.enter_context(
                closing(journal.Journal(report.store, stored, backend.fingerprint()))
            )
        yield Controller(
            report.study, stack.enter_context(open_runner(backend, report.study, workers)), writer
        )
