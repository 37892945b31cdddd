"""`build`: adapters and their base to a static site."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from ..adapters.locate import PEFT_CONFIG
from ..adapters.source import AdapterSource, PackedAdapter
from ..bases.base import Base
from ..bases.cache import bytes_needed, write_base
from ..bases.generation import GENERATION_CONFIG
from ..bases.merge import merged, merged_bytes
from ..bases.tokenizer import Tokenizer
from ..calibration.base import as_calibrated
from ..check.build_loss import BuildLoss, measure_loss, should_measure
from ..families.opening import open_adapter, open_base
from ..formats.folder import PackedFolder
from ..formats.left_out import leave_out
from ..formats.lora_i8 import BASE_FOLDER, adapter_folder
from ..formats.manifest import MANIFEST, NEWEST_VERSIONS, FileRecord, file_sha256
from ..formats.output import staged_output
from ..formats.precision import checked_precision
from ..formats.remote import folder_url, open_remote
from ..formats.rounding import RankLimit
from ..formats.site import DEFAULT_SITE, FORMAT, PAGE, RUNTIME, SITE_FILE, site_id
from ..formats.web_weights import Contents
from ..formats.writer import FolderWriter
from ..packing.added_tokens import check_vocabularies, tokenizer_owners
from ..packing.choose_base import choose_base, warn_of_other_base
from ..packing.choose_tokenizer import choose_tokenizer
from ..packing.fit import match_layers, supply_weights
from ..sources.origins import Origins, note_origins
from ..sources.source import Location, Source, open_source
from ..support.config import Config, json_bytes
from ..support.errors import InputError, explained_os_errors
from ..support.files import Files, LocalFiles, folder_bytes
from ..support.options import takes_options
from ..support.progress import Progress, ignore_progress, log
from ..support.units import show_bytes
from ..tasks.registry import task_named
from .converter import converter_files
from .download import Download, visitor_download
from .hosts import host_named
from .options import BuildOptions
from .page import Page, runtime_files
from .recipe import DEFAULT_CONFIG, AdapterRecipe, Recipe, make_recipe
from .settings import model_facts, settings_without, site_parts, starting_states
from .text import adapter_text, site_address, site_text
from .trainer import Trainer


@dataclass(frozen=True)
class BuildResult:
    out: Path
    bytes: int
    adapters: list[PackedAdapter]
    download: Download
    loss: BuildLoss | None
    """None where it was not measured."""


@takes_options(BuildOptions)
def build(
    adapters: Location | Sequence[Location] = (),
    *,
    progress: Progress = ignore_progress,
    **options: Unpack[BuildOptions],
) -> BuildResult:
    """Writes a site that runs the adapters on their base. The arguments are the command's flags."""
    with explained_os_errors():
        sources = [adapters] if isinstance(adapters, str | os.PathLike) else list(adapters)
        return _build(make_recipe(sources, options), progress)


