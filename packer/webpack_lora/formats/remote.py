"""A packed folder on a web server, whose files are downloaded when they are needed."""

import atexit
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from email.message import Message
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlsplit
from urllib.request import BaseHandler, Request, build_opener

from ..sources.cache import REMOTE, cache_folder
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import LocalFiles, folders_in, names_in
from ..support.progress import log
from .folder import PackedFolder
from .manifest import MANIFEST, FileRecord, file_sha256

_LARGEST_MANIFEST_BYTES = 100_000_000
_ORIGIN = "https://example.com"
_HEADERS = {"User-Agent": "webpack-lora", "Origin": _ORIGIN, "Cache-Control": "no-cache"}
_REMEDY = "Give the URL of the folder that holds manifest.json. On Hugging Face it ends in /resolve/REVISION."


@dataclass(frozen=True)
class RemoteFiles:
    url: str
    mirror: Path
    records: dict[str, FileRecord]
    prefix: str = ""
    checked: set[Path] = field(default_factory=set)
    """The copies whose hashes have been seen to be right."""

    def label(self, name: str = "") -> str:
        return f"{self.url}/{self.prefix}{name}".rstrip("/")

    def names(self) -> list[str]:
        return names_in([MANIFEST, *self.records], self.prefix)

    def folders(self) -> list[str]:
        return folders_in([MANIFEST, *self.records], self.prefix)

    def sub(self, folder: str) -> "RemoteFiles":
        return replace(self, prefix=f"{self.prefix}{folder}/")

    def path(self, name: str) -> Path:
        path, record = self.mirror / (self.prefix + name), self.records.get(self.prefix + name)
        if record and path not in self.checked and not (path.exists() and file_sha256(path) == record.sha256):
            with _opened(self.label(name)) as response, _replacing(path) as partial:
                with partial.open("wb") as file:
                    shutil.copyfileobj(response, file)
                if file_sha256(partial) != record.sha256:
                    raise InputError(
                        f"{self.label(name)} does not have the SHA-256 that its manifest records.\nUpload it again."
                    )
        self.checked.add(path)
        return path

    def download_bytes(self, name: str) -> int:
        return 0 if (self.mirror / (self.prefix + name)).exists() else self.records[self.prefix + name].bytes


def is_url(text: str) -> bool:
    return text.startswith(("https://", "http://"))


def folder_url(given: str) -> str:
    """As a site records it."""
    url = quote(given.strip().removesuffix(MANIFEST).rstrip("/"), safe="%:/@?#[]+=,")
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not is_url(url) or not host:
        raise InputError(f"--base-url takes an https URL, not {given!r}.\n{_REMEDY}")
    if parts.username is not None or parts.query or parts.fragment:
        raise InputError("--base-url is published in the site, so it can have no password, query or fragment.")
    if parts.scheme == "http" and host not in ("localhost", "127.0.0.1", "::1"):
        raise InputError(f"A page that runs WebGPU cannot load {url} over plain http.\nUse https.")
    return url


def open_remote(url: str) -> RemoteFiles:
    """The manifest is always fetched. What it lists is kept in the cache, under its hash."""
    label = f"{url}/{MANIFEST}"
    answers = _Answers()
    with _opened(label, answers) as response:
        data = response.read(_LARGEST_MANIFEST_BYTES)
        if response.headers.get_content_type() == "text/html":
            raise InputError(f"{label} is a web page, not a manifest.\n{_REMEDY}")
        _warn_of_cors(url, answers.headers)
    mirror = cache_folder() / REMOTE / hashlib.sha256(data).hexdigest()[:32]
    folder = PackedFolder(LocalFiles(mirror), "web-weights", manifest=Config.parse(data, label))
    try:
        with _replacing(mirror / MANIFEST) as partial:
            partial.write_bytes(data)
    except OSError as error:
        log.warning("%s cannot be cached in %s: %s.", url, cache_folder(), error.strerror)
        mirror = Path(tempfile.mkdtemp(prefix="webpack-lora-"))
        atexit.register(shutil.rmtree, mirror, ignore_errors=True)
        (mirror / MANIFEST).write_bytes(data)
    return RemoteFiles(url, mirror, {record.name: record for record in folder.hashed_shards + folder.assets})


def _warn_of_cors(url: str, answers: list[Message]) -> None:
    """A browser asks it of each redirect too."""
    allowed = [headers["Access-Control-Allow-Origin"] for headers in answers]
    if not all(allowed):
        log.warning(
            "%s sends no Access-Control-Allow-Origin (CORS), so only its own origin can load it. "
            "The commands that run a site need that header too.",
            url,
        )
    elif only := next((origin for origin in allowed if origin not in ("*", _ORIGIN)), None):
        log.info("%s lets only pages at %s load it (CORS).", url, only)


class _Answers(BaseHandler):
    """Keeps the headers of a request's answer, and of each redirect on the way."""

    def __init__(self) -> None:
        self.headers: list[Message] = []

    def http_response(self, request: Request, response: HTTPResponse) -> HTTPResponse:
        self.headers.append(response.headers)
        return response

    https_response = http_response


@contextmanager
def _opened(url: str, *handlers: BaseHandler) -> Iterator[HTTPResponse]:
    try:
        with build_opener(*handlers).open(Request(url, headers=_HEADERS), timeout=60) as response:
            yield response
    except HTTPError as error:
        raise InputError(f"{url} answered {error.code}.\n{_REMEDY} Visitors must need no login.") from error
    except (URLError, HTTPException, ConnectionError, TimeoutError) as error:
        raise InputError(f"{url} could not be downloaded: {getattr(error, 'reason', error)}.") from error


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)
