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
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12))


@jit
def exp(x: float) -> float:
    """e^x to about 1e-13, for x below 700. A loop that calls the C library's exp cannot use SIMD."""
    x = max(x, -700.0)
    rounded = np.float64(x * (1 / math.log(2)) + _ROUNDER)
    r = float(x - (rounded - _ROUNDER) * math.log(2))
    c, r2 = _TAYLOR, r * r
    low = c[0] + c[1] * r + (c[2] + c[3] * r) * r2  # in groups, which the CPU works on at once
    middle = c[4] + c[5] * r + (c[6] + c[7] * r) * r2
    high = c[8] + c[9] * r + (c[10] + c[11] * r) * r2
    series = low + (middle + high * (r2 * r2)) * (r2 * r2)
    return float(series * np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64))
