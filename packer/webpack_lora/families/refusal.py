"""Says which base an adapter is for, where it is one that does not run, and what does run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..adapters.containers.detect import read_container
from ..adapters.locate import has_weights, locate_weights
from ..adapters.modules import Shapes
from ..adapters.names import parse_key
from ..adapters.source import AdapterSource
from ..formats.tensor import Tensor
from ..sources.source import Source
from ..support.errors import CannotRun, InputError
from .other_models import header_names, model_named, model_with_layers
from .registry import FAMILIES, NAMING

# A language model may be named for the pictures that it writes prompts for.
_LANGUAGE_LAYERS = ("model.", "transformer.h.", "lm_head")


@dataclass(frozen=True)
class OtherBase:
    model: str
    evidence: str
    """A clause that names the model."""
    recorded: bool
    """Whether a trainer or an author says so. Otherwise the layers do."""

    def sentence(self, adapter: str) -> str:
        return f"{adapter} is for a base that webpack-lora cannot run: {self.evidence}."

    def refusal(self, adapter: str) -> CannotRun:
        return CannotRun(f"{self.sentence(adapter)}\n{what_runs()}")


def what_runs() -> str:
    *others, last = (label for family in FAMILIES for label in family.labels)
    return (
        f"It runs {', '.join(others)} and {last}.\n"
        "`webpack-lora models` lists them with examples. `webpack-lora pack` takes an adapter for any architecture."
    )


def other_base(adapter: AdapterSource) -> OtherBase | None:
    return _told_by({} if adapter.packed else adapter.adapter.metadata, adapter.named_bases, adapter.shapes)


def names_other_base(name: str, other: OtherBase) -> bool:
    return other.recorded and model_named(name) is not None


def other_base_of_file(source: Source) -> OtherBase | None:
    """By the header of a file that cannot be read as an adapter, if it is on this machine. It may be a whole model."""
    with suppress(InputError):
        if source.file or has_weights(source.files):
            (files, *_), file = locate_weights(source.files, source.file)
            if not files.download_bytes(file):
                container = read_container(files.path(file), files.label(file))
                return _told_by(container.metadata, [], _layer_shapes(container.tensors))
    return None


def _layer_shapes(tensors: Mapping[str, Tensor]) -> Shapes:
    """A side that no factor or weight shows is 0."""
    shapes: dict[str, tuple[int, ...]] = {}
    for name, tensor in tensors.items():
        if len(tensor.shape) > 1 and (key := parse_key(name, NAMING)):
            outputs, inputs = shapes.get(key.module, (0, 0))
            shapes[key.module] = (
                tensor.shape[0] if key.role in ("up", "weight") else outputs,
                tensor.shape[1] if key.role in ("down", "weight") else inputs,
            )
    return shapes


def _told_by(metadata: Mapping[str, str], named: Sequence[tuple[str, str]], shapes: Shapes) -> OtherBase | None:
    """What is recorded comes first, since it tells apart models that have the same layers."""
    recorded = [(value, f"its header's {key}") for key, value in header_names(metadata).items()]
    if not all(name.startswith(_LANGUAGE_LAYERS) for name in shapes):
        recorded += named
    for name, where in recorded:
        if model := model_named(name):
            return OtherBase(model, f"{where} names {model} ({name})", recorded=True)
    if model := model_with_layers(shapes):
        return OtherBase(model, f"its layers' names and shapes are those of {model}, or of a relative", recorded=False)
    return None
