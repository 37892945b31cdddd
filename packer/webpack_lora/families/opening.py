"""Opens a source as a base of some family, or as an adapter for any."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from ..adapters.locate import STANDARD_NAMES, has_weights, is_weights_file
from ..adapters.source import AdapterSource
from ..bases.base import Base, CheckpointBase, PackedBase
from ..bases.checkpoint import CONFIG, PIPELINE_INDEX, Checkpoint
from ..bases.component import is_checkpoint_file
from ..bases.options import BaseOptions
from ..bases.quant import Quant
from ..formats import web_weights
from ..formats.folder import PackedFolder, packed_format
from ..formats.manifest import MANIFEST
from ..sources.source import Source
from ..support.errors import InputError
from .choose_family import family_of_checkpoint, refuse_ctranslate2
from .refusal import other_base_of_file
from .registry import FAMILIES, NAMING, family_named
from .whole_model import is_whole_model, whole_model_advice

# Reading a site needs libraries that Pyodide lacks.
if TYPE_CHECKING:
    from ..formats.site import Site


def open_adapter(source: Source, alpha: float | None = None, skip: Sequence[str] = ()) -> AdapterSource:
    if is_whole_model(source):
        raise whole_model_advice(source)
    try:
        return AdapterSource(source, NAMING, alpha, skip)
    except InputError as error:
        refuse_ctranslate2(source.files)
        # Mending the file would only lead to a second refusal.
        if other := other_base_of_file(source):
            raise InputError(f"{error}\n{other.sentence('Also, it')}") from error
        raise


def other_configs() -> list[str]:
    return [name for family in FAMILIES for name in family.other_configs]


def is_base(source: Source) -> bool:
    """Whether a model is what was meant. Some trainers leave its config beside an adapter, or an adapter beside it."""
    names, configs = set(source.files.names()), {CONFIG, *other_configs()}
    packed = source.file in (None, MANIFEST) and packed_format(source.files) == web_weights.FORMAT
    if source.file is not None:
        return source.file in (PIPELINE_INDEX, *configs) or packed
    if PIPELINE_INDEX in names or packed:
        return not names & set(STANDARD_NAMES)
    others = has_weights(source.files) and not any(map(is_checkpoint_file, names))
    return bool(names & configs) and not others and not names & set(STANDARD_NAMES)


def open_base(source: Source, options: BaseOptions | None = None) -> Base:
    options = options or {}
    quant = Quant.parse(options.get("quant"))
    if not packed_format(source.files):
        checkpoint = family_of_checkpoint(source).plan(source, options)
        refuse_unread_file(source, checkpoint)
        return CheckpointBase(source, checkpoint, quant)
    packed = open_packed_base(source, options)
    if "quant" in options and str(quant) != packed.quant:
        raise InputError(f"{source.label} is already packed as {packed.quant}.\nFor {quant}, give its original.")
    return packed


def refuse_unread_file(source: Source, checkpoint: Checkpoint) -> None:
    """A model is read from its folder, where other weights than the named ones may lie."""
    if source.file is None or not is_weights_file(source.file):
        return
    [part, *others] = checkpoint.components
    if not others and part.reads(source.file):
        return
    name = "model.safetensors" if source.file.endswith(".safetensors") else "pytorch_model.bin"
    name = f"diffusion_pytorch_model{PurePath(name).suffix}" if part.prefix else name
    place = "its network's folder in a copy of the pipeline" if others else "a copy of this folder"
    raise InputError(
        f"{source.label} would not be read, since a model's weights are found by their usual names.\n"
        f"Save it as {name}, in place of any other weights, in {place}, and give that copy."
    )


def open_packed_base(source: Source, options: BaseOptions | None = None) -> PackedBase:
    folder = PackedFolder(source.files, web_weights.FORMAT)
    manifest = folder.manifest
    name, model = manifest.text("family"), manifest.section("model").data
    family = family_named(manifest.text("pipeline"), name, manifest.label)
    try:
        defaults = family.packed_defaults(model, dict(manifest.section("defaults").data), options or {})
        architecture = family.architecture(name, model)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{manifest.label} is damaged: its model's config is not whole ({error}).\nPack it again."
        ) from error
    return PackedBase(source, folder, architecture, defaults)


def base_of_site(site: "Site") -> PackedBase:
    folder = site.base.folder
    return open_packed_base(Source(site.files(folder), None, folder, folder))
