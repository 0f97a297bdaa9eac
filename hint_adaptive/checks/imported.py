"""Whether runs made elsewhere are the model's own. A few are made again, as control runs that are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hint_adaptive.errors import SpecError
from hint_adaptive.readouts import Output
from hint_adaptive.readouts.rounding import Rounding
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Bools, Floats, Imported, Ints, Role
from hint_adaptive.study.space import Space

NO_REFERENCE_VALUES = "imported runs have no values of the reference model; give either runs or a reference"
CONTROLS = 3
REPEATS = 3
"""More runs at each point, with other seeds, if the first ones differ from the table."""
_SAME = 1e-4
"""Of an output's spread. Another machine or solver version moves results by less."""
_STEEPNESS = 10
"""An output moves by at most this many standard deviations over a parameter's range, where it is checked."""
_MOST_ROUNDING = 0.05
_FALSE_REFUSAL = 1e-4
_NOISES = 6


def _keys(points: Floats) -> list[bytes]:
    return [point.tobytes() for point in points]


def unseen(table: Imported, earlier: Sequence[Imported]) -> Imported | None:
    """The rows at points that have not been imported before. Refuses another result at one that has."""
    keys = _keys(table.points)
    new = np.ones(len(keys), bool)
    for old in earlier:
        at = {key: row for row, key in enumerate(_keys(old.points))}
        known = np.array([key in at for key in keys])
        new &= ~known
        for name, heading in _headings(table, list(old.outputs)).items():
            # Where a point was repeated, the last run stands for all.
            now = {
                key: value
                for key, value in zip(keys, table.outputs[heading].tolist(), strict=True)
                if key in at
            }
            was = old.outputs[name][[at[key] for key in now]]
            changed = ~np.isclose(was, list(now.values()), 1e-12, 0, equal_nan=True)
            repeated = len(now) < known.sum() or len(at) < len(old.points)
            if changed.any() and not repeated:
                raise SpecError(
                    f"{changed.sum()} of these runs were imported before with another value of {heading!r}; "
                    "undo the change, or give another store"
                )
    if not new.any():
        return None
    outputs = {name: values[new] for name, values in table.outputs.items()}
    return Imported(table.points[new], table.seeds[new], outputs, table.remarks)


def _headings(table: Imported, names: Sequence[str]) -> dict[str, str]:
    """By the name of an output, its column. If there is one of each, they belong together."""
    spelt = {heading.casefold(): heading for heading in table.outputs}
    found = {name: name if name in table.outputs else spelt.get(name.casefold(), "") for name in names}
    if len(names) == len(table.outputs) == 1:
        return {names[0]: next(iter(table.outputs))}
    return {name: heading for name, heading in found.items() if heading}


def as_outputs(table: Imported, outputs: Mapping[str, Output]) -> Imported:
    """The table under the names of the model's outputs. Only single numbers can be imported."""
    names = [name for name, output in outputs.items() if not output.trace]
    if not (headings := _headings(table, names)):
        raise SpecError(
            f"the runs have the results {', '.join(table.outputs):.300}, and the model returns the numbers "
            f"{', '.join(names) or 'none, only traces':.300}; give a column the name of its output"
        )
    remarks = table.remarks
    if rest := [heading for heading in table.outputs if heading not in headings.values()]:
        remarks += (
            f"These imported columns are not numbers that the model returns: {', '.join(rest):.300}.",
        )
    renamed = {name: table.outputs[heading] for name, heading in headings.items()}
    return replace(table, outputs=renamed, remarks=remarks)


def controls(table: Imported, count: int) -> Ints:
    """Rows with low, middling and high results. The extremes would be chosen for their luck."""
    values = np.array(list(table.outputs.values()))
    whole = np.flatnonzero((given := np.isfinite(values).sum(axis=0)) == given.max())
    ordered = whole[np.argsort(values[0, whole], kind="stable")]
    places = ((np.arange(count) + 0.5) / max(count, 1) * len(ordered)).astype(int)
    return np.array(np.unique(ordered[places]), int)


def control_rows(evidence: Evidence, point: Floats) -> Ints:
    rows = np.flatnonzero(evidence.rows.role == Role.CONTROL)
    return rows[np.flatnonzero((evidence.points(rows) == point).all(axis=1))]


def _by_row(evidence: Evidence, name: str) -> Floats:
    output = evidence.outputs[name]
    return evidence.by_row(output.values if output.raw is None else output.raw)


