"""Loads a site in the headless browser, for `run`, `train` and `verify`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ..formats.manifest import MANIFEST
from ..formats.precision import PRECISIONS
from ..formats.remote import is_url
from ..formats.site import Site
from ..formats.update import Strength
from ..sources.cache import KERNELS, cache_folder, write_note
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import LocalFiles
from ..support.progress import Progress, log
from ..support.units import parse_bytes, show_bytes
from ..tasks.harness import PageError
from .chrome import Browser

LEAST_BUDGET = 2**17


@contextmanager
def running(
    site: Site,
    adapters: Mapping[str, Strength] | None,
    progress: Progress,
    gpu_memory: str | None = None,
    before_loading: Callable[[Browser], None] = lambda browser: None,
) -> Iterator[Browser]:
    """Loads the site with these adapters, or with its enabled ones."""
    for name in adapters or ():
        site.adapter(name)
    options = load_options(site, gpu_memory)
    with Browser(site.root, mirror_of(site, progress)) as browser:
        log.info("Running in %s.", browser.device)
        try:
            before_loading(browser)
            open_site(browser, options)
            if adapters is not None:
                browser.call("setAdapters", dict(adapters))
            yield browser
        except PageError as error:
            raise InputError(str(error)) from error


def open_site(browser: Browser, options: Mapping[str, object]) -> list[str]:
    """Lists the narrower precisions that it uses. The browser's profile is thrown away, so its choice is kept here."""
    known = {}
    with suppress(InputError, OSError):
        known = Config.read(LocalFiles(cache_folder()), KERNELS).data
    opened = browser.call("open", {**options, "kernels": known})
    if opened["kernels"] != known:
        with suppress(OSError):
            write_note(cache_folder() / KERNELS, opened["kernels"])
    return [precision for precision in PRECISIONS if opened.get(precision)]


def load_options(site: Site, gpu_memory: int | str | None) -> dict[str, object]:
    return {**budget_option(gpu_memory), "mirrored": site.base.folder if is_url(site.base.folder) else None}


def budget_option(gpu_memory: int | str | None) -> dict[str, object]:
    if gpu_memory is None:
        return {}
    if (size := parse_bytes(gpu_memory)) < LEAST_BUDGET:
        raise InputError(
            f"--gpu-memory is {show_bytes(size)}, and the least is {LEAST_BUDGET // 1024}KiB.\nGive a unit, as in 4GiB."
        )
    return {"gpuMemory": size}


def mirror_of(site: Site, progress: Progress) -> Path | None:
    """A remote base's shards on this machine. The headless browser keeps none, and may need each at every step."""
    if not is_url(site.base.folder):
        return None
    base = site.open(site.base)
    for done, shard in enumerate(base.shards, 1):
        base.files.path(shard)
        progress("Downloading the base", done, len(base.shards))
    return base.files.path(MANIFEST).parent
