"""Whether a model still gives the stored results, within its own noise."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hint_adaptive.checks.control_runs import ControlRuns, Reading
from hint_adaptive.study.records import Failure, Floats

Rerun = Callable[[Sequence[int]], dict[int, Reading | Failure]]

_QUICK_CHECK = (0.02, 6, 64)
"""The share of the stored runs that is made again, and the fewest and the most runs."""
_THOROUGH_CHECK = (0.2, 64, 256)
_FEW_NOISY = 12
_MOST_NOISY = 64
_REPEATS = 3
_REPEATS_TO_REFUSE = 5
_TRIES = 20
"""A model may fail by chance, so a point has stopped working only after this many failures in a row."""
_SUSPICIOUS = 0.3
_FALSE_REFUSAL = 1e-4
_SPARE_SECONDS = 2.0
_ROUND_OFF = 1e-13
_SAME = 1e-7
"""Of an output's spread. Another processor or BLAS moves a solver's results by less."""
_NEGLIGIBLE = 1e-4
"""The same, for an output that does not repeat itself: a solver may depend on the runs before or beside it."""


class Difference(NamedTuple):
    run: int
    words: str


class Comparison:
    """`seconds` is the cost of one run, and `evaluations` the number stored."""

    def __init__(self, controls: ControlRuns, rerun: Rerun, seconds: float, evaluations: int) -> None:
        self._scattered, self._extreme = list(controls.scattered), list(controls.extreme)
        self._stored = controls.scattered | controls.extreme
        self._rerun = rerun
        self._evaluations = evaluations
        self._spare_runs = int(min(max(_SPARE_SECONDS / max(seconds, 1e-9), evaluations / 5), 400))
        self._new: dict[int, list[Reading]] = defaultdict(list)
        self._broken: Difference | None = None
        samples = defaultdict(list)
        for stored in self._stored.values():
            for name, values in stored.items():
                samples[name].append(values)
        self._spread = {name: _spread(np.concatenate(values)) for name, values in samples.items()}

    def difference(self, thorough: bool) -> Difference | None:
        """Makes a few runs if they give the stored values, and more to tell a change from noise."""
        share, fewest, most = _THOROUGH_CHECK if thorough else _QUICK_CHECK
        count = int(np.clip(share * self._evaluations, fewest, most))
        runs = list(dict.fromkeys(self._extreme + self._scattered[:count]))
        self._repeat(runs, 1)
        names = list(dict.fromkeys(name for run in runs for name in self._unlike(run)))
        if self._broken or not names:
            return self._broken
        few = self._scattered[:_FEW_NOISY]
        self._repeat(few, 2)
        return self._steady([name for name in names if not self._varies(name)]) or self._noisy(
            [name for name in names if self._varies(name)], thorough
        )

    def _repeat(self, runs: Sequence[int], times: int) -> None:
        """Runs each until it has that many new readings. One that times out says nothing either way."""
        for turn in range(times):
            wanted = [run for run in runs if len(self._new[run]) == turn]
            # A vectorized model's noise may depend on the places in its call, so they differ every time.
            wanted = np.random.default_rng(turn).permutation(wanted).tolist()
            tries = 0
            while wanted and not self._broken:
                # Runs may also fail for being made together, as when licences are few.
                batch = wanted[:1] if tries else wanted
                outcomes = self._rerun(batch)
                failures = [x for x in outcomes.values() if isinstance(x, Failure) and x.kind != "timeout"]
                for run, outcome in outcomes.items():
                    if not isinstance(outcome, Failure):
                        self._new[run].append(outcome)
                tries = tries + 1 if len(failures) == len(batch) else 0
                wanted = [failure.run for failure in failures] + wanted[len(batch) :]
                if tries == _TRIES:
                    words = f"it worked, and now fails with: {failures[0].message}"
                    self._broken = Difference(wanted[0], words)

    def _same(self, name: str, one: Reading, other: Reading) -> bool:
        if name not in one or name not in other:
            return name not in one and name not in other
        slack = _SAME * self._spread.get(name, 0)
        return bool(np.isclose(one[name], other[name], _ROUND_OFF, slack).all())

    def _unlike(self, run: int) -> list[str]:
        """The outputs whose stored value the first new run did not give."""
        old = self._stored[run]
        return [name for new in self._new[run][:1] for name in old | new if not self._same(name, old, new)]

    def _varies(self, name: str) -> bool:
        return any(not self._same(name, new[0], other) for new in self._new.values() for other in new[1:])

    def _steady(self, names: list[str]) -> Difference | None:
        """An output that has repeated itself so far has changed, unless its noise is a rare event."""
        for name in names:
            runs = [run for run in self._stored if name in self._unlike(run)]
            rare = len(runs) < sum(map(bool, self._new.values())) / 2
            for times in range(2, max(self._spare_runs * rare, _REPEATS_TO_REFUSE) + 1):
                self._repeat(runs[:1], times)
                if self._broken or not self._same(name, self._new[runs[0]][0], self._new[runs[0]][-1]):
                    break
            if self._broken or not self._varies(name):
                return self._broken or self._in_words(name, runs[0])
        return self._broken

    def _noisy(self, names: list[str], thorough: bool) -> Difference | None:
        # The extremes have no say here: they were chosen for their luck.
        if not names:
            return None
        if not thorough:
            few = self._scattered[:_FEW_NOISY]
            self._repeat(few, _REPEATS)
            if min(self._chance(name, few)[0] for name in names) > _SUSPICIOUS / len(names):
                return self._broken
        many = self._scattered[:_MOST_NOISY]
        self._repeat(many, _REPEATS_TO_REFUSE)
        for name in names:
            chance, run = self._chance(name, many)
            if chance < _FALSE_REFUSAL / len(names):
                return self._in_words(name, run, ", and such differences are beyond its noise")
        return self._broken

    def _chance(self, name: str, runs: list[int]) -> tuple[float, int]:
        """At most how often the stored values would stand out so by luck, and the run where they do most."""
        readings = {run: [self._stored[run], *self._new[run][:_REPEATS_TO_REFUSE]] for run in runs}
        most = max(map(len, readings.values()))
        runs = [run for run in runs if len(readings[run]) == most]
        values = np.array([[each.get(name, [np.nan])[0] for each in readings[run]] for run in runs])
        if most < 3 or np.isnan(values).all():
            return 1.0, runs[0]
        gaps = np.isnan(values)
        values = np.where(gaps.any(axis=1, keepdims=True), 0, values)
        unit = np.abs(values).max() or 1.0
        values /= unit
        floor = max(_NEGLIGIBLE * self._spread.get(name, 0) / unit, _ROUND_OFF)
        others = np.stack([np.delete(values, k, axis=1) for k in range(most)], axis=1)
        noise = others.std(axis=2)
        # How far each value lies from the rest of its point's, by a rule that treats them all alike.
        typical = np.median(noise)
        off = np.arcsinh((values - others.mean(axis=2)) / (noise + typical + floor))
        off[np.abs(values - others.mean(axis=2)) < floor] = 0
        scores = (off, -off, np.abs(off), gaps * 1.0, gaps * -1.0)
        return min(map(_tail, scores)), runs[int(np.abs(off[:, 0]).argmax())]

    def _in_words(self, name: str, run: int, more: str = "") -> Difference:
        old, new = self._stored[run].get(name), self._new[run][0].get(name)
        if old is None or new is None:
            change = "no value, and now has one" if old is None else "a value, and now has none"
            return Difference(run, f"{name!r} had {change}")
        old, new = np.broadcast_arrays(old, new)
        k = int(np.abs(old - new).argmax())
        what = repr(name) if len(old) == 1 else f"{'a sample' if k else 'the mean'} of {name!r}"
        return Difference(run, f"{what} was {float(old[k])!r} and is now {float(new[k])!r}{more}")


def _spread(values: Floats) -> float:
    return float(np.median(np.abs(values - np.median(values))))


def _tail(scores: Floats) -> float:
    """Chernoff's bound on the chance that a random pick from each row sums to as much as the first column."""
    excess = scores - scores[:, :1]
    rates = np.geomspace(0.05, 50, 40)[:, None, None] / (np.abs(excess).max() or 1)
    return float(np.exp(min(np.log(np.exp(rates * excess).mean(axis=2)).sum(axis=1).min(), 0)))
