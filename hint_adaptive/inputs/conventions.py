"""Other tools' ways of writing a distribution, as the fields of a `Parameter`. Each raises `ValueError`."""

import math
import re
from collections.abc import Sequence
from typing import Any

from hint_adaptive.study.parameter import Parameter

Fields = dict[str, Any]

_SALIB = {
    "norm": "mean and standard deviation",
    "lognorm": "the mean and standard deviation of its logarithm",
    "triang": "start, end and the peak's share of the width; or the last two",
    "truncnorm": "lower bound, upper bound, mean and standard deviation",
    "weibull": "shape, scale and perhaps location",
}
_SALIB_SPELLINGS = {"gauss": "norm", "gaussian": "norm", "triangular": "triang"}
_PETAB = {
    "normal": ("norm", "loc", "scale"),
    "laplace": ("laplace", "loc", "scale"),
    "cauchy": ("cauchy", "loc", "scale"),
    "chisquare": ("chi2", "df"),
    "exponential": ("expon", "scale"),
    "gamma": ("gamma", "a", "scale"),
    "rayleigh": ("rayleigh", "scale"),
}


def _word(name: str) -> str:
    return re.sub(r"[\s_.:-]", "", name.lower())


def _named(name: str, **arguments: float) -> Fields:
    return {"distribution": name, "arguments": arguments}


def _exp(power: float) -> float:
    if abs(power) > 700:
        raise ValueError(f"{power:g} is too large for a logarithm")
    return math.exp(power)


def _lognormal(mean: float, deviation: float) -> Fields:
    return _named("lognorm", s=deviation, scale=_exp(mean))


def salib_name(name: str) -> str | None:
    """SALib's name for a distribution whose numbers are not bounds; None for any other."""
    word = _SALIB_SPELLINGS.get(_word(name), _word(name).replace("normal", "norm"))
    return word if word in _SALIB else None


def from_salib(name: str, numbers: Sequence[float]) -> Fields:
    match salib_name(name), [float(number) for number in numbers]:
        case "norm", [mean, deviation] if deviation > 0:
            return _named("norm", loc=mean, scale=deviation)
        case "lognorm", [mean, deviation] if deviation > 0:
            return _lognormal(mean, deviation)
        case "truncnorm", [low, high, mean, deviation] if deviation > 0:
            return _named("norm", loc=mean, scale=deviation) | _finite(low, high)
        case "triang", [*start, end, peak] if len(start) < 2 and 0 <= peak <= 1 and sum(start) < end:
            return _named("triang", c=peak, loc=sum(start), scale=end - sum(start))
        case "weibull", [shape, scale, *start] if len(start) < 2 and min(shape, scale) > 0:
            return _named("weibull_min", c=shape, loc=sum(start), scale=scale)
    raise ValueError(
        f"the numbers of a {name} distribution are not bounds but {_SALIB[salib_name(name) or '']}, "
        f"so they cannot be {', '.join(f'{number:g}' for number in numbers)}"
    )


def _finite(low: float, high: float) -> Fields:
    return {key: end for key, end in (("low", low), ("high", high)) if math.isfinite(end)}


def from_uqtestfuns(marginal: Any) -> Fields:
    """By name, since its own objects put far-off bounds on what is unbounded."""
    match marginal.distribution.removeprefix("trunc-"), marginal.parameters.astype(float).tolist():
        case "uniform", [low, high]:
            return {"low": low, "high": high}
        case ("normal" | "gumbel") as name, [loc, scale, *ends]:
            named = _named("norm" if name == "normal" else "gumbel_r", loc=loc, scale=scale)
            return named | (_finite(*ends) if ends else {})
        case "lognormal", [mean, deviation]:
            return _lognormal(mean, deviation)
        case "logitnormal", [mean, deviation]:
            return _named("johnsonsb", a=-mean / deviation, b=1 / deviation)
        case "exponential", [rate]:
            return _named("expon", scale=1 / rate)
        case "beta", [a, b, low, high]:
            return _named("beta", a=a, b=b, loc=low, scale=high - low)
        case "triangular", [low, high, peak]:
            return _named("triang", c=(peak - low) / (high - low), loc=low, scale=high - low)
    return {"distribution": marginal}


def from_petab(prior: str, numbers: Sequence[float], scale: str, bounds: tuple[float, float]) -> Fields:
    """A prior of either version, within the row's bounds. `log` is set only where the prior decides it."""
    word, base = _word(prior), {"log": 1.0, "log10": math.log(10)}.get(_word(scale))
    if word.startswith("parameterscale"):
        word = word.removeprefix("parameterscale")
        if base:
            word, numbers = f"log{word}", [number * base for number in numbers]
            numbers = [_exp(number) for number in numbers] if word == "loguniform" else numbers
    match word, list(numbers) or list(bounds) * word.endswith("uniform"):
        case "uniform" | "loguniform", [least, most]:
            low, high = max(bounds[0], least), min(bounds[1], most)
            # Its values are uniform, though its steps are on a log scale.
            flat = _named("uniform", loc=low, scale=high - low) if word == "uniform" and base else {}
            return flat | {"low": low, "high": high} | ({"log": True} if word == "loguniform" else {})
        case "lognormal", [mean, deviation]:
            fields = _lognormal(mean, deviation)
        case "loglaplace", [middle, spread] if spread > 0:
            fields = _named("loglaplace", c=1 / spread, scale=_exp(middle)) | {"log": True}
        case _, given if word in _PETAB and len(given) == len(_PETAB[word]) - 1:
            fields = _named(_PETAB[word][0], **dict(zip(_PETAB[word][1:], given, strict=True)))
        case _:
            raise ValueError(
                f"{prior!r:.80} with the numbers {list(numbers)!r:.80} is not one of PEtab's priors"
            )
    # The bounds often lie far beyond the prior, where a step of the range would cross all of it.
    least, most = (float(f"{end:.6g}") for end in Parameter(**fields).span())
    low, high = max(bounds[0], least), min(bounds[1], most)
    return fields | dict(zip(("low", "high"), (low, high) if low < high else bounds, strict=True))
