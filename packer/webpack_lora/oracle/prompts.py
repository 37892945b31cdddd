"""A prompt's tokens, from upstream's tokenizer."""

from typing import Any

from ..support.errors import InputError


def prompt_tokens(tokenizer: Any, options: dict[str, Any], system: str | None) -> list[int]:
    """`options` has the runtime's `prompt` or its `messages`."""
    if "prompt" in options:
        return list(tokenizer(options["prompt"])["input_ids"])
    messages = options["messages"]
    if system is not None and messages[0]["role"] != "system":
        messages = [{"role": "system", "content": system}, *messages]
    try:
        return list(tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False))
    except Exception as error:
        # A template is a program, and can raise anything.
        raise InputError(f"transformers cannot render the chat template for this prompt: {error}") from error
