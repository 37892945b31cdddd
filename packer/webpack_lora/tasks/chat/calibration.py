"""The chats that a language model is calibrated on. The built-in prompts are model-written."""

from pathlib import Path
from typing import Any

from ...support.config import Config
from ...support.errors import InputError, a_few
from ..records import read_records

_BUILT_IN = Path(__file__).with_name("calibration-prompts.txt")


def read_chats(path: Path | None) -> list[dict[str, Any]]:
    """Each has `messages`, or a `text` to take as it is."""
    return [_chat(record) for record in read_records(path or _BUILT_IN)]


def _chat(record: Config) -> dict[str, Any]:
    if turns := record.sections("messages"):
        messages = [(turn.text("role"), turn.text("content")) for turn in turns]
    elif record.has("prompt"):
        messages = [("user", record.text("prompt")), ("assistant", record.text("completion", ""))]
    elif record.has("instruction"):
        asked = f"{record.text('instruction')}\n\n{record.text('input', '')}".strip()
        messages = [("user", asked), ("assistant", record.text("output", ""))]
    elif text := record.text("text", "").strip():
        return {"text": text}
    else:
        raise InputError(
            f"{record.label} has no messages, prompt, instruction or text. It has: {a_few(list(record.data))}."
        )
    if not (said := [{"role": role, "content": content} for role, content in messages if content.strip()]):
        raise InputError(f"{record.label} has only empty texts.")
    return {"messages": said}
