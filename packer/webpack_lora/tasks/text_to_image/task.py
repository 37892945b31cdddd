"""The text-to-image task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from PIL import Image

from ...adapters.trained_settings import trained_prompt_length, warn_of_other_settings
from ...bases.base import Base
from ...bases.tokenizer import Tokenizer
from ...families.family import ImageFamily
from ...families.opening import base_of_site
from ...families.registry import family_of
from ...formats.on_demand import ENCODER
from ...formats.site import Site
from ...formats.tensor import Floats
from ...formats.update import Strength
from ...oracle.case import Case
from ...oracle.trace import DECODED, PICTURE, Expected, Trace
from ...support.config import Config
from ...support.errors import InputError
from ...support.progress import Progress, ignore_progress, log
from ...support.units import parse_picture_size
from ..harness import Harness, Tracer, without_none
from ..prompt import required_prompt
from ..task import ExampleFile, PackingLoss, PageJob, RoundingCost, RunContext, RunResult, Sample, SiteParts, Task
from .calibration import read_prompts
from .limits import LONGEST_PROMPT, LONGEST_SIDE, MAX_STEPS, REFERENCE_MAX_ELONGATION, REFERENCE_SHORTEST_SIDE
from .options import ImageInputs, ImageLimits, ImageOptions
from .references import gradients, read_reference
from .samples import sample_files
from .saving import link_of, picture_path, save_picture
from .training import TRAINING

_PROBE_SIDE = 64
_PROBE_STEPS = 4
_QUICK_PROMPT_LENGTH = 16
_MAX_ROUNDING_DECIBELS = 1
_DIFFERENCE_GAIN = 16


class TextToImage(Task):
    name = "text-to-image"
    template = "picture"
    training = TRAINING
    build_options, run_inputs, loss_limits = ImageOptions, ImageInputs, ImageLimits
    probe = MappingProxyType({"prompt": "a fox on a blue background"})
    # It is short enough to leave pads after the chat template.
    quick_probe = MappingProxyType({"prompt": "a fox", "steps": 2})
    final_output = DECODED
    byte_outputs = (PICTURE,)

    def settings(self, parts: SiteParts) -> dict[str, Any]:
        options: ImageOptions = parts.options
        family = _family(parts.base)
        family.check_tokenizer(parts.tokenizer, f"The tokenizer of {parts.base.source.label}")
        settings = parts.base.defaults | {
            key: value for key, value in options.items() if key in ("guidance", "references")
        }
        if settings["references"]:
            _require_editing(parts.base, "Leave `references` out of webpack-lora.toml.")
        longest = min(LONGEST_PROMPT, family.longest_prompt(parts.base.architecture.model) or LONGEST_PROMPT)
        if (length := options.get("prompt_length")) is None:
            length = min(trained_prompt_length(parts.adapters, parts.base.defaults["prompt_length"]), longest)
        settings["prompt_length"] = _within("--prompt-length", length, longest)
        warn_of_other_settings(parts.adapters, settings)
        if (size := options.get("size")) is not None:
            settings["width"], settings["height"] = sides = parse_picture_size(size)
            multiple = _side_multiple(parts.base)
            if any(_within("Each side of --size", side, LONGEST_SIDE) % multiple for side in sides):
                raise InputError(f"Each side of --size must be a multiple of {multiple}, unlike {size}.")
        if (steps := options.get("steps")) is not None:
            settings["steps"] = _within("steps", steps, MAX_STEPS)
        for own in parts.adapter_options:
            if "steps" in own:
                _within("--steps", own["steps"], MAX_STEPS)
        return settings

    def unused_parts(self, base: Base, settings: Mapping[str, Any], *, trains: bool) -> list[str]:
        if not (settings["references"] or trains):
            return [ENCODER]
        if ENCODER in base.left_out:
            raise InputError(
                f"{base.source.label} was written without the VAE's encoder, which editing and training need.\n"
                "Give the original model, or a base from `webpack-lora pack`. Or set `references = 0` in "
                "webpack-lora.toml, and give `--config webpack-lora.toml --no-train`."
            )
        return []

    def calibration_examples(self, base: Base, path: Path | None) -> list[str]:
        return read_prompts(path)

    def calibration_settings(self, base: Base, settings: Mapping[str, Any]) -> dict[str, Any]:
        kept = {key: settings[key] for key in ("prompt_length", "text_layers", "steps", "width", "height")}
        return kept | {"guided": settings["guidance"] > _family(base).no_guidance}

    def page_facts(self, base: Base, tokenizer: Tokenizer) -> dict[str, Any]:
        return {
            "longest_side": LONGEST_SIDE,
            "max_steps": MAX_STEPS,
            "shortest_reference": REFERENCE_SHORTEST_SIDE,
            "max_elongation": REFERENCE_MAX_ELONGATION,
            "side_multiple": _side_multiple(base),
            "guided": _family(base).takes_guidance(base.architecture.model),
            "no_guidance": _family(base).no_guidance,
        }

    def examples(self, parts: SiteParts) -> list[ExampleFile]:
        return sample_files(parts)

    def link_image(self, examples: Sequence[ExampleFile]) -> str | None:
        return examples[0].file if examples else None

    def run(self, inputs: ImageInputs, context: RunContext) -> RunResult:
        options = {"prompt": required_prompt(inputs), **{key: inputs.get(key) for key in ("seed", "steps", "guidance")}}
        options["negativePrompt"] = inputs.get("negative_prompt")
        if size := inputs.get("size"):
            options["width"], options["height"] = parse_picture_size(size)
        if inputs.get("image"):
            _require_editing(base_of_site(context.site), "Leave out --image.")
        options["images"] = [read_reference(file) for file in inputs.get("image", ())]
        path = picture_path(inputs.get("out"), inputs.get("image", ()))
        with context.open_site() as harness:
            picture = paint(harness, options, context.progress)
        (width, height), site = picture.size, context.site
        usual = {"seed": 0, "steps": _default_steps(site, context.stack), "guidance": site.settings.number("guidance")}
        settings = {
            key: inputs.get(key, value) for key, value in (usual | {"prompt": "", "negative_prompt": ""}).items()
        }
        settings |= {"width": width, "height": height} | ({"edited": 1} if options["images"] else {})
        save_picture(picture, path, link_of(site, context.stack, settings))
        return RunResult({"out": str(path), "width": width, "height": height}, f"Wrote {path} ({width} x {height}).")

    def case_options(self, site: Site, stack: Mapping[str, Strength], case: Config, folder: Path) -> dict[str, Any]:
        case.refuse_unknown_keys(("prompt", "negative_prompt", "seed", "steps", "size", "guidance", "images"))
        settings, multiple = site.settings, _side_multiple(base_of_site(site))
        small = [
            min(settings.integer(side), max(1, _PROBE_SIDE // multiple) * multiple) for side in ("width", "height")
        ]
        width, height = parse_picture_size(str(case.data["size"])) if case.has("size") else small
        if width % multiple or height % multiple or not width * height:
            case.wrong("size", f"made of multiples of {multiple}")
        if case.texts("images"):
            _require_editing(base_of_site(site), f"Leave `images` out of {case.label}.")
        images = [read_reference(folder / name) for name in case.texts("images")]
        if len(images) > (most := settings.integer("references", least=0)):
            case.wrong("images", f"at most {most} files, the site's `references`")
        default_steps = min(_default_steps(site, stack), _PROBE_STEPS)
        return {
            **({"images": images} if images else {}),
            **({"negativePrompt": case.text("negative_prompt")} if case.has("negative_prompt") else {}),
            "prompt": case.text("prompt"),
            "seed": case.integer("seed", 0, least=0, most=2**53 - 1),
            "steps": case.integer("steps", default_steps, most=MAX_STEPS),
            "width": width,
            "height": height,
            "guidance": case.number("guidance", settings.number("guidance")),
        }

    def quickened(self, site: Site, cases: list[Case], *, users_own: bool) -> list[Case]:
        first, *others = cases
        if not users_own and site.settings.integer("references", least=0):
            editing = Case(
                f"{first.label}, editing", first.stack, first.options | {"steps": 1, "images": [gradients()]}
            )
            others.insert(0, editing)
        length = min(_QUICK_PROMPT_LENGTH, site.settings.integer("prompt_length"))
        return [replace(case, probe={"promptLength": length}) for case in (first, *others)]

    def trace(self, tracer: Tracer, case: Case, forced: Sequence[int]) -> Trace:
        trace, lines = tracer.trace, case.options["height"]

        def receive(query: dict[str, str], body: bytes) -> None:
            if query["kind"] == "picture":
                picture = _picture(query, body)
                trace.add(PICTURE, np.asarray(picture, np.float32).reshape(picture.height, -1))

        tracer.call("paint", case.options, receive)
        trace.outputs[DECODED] = [values.reshape(lines, -1) for values in trace.outputs.get(DECODED, [])]
        return trace

    def page_job(self, site: Site, harness: Harness) -> PageJob:
        side = 2 * _side_multiple(base_of_site(site))
        options = {"prompt": "a fox", "seed": 1, "steps": 1, "width": side, "height": side}
        return PageJob(options, "shownPicture", list(paint(harness, options).convert("RGBA").tobytes()))

    def packing_loss(self, browser: Trace, original: Trace, limits: ImageLimits) -> PackingLoss:
        squared_error = np.mean((_brightness(browser) - _brightness(original)) ** 2, dtype=np.float64)
        psnr, least = -10 * math.log10(max(float(squared_error), 1e-15)), limits.get("min_psnr")
        broken = None if least is None or psnr >= least else f"--min-psnr is {least:g}."
        return PackingLoss(f"PSNR {psnr:.1f} dB.", {"psnr": psnr}, broken, f"a PSNR of {psnr:.1f} dB", -psnr)

    def rounding_cost(self, narrow: PackingLoss, float32: PackingLoss) -> RoundingCost:
        psnr, exact = narrow.figures["psnr"], float32.figures["psnr"]
        message = f"PSNR {psnr:.1f} dB, and {exact:.1f} in float32. Rounding may cost {_MAX_ROUNDING_DECIBELS} dB."
        figures = {"psnr": psnr, "float32_psnr": exact}
        return RoundingCost(message, figures, not exact - psnr <= _MAX_ROUNDING_DECIBELS)

    def sample(self, case: Case, browser: Trace, expected: Expected) -> Sample:
        ours, theirs = browser.outputs[PICTURE][0], expected.packed.outputs[PICTURE][0]
        pictures = {"Browser": ours, "Reference, same weights": theirs}
        pictures[f"Difference \u00d7 {_DIFFERENCE_GAIN}"] = _DIFFERENCE_GAIN * np.abs(ours - theirs)
        if expected.original:
            pictures["Reference, original weights"] = original = (_brightness(expected.original) * 255).round()
            pictures[f"Packing loss \u00d7 {_DIFFERENCE_GAIN}"] = _DIFFERENCE_GAIN * np.abs(ours - original)
        return Sample(case.options["prompt"], pictures=pictures)


def paint(harness: Harness, options: Mapping[str, object], progress: Progress = ignore_progress) -> Image.Image:
    pictures = []

    def receive(query: dict[str, str], body: bytes) -> None:
        if query["kind"] == "step":
            progress("Painting", int(query["step"]), int(query["steps"]))
        elif query["kind"] == "warning":
            log.warning("%s", body.decode())
        else:
            pictures.append(_picture(query, body))

    harness.call("paint", {"options": without_none(options)}, receive)
    return pictures[0]


def _default_steps(site: Site, stack: Mapping[str, Strength]) -> int:
    own = (adapter.steps for adapter in site.adapters if adapter.steps and stack.get(adapter.name))
    return next(own, site.settings.integer("steps"))


def _picture(query: Mapping[str, str], rgba: bytes) -> Image.Image:
    return Image.frombytes("RGBA", (int(query["width"]), int(query["height"])), rgba).convert("RGB")


def _brightness(trace: Trace) -> Floats:
    """The decoder's output, from 0 to 1."""
    values: Floats = np.clip(trace.outputs[DECODED][0] / 2 + 0.5, 0, 1)
    return values


def _family(base: Base) -> ImageFamily:
    family = family_of(base.architecture)
    assert isinstance(family, ImageFamily)
    return family


def _require_editing(base: Base, remedy: str) -> None:
    if not (family := _family(base)).edits:
        raise InputError(f"{family.labels[0]} cannot edit pictures, so it takes no reference images.\n{remedy}")


def _side_multiple(base: Base) -> int:
    return _family(base).side_multiple(base.architecture.model)


def _within(name: str, value: int, most: int) -> int:
    if not 1 <= value <= most:
        raise InputError(f"{name} must be from 1 to {most}, not {value}.")
    return value
