"""How a budget is shared over time: scouting early, proofs late."""

import numpy as np

from hint_adaptive.analysis import Adaptive
from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Role

_EARLY_PROOF = 0.04
_FINAL_PROOF = 0.1
_FIRST_PROOF = 0.3
_ENDING = 0.15
_SCOUTING = 1.5


def round_size(estimate: Adaptive, room: int, size: int, least: int) -> int:
    """The rows for one output's turn."""
    evidence = estimate.differences.evidence
    if len(evidence.outputs) > 1:
        share = max(size // min(len(evidence.outputs), 4), 16, least)
        size = min(size, share // (1 if estimate.suspected.any() else 2) + 1)
    if ending(evidence, room):
        return min(size, max(room // 2, 8, least), room)  # a verdict takes a few rounds
    return min(size, room - int(0.9 * _reserve(evidence, room)))


def scouting_claim(estimate: Adaptive, room: int) -> float:
    """Against 1 for refinement. It falls as the hidden regions get small, but never to nothing."""
    scouted = (estimate.differences.quads.role == Role.SCOUT).sum()
    # A find is worth more while there is budget left to map it.
    left = room / (room + len(estimate.differences.values))
    claim = _SCOUTING * left / (1 + scouted / 2000) * (0.25 if estimate.space.size < 5 else 1)
    return float((1 - estimate.suspected.mean()) * max(0.12, claim))


def _reserve(evidence: Evidence, room: int) -> float:
    """The last rows of the budget, in which verdicts come first."""
    return _ENDING * (len(evidence.pending) + room)


def ending(evidence: Evidence, room: int) -> bool:
    return room <= _reserve(evidence, room)


def proof_allowance(estimate: Adaptive, room: int, size: int) -> float:
    """Rows for peaks and verdicts. Most wait for the end of the budget, when the fits know where to put them.

    Under noise a verdict takes too many rounds to wait. The first is worth more than any score.
    """
    d = estimate.differences
    roles, outputs = d.evidence.rows.role, min(len(d.evidence.outputs) ** 0.7, 6)
    spent = np.isin(roles, (Role.PEAK, Role.VERDICT)).sum()
    if d.noisy or ending(d.evidence, room):
        share = _FINAL_PROOF if estimate.confirmed.any() else _FIRST_PROOF
    else:
        share = _EARLY_PROOF
    return float(min(outputs * share * (len(roles) + size) - spent, 0.8 * size))
