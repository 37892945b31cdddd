"""The chat task's options, for `build`, `run` and `verify`."""

from typing import Annotated, TypedDict

from ...support.options import INTEGER, NUMBER, SWITCH, TEXT, Option
from ..prompt import PromptInputs


class ChatOptions(TypedDict, total=False):
    system: Annotated[str | None, Option(TEXT, "A language model's system prompt.", "TEXT")]


class ChatInputs(PromptInputs, total=False):
    max_new_tokens: Annotated[int, Option(INTEGER, "The longest reply. Default: 256.", "N")]
    raw: Annotated[bool, Option(SWITCH, "Continue the prompt, with no chat template.", default=False)]


class ChatLimits(TypedDict, total=False):
    max_kl: Annotated[float | None, Option(NUMBER, "Fail above this against the originals.", "X")]
