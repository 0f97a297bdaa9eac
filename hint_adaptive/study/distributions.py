"""A parameter's distribution, kept as SciPy's name for it and its arguments."""

import difflib
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from hint_adaptive.study.records import Floats

Arguments = Mapping[str, float | tuple[float, ...]]

TAIL = 0.001
"""The probability that is cut off at an unbounded end."""
HISTOGRAM = "histogram"
"""Its arguments are `edges` and `counts`. It also stands in for a distribution that SciPy has no name for."""
_CELLS = 512
_MOST_SUMMED = 100_000
_ALIASES = {"normal": "norm", "lognormal": "lognorm", "exponential": "expon", "triangular": "triang"}


def is_distribution(raw: Any) -> bool:
    return hasattr(raw, "cdf") and (hasattr(raw, "ppf") or hasattr(raw, "icdf"))


@cache
def _families() -> dict[str, Any]:
    from scipy import stats

    kinds = (stats.rv_continuous, stats.rv_discrete)
    return {key: each for key, each in vars(stats).items() if isinstance(each, kinds)}


def _family(name: str) -> Any:
    families = _families()
    if (key := canonical(name)) not in families:
        close = difflib.get_close_matches(key, [*families, HISTOGRAM], 3)
        raise ValueError(
            f"has the distribution {name!r:.80}, which scipy.stats does not have; "
            f"give a name such as {', '.join(close or ('norm', 'lognorm', 'triang'))}"
        )
    return families[key]


