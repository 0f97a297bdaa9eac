"""An array that grows at its end in constant time per row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class GrowableArray:
    def __init__(self, empty: NDArray[Any]) -> None:
        self._buffer = empty
        self.array = empty
        """The rows so far. Extending it leaves earlier views as they were."""

    def extend(self, rows: NDArray[Any]) -> None:
        start, end = len(self.array), len(self.array) + len(rows)
        if end > len(self._buffer):
            self._buffer = np.empty((end * 3 // 2, *self.array.shape[1:]), self.array.dtype)
            self._buffer[:start] = self.array
        self._buffer[start:end] = rows
        self.array = self._buffer[:end]

    def pad(self, length: int, fill: float) -> None:
        if length > len(self.array):
            self.extend(np.full((length - len(self.array), *self.array.shape[1:]), fill))
