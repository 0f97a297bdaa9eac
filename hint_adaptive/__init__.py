"""Finds where a simulator's parameters interact, in few evaluations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hint_adaptive.errors import HintError, SimulatorError, SpecError, StoreError

if TYPE_CHECKING:
    from hint_adaptive.api import analyze, explain, explore
    from hint_adaptive.campaign import Campaign
    from hint_adaptive.explanations.document import Explanation
    from hint_adaptive.loading import load
    from hint_adaptive.report.report import Report
    from hint_adaptive.service.client import Client
    from hint_adaptive.simulators import from_array
    from hint_adaptive.study.spec import Choice, Integer, Real

__all__ = [
    "Campaign",
    "Choice",
    "Client",
    "Explanation",
    "HintError",
    "Integer",
    "Real",
    "Report",
    "SimulatorError",
    "SpecError",
    "StoreError",
    "analyze",
    "explain",
    "explore",
    "from_array",
    "load",
]

# Loaded on first use, so that the command line and each worker start without NumPy's and SciPy's wait.
_HOMES = {
    "Campaign": "campaign",
    "Choice": "study.spec",
    "Client": "service.client",
    "Explanation": "explanations.document",
    "Integer": "study.spec",
    "Real": "study.spec",
    "Report": "report.report",
    "analyze": "api",
    "explain": "api",
    "explore": "api",
    "from_array": "simulators",
    "load": "loading",
}
_PACKAGES = ("models", "uoi")
__version__: str


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("hint-adaptive")
        if name in _PACKAGES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
