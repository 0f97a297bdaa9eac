"""How a budget is shared over time: scouting early, proofs late."""

import numpy as np

from hint_adaptive.analysis import Adaptive
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Role

_EARLY_PROOF = 0.04
_FINAL_PROOF = 150
_ENDING = 0.15
_SCOUTING = 1.5


def round_size(estimate: Adaptive, room: int, size: int, least: int) -> int:
    """The rows for one output's turn."""
    evidence = estimate.differences.evidence
    if len(evidence.outputs) > 1:
        share = max(size // min(len(evidence.outputs), 4), 16, least)
        size = min(size, share // (1 if estimate.seen.any() else 2) + 1)
    if ending(evidence, room):
        return min(size, max(room // 2, 12, least))  # a verdict takes a few rounds
    return min(size, room - int(0.9 * _reserve(evidence, room)))


def scouting_claim(estimate: Adaptive, room: int) -> float:
    """Against 1 for refinement. It falls as the hidden regions get small, but never to nothing."""
    scouted = (estimate.differences.quads.role == Role.SCOUT).sum()
    unseen = 1 - estimate.seen.mean()
    # A find is worth more while there is budget left to map it.
    left = room / (room + len(estimate.differences.values))
    claim = _SCOUTING * left / (1 + scouted / 2000) * (0.25 if estimate.space.size < 5 else 1)
    return float(np.sqrt(unseen) * max(0.12, claim))


def _reserve(evidence: Evidence, room: int) -> float:
    """The last rows of the budget, in which verdicts come first."""
    budget = len(evidence.pending) + room
    return max(_ENDING * budget, min(30, budget / 4))


def ending(evidence: Evidence, room: int) -> bool:
    return room <= _reserve(evidence, room)


def proof_allowance(evidence: Evidence, room: int, size: int) -> float:
    """Rows for peaks and verdicts. Most wait for the end of the budget, when the fits know where to put them."""
    roles, outputs = evidence.rows.role, min(len(evidence.outputs), 3) ** 0.7
    spent = np.isin(roles, (Role.PEAK, Role.VERDICT)).sum()
    if ending(evidence, room):
        return float(min(outputs * max(_FINAL_PROOF, 1.5 * _EARLY_PROOF * len(roles)) - spent, 0.8 * size))
    return float(min(outputs * (_EARLY_PROOF * len(roles) + 4) - spent, size / 2))
