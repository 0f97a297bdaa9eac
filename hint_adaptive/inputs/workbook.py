"""The sheets of an .xlsx workbook, as comma-separated text."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from hint_adaptive.errors import SpecError

_MAX_BYTES = 50 * 2**20
_MAX_COLUMNS = 1024
_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How a zip archive starts, and how an .xls file does."""


def is_workbook(path: Path) -> bool:
    try:
        if not path.is_file():
            return False  # Looking into a pipe would use up its start.
        with path.open("rb") as file:
            return file.read(4) in _MAGIC
    except OSError:
        return False


def read_sheets(path: Path, most_rows: int) -> dict[str, str]:
    """The visible sheets by title, with a line for each row. A formula gives its saved value."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                raise ValueError(f"it holds more than the limit of {_MAX_BYTES >> 20} MB")
        # openpyxl warns of the styles and extensions that it drops.
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            return {s.title: _text(s, most_rows) for s in book.worksheets if s.sheet_state == "visible"}
    except Exception as error:
        raise SpecError(f"{path} cannot be read as a workbook ({error}); save it as .xlsx or CSV") from None


def _text(sheet: Any, most_rows: int) -> str:
    # Some programs record a sheet's size wrongly, which would cut it short.
    sheet.reset_dimensions()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in sheet.iter_rows(max_row=most_rows, values_only=True):
        # A style alone may stretch a row to the sheet's last column.
        if (beyond := row[_MAX_COLUMNS:]).count(None) < len(beyond):
            raise ValueError(f"the sheet {sheet.title} has more than {_MAX_COLUMNS:,} columns")
        writer.writerow(map(_cell, row[:_MAX_COLUMNS]))
    return text.getvalue().rstrip(",\n") + "\n"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        # With an exponent, 1.234 cannot be taken for grouped digits.
        return repr(value) if "e" in repr(value) or value.is_integer() else f"{value!r}e0"
    return "" if value is None else " ".join(str(value).split())
