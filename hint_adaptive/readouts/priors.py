"""What is expected, and so taken away before ranking."""

from typing import NamedTuple

import numpy as np

from hint_adaptive.study.records import Floats

ROUND_OFF = 16 * np.finfo(float).eps
_LOG_ROUND_OFF = 1e-12
"""A small factor may be a difference of large terms, and so have fewer good digits than it shows."""


class Measured(NamedTuple):
    values: Floats
    error: Floats
    """How far rounding and interpolation can have moved each value."""


def departure(own: Measured, expected: Measured | None, multiply: bool) -> Measured:
    """On the scale where the expected effects add, less the reference model's value if there is one."""
    if multiply:
        own, expected = _logarithm(own), expected and _logarithm(expected)
    if expected is None:
        return own
    round_off = ROUND_OFF * (np.abs(own.values) + np.abs(expected.values))
    return Measured(own.values - expected.values, own.error + expected.error + round_off)


def _logarithm(measured: Measured) -> Measured:
    """A value that its error could make zero has no logarithm, and is a gap."""
    size = np.where(np.abs(measured.values) > measured.error, np.abs(measured.values), np.nan)
    return Measured(np.log(size), _LOG_ROUND_OFF - np.log1p(-measured.error / size))


def explain_prior(subject: str, multiply: bool, referenced: bool) -> str:
    if multiply:
        ranked = f"log|{subject} / the reference model's {subject}|" if referenced else f"log|{subject}|"
        return f"Effects are expected to multiply, so this ranks {ranked}: signs are lost, a zero is a gap."
    return f"This ranks what is left of {subject} after the reference model's is subtracted." * referenced
