"""Headless Chrome with WebGPU, showing a site through a harness page."""

import asyncio
import concurrent.futures
import os
import sys
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from playwright import async_api as playwright

from ..support.bundled import bundled
from ..support.errors import InputError
from ..support.server import file_response, listening, static_files
from ..tasks.harness import OnMessage, PageError
from .find import find_browser

T = TypeVar("T")

GPU_SETTING = "WEBPACK_LORA_GPU"
# The watchdog would take a software GPU's long submissions for a hang.
# Experimental features stay hidden, so that the kernels which are checked are those that visitors get.
_COMMON_FLAGS = ["--enable-unsafe-webgpu", "--disable-gpu-watchdog", "--disable-dawn-features=allow_unsafe_apis"]
_LINUX_FLAGS = ["--enable-features=Vulkan", "--use-angle=vulkan", "--disable-vulkan-surface"]
_GPU_FLAGS = {
    "hardware": ["--enable-gpu", "--ignore-gpu-blocklist", *(_LINUX_FLAGS if sys.platform == "linux" else [])],
    "software": ["--use-webgpu-adapter=swiftshader"],
}
# Chrome tries for ever to draw with a Vulkan driver that it cannot use, such as Debian's software one.
_SECONDS_TO_FIND_GPU = 30
_ANY_ORIGIN = {"Access-Control-Allow-Origin": "*"}
_BLANK_PAGE = "<!doctype html><title>webpack-lora</title><input type=file multiple>"
_CALL = "async ([name, argument]) => (await import('/harness.js'))[name](argument)"


@dataclass(frozen=True)
class Device:
    browser: str
    gpu: str
    software: bool

    def __str__(self) -> str:
        return f"{self.browser} on {self.gpu} ({'a software GPU' if self.software else 'a real GPU'})"


