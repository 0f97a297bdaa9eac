"""The store: an append-only SQLite journal of a study's raw facts."""

from hint_adaptive.journal.keeping import Keeper
from hint_adaptive.journal.reading import copy, read
from hint_adaptive.journal.tables import FORMAT
from hint_adaptive.journal.writing import Journal

__all__ = ["FORMAT", "Journal", "Keeper", "copy", "read"]
