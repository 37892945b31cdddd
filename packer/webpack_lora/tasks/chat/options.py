"""The chat task's options, for `build` and `run`."""

from typing import Annotated, TypedDict

from ...support.options import SWITCH, TEXT, Option
from ..prompt import PromptInputs
from ..tokens import LengthInput


class ChatOptions(TypedDict, total=False):
    system: Annotated[str | None, Option(TEXT, "A language model's system prompt.", "TEXT")]


class ChatInputs(PromptInputs, LengthInput, total=False):
    raw: Annotated[bool, Option(SWITCH, "Continue the prompt, with no chat template.", default=False)]
