"""`build`: adapters and their base to a static site."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..adapters.source import AdapterSource, PackedAdapter, check_name
from ..bases.base import Base
from ..bases.cache import bytes_needed, write_base
from ..bases.checkpoint import GENERATION_CONFIG
from ..bases.merge import merged
from ..bases.tokenizer import Tokenizer
from ..families.opening import open_adapter, open_base
from ..formats.lora_i8 import BASE_FOLDER, adapter_folder
from ..formats.manifest import MANIFEST, NEWEST_VERSIONS, file_sha256
from ..formats.output import staged_output
from ..formats.remote import folder_url, open_remote
from ..formats.rounding import Budget
from ..formats.site import DEFAULT_SITE, FORMAT, SITE_FILE
from ..formats.web_weights import Contents
from ..formats.writer import FolderWriter
from ..packing.choose_base import choose_base
from ..packing.fit import match_layers, supply_weights
from ..sources.origins import Origins, note_origins
from ..sources.source import Location, Source, open_source
from ..support.config import Config, json_bytes
from ..support.errors import InputError, explained_os_errors
from ..support.files import Files, LocalFiles, folder_bytes
from ..support.progress import Progress, ignore_progress
from .converter import converter_files
from .hosts import host_named
from .page import PAGE, RUNTIME, Page, runtime_files
from .recipe import DEFAULT_CONFIG, AdapterRecipe, Recipe, overridden, read_recipe
from .settings import choose_tokenizer, model_facts, site_settings
from .text import adapter_text, site_text


@dataclass(frozen=True)
class BuildResult:
    out: Path
    bytes: int
    adapters: list[PackedAdapter]


def build(
    adapters: Location | Sequence[Location] = (),
    *,
    base: Location | None = None,
    rank: int | None = None,
    max_error: float | None = None,
    skip: Sequence[str] = (),
    merge: bool = False,
    quant: str | None = None,
    name: str | None = None,
    steps: int | None = None,
    alpha: float | None = None,
    out: Location = DEFAULT_SITE,
    shard_size: int | str | None = None,
    host: str | None = None,
    base_url: str | None = None,
    system: str | None = None,
    prompt_length: int | None = None,
    text_layers: Sequence[int] | None = None,
    size: str | None = None,
    title: str | None = None,
    description: str | None = None,
    license: str | None = None,
    trigger_words: str | Sequence[str] | None = None,
    examples: str | Sequence[str] | None = None,
    template: Location | None = None,
    page: bool = True,
    converter: bool = True,
    config: Location | None = None,
    progress: Progress = ignore_progress,
) -> BuildResult:
    """Writes a site that runs the adapters on their base. The arguments are the command's flags."""
    with explained_os_errors():
        sources = [adapters] if isinstance(adapters, str | os.PathLike) else list(adapters)
        if config is None and not sources and Path(DEFAULT_CONFIG).exists():
            config = DEFAULT_CONFIG
        recipe = overridden(
            Recipe() if config is None else read_recipe(Path(config)),
            adapters=[AdapterRecipe(source) for source in sources] or None,
            base=base,
            merge=merge or None,
            quant=quant,
            shard_size=shard_size,
            host=host,
            base_url=base_url,
            system=system,
            prompt_length=prompt_length,
            text_layers=text_layers,
            size=size,
            title=title,
            description=description,
            license=license,
            examples=_listed(examples),
            template=template,
            converter=None if converter else False,
        )
        if template is not None and not page:
            raise InputError("--template and --no-page contradict each other.")
        if not recipe.adapters:
            raise InputError(f"No adapter was given.\nName one, or list them in {DEFAULT_CONFIG}.")
        if len(recipe.adapters) > 1 and (name, steps, alpha, trigger_words) != (None,) * 4:
            raise InputError(
                "--name, --alpha, --steps and --trigger-words describe one adapter.\n"
                f"For several, give each an [[adapter]] table in {DEFAULT_CONFIG}."
            )
        own = {"name": name, "steps": steps, "alpha": alpha, "trigger_words": _listed(trigger_words)}
        wishes = [
            overridden(each, **own, rank=rank, max_error=max_error, skip=[*each.skip, *skip])
            for each in recipe.adapters
        ]
        layout = Page(None if recipe.template is None else Path(recipe.template)) if page else None
        return _build(replace(recipe, adapters=wishes), Path(out), layout, progress)


def _listed(texts: str | Sequence[str] | None) -> list[str] | None:
    return None if texts is None else [texts] if isinstance(texts, str) else list(texts)


