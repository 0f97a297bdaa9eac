"""Parameter tables: SALib's, PEtab's, PEST++'s and a spreadsheet's."""

import csv
import io
import logging
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hint_adaptive.errors import SpecError
from hint_adaptive.inputs import conventions
from hint_adaptive.inputs.numerals import Numerals, readings
from hint_adaptive.inputs.text import SAVE_AS_UTF8, UNDECODED, read_text
from hint_adaptive.inputs.workbook import is_workbook, read_sheets
from hint_adaptive.study.parameter import Parameter
from hint_adaptive.study.validation import MAX_NAME_LENGTH, checked

_log = logging.getLogger(__name__)
MAX_LINES = 20_000
_SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", _SPACES)
_BOUND = "(bound|limit|value)?"
_HEADINGS = {
    "id": "parameterid",
    "name": "(param(eter)?|var(iable)?|factor|input)(s|name)?|names?|id|symbol|parnme",
    "low": f"(lo|low|lower|min|minimum){_BOUND}|lb|from|parlbnd",
    "high": f"(hi|high|upper|max|maximum){_BOUND}|ub|to|parubnd",
    "scale": "(parameter)?scale|scaling|transform(ation)?",
    "partrans": "partrans",
    "offset": "offset",
    "prior": "priordistribution|objectivepriortype",
    "prior's numbers": "(objective)?priorparameters",
    "distribution": "dist(s|ribution)?|prior",
    "log": "(is)?log(10|scale|arithmic)?",
    "integer": "(is)?int(eger)?",
    "type": "(d|data|parameter)?type|kind",
    "group": "groups?",
    "unit": "units?",
    "nominal": "nominal(value)?|default(value)?|value|parval1",
    "estimate": "estimate",
}
_REMARKS = "|units?|notes?|comments?|remarks?|desc(ription)?|label|source|ref(erence)?s?|pargp|parchglim|dercom|partied"
"""Headings of the columns that are known not to change what a row means."""
_WIDE = 1e4
"""On a linear scale, a range whose ends are this many times apart is explored only in its top decades."""
_SALIB_COLUMNS = {"name": 0, "low": 1, "high": 2, "group": 3, "distribution": 4}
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
    if conventions.salib_name(scale):
        raise ValueError(
            f"the numbers of a {scale} distribution are not bounds, as the header calls them; drop the header "
            "to have them read as SALib does, or give the distribution in a study file's [parameters]"
        )
    return _either(scale, _LOGARITHMIC, _LINEAR, "a scale or distribution: lin, log, log10, unif or logunif")


def read_table(path: Path) -> Table:
    where, text = _sheet(path) if is_workbook(path) else (str(path), read_text(path))
    if text.count("\n") > MAX_LINES:
        raise SpecError(f"{where} is too long: the limit is {MAX_LINES:,} lines")
    splits = {separator: _split(text, separator) for separator in _SEPARATORS}
    separator = max(splits, key=lambda separator: _fit(splits[separator]))
    rows = splits[separator]
    notes: dict[str, list[str]] = {}
    header = next((row for row in rows if _is_header(row)), None)
    parameters: dict[str, Parameter] = {}
    fixed: dict[str, float] = {}
    row, petab = header, header is not None and "id" in _roles(header)
    try:
        columns = _columns(header) if header else _SALIB_COLUMNS
        if header and (stray := next(filter(_is_entry, rows[: rows.index(header)]), None)):
            raise ValueError(f"this header must come before the parameter on line {stray.line}")
        body = [row for row in _body(rows, header) if not _is_units(row, columns)]
        if unread := _unread(header, columns, body) if header else None:
            notes["these columns are not read"] = unread
        numeric = [
            columns[role] for role in ("low", "high", "nominal", "factor", "offset") if role in columns
        ]
        numerals = Numerals((r.cells[i] for r in body for i in numeric if i < len(r.cells)), separator)
        for row in body:
            _check_layout(row, header, body)
            cells = {role: row.cells[i] if i < len(row.cells) else "" for role, i in columns.items()}
            name = _name(cells["name"])
            if name in parameters or name in fixed:
                raise ValueError(f"{name!r} is listed twice")
            if row is body[-1] and _is_total(name, cells, numerals, parameters):
                break
            if not _is_varied(name, cells):
                fixed[name] = _model_value("nominal", cells, numerals)
                continue
            parameters[name], note = _parameter(name, cells, numerals, petab, salib=not header)
            if note:
                notes.setdefault(note, []).append(name)
    except ValueError as error:
        raise SpecError(f"{where}, line {row.line if row else 1}: {error}") from None
    if not parameters:
        raise SpecError(
            f"{where} lists no parameter to vary; each row needs a name, a lower and an upper bound"
        )
    for note, names in notes.items():
        _log.warning("%s: %s: %.500s", path.name, note, ", ".join(names))
    return Table(parameters, fixed, petab)