def _build(recipe: Recipe, progress: Progress) -> BuildResult:
    options = recipe.options
    out, merge = Path(options.get("out", DEFAULT_SITE)), options.get("merge", False)
    page = Page(options.get("template")) if options.get("page", True) else None
    host = host_named(options.get("host"))
    precision = {} if (named := options.get("precision")) is None else {"precision": checked_precision(named)}
    address = {"url": site_address(given)} if (given := options.get("url")) else {}
    shard_bytes = host.shard_bytes(options.get("shard_size"))
    url = None if (base_url := options.get("base_url")) is None else folder_url(base_url)
    limits = [RankLimit(each.options.get("rank"), each.options.get("max_error")) for each in recipe.adapters]
    adapters = [
        open_adapter(open_source(each.source), each.options.get("alpha"), each.options["skip"])
        for each in recipe.adapters
    ]
    names = _names(recipe.adapters, adapters)
    base, original = _open_base(options, url, adapters)
    task = task_named(base.architecture.task, base.source.label)
    base_folder = url or BASE_FOLDER
    host.check_base(0 if url else base.packed_bytes)
    measures = should_measure(base, options.get("measure"))
    for adapter in adapters:
        match_layers(adapter, base)
    tokenizer, bringer = choose_tokenizer(base.tokenizer(), base.architecture, adapters)
    parts = site_parts(task, recipe, base, tokenizer, adapters)
    settings, examples = task.settings(parts), task.examples(parts) if page else []
    plain_base, base = base, as_calibrated(base, options, settings, progress)
    if merge and base.rounded:
        log.warning(
            "%s is already rounded, so the merged copies are int8, and may lose the faintest part of an adapter. "
            "To merge before rounding, give the original as --base%s.",
            base.source.label,
            ", with no --base-url" if url else "",
        )
    elif merge and options.get("calibrate"):
        log.warning("The merged copies are not calibrated: only the site's own base is.")
    trainer = Trainer(task, base, options)
    unused = task.unused_parts(base, settings, trains=trainer.present)
    sources = base.source.local_paths + [path for adapter in adapters for path in adapter.local_paths]
    sources += trainer.sample.values()

    manifests = [f"{folder}/{MANIFEST}" for folder in (*([] if url else [BASE_FOLDER]), *map(adapter_folder, names))]
    expected = [SITE_FILE, RUNTIME, *manifests, *([PAGE] if page else []), *host.files("")]
    had_that_base = url is not None and _may_be_served_from(out, url, base)
    with staged_output(
        out,
        expected=expected,
        needs_bytes=(0 if url else bytes_needed(base, out)) + merged_bytes(base) * merge * len(adapters),
        sources=sources + [example.source for example in examples],
    ) as staging:
        # Adapters go first: a fault in their values then shows before the base is downloaded.
        for adapter in adapters:
            supply_weights(adapter, base)
        owners = tokenizer_owners(base, tokenizer, adapters)
        check_vocabularies(base, tokenizer, adapters, bringer, owners)
        base_settings = {"base": settings_without(task, parts, owners)} if owners else {}
        packed = []
        for adapter, name, limit in zip(adapters, names, limits, strict=True):
            writer = FolderWriter(staging / adapter_folder(name), shard_bytes)
            writer.add_assets(tokenizer.assets() if adapter in (bringer, *owners) else {})
            writer.add_assets(adapter.saved_beside([GENERATION_CONFIG]))
            packed.append(adapter.write(writer, name, limit, progress))
        if not url:
            write_base(base, staging / BASE_FOLDER, shard_bytes, progress)
            for part in unused:
                leave_out(staging / BASE_FOLDER, part)
        base_files = base.source.files if url else LocalFiles(staging / BASE_FOLDER)

        records = []
        states = starting_states(recipe.adapters)
        for own, adapter, result, state in zip(recipe.adapters, adapters, packed, states, strict=True):
            folder = adapter_folder(result.name)
            records.append(
                {
                    "name": result.name,
                    **_describe(LocalFiles(staging / folder), folder),
                    **state,
                    "blocks": result.blocks,
                }
            )
            records[-1] |= adapter_text(own.options, adapter)
            if merge:
                plain = bool(owners) and not (adapter in owners and state["strength"])
                defaults = task.merged_defaults(settings | base_settings["base"] if plain else settings)
                defaults = defaults | ({"steps": state["steps"]} if state["steps"] else {})
                words = base.tokenizer() if plain else tokenizer
                contents = _stand_alone(plain_base, adapter, state["strength"], words, defaults)
                contents.write(
                    FolderWriter(staging / folder / "merged", shard_bytes), f"Merging {result.name}", progress
                )
                records[-1]["merged"] = _describe(LocalFiles(staging / folder / "merged"), f"{folder}/merged")

        converter, converter_assets = converter_files() if options.get("converter", True) else (None, {})
        if converter and not page and "converter" not in options:
            log.info(
                "The site has %s of Pyodide, for `addAdapter`. If your app takes no adapters, add --no-converter.",
                show_bytes(sum(map(len, converter_assets.values()))),
            )
        if task.link_image(examples) and not address:
            log.info("Give --url with the site's address, or some services will show no picture for its link.")
        site: dict[str, Any] = {
            "pipeline": task.name,
            **site_text(options, names, adapters),
            **address,
            "settings": settings | base_settings,
            **precision,
            "base": {"name": base.source.repo or base.source.name, **_describe(base_files, base_folder)},
            "tokenizer": adapter_folder(names[adapters.index(bringer)]) if bringer else base_folder,
            **({"tokenizer_adapters": [names[adapters.index(each)] for each in owners]} if owners else {}),
            "adapters": records,
            "converter": converter,
            "trainer": trainer.present,
        }
        runtime = runtime_files([*task.scripts, *(task.page_scripts if page else ())]) | trainer.runtime_files()
        runtime |= trainer.panel_files(site["base"]) if page else {}
        files = runtime | converter_assets | (page.assets(task.template) if page else {})
        files |= {example.file: example.contents for example in examples}
        site["assets"] = [asdict(FileRecord.of(name, data)) for name, data in files.items()]
        site = {"format": FORMAT, "version": NEWEST_VERSIONS[FORMAT], "id": site_id(site), **site}
        if page:
            files[PAGE] = page.render(site, model_facts(task, parts, examples, both_tokenizers=bool(owners)), runtime)
            site["page"] = asdict(FileRecord.of(PAGE, files[PAGE]))
        files[SITE_FILE] = json_bytes(site)
        title = site["title"] or next(iter(names), site["base"]["name"])
        files |= {file: text.encode() for file, text in host.files(title).items()}
        for file, data in files.items():
            (staging / file).parent.mkdir(parents=True, exist_ok=True)
            (staging / file).write_bytes(data)
        host.check_site(staging)
        size, download = folder_bytes(staging), visitor_download(staging, base_files)

    if had_that_base:
        log.warning(
            "%s is removed, since the site now takes its base from %s. "
            "If that address is this site's own, build again without --base-url before you deploy.",
            out / BASE_FOLDER,
            url,
        )
    origins = {name: a.source.address for name, a in zip(names, adapters, strict=True)}
    note_origins(site["id"], out, Origins(original, origins, site))
    return BuildResult(out, size, packed, download, measure_loss(out, base, progress) if measures else None)


