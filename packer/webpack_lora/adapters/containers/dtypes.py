"""Element types, decoded with NumPy alone because Pyodide has no ml_dtypes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...formats.tensor import Floats, Tensor
from ...support.errors import InputError


@dataclass(frozen=True)
class Dtype:
    name: str
    size: int
    decode: Callable[[bytes], Floats]


def _native(name: str, code: str) -> Dtype:
    return Dtype(name, np.dtype(code).itemsize, lambda raw: np.frombuffer(raw, code).astype(np.float32, copy=False))


def _bfloat16(raw: bytes) -> Floats:
    values: Floats = np.left_shift(np.frombuffer(raw, "<u2"), 16, dtype=np.uint32).view(np.float32)
    return values


def _float8(name: str, fraction_bits: int, bias: int, not_finite: Iterable[int]) -> Dtype:
    codes = np.arange(256)
    exponent, fraction = (codes & 127) >> fraction_bits, codes % 2**fraction_bits / 2**fraction_bits
    sizes = np.where(exponent == 0, 2 * fraction, 1 + fraction) * 2.0 ** (exponent - bias)
    table = np.where(codes > 127, -sizes, sizes).astype(np.float32)
    table[list(not_finite)] = np.nan
    return Dtype(name, 1, lambda raw: table[np.frombuffer(raw, np.uint8)])


DTYPES = {
    dtype.name: dtype
    for dtype in (
        _native("F64", "<f8"),
        _native("F32", "<f4"),
        _native("F16", "<f2"),
        Dtype("BF16", 2, _bfloat16),
        _float8("F8_E4M3", 3, 7, (127, 255)),
        _float8("F8_E5M2", 2, 15, (*range(124, 128), *range(252, 256))),
        _float8("F8_E4M3FNUZ", 3, 8, (128,)),
        _float8("F8_E5M2FNUZ", 2, 16, (128,)),
        _native("I64", "<i8"),
        _native("I32", "<i4"),
        _native("I16", "<i2"),
        _native("I8", "i1"),
        _native("U8", "u1"),
        _native("BOOL", "u1"),
    )
}


def require_float(tensor: Tensor, *, min_bytes: int = 1) -> Tensor:
    if not tensor.dtype.startswith(("F", "BF")) or DTYPES[tensor.dtype].size < min_bytes:
        raise InputError(
            f"{tensor.file}: {tensor.name} holds {tensor.dtype} values, so it is already quantised.\n"
            "Use the original float weights."
        )
    return tensor


def stored_tensor(path: Path, label: str, name: str, shape: tuple[int, ...], dtype: Dtype, offset: int) -> Tensor:
    """A row-major tensor that starts `offset` bytes into a file."""
    row_bytes = int(np.prod(shape[1:], dtype=np.int64)) * dtype.size

    def load(start: int, stop: int) -> Floats:
        # Read, not mapped: mapped pages count as the process's memory, and Pyodide would copy the whole file.
        with path.open("rb") as file:
            file.seek(offset + start * row_bytes)
            raw = file.read((stop - start) * row_bytes)
        if len(raw) != (stop - start) * row_bytes:
            raise InputError(f"{label} is cut off in the middle of {name}.\nDownload or save it again.")
        return dtype.decode(raw)

    return Tensor(name, label, shape, dtype.name, load)
