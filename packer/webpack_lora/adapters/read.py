"""Reads an adapter. Every tensor is used, or refused by name."""

from collections import defaultdict

from ..config import Config
from ..errors import InputError, a_few
from ..files import Files
from ..weights.tensor import Tensor
from .adapter import Adapter, Layer, Pair
from .containers.container import Container
from .containers.detect import read_container
from .containers.dtypes import require_float
from .locate import PEFT_CONFIG
from .names import parse_key
from .scales import Scales


def read_adapter(files: Files, file: str, *, alpha: float | None = None) -> Adapter:
    label = files.label(file)
    container = read_container(files.path(file), label)
    keys = {name: parse_key(name) for name in container.tensors}
    if unknown := [name for name, key in keys.items() if key is None]:
        raise InputError(f"{label} holds tensors that are not LoRA factors: {a_few(unknown)}.")
    if not keys:
        raise InputError(f"{label} holds no tensors.")
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, key in keys.items():
        assert key
        parts[key.layer][key.role] = require_float(container.tensors[name])
        dialect = key.dialect
    config = read_lora_config(files, container, dialect)
    scales = Scales(config, alpha)
    layers = {}
    for layer, roles in parts.items():
        if len(roles) != 2:
            raise InputError(f"{label}: {layer} has only half of its pair.")
        layers[layer] = Layer(Pair(roles["down"], roles["up"], scales.of(layer, roles["down"].shape[0])))
    base = config.text("base_model_name_or_path", "") if config else None
    return Adapter(label, dialect, layers, scales.origin, base or None, config, dialect)


def read_lora_config(files: Files, container: Container, dialect: str) -> Config | None:
    if "lora_adapter_metadata" in container.metadata:
        config = Config.parse(container.metadata["lora_adapter_metadata"], "the file's lora_adapter_metadata")
        return Config({key.removeprefix("transformer."): value for key, value in config.data.items()}, config.label)
    if dialect == "PEFT" and PEFT_CONFIG in files.names():
        return Config.read(files, PEFT_CONFIG)
    return None
