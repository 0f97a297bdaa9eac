"""A table with a row for each run, from a data frame, a text file or a workbook, as columns of numbers."""

import codecs
import csv
import io
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hint_adaptive.errors import SpecError
from hint_adaptive.inputs.numerals import Numerals, readings
from hint_adaptive.inputs.text import SAVE_AS_UTF8, UNDECODED
from hint_adaptive.inputs.workbook import is_workbook, read_sheets
from hint_adaptive.study.records import Bools, Floats

MAX_ROWS = 2_000_000
MAX_CELLS = 30_000_000
MAX_BYTES = 10**9
_SEPARATORS = ("\t", ";", ",", "|", " ")
_OPENING_LINES = 200
"""The header must be among these."""
_CHUNK_CELLS = 20_000
_NO_VALUE = re.compile(r"[-+]?(nan|inf(inity)?)|n/?a|<na>|null|none|#.*|fail(ed|ure)?|error|[-–—?.]+", re.I)
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|sd|std(ev)?", re.I)

_Line = tuple[int, list[str]]


@dataclass(frozen=True, eq=False)
class Column:
    heading: str
    numbers: Floats
    """NaN where the cell is not a finite number."""
    words: dict[int, str] = field(default_factory=dict)
    """By row, the cells that hold anything else."""

    @property
    def blank(self) -> Bools:
        blank = np.isnan(self.numbers)
        blank[list(self.words)] = False
        return blank

    @cached_property
    def strays(self) -> dict[int, str]:
        """The words that do not just say that there is no value."""
        return {row: word for row, word in self.words.items() if not _NO_VALUE.fullmatch(word)}

    @property
    def is_numeric(self) -> bool:
        return len(self.strays) <= int(np.isfinite(self.numbers).sum())

    @property
    def is_numbering(self) -> bool:
        """Whether it is the index that a data frame was saved with."""
        return not self.heading or self.heading.startswith("Unnamed: ")

    def positions(self, choices: Sequence[Any]) -> Floats:
        """Of each cell among the choices; NaN if it is none of them."""
        positions = np.full(len(self.numbers), np.nan)
        spelt = {str(choice).casefold(): k for k, choice in enumerate(choices)}
        spelt |= {str(choice): k for k, choice in enumerate(choices)}
        for k, choice in enumerate(choices):
            number = readings(choice).get(".", np.nan) if isinstance(choice, str) else choice
            positions[np.isclose(self.numbers, number, rtol=1e-12, atol=0)] = k
        for row, word in self.words.items():
            positions[row] = spelt.get(unquoted(word), spelt.get(word.casefold(), np.nan))
        return positions


@dataclass(frozen=True)
class Sheet:
    name: str
    """For messages. It holds no folder, since reports are shared."""
    columns: list[Column]
    places: Sequence[Any]
    """Each row's line in its file, or its label in its data frame."""
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.places)

    def rows_named(self, rows: Iterable[int]) -> str:
        """Such as "lines 4, 9 and 31 more"."""
        rows = list(rows)
        more = f" and {len(rows) - 10:,} more" if rows[10:] else ""
        return f"{self.unit}{'s' * (len(rows) > 1)} {', '.join(str(self.places[k]) for k in rows[:10])}{more}"

    def find(self, name: str, taken: Collection[str] = ()) -> Column | None:
        """The column headed `name`, or else so in another case or with a unit, unless that is in `taken`."""
        found = [column for column in self.columns if column.heading == name] or [
            column
            for column in self.columns
            if _key(column.heading) == _key(name) and column.heading not in taken
        ]
        if len(found) > 1:
            rivals = " and ".join(repr(column.heading) for column in found[:3])
            raise SpecError(f"{self.name}: the columns {rivals} could each be {name!r}; rename all but one")
        return found[0] if found else None


