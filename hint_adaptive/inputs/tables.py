"""Parameter tables: SALib's, PEtab's and a spreadsheet's."""

import csv
import io
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hint_adaptive.errors import SpecError
from hint_adaptive.inputs.numerals import Numerals, readings
from hint_adaptive.inputs.text import SAVE_AS_UTF8, UNDECODED, read_text
from hint_adaptive.spec import Parameter

MAX_LINES = 20_000
_SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", _SPACES)
_BOUND = "(bound|limit|value)?"
_HEADINGS = {
    "id": "parameterid",
    "name": "(param(eter)?|var(iable)?|factor|input)(s|name)?|names?|id|symbol",
    "low": f"(lo|low|lower|min|minimum){_BOUND}|lb|from",
    "high": f"(hi|high|upper|max|maximum){_BOUND}|ub|to",
    "scale": "(parameter)?scale|scaling|transform(ation)?",
    "distribution": "dist(s|ribution)?|prior",
    "log": "(is)?log(10|scale|arithmic)?",
    "integer": "(is)?int(eger)?",
    "type": "(d|data|parameter)?type|kind",
    "group": "groups?",
    "nominal": "nominal(value)?|default(value)?|value",
    "estimate": "estimate",
}
_SALIB_COLUMNS = {"name": 0, "low": 1, "high": 2, "group": 3, "distribution": 4}
_NOT_BOXES = "(log|trunc)?norm(al)?|gauss(ian)?|triang(ular)?|weibull"
_LINEAR = "|lin(ear)?|unif(orm)?|none|identity|na"
_LOGARITHMIC = "log(2|10|arithmic|unif|uniform)?|ln"
_COMMENT = r"#(?!N/A\b|[A-Z/0]+[!?])"
"""Not a spreadsheet's error, such as #REF!."""
_YES, _NO = "1|true|yes|y|x", "|0|false|no|n"


@dataclass(frozen=True)
class Table:
    parameters: dict[str, Parameter]
    fixed: dict[str, float] = field(default_factory=dict)
    """The nominal values of the rows that are not estimated."""
    petab: bool = False
    """PEtab also lists noise and scaling parameters, which the model does not have."""


class _Row(NamedTuple):
    line: int
    cells: list[str]


def is_logarithmic(scale: str) -> bool:
    """Reads the name of a scale or a distribution. Raises `ValueError` for one that is not a box."""
    if _says(_NOT_BOXES, scale):
        raise ValueError(
            f"the numbers of a {scale} distribution are not bounds; "
            "give the range to explore, as unif or logunif"
        )
    return _either(scale, _LOGARITHMIC, _LINEAR, "a scale or distribution: lin, log, log10, unif or logunif")


def read_table(path: Path) -> Table:
    text = read_text(path)
    if text.count("\n") > MAX_LINES:
        raise SpecError(f"{path} is too long: the limit is {MAX_LINES:,} lines")
    splits = {separator: _split(text, separator) for separator in _SEPARATORS}
    separator = max(splits, key=lambda separator: _fit(splits[separator]))
    rows = splits[separator]
    header = next((row for row in rows if _is_header(row)), None)
    parameters: dict[str, Parameter] = {}
    fixed: dict[str, float] = {}
    row = header
    try:
        columns = _columns(header) if header else _SALIB_COLUMNS
        if header and (stray := next(filter(_is_entry, rows[: rows.index(header)]), None)):
            raise ValueError(f"this header must come before the parameter on line {stray.line}")
        body = [row for row in _body(rows, header) if not _is_units(row, columns)]
        numeric = [columns[role] for role in ("low", "high", "nominal") if role in columns]
        numerals = Numerals((r.cells[i] for r in body for i in numeric if i < len(r.cells)), separator)
        for row in body:
            _check_layout(row, header, body)
            cells = {role: row.cells[i] if i < len(row.cells) else "" for role, i in columns.items()}
            name = _name(cells["name"])
            if name in parameters or name in fixed:
                raise ValueError(f"{name!r} is listed twice")
            if row is body[-1] and _is_total(name, cells, numerals, parameters):
                break
            if _either(cells.get("estimate", "1"), _YES, _NO[1:], "a value of estimate: 1 or 0"):
                parameters[name] = _parameter(name, cells, numerals)
            else:
                fixed[name] = numerals.read(cells.get("nominal", ""))
    except ValueError as error:
        raise SpecError(f"{path}, line {row.line if row else 1}: {error}") from None
    if not parameters:
        raise SpecError(
            f"{path} lists no parameter to vary; each row needs a name, a lower and an upper bound"
        )
    return Table(parameters, fixed, petab=header is not None and "id" in _roles(header))


