"""`serve`: a site on the loopback address, as a plain static host would serve it."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from ..support.server import listening, static_files

DEFAULT_PORT = 8000


async def _share_element(request: web.Request, response: web.StreamResponse) -> None:
    """So that a page on another port can embed the site. Nothing else of it is open to other origins."""
    if request.path == "/assets/webpack-lora-element.js":
        response.headers["Access-Control-Allow-Origin"] = "*"


def serve(root: Path, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Runs until it is interrupted."""

    async def run() -> None:
        app = web.Application()
        app.on_response_prepare.append(_share_element)
        app.router.add_get("/{path:.*}", static_files(root))
        async with listening(app, *((DEFAULT_PORT, 0) if port is None else (port,))) as address:
            on_ready(address)
            await asyncio.Event().wait()

    asyncio.run(run())
