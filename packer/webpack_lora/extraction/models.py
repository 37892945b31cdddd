"""A tuned model beside its base: checked against it from their configs, and then paired tensor by tensor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..adapters.locate import STANDARD_NAMES
from ..adapters.modules import ModuleNames, Naming, token_layers
from ..bases.base import CheckpointBase
from ..bases.checkpoint import CONFIG, Checkpoint
from ..bases.component import Component, Planned
from ..families.opening import is_base, open_base, refuse_unread_file
from ..formats.tensor import Tensor
from ..sources.source import Source
from ..support.config import Config
from ..support.errors import InputError, a_few
from ..support.progress import log
from ..support.units import show_bytes

# The tensors themselves show these.
_SHOWN_BY_TENSORS = ("vocabulary", "tied", "body")


@dataclass(frozen=True)
class Pair:
    prefix: str
    """Its network's, such as "transformer."."""
    names: list[str]
    """Upstream's. There are several where both models tie them."""
    tuned: Tensor
    base: Tensor | None
    planned: Planned | None
    """None for a tensor that no site runs."""
    has_token_rows: bool = False

    @property
    def resized(self) -> bool:
        return self.base is not None and self.base.shape != self.tuned.shape


def open_models(tuned: Source, base: Source) -> tuple[Checkpoint, Checkpoint]:
    """Refuses two that do not have the same layers. It reads no weights."""
    if not is_base(tuned) and set(tuned.files.names()) & set(STANDARD_NAMES):
        raise InputError(f"{tuned.label} is an adapter already.\nGive it to `webpack-lora build` as it is.")
    original = _checkpoint(base)
    config = Config.read_if_there(tuned.files, CONFIG)
    if not config.has("model_type") and (network := config.text("_class_name", "")):
        original = _only_network(original, network, f"{tuned.label} is a {network}, and {base.label} has none.")
        own = replace(original.components[0], files=tuned.files, config=config)
        alone = replace(original, components=[own])
        refuse_unread_file(tuned, alone)
        return alone, original
    changed = _under_names_of(original, _checkpoint(tuned))
    if why := _misfit(changed, original):
        raise InputError(
            f"{tuned.label} was not tuned from {base.label}: {why}.\nName the model that it was tuned from with --base."
        )
    return changed, original


def is_one_network(tuned: Checkpoint, base: Checkpoint) -> bool:
    """Whether it was saved without its pipeline, so that `open_models` gave it the base's architecture."""
    return tuned.architecture is base.architecture


def changed_settings(tuned: Checkpoint, base: Checkpoint) -> list[str]:
    """Those that affect the output, by their names in the runtime's config."""
    if is_one_network(tuned, base):
        return _changed_in_one_network(tuned.components[0], base.components[0])
    ours, theirs = (dict(_leaves(each.architecture.model)) for each in (tuned, base))
    differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    return [key for key in differing if key.rpartition(".")[2] not in _SHOWN_BY_TENSORS]


def _changed_in_one_network(tuned: Component, base: Component) -> list[str]:
    """By their names in its config. A key that only one has is taken for a default that a newer library writes."""
    ours, theirs = tuned.config.data, base.config.data
    return [tuned.prefix + key for key in ours if not key.startswith("_") and theirs.get(key, ours[key]) != ours[key]]


def paired_tensors(tuned: Checkpoint, base: Checkpoint) -> list[Pair]:
    """Every tensor of the tuned model. This starts any download."""
    if download := sum(map(_download_bytes, [*tuned.components, *base.components])):
        log.info("%s to download.", show_bytes(download))
    tables, networks = _token_tables(base), zip(tuned.components, base.components, strict=True)
    return [pair for own, its in networks for pair in _pairs(own, its, tables)]


def _download_bytes(part: Component) -> int:
    return sum(map(part.files.download_bytes, part.weights_files(everything=True)))


def _pairs(tuned: Component, base: Component, tables: set[str]) -> Iterator[Pair]:
    prefix, ours, theirs = tuned.prefix, tuned.open(), base.open()
    planned = _planned(tuned)
    shared: dict[tuple[str, str], list[str]] = {}
    for name in planned:
        shared.setdefault((tuned.tied.get(name, name), base.tied.get(name, name)), []).append(name)
    for (own, its), names in shared.items():
        yield Pair(prefix, names, ours[prefix + own], theirs[prefix + its], planned[own], prefix + names[0] in tables)
    run = {*planned, *map(tuned.stored_name, planned)}
    others = base.stored(everything=True)
    for name, tensor in tuned.stored(everything=True).items():
        if name not in run and tensor.size:
            yield Pair(prefix, [name], tensor, others.get(name), None)


def _checkpoint(source: Source) -> Checkpoint:
    model = open_base(source)
    if not isinstance(model, CheckpointBase):
        raise InputError(f"{source.label} is packed, and its rounding would hide the update.\nGive its original.")
    return model.checkpoint


def _under_names_of(base: Checkpoint, tuned: Checkpoint) -> Checkpoint:
    """A text model may have been saved apart from the multimodal one that it was tuned in."""
    if _shapes(tuned).keys() == _shapes(base).keys() or len(tuned.components) > 1:
        return tuned
    tables = [ModuleNames(renamed_prefixes=table.renamed_prefixes) for table in base.architecture.module_names]
    naming, [part] = Naming(tables, _shapes(base), knows_family=True), tuned.components
    new = {name: naming.targets(name)[0].layer for name in _planned(part)}
    if not set(new.values()) <= _shapes(base).keys():
        return tuned
    renamed = replace(
        part,
        tensors=[replace(each, name=new[each.name]) for each in part.tensors],
        tied={new[copy]: new[original] for copy, original in part.tied.items()},
        stored_names={new[name]: part.stored_name(name) for name in new},
    )
    return replace(tuned, components=[renamed])


def _only_network(pipeline: Checkpoint, network: str, otherwise: str) -> Checkpoint:
    """Trainers of picture models save the one network that they tuned."""
    parts = [part for part in pipeline.components if part.config.data.get("_class_name") == network]
    if not parts:
        raise InputError(f"{otherwise}\nName the pipeline that it was tuned from with --base.")
    return replace(pipeline, components=parts[:1])


def _planned(part: Component) -> dict[str, Planned]:
    """With an entry for each tied tensor too."""
    planned = {each.name: each for each in part.tensors}
    return planned | {copy: planned[original] for copy, original in part.tied.items()}


def _shapes(model: Checkpoint) -> dict[str, tuple[int, ...]]:
    return {part.prefix + name: each.shape for part in model.components for name, each in _planned(part).items()}


def _token_tables(model: Checkpoint) -> set[str]:
    layers = {name.removesuffix(".weight"): shape for name, shape in _shapes(model).items()}
    return {f"{layer}.weight" for layer in token_layers(layers)}


def _misfit(tuned: Checkpoint, base: Checkpoint) -> str | None:
    kinds = [f"a {each.architecture.name} {each.architecture.task} model" for each in (tuned, base)]
    ours, theirs = _shapes(tuned), _shapes(base)
    if kinds[0] != kinds[1] and ours != theirs:
        return f"it is {kinds[0]}, and the base is {kinds[1]}"
    if odd := sorted(ours.keys() ^ theirs.keys()):
        return f"only one of them has {a_few(odd, 1)}"
    tables = _token_tables(base)
    for name, shape in ours.items():
        if shape != theirs[name] and (name not in tables or shape[1:] != theirs[name][1:]):
            return f"its {name} is {list(shape)}, and the base's is {list(theirs[name])}"
    return None


def _leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