def canonical(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def is_discrete(name: str) -> bool:
    return canonical(name) != HISTOGRAM and hasattr(_family(name), "pmf")


def _keywords(family: Any) -> list[str]:
    shapes = (family.shapes or "").replace(",", " ").split()
    return [*shapes, "loc", *(() if hasattr(family, "pmf") else ("scale",))]


def freeze(name: str, arguments: Arguments) -> Any:
    """Raises `ValueError` with what follows the parameter's name in a message."""
    from scipy import stats

    if canonical(name) == HISTOGRAM:
        edges, counts = (np.atleast_1d(arguments.get(key, ())) for key in ("edges", "counts"))
        shaped = len(arguments) == 2 and len(edges) == len(counts) + 1
        if not (shaped and (np.diff(edges) > 0).all() and (counts >= 0).all() and counts.any()):
            raise ValueError(
                "is a histogram, so it needs rising `edges`, and `counts` of 0 or more between them"
            )
        return stats.rv_histogram((counts, edges), density=False)
    family = _family(name)
    keywords = _keywords(family)
    if not set(keywords) - {"loc", "scale"} <= arguments.keys() <= set(keywords):
        raise ValueError(
            f"has the distribution {name}, which takes {', '.join(keywords)} as in scipy.stats, "
            f"not {', '.join(arguments) or 'nothing':.80}"
        )
    with np.errstate(all="ignore"):
        frozen = family(**arguments)
        ends = np.array(frozen.support())
    if ends.shape != (2,) or np.isnan(ends).any():
        raise ValueError(
            f"has arguments that scipy.stats.{family.name} does not allow: {dict(arguments)!r:.200}"
        )
    if hasattr(family, "pmf") and np.ndim(loc := arguments.get("loc", 0)) == 0 and np.mod(loc, 1):
        raise ValueError("has a discrete distribution, so it needs a whole loc")
    return frozen


def as_fields(frozen: Any) -> dict[str, Any]:
    """The fields of the parameter that has this distribution."""
    if any(frozen is family for family in _families().values()):
        raise ValueError(f"give scipy.stats.{frozen.name} its arguments, as in scipy.stats.norm(2, 1)")
    if not any(type(getattr(frozen, "dist", None)) is type(family) for family in _families().values()):
        return _tabulated(frozen)
    family = frozen.dist
    given = dict(zip(_keywords(family), frozen.args, strict=False)) | frozen.kwds
    arguments = {key: np.asarray(given[key]).tolist() for key in _keywords(family) if key in given}
    low, high = np.asarray(frozen.support(), float).tolist()
    plain = family.name in ("uniform", "randint") or (family.name == "loguniform" and not given.get("loc"))
    if plain and np.ndim(low) == 0 and low <= high:
        return {
            "low": low,
            "high": high,
            "log": family.name == "loguniform",
            "integer": family.name == "randint",
        }
    return {"distribution": family.name, "arguments": arguments}


def _tabulated(frozen: Any) -> dict[str, Any]:
    quantile = frozen.ppf if hasattr(frozen, "ppf") else frozen.icdf
    if np.size(middle := quantile(np.array([0.5]))) != 1 or not np.isfinite(middle).all():
        raise ValueError("give a distribution of one number, with arguments that it allows")
    support = frozen.support() if hasattr(frozen, "support") else quantile(np.array([0.0, 1.0]))
    low, high = np.where(np.isfinite(support), [0, 1], [TAIL, 1 - TAIL])
    if hasattr(frozen, "pmf") and frozen.pmf(middle).any():
        values = np.unique(quantile(np.linspace(low, high, 20_001)[1:]))
        whole = (values == np.rint(values)).all()
        return {
            "choices": values.astype(int if whole else float).tolist(),
            "weights": frozen.pmf(values).tolist(),
        }
    inner = quantile(np.linspace(low, high, _CELLS // 2 + 1))
    ends = np.where(np.isfinite(support), support, inner[[0, -1]])
    edges = np.union1d(inner[1:-1], np.linspace(ends[0], ends[1], _CELLS // 2 + 1))
    counts = np.diff(frozen.cdf(edges)).clip(0)
    return {"distribution": HISTOGRAM, "arguments": {"edges": edges.tolist(), "counts": counts.tolist()}}


def cumulative(frozen: Any, numbers: Floats) -> Floats:
    """Some of SciPy's discrete distributions give NaN between their values."""
    return np.asarray(frozen.cdf(np.floor(numbers) if hasattr(frozen, "pmf") else numbers))


def span(
    frozen: Any, low: float | None, high: float | None, *, log: bool, whole: bool
) -> tuple[float, float]:
    """Its support within the given bounds. An end that is unbounded, on its scale, loses a `TAIL`."""
    # A spec holds an infinite argument as a huge one.
    least, most = (end if abs(end) < 1e200 else end * math.inf for end in map(float, frozen.support()))
    ends = np.array([least if low is None else max(low, least), most if high is None else min(high, most)])
    # SciPy would sum such a tail term by term.
    heavy = hasattr(frozen, "pmf") and ends[1] - ends[0] > _MOST_SUMMED and not np.isfinite(frozen.var())
    if heavy and (high is not None or cumulative(frozen, ends[0] + _MOST_SUMMED) < 1 - TAIL):
        raise ValueError(f"has a tail that is too heavy; give it a high of at most {_MOST_SUMMED:,}")
    below, above = cumulative(frozen, ends + np.array([-0.5, 0.5]) * whole)
    if not above - below > 1e-9:
        raise ValueError(f"has next to no probability from {ends[0]:g} to {ends[1]:g}")
    if (unbounded := np.isinf(ends) | (log & (ends == 0))).any():
        ends[unbounded] = frozen.ppf(below + (above - below) * np.array([TAIL, 1 - TAIL])[unbounded])
    if not math.isfinite(ends[1] - ends[0]):
        raise ValueError("has a distribution whose tails are too heavy; give it low and high")
    low, high = (np.rint(ends) if whole else ends).tolist()
    return low, high


class Marginal:
    """A distribution on [0, 1], as a table: SciPy's own quantiles can take milliseconds each."""

    def __init__(self, edges: Floats, cumulative: Floats) -> None:
        cumulative = np.maximum.accumulate(cumulative)
        self._edges, self._cumulative = edges, (cumulative - cumulative[0]) / np.ptp(cumulative)

    @classmethod
    def of(cls, cdf: Callable[[Floats], Floats], place: Callable[[Floats], Floats]) -> "Marginal":
        """Halves the cells that hold much. `place` moves each edge to where one may be."""
        edges = np.unique(place(np.linspace(0, 1, _CELLS + 1)))
        cumulative = cdf(edges)
        for _ in range(50):
            heavy = np.flatnonzero(np.diff(cumulative) > np.ptp(cumulative) / _CELLS)
            if not len(new := np.setdiff1d(place((edges[heavy] + edges[heavy + 1]) / 2), edges)):
                break
            places = np.searchsorted(edges, new)
            edges, cumulative = np.insert(edges, places, new), np.insert(cumulative, places, cdf(new))
        return cls(edges, cumulative)

    def quantiles(self, draws: Floats) -> Floats:
        return np.asarray(np.interp(draws, self._cumulative, self._edges))

    def density(self, points: Floats) -> Floats:
        cell = np.searchsorted(self._edges[1:-1], points, side="right")
        return np.asarray((np.diff(self._cumulative) / np.diff(self._edges))[cell])