def _open_base(options: BuildOptions, url: str | None, adapters: Sequence[AdapterSource]) -> tuple[Base, str | None]:
    """The base, and where `verify` finds its original."""
    named = None if (location := options.get("base")) is None else open_source(location)
    if url is None:
        base = open_base(named or choose_base(adapters[0]), options)
        _warn_of_adapter_in_base(base.source, adapters)
        return base, base.source.address
    files = open_remote(url)
    repo = Config.read(files, MANIFEST).data.get("repo")
    base = open_base(
        Source(files, None, repo or url.partition("//")[2], url),
        options,
    )
    log.info("Base: %s, at %s.", repo or "a model that records no name", url)
    if isinstance(repo, str):
        for adapter in adapters:
            warn_of_other_base(adapter, repo)
    return base, named.address if named else repo


def _may_be_served_from(out: Path, url: str, base: Base) -> bool:
    """Whether the address could be that of the base which an earlier build left in `out`."""
    earlier = out / BASE_FOLDER / MANIFEST
    is_same = earlier.is_file() and file_sha256(earlier) == file_sha256(base.source.files.path(MANIFEST))
    return is_same and url.endswith(f"/{BASE_FOLDER}")


def _warn_of_adapter_in_base(base: Source, adapters: Sequence[AdapterSource]) -> None:
    if PEFT_CONFIG in base.files.names() and all(each.files.label() != base.files.label() for each in adapters):
        log.warning(
            "%s also holds an adapter, which transformers would apply, and this site does not. "
            "Unless the weights have it merged in, give that folder as an adapter too.",
            base.label,
        )


def _stand_alone(
    base: Base, adapter: AdapterSource, strength: float, tokenizer: Tokenizer, defaults: dict[str, Any]
) -> Contents:
    contents = merged(base, adapter.shapes, adapter.update, adapter.deltas, strength)
    licences = {f"adapter/{name}": data for name, data in adapter.card.licence_files.items() if "/" not in name}
    about = contents.about | {"defaults": defaults, "repo": None}
    return replace(contents, assets=contents.assets | tokenizer.assets() | licences, about=about)


def _names(recipes: Sequence[AdapterRecipe], adapters: Sequence[AdapterSource]) -> list[str]:
    names = [adapter.name(own.options.get("name")) for own, adapter in zip(recipes, adapters, strict=True)]
    # Windows and macOS would put two names that differ only in case in one folder.
    for name in names:
        if [other.lower() for other in names].count(name.lower()) > 1:
            raise InputError(
                f"Two adapters are named {name}.\nGive each a name in an [[adapter]] table in {DEFAULT_CONFIG}."
            )
    return names


def _describe(files: Files, folder: str) -> dict[str, Any]:
    packed = PackedFolder(files)
    manifest, on_demand = packed.manifest.data, packed.on_demand_bytes()
    return {
        "folder": folder,
        "sha256": file_sha256(files.path(MANIFEST)),
        "shard_bytes": sum(file["bytes"] for file in manifest["files"]),
        **({"on_demand": on_demand} if on_demand else {}),
        "license": manifest.get("license"),
    }
