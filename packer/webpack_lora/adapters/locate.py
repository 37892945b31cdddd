"""Finds the weights file in what a user pointed at."""

import re
from pathlib import Path

from ..support.config import Config
from ..support.errors import InputError, a_few
from ..support.files import Files, LocalFiles
from ..support.progress import log

PEFT_CONFIG = "adapter_config.json"
TRAINING_CONFIG = "training_config.json"
BLOCK_FILE = "mega_lora_blocks.json"
PEFT_WEIGHTS = "adapter_model.safetensors"
DIFFUSERS_WEIGHTS = "pytorch_lora_weights.safetensors"
# In order of preference.
STANDARD_NAMES = (
    PEFT_WEIGHTS,
    "adapter_model.bin",
    DIFFUSERS_WEIGHTS,
    "pytorch_lora_weights.bin",
    "adapters.safetensors",
    "checkpoint",
)
_SWIFT_TOWERS = "vit.safetensors"
# LLaMA-Factory's plain form of a PiSSA, and the copy whose config hides that it is one.
_PISSA_CONVERTED, _PISSA_BACKUP = "pissa_converted", "pissa_backup"
_WEIGHTS = re.compile(r".+\.(safetensors|bin|pt|pth|ckpt|gguf)", re.IGNORECASE)
_TRAINING_STATE = re.compile(
    r"(optimizer|scheduler|scaler|rng_state|recipe_state|training_args|random_states|sampler)[\d_]*\.\w+"
)
_STEP_NUMBER = re.compile(r"[-_](step|epoch)?\d+(?=\.\w+$)")
_FINAL_FOLDER = re.compile(r"(.*[-_])?(final|last)([-_].*)?|adapter(_model)?", re.IGNORECASE)
# A site, a pack or a record may have been written inside a training run's folder.
_OUR_OUTPUT = re.compile(r"shard_\d+\.[0-9a-f]{12}\.bin|expected\.safetensors")
_CHECKPOINT_FOLDER = re.compile(r"checkpoint-\d+")
_PROCESSOR_FILES = {"preprocessor_config.json", "processor_config.json"}
_DEEPEST_FOLDER = 2
_MAX_FOLDERS = 500


def locate_weights(files: Files, chosen: str | None) -> tuple[list[Files], str]:
    """The folder that holds the adapter and those that lead to it, nearest first, and its file there.

    A description or a card stands for its folder.
    """
    folders, file = _locate(files, chosen)
    if file == PEFT_WEIGHTS and _has_converted_pissa(folders[0]):
        log.info("Using %s, which is the plain form of this PiSSA.", folders[0].label(_PISSA_CONVERTED))
        return [folders[0].sub(_PISSA_CONVERTED), *folders], file
    return folders, file


def _has_converted_pissa(files: Files) -> bool:
    """Only for one that cannot be read as it is, since the copy may be left from an earlier run."""
    if _PISSA_CONVERTED not in files.folders() or PEFT_WEIGHTS not in files.sub(_PISSA_CONVERTED).names():
        return False
    return str(Config.read_if_there(files, PEFT_CONFIG).data.get("init_lora_weights")).startswith("pissa_niter")


def _locate(files: Files, chosen: str | None) -> tuple[list[Files], str]:
    if chosen and not chosen.lower().endswith((".json", ".md")):
        return [files], chosen
    here = _candidates(files)
    if len(here) > 1:
        raise InputError(f"{files.label()} holds several weights files: {a_few(here, 12)}.\nName one of them.")
    if here:
        if others := passed_over(files, here[0]):
            log.info("Using %s, and not %s.", files.label(here[0]), a_few(others))
        return [files], here[0]

    inside = _below(files)
    final = [path for path in inside if any(map(_FINAL_FOLDER.fullmatch, path.split("/")[:-1]))]
    if len(choices := final if len(final) == 1 else inside) > 1:
        raise InputError(
            f"{files.label()} holds no final adapter, but these: {a_few(sorted(choices, key=_natural)[::-1], 12)}.\n"
            "Name one of them."
        )
    if not choices:
        raise InputError(
            f"{files.label()} holds no adapter.\n"
            "Expected a .safetensors, .bin, .pt or .gguf file, or an ONNX Runtime checkpoint."
        )
    *names, file = choices[0].split("/")
    folders = [files]
    for name in names:
        folders.insert(0, folders[0].sub(name))
    log.info("Using %s.", folders[0].label(file))
    return folders, file


def training_folders_above(files: Files) -> list[Files]:
    """Up to the `checkpoint-N` that this is or lies in, and then the run's own folder if a processor is saved there."""
    above = [files.root.resolve(), *files.root.resolve().parents] if isinstance(files, LocalFiles) else []
    for depth, folder in enumerate(above[:_DEEPEST_FOLDER]):
        if _CHECKPOINT_FOLDER.fullmatch(folder.name):
            run = LocalFiles(folder.parent)
            # The checkpoint may have been copied among other things, so its name alone is not enough.
            return [*map(LocalFiles, above[1 : depth + 1]), *([run] if _PROCESSOR_FILES & set(run.names()) else [])]
    return []


def last_checkpoint(files: Files) -> Files | None:
    names = list(filter(_CHECKPOINT_FOLDER.fullmatch, files.folders()))
    return files.sub(max(names, key=_natural)) if names else None


def warn_of_incomplete_folder(files: Files, file: str) -> None:
    if Path(files.label()).name == _PISSA_BACKUP:
        log.warning(
            "%s is LLaMA-Factory's copy of a PiSSA, which suits only the base that it changed. Give %s beside it.",
            *(files.label(), _PISSA_CONVERTED),
        )
    if file == PEFT_WEIGHTS and _SWIFT_TOWERS in files.names():
        log.warning(
            "%s is not read. ms-swift saves there the audio or vision tower that it trained in full. A chat does not "
            "use that. For speech, merge with `swift export --merge_lora true`, and give the result as --base.",
            files.label(_SWIFT_TOWERS),
        )


def is_weights_file(name: str) -> bool:
    return _WEIGHTS.fullmatch(name) is not None


def has_weights(files: Files) -> bool:
    return bool(_candidates(files))


def _candidates(files: Files) -> list[str]:
    names = files.names()
    if standard := [name for name in STANDARD_NAMES if name in names]:
        return standard[:1]
    return _other_weights(names)


def passed_over(files: Files, file: str) -> list[str]:
    """Returns the files beside one with a standard name that could be adapters too."""
    # The same stem marks a copy in another format.
    names = [name for name in files.names() if Path(name).stem != Path(file).stem]
    return _other_weights(names) if file in STANDARD_NAMES else []


def _other_weights(names: list[str]) -> list[str]:
    weights = [
        name
        for name in filter(is_weights_file, names)
        if not (_TRAINING_STATE.fullmatch(name) or _OUR_OUTPUT.fullmatch(name))
    ]
    # kohya and ai-toolkit number each checkpoint, and leave the final one's name plain.
    return sorted((name for name in weights if _STEP_NUMBER.sub("", name) not in set(weights) - {name}), key=_natural)


def _below(files: Files) -> list[str]:
    found: list[str] = []
    level = [("", files)]
    for _ in range(_DEEPEST_FOLDER):
        level = [(f"{path}{name}/", folder.sub(name)) for path, folder in level for name in folder.folders()]
        held = [(path, folder, _candidates(folder)) for path, folder in level[:_MAX_FOLDERS]]
        found += [path + name for path, _, names in held for name in names]
        level = [(path, folder) for path, folder, names in held if not names]
    return found


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)
