"""Constraints on the parameters: arithmetic and comparisons, parsed by a grammar and never run as code.

A condition's value is its *margin*, which is at least 0 exactly where the condition holds. How far it is below
zero leads a search to a small valid region.
"""

import difflib
from collections.abc import Callable, Collection, Mapping
from functools import cache, reduce
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.study.records import Floats

if TYPE_CHECKING:
    from lark import Lark

Kind = Literal["number", "text", "condition"]

_GRAMMAR = r"""
    ?either: both (("or" | "||") both)*
    ?both: clause (("and" | "&&") clause)*
    ?clause: comparison | "not" clause -> denial
    ?comparison: sum (COMPARE sum)*
    ?sum: product (SIGN product)*
    ?product: factor (TIMES factor)*
    ?factor: power | SIGN factor -> signed
    ?power: atom (("**" | "^") factor)?
    ?atom: NUMBER | TEXT | NAME | "(" either ")" | NAME "(" either ("," either)* ")" -> call

    COMPARE: /[<>=!]=|[<>≤≥≠]/
    SIGN: /[-+−]/
    TIMES: /\*(?!\*)|[\/%×]/
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    TEXT: /"[^"]*"|'[^']*'/
    NAME: /[^\W\d][\w.]*|`[^`]+`/
    %ignore /\s+/
"""
_TINY = np.finfo(float).tiny
_CONSTANTS = {"pi": np.pi, "true": 1.0, "false": 0.0, "True": 1.0, "False": 0.0}
_SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "×": "*"})
_FUNCTIONS = ("abs", "sqrt", "exp", "log", "log10", "log2", "sin", "cos", "tan", "floor", "ceil")
_DEEPEST = 40
_SYNTAX = (
    "a constraint has numbers, names, + - * / ** %, comparisons (<= < >= > == !=), and, or, not, and "
    f"{', '.join(_FUNCTIONS)}, min and max; a name with other characters goes between backticks"
)


def _denied(margin: Floats) -> Floats:
    return np.where(margin == 0, -_TINY, -margin)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "**": np.power,
    "<=": lambda x, y: y - x,
    ">=": lambda x, y: x - y,
    "<": lambda x, y: _denied(x - y),
    ">": lambda x, y: _denied(y - x),
    "==": lambda x, y: -np.abs(x - y),
    "!=": lambda x, y: np.where(x == y, -1.0, np.abs(x - y)),
    "same text": lambda x, y: np.where(x == y, 1.0, -1.0),
    "and": np.minimum,
    "or": np.fmax,
    "not": _denied,
    "count": lambda margin: (margin >= 0) * 1.0,
    "min": np.minimum,
    "max": np.maximum,
    **{name: getattr(np, name) for name in _FUNCTIONS},
}


class _Step(NamedTuple):
    action: Literal["constant", "parameter", "operation"]
    what: Any
    operands: int = 0


class _Term(NamedTuple):
    kind: Kind
    steps: tuple[_Step, ...]
    """In postfix order, so that a long sum needs no recursion."""


def _constant(value: float | str) -> _Term:
    return _Term("text" if isinstance(value, str) else "number", (_Step("constant", value),))


def _applied(operation: str, kind: Kind, *operands: _Term) -> _Term:
    steps = (step for operand in operands for step in operand.steps)
    return _Term(kind, (*steps, _Step("operation", operation, len(operands))))


def _number(term: _Term) -> _Term:
    if term.kind == "text":
        raise ValueError("a named choice can only be compared, by == or !=, with text in quotation marks")
    return _applied("count", "number", term) if term.kind == "condition" else term


def _condition(term: _Term) -> _Term:
    return term if term.kind == "condition" else _applied("!=", "condition", _number(term), _constant(0.0))


def _arithmetic(operation: str, *operands: _Term) -> _Term:
    return _applied(operation, "number", *map(_number, operands))


def _joined(operation: str, terms: list[_Term]) -> _Term:
    return reduce(lambda x, y: _applied(operation, "condition", x, y), map(_condition, terms))


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, start="either", parser="lalr")


