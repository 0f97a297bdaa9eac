"""The files that a program reads and writes: flat JSON objects, or Dakota's parameters and results."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from hint_adaptive.errors import SimulatorError
from hint_adaptive.simulators.external import require

Format = Literal["json", "dakota", "aprepro"]

# Fortran writes exponents with D, and drops the letter before one of three digits.
_FORTRAN = re.compile(r"(?<=[\d.])(?:[dD]|(?=[-+]\d{3}$))")


def write_parameters(form: Format, point: Mapping[str, Any], seed: int, outputs: Sequence[str]) -> str:
    if form == "json":
        return json.dumps({**point, "seed": seed}, indent=0, ensure_ascii=False) + "\n"
    continuous = [(i, name) for i, (name, value) in enumerate(point.items(), 1) if isinstance(value, float)]
    outputs = outputs or ["y"]
    aprepro = form == "aprepro"
    entries = [
        ("DAKOTA_VARS" if aprepro else "variables", len(point)),
        *point.items(),
        ("DAKOTA_FNS" if aprepro else "functions", len(outputs)),
        *((f"ASV_{i}:{name}", 1) for i, name in enumerate(outputs, 1)),
        ("DAKOTA_DER_VARS" if aprepro else "derivative_variables", len(continuous)),
        *((f"DVV_{i}:{name}", place) for i, (place, name) in enumerate(continuous, 1)),
        ("DAKOTA_AN_COMPS" if aprepro else "analysis_components", 0),
        # Drivers count their variables, so the seed cannot be one more.
        ("DAKOTA_EVAL_ID" if aprepro else "eval_id", seed),
        ("DAKOTA_METADATA" if aprepro else "metadata", 0),
    ]
    if aprepro:
        return "".join(f"{'{':>21} {tag:<15} = {_text(value, chr(34)):>22} }}\n" for tag, value in entries)
    return "".join(f"{_text(value, ''):>43} {tag}\n" for tag, value in entries)


def _text(value: Any, quote: str) -> str:
    if isinstance(value, float):
        # Dakota writes 16 digits, and some numbers need 17 to read back the same.
        return short if float(short := f"{value:.15e}") == value else f"{value:.16e}"
    return f"{quote}{value}{quote}" if isinstance(value, str) else str(int(value))


def parse_json(text: str) -> Any:
    """JSON, and also the bare nan and inf that C's printf and Python's str write."""

    def spelt(match: re.Match[str]) -> str:
        return match[1] or ("NaN" if match[2] else "Infinity")

    try:
        return json.loads(text)
    except ValueError:
        return json.loads(re.sub(r'("(?:\\.|[^"\\])*")|(-?\bnan\b)|\binf\b', spelt, text, flags=re.I))


def read_results(form: Format, text: str, outputs: Sequence[str], redact: Callable[[str], str] = str) -> Any:
    """`redact` is applied to any of the text that a message may quote."""
    if form != "json":
        return _read_dakota(text, outputs or ["y"], redact)
    try:
        results = _redacted(parse_json(text), redact)
    except ValueError as error:
        raise SimulatorError(f"the results file is not JSON ({error}): {redact(text)!r:.200}") from None
    if not outputs:
        return results
    if not isinstance(results, dict):
        if len(outputs) > 1:
            raise SimulatorError(
                f"the results file must be an object with {', '.join(outputs)}: {redact(text)!r:.200}"
            )
        return {outputs[0]: results}
    require("the results file", "output", outputs, results)
    return {name: results[name] for name in outputs}


def _redacted(value: Any, redact: Callable[[str], str]) -> Any:
    """Text is no output, so it goes on only to be quoted in a failure."""
    if isinstance(value, dict):
        return {key: _redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list) and not {str, list, dict}.isdisjoint(map(type, value)):
        return [_redacted(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value


def _read_dakota(text: str, outputs: Sequence[str], redact: Callable[[str], str]) -> dict[str, float]:
    if text.lstrip()[:4].lower() == "fail":
        raise SimulatorError(f"the driver reported a failure: {redact(text).strip():.200}")
    values: list[float] = []
    labels: dict[int, str] = {}
    # Gradients and Hessians follow the values, in brackets.
    for word in re.split(r"(?:^|\s)\[", text)[0].split():
        try:
            values.append(float(_FORTRAN.sub("e", word)))
        except ValueError:
            if not values or len(values) in labels or re.match(r"[-+]?\d+,\d|\*+$", word):
                raise SimulatorError(
                    f"the results file has {redact(word)!r:.80} where a number belongs"
                ) from None
            labels[len(values)] = word
    if len(values) != len(outputs):
        raise SimulatorError(
            f"the results file has {len(values)} numbers for the outputs {', '.join(outputs)}; "
            "`outputs` must name each of them, in order"
        )
    if sorted(labels.values()) == sorted(outputs):
        by_label = dict(zip(labels.values(), values, strict=True))
        return {name: by_label[name] for name in outputs}
    # Dakota itself goes by order. That is safe where the labels confirm it, or have nothing to do with it.
    names = [name.lower() for name in outputs]
    matching = [label.lower() in names for label in labels.values()]
    if any(matching) and any(label.lower() != names[place - 1] for place, label in labels.items()):
        raise SimulatorError(
            f"the results file's labels, {redact(', '.join(labels.values())):.200}, only partly match "
            f"the outputs {', '.join(outputs)}; spell `outputs` as the driver does"
        )
    return dict(zip(outputs, values, strict=True))
