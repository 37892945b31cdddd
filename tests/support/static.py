"""A plain static host with sites under sub-paths, and a visitor's browser."""

from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Event

from playwright.sync_api import sync_playwright
from support.browsers import find_quickest_browser
from support.flags import LEAN_FOR_BRIEF_PAGES
from support.hub import serving
from support.variants import COMPACT
from webpack_lora.browser.find import find_browser

_COMPACT_RUNTIME = f"""import * as whole from "./webpack-lora.js?whole";
export const load = (site, options) => whole.load(site, {{ ...options, tuning: {COMPACT} }});"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def copyfile(self, source, sink):
        """Sends half of a shard, and the rest when the gate is open."""
        data = source.read()
        with suppress(ConnectionError):
            sink.write(data[: len(data) // 2])
            if self.path.endswith(".bin"):
                self.server.gate.wait()
            sink.write(data[len(data) // 2 :])


class Compact(Quiet):
    """Serves each runtime with the tuning that compiles soonest."""

    def do_GET(self):
        if not self.path.partition("?")[0].endswith("/webpack-lora.js") or self.path.endswith("?whole"):
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", "text/javascript")
        self.end_headers()
        self.wfile.write(_COMPACT_RUNTIME.encode())
        return None


@contextmanager
def hosting(folder, gate=None, handler=Quiet):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder))) as server:
        server.gate = gate or Event()
        server.gate.set()
        yield f"http://127.0.0.1:{server.server_port}/"


@contextmanager
def visitor():
    with sync_playwright() as playwright, launch(playwright.chromium, find_quickest_browser) as browser:
        yield browser


def launch(chromium, find=find_browser):
    """By default this is the whole browser that users have."""
    # plain.test is this machine under a name that browsers do not trust over http.
    flags = ["--enable-unsafe-webgpu", "--host-resolver-rules=MAP plain.test 127.0.0.1", "--no-proxy-server"]
    flags.append("--use-fake-device-for-media-stream")
    return chromium.launch(executable_path=find(chromium.executable_path), args=flags + LEAN_FOR_BRIEF_PAGES)
