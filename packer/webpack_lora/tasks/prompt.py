"""The inputs of `run` for any task that starts from a text."""

from typing import Annotated, TypedDict

from ..support.errors import InputError
from ..support.options import INTEGER, TEXT, Option


class PromptInputs(TypedDict, total=False):
    prompt: Annotated[str, Option(TEXT, "What to paint, or what to answer.", "TEXT")]
    seed: Annotated[int, Option(INTEGER, "The noise of this seed in diffusers. Default: 0.", "N")]


def required_prompt(inputs: PromptInputs) -> str:
    if "prompt" not in inputs:
        raise InputError("This site needs a prompt.\nGive one with --prompt.")
    return str(TEXT.normalise(inputs["prompt"], "--prompt"))
