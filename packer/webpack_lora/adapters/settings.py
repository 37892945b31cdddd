"""What a trainer saved beside its tensors or in their header, put under PEFT's keys."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..formats.tensor import Tensor
from ..support.config import Config
from ..support.errors import InputError, a_few
from ..support.files import Files
from ..support.progress import log
from .containers.container import Container
from .containers.detect import read_container
from .dialects import GGUF, MLX, Dialect
from .locate import BLOCK_FILE, DIFFUSERS_WEIGHTS, PEFT_CONFIG, STANDARD_NAMES, TRAINING_CONFIG, last_checkpoint
from .modules import GgufLayout, Naming
from .peft_options import changes_the_base, checked_options

HEADER_KEY = "lora_adapter_metadata"
_TEXT_ENCODER = re.compile(r"\b(lora_)?te(xt_encoders?)?[12]?(\b|_)")


@dataclass(frozen=True)
class Settings:
    configs: dict[str, Config] = field(default_factory=dict)
    """By the component that they are for, "" being any."""
    block_file: Config | None = None
    base: str | None = None
    gguf: GgufLayout = field(default_factory=GgufLayout)

    def config_for(self, name: str) -> Config | None:
        """For a module's name with its prefix, which converters often change while they keep the header."""
        if not (component := next((each for each in self.configs if name.startswith(f"{each}.")), None)):
            in_text = _TEXT_ENCODER.search(name) is not None
            component = next((each for each in self.configs if each and each.startswith("text_") == in_text), "")
        return self.configs.get(component)


def read_settings(files: Files, file: str, container: Container, dialect: Dialect, naming: Naming) -> Settings:
    label, beside = files.label(file), files.names()
    if dialect is GGUF:
        return _gguf(container.metadata, label, naming.gguf_architectures)
    if HEADER_KEY in container.metadata:
        header = Config.parse(container.metadata[HEADER_KEY], f"the header of {label}")
        split: dict[str, dict[str, object]] = {}
        for key, value in header.data.items():
            component, _, name = key.rpartition(".")
            split.setdefault(component, {})[name] = value
        return Settings({component: checked_options(Config(data, header.label)) for component, data in split.items()})
    # A download lies among other people's files, so only a trainer that keeps its settings apart is given them.
    if dialect.scale == "in the file" and file not in STANDARD_NAMES:
        return Settings()
    if TRAINING_CONFIG in beside and dialect.name == "MobileTransformers":
        config = Config.read(files, TRAINING_CONFIG)
        _check_declared(config, container.tensors, label)
        return Settings({"": training_scales(config)})

    blocks = Config.read(files, BLOCK_FILE) if BLOCK_FILE in beside else None
    if PEFT_CONFIG not in beside:
        return Settings(block_file=blocks)
    config = Config.read(files, PEFT_CONFIG)
    if dialect is MLX:
        parameters = config.section("lora_parameters")
        scale = Config({"scale": parameters.number("scale")}, config.label)
        _warn_of_mlx_alpha(parameters, config.label)
        return Settings({"": scale}, base=config.text("model", "") or None)
    base, revision = config.text("base_model_name_or_path", ""), config.text("revision", "")
    return Settings(
        {"": checked_options(config)}, blocks, (f"{base}@{revision}" if revision else base) if base else None
    )


def checkpoint_settings(files: Files, file: str) -> list[Config]:
    """Those of the last checkpoint, unless that takes a download. SimpleTuner leaves them out of a run's final file."""
    folder = last_checkpoint(files) if file == DIFFUSERS_WEIGHTS else None
    if not folder or file not in folder.names() or folder.download_bytes(file):
        return []
    label = folder.label(file)
    try:
        metadata = read_container(folder.path(file), label).metadata
        settings = Config.parse(metadata.get(HEADER_KEY, "{}"), f"the header of {label}")
    except InputError:
        return []
    starts = {str(value) for key, value in settings.data.items() if key.endswith("init_lora_weights")}
    if moving := sorted(filter(changes_the_base, starts)):
        log.warning(
            "%s records init_lora_weights %s, which changes the base, and %s does not. "
            "If they are from one run, give the checkpoint.",
            *(label, moving[0], files.label(file)),
        )
    return [settings]


def _warn_of_mlx_alpha(parameters: Config, label: str) -> None:
    """Nothing in the file tells which version of mlx-lm wrote it."""
    if parameters.has("alpha") and (alpha := parameters.number("alpha")) != parameters.data.get("rank"):
        scale = parameters.number("scale")
        log.warning(
            "%s records alpha %g, which mlx-lm ignores, so the scale is %g. "
            "In spring 2024 it was scale * alpha / rank: for an adapter from then, give --alpha %g.",
            *(label, alpha, scale, scale * alpha),
        )


def _gguf(metadata: Mapping[str, str], label: str, architectures: Mapping[str, GgufLayout]) -> Settings:
    header = Config(dict(metadata), f"the header of {label}")
    header.require_unset("adapter.alora.invocation_tokens")
    if (architecture := header.text("general.architecture")) not in architectures:
        raise InputError(
            f"{label} is an adapter for {architecture[:100]!r}, whose layout in GGUF is not implemented.\n"
            "Give the PEFT folder that it was converted from."
        )
    alpha = header.number("adapter.lora.alpha", 0)
    repo = re.search(r"huggingface\.co/([\w.-]+/[\w.-]+)", header.text("general.base_model.0.repo_url", ""))
    config = Config({"lora_alpha": alpha} if alpha else {"scale": 1}, header.label)
    return Settings({"": config}, base=repo[1] if repo else None, gguf=architectures[architecture])


def training_scales(config: Config) -> Config:
    """From MobileTransformers' training_config.json."""
    mapping = config.section("peft_mapping")
    for module in mapping.data:
        if "shared_A" in mapping.section(module).data:
            raise InputError(
                f"{config.label}: {module} has a shared_A. That is MARS, not LoRA, and is not implemented."
            )
    return Config({"r": config.integer("rank"), "lora_alpha": config.number("alpha")}, config.label)


def declared_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    """The trained tensors of a training_config.json, once it is known to agree with itself."""
    specs = config.section("trainable_tensor_specs")
    shapes = {name: tuple(specs.section(name).integers("shape")) for name in specs.data}
    listed = config.data.get("requires_grad", list(shapes))
    if not isinstance(listed, list) or (shapes and sorted(map(str, listed)) != sorted(shapes)):
        config.wrong("requires_grad", "the names in trainable_tensor_specs")
    _check_count(config, sum(map(math.prod, shapes.values())), "its shapes add up to")
    return shapes


def _check_declared(config: Config, tensors: Mapping[str, Tensor], label: str) -> None:
    shapes = declared_shapes(config)
    remedy = "They are from different runs."
    if shapes and (odd := sorted(shapes.keys() ^ tensors.keys())):
        raise InputError(f"Only one of {config.label} and {label} has {a_few(odd)}.\n{remedy}")
    for name, shape in shapes.items():
        if tensors[name].shape != shape:
            raise InputError(
                f"{config.label} declares {name} as {list(shape)}, but {label} has {list(tensors[name].shape)}."
                f"\n{remedy}"
            )
    _check_count(config, sum(tensor.size for tensor in tensors.values()), f"{label} has")


def _check_count(config: Config, count: int, whose: str) -> None:
    declared = config.integer("trainable_parameter_count", count, least=0, most=2**50)
    if count and declared != count:
        raise InputError(f"{config.label} has a trainable_parameter_count of {declared:,}, but {whose} {count:,}.")
