"""Packs a visitor's adapter in the page. This runs under Pyodide, which has NumPy and no BLAS."""

import json
import logging
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path

from ..adapters.locate import passed_over
from ..adapters.trained_settings import warn_of_other_settings
from ..bases.component import is_checkpoint_file
from ..bases.tokenizer import Tokenizer
from ..bases.tokenizer_difference import tokenizer_difference
from ..families.opening import open_adapter, open_packed_base
from ..families.registry import family_of
from ..formats.writer import DEFAULT_SHARD_BYTES, FolderWriter
from ..sources.source import Source, open_source
from ..support.config import Config
from ..support.errors import InputError, a_few, explained_os_errors
from ..support.files import LocalFiles
from ..support.progress import Progress, log
from .choose_tokenizer import choose_tokenizer
from .fit import match_layers

_MAX_NOTES = 100


@dataclass(frozen=True)
class _Named(LocalFiles):
    """Goes by the model's name in messages, as the visitor knows it."""

    name: str

    def label(self, name: str = "") -> str:
        return f"{self.name}/{name}".rstrip("/")


def convert(dropped: str, base_folder: str, base_name: str, out: str, progress: Progress) -> str:
    """`base_folder` holds the base's manifest, and the site's tokenizer and settings. Returns JSON: notes or error."""
    notes = BufferingHandler(_MAX_NOTES)
    notes.setLevel(logging.WARNING)
    log.addHandler(notes)
    try:
        with explained_os_errors():
            _convert(dropped, _Named(Path(base_folder), base_name), Path(out), progress)
        return json.dumps({"notes": [record.getMessage() for record in notes.buffer]})
    except InputError as error:
        if isinstance(error.__cause__, MemoryError):
            return json.dumps(
                {"error": _for_the_command_line(dropped, "it needs more memory than there is", base_name)}
            )
        return json.dumps({"error": str(error)})
    except ModuleNotFoundError as error:
        return json.dumps({"error": _for_the_command_line(dropped, f"reading it needs {error.name}", base_name)})
    finally:
        log.removeHandler(notes)


def _convert(dropped: str, site: _Named, out: Path, progress: Progress) -> None:
    adapter = open_adapter(open_source(dropped))
    beside = passed_over(adapter.files, adapter.file) if adapter.file else []
    if others := [name for name in beside if not is_checkpoint_file(name)]:
        log.warning("%s was read, and not %s. Add one adapter at a time.", adapter.file, a_few(others))
    base = open_packed_base(Source(site, None, site.name, site.name))
    match_layers(adapter, base)
    usual = Tokenizer.in_folder(site.root)
    own, _ = choose_tokenizer(usual, base.architecture, [adapter])
    if tokenizer_difference(own, usual, pads_prompts=base.architecture.pads_prompts):
        raise InputError(
            f"{adapter.label} brings its own tokenizer or chat template, and this site has another.\n"
            "Give it a site of its own with `webpack-lora build`."
        )
    # After the tokenizer, which packing on the command line would not mend.
    if why := adapter.needs_base or adapter.needs_cut:
        raise InputError(_for_the_command_line(adapter.label, why, site.name))
    for advice in family_of(base.architecture).advice_for_visitor(adapter, base.architecture.model):
        log.warning("%s", advice)
    warn_of_other_settings([adapter], Config.read_if_there(site, "settings.json").data)
    adapter.recorded_base = adapter.recorded_base or base.folder.manifest.data.get("repo")
    adapter.write_uncut(FolderWriter(out, DEFAULT_SHARD_BYTES), adapter.name(), progress)


def _for_the_command_line(label: str, why: str, base: str) -> str:
    return (
        f"{label} cannot be converted in a browser: {why}.\n"
        f"Run `webpack-lora pack ADAPTER --base {base} --out packed`, and add the files in packed/ here."
    )
