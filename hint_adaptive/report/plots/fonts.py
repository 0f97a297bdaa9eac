"""Fonts for names in any script."""

from contextlib import suppress
from functools import lru_cache

from matplotlib import font_manager

PLAIN = ["Arial", "Liberation Sans", "DejaVu Sans"]
"""The first of these that the system has sets most text."""
USUAL = ("sans-serif",)


def _missing(path: str, letters: frozenset[str]) -> frozenset[str]:
    font = font_manager.get_font(path)
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))


@lru_cache(32)
def families(letters: frozenset[str]) -> tuple[str, ...]:
    """The usual fonts, and then those of the system that have the letters which they lack."""
    manager, found = font_manager.fontManager, list(USUAL)
    letters = _missing(font_manager.findfont(font_manager.FontProperties(family=PLAIN)), letters)
    if not letters:
        return USUAL
    # Matplotlib lists the system's fonts once, and never sees one that is installed later.
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # Such as a font of bitmaps.
            manager.addfont(path)
    # The Last Resort font has a placeholder for every letter.
    entries = [entry for entry in manager.ttflist if not entry.name.startswith("Last Resort")]
    for entry in sorted(
        entries,
        key=lambda entry: (entry.name not in PLAIN, "Sans" not in entry.name, entry.name, entry.fname),
    ):
        with suppress(OSError, RuntimeError):
            if letters and (left := _missing(entry.fname, letters)) != letters:
                letters = left
                found.append(entry.name)
    return tuple(dict.fromkeys(found))
