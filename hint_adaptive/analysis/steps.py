"""The choice of one step for all of an output's scores and maps."""

from typing import NamedTuple

import numpy as np

from hint_adaptive.analysis.differences import Differences, groups
from hint_adaptive.study.records import Floats, Role
from hint_adaptive.study.spec import FINEST_STEP, Study

LADDER = (FINEST_STEP, 0.03, 0.1, 0.3, 0.95)
ROUGH_STEP = 0.1
NESTED_PROBES = (4, 12)
"""Cores probed at nested steps: at first, and if those are not clear."""
NESTED_STEPS = 4
_JUMP = 0.05
_MARGIN = 3
_SEEDED_MARGIN = 1
_FAINT = 0.003


class Step(NamedTuple):
    size: float
    reason: str
    wanted_probes: int = 0
    """How many nested probes the choice should rest on."""
    rough: bool = False

    @property
    def spans_box(self) -> bool:
        """Its stencils all cover the centre, so they cannot tell places apart."""
        return self.size >= 0.5


def widest(study: Study) -> float:
    return LADDER[-1] if study.step == "auto" else study.step


def choose(d: Differences) -> Step:
    asked = d.evidence.study.step
    if d.noisy:
        chosen = _above_randomness(d)
    else:
        chosen = _above_floor(d)
        if chosen.size < ROUGH_STEP:
            chosen = _agreeing(d, chosen)
    if asked == "auto":
        return chosen
    return Step(asked, "it was asked for", min(chosen.wanted_probes, NESTED_PROBES[0]), chosen.rough)


def _above_floor(d: Differences) -> Step:
    """Wide differences tell how large H is, even where the floor hides it from narrow ones."""
    sizes = [
        np.quantile(np.abs(d.value[clear]), 0.75) / step**2
        for step in np.unique(d.step[d.clear])
        if (clear := d.clear & (d.step == step)).sum() > 1
    ]
    if not sizes:
        return Step(FINEST_STEP, "no difference at any step has yet asked for a wider one")
    floor = float(np.median(d.floor[d.known]))
    step = next((step for step in LADDER[:-1] if max(sizes) * step**2 > _MARGIN * floor), LADDER[-1])
    if step == FINEST_STEP:
        return Step(step, "its differences clear the noise floor")
    return Step(step, f"at smaller steps the differences drown in a noise floor of {floor:.2g}")


def nested(d: Differences) -> Floats:
    """H across a cut of the parameters, as (cores, 4): at the first four steps, around one centre each."""
    probes = np.flatnonzero(d.quads.role == Role.NESTED)
    quads = probes[: len(probes) // NESTED_STEPS * NESTED_STEPS].reshape(-1, NESTED_STEPS)
    derivative = np.where(d.clear[quads], d.value[quads], 0) / d.step[quads] ** 2
    return np.asarray(derivative[(d.known[quads] & (d.step[quads] == LADDER[:NESTED_STEPS])).all(axis=1)])


def _agreeing(d: Differences, chosen: Step) -> Step:
    def discord(first: Floats, second: Floats) -> float:
        return float(np.abs(first - second).sum() / (np.abs(first).sum() + np.abs(second).sum() + 1e-300))

    probes = nested(d)
    fine, wider, wide, last = probes.T
    if len(probes) < NESTED_PROBES[0] - 1:
        return chosen._replace(wanted_probes=NESTED_PROBES[0])
    # The far fringe of a smooth feature is steep too, but it is faint.
    faint = np.abs(wide).max() * ROUGH_STEP**2 < _FAINT * d.character.spread
    close = discord(fine, wide) < 0.1 and wide.any()
    if faint and not close:
        return chosen._replace(wanted_probes=NESTED_PROBES[1])
    # A smooth H drifts as the square of the step, so eight times as far on the last rung as on those before.
    unexplained = np.abs(last - wide) - 30 * np.abs(wide - fine)
    if unexplained.max() < max(np.abs(wide).mean() / 2, _JUMP * d.character.spread / LADDER[3] ** 2):
        if close:
            return Step(
                chosen.size, f"{chosen.reason} and agree with those at {ROUGH_STEP}", NESTED_PROBES[0]
            )
        # Averaging can only shrink H, so a wide step that sees more has met jumps that narrow stencils miss.
        if discord(fine, wider) < 0.15 and np.abs(fine).sum() >= 0.7 * np.abs(wide).sum():
            return Step(chosen.size, f"{chosen.reason} and agree with those at {LADDER[1]}", NESTED_PROBES[1])
    reason = "the output is rough: differences at smaller steps disagree with those at wider ones"
    return Step(ROUGH_STEP, reason, NESTED_PROBES[0], rough=True)


def _above_randomness(d: Differences) -> Step:
    """The product of two repeats of a difference estimates its squared signal, whatever the noise."""
    quads = np.flatnonzero(d.quads.role == Role.PROBE)
    first, group = groups(d.core[quads], d.quads.pair[quads] + 1)
    product = np.ones(len(first))
    np.multiply.at(product, group, d.value[quads])
    usable = np.isfinite(product) & (np.bincount(group) == 2)
    best, best_score = LADDER[-1], 6.0
    for step in LADDER:
        signal = product[usable & (d.step[quads[first]] == step)]
        if len(signal) < 4:
            continue
        noise = d.noise(step) ** 2 + float(np.median(d.precision[quads[d.known[quads]]])) ** 2 + 1e-300
        score = signal.sum() / (noise * np.sqrt(len(signal)))
        # Once a seed cancels the noise, what is left is H's own variety, and the widest step would erase the map.
        margin = _SEEDED_MARGIN if d.seeds_cancel_noise and step == LADDER[-2] else _MARGIN
        if signal.mean() > margin * noise and score > 2 * margin:
            return Step(
                step, "the output is stochastic, and this is the smallest step seen to clear its noise"
            )
        if score > best_score:
            best, best_score = step, score
    return Step(
        best, "the output is stochastic; no step clears its noise unaided, and this one comes nearest"
    )
