"""Reads a PEtab problem of version 1 or 2 into one form.

The petab library can convert version 1 to 2, but version 2 has no log10 noise, so the likelihood would change.
"""

import functools
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.simulators.external import import_extra

Formula = Any
"""A sympy expression."""


class Row(NamedTuple):
    """Of the parameter table, in natural units. What is not given is NaN."""

    nominal: float
    low: float
    high: float
    estimated: bool
    log: bool


class Period(NamedTuple):
    start: float
    """-inf for pre-equilibration."""
    changes: dict[str, Formula]


class Observable(NamedTuple):
    formula: Formula
    noise: Formula
    scale: str
    distribution: str


class Measurement(NamedTuple):
    observable: str
    experiment: str
    time: float
    value: float
    overrides: dict[str, Formula]
    """By placeholder, a number or a parameter."""


class Problem(NamedTuple):
    model: Path
    parameters: dict[str, Row]
    experiments: dict[str, list[Period]]
    observables: dict[str, Observable]
    measurements: list[Measurement]


def listed_files(path: Path) -> tuple[list[Path], list[Path]]:
    """The models and the tables that a problem names."""
    config = _config(path)
    try:
        parts = [config, *config.get("problems", [])]
        models = [name for part in parts for name in part.get("sbml_files", [])]
        models += [model["location"] for model in config.get("model_files", {}).values()]
        tables = [
            name
            for part in parts
            for key, names in part.items()
            if re.fullmatch("(parameter|condition|experiment|observable|measurement|mapping)_files?", key)
            for name in ([names] if isinstance(names, str) else names or [])
        ]
        found = [path.parent / name for name in models], [path.parent / name for name in tables]
    except (AttributeError, KeyError, TypeError):
        raise SpecError(f"{path} does not list its files as PEtab prescribes") from None
    # The library would fetch a URL, and a study could not tell when that changed.
    for name in (*models, *tables):
        if not (path.parent / name).is_file():
            raise SpecError(f"{path.name} names {name!r:.200}, which is not a file on this machine")
    return found


def read_problem(path: Path) -> Problem:
    models, config = listed_files(path)[0], _config(path)
    import_extra("petab.v2", "petab")
    try:
        if len(models) != 1:
            raise ValueError(f"it has {len(models)} models, and exactly one is needed")
        if config.get("extensions"):
            raise ValueError(f"its extensions are not supported: {config['extensions']!r:.200}")
        read = _version_1 if str(config["format_version"]).split(".")[0] == "1" else _version_2
        problem = read(config, path.parent, models[0])
        if not problem.measurements:
            raise ValueError("it has no measurements")
    except Exception as error:  # The library reports a faulty table with whatever pandas or sympy raised.
        cause = getattr(error, "message", None) or str(error) or type(error).__name__
        raise SimulatorError(f"{path} is not a usable PEtab problem: {cause:.1000}") from None
    return problem


def _config(path: Path) -> dict[str, Any]:
    yaml = import_extra("yaml", "petab")
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, RecursionError, yaml.YAMLError) as error:
        raise SpecError(f"{path} cannot be read as YAML: {error}") from None
    if not isinstance(config, dict) or "format_version" not in config:
        raise SpecError(f"{path} is not a PEtab problem's YAML file: it has no format_version")
    return config


