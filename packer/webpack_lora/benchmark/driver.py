"""Opens the benchmarks' module in a browser, or under Node."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..browser.drivers import Call, in_browser, in_node
from ..support.bundled import bundled
from ..support.errors import InputError
from ..support.progress import log
from ..tasks.harness import PageError


@contextmanager
def driver(node: bool, site: Path | None = None) -> Iterator[tuple[str, Call]]:
    """Gives the runtime's name too. A browser finds any site under /site/."""
    module = bundled("bench/main.mjs")
    with ExitStack() as stack:
        opened = None
        if not node:
            try:
                opened = stack.enter_context(in_browser(module, site))
            except InputError as error:
                log.info("%s Trying Node.", str(error).splitlines()[0])
        try:
            yield opened or stack.enter_context(in_node(module))
        except PageError as error:
            raise InputError(str(error)) from error
