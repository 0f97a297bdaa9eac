"""A study's results at one moment, as numbers. Every view is made from these.

The analysis is imported when it is needed: SciPy takes longer to load than a cached ranking does.
"""

import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, get_args

import numpy as np

from hint_adaptive.errors import SpecError
from hint_adaptive.report.cache import Ranked, RankingCache
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.importance import GroupPair, Importance, MainEffect, PairMean, Sensitivity, Triple
from hint_adaptive.study.records import Floats
from hint_adaptive.study.results import FailureGroup, GapGroup, Interaction, Order, PairMap, Rankings
from hint_adaptive.study.spec import Study
from hint_adaptive.system.threads import one_blas_thread

if TYPE_CHECKING:
    from hint_adaptive.analysis import Ranking


class BaseReport:
    """It never changes. Each output is analysed when it is first asked about, from any thread."""

    def __init__(self, evidence: Evidence, store: Path | None = None) -> None:
        self.evidence = evidence
        self.store = store and store.absolute()
        """Where the study is kept, if it is."""
        self._analyses: dict[str, Ranking] = {}
        self._rankings: dict[str, Ranked] = {}
        self._cache: RankingCache | None = None
        self._documents: dict[tuple[str, str], Rankings] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type["BaseReport"], tuple[Evidence, Path | None]]:
        return type(self), (self.evidence, self.store)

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
    def imported(self) -> int:
        """Runs made elsewhere. They are not among the evaluations."""
        return self.evidence.imported

    @property
    def outputs(self) -> list[str]:
        return list(self.evidence.outputs)

    @cached_property
    def failure_groups(self) -> list[FailureGroup]:
        """How many runs failed, why and where."""
        from hint_adaptive.analysis.bounds import failure_groups

        return failure_groups(self.evidence)

    @cached_property
    def gap_groups(self) -> list[GapGroup]:
        """In how many of the other runs each output has no value, and where."""
        from hint_adaptive.report.remarks import gap_groups

        return gap_groups(self.evidence)

    def output_name(self, output: str | None) -> str:
        """The output meant by an `output` argument."""
        if output is None:
            return next(iter(self.outputs), "y")
        if output not in self.outputs:
            raise SpecError(
                f"there is no output {output!r}; the outputs are {', '.join(self.outputs) or 'none yet'}"
            )
        return output

    def analysis(self, output: str | None = None) -> "Ranking":
        from hint_adaptive.analysis import Ranking, estimate

        name = self.output_name(output)
        with self._lock:
            if name not in self._analyses:
                self._analyses[name] = Ranking(estimate(self.evidence, name))
            return self._analyses[name]

    def ranking(self, by: Order = "local", output: str | None = None) -> list[Interaction]:
        """Every pair, best first, by its local score, global score or share. `output` defaults to the first."""
        return list(self.document(by, output).interactions)

    def interaction(self, first: str, second: str, output: str | None = None) -> Interaction:
        """One pair's entry of the ranking."""
        pair = self.evidence.space.pair(first, second)
        return self._ranked(output).document.interactions[pair]

    def global_scores(self, output: str | None = None) -> Floats:
        """(pairs, 3): each pair's global score and its interval, which may be infinite. It draws no map."""
        with self._lock, one_blas_thread():
            scores = self.analysis(output).estimate.scores
            return np.column_stack([scores.magnitude, scores.low, scores.high])

    def map(self, first: str, second: str, output: str | None = None) -> PairMap:
        """Where the pair interacts. Cell c is centred at (c + 0.5) / 100 of a parameter's range.

        A cell in which the simulator has only failed is NaN.
        """
        space = self.evidence.space
        pair = space.pair(first, second)
        with self._lock, one_blas_thread():
            found = self.analysis(output).estimate
            maps = np.where(found.unknown(pair), np.nan, found.maps(pair))
        if space.index(first) > space.index(second):
            maps = maps.transpose(0, 2, 1)
        return PairMap((first, second), maps[0].copy(), maps[1].copy())

    def importance(self, output: str | None = None) -> Importance:
        """The output's mean and deviation, and what its variance is due to."""
        return self._ranked(output).document.importance

    def sensitivity(self, output: str | None = None) -> list[Sensitivity]:
        """Each parameter's first-order and total Sobol index, and whether it can be fixed."""
        return list(self.importance(output).parameters)

    def group_sensitivity(self, output: str | None = None) -> list[Sensitivity]:
        """The same for each group. A parameter in no group is a group of its own."""
        return list(self._grouped(output).groups)

    def group_ranking(self, output: str | None = None) -> list[GroupPair]:
        """Every pair of groups, by its share of the variance."""
        return list(self._grouped(output).group_pairs)

    def _grouped(self, output: str | None) -> Importance:
        if not self.study.groups:
            raise SpecError('the study has no groups; give them as groups={"name": ["a", "b"], ...}')
        return self.importance(output)

    def triples(self, output: str | None = None) -> list[Triple]:
        """The triples of parameters with the largest shares of the variance."""
        return list(self.importance(output).triples)

    def main_effect(self, name: str, output: str | None = None) -> MainEffect:
        """The mean output along one parameter, over all the others."""
        from hint_adaptive.analysis import importance

        with self._lock, one_blas_thread():
            return importance.main_effect(self.analysis(output).shares, name, self.output_name(output))

    def pair_mean(self, first: str, second: str, output: str | None = None) -> PairMean:
        """The mean output on a grid of two parameters, over all the others."""
        from hint_adaptive.analysis import importance

        with self._lock, one_blas_thread():
            return importance.pair_mean(self.analysis(output).shares, first, second, self.output_name(output))

    def document(self, by: Order = "local", output: str | None = None) -> Rankings:
        """The ranking, with the step and its reason, the noise, the failures and what could be hidden."""
        if by not in get_args(Order):
            raise SpecError(f'a ranking is by "local", "global" or "share", not {by!r}')
        key = (by, self.output_name(output))
        if key not in self._documents:
            self._documents[key] = self._ranked(output).by(by)
        return self._documents[key]

    def cache_in(self, folder: Path) -> Self:
        """Keeps its rankings in a folder, and takes from there any that were made of the same evidence."""
        with self._lock:
            self._cache = RankingCache(folder, self.evidence)
            for name, ranked in self._rankings.items():
                self._cache.put(name, ranked)
        return self

    def _ranked(self, output: str | None) -> Ranked:
        name = self.output_name(output)
        if name not in self._rankings:
            with self._lock:
                if name not in self._rankings:
                    self._rankings[name] = (self._cache and self._cache.get(name)) or self._rank(output)
        return self._rankings[name]

    def _rank(self, output: str | None) -> Ranked:
        from hint_adaptive.report.ranking import ranked

        name = self.output_name(output)
        with one_blas_thread():
            found = ranked(self.analysis(output), name, self.failure_groups, self.gap_groups)
        if self._cache:
            self._cache.put(name, found)
        return found