def _version_1(config: dict[str, Any], folder: Path, model: Path) -> Problem:
    import pandas as pd
    from petab import v1
    from petab.v1.math import sympify_petab

    for part in config["problems"]:
        part.pop("visualization_files", None)
    problem = v1.Problem.from_yaml(config, base_path=str(folder))
    _check_version_1(problem)
    parse = functools.cache(sympify_petab)

    def cell(row: dict[str, Any], column: str, default: Any) -> Any:
        return default if pd.isna(row.get(column)) or row[column] == "" else row[column]

    def changes(condition: str) -> dict[str, Formula]:
        row = problem.condition_df.loc[condition].drop("conditionName", errors="ignore").dropna()
        return {name: parse(v1.to_float_if_float(value)) for name, value in row.items()}

    def periods(before: str, condition: str) -> list[Period]:
        if not before:
            return [Period(0, changes(condition))]
        first, second = changes(before), changes(condition)
        # An empty cell keeps a state as pre-equilibration left it, but gives a parameter the model's value.
        for name in first:
            if name not in second and not problem.model.is_state_variable(name):
                second[name] = parse(problem.model.get_parameter_value(name))
        return [Period(-math.inf, first), Period(0, second)]

    def overrides(row: dict[str, Any]) -> dict[str, Formula]:
        return {
            f"{kind}Parameter{number}_{row['observableId']}": parse(value)
            for kind in ("observable", "noise")
            for number, value in enumerate(
                v1.split_parameter_replacement_list(row.get(f"{kind}Parameters")), 1
            )
        }

    rows = problem.measurement_df.to_dict("records")
    pairs = [(cell(row, "preequilibrationConditionId", ""), row["simulationConditionId"]) for row in rows]
    uses = Counter(condition for _, condition in set(pairs))
    names = {pair: pair[1] if uses[pair[1]] == 1 or not pair[0] else ":".join(pair) for pair in pairs}
    return Problem(
        model,
        {
            name: Row(
                nominal=float(row.get("nominalValue", math.nan)),
                low=float(row["lowerBound"]),
                high=float(row["upperBound"]),
                estimated=bool(int(row["estimate"])),
                log=row["parameterScale"] != "lin",
            )
            for name, row in problem.parameter_df.to_dict("index").items()
        },
        {name: periods(*pair) for pair, name in names.items()},
        {
            name: Observable(
                parse(row["observableFormula"]),
                parse(row["noiseFormula"]),
                cell(row, "observableTransformation", "lin"),
                cell(row, "noiseDistribution", "normal"),
            )
            for name, row in problem.observable_df.to_dict("index").items()
        },
        [
            Measurement(
                row["observableId"], names[pair], float(row["time"]), row["measurement"], overrides(row)
            )
            for row, pair in zip(rows, pairs, strict=True)
        ],
    )


def _check_version_1(problem: Any) -> None:
    """The checks of the library's `lint_problem`, which only logs what they find."""
    from petab.v1 import lint

    for table in ("condition", "observable", "measurement", "parameter"):
        if getattr(problem, f"{table}_df") is None:
            raise ValueError(f"it has no {table} table")
    model, conditions, observables = problem.model, problem.condition_df, problem.observable_df
    lint.check_condition_df(conditions, model, observables)
    lint.check_observable_df(observables)
    lint.check_measurement_df(problem.measurement_df, observables)
    lint.assert_measurement_conditions_present_in_condition_table(problem.measurement_df, conditions)
    lint.check_parameter_df(problem.parameter_df, model, observables, problem.measurement_df, conditions)
    lint.assert_model_parameters_in_condition_or_parameter_table(model, conditions, problem.parameter_df)


def _version_2(config: dict[str, Any], folder: Path, model: Path) -> Problem:
    from petab import v2

    # Loading a PySB model would run it.
    if (language := next(iter(config["model_files"].values())).get("language")) != "sbml":
        raise ValueError(f"its model is written in {language!r}, and only SBML is supported")
    problem = v2.Problem.from_yaml(config, base_path=folder)
    if errors := [i.message for i in problem.validate() if i.level >= v2.lint.ValidationIssueSeverity.ERROR]:
        raise ValueError(" ".join(errors))
    placeholders = {o.id: [*o.observable_placeholders, *o.noise_placeholders] for o in problem.observables}

    def row(parameter: Any) -> Row:
        numbers = (parameter.nominal_value, parameter.lb, parameter.ub)
        nominal, low, high = (math.nan if number is None else number for number in numbers)
        return Row(nominal, low, high, parameter.estimate, log=True)

    def observable(entry: Any) -> Observable:
        scale, _, distribution = entry.noise_distribution.value.rpartition("-")
        return Observable(entry.formula, entry.noise_formula, scale or "lin", distribution)

    def period(entry: Any) -> Period:
        changes = problem.get_changes_for_period(entry)
        return Period(entry.time, {change.target_id: change.target_value for change in changes})

    def measurement(entry: Any) -> Measurement:
        values = [*entry.observable_parameters, *entry.noise_parameters]
        overrides = dict(zip(map(str, placeholders[entry.observable_id]), values, strict=True))
        return Measurement(
            entry.observable_id, entry.experiment_id or "", entry.time, entry.measurement, overrides
        )

    experiments = {"": [Period(0, {})]}
    experiments |= {entry.id: list(map(period, entry.sorted_periods)) for entry in problem.experiments}
    return Problem(
        model,
        {parameter.id: row(parameter) for parameter in problem.parameters},
        experiments,
        {entry.id: observable(entry) for entry in problem.observables},
        list(map(measurement, problem.measurements)),
    )
