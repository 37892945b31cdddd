"""A plain static host with sites under sub-paths, and a visitor's browser."""

from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import sync_playwright
from support.hub import serving
from webpack_lora.check.find_browser import find_browser


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def hosting(folder):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder))) as server:
        yield f"http://127.0.0.1:{server.server_port}/"


@contextmanager
def visitor():
    with sync_playwright() as playwright:
        program = find_browser(playwright.chromium.executable_path)
        with playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-webgpu"]) as browser:
            yield browser
