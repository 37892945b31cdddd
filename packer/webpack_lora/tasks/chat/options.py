"""The chat task's options, for `build`, `run` and `train`."""

from typing import Annotated, TypedDict

from ...support.options import INTEGER, SWITCH, TEXT, Option
from ..prompt import PromptInputs
from ..tokens import LengthInput


class ChatOptions(TypedDict, total=False):
    system: Annotated[str | None, Option(TEXT, "A language model's system prompt.", "TEXT")]
    max_new_tokens: Annotated[
        int | None, Option(INTEGER, "The most tokens in a reply. Default: the model's own limit, or 256.", "N")
    ]


class ChatInputs(PromptInputs, LengthInput, total=False):
    raw: Annotated[bool, Option(SWITCH, "Continue the prompt, with no chat template.", default=False)]


class ChatTrainOptions(TypedDict, total=False):
    max_length: Annotated[int, Option(INTEGER, "Cut longer texts to this many tokens. Default: 1024.", "N")]