class Browser:
    """Playwright and the server run on a thread of their own, so that Ctrl-C finds them able to shut down."""

    device: Device
    path: Path

    def __init__(self, site: Path | None = None, mirror: Path | None = None, module: Path | None = None) -> None:
        """The site is served under /site/, any copy of its remote base under /mirror/, and scripts under /module/."""
        self._folders = {"site": site, "mirror": mirror, "module": module}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._resources = AsyncExitStack()
        self._on_message: OnMessage = lambda query, body: None

    def __enter__(self) -> "Browser":
        self._thread.start()
        try:
            self._wait(self._open())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # A terminal's Ctrl-C reaches Playwright's driver too, which has then closed the browser and gone.
        self._loop.set_exception_handler(lambda loop, context: None)
        with suppress(Exception):
            self._wait(asyncio.wait_for(self._resources.aclose(), 20))
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def call(self, name: str, argument: object, on_message: OnMessage | None = None) -> Any:
        """Calls a function of the harness, which may post messages as it runs."""
        self._on_message = on_message or (lambda query, body: None)
        return self.evaluate(_CALL, [name, argument])

    def give_file(self, path: Path, *more: Path) -> None:
        self._wait(self._page.set_input_files("input", [path, *more]))

    def visit(self, address: str, argument: object, *, mirrored: str) -> Any:
        """Opens a page of the site in another tab, and calls the harness's `tryPage` there."""
        return self._outcome(self._visit(address, argument, mirrored))

    def evaluate(self, function: str, argument: object = None) -> Any:
        return self._outcome(self._page.evaluate(guarded(function), argument))

    async def _visit(self, address: str, argument: object, mirrored: str) -> Any:
        async def from_mirror(route: playwright.Route) -> None:
            # A body would pass through Playwright as one message, and the page stalls on a large shard.
            shard = f"{self._page.url}mirror/{route.request.url.rpartition('/')[2]}"
            await route.fulfill(status=307, headers={"Location": shard, **_ANY_ORIGIN})

        async with await self._page.context.new_page() as page:
            if mirrored:
                await page.route(lambda url: url.startswith(f"{mirrored}/shard_"), from_mirror)
            response = await page.goto(f"{self._page.url}site/{address}", wait_until="domcontentloaded")
            if not (response and response.ok):
                return {"error": "it is missing."}
            return await page.evaluate(guarded(_CALL), ["tryPage", argument])

    def _outcome(self, evaluation: Coroutine[Any, Any, Any]) -> Any:
        try:
            return result_of(self._wait(evaluation))
        except playwright.Error as error:
            raise InputError(f"The browser stopped, perhaps for lack of memory: {_first_line(error)}") from error

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            # On Windows, Ctrl-C cannot interrupt a wait that has no timeout.
            while not concurrent.futures.wait([future], timeout=0.2).done:
                pass
        finally:
            future.cancel()
        return future.result()

    async def _open(self) -> None:
        wanted = os.environ.get(GPU_SETTING)
        if wanted and wanted not in _GPU_FLAGS:
            raise InputError(f"{GPU_SETTING} must be {' or '.join(_GPU_FLAGS)}, not {wanted!r}.")
        address = await self._resources.enter_async_context(listening(self._app(), 0))
        driver = await self._resources.enter_async_context(playwright.async_playwright())
        self.path = find_browser(driver.chromium.executable_path)
        for kind in [wanted] if wanted else _GPU_FLAGS if _may_have_gpu() else ["software"]:
            try:
                browser = await driver.chromium.launch(executable_path=self.path, args=_COMMON_FLAGS + _GPU_FLAGS[kind])
                self._resources.push_async_callback(_close, browser)
                async with asyncio.timeout(_SECONDS_TO_FIND_GPU if kind == "hardware" else None):
                    self._page = await (await browser.new_context(service_workers="block")).new_page()
                    await self._page.goto(address)
                    found = await self._page.evaluate("async () => (await import('/harness.js')).findGpu()")
            except playwright.Error as error:
                problem = f"{self.path} could not be started: {_first_line(error)}"
                continue
            except TimeoutError:
                found = None
            if found and not (wanted == "hardware" and found["software"]):
                self.device = Device(f"{self.path.stem} {browser.version}", found["name"], found["software"])
                return
            problem = f"{self.path} has no WebGPU" + (f" on a {wanted} GPU." if wanted else ", not even in software.")
            await browser.close()
        if wanted == "hardware":
            raise InputError(f"{problem}\nUnset {GPU_SETTING} to use a software GPU, or check the GPU's driver.")
        raise InputError(f"{problem}\nUpdate it, or choose another browser with WEBPACK_LORA_BROWSER.")

    def _app(self) -> web.Application:
        async def blank(request: web.Request) -> web.Response:
            return web.Response(text=_BLANK_PAGE, content_type="text/html")

        async def harness(request: web.Request) -> web.FileResponse:
            return file_response(bundled("harness.js"))

        async def message(request: web.Request) -> web.Response:
            return web.Response(body=self._on_message(dict(request.query), await request.read()))

        async def share_mirror(request: web.Request, response: web.StreamResponse) -> None:
            # A request that another origin has redirected here needs it. These files are public.
            if request.path.startswith("/mirror/"):
                response.headers.update(_ANY_ORIGIN)

        app = web.Application(client_max_size=2**31)
        app.on_response_prepare.append(share_mirror)
        app.add_routes([web.get("/", blank), web.get("/harness.js", harness), web.post("/message", message)])
        for name, folder in self._folders.items():
            if folder:
                app.router.add_get(f"/{name}/{{path:.*}}", static_files(folder))
        return app


def _may_have_gpu() -> bool:
    """On Linux a GPU has a device file: Mesa's, NVIDIA's or WSL's."""
    return sys.platform != "linux" or any(any(Path("/dev").glob(name)) for name in ("dri/*", "nvidia*", "dxg"))


def guarded(function: str) -> str:
    return f"""async (argument) => {{
        try {{ return {{ value: await ({function})(argument) }}; }}
        catch (error) {{ return {{ error: String(error?.message ?? error) }}; }}
    }}"""


def result_of(outcome: dict[str, Any]) -> Any:
    """What a guarded function returned, unless it threw."""
    if "error" in outcome:
        raise PageError(outcome["error"])
    return outcome.get("value")


async def _close(browser: playwright.Browser) -> None:
    with suppress(Exception):
        await browser.close()


def _first_line(error: playwright.Error) -> str:
    return error.message.splitlines()[0]
