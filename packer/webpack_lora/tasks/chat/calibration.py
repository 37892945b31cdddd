"""The chats that a language model is calibrated on. The built-in prompts are model-written."""

import json
import re
from pathlib import Path
from typing import Any

from ...support.config import Config
from ...support.errors import InputError, a_few
from ..records import read_records

_BUILT_IN = Path(__file__).with_name("calibration-prompts.txt")
_FIELDS = ("messages", "conversations", "prompt", "instruction", "text")
# ShareGPT's names, and Gemini's.
_RENAMED_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}
_MESSAGES_AS_JSON = re.compile(r'\s*\[\s*\{\s*"(role|content|from|value)"')


def read_chats(path: Path | None) -> list[dict[str, Any]]:
    """Each has `messages`, or a `text` to take as it is. A file that `train` reads is read here too."""
    return [_chat(record) for record in read_records(path or _BUILT_IN)]


def _chat(record: Config) -> dict[str, Any]:
    if not (known := [name for name in _FIELDS if name in record.data]):
        raise InputError(
            f"{record.label} has no messages, prompt, instruction or text. It has: {a_few(list(record.data))}."
        )
    # A table that mixes forms has blanks for those that a row does not use.
    form = next((name for name in known if record.data[name]), known[0])
    if form == "text" and (text := record.text("text", "").strip()):
        return {"text": text}
    if form == "instruction":
        asked = f"{_text(record, 'instruction')}\n\n{_text(record, 'input')}".strip()
        messages = [("user", asked), ("assistant", _text(record, "output"))]
    elif form == "prompt":
        messages = _turns(record, "prompt", "user") + _turns(record, "completion", "assistant")
    else:
        messages = _turns(record, form, None)
    if not any(content.strip() for _, content in messages):
        raise InputError(f"{record.label} has only empty texts.")
    messages.insert(0, ("system", _text(record, "system")))
    return {"messages": [{"role": role, "content": content} for role, content in messages if content.strip()]}


def _text(record: Config, name: str) -> str:
    """The answer to a sum is often saved as a number."""
    return str(record.data[name]) if type(record.data.get(name)) in (int, float) else record.text(name, "")


def _turns(record: Config, name: str, role_of_text: str | None) -> list[tuple[str, str]]:
    """The role and content of each message in a field. Given a role, the field may also be plain text."""
    value = record.data.get(name)
    if isinstance(value, str) and _MESSAGES_AS_JSON.match(value):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{record.label}: {name} is not valid JSON: {error}.") from error
    if role_of_text and not isinstance(value, list):
        return [(role_of_text, _text(record, name))]
    turns = []
    for turn in Config({name: value or []}, record.label).sections(name):
        role = turn.text("from" if turn.has("from") else "role").strip().lower()
        turns.append((_RENAMED_ROLES.get(role, role), turn.text("value" if turn.has("value") else "content", "")))
    return turns