def _sheet(path: Path) -> tuple[str, str]:
    """The name, for messages, and the text of the workbook's one sheet of parameters."""
    sheets = read_sheets(path, MAX_LINES + 1)
    rows = {title: _split(text, ",") for title, text in sheets.items()}
    titles = [title for title in rows if any(map(_is_header, rows[title]))]
    titles = titles or [title for title in rows if any(map(_has_bounds, rows[title]))]
    if len(titles) > 1:
        raise SpecError(f"{path} has parameters on the sheets {', '.join(titles)}; hide all but one")
    return (f"{path}, sheet {titles[0]}", sheets[titles[0]]) if titles else (str(path), "")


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
    del roles.get("unit", [])[1:]
    if "partrans" not in roles:
        roles.pop("offset", None)
        if "estimate" not in roles:
            roles.pop("nominal", None)
    elif "scale" in roles:
        roles["factor"] = roles.pop("scale")  # PEST's scale multiplies.
    for role, found in roles.items():
        if len(found) > 1:
            rivals = " and ".join(repr(header.cells[i]) for i in found)
            raise ValueError(f"the columns {rivals} could each be the {role} column; rename all but one")
    return {role: found[0] for role, found in roles.items()}


def _unread(header: _Row, columns: dict[str, int], body: list[_Row]) -> list[str]:
    """The headings of the unknown columns that hold anything. One that names log scales is refused."""
    unread, harmless = [], f"{_REMARKS}|{_HEADINGS['name']}|{_HEADINGS['nominal']}"
    for i, heading in enumerate(header.cells):
        cells = [row.cells[i] for row in body if i < len(row.cells) and row.cells[i]]
        if not cells or i in columns.values() or _says(harmless, re.split(r"[(\[]", heading)[0]):
            continue
        if not {"scale", "partrans", "log"} & columns.keys() and any(_says(_LOGARITHMIC, c) for c in cells):
            raise ValueError(
                f"the column {heading!r:.80} names a log scale; head it scale, or notes to skip it"
            )
        unread.append(heading)
    return unread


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
    sums = {end: sum(getattr(parameter, end) or 0 for parameter in above.values()) for end in ("low", "high")}
    return all(math.isclose(numerals.read(cells[end]), total, rel_tol=1e-3) for end, total in sums.items())


def _check_layout(row: _Row, header: _Row | None, body: list[_Row]) -> None:
    width = len(header.cells) if header else len(_SALIB_COLUMNS)
    if not header and (len(row.cells) < 3 or not any(map(readings, row.cells[1:3]))):
        raise ValueError(
            f"expected a name, a lower and an upper bound, not {' '.join(row.cells)!r:.80}. A header needs "
            "the headings name (or parameter, parameterId, parnme), lower (or min, lowerBound, parlbnd) and "
            "upper (or max, upperBound, parubnd), and a remark starts with #"
        )
    if len(row.cells) > width:
        raise ValueError(
            f"{len(row.cells)} cells, but the table has {width} columns; "
            "put quotation marks around a cell that holds the separator, and # before a remark"
        )
    if header:
        return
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


