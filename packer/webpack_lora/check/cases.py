"""What `verify` runs: a few small inputs, under each stack of adapters."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config import Config
from ..errors import InputError
from ..files import LocalFiles
from ..site.site import Site
from ..units import parse_picture_size
from ..weights.update import Strength

_PROBES = {
    "chat": "What is the capital of France, and what is it known for?",
    "text-to-image": "a fox on a blue background",
}
_KEYS = {
    "chat": ("prompt", "raw", "max_new_tokens"),
    "text-to-image": ("prompt", "seed", "steps", "size", "guidance"),
}
_PROBE_SIDE = 64
_PROBE_STEPS = 4
_PROBE_TOKENS = 12


@dataclass(frozen=True)
class Case:
    label: str
    stack: dict[str, Strength]
    options: dict[str, Any]
    """For the runtime's `generate` or `stream`."""


def plan_cases(site: Site, file: Path | None) -> list[Case]:
    """The default stack comes first, because it is run as `load` leaves it."""
    probes = _read_probes(file) if file else [Config({"prompt": _PROBES[site.pipeline]}, "the probe")]
    stacks = [site.default_stack()]
    alone: list[dict[str, Strength]] = [{adapter.name: adapter.strength or 1.0} for adapter in site.adapters]
    stacks += [stack for stack in alone if stack not in stacks]
    # Unequal, so that a block given another's strength shows.
    stacks += [
        {each.name: [1 / (1 + block) for block in range(each.blocks)]} for each in site.adapters if each.blocks > 1
    ]
    options = _chat_options if site.pipeline == "chat" else _image_options
    cases = []
    for stack in stacks:
        name = (
            " + ".join(key if value == 1 else f"{key}:{_written(value)}" for key, value in stack.items())
            or "no adapter"
        )
        for number, probe in enumerate(probes, 1):
            probe.only_keys(_KEYS[site.pipeline])
            cases.append(
                Case(name if len(probes) == 1 else f"{name}, case {number}", stack, options(site, stack, probe))
            )
    return cases


def _written(strength: Strength) -> str:
    return ",".join(f"{number:.3g}" for number in (strength if isinstance(strength, Sequence) else [strength]))


def _read_probes(file: Path) -> list[Config]:
    probes = Config.read(LocalFiles(file.parent), file.name).sections("cases")
    if not probes:
        raise InputError(f'{file} lists no cases.\nWrite them as {{"cases": [{{"prompt": "..."}}]}}.')
    return probes


def _chat_options(site: Site, stack: dict[str, Strength], probe: Config) -> dict[str, Any]:
    templated = Config.read(LocalFiles(site.tokenizer), "tokenizer_config.json").has("chat_template")
    prompt = probe.text("prompt")
    text = (
        {"prompt": prompt}
        if probe.flag("raw") or not templated
        else {"messages": [{"role": "user", "content": prompt}]}
    )
    return {**text, "maxNewTokens": probe.integer("max_new_tokens", _PROBE_TOKENS)}


def _image_options(site: Site, stack: dict[str, Strength], probe: Config) -> dict[str, Any]:
    settings = site.settings
    own_steps = [adapter.steps for adapter in site.adapters if adapter.steps and stack.get(adapter.name)]
    multiple = 2 ** site.open(site.base).manifest.section("model").section("vae").integer("levels")
    small = [min(settings.integer(side), max(1, _PROBE_SIDE // multiple) * multiple) for side in ("width", "height")]
    width, height = parse_picture_size(str(probe.data["size"])) if probe.has("size") else small
    if width % multiple or height % multiple or not width * height:
        probe.wrong("size", f"made of multiples of {multiple}")
    return {
        "prompt": probe.text("prompt"),
        "seed": probe.integer("seed", 0, least=0, most=2**53 - 1),
        "steps": probe.integer("steps", min([*own_steps, settings.integer("steps")][0], _PROBE_STEPS), most=1000),
        "width": width,
        "height": height,
        "guidance": probe.number("guidance", settings.number("guidance")),
    }
