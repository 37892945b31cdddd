"""Checks the browser's chat template and tokenizer against transformers', on several turns and roles."""

import time
from typing import Any

from ...families.opening import base_of_site
from ...formats.site import Site
from ...oracle.prompts import prompt_tokens
from ...oracle.trace import token_difference
from ...support.errors import InputError
from ..harness import Harness
from ..task import Finding
from .replies import template_of
from .template_constructs import unsupported_constructs

_SUBJECT = "prompts"
# White space at the ends, and a model's thinking, are what templates most often treat specially.
_SYSTEM, _ASKED = ("system", " Be brief.\n"), ("user", "\n Hi, Z\u00fcrich \u6771\u4eac \U0001f98a. ")
_THOUGHT, _ANSWERED = ("assistant", "<think>\nHm.\n</think>\n\n  It's 42.\n"), ("assistant", " Yes. ")
_CONVERSATIONS = (
    [_ASKED],
    [_SYSTEM, _ASKED],
    [_ASKED, _THOUGHT, ("user", "Why?")],
    [_SYSTEM, ("user", "One"), _ANSWERED, ("user", "Two"), _THOUGHT, ("user", "")],
    [("user", "One"), _ANSWERED, ("tool", "7")],
)
_TEXTS = (
    "  two  spaces,\ttabs\r\nI'LL 1234567 3.14 ",
    "Zu\u0308rich \u6771\u4eac \U0001f98a \u0645\u0631\u062d\u0628\u0627",
)


def expect_prompts(site: Site, tokenizer: Any) -> list[dict[str, Any]]:
    """Each input with its tokens, which are None where the template refuses it."""
    inputs: list[dict[str, Any]] = [{"prompt": text} for text in _TEXTS]
    if tokenizer.chat_template:
        inputs += [{"messages": [{"role": role, "content": text} for role, text in turns]} for turns in _CONVERSATIONS]
    context, expected = base_of_site(site).architecture.context_length, []
    dated = "strftime_now" in (tokenizer.chat_template or "")
    for options in inputs:
        try:
            tokens: list[int] | None = prompt_tokens(tokenizer, options, site.settings.data["system"])
        except InputError:
            tokens = None
        if tokens is None or (tokens and len(tokens) < (context or 0)):
            expected.append(
                {"options": options, "tokens": tokens, "day": _today() if dated and "messages" in options else None}
            )
    return expected


def check_prompts(site: Site, harness: Harness, expected: list[dict[str, Any]] | None) -> Finding:
    if expected is None:
        return Finding(_SUBJECT, "unchecked", "The record is from before this check. Make it again with --record.")
    # A template that prints the date gives other tokens on each day.
    current = [each for each in expected if each["day"] in (None, _today())]
    for each in current:
        found = harness.call("promptTokens", each["options"])
        if (ours := found.get("tokens")) == (theirs := each["tokens"]):
            continue
        roles = [message["role"] for message in each["options"].get("messages", ())]
        what = f"the turns {', '.join(roles)}" if roles else repr(each["options"]["prompt"])
        if ours is None:
            how = f"the browser fails: {found['error'].rstrip('.')}"
        else:
            how = "only transformers refuses them" if theirs is None else token_difference(ours, theirs)
        suspects = unsupported_constructs(template_of(site)) if roles else []
        blame = f" The template uses {', '.join(suspects)}, which the browser lacks." if suspects else ""
        if not site.assets:
            blame += " The site has the first release's runtime, so build it again."
        return Finding(_SUBJECT, "failed", f"For {what}, {how}.{blame}")
    if len(current) < len(expected):
        return Finding(_SUBJECT, "unchecked", "The template prints the date, and the record is from another day.")
    return Finding(_SUBJECT, "passed", f"{len(expected)} texts and conversations give transformers' tokens.")


def _today() -> str:
    return time.strftime("%Y-%m-%d")
