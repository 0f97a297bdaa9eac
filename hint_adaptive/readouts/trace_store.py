"""Every trace of a study, compressed: the first in memory, the rest in a temporary file."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np

from hint_adaptive.readouts.packing import pack, unpack
from hint_adaptive.study.growable import GrowableArray
from hint_adaptive.study.records import Floats, Ints

MEMORY_BYTES = 64 * 2**20
_BLOCK_SAMPLES = 2**16


def lengths(traces: Floats) -> Ints:
    """Of each row, without its padding. An infinity marks a gap that is no padding."""
    padding = np.isnan(traces)[:, ::-1].argmin(axis=1)
    return np.asarray(np.where(np.isfinite(traces).any(axis=1), traces.shape[1] - padding, 0))


class TraceStore:
    """It only grows, and any thread may read it."""

    def __init__(self) -> None:
        self._places: dict[str, GrowableArray] = {}
        """By run: its block, its first sample there, and its length."""
        self._blocks: list[bytes | tuple[int, int]] = []
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            blocks = [self._block(number) for number in range(len(self._blocks))]
            places = {name: GrowableArray(place.array.copy()) for name, place in self._places.items()}
        return TraceStore, (), {"_places": places, "_blocks": blocks}

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        with self._lock:
            return iter(list(self._places))

    def add(self, name: str, runs: Ints, traces: Floats) -> None:
        sizes, height = lengths(traces), max(1, _BLOCK_SAMPLES // traces.shape[1])
        with self._lock:
            places = self._places.setdefault(name, GrowableArray(np.empty((0, 3), np.int32)))
            places.pad(int(runs.max(initial=-1)) + 1, 0)
            for start in range(0, len(runs), height):
                part = slice(start, start + height)
                size = sizes[part]
                samples = traces[part][np.arange(traces.shape[1]) < size[:, None]]
                self._keep(pack(np.where(np.isinf(samples), np.nan, samples)))
                block = np.full(len(size), len(self._blocks) - 1)
                places.array[runs[part]] = np.column_stack([block, np.cumsum(size) - size, size])

    def _keep(self, block: bytes) -> None:
        self._blocks.append(block)
        self._bytes += len(block)
        if self._bytes > MEMORY_BYTES:
            with suppress(OSError):  # on a full disk it stays in memory
                if self._file is None:
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                offset = self._file.seek(0, 2)
                if self._file.write(block) == len(block):
                    self._blocks[-1] = offset, len(block)

    def _block(self, number: int) -> bytes:
        with self._lock:
            if isinstance(block := self._blocks[number], bytes):
                return block
            assert self._file
            self._file.seek(block[0])
            return self._file.read(block[1])

    def _find(self, name: str, runs: Ints) -> Ints:
        found = np.zeros((len(runs), 3), np.int32)
        with self._lock:
            if name in self._places:
                inside = runs < len(self._places[name].array)
                found[inside] = self._places[name].array[runs[inside]]
        return found

    def sizes(self, name: str, runs: Ints) -> Ints:
        """The samples in each run's trace; 0 where it has none."""
        return self._find(name, runs)[:, 2]

    def read(self, name: str, runs: Ints) -> list[Floats]:
        places = self._find(name, runs)
        blocks = {number: unpack(self._block(number)) for number in set(places[places[:, 2] > 0, 0].tolist())}
        return [blocks[block][at : at + size] if size else np.empty(0) for block, at, size in places.tolist()]
