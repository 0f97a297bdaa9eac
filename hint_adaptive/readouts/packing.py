"""Lossless compression of traces. Rounding them instead would hide weak interactions, or invent some."""

import numpy as np
import zstandard

from hint_adaptive.study.records import Floats

_ORDERS = (0, 1, 2, 4, 6)
_TRIAL = 2048


def pack(traces: Floats) -> bytes:
    """Differences of the bit patterns, which are small along a smooth trace, split into planes of bytes."""
    flat = np.ascontiguousarray(traces, "<f8").ravel()
    with np.errstate(over="ignore"):
        single = flat.astype("<f4")
    bits = single.view("<i4") if np.array_equal(single, flat, equal_nan=True) else flat.view("<i8")
    trial = bits[len(bits) // 2 :][:_TRIAL]
    order = min(_ORDERS, key=lambda k: len(_squeeze(trial, k))) if len(bits) > _TRIAL else 2
    return bytes([bits.itemsize, order]) + _squeeze(bits, order)


def _squeeze(bits: np.typing.NDArray[np.signedinteger], order: int) -> bytes:
    steps = np.diff(np.concatenate([np.zeros(order, bits.dtype), bits]), order)
    folded = (steps << 1) ^ (steps >> (8 * bits.itemsize - 1))  # small negatives become small positives
    planes = folded.astype(bits.dtype, copy=False).view("u1").reshape(-1, bits.itemsize).T
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(planes.tobytes())


def unpack(data: bytes) -> Floats:
    """The samples, flat. Raises `ValueError` if the data is damaged."""
    size, order = data[:2]
    try:
        planes = np.frombuffer(zstandard.decompress(data[2:]), "u1").reshape(size, -1)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
    folded = np.stack(list(planes), axis=1).view(f"<u{size}").ravel()
    bits = (folded >> 1) ^ -(folded & 1)
    for _ in range(order):
        np.cumsum(bits, out=bits)
    return np.asarray(bits.view(f"<f{size}"), float)
