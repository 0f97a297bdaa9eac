"""The library's entry points."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from hint_adaptive import inputs, simulators
from hint_adaptive.checks.imported import NO_REFERENCE_VALUES
from hint_adaptive.controller import Controller, Planner
from hint_adaptive.errors import SpecError
from hint_adaptive.explanations.document import Explanation
from hint_adaptive.explanations.relevance import with_relevances
from hint_adaptive.explanations.request import DEFAULT_BUDGET
from hint_adaptive.inputs.functions import functions_loaded
from hint_adaptive.inputs.runs import parameters_in, read_runs, runs_in
from hint_adaptive.inputs.sheets import read_sheet
from hint_adaptive.loading import Missing, Readouts, cached
from hint_adaptive.loading import load as load
from hint_adaptive.loading import store_path as store_path
from hint_adaptive.readouts import check_missing
from hint_adaptive.report.explaining import explain_report
from hint_adaptive.report.progress import progress_bar
from hint_adaptive.report.report import Report
from hint_adaptive.sampling import plan, plan_pilot
from hint_adaptive.simulators.titles import title
from hint_adaptive.simulators.told import ToldBackend
from hint_adaptive.store import journal
from hint_adaptive.store.evidence import EvidenceBuilder
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study
from hint_adaptive.study.validation import Value, checked
from hint_adaptive.workers import Pool, open_runner

_DEFAULT = {name: field.default for name, field in Study.model_fields.items()}
_GRACE_SECONDS = 1.0


def explore(
    model: Any,
    parameters: Any,
    *,
    constraints: Sequence[str] = (),
    groups: Mapping[str, Sequence[str]] | None = None,
    budget: int | None = _DEFAULT["budget"],
    seed: int = _DEFAULT["seed"],
    workers: int | None = None,
    vectorized: bool = False,
    strategy: Literal["adaptive", "paper"] = _DEFAULT["strategy"],
    step: float | Literal["auto"] = _DEFAULT["step"],
    repeats: int | Literal["auto"] = _DEFAULT["repeats"],
    threshold: float = _DEFAULT["threshold"],
    timeout: float | None = _DEFAULT["timeout"],
    stop_when_settled: bool = _DEFAULT["stop_when_settled"],
    readouts: Readouts = _DEFAULT["readouts"],
    prior: Literal["add", "multiply"] = _DEFAULT["prior"],
    missing: Missing = _DEFAULT["missing"],
    reference: Callable[..., Any] | str | None = None,
    runs: Any = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Report:
    """Finds which pairs of a simulator's parameters interact, and where. Ctrl-C returns the results so far.

    >>> report = explore(lambda a, b, c: a * b + c, dict.fromkeys("abc", (0, 1)), budget=200, workers=0)
    >>> report.ranking()[0].pair
    ('a', 'b')

    Args:
        model: A function that takes the parameters by keyword, and `seed` if it names it, and returns a
            number or a dict of numbers, traces and fields. Or a fitted scikit-learn estimator, or a dict
            with a study file's `[simulator]` keys.
        parameters: Names to `(low, high)`, `Real`, `Integer`, `Choice`, a frozen SciPy distribution, or a
            number to hold. Or a SALib problem, uqtestfuns' input, a list of scikit-optimize dimensions, or the
            path of a parameter table.
        constraints: Conditions that every run meets, such as "a + b <= 1". They are parsed, never executed.
        groups: Names to lists of parameters, which are then also ranked together. By default a table's.
        budget: Evaluations of every kind. None runs until Ctrl-C, or until settled.
        seed: With `workers=0`, the same seed gives the same report. So it does with the same number of
            workers, until one would have to wait for a late run.
        workers: Ray actors. None uses every core that this process may; 0 runs here, without Ray.
        vectorized: Whether the model takes and returns (n,) arrays.
        strategy: "paper" is the published algorithm.
        step: A fraction of each range.
        repeats: A fixed number of runs to average at each point.
        threshold: The activation that makes a region, in standard deviations.
        timeout: Seconds for one evaluation. Without it, a run that holds the study up for ten times as long
            as any other took is ended, and tried once more with three times that.
        stop_when_settled: Whether to end before the budget once the leading pairs are firm.
        readouts: More numbers to rank from traces: "integral", "max", "min", "peak_time", "spike_count",
            "isi_cv" or a function of a trace; "V.max" for the trace V alone; or a dict with settings, such as
            `{"kind": "spike_count", "trace": "V", "threshold": -20}`.
        prior: "multiply" expects effects to multiply, and so ranks log|y|.
        missing: What the model returns for no value, such as -9999: a number, a list, or a dict by output.
        reference: A cheap model with the same parameters and outputs. Only departures from it are ranked.
        runs: Runs made elsewhere, to start from: a data frame, or the path of a CSV file or a workbook, with a
            column for each parameter and each output. They are not charged, but a few are made again.
        store: A file that keeps every evaluation. The same call resumes it, and a larger budget extends it.
            Without one, a study that has cost over a minute is kept in the state folder: see `report.store`.
        progress: Whether to show a progress bar on standard error.
    """
    path = None if store is None else store_path(store)
    parameters, backend = inputs.parameters_for(
        parameters, simulators.as_backend(model, vectorized, reference)
    )
    with checked():
        study = Study(
            parameters=parameters,
            budget=budget,
            seed=seed,
            strategy=strategy,
            step=step,
            repeats=repeats,
            threshold=threshold,
            timeout=timeout,
            stop_when_settled=stop_when_settled,
            prior=prior,
        ).changed(readouts=readouts, missing=missing, constraints=constraints, groups=groups)
    report, finished = run(study, backend, workers, path, progress, runs)
    if finished and report.store:
        # While the fits are at hand, and so that the store reopens at once.
        with suppress(KeyboardInterrupt):
            report.document()
    return report


def analyze(
    runs: Any,
    parameters: Any = None,
    *,
    outputs: str | Sequence[str] = (),
    constraints: Sequence[str] = (),
    groups: Mapping[str, Sequence[str]] | None = None,
    seed: int = _DEFAULT["seed"],
    threshold: float = _DEFAULT["threshold"],
    prior: Literal["add", "multiply"] = _DEFAULT["prior"],
    missing: Missing = _DEFAULT["missing"],
) -> Report:
    """The report of runs that were made elsewhere. It needs no simulator. The rest is as in `explore`.

    Args:
        runs: A data frame, or the path of a CSV file or a workbook, with a column for each parameter and each
            output.
        parameters: As in `explore`, or a list of columns, each over the range that it covers. By default
            every column but the outputs.
        outputs: The columns to rank. By default every other column of numbers; without `parameters`, those
            named like "y" or "output", or else the last.
    """
    outputs = [outputs] if isinstance(outputs, str) else list(outputs)
    listed = isinstance(parameters, list | tuple) and all(isinstance(name, str) for name in parameters)
    remarks = []
    if parameters is None or listed:
        sheet = read_sheet(runs, [*(parameters or ()), *outputs] if listed else ())
        parameters, remark = parameters_in(sheet, parameters or (), outputs)
        remarks.append(remark)
    else:
        sheet = read_sheet(runs, parameters := inputs.as_parameters(parameters))
    with checked():
        study = Study(
            parameters=parameters, seed=seed, threshold=threshold, prior=prior, budget=None, timeout=None
        ).changed(missing=missing, constraints=constraints, groups=groups)
    table, builder = runs_in(sheet, study, outputs), EvidenceBuilder(study)
    builder.take(replace(table, remarks=(*remarks, *table.remarks)))
    check_missing(study, (evidence := builder.evidence()).outputs)
    return Report(evidence)


@contextmanager
def open_study(
    study: Study,
    backend: simulators.Backend,
    workers: int | None = None,
    store: Path | None = None,
    *,
    pool: Pool | None = None,
    planner: Planner = plan,
    stored: Study | None = None,
    autosave: bool = False,
) -> Iterator[Controller]:
    """A controller with its workers and its store: the one way to open a study.

    Args:
        pool: Workers that are shared with other studies, in place of `workers`.
        stored: The settings that the store keeps, if they are not `study`'s.
        autosave: Whether a costly study without a store is given one.
    """
    Space.of(study)  # Before any worker or file is made for constraints that nothing satisfies.
    if isinstance(backend, ToldBackend):
        backend.build(list(study.parameters))  # It refuses, before any worker starts.
    with ExitStack() as stack:
        runner = stack.enter_context(
            closing(pool.runner(backend, study)) if pool else open_runner(backend, study, workers)
        )
        writer: journal.Journal | journal.Autosave | None = None
        if store:
            writer = stack.enter_context(
                closing(journal.Journal(store, stored or study, backend.fingerprint()))
            )
        elif autosave:
            writer = stack.enter_context(closing(journal.Autosave(study, backend.fingerprint())))
        yield Controller(study, runner, writer, planner, title(backend))


def run(
    study: Study,
    backend: simulators.Backend,
    workers: int | None,
    store: Path | None,
    progress: bool,
    runs: Any = None,
) -> tuple[Report, bool]:
    """The report, and whether the study ran to its end and not to a Ctrl-C."""
    store = store and store.absolute()  # Before the user's code can change the working folder.
    if runs is not None and backend.reference is not None:
        raise SpecError(NO_REFERENCE_VALUES)
    table = None if runs is None else read_runs(runs, study)
    with (
        functions_loaded(study.check_budget()) as study,
        open_study(study, backend, workers, store, autosave=True) as controller,
    ):
        try:
            if table:
                controller.import_runs(table)
            with progress_bar(study.budget, controller, shown=progress) as tick:
                finished = controller.run(tick=tick)
        except KeyboardInterrupt:
            controller.drain(_GRACE_SECONDS)
            finished = False
        report = controller.report()
    return cached(report), finished


def check(study: Study, backend: simulators.Backend, workers: int | None) -> Report:
    """Runs the pilot alone."""
    with (
        functions_loaded(study.changed(strategy="adaptive", budget=None)) as study,
        open_study(study, backend, workers, planner=plan_pilot) as controller,
    ):
        controller.run()
        return controller.report()


def explain(
    study: Report | str | os.PathLike[str],
    first: str,
    second: str,
    *,
    model: Any = None,
    budget: int = DEFAULT_BUDGET,
    output: str | None = None,
    region: int | str = 0,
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
        region: Its letter on the map, or its place among the pair's regions; 0 is the strongest.
        baseline: Where attributions start. A parameter that it leaves out starts at the middle of its range.
        target: What the prototype input aims at: "max" (the default), "min" or a value of the output.
        workers: As in `explore`; with a study file, by default the file's.
        vectorized: As in `explore`.
        reference: As in `explore`.
    """
    readouts: Readouts = ()
    if isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".toml"):
        read = inputs.read_study(os.fspath(model))
        model, readouts = None if isinstance(read.backend, ToldBackend) else read.backend, read.study.readouts
        workers = read.workers if workers is None else workers
    report = study if isinstance(study, Report) else load(study, readouts=readouts)
    backend = None if model is None else simulators.as_backend(model, vectorized, reference)
    explanation = explain_report(
        report,
        first,
        second,
        output,
        region,
        controller=_reopened(report, backend, workers, output) if backend else None,
        baseline=baseline,
        target=target,
        budget=budget,
    )
    return with_relevances(explanation, backend, list(report.study.parameters)) if backend else explanation


@contextmanager
def _reopened(
    report: Report, backend: simulators.Backend, workers: int | None, output: str | None
) -> Iterator[Controller]:
    stored = None
    if report.store:
        # The report may have been loaded with other settings, which must not replace the store's.
        with journal.read(report.store) as (stored, _):
            if stored.identity() != report.study.identity():
                raise SpecError(f"the store {report.store} now holds another study than this report's")
    elif report.evidence.outputs[name := report.output_name(output)].automatic:
        raise SpecError(
            f"new runs of the automatic readout {name!r} need the study's store; "
            "explore with `store=`, or explain without `model`"
        )
    with open_study(report.study, backend, workers, report.store, stored=stored) as controller:
        yield controller
