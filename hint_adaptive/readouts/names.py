"""The names of stored arrays that are not ranked, and only describe others."""

import re

TIMES = " [its times]"
"""After a trace's name: the clock that came with it."""
SHAPE = " [its shape]"
"""After the name of a field, which is stored flat."""
COMPANIONS = (TIMES, SHAPE)

_UNIT = r"[mµun]?s|sec(ond)?s?|min(ute)?s?|h|h(ou)?rs?|d|days?|y(ea)?rs?"
# T and t_s may well be temperatures.
_CLOCK = re.compile(rf"(t|(?i:times?))( ?[(\[].*[)\]])?|(?i:time[_ ]({_UNIT}))")


def names_clock(name: str) -> bool:
    """Whether a rising trace of this name gives the times of every trace that is as long."""
    return bool(_CLOCK.fullmatch(name))
