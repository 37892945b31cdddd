"""Work on several layers at once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds a layer in memory.
_MAX_THREADS = 4


@cache
def _libraries() -> Any:
    """Finding them means going through every library that the process has loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def map_in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, a few items ahead. Half of a layer's time is spent outside BLAS, whose own threads cannot help."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