def _is_varied(name: str, cells: dict[str, str]) -> bool:
    if _says("tied", cells.get("partrans", "")):
        raise ValueError(
            f"{name!r} is tied to another parameter; compute it in the model, and delete this row"
        )
    estimated = _either(cells.get("estimate", "1"), _YES, _NO[1:], "a value of estimate: 1 or 0")
    return estimated and not _says("fixed", cells.get("partrans", ""))


def _model_value(role: str, cells: dict[str, str], numerals: Numerals) -> float:
    """PEST gives its model each value times a scale, plus an offset."""
    factor, offset = numerals.read(cells.get("factor") or "1"), numerals.read(cells.get("offset") or "0")
    return numerals.read(cells.get(role, "")) * factor + offset


def _bounds(cells: dict[str, str], numerals: Numerals) -> tuple[float, float]:
    low, high = _model_value("low", cells, numerals), _model_value("high", cells, numerals)
    if numerals.read(cells.get("factor") or "1") < 0:
        low, high = high, low
    return low, high


def _label(cell: str) -> str | None:
    text = " ".join(cell.split())
    return text if text.isprintable() and text not in ("", "-", "NA", "N/A") else None


def _parameter(
    name: str, cells: dict[str, str], numerals: Numerals, petab: bool, *, salib: bool
) -> tuple[Parameter, str]:
    """With a note, if the row says something that the parameter does not, or leaves its scale in doubt."""
    group, unit = cells.get("group", ""), cells.get("unit", "")
    scales = [cells.get(role, "") for role in ("scale", "distribution", "partrans")]
    # SALib's own reader takes `k,1,100,logunif` for a uniform parameter in the group "logunif".
    if not any(scales) and (conventions.salib_name(group) or _says("(log)?unif(orm)?|log(10)?", group)):
        scales[1], group = group, ""
    try:
        if salib and conventions.salib_name(scales[1]):
            fields, note = conventions.from_salib(scales[1], _bounds(cells, numerals)), ""
        else:
            fields, note = _range(cells, numerals, scales, petab)
        with checked():
            parameter = Parameter(
                **fields,
                unit=_label(unit) if UNDECODED not in unit and len(unit) <= MAX_NAME_LENGTH else None,
                group=_label(group and _name(group)),
            )
    except (ValueError, SpecError) as error:
        raise ValueError(f"{name!r}: {error}") from None
    if fault := parameter.fault():
        raise ValueError(f"{name!r} {fault}")
    return parameter, note


def _range(
    cells: dict[str, str], numerals: Numerals, scales: list[str], petab: bool
) -> tuple[conventions.Fields, str]:
    (low, high), kind, note = _bounds(cells, numerals), cells.get("type", ""), ""
    integer = _says(r"int(eger|\d+)?|discrete", kind)
    if conventions.salib_name(kind) or _says(_LOGARITHMIC, kind):
        scales = [*scales, kind]
    elif not integer and not _says(rf"{_LINEAR}|real|float\d*|double|continuous|numeric|number", kind):
        note = "varied as real numbers, since their type is not known"
    logs = [is_logarithmic(scale) for scale in scales]
    log = _either(cells.get("log", ""), _YES, _NO, "yes or no") or any(logs)
    if log and numerals.read(cells.get("offset") or "0"):
        raise ValueError("a log scale cannot have an offset; give the model's own bounds")
    integer = _either(cells.get("integer", ""), _YES, _NO, "yes or no") or integer
    fields: conventions.Fields = {"low": low, "high": high, "log": log, "integer": integer}
    prior, numbers = cells.get("prior", ""), cells.get("prior's numbers", "")
    if (prior or numbers) and low < high:
        given = [numerals.read(number.strip()) for number in numbers.split(";") if numbers]
        fields |= conventions.from_petab(prior or "parameterScaleUniform", given, scales[0], (low, high))
    elif not log and 0 < low * _WIDE <= high and not any(scales) and "log" not in cells:
        # PEtab 2 has no scales, and leaves the choice to each tool.
        fields["log"] = petab
        note = f"these span decades and have no scale, so they get a {'log' if petab else 'linear'} one"
    return fields, note
