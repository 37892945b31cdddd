"""A base model from any source, ready to be checked against adapters and packed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ..adapters.locate import STANDARD_NAMES, has_weights
from ..adapters.modules import is_flux1
from ..families.decoder.bert4torch import BERT4TORCH_CONFIG
from ..families.decoder.family import CONFIG, plan_language_model
from ..families.flux2.klein import INDEX, check_taps, plan_klein
from ..formats import web_weights
from ..formats.folder import PackedFolder, packed_format
from ..formats.manifest import MANIFEST
from ..formats.schemes.registry import DEFAULT_SCHEME, scheme_named
from ..formats.schemes.scheme import Scheme
from ..formats.tensor import Tensor
from ..formats.web_weights import Contents
from ..formats.writer import FolderWriter
from ..sources.model_card import read_card
from ..sources.source import Source
from ..support.errors import InputError, a_few
from ..support.progress import Progress, log
from ..support.units import show_bytes
from .checkpoint import Checkpoint
from .component import is_checkpoint_file
from .tokenizer import Tokenizer, read_tokenizer

_PACKING = "Packing the base"


class Base(ABC):
    source: Source
    pipeline: str
    model: dict[str, Any]
    defaults: dict[str, Any]
    matrices: Mapping[str, tuple[int, ...]]
    quant: str
    schemes: Mapping[str, Scheme]
    packed_bytes: int
    family: str
    """The text model's type in transformers."""

    @cached_property
    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """Under their packed names. Asking for them starts any download."""

    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def contents(self) -> Contents: ...

    def write(self, writer: FolderWriter, progress: Progress) -> None:
        self.contents().write(writer, _PACKING, progress)

    @property
    def interleaved_head(self) -> int | None:
        decoder = self.model.get("text_encoder", self.model)
        return None if decoder.get("rope_pairs") == "adjacent" else int(decoder["head_dim"])

    def tensor(self, name: str) -> Tensor | None:
        if name == "lm_head.weight" and self.model.get("tied"):
            name = "model.embed_tokens.weight"
        found = (self.tensors.get(prefix + name) for prefix in ("", "transformer.", "text_encoder."))
        return next(filter(None, found), None)

    def linear_layers(self) -> dict[str, tuple[int, ...]]:
        """[out, in] of each layer that can take an adapter, under the name that an adapter uses."""
        layers = {layer_name(name): shape for name, shape in self.matrices.items()}
        return {"lm_head": layers["model.embed_tokens"], **layers} if self.pipeline == "chat" else layers

    def check_fit(self, adapter: str, shapes: Mapping[str, tuple[int, int]]) -> None:
        layers = self.linear_layers()
        remedy = "Name the model that it was trained on with --base."
        if is_flux1(shapes):
            remedy = "It is an adapter for FLUX.1, which webpack-lora cannot run."
        if missing := [name for name in shapes if name not in layers]:
            raise InputError(
                f"{adapter} does not fit {self.source.label}, which runs no linear layer named "
                f"{a_few(missing)}.\n{remedy}"
            )
        for name, shape in shapes.items():
            if shape != layers[name]:
                raise InputError(
                    f"{adapter} does not fit {self.source.label}: {name} is {list(shape)} in the adapter "
                    f"and {list(layers[name])} in the base.\n{remedy}"
                )


def layer_name(packed_name: str) -> str:
    return packed_name.removeprefix("transformer.").removeprefix("text_encoder.").removesuffix(".weight")


