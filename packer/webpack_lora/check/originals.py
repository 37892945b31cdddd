"""Finds the sources that a site was built from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from ..adapters.source import AdapterSource
from ..bases.base import CheckpointBase
from ..bases.options import BaseOptions
from ..families.opening import base_of_site, open_adapter, open_base
from ..formats.site import Site
from ..sources.origins import noted_origins
from ..sources.source import Location, open_source
from ..support.errors import InputError
from ..support.files import Files
from ..support.options import declared


@dataclass
class Originals:
    base: CheckpointBase | None = None
    adapters: dict[str, AdapterSource] = field(default_factory=dict)
    tokenizer_files: Files | None = None
    """The folder of an adapter whose tokenizer or template the site uses."""
    base_absent: str = "The base's source is not known here. Name it with --base."
    adapters_absent: dict[str, str] = field(default_factory=dict)

    @property
    def local_paths(self) -> list[Path]:
        base = self.base.source.local_paths if self.base else []
        return base + [path for adapter in self.adapters.values() for path in adapter.local_paths]


def find_originals(site: Site, base: Location | None, adapters: Mapping[str, Location]) -> Originals:
    """A source that was named must open. One that was only noted may be gone, and leaves its checks unchecked."""
    noted, found, packed = noted_origins(site.id), Originals(), base_of_site(site)
    for name in adapters:
        site.adapter(name)

    if location := base or noted.base:
        try:
            # Those options that it was packed with, and that decide which tensors it has.
            options = cast(
                BaseOptions, {key: value for key, value in packed.defaults.items() if key in declared(BaseOptions)}
            )
            opened = open_base(open_source(location), options)
            if isinstance(opened, CheckpointBase):
                found.base = opened
            else:
                found.base_absent = "The base's source is itself packed. Name the original with --base."
        except InputError as error:
            if base:
                raise
            found.base_absent = f"{_first_line(error)} Name the base's source with --base."

    for adapter in site.adapters:
        name = adapter.name
        remedy = f"Name its source with --adapter {name}=SOURCE."
        try:
            if location := adapters.get(name, noted.adapters.get(name)):
                manifest = site.open(adapter).manifest
                source = open_adapter(open_source(location), manifest.data.get("alpha"), manifest.texts("skip"))
                source.use_names(packed.architecture.module_names, packed.linear_layers())
                if source.needs_base and found.base is None:
                    found.adapters_absent[name] = f"{name} cannot be read without its base. {found.base_absent}"
                    continue
                if found.base:
                    source.use_base(found.base)
                found.adapters[name] = source
                if adapter.folder == site.config.text("tokenizer"):
                    found.tokenizer_files = source.tokenizer_files
            else:
                found.adapters_absent[name] = f"The source of {name} is not known here. {remedy}"
        except InputError as error:
            if name in adapters:
                raise
            found.adapters_absent[name] = f"{_first_line(error)} {remedy}"
    return found


def _first_line(error: InputError) -> str:
    return str(error).splitlines()[0]
