"""Models that the page offers to someone who has none at hand."""

from importlib.util import find_spec
from typing import Any

from pydantic import Field, computed_field

from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.spec import Real
from hint_adaptive.study.validation import Frozen

_REACTION = '''\
import math


def reaction(temperature=330.0, minutes=20.0, catalyst=1.0, purity=0.95):
    """The yield of B in A -> B -> C, in %. Heat speeds both steps, and the catalyst only the first."""
    first = 0.05 * catalyst * math.exp(5000 * (1 / 330 - 1 / temperature))
    second = 0.01 * math.exp(9000 * (1 / 330 - 1 / temperature))
    gap = (second - first) * minutes
    made = first * minutes * math.exp(-first * minutes) * (-math.expm1(-gap) / gap if gap else 1)
    return {"yield": 100 * purity * made}
'''


class Example(Frozen):
    question: str
    about: str
    budget: int
    parameters: dict[str, Parameter] = Field(exclude=True)
    files: dict[str, str] = Field(default={}, exclude=True)
    """Its source, if it is one to read and to change."""
    keys: dict[str, Any] = Field(default={}, exclude=True)
    """Otherwise, its simulator."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs(self) -> str | None:
        """What must be installed first."""
        return "hint-adaptive[models]" if self.keys and not find_spec("numba") else None


EXAMPLES = {
    "reaction": Example(
        question="What sets the yield of a two-step reaction?",
        about="A few lines of Python that you can change.",
        budget=800,
        parameters={
            "temperature": Real(300, 360, unit="K"),
            "minutes": Real(2, 60),
            "catalyst": Real(0.5, 2, log=True),
            "purity": Real(0.9, 1),
        },
        files={"reaction.py": _REACTION},
    ),
    "nmda": Example(
        question="When does one inhibitory event cut an NMDA spike short?",
        about="From the HINT paper.",
        budget=3000,
        parameters={
            "g_nmda": Real(0, 0.008, unit="µS"),
            "g_gaba": Real(0, 0.001, unit="µS"),
            "delay": Real(-50, 150, unit="ms"),
        },
        keys={"kind": "python", "target": "hint_adaptive.models:nmda", "vectorized": True},
    ),
}
