"""A stand-in for Hugging Face on the loopback address."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

from huggingface_hub import constants

COMMIT = "c0ffee" + "0" * 34


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos, self.gated, self.downloads = {}, set(), []
        self.lists_only_main, self.busy = False, None

    def stand_in(self, monkeypatch, cache):
        """The library reads its settings once, as it is imported, so they are replaced where it keeps them."""
        endpoint = f"http://127.0.0.1:{self.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", endpoint)
        for module in ("constants", "utils._cache_manager"):
            monkeypatch.setattr(f"huggingface_hub.{module}.HF_HUB_CACHE", str(cache))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.busy:
            return self.answer(self.server.busy)
        match unquote(urlparse(self.path).path).strip("/").split("/"):
            case ["api", "models", owner, name, *rest]:
                repo, revision, file = f"{owner}/{name}", (rest or ["main"])[-1], None
            case [owner, name, "resolve", revision, *parts]:
                repo, file = f"{owner}/{name}", "/".join(parts)
            case _:
                return self.answer(404)
        folder = self.server.repos.get(repo)
        if folder is None:
            return self.answer(401, error="RepoNotFound")
        if self.server.lists_only_main and file is None and revision != "main":
            return self.answer(404)
        if revision not in ("main", COMMIT):
            return self.answer(404, error="RevisionNotFound")
        if file is None:
            files = [{"rfilename": path.relative_to(folder).as_posix()} for path in folder.rglob("*") if path.is_file()]
            return self.answer(200, json.dumps({"id": repo, "sha": COMMIT, "siblings": files}).encode())
        if repo in self.server.gated:
            return self.answer(403, error="GatedRepo")
        if self.command == "GET":
            self.server.downloads.append(f"{repo}/{file}")
        return self.answer(200, (folder / file).read_bytes())

    do_HEAD = do_GET

    def answer(self, status, body=b"", error=None):
        self.send_response(status)
        headers = {"Content-Length": len(body), "ETag": f'"{hashlib.sha1(body).hexdigest()}"', "X-Repo-Commit": COMMIT}
        for key, value in (headers | ({"X-Error-Code": error} if error else {})).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    with server:
        yield server
        server.shutdown()
