"""The store: an append-only SQLite journal of a study's raw facts."""

from hint_adaptive.store.journal.autosave import Autosave
from hint_adaptive.store.journal.reading import copy, read
from hint_adaptive.store.journal.tables import FORMAT
from hint_adaptive.store.journal.writing import Journal

__all__ = ["FORMAT", "Autosave", "Journal", "copy", "read"]
