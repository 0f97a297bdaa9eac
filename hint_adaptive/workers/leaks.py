"""Tells when a model's process has leaked enough to be replaced."""

import math

import psutil

from hint_adaptive.system.unix import IS_UNIX

_LEAST_GROWTH = 256 * 2**20


class LeakDetector:
    """Measures from the end of the first batch, when whatever the model loads late is loaded."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._limits: tuple[float, float] | None = None

    def leaking(self) -> bool:
        """Whether memory has doubled and grown by 256 MB, or half the spare file descriptors are gone."""
        try:
            memory, files = self._process.memory_info().rss, self._process.num_fds() if IS_UNIX else 0
        except OSError:
            return True  # Not one descriptor is left.
        if self._limits is None:
            self._limits = memory + max(memory, _LEAST_GROWTH), (files + _most_files()) / 2
        return memory > self._limits[0] or files > self._limits[1]


def _most_files() -> float:
    if not IS_UNIX:
        return math.inf
    import resource

    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
