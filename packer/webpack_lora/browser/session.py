"""`run`: one picture or reply from a site, in a headless browser."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ..formats.manifest import MANIFEST
from ..formats.remote import is_url
from ..formats.site import Site
from ..formats.update import Strength
from ..sources.cache import KERNELS, cache_folder, write_note
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import LocalFiles
from ..support.progress import Progress, log
from ..support.units import parse_bytes
from .chrome import Browser, Device, PageError

_SIGNATURE = "webpack-lora"


@dataclass(frozen=True)
class Reply:
    text: str
    token_ids: list[int]
    """The new tokens, with the one that stopped the reply."""


class Runner:
    def __init__(self, browser: Browser, progress: Progress) -> None:
        self._browser, self._progress = browser, progress

    @property
    def device(self) -> Device:
        return self._browser.device

    def paint(self, options: Mapping[str, object]) -> Image.Image:
        pictures = []

        def receive(query: dict[str, str], body: bytes) -> None:
            if query["kind"] == "step":
                self._progress("Painting", int(query["step"]), int(query["steps"]))
            else:
                pictures.append(Image.frombytes("RGBA", (int(query["width"]), int(query["height"])), body))

        self._browser.call("paint", {"options": _given(options)}, receive)
        return pictures[0].convert("RGB")

    def reply(self, options: Mapping[str, object], on_text: Callable[[str], None]) -> Reply:
        result = self._browser.call("reply", {"options": _given(options)}, lambda query, body: on_text(body.decode()))
        return Reply(result["text"], result["tokens"])


@contextmanager
def running(
    site: Site, adapters: Mapping[str, Strength] | None, progress: Progress, gpu_memory: str | None = None
) -> Iterator[Runner]:
    """Loads the site with these adapters, or with its enabled ones."""
    for name in adapters or ():
        site.adapter(name)
    options = load_options(site, gpu_memory)
    with Browser(site.root, mirror_of(site, progress)) as browser:
        log.info("Running in %s.", browser.device)
        try:
            open_site(browser, options)
            if adapters is not None:
                browser.call("setAdapters", dict(adapters))
            yield Runner(browser, progress)
        except PageError as error:
            raise InputError(str(error)) from error


def open_site(browser: Browser, options: Mapping[str, object]) -> bool:
    """Says whether it uses float16. The browser's profile is thrown away, so its choice of kernels is kept here."""
    known = {}
    with suppress(InputError, OSError):
        known = Config.read(LocalFiles(cache_folder()), KERNELS).data
    opened = browser.call("open", {**options, "kernels": known})
    if opened["kernels"] != known:
        with suppress(OSError):
            write_note(cache_folder() / KERNELS, opened["kernels"])
    return bool(opened["float16"])


def load_options(site: Site, gpu_memory: int | str | None) -> dict[str, object]:
    budget = {} if gpu_memory is None else {"gpuMemory": parse_bytes(gpu_memory)}
    return {**budget, "mirrored": site.base.folder if is_url(site.base.folder) else None}


def mirror_of(site: Site, progress: Progress) -> Path | None:
    """A remote base's shards on this machine. The headless browser keeps none, and may need each at every step."""
    if not is_url(site.base.folder):
        return None
    base = site.open(site.base)
    for done, shard in enumerate(base.shards, 1):
        base.files.path(shard)
        progress("Downloading the base", done, len(base.shards))
    return base.files.path(MANIFEST).parent


def _given(options: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in options.items() if value is not None}


def picture_path(wanted: Path | None) -> Path:
    """Where the picture may go. Nothing is replaced but a picture that `run` wrote, and then only by name."""
    if wanted is None:
        numbered = (Path(f"picture-{number}.png") for number in itertools.count(2))
        return next(path for path in itertools.chain([Path("picture.png")], numbered) if not path.exists())
    if wanted.suffix.lower() != ".png":
        raise InputError(f"--out must name a .png file, not {wanted}.")
    if wanted.exists() and not _painted_here(wanted):
        raise InputError(f"{wanted} exists, and webpack-lora did not write it.\nMove it, or choose another --out.")
    return wanted


def save_picture(picture: Image.Image, path: Path) -> None:
    signature = PngInfo()
    signature.add_text("Software", _SIGNATURE)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, "PNG", pnginfo=signature)


def _painted_here(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return picture.info.get("Software") == _SIGNATURE
    except OSError:
        return False
