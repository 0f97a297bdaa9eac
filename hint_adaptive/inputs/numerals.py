"""Numbers as people write them in tables: with a decimal point or comma, and perhaps grouped digits."""

import re
from collections.abc import Iterable

_EXPONENT = r"(?:e[-+]?\d+)?"
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|{_GROUPED.format(grouping)})(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}", re.ASCII
    )
    for mark, grouping in {".": ", '", ",": ". '"}.items()
}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019dDE", "--   'eee")


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that gives it one."""
    text = cell.translate(_TYPOGRAPHY)
    return {
        mark: float(re.sub(rf"[^-+e\d{mark}]", "", text).replace(mark, "."))
        for mark, form in _FORMS.items()
        # Digits are never grouped before an exponent.
        if form.fullmatch(text) and not ("e" in text and set(text) & (set(".,") - {mark}))
    }


class Numerals:
    """Reads one table's numbers. The plain cells settle what one such as 1,000 means."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        self._marks = {mark for found in map(readings, cells) if len(found) == 1 for mark in found}
        self._separator = separator

    def read(self, cell: str) -> float:
        found = readings(cell)
        if not found:
            raise ValueError(f"{cell!r:.80} is not a number" if cell else "a number is missing")
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        # Semicolons come from the places that write a thousand as 1.000.
        marks = self._marks or ({"."} if "." in cell and self._separator != ";" else set())
        if marks == {"."} or (marks == {","} and "," in cell):
            return found[next(iter(marks))]
        small, large = sorted(found.values(), key=abs)
        raise ValueError(f"{cell!r} could be {small:g} or {large:g}; write {small:g}e0 or {large:g}")
