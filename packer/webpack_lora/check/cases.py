"""What `verify` runs: a few small inputs, under each stack of adapters."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..formats.site import Site
from ..formats.update import Strength
from ..oracle.case import Case
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import LocalFiles
from ..support.units import parse_picture_size
from ..tasks.text_to_image.references import gradients, read_reference

_PROBES = {
    "chat": "What is the capital of France, and what is it known for?",
    "text-to-image": "a fox on a blue background",
}
_KEYS = {
    "chat": ("prompt", "raw", "max_new_tokens"),
    "text-to-image": ("prompt", "seed", "steps", "size", "guidance", "images"),
}
_PROBE_SIDE = 64
_PROBE_STEPS = 4
_PROBE_TOKENS = 12
_QUICK_PROBES: dict[str, dict[str, Any]] = {
    "chat": {"prompt": "The capital of France is", "raw": True, "max_new_tokens": 3},
    # Short enough to leave pads in klein's template.
    "text-to-image": {"prompt": "a fox", "steps": 2},
}
_QUICK_PROMPT_LENGTH = 16


def plan_cases(site: Site, file: Path | None, *, quick: bool = False) -> list[Case]:
    """The default stack comes first, because it is run as `load` leaves it."""
    usual = _QUICK_PROBES[site.pipeline] if quick else {"prompt": _PROBES[site.pipeline]}
    probes = _read_probes(file) if file else [Config(usual, "the probe")]
    stacks = [site.default_stack()]
    alone: list[dict[str, Strength]] = [{adapter.name: adapter.strength or 1.0} for adapter in site.adapters]
    stacks += [stack for stack in alone if stack not in stacks]
    # Unequal, so that a block given another's strength shows.
    stacks += [
        {each.name: [1 / (1 + block) for block in range(each.blocks)]} for each in site.adapters if each.blocks > 1
    ]
    cases = []
    for stack in stacks:
        name = (
            " + ".join(key if value == 1 else f"{key}:{_written(value)}" for key, value in stack.items())
            or "no adapter"
        )
        for number, probe in enumerate(probes, 1):
            probe.only_keys(_KEYS[site.pipeline])
            if site.pipeline == "chat":
                options = _chat_options(site, probe)
            else:
                options = _image_options(site, stack, probe, file.parent if file else Path())
            cases.append(Case(name if len(probes) == 1 else f"{name}, case {number}", stack, options))
    if site.pipeline == "chat" or not quick:
        return cases
    if not file and site.settings.integer("references", least=0):
        first = cases[0]
        cases.insert(
            1, Case(f"{first.label}, editing", first.stack, first.options | {"steps": 1, "images": [gradients()]})
        )
    length = min(_QUICK_PROMPT_LENGTH, site.settings.integer("prompt_length"))
    return [replace(case, probe={"promptLength": length}) for case in cases]


def _written(strength: Strength) -> str:
    return ",".join(f"{number:.3g}" for number in (strength if isinstance(strength, Sequence) else [strength]))


def _read_probes(file: Path) -> list[Config]:
    probes = Config.read(LocalFiles(file.parent), file.name).sections("cases")
    if not probes:
        raise InputError(f'{file} lists no cases.\nWrite them as {{"cases": [{{"prompt": "..."}}]}}.')
    return probes


def _chat_options(site: Site, probe: Config) -> dict[str, Any]:
    templated = Config.read(LocalFiles(site.tokenizer), "tokenizer_config.json").has("chat_template")
    prompt = probe.text("prompt")
    text = (
        {"prompt": prompt}
        if probe.flag("raw") or not templated
        else {"messages": [{"role": "user", "content": prompt}]}
    )
    return {**text, "maxNewTokens": probe.integer("max_new_tokens", _PROBE_TOKENS)}


def _image_options(site: Site, stack: dict[str, Strength], probe: Config, folder: Path) -> dict[str, Any]:
    settings = site.settings
    own_steps = [adapter.steps for adapter in site.adapters if adapter.steps and stack.get(adapter.name)]
    multiple = 2 ** site.open(site.base).manifest.section("model").section("vae").integer("levels")
    small = [min(settings.integer(side), max(1, _PROBE_SIDE // multiple) * multiple) for side in ("width", "height")]
    width, height = parse_picture_size(str(probe.data["size"])) if probe.has("size") else small
    if width % multiple or height % multiple or not width * height:
        probe.wrong("size", f"made of multiples of {multiple}")
    images = [read_reference(folder / name) for name in probe.texts("images")]
    if len(images) > (most := settings.integer("references", least=0)):
        probe.wrong("images", f"at most {most} files, the site's `references`")
    return {
        **({"images": images} if images else {}),
        "prompt": probe.text("prompt"),
        "seed": probe.integer("seed", 0, least=0, most=2**53 - 1),
        "steps": probe.integer("steps", min([*own_steps, settings.integer("steps")][0], _PROBE_STEPS), most=1000),
        "width": width,
        "height": height,
        "guidance": probe.number("guidance", settings.number("guidance")),
    }
