"""What a reader should know of an output's values, whatever the ranking: gaps, stand-ins and scale."""

from collections import defaultdict

import numpy as np

from hint_adaptive.analysis.bounds import locate
from hint_adaptive.report import formatting
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Floats
from hint_adaptive.study.results import GapGroup

_EXTREMES = 3
"""The values at each end that may be stand-ins."""
_FEWEST_LEVELS = 8
"""An output with fewer other values is a switch, and none of them is out of place."""
_FAR = 5
"""In ranges of all the other values."""
_MANY_DECADES = 4


def gap_groups(evidence: Evidence) -> list[GapGroup]:
    """The runs that did not fail and yet gave an output no value. Outputs with the same gaps share a group."""
    gaps = {name: np.isnan(output.values) & evidence.ran for name, output in evidence.outputs.items()}
    failed = np.zeros(len(evidence.ran), bool)
    failed[[failure.run for failure in evidence.failures]] = True
    for gap in gaps.values():
        failed &= gap  # One that has a value worked at its second try.
    alike = defaultdict(list)
    for name, gap in gaps.items():
        if (gap := gap & ~failed).any():
            alike[np.packbits(gap).tobytes()].append(name)
    groups = []
    for names in alike.values():
        runs = np.flatnonzero(gaps[names[0]] & ~failed)
        bounds, where = locate(evidence, runs, evidence.ran & ~failed)
        groups.append(GapGroup(outputs=names, count=len(runs), bounds=bounds, where=where))
    return groups


def on_values(evidence: Evidence, name: str) -> list[str]:
    """Remarks on values that may dwarf the rest of an output."""
    output, adding = evidence.outputs.get(name), evidence.study.prior == "add"
    # A linear readout of a trace's logarithm holds none of the model's own numbers.
    if output is None or (output.raw is None and not adding):
        return []
    values = np.where(evidence.ran, output.values if output.raw is None else output.raw, np.nan)
    known = np.isfinite(values)
    levels = np.unique(values[known])
    remarks = []
    far = _far_off(evidence, values, levels)
    for value in far:
        runs, text = np.flatnonzero(values == value), _as_typed(value, derived=bool(output.trace))
        remarks.append(
            f"{formatting.runs(len(runs))} returned exactly {text} for {name}, far from its other values "
            f"({locate(evidence, runs, known)[1]}). If that stands for no value, set missing={text}."
        )
    sizes = np.abs(levels[(levels != 0) & ~np.isin(levels, far)])
    if adding and len(sizes) >= _FEWEST_LEVELS:
        low, high = np.quantile(sizes, 0.25, method="lower"), sizes.max()
        if (decades := np.log10(high) - np.log10(low)) >= _MANY_DECADES:
            remarks.append(
                f"{name} spans {decades:.0f} decades or more: a quarter of its values are within "
                f"±{formatting.number(low)}, and the largest size is {formatting.number(high)}. The largest "
                'dominate the scores; prior="multiply" ranks the logarithm instead.'
            )
    return remarks


def _far_off(evidence: Evidence, values: Floats, levels: Floats) -> list[float]:
    """Extremes that stand apart, and that a person chose: they are round, or recur in different places."""

    def chosen(value: float) -> bool:
        cores = evidence.rows.core[np.flatnonzero(values == value) // evidence.study.copies]
        return float(f"{value:.6g}") == value or bool(np.ptp(cores))

    ends = [x for x in np.union1d(levels[:_EXTREMES], levels[-_EXTREMES:]).tolist() if chosen(x)]
    rest = levels[~np.isin(levels, ends)]
    if len(rest) < _FEWEST_LEVELS:
        return []
    low, high = float(rest[0]), float(rest[-1])
    return [value for value in ends if max(low - value, value - high) > _FAR * (high - low)]


def _as_typed(value: float, derived: bool) -> str:
    """The fewest digits that `missing` matches with the value. A mean of equal samples has round-off."""
    with np.errstate(over="ignore"):
        for digits in range(6, 14):
            short = float(text := f"{value:.{digits}g}")
            if value in (short, float(np.float32(short))) or (derived and abs(short / value - 1) < 1e-13):
                return text
    return repr(value)
