"""A base model from any source, ready to be checked against adapters and packed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ..card import read_card
from ..errors import InputError, a_few
from ..progress import Progress
from ..sources import Source
from ..weights import web_weights
from ..weights.folder import PackedFolder, packed_format
from ..weights.writer import FolderWriter
from .checkpoint import Checkpoint
from .klein import INDEX, check_taps, plan_klein
from .language import CONFIG, plan_language_model
from .tokenizer import Tokenizer, read_tokenizer

_PACKING = "Packing the base"


class Base(ABC):
    source: Source
    pipeline: str
    model: dict[str, Any]
    defaults: dict[str, Any]
    matrices: Mapping[str, tuple[int, ...]]
    packed_bytes: int
    family: str
    """The text model's type in transformers."""

    @abstractmethod
    def download_bytes(self) -> int: ...

    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def write(self, writer: FolderWriter, progress: Progress) -> None: ...

    def linear_layers(self) -> dict[str, tuple[int, ...]]:
        """[out, in] of each layer that can take an adapter, under the name that an adapter uses."""
        layers = {layer_name(name): shape for name, shape in self.matrices.items()}
        table = layers.pop("model.embed_tokens")
        return {"lm_head": table, **layers} if self.pipeline == "chat" else layers

    def check_fit(self, adapter: str, shapes: Mapping[str, tuple[int, int]]) -> None:
        layers = self.linear_layers()
        remedy = "Name the model that it was trained on with --base."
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
    def __init__(self, source: Source, checkpoint: Checkpoint) -> None:
        self.source, self.checkpoint = source, checkpoint
        self.pipeline, self.model, self.defaults = checkpoint.pipeline, checkpoint.model, checkpoint.defaults
        self.matrices = checkpoint.matrices()
        self.family = checkpoint.components[0].config.text("model_type")
        planned = (tensor for part in checkpoint.components for tensor in part.tensors)
        self.packed_bytes = sum(math.prod(tensor.shape) * (1 if tensor.quantised else 4) for tensor in planned)

    def download_bytes(self) -> int:
        return self.checkpoint.download_bytes()

    def tokenizer(self) -> Tokenizer:
        return read_tokenizer(self.checkpoint.tokenizer_files, self.family)

    def write(self, writer: FolderWriter, progress: Progress) -> None:
        card = read_card(self.source.files)
        writer.add_assets(self.checkpoint.config_files() | self.tokenizer().assets() | card.licence_files)
        tensors = self.checkpoint.open()
        done, total = 0, sum(tensor.size for tensor in tensors.values())
        for name, tensor in tensors.items():
            (web_weights.write_matrix if name in self.matrices else web_weights.write_floats)(writer, name, tensor)
            done += tensor.size
            progress(_PACKING, done, total)
        about = {"pipeline": self.pipeline, "family": self.family, "model": self.model, "defaults": self.defaults}
        writer.finish(
            {"format": web_weights.FORMAT}, {**about, "repo": self.source.repo, "license": card.text("license")}
        )


class PackedBase(Base):
    def __init__(self, source: Source, text_layers: Sequence[int] | None) -> None:
        self.source = source
        self.folder = PackedFolder(source.files, web_weights.FORMAT)
        manifest = self.folder.manifest
        self.pipeline, self.family = manifest.text("pipeline"), manifest.text("family")
        self.model, self.defaults = manifest.section("model").data, dict(manifest.section("defaults").data)
        entries = self.folder.entries.values()
        self.matrices = {entry.name.removesuffix(".q"): entry.shape for entry in entries if entry.kind == "i8"}
        self.packed_bytes = sum(entry.bytes for entry in entries)
        if text_layers is not None and "text_layers" in self.defaults:
            count, packed = len(self.defaults["text_layers"]), self.model["text_encoder"]["layers"]
            self.defaults["text_layers"] = check_taps(text_layers, count, packed)

    def download_bytes(self) -> int:
        return sum(map(self.source.files.download_bytes, self.folder.shards))

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_assets(self.folder.read_assets())

    def write(self, writer: FolderWriter, progress: Progress) -> None:
        self.folder.require_intact()
        writer.add_assets(self.folder.read_assets())
        done = 0
        for name, entry in self.folder.entries.items():
            writer.add(name, entry.kind, entry.shape, self.folder.slabs(name))
            done += entry.bytes
            progress(_PACKING, done, self.packed_bytes)
        own = ("pipeline", "family", "model", "defaults", "repo", "license")
        writer.finish({"format": web_weights.FORMAT}, {key: self.folder.manifest.data.get(key) for key in own})


def is_base(source: Source) -> bool:
    names = source.files.names()
    return packed_format(source.files) == web_weights.FORMAT or INDEX in names or CONFIG in names


def open_base(source: Source, text_layers: Sequence[int] | None = None) -> Base:
    names = source.files.names()
    if packed_format(source.files):
        return PackedBase(source, text_layers)
    if INDEX in names:
        return CheckpointBase(source, plan_klein(source.files, text_layers))
    if CONFIG in names:
        return CheckpointBase(source, plan_language_model(source.files))
    raise InputError(
        f"{source.label} is not a base model: there is no {CONFIG} or {INDEX} in {source.files.label()}.\n"
        "Give a transformers model's folder, or a diffusers pipeline's."
    )
