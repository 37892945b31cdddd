"""Finds the base model of an adapter that was given none."""

import os
from pathlib import Path

from ..adapters.source import AdapterSource
from ..bases.checkpoint import CONFIG, PIPELINE_INDEX
from ..families.likely_base import model_by_shapes, named_in_header, repositories_for, repository_by_shapes
from ..families.opening import other_configs
from ..families.refusal import names_other_base, other_base
from ..formats.manifest import MANIFEST
from ..sources.hub import NoSuchRevision, NotOnHub
from ..sources.source import Source, open_source
from ..support.errors import InputError
from ..support.progress import log

_BASE_FILES = (CONFIG, PIPELINE_INDEX, MANIFEST, *other_configs())


def choose_base(adapter: AdapterSource, *, must_run: bool = True) -> Source:
    other = other_base(adapter) if must_run else None
    trouble = "does not say which model it was trained on"
    if stated := named_in_header(adapter):
        trouble = f"calls its base {stated!r}, which is no repository's name"
    for name, where in adapter.named_bases:
        trouble = f"names its base as {name}, which is not on this machine"
        if folder := _on_this_machine(name.partition("@")[0], adapter) or _on_this_machine(name, adapter):
            # PEFT records the one network of a pipeline that it was given.
            if (folder.absolute().parent / PIPELINE_INDEX).is_file() and not any(folder.glob("tokenizer*")):
                log.info("Base: the pipeline around %s, which %s names in %s.", folder, adapter.source.label, where)
                return open_source(folder.absolute().parent)
            log.info("Base: %s, which %s names in %s.", folder, adapter.source.label, where)
            return open_source(folder)
        if other and names_other_base(name, other):
            break
        for guess in repositories_for(name):
            try:
                source = open_source(guess.name)
            except (NoSuchRevision, NotOnHub) as error:
                trouble = f"names its base as {name}. {str(error).splitlines()[0].rstrip('.')}"
                continue
            why = f"because {guess.why}" if guess.why else f"which {adapter.source.label} names in {where}"
            log.info("Base: %s, %s.", guess.name, why)
            return source
    if other:
        raise other.refusal(adapter.label)
    if by_shapes := repository_by_shapes(adapter.shapes):
        log.info("Base: %s, %s.", by_shapes.name, by_shapes.why)
        return open_source(by_shapes.name)
    model = model_by_shapes(adapter.shapes)
    raise InputError(
        f"{adapter.label} {trouble}.{f' Its shapes are those of {model}.' if model else ''}\n"
        "Name the model with --base: a folder, or owner/repo on Hugging Face."
    )


def warn_of_other_base(adapter: AdapterSource, repo: str) -> None:
    """Only the models' own names count, since mirrors and renamed owners publish the same weights."""

    def own_name(name: str) -> str:
        return name.partition("@")[0].rpartition("/")[2].lower()

    recorded = [name for name, _ in adapter.named_bases]
    likely = [guess.name for name in recorded for guess in repositories_for(name)]
    if likely and own_name(repo) not in map(own_name, [*recorded, *likely]):
        log.warning("%s was trained on %s, and the base is %s.", adapter.label, likely[0], repo)


def _on_this_machine(name: str, adapter: AdapterSource) -> Path | None:
    places = [Path(name)]
    if adapter.source.repo is None:
        folder = adapter.source.files.path("")
        places += [folder / name, folder.absolute().parent / name]
    if repositories_for(name):
        # A name as short as GPT-2's may also be that of the adapter's own folder, or of a site.
        places = [place for place in places if any(os.path.isfile(place / each) for each in _BASE_FILES)]  # noqa: PTH113
    # Not Path.is_dir, which raises on a name that is too long or in somebody else's home.
    return next((place for place in places if os.path.isdir(place)), None)  # noqa: PTH112
