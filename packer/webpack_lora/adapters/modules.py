"""Turns a trainer's name for a module into its name in diffusers or transformers. The tables come from the families."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class GgufLayout:
    """How llama.cpp's converter writes the adapters of one architecture."""

    interleaved: bool = False
    """Whether it reorders the rows of q and k within each head."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """transformers' name for each of its own that does not mean what it does in a Llama. "#" is a block's number."""

    def renamed(self, module: str) -> str:
        return Naming([ModuleNames(self.aliases)]).targets(module)[0].layer


@dataclass(frozen=True)
class ModuleNames:
    """What trainers call the modules of one architecture."""

    aliases: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    """Upstream's name for each of theirs. "#" is a block's number. Several names share the rows equally."""
    swapped: Collection[str] = ()
    """The aliases whose two halves of rows upstream has in the other order."""
    fused_layers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For the end of a layer's name, the ends of those that some trainers cut its rows into, in order."""
    redundant_aliases: str | None = None
    """A pattern for the aliases that some files hold beside upstream's names, as copies of the same update."""
    renamed_prefixes: Mapping[str, str] = field(default_factory=dict)
    submodules: Mapping[str, str] = field(default_factory=dict)
    """Where each class lies in the model, for a part that PEFT may wrap alone. Its layers' names then lack that."""
    words: Collection[str] = ()
    """Parts of names that have underscores of their own, beyond those in the aliases."""
    original_code: str | None = None
    """A pattern for how the names in the model's original code begin. Some trainers flatten only a part of those."""
    diffusion_layers: str | None = None
    """A pattern for how a diffusion transformer's layers begin, where they could be taken for a language model's."""
    is_lookalike: Callable[[Shapes], bool] = lambda shapes: False
    """Whether an adapter is for another architecture, which gives the same names to other layers."""
    diffusers_components: Mapping[str, str] = field(default_factory=dict)
    """For each network of a diffusers pipeline, a pattern for how its layers' names begin."""
    gguf_architectures: Mapping[str, GgufLayout] = field(default_factory=dict)
    """By llama.cpp's names for it."""


@dataclass(frozen=True)
class Target:
    layer: str
    rows: Literal["swapped"] | tuple[int, int] | None = None
    """Which of the trainer's rows are this layer's: all, all with their halves swapped, or share i of n."""


def _any_of(patterns: Iterable[str | None]) -> str:
    """With no patterns, it matches nothing."""
    return f"(?:{'|'.join(filter(None, patterns)) or '(?!)'})"


@dataclass(frozen=True)
class Naming:
    tables: Sequence[ModuleNames]
    """An earlier one outranks a later one."""
    base_layers: Collection[str] = ()
    """Until the base is known, the dots in a flattened name can only be guessed from the tables' words."""
    knows_family: bool = False
    """Whether the tables begin with those of the base's family, so that its layers are the names to pack under."""

    def for_base(self, tables: Sequence[ModuleNames], layers: Collection[str]) -> "Naming":
        return Naming([*tables, *self.tables], set(layers), knows_family=bool(tables))

    def for_shapes(self, shapes: Shapes) -> "Naming":
        """Without the tables that an adapter of these shapes only seems to follow."""
        return replace(self, tables=[table for table in self.tables if not table.is_lookalike(shapes)])

    @cached_property
    def original_code(self) -> str:
        return _any_of(table.original_code for table in self.tables)

    @cached_property
    def redundant_aliases(self) -> str:
        return _any_of(table.redundant_aliases for table in self.tables)

    @cached_property
    def diffusion_layers(self) -> str:
        return _any_of(table.diffusion_layers for table in self.tables)

    @property
    def gguf_architectures(self) -> dict[str, GgufLayout]:
        return {name: value for table in self.tables for name, value in table.gguf_architectures.items()}

    @property
    def fused_layers(self) -> dict[str, tuple[str, ...]]:
        return {fused: parts for table in self.tables for fused, parts in table.fused_layers.items()}

    @property
    def submodules(self) -> dict[str, str]:
        return {name: path for table in self.tables for name, path in table.submodules.items()}

    def in_whole_model(self, module: str, wrapped_class: str) -> str:
        """Returns the full name of a module that was trained inside a part of this class."""
        path = self.submodules.get(wrapped_class)
        # A script may have put the path into the names already.
        return f"{path}.{module}" if path and path.rpartition(".")[2] not in module.split(".") else module

    def diffusers_component(self, layer: str) -> str | None:
        patterns = (item for table in self.tables for item in table.diffusers_components.items())
        return next((component for component, pattern in patterns if re.match(pattern, layer)), None)

    def dotted(self, module: str, *, flattened: bool) -> str:
        """Puts back the dots that a trainer wrote as underscores."""
        if found := re.fullmatch(r"lora_te([12]?)_(.+)", module):
            return f"text_encoder{'_2' if found[1] == '2' else ''}.{self.dotted(found[2], flattened=True)}"
        if flattened or re.match(self.original_code, module):
            flat = module.replace(".", "_")
            return self._flattened_layers.get(flat) or ".".join(self._word.findall(flat))
        # Old diffusers kept the factors in an attention's processor.
        return re.sub(
            r"\.processor\.(\w+)$", lambda found: f".{found[1]}" + (".0" if found[1] == "to_out" else ""), module
        )

    def targets(self, module: str) -> list[Target]:
        """The layers that a module's update goes to."""
        if self.knows_family and module in self.base_layers:
            return [Target(module)]
        number = re.search(r"\.(\d+)\.", module)
        general = module.replace(number[0], ".#.", 1) if number else module
        for table in self.tables:
            if found := table.aliases.get(general):
                names = [name.replace("#", number[1] if number else "") for name in _listed(found)]
                if len(names) > 1:
                    return [Target(name, (i, len(names))) for i, name in enumerate(names)]
                return [Target(names[0], "swapped" if general in table.swapped else None)]
            for theirs, ours in table.renamed_prefixes.items():
                if module.startswith(theirs):
                    return [Target(ours + module.removeprefix(theirs))]
        return [Target(module)]

    @cached_property
    def _flattened_layers(self) -> dict[str, str]:
        return {layer.replace(".", "_"): layer for layer in self.base_layers}

    @cached_property
    def _word(self) -> re.Pattern[str]:
        names = list(self.base_layers)
        for table in self.tables:
            names += [
                *table.words,
                *table.aliases,
                *(name for ours in table.aliases.values() for name in _listed(ours)),
            ]
        words = sorted(set(re.findall(r"\w+", " ".join(names))), key=lambda word: (-len(word), word))
        return re.compile("(" + "|".join(words) + "|[^_]+)(?:_|$)")


def _listed(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


def is_embedding(layer: str) -> bool:
    """Whether it is an embedding, whose rows are looked up."""
    return re.search(r"(^|\.)(embed_tokens\w*|embed_in|wte|wpe|shared|\w+_embeddings?|token_embd)$", layer) is not None


def token_layers(layers: Shapes) -> dict[str, tuple[int, ...]]:
    """Those with a row for each token: the embeddings of tokens, and a head, which has the shape of one."""
    outer = {name: shape for name, shape in layers.items() if not re.search(r"\.\d+\.|wpe|position|token_type", name)}
    tables = {shape for name, shape in outer.items() if is_embedding(name)}
    return {name: shape for name, shape in outer.items() if shape in tables}