def _tolerance(space: Space, points: Floats, values: Floats, rows: Ints) -> Floats:
    """What rounding in the table, of parameters and of results, may account for at these rows."""
    moved = np.zeros(len(rows))
    for axis, unit in zip(space.axes, points.T, strict=True):
        if not axis.discrete:
            # Twelve digits undo the round-off of the way to unit coordinates and back.
            written = np.array(
                [float(f"{x:.12g}") for x in axis.numbers(unit[np.r_[rows, : min(len(unit), 500)]])]
            )
            at = written[: len(rows)]
            moved += np.abs(axis.unit(at + Rounding.of(written).gaps(at) / 2) - axis.unit(at))
    share = _SAME + np.minimum(_STEEPNESS * moved, _MOST_ROUNDING)
    return np.asarray(
        share * np.nanstd(values) + Rounding.of(values).gaps(values[rows]) + 1e-12 * np.abs(values[rows])
    )


def _words(space: Space, name: str, point: Floats, old: float, new: float) -> str:
    where = ", ".join(
        f"{key}={x:.6g}" if isinstance(x, float) else f"{key}={x!r}" for key, x in space.point(point).items()
    )
    return f"at {where:.600}, {name} is {old:.8g} in the table, and the model gives {new:.8g}"


def difference(evidence: Evidence, table: Imported, rows: Ints) -> str | None:
    """How the control runs differ from these rows of a table, beyond its rounding and their own scatter."""
    from scipy.stats import f

    made = [control_rows(evidence, point) for point in table.points[rows]]
    for name, column in table.outputs.items():
        values = _by_row(evidence, name)
        new = [values[each][np.isfinite(values[each])] for each in made]
        known: Bools = np.isfinite(column[rows]) & np.array([len(each) > 0 for each in new])
        if not known.any():
            continue
        new, at = [each for each, wanted in zip(new, known, strict=True) if wanted], rows[known]
        counts, means = np.array([len(each) for each in new]), np.array([each.mean() for each in new])
        excess = np.maximum(
            np.abs(means - column[at]) - _tolerance(evidence.space, table.points, column, at), 0
        )
        allowed = 0.0
        if freedom := int((counts - 1).sum()):
            variance = sum(each.var() * len(each) for each in new) / freedom
            allowed = variance * f.isf(_FALSE_REFUSAL / len(table.outputs), len(at), freedom)
        if np.mean(excess**2 / (1 + 1 / counts)) > allowed:
            k = int(excess.argmax())
            return _words(evidence.space, name, table.points[at[k]], column[at[k]], means[k])
    return None


def vetted(evidence: Evidence) -> Evidence:
    """Without each table that its control runs contradict, and with a remark that says so.

    A campaign takes a table before its control runs are told, and only later learns the model's noise.
    """
    role = evidence.rows.role
    if not evidence.imported or Role.CONTROL not in role:
        return evidence
    rows = np.flatnonzero(role == Role.IMPORTED)
    for table in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
        if words := next(filter(None, (_contradiction(evidence, table, x) for x in evidence.outputs)), None):
            remark = (
                f"{len(table):,} imported runs are left out as another model's, unless more runs show that "
                f"this one is as random: {words}."
            )
            evidence = replace(evidence.without(table), import_remarks=(*evidence.import_remarks, remark))
    return evidence


def _noise(evidence: Evidence, values: Floats) -> float:
    from hint_adaptive.analysis.character import characterise  # Opening a store must not wait for SciPy.

    return characterise(evidence, values).noise


def _contradiction(evidence: Evidence, table: Ints, name: str) -> str | None:
    """How a control run differs from a table's row, by more than the model's noise could make it."""
    values, points = _by_row(evidence, name), evidence.points(table)
    column, rows = values[table], np.flatnonzero(evidence.rows.role == Role.CONTROL)
    for point, new in zip(evidence.points(rows), values[rows], strict=True):
        at = np.flatnonzero((points == point).all(axis=1) & np.isfinite(column))
        # Where a point has had more control runs, `difference` has judged them.
        if len(at) and len(control_rows(evidence, point)) == 1:
            excess = (np.abs(column[at] - new) - _tolerance(evidence.space, points, column, at)).min()
            if excess > 0 and excess > _NOISES * _noise(evidence, values):
                return _words(evidence.space, name, point, column[at[0]], new)
    return None
