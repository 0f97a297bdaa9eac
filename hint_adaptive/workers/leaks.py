"""Tells when a model's process has leaked enough to be replaced."""

import resource

import psutil

_LEAST_GROWTH = 256 * 2**20


class LeakDetector:
    """Measures from the end of the first batch, when whatever the model loads late is loaded."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._limits: tuple[float, float] | None = None

    def leaking(self) -> bool:
        """Whether memory has doubled and grown by 256 MB, or half the spare file descriptors are gone."""
        try:
            memory, files = self._process.memory_info().rss, self._process.num_fds()
        except OSError:
            return True  # Not one descriptor is left.
        if self._limits is None:
            most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            self._limits = memory + max(memory, _LEAST_GROWTH), (files + most_files) / 2
        return memory > self._limits[0] or files > self._limits[1]