def _build(recipe: Recipe, out: Path, page: Page | None, progress: Progress) -> BuildResult:
    host = host_named(recipe.host)
    shard_bytes = host.shard_bytes(recipe.shard_size)
    url = None if recipe.base_url is None else folder_url(recipe.base_url)
    usual = Budget(recipe.rank, recipe.max_error)
    budgets = [overridden(usual, rank=wish.rank, max_error=wish.max_error) for wish in recipe.adapters]
    adapters = [open_adapter(open_source(wish.source), wish.alpha, wish.skip) for wish in recipe.adapters]
    names = _names(recipe.adapters, adapters)
    base, original = _open_base(recipe, url, adapters[0])
    base_folder = url or BASE_FOLDER
    host.check_base(0 if url else base.packed_bytes)
    for adapter in adapters:
        match_layers(adapter, base)
    tokenizer, bringer = choose_tokenizer(base, adapters)
    settings = site_settings(recipe, base, tokenizer, adapters)

    manifests = [f"{folder}/{MANIFEST}" for folder in (*([] if url else [BASE_FOLDER]), *map(adapter_folder, names))]
    expected = [SITE_FILE, RUNTIME, *manifests, *([PAGE] if page else []), *host.files("")]
    with staged_output(
        out,
        expected=expected,
        needs_bytes=(0 if url else bytes_needed(base, out)) + base.packed_bytes * recipe.merge * len(adapters),
    ) as staging:
        # Adapters go first: a fault in their values then shows before the base is downloaded.
        packed = []
        for adapter, name, budget in zip(adapters, names, budgets, strict=True):
            supply_weights(adapter, base)
            writer = FolderWriter(staging / adapter_folder(name), shard_bytes)
            writer.add_assets(tokenizer.assets() if adapter is bringer else {})
            writer.add_assets(adapter.saved_beside([GENERATION_CONFIG]))
            packed.append(adapter.write(writer, name, budget, progress))
        if not url:
            write_base(base, staging / BASE_FOLDER, shard_bytes, progress)
        base_files = base.source.files if url else LocalFiles(staging / BASE_FOLDER)

        records = []
        states = _starting_states(recipe.adapters)
        for wish, adapter, result, state in zip(recipe.adapters, adapters, packed, states, strict=True):
            folder = adapter_folder(result.name)
            records.append(
                {
                    "name": result.name,
                    **_describe(LocalFiles(staging / folder), folder),
                    **state,
                    "blocks": result.blocks,
                }
            )
            records[-1] |= adapter_text(wish, adapter)
            if recipe.merge:
                contents = _stand_alone(base, adapter, state["strength"], tokenizer, settings)
                contents.write(
                    FolderWriter(staging / folder / "merged", shard_bytes), f"Merging {result.name}", progress
                )
                records[-1]["merged"] = _describe(LocalFiles(staging / folder / "merged"), f"{folder}/merged")

        converter, converter_assets = converter_files() if recipe.converter else (None, {})
        site: dict[str, Any] = {
            "pipeline": base.architecture.task,
            **site_text(recipe, names, adapters),
            "settings": settings,
            "base": {"name": base.source.repo or base.source.name, **_describe(base_files, base_folder)},
            "tokenizer": adapter_folder(names[adapters.index(bringer)]) if bringer else base_folder,
            "adapters": records,
            "converter": converter,
        }
        site = {
            "format": FORMAT,
            "version": NEWEST_VERSIONS[FORMAT],
            "id": hashlib.sha256(json_bytes(site)).hexdigest()[:16],
            **site,
        }
        files = {SITE_FILE: json_bytes(site), **runtime_files(), **converter_assets}
        files |= page.files(site, model_facts(base, tokenizer)) if page else {}
        files |= {file: text.encode() for file, text in host.files(site["title"] or names[0]).items()}
        for file, data in files.items():
            (staging / file).parent.mkdir(parents=True, exist_ok=True)
            (staging / file).write_bytes(data)
        host.check_site(staging)
        size = folder_bytes(staging)

    origins = {name: a.source.address for name, a in zip(names, adapters, strict=True)}
    note_origins(site["id"], Origins(original, origins))
    return BuildResult(out, size, packed)


def _open_base(recipe: Recipe, url: str | None, first: AdapterSource) -> tuple[Base, str | None]:
    """The base, and where `verify` finds its original."""
    named = None if recipe.base is None else open_source(recipe.base)
    if url is None:
        base = open_base(named or choose_base(first), {"text_layers": recipe.text_layers, "quant": recipe.quant})
        return base, base.source.address
    files = open_remote(url)
    repo = Config.read(files, MANIFEST).data.get("repo")
    base = open_base(
        Source(files, None, repo or url.partition("//")[2], url),
        {"text_layers": recipe.text_layers, "quant": recipe.quant},
    )
    return base, named.address if named else repo


def _stand_alone(
    base: Base, adapter: AdapterSource, strength: float, tokenizer: Tokenizer, settings: dict[str, Any]
) -> Contents:
    contents = merged(base, adapter.shapes, lambda layer: adapter.update(layer).weighted(strength))
    licences = {f"adapter/{name}": data for name, data in adapter.card.licence_files.items() if "/" not in name}
    about = contents.about | {"defaults": settings | ({"system": None} if "system" in settings else {}), "repo": None}
    return replace(contents, assets=contents.assets | tokenizer.assets() | licences, about=about)


def _names(wishes: Sequence[AdapterRecipe], adapters: Sequence[AdapterSource]) -> list[str]:
    names = [check_name(a.default_name if w.name is None else w.name) for w, a in zip(wishes, adapters, strict=True)]
    # Windows and macOS would put two names that differ only in case in one folder.
    for name in names:
        if [other.lower() for other in names].count(name.lower()) > 1:
            raise InputError(
                f"Two adapters are named {name}.\nGive each a name in an [[adapter]] table in {DEFAULT_CONFIG}."
            )
    return names


def _starting_states(wishes: Sequence[AdapterRecipe]) -> list[dict[str, Any]]:
    """Where none says that it starts enabled, the first does."""
    any_enabled = any(wish.enabled for wish in wishes)
    return [
        {
            "enabled": i == 0 and not any_enabled if wish.enabled is None else wish.enabled,
            "strength": wish.strength,
            "steps": wish.steps,
        }
        for i, wish in enumerate(wishes)
    ]


def _describe(files: Files, folder: str) -> dict[str, Any]:
    manifest = Config.read(files, MANIFEST).data
    return {
        "folder": folder,
        "sha256": file_sha256(files.path(MANIFEST)),
        "shard_bytes": sum(file["bytes"] for file in manifest["files"]),
        "license": manifest.get("license"),
    }