class Constraint:
    """One constraint on the given parameters. Raises `ValueError` for one that cannot be read."""

    def __init__(self, text: str, names: Collection[str], labels: Mapping[str, Collection[Any]]) -> None:
        """`labels` has the choices of the parameters that are not numbers."""
        from lark import UnexpectedInput

        self.text, self._known, self._labels = text, names, labels
        try:
            tree = _parser().parse(text)
        except UnexpectedInput as error:
            ended = getattr(getattr(error, "token", None), "type", "") == "$END"
            where = "ends too soon" if ended else f"cannot be read from {text[error.pos_in_stream :]!r:.20}"
            raise ValueError(f"it {where}; {_SYNTAX}") from None
        term = self._read(tree, 0)
        self._steps = term.steps
        self.names = list(dict.fromkeys(step.what for step in term.steps if step.action == "parameter"))
        if term.kind != "condition":
            raise ValueError('it compares nothing; write a condition such as "a + b <= 1"')
        if not self.names:
            raise ValueError("it names no parameter")

    def margin(self, values: Mapping[str, NDArray[Any]]) -> Floats:
        """Minus infinity where it has no value, as at the logarithm of a negative number."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for action, what, count in self._steps:
                if action == "operation":
                    stack[-count:] = [_OPERATIONS[what](*stack[-count:])]
                elif action == "constant":
                    stack.append(what)
                else:
                    stack.append(np.asarray(values[what], object if what in self._labels else float))
        return np.where(np.isnan(stack[0]), -np.inf, stack[0])

    def _read(self, node: Any, depth: int) -> _Term:
        if isinstance(node, str):
            return self._leaf(node.type, str(node))  # type: ignore[attr-defined]
        if depth > _DEEPEST:
            raise ValueError("it is nested too deeply")
        rule, parts = node.data, node.children
        if rule in ("sum", "product", "comparison"):
            terms = [self._read(part, depth + 1) for part in parts[::2]]
            signs = [sign.translate(_SPELLINGS) for sign in parts[1::2]]
            if rule == "comparison":
                return _joined("and", list(map(self._compared, signs, terms, terms[1:])))
            for sign, term in zip(signs, terms[1:], strict=True):
                terms[0] = _arithmetic(sign, terms[0], term)
            return terms[0]
        terms = [self._read(part, depth + 1) for part in parts[rule in ("signed", "call") :]]
        match rule:
            case "either" | "both":
                return _joined("or" if rule == "either" else "and", terms)
            case "denial":
                return _applied("not", "condition", _condition(terms[0]))
            case "signed":
                return _arithmetic(parts[0].translate(_SPELLINGS), _constant(0.0), terms[0])
            case "power":
                return _arithmetic("**", *terms)
        if (name := str(parts[0])) in ("min", "max") and len(terms) > 1:
            return reduce(lambda x, y: _arithmetic(name, x, y), terms)
        if name not in _FUNCTIONS or len(terms) > 1:
            raise ValueError(f"there is no function {name!r:.40} of {len(terms)} argument(s); {_SYNTAX}")
        return _arithmetic(name, *terms)

    def _leaf(self, token: str, text: str) -> _Term:
        if token != "NAME":
            return _constant(float(text) if token == "NUMBER" else text[1:-1])
        if (name := text.strip("`")) in self._known:
            return _Term("text" if name in self._labels else "number", (_Step("parameter", name),))
        if name in _CONSTANTS:
            return _constant(_CONSTANTS[name])
        guess = "".join(f" (did you mean {x!r}?)" for x in difflib.get_close_matches(name, self._known, 1))
        raise ValueError(
            f"there is no parameter {name!r:.80}{guess}; the parameters are {', '.join(self._known):.200}"
        )

    def _compared(self, sign: str, left: _Term, right: _Term) -> _Term:
        if sign not in ("==", "!=") or "text" not in (left.kind, right.kind):
            return _applied(sign, "condition", _number(left), _number(right))
        for one, other in ((left, right), (right, left)):
            name, value = one.steps[-1], other.steps[-1]
            if name.action == "parameter" and name.what in self._labels:
                if value.action == "constant" and value.what not in (choices := self._labels[name.what]):
                    raise ValueError(
                        f"{name.what!r} is one of {list(choices)!r:.200}, not {value.what!r:.80}"
                    )
                same = _applied("same text", "condition", left, right)
                return same if sign == "==" else _applied("not", "condition", same)
        raise ValueError(
            "text in quotation marks can only be compared with a parameter that has named choices"
        )
