"""Makes networks whose parameters take no memory, and no time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import accelerate
from torch.overrides import TorchFunctionMode

_RANDOM_FILLS = ("normal_", "uniform_", "kaiming_uniform_")


class _SkipRandomFills(TorchFunctionMode):
    """PyTorch works through a fill of a tensor that has no values in Python, which takes a millisecond."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        given = kwargs or {}
        if func.__name__ in _RANDOM_FILLS and (tensor := args[0] if args else given["tensor"]).is_meta:
            return tensor
        return func(*args, **given)


@contextmanager
def empty_weights() -> Iterator[None]:
    """Buffers keep their values, since no checkpoint has those that are computed."""
    with accelerate.init_empty_weights(include_buffers=False), _SkipRandomFills():
        yield
