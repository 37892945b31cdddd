"""What the two oracles share: putting weights into upstream's modules, and listening to their blocks."""

import codecs
import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from ...config import Config, json_bytes
from ...files import Files, LocalFiles
from ...models.checkpoint import Checkpoint
from ...models.component import Component
from ...models.tokenizer import TOKENIZER_FILES, has_tokenizer, read_template, tokenizer_settings
from ...site.site import Site
from ...weights.tensor import Floats, Tensor
from ...weights.update import Strength, Update
from ..cases import Case
from ..trace import Trace


class Oracle(ABC):
    """Upstream's model, in float32."""

    networks: dict[str, Any]
    """By the prefix that their tensors have when packed."""

    def __init__(self, site: Site) -> None:
        self.site = site

    @abstractmethod
    def run(self, case: Case, forced: Sequence[int] | None = None) -> Trace: ...

    def shipped_config(self, name: str) -> dict[str, Any]:
        path = self.site.files(self.site.base.folder).path(name)
        return Config.read(LocalFiles(path.parent), path.name).data

    def load_packed(self) -> None:
        tensors: dict[str, Tensor] = self.site.open(self.site.base).tensors()
        for prefix, network in self.networks.items():
            # A merged adapter can have given a bias to a layer that had none.
            for name, module in network.named_modules():
                if f"{prefix}{name}.bias" in tensors and module.bias is None:
                    module.bias = torch.nn.Parameter(torch.empty(len(module.weight)))
            for name, parameter in network.state_dict().items():
                if prefix + name in tensors:
                    parameter.copy_(torch.from_numpy(tensors[prefix + name].read()))

    @contextmanager
    def adapted(self, stack: Sequence[tuple[Mapping[str, Update], Strength]]) -> Iterator[None]:
        """Merges adapters into the weights, which shares nothing with the runtime's side path."""
        modules = {name: module for network in self.networks.values() for name, module in network.named_modules()}
        with ExitStack() as undo:
            for name in {name for layers, _ in stack for name in layers}:
                module = modules[name]
                updates = [layers[name].weighted(strength) for layers, strength in stack if name in layers]
                change = sum(update.difference(floats(module.weight)) for update in updates)
                # A new parameter, so that one tied to it stays as it was.
                undo.callback(setattr, module, "weight", module.weight)
                module.weight = torch.nn.Parameter(module.weight + torch.from_numpy(change))
                if shifts := [torch.from_numpy(update.bias) for update in updates if update.bias is not None]:
                    undo.callback(setattr, module, "bias", module.bias)
                    module.bias = torch.nn.Parameter(
                        torch.stack(shifts).sum(0) + (0 if module.bias is None else module.bias)
                    )
            yield


@contextmanager
def listening(trace: Trace, blocks: Mapping[str, Any], as_rows: Callable[[str, Any], torch.Tensor]) -> Iterator[None]:
    """Adds each block's output to the trace, as `as_rows` lays it out."""

    def hook(name: str) -> Callable[..., None]:
        return lambda module, inputs, output: trace.add(name, floats(as_rows(name, output)))

    with ExitStack() as stack:
        for name, module in blocks.items():
            stack.callback(module.register_forward_hook(hook(name)).remove)
        yield


def floats(tensor: torch.Tensor) -> Floats:
    values: Floats = tensor.detach().float().clone().numpy()
    return values


def text_config(settings: dict[str, Any]) -> Any:
    return transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)


def original_text_model(part: Component) -> Any:
    config = text_config(dict(part.config.data))
    if part.stored_names:
        state: dict[str, torch.Tensor] = {}
        for name in part.weights_files(everything=True):
            state |= transformers.modeling_utils.load_state_dict(str(part.files.path(name)))
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
        model.load_state_dict({name: state[part.stored_name(part.tied.get(name, name))] for name in model.state_dict()})
        return model
    return transformers.AutoModelForCausalLM.from_pretrained(
        local_folder(part), config=config, dtype=torch.float32, variant=variant(part)
    )


def local_folder(part: Component) -> Path:
    """The folder with all of a network's weights, which upstream's loaders insist on."""
    paths = [part.files.path(name) for name in part.weights_files(everything=True)]
    return paths[0].parent


def variant(part: Component) -> str | None:
    stem = part.weights_files()[0].split(".")
    return stem[1].split("-")[0] if len(stem) > 2 else None


def original_tokenizer(source: Checkpoint, own: Files | None, scratch: Path) -> Any:
    """The source's tokenizer as transformers loads it, with any files that an adapter brings in place of the base's."""
    brings_vocabulary = own is not None and has_tokenizer(own)
    vocabulary = own if own and brings_vocabulary else source.tokenizer_files
    scratch.mkdir()
    for name in set(TOKENIZER_FILES) & set(vocabulary.names()):
        # transformers stumbles on a byte-order mark.
        (scratch / name).write_bytes(vocabulary.path(name).read_bytes().removeprefix(codecs.BOM_UTF8))
    for name in {"tokenizer_config.json", "special_tokens_map.json"} & set(vocabulary.names()):
        (scratch / name).write_bytes(json_bytes(tokenizer_settings(vocabulary, name).data))
    config = text_config(dict(source.components[0].config.data))
    tokenizer = transformers.AutoTokenizer.from_pretrained(scratch, config=config)
    if own is not None:
        tokenizer.chat_template = read_template(own) or read_template(source.tokenizer_files)
    return tokenizer


@contextmanager
def quietly() -> Iterator[None]:
    with warnings.catch_warnings(), torch.no_grad(), ExitStack() as stack:
        warnings.simplefilter("ignore")
        libraries: list[Any] = [transformers.utils.logging, diffusers.utils.logging]
        for library in libraries:
            stack.callback(library.set_verbosity, library.get_verbosity())
            library.set_verbosity(logging.ERROR)
            if library.is_progress_bar_enabled():
                stack.callback(library.enable_progress_bar)
                library.disable_progress_bar()
        yield
