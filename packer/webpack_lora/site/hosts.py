"""What static hosts allow, and the files that they want."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..formats.lora_i8 import BASE_FOLDER
from ..formats.writer import DEFAULT_SHARD_BYTES, shard_bytes_of
from ..support.errors import InputError
from ..support.units import show_bytes

_SHARED_BASE = f"/{BASE_FOLDER}/*\n  Access-Control-Allow-Origin: *\n"
# Without one, Cloudflare answers a missing file with the page, and status 200.
_NOT_FOUND = '<!doctype html>\n<html lang="en"><title>Not found</title><h1>Not found</h1></html>\n'
_ELSEWHERE = "Pack the base with `webpack-lora pack`, upload it to a model repository or a bucket, and give --base-url."


def _space_card(title: str) -> dict[str, str]:
    return {"README.md": f"---\n{yaml.safe_dump({'title': title[:200], 'sdk': 'static'})}---\n"}


@dataclass(frozen=True)
class Host:
    label: str
    files: Callable[[str], dict[str, str]]
    """Its own, for a site of this title."""
    largest_file: float = math.inf
    largest_site: float = math.inf
    max_files: float = math.inf

    def shard_bytes(self, given: int | str | None) -> int:
        size = int(min(DEFAULT_SHARD_BYTES, self.largest_file)) if given is None else shard_bytes_of(given)
        if size > self.largest_file:
            raise InputError(f"{self._file_limit()}, and --shard-size is {show_bytes(size)}.\nLeave it out.")
        return size

    def check_base(self, size: int) -> None:
        if size > self.largest_site:
            raise InputError(f"{self._site_limit()}, and the base alone takes {show_bytes(size)}.\n{_ELSEWHERE}")

    def check_site(self, site: Path) -> None:
        sizes = {path.relative_to(site).as_posix(): path.stat().st_size for path in site.rglob("*") if path.is_file()}
        for name, size in sizes.items():
            if size > self.largest_file:
                remedy = _ELSEWHERE if name.startswith(f"{BASE_FOLDER}/") else "Choose another --host."
                raise InputError(f"{self._file_limit()}, and {name} has {show_bytes(size)}.\n{remedy}")
        if (total := sum(sizes.values())) > self.largest_site:
            remedy = _ELSEWHERE if (site / BASE_FOLDER).exists() else "Lower --rank, or leave out --merge."
            raise InputError(f"{self._site_limit()}, and this one has {show_bytes(total)}.\n{remedy}")
        if len(sizes) > self.max_files:
            # Each merged base has its own pieces of an embedding, which no shard size makes fewer.
            merged = any("/merged/" in name for name in sizes)
            raise InputError(
                f"{self.label} takes {self.max_files:,} files, and this site has {len(sizes):,}.\n"
                f"Raise --shard-size{', or leave out --merge' if merged else ''}."
            )

    def _file_limit(self) -> str:
        return f"{self.label} takes files of up to {show_bytes(int(self.largest_file))}"

    def _site_limit(self) -> str:
        return f"{self.label} takes sites of up to {show_bytes(int(self.largest_site))}"


HOSTS = {
    "github-pages": Host("GitHub Pages", lambda _: {".nojekyll": ""}, 100 * 2**20, 10**9),
    "cloudflare": Host("Cloudflare Pages", lambda _: {"404.html": _NOT_FOUND}, 25 * 2**20, max_files=20_000),
    "netlify": Host("Netlify", lambda _: {"_headers": _SHARED_BASE}, 10**7),
    "huggingface": Host("A Hugging Face Space", _space_card, largest_site=10**9),
}


def host_named(name: str | None) -> Host:
    if name is not None and name not in HOSTS:
        raise InputError(f"--host takes {', '.join(HOSTS)}, not {name!r}.")
    return HOSTS[name] if name else Host("Any host", lambda _: {})
