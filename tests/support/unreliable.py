"""A static server that misbehaves on cue."""

import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

from support.hub import serving
from support.static import Quiet


class Unreliable(Quiet):
    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0]
        server.asked.append((name, self.headers["Range"]))
        path = Path(self.translate_path(name))
        path = path / "index.html" if name.endswith("/") else path
        if not path.is_file():
            return self.send_error(404)
        fault = next((faults.pop(0) for part, faults in server.faults.items() if part in name and faults), None)
        data, status, headers = path.read_bytes(), 200, {"Content-Type": self.guess_type(path)}
        if server.ranges and (found := re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")):
            status, headers["Content-Range"] = 206, f"bytes {found[1]}-{len(data) - 1}/{len(data)}"
            data = data[int(found[1]) :]
        if isinstance(fault, int):
            data, status, headers = b"Later.", fault, {"Retry-After": "3"}
        elif fault == "login":
            data, status, headers = b"<!doctype html>Log in", 200, {"Content-Type": "text/html"}
        elif fault == "flip":
            data = data[:-1] + bytes([data[-1] ^ 1])
        self.send_response(status)
        # What a careless CDN does to every answer, good or bad.
        for key, value in (headers | server.headers | {"Content-Length": len(data)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(data[: len(data) // 2])
            if fault == "stall":
                server.released.wait()
            if fault == "drop":
                # A browser discards what it has not handed over by the time that a connection fails.
                time.sleep(0.15)
            else:
                self.wfile.write(data[len(data) // 2 :])
        return None


@contextmanager
def unreliable(folder, **headers):
    """`faults` gives, for part of a path, what its next requests meet."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *given: Unreliable(*given, directory=folder))
    server.asked, server.faults, server.ranges, server.released = [], {}, True, threading.Event()
    server.headers = {"Cache-Control": "max-age=9999"} | {key.replace("_", "-"): v for key, v in headers.items()}
    server.url = f"http://127.0.0.1:{server.server_port}"
    with serving(server):
        try:
            yield server
        finally:
            server.released.set()
