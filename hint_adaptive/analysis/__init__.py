"""Pure functions of the evidence: differences, maps, scores and verdicts. Nothing here calls a simulator."""

from hint_adaptive.analysis.adaptive import Adaptive
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.emulator import Emulator
from hint_adaptive.analysis.estimate import Estimate
from hint_adaptive.analysis.exact import Exact, is_enumerated
from hint_adaptive.analysis.published import Published
from hint_adaptive.analysis.ranking import Ranking
from hint_adaptive.store.evidence import Evidence

__all__ = ["Adaptive", "Differences", "Emulator", "Estimate", "Ranking", "estimate"]


def estimate(evidence: Evidence, output: str) -> Estimate:
    """By the estimator of the study's strategy."""
    differences = Differences(evidence, output)
    if is_enumerated(differences):
        return Exact(differences)
    return Published(differences) if evidence.study.strategy == "paper" else Adaptive(differences)
