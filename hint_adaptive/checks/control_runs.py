"""Control runs: a few stored runs, kept at hand so that a model can be asked for them again."""

import numpy as np

from hint_adaptive.study.records import Floats, Results

Reading = dict[str, Floats]
"""By output that has a value: the number, or a trace's mean and some of its samples."""

_SCATTERED = 256
_SAMPLES = 128
_OUTPUTS_WITH_EXTREMES = 4


def reading(results: Results, row: int) -> Reading:
    found: Reading = {}
    for name, values in results.outputs.items():
        samples = np.ravel(values[row])
        samples = samples[np.isfinite(samples)]
        if len(samples) > 1:
            some = np.linspace(0, len(samples) - 1, _SAMPLES).round().astype(int)
            found[name] = np.concatenate([[(samples / len(samples)).sum()], samples[some]])
        elif len(samples):
            found[name] = samples
    return found


class ControlRuns:
    """Successful runs: some regardless of their values, and those with the lowest and the highest."""

    def __init__(self) -> None:
        self._scattered: dict[int, tuple[int, Reading]] = {}
        self._bar = 2**32
        self._extremes: dict[tuple[str, int], tuple[float, int, Reading]] = {}

    def take(self, results: Results) -> None:
        if not len(rows := np.flatnonzero(results.worked)):
            return
        # A fixed shuffle, so that a store always has the same control runs.
        places = (results.runs[rows].astype(np.int64) + 1) * 2_654_435_761 % 2**32
        if places.min() < self._bar:
            for k in np.argsort(places)[: min((places < self._bar).sum(), _SCATTERED)]:
                self._scattered[int(places[k])] = int(results.runs[rows[k]]), reading(results, rows[k])
            self._scattered = dict(sorted(self._scattered.items())[:_SCATTERED])
            if len(self._scattered) == _SCATTERED:
                self._bar = max(self._scattered)
        for name, values in list(results.outputs.items())[:_OUTPUTS_WITH_EXTREMES]:
            if values.ndim == 1 and len(given := rows[np.isfinite(values[rows])]):
                for sign in (1, -1):
                    row = given[(sign * values[given]).argmax()]
                    size = float(sign * values[row])
                    if size > self._extremes.get((name, sign), (-np.inf,))[0]:
                        self._extremes[name, sign] = size, int(results.runs[row]), reading(results, row)

    @property
    def scattered(self) -> dict[int, Reading]:
        """By run, in no order of the study's."""
        return dict(self._scattered.values())

    @property
    def extreme(self) -> dict[int, Reading]:
        first = list(self._extremes.values())[: 2 * _OUTPUTS_WITH_EXTREMES]
        return {run: values for _, run, values in first}
