"""The text of a user's file."""

from pathlib import Path

from hint_adaptive.errors import SpecError

MAX_CHARACTERS = 2_000_000
UNDECODED = "\ufffd"
"""Stands for a byte that is not UTF-8. It is harmless in a comment, and refused wherever it would be used."""
SAVE_AS_UTF8 = "is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, as CSV UTF-8)"


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise SpecError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text:
        raise SpecError(f"{path} {SAVE_AS_UTF8}")
    if len(text) > MAX_CHARACTERS:
        raise SpecError(f"{path} is too large: the limit is {MAX_CHARACTERS:,} characters")
    return text
