"""Rankings kept on disk, since analysing a study takes seconds.

A file is named by a digest of all that its ranking was derived from: the evidence, our source and the
numerical libraries. So it is never stale, only unused. One that is missing or damaged is made again.
"""

import dataclasses
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np
import zstandard
from pydantic import BaseModel
from pydantic_core import to_json

from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.results import Order, Rankings
from hint_adaptive.study.validation import Frozen, as_plain
from hint_adaptive.system.files import replace_file

MOST_FILES = 1000
MOST_BYTES = 200_000_000
_SUFFIX = ".ranking"
_UNRANKED = ("space", "trace")
"""The space follows from the study, and a trace is ranked only through the outputs that are read from it."""


class Ranked(Frozen):
    """One output's ranking, in every order."""

    document: Rankings
    """Its entries are in the order of the pairs."""
    orders: dict[Order, list[int]]

    def by(self, order: Order) -> Rankings:
        entries = [self.document.interactions[pair] for pair in self.orders[order]]
        return self.document.model_copy(update={"by": order, "interactions": entries})


def _code_digest() -> bytes:
    found = hashlib.sha256(f"{sys.version} {version('numpy')} {version('scipy')}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        found.update(path.read_bytes())
    return found.digest()


CODE = _code_digest()
"""Taken on import: an upgrade during a long study changes the files, and not the code that runs."""


def _pieces(value: object) -> Iterator[bytes | memoryview]:
    """It follows the types' own fields, so that none that is added later can be missed."""
    if isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).ravel().view(np.uint8).data
    elif isinstance(value, BaseModel):
        yield value.model_dump_json().encode()
    elif dataclasses.is_dataclass(value):
        yield from _pieces([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, dict | list | tuple):
        yield f"{len(value)}[".encode()
        for part in value.items() if isinstance(value, dict) else value:
            yield from _pieces(part)
    else:
        yield f"{as_plain(value)!a},".encode()


class RankingCache:
    """The rankings of one body of evidence, in a folder that others may share. No fault of the disk is raised."""

    def __init__(self, folder: Path, evidence: Evidence) -> None:
        self._folder, self._evidence = folder, evidence

    @cached_property
    def _digest(self) -> bytes:
        found = hashlib.sha256(CODE)
        for field in dataclasses.fields(self._evidence):
            if field.name not in _UNRANKED:
                for piece in _pieces(getattr(self._evidence, field.name)):
                    found.update(piece)
        return found.digest()

    def _path(self, output: str) -> Path:
        return self._folder / (hashlib.sha256(self._digest + ascii(output).encode()).hexdigest() + _SUFFIX)

    def get(self, output: str) -> Ranked | None:
        path = self._path(output)
        try:
            ranked = Ranked.model_validate_json(zstandard.decompress(path.read_bytes()))
        except (OSError, ValueError, zstandard.ZstdError):
            return None
        with suppress(OSError):
            path.touch()
        return ranked

    def put(self, output: str, ranked: Ranked) -> None:
        with suppress(OSError, ValueError):  # JSON cannot hold a lone surrogate.
            text = to_json(ranked.model_dump(), inf_nan_mode="constants")
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            packed = zstandard.ZstdCompressor(write_checksum=True).compress(text)
            replace_file(self._path(output), [packed], private=True)
            self._prune()

    def _prune(self) -> None:
        """Keeps those that were used last."""
        files = {path: path.stat() for path in self._folder.glob(f"*{_SUFFIX}")}
        size = 0
        for count, path in enumerate(sorted(files, key=lambda path: -files[path].st_mtime), 1):
            size += files[path].st_size
            if count > MOST_FILES or size > MOST_BYTES:
                path.unlink(missing_ok=True)
