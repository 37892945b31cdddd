"""Headless Firefox, in place of the product's Chrome. Playwright needs a build of its own, so Selenium drives this."""

import asyncio
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from selenium import webdriver
from selenium.webdriver.remote.remote_connection import RemoteConnection
from webpack_lora.browser.chrome import Browser, Device, guarded, result_of
from webpack_lora.support.server import listening

FOLDER = Path(__file__).parent.parent / ".venv" / "firefox"
_PROGRAM = FOLDER / "bin" / "FirefoxApp" / "firefox"
_PREFERENCES = {
    # On Linux, WebGPU is still off by default, and a software driver is on the block list.
    "dom.webgpu.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
}
_PATIENCE_SECONDS = 3600


def start_firefox(environment: Mapping[str, str]) -> webdriver.Firefox:
    options = webdriver.FirefoxOptions()
    options.binary_location = str(_PROGRAM)
    options.add_argument("--headless")
    for name, value in _PREFERENCES.items():
        options.set_preference(name, value)
    service = webdriver.FirefoxService(str(FOLDER / "bin" / "geckodriver"), env={**os.environ, **environment})
    window = webdriver.Firefox(options, service)
    window.set_script_timeout(_PATIENCE_SECONDS)
    cast(RemoteConnection, window.command_executor).client_config.timeout = _PATIENCE_SECONDS
    return window


class Firefox(Browser):
    def __init__(self, environment: Mapping[str, str], *folders: Path | None) -> None:
        super().__init__(*folders)
        self._environment = environment

    async def _open(self) -> None:
        self._address = await self._resources.enter_async_context(listening(self._app(), 0))
        # Selenium blocks, and this thread has to serve the page meanwhile.
        await asyncio.to_thread(self._start)

    def _start(self) -> None:
        self._window = self._resources.enter_context(start_firefox(self._environment))
        self._window.get(self._address)
        found = self.call("findGpu", None)
        self.path = _PROGRAM
        self.device = Device(f"firefox {self._window.capabilities['browserVersion']}", found["name"], found["software"])

    def evaluate(self, function: str, argument: object = None) -> Any:
        # Selenium's scripts have globals of their own, and these need the page's.
        in_page = "return window.eval(arguments[0])(window.JSON.parse(arguments[1]))"
        return result_of(self._window.execute_script(in_page, guarded(function), json.dumps(argument)))

    def give_file(self, path: Path, *more: Path) -> None:
        picker = self._window.find_element("css selector", "input")
        picker.clear()
        picker.send_keys("\n".join(str(each.resolve()) for each in (path, *more)))

    def visit(self, address: str, argument: object, *, mirrored: str) -> Any:
        """The page takes its base from where the site says, and not from the mirror."""
        harness = self._window.current_window_handle
        self._window.switch_to.new_window("tab")
        try:
            self._window.get(f"{self._address}site/{address}")
            return self.call("tryPage", argument)
        finally:
            self._window.close()
            self._window.switch_to.window(harness)