class CheckpointBase(Base):
    def __init__(self, source: Source, checkpoint: Checkpoint, quant: str) -> None:
        self.source, self.checkpoint, self.quant = source, checkpoint, quant
        self.pipeline, self.model, self.defaults = checkpoint.pipeline, checkpoint.model, checkpoint.defaults
        self.matrices = checkpoint.matrices()
        self.family = checkpoint.components[0].config.text("model_type")
        self.schemes = dict.fromkeys(self.matrices, scheme_named(quant))
        sizes = {name: math.prod(shape) for name, shape in checkpoint.shapes().items()}
        self.packed_bytes = int(
            sum(
                size * (self.schemes[name].bytes_per_weight if name in self.schemes else 4)
                for name, size in sizes.items()
            )
        )

    def tokenizer(self) -> Tokenizer:
        return read_tokenizer(self.checkpoint.tokenizer_files, self.family)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        download = self.checkpoint.download_bytes()
        log.info("%s: %s to download.", self.source.label, show_bytes(download) if download else "nothing")
        return self.checkpoint.open()

    def contents(self) -> Contents:
        assets, about = self.description()
        return Contents(self.tensors, self.schemes, assets, about, 1)

    def description(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        """All but the tensors, so it downloads little."""
        card = read_card(self.source.files)
        assets = self.checkpoint.config_files() | self.tokenizer().assets() | card.licence_files
        about: dict[str, Any] = {
            "pipeline": self.pipeline,
            "family": self.family,
            "model": self.model,
            "defaults": self.defaults,
        }
        return assets, about | {"quant": self.quant, "repo": self.source.repo, "license": card.license}


class PackedBase(Base):
    def __init__(self, source: Source, text_layers: Sequence[int] | None) -> None:
        self.source = source
        self.folder = PackedFolder(source.files, web_weights.FORMAT)
        manifest = self.folder.manifest
        self.pipeline, self.family = manifest.text("pipeline"), manifest.text("family")
        self.model, self.defaults = manifest.section("model").data, dict(manifest.section("defaults").data)
        entries = self.folder.entries.values()
        self.schemes = self.folder.schemes
        self.matrices = {name: self.folder.parts(name)[0].shape for name in self.schemes}
        self.quant = manifest.text("quant", DEFAULT_SCHEME)
        self.packed_bytes = sum(entry.bytes for entry in entries)
        if text_layers is not None and "text_layers" in self.defaults:
            count, packed = len(self.defaults["text_layers"]), self.model["text_encoder"]["layers"]
            self.defaults["text_layers"] = check_taps(text_layers, count, packed)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        if download := sum(map(self.source.files.download_bytes, self.folder.shards)):
            log.info("%s: %s to download.", self.source.label, show_bytes(download))
        self.folder.require_intact()
        return self.folder.tensors()

    def contents(self) -> Contents:
        own = ("pipeline", "family", "model", "defaults", "quant", "repo", "license", "error")
        about = {key: self.folder.manifest.data.get(key) for key in own}
        return Contents(self.tensors, self.schemes, self.folder.read_assets(), about, 1)

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_assets(self.folder.read_assets())

    def write(self, writer: FolderWriter, progress: Progress) -> None:
        """Copies the entries as they are, with no second rounding."""
        contents = self.contents()
        writer.add_assets(contents.assets)
        done = 0
        for name, entry in self.folder.entries.items():
            writer.add(name, entry.kind, entry.shape, self.folder.slabs(name), scheme=entry.scheme)
            done += entry.bytes
            progress(_PACKING, done, self.packed_bytes)
        writer.finish({"format": web_weights.FORMAT}, contents.about, contents.version)


def is_base(source: Source) -> bool:
    """Whether a model is what was meant. Some trainers leave its config beside an adapter, or an adapter beside it."""
    names = set(source.files.names())
    if source.file is not None:
        return source.file in (INDEX, CONFIG, BERT4TORCH_CONFIG) or (
            source.file == MANIFEST and _is_packed_base(source)
        )
    if INDEX in names or _is_packed_base(source):
        return not names & set(STANDARD_NAMES)
    others = has_weights(source.files) and not any(map(is_checkpoint_file, names))
    return bool(names & {CONFIG, BERT4TORCH_CONFIG}) and not others and not names & set(STANDARD_NAMES)


def _is_packed_base(source: Source) -> bool:
    return packed_format(source.files) == web_weights.FORMAT


def open_base(source: Source, text_layers: Sequence[int] | None = None, quant: str | None = None) -> Base:
    wanted = scheme_named(quant).name
    names = source.files.names()
    if packed_format(source.files):
        packed = PackedBase(source, text_layers)
        if quant not in (None, packed.quant):
            raise InputError(f"{source.label} is already packed as {packed.quant}.\nFor {quant}, give its original.")
        return packed
    if INDEX in names:
        return CheckpointBase(source, plan_klein(source.files, text_layers), wanted)
    if CONFIG in names or BERT4TORCH_CONFIG in names:
        return CheckpointBase(source, plan_language_model(source.files, source.file), wanted)
    raise InputError(
        f"{source.label} is not a base model: there is no {CONFIG} or {INDEX} in {source.files.label()}.\n"
        "Give a transformers model's folder, or a diffusers pipeline's."
    )
