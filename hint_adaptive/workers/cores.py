"""How many workers to start."""

import functools
import logging
import math
import os
from contextlib import suppress
from numbers import Integral
from pathlib import Path

from hint_adaptive.errors import SpecError
from hint_adaptive.system.unix import IS_UNIX, has_module

MAX_WORKERS = 4096
"""On a cluster."""
_MAX_PER_CORE = 8
_ALWAYS_ALLOWED = 64


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use, by its affinity, its cgroup's quota and its SLURM allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_CPUS_PER_TASK"]))
    own = Path()
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip())
    quotas = [[cgroups / group / "cpu.max"] for group in (own, *own.parents)]
    for files in [*quotas, [cgroups / "cpu/cpu.cfs_quota_us", cgroups / "cpu/cpu.cfs_period_us"]]:
        with suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in file.read_text().split())
            limits.append(math.ceil(quota / period))
    return min(limit for limit in limits if limit > 0)


def check_workers(workers: object, *, local: bool) -> None:
    """Refuses a count that is no count, or that would swamp this machine."""
    most = max(_ALWAYS_ALLOWED, _MAX_PER_CORE * usable_cores()) if local else MAX_WORKERS
    if workers is not None and (
        isinstance(workers, bool) or not isinstance(workers, Integral) or not 0 <= int(workers) <= most
    ):
        raise SpecError(f"workers must be a whole number from 0 to {most}, not {workers!r:.80}")


def possible_workers(workers: int | None, address: str | None = None) -> int | None:
    """Where Ray cannot be used the default is 0, and asking for more is refused."""
    if not IS_UNIX:
        missing = "Ray workers need Linux or macOS (on Windows, use WSL)"
    elif not has_module("ray"):
        missing = "Ray is not installed (it has builds for Linux and for Macs with Apple silicon)"
    else:
        return workers
    if workers or address:
        raise SpecError(f"{missing}; workers=0 runs without it")
    if workers is None:
        _say_once(f"{missing}, so runs are made one at a time, as with workers=0.")
    return 0


@functools.cache
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
