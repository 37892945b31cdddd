"""What every container yields, and the limits that all of them keep."""

import math
from dataclasses import dataclass, field

from ...formats.tensor import Tensor
from ...support.errors import InputError

LARGEST_HEADER = 100_000_000
MAX_TENSORS = 100_000
MAX_VALUES = 2**34


@dataclass(frozen=True)
class Container:
    format: str
    tensors: dict[str, Tensor]
    metadata: dict[str, str] = field(default_factory=dict)


def check_header_size(label: str, size: int) -> None:
    if size > LARGEST_HEADER:
        raise InputError(f"{label} declares a header of {size:,} bytes. The limit is {LARGEST_HEADER:,}.")


def check_tensor_count(label: str, count: int) -> None:
    if count > MAX_TENSORS:
        raise InputError(f"{label} declares {count:,} tensors. The limit is {MAX_TENSORS:,}.")


def checked_shape(label: str, name: str, shape: object) -> tuple[int, ...]:
    if not isinstance(shape, list | tuple) or len(shape) > 8 or any(type(n) is not int or n < 0 for n in shape):
        raise InputError(f"{label} is damaged: {name} has no valid shape.")
    if math.prod(max(n, 1) for n in shape) > MAX_VALUES:
        raise InputError(f"{label} declares {name} as {list(shape)}. The limit is {MAX_VALUES:,} values a tensor.")
    return tuple(shape)


def cut_off(label: str, size: int, needed: int) -> InputError:
    return InputError(f"{label} is cut off: it has {size:,} of {needed:,} bytes.\nDownload or save it again.")
