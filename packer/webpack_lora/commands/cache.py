"""`webpack-lora cache`."""

from typing import Annotated

from typer import Option

from ..support.units import show_bytes


def cache(clear: Annotated[bool, Option("--clear", help="Remove them. Built sites keep their files.")] = False) -> None:
    """List the packed bases, calibrations and downloads that are kept for later. WEBPACK_LORA_CACHE says where."""
    from ..sources.cache import cache_folder, clear_cache, list_cache

    entries = clear_cache() if clear else list_cache()
    for entry in entries:
        print(f"{show_bytes(entry.bytes):>9}  {entry.label}")
    total = show_bytes(sum(entry.bytes for entry in entries))
    print(f"Removed {total} from {cache_folder()}." if clear else f"{total} in {cache_folder()}.")