def unquoted(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return re.sub(r"^'(?=\s*[-=+@])", "", text)


def _key(heading: str) -> str:
    return re.sub(r"[\s_]|\s*[(\[].*[)\]]\s*$", "", heading).casefold()


def read_sheet(source: Any, expected: Collection[str] = ()) -> Sheet:
    """`source` is a path, a data frame or a mapping of columns. `expected` headings help to find the header."""
    if not isinstance(source, str | os.PathLike):
        return _from_frame(source)
    path = Path(source).expanduser()
    if not is_workbook(path):
        return _from_text(path.name, _lines(path), expected)
    texts = read_sheets(path, MAX_ROWS + _OPENING_LINES)
    fits = {
        title: _fit(_cells(itertools.islice(io.StringIO(text), _OPENING_LINES), ","), expected)
        for title, text in texts.items()
    }
    best = max((headings for headings, _ in fits.values()), default=0)
    titles = [
        title for title, (headings, numbers) in fits.items() if headings == best and (best or numbers > 1)
    ]
    if len(titles) != 1:
        raise SpecError(
            f"{path.name} has runs on the sheets {', '.join(titles)}; hide all but one"
            if titles
            else f"{path.name} has no sheet of runs"
        )
    return _from_text(f"{path.name}, sheet {titles[0]}", io.StringIO(texts[titles[0]]), expected, (",",))


def _from_frame(source: Any) -> Sheet:
    import pandas

    try:
        if not (isinstance(source, Mapping | list | np.ndarray) or hasattr(source, "columns")):
            raise TypeError(f"it is a {type(source).__name__}")
        frame = pandas.DataFrame(source.to_pandas() if hasattr(source, "to_pandas") else source)
    except (TypeError, ValueError) as error:
        raise SpecError(f"runs are a data frame, or the path of a CSV file or a workbook: {error}") from None
    _check_size("the table", *frame.shape)
    columns = []
    for heading, cells in frame.items():
        if cells.dtype.kind in "biuf":
            numbers = cells.to_numpy(float, na_value=np.nan, copy=True)
            infinite = np.flatnonzero(np.isinf(numbers))
            numbers[infinite] = np.nan
            columns.append(Column(str(heading), numbers, dict.fromkeys(infinite.tolist(), "inf")))
        else:
            texts = ["" if gap else _as_text(cell) for cell, gap in zip(cells, cells.isna(), strict=True)]
            reader = _reader(texts[:_CHUNK_CELLS], ",")
            columns.append(Column(str(heading), *_numbers(texts, reader, 0, f"the column {heading!r}")))
    return Sheet("the table", columns, frame.index.tolist(), "row")


def _as_text(cell: Any) -> str:
    return f"{cell:.17e}" if isinstance(cell, float) else str(cell).strip()


def _check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise SpecError(f"{name} is too large: the limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells")


def _lines(path: Path) -> Iterator[str]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SpecError(f"{path} is too large: the limit is {MAX_BYTES / 1e9:g} GB")
        with path.open("rb") as raw:
            wide = raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            file = io.TextIOWrapper(raw, "utf-16" if wide else "utf-8-sig", errors="replace")
            while line := file.readline(2**20):
                if "\0" in line:
                    raise SpecError(f"{path} {SAVE_AS_UTF8}")
                yield line
    except OSError as error:
        raise SpecError(f"cannot read {path}: {error.strerror}") from None


def _cells(lines: Iterable[str], separator: str) -> Iterator[_Line]:
    """The rows that hold anything, without the empty cells at their ends."""
    # A remark's quotation mark must not open a cell.
    lines = (line.replace('"', "") if line.startswith("#") else line for line in lines)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _headings(cells: list[str]) -> list[str]:
    """NumPy starts a header with #, and Dakota with %."""
    first = cells[0].lstrip("#%\ufeff ")
    return [unquoted(cell) for cell in ([first] * (bool(first) or not cells[0]) + cells[1:])]


def _matches(cells: list[str], expected: Collection[str]) -> int:
    return len(set(map(_key, _headings(cells))) & set(map(_key, expected)))


def _count_numbers(cells: list[str]) -> int:
    return 0 if cells[0].startswith("#") else sum(bool(readings(cell)) for cell in cells)


def _fit(lines: Iterable[_Line], expected: Collection[str]) -> tuple[int, int]:
    """The expected headings in one row, and the numbers in all."""
    try:
        rows = [cells for _, cells in lines]
    except csv.Error:
        return 0, 0
    return max((_matches(cells, expected) for cells in rows), default=0), sum(map(_count_numbers, rows[-20:]))


def _header(name: str, rows: list[list[str]], expected: Collection[str]) -> int:
    if any(matches := [_matches(cells, expected) for cells in rows]):
        return matches.index(max(matches))
    width = int(np.median([len(cells) for cells in rows[-20:]])) if rows else 0
    for k, cells in enumerate(rows):
        filled = sum(map(bool, _headings(cells)))
        # A title is narrower, and a column of row numbers may have no heading.
        if filled >= max(width - 1, 2) and not any(map(readings, cells)):
            return k
    raise SpecError(f"{name} needs a header row that names its columns, and then a row for each run")


def _from_text(
    name: str, lines: Iterator[str], expected: Collection[str], separators: Sequence[str] = _SEPARATORS
) -> Sheet:
    opening = list(itertools.islice(lines, _OPENING_LINES))
    separator = max(separators, key=lambda separator: _fit(_cells(opening, separator), expected))
    rows = _cells(itertools.chain(opening, lines), separator)
    try:
        first = list(itertools.islice(rows, _OPENING_LINES))
        start = _header(name, [cells for _, cells in first], expected)
        headings = _headings(first[start][1])
        if UNDECODED in (text := " ".join(headings)):
            raise SpecError(f"{name}: the header {text!r:.120} {SAVE_AS_UTF8}")
        body = list(itertools.dropwhile(lambda line: not _count_numbers(line[1]), first[start + 1 :]))
        labels = {cells[0] for _, cells in body if len(cells) == len(headings) + 1}
        if len(labels) == len(body) > 1 and _is_row_numbers([cells[0] for _, cells in body]):
            headings.insert(0, "")  # R writes no heading over its row names.
        reader = _reader((cell for _, cells in body for cell in cells), separator)
        runs = (line for line in itertools.chain(body, rows) if _is_run(line[1], first[start][1]))
        return _columns(name, headings, runs, reader)
    except csv.Error as error:
        raise SpecError(f"{name} cannot be read as a table: {error}") from None


def _is_row_numbers(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(int(b) == int(a) + 1 for a, b in itertools.pairwise(cells))


def _is_run(cells: list[str], header: list[str]) -> bool:
    """Not a remark, nor the header again, as where files were joined."""
    remark = cells[0].startswith("#") and not re.fullmatch(r"#N/A|#[A-Z/0]+[!?]", cells[0])
    return not remark and cells[0].lstrip("\ufeff") + "".join(cells[1:]) != "".join(header)


def _columns(name: str, headings: list[str], lines: Iterator[_Line], reader: Callable[[str], float]) -> Sheet:
    width = len(headings)
    places: list[int] = []
    parts: list[list[Floats]] = [[np.empty(0)] for _ in headings]
    words: list[dict[int, str]] = [{} for _ in headings]
    while chunk := list(itertools.islice(lines, max(_CHUNK_CELLS // width, 1))):
        for line, cells in chunk:
            if len(cells) > width:
                raise SpecError(
                    f"{name}, line {line}: {len(cells)} cells, but the header has {width}; give each column a "
                    "heading, and put quotation marks around a cell that holds the separator"
                )
            cells += [""] * (width - len(cells))
        for k, column in enumerate(zip(*(cells for _, cells in chunk), strict=True)):
            numbers, found = _numbers(column, reader, len(places), f"{name}, column {headings[k]!r}")
            parts[k].append(numbers)
            words[k] |= found
        places += [line for line, _ in chunk]
        _check_size(name, len(places), width)
    return Sheet(
        name,
        [Column(*each) for each in zip(headings, map(np.concatenate, parts), words, strict=True)],
        places,
    )


def summary_rows(sheet: Sheet) -> list[int]:
    """A spreadsheet's sums and means, under the runs and labelled in the first column."""
    labels = sheet.columns[0].words if sheet.columns else {}
    rows = [row for row, word in labels.items() if _SUMMARY.fullmatch(word.rstrip(":"))]
    return rows if len(rows) <= 8 and rows == list(range(len(sheet) - len(rows), len(sheet))) else []


def _reader(sample: Iterable[str], separator: str) -> Callable[[str], float]:
    """Reads a cell as `Numerals` would, and much faster where the sample settles the decimal mark."""
    numerals = Numerals(sample, separator)

    def is_decimal(mark: str) -> bool:
        try:
            return numerals.read(f"1{mark}000") == 1
        except ValueError:
            return False

    point, comma = is_decimal("."), is_decimal(",")

    def read(cell: str) -> float:
        """NaN for a word. Raises `ValueError` for a number that could be read in two ways."""
        try:
            if "_" not in cell and (point or "." not in cell):
                return float(cell.replace(",", ".") if comma else cell)
        except ValueError:
            pass
        return numerals.read(cell) if cell and readings(cell) else np.nan

    return read


def _numbers(
    cells: Sequence[str], reader: Callable[[str], float], first_row: int, where: str
) -> tuple[Floats, dict[int, str]]:
    try:
        numbers = np.fromiter(map(reader, cells), float, len(cells))
    except ValueError as error:
        raise SpecError(f"{where}: {error}") from None
    others = np.flatnonzero(~np.isfinite(numbers))
    numbers[others] = np.nan
    return numbers, {first_row + row: cells[row] for row in others.tolist() if cells[row]}
