"""The one import of Numba, and arithmetic that its compiler can vectorise."""

import math
from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.errors import SimulatorError

Array = NDArray[np.float64]
Function = TypeVar("Function", bound=Callable[..., object])


class MissingNumbaError(SimulatorError, ImportError):
    """The `models` extra is not installed."""


try:
    import numba
except ImportError as error:
    raise MissingNumbaError(
        f"The example models need Numba ({error}). "
        "Install the `models` extra: pip install 'hint-adaptive[models]'"
    ) from error


def jit(function: Function) -> Function:
    """Compile on first use and cache on disk. Sums keep their order, so a batch's size changes no result."""
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
    return cast(Function, compiler(function))


_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which lands in the low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@jit
def exp(x: float) -> float:
    """e^x to about 1e-15, for x below 700. A loop that calls the C library's exp cannot use SIMD."""
    x = max(x, -700.0)
    rounded = np.float64(x * (1 / math.log(2)) + _ROUNDER)
    rest = x - (rounded - _ROUNDER) * math.log(2)
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * float(rest) + coefficient
    return float(series * np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64))