def _split(text: str, separator: str) -> list[_Row]:
    """The rows that hold anything, without comments or empty cells at their ends."""
    if separator == _SPACES:
        text = re.sub(r"[^\S\n]", " ", text)
    # A comment's quotation mark must not open a cell.
    text = re.sub(rf"(?m)^[ \t]*{_COMMENT}.*", "", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    try:
        for raw in reader:
            cells = [cell.strip().strip("\u200b\ufeff") for cell in raw]
            rows.append(_Row(line, cells))
            line = reader.line_num + 1
    except csv.Error:
        return []
    # Under a header, a column of notes may start with # and have others after it.
    headed = separator != _SPACES and any(map(_is_header, rows))
    for _, cells in rows:
        for i, cell in enumerate(cells):
            if comment := re.search(rf"(^|\s){_COMMENT}" if i else f"^{_COMMENT}", cell):
                cells[i:] = [cell[: comment.start()].strip(), *(cells[i + 1 :] if headed and i else ())]
                if not (headed and i):
                    break
        while cells and not cells[-1]:
            cells.pop()
    rows = [row for row in rows if row.cells]
    if not headed and separator == "\t":
        # Tabs that only line the columns up.
        rows = [_Row(line, [cell for cell in cells if cell]) for line, cells in rows]
    return rows


def _fit(rows: list[_Row]) -> tuple[int, bool]:
    return sum(map(_has_bounds, rows)) + any(map(_is_header, rows)), any(map(_is_header, rows))


def _has_bounds(row: _Row) -> bool:
    return len(row.cells) >= 3 and sum(bool(readings(cell)) for cell in row.cells) >= 2


def _is_entry(row: _Row) -> bool:
    return len(row.cells) >= 3 and all(map(readings, row.cells[1:3]))


def _says(pattern: str, cell: str) -> bool:
    return re.fullmatch(pattern, re.sub(r"[\s_.:-]", "", cell.lower())) is not None


def _either(cell: str, yes: str, no: str, expected: str) -> bool:
    cell = re.sub(r"^([01])[.,]0+$", r"\1", cell)
    if not _says(f"{yes}|{no}", cell):
        raise ValueError(f"{cell!r:.80} is not {expected}")
    return _says(yes, cell)


def _roles(row: _Row) -> dict[str, list[int]]:
    roles: dict[str, list[int]] = {}
    for i, cell in enumerate(row.cells):
        heading = re.split(r"[(\[]", cell)[0]
        if role := next((role for role, words in _HEADINGS.items() if _says(words, heading)), None):
            roles.setdefault(role, []).append(i)
    return roles


def _is_header(row: _Row) -> bool:
    return len(row.cells) >= 3 and not _has_bounds(row) and {"low", "high"} <= _roles(row).keys()


def _columns(header: _Row) -> dict[str, int]:
    roles = _roles(header)
    if names := roles.pop("id", None):
        roles["name"] = names
    if "name" not in roles:
        if min(map(min, roles.values())) != 1:
            raise ValueError("no column is headed name or parameter")
        roles["name"] = [0]
    if "estimate" not in roles:
        roles.pop("nominal", None)
    for role, found in roles.items():
        if len(found) > 1:
            rivals = " and ".join(repr(header.cells[i]) for i in found)
            raise ValueError(f"the columns {rivals} could each be the {role} column; rename all but one")
    return {role: found[0] for role, found in roles.items()}


def _body(rows: list[_Row], header: _Row | None) -> list[_Row]:
    """The rows under the title and the header."""
    if header:
        return [row for row in rows if row.line > header.line and row.cells != header.cells]
    for start, (_, cells) in enumerate(rows):
        words = re.split(r"[\s,;|]+", " ".join(cells))
        if len(cells) >= 3 or (len(words) > 1 and re.match(r"[-+.]?\d", words[1])):
            return rows[start:]
    return []


def _is_units(row: _Row, columns: dict[str, int]) -> bool:
    """Whether this is a second row of the header, with neither a name nor a number."""
    nameless = columns["name"] < len(row.cells) and not row.cells[columns["name"]]
    return nameless and not any(map(readings, row.cells))


def _is_total(name: str, cells: dict[str, str], numerals: Numerals, above: dict[str, Parameter]) -> bool:
    """Whether this row holds a spreadsheet's column sums."""
    if len(above) < 2 or not _says("(grand)?totals?|sum", name):
        return False
    sums = {end: sum(getattr(parameter, end) for parameter in above.values()) for end in ("low", "high")}
    return all(math.isclose(numerals.read(cells[end]), total, rel_tol=1e-3) for end, total in sums.items())


def _check_layout(row: _Row, header: _Row | None, body: list[_Row]) -> None:
    width = len(header.cells) if header else len(_SALIB_COLUMNS)
    if len(row.cells) > width:
        raise ValueError(
            f"{len(row.cells)} cells, but the table has {width} columns; "
            "put quotation marks around a cell that holds the separator, and # before a remark"
        )
    if header:
        return
    if len(row.cells) < 3 or not (readings(row.cells[1]) or readings(row.cells[2])):
        raise ValueError(
            f"expected a name, a lower and an upper bound, not {' '.join(row.cells)!r:.80}; "
            "a header names its columns name, lower and upper, and a remark starts with #"
        )
    fourth = row.cells[3] if len(row.cells) > 3 else ""
    if readings(fourth) and not all(len(other.cells) > 3 and other.cells[3].isdigit() for other in body):
        raise ValueError(f"{fourth!r} is a third number; add a header that says which are lower and upper")


def _name(cell: str) -> str:
    if not cell:
        raise ValueError("the name is missing")
    if cell.startswith("#"):
        raise ValueError(f"the name is the spreadsheet's error {cell:.80}")
    if UNDECODED in cell:
        raise ValueError(f"the name {cell!r:.80} {SAVE_AS_UTF8}")
    return cell


def _parameter(name: str, cells: dict[str, str], numerals: Numerals) -> Parameter:
    try:
        scales = [cells.get("scale", ""), cells.get("distribution", "")]
        # SALib's own reader takes `k,1,100,logunif` for a uniform parameter in the group "logunif".
        if not any(scales) and _says(f"{_NOT_BOXES}|logunif(orm)?|log(10)?", cells.get("group", "")):
            scales.append(cells["group"])
        kind = cells.get("type", "")
        integer = _says(r"int(eger|\d+)?|discrete", kind)
        if not integer and not _says(r"real|float\d*|double|continuous|numeric|number", kind):
            scales.append(kind if _says(f"{_NOT_BOXES}|{_LOGARITHMIC}", kind) else "")
        logs = [is_logarithmic(scale) for scale in scales]
        parameter = Parameter(
            low=numerals.read(cells["low"]),
            high=numerals.read(cells["high"]),
            log=_either(cells.get("log", ""), _YES, _NO, "yes or no") or any(logs),
            integer=_either(cells.get("integer", ""), _YES, _NO, "yes or no") or integer,
        )
    except ValueError as error:
        raise ValueError(f"{name!r}: {error}") from None
    if fault := parameter.fault():
        raise ValueError(f"{name!r} {fault}")
    return parameter
