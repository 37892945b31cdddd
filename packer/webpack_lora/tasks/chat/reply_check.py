"""Lets the browser choose, end and decode a reply by itself. In a trace it follows the oracle's tokens."""

from ...formats.site import Site
from ...oracle.case import Case
from ...oracle.trace import Trace, token_difference
from ...support.config import Config
from ...support.files import LocalFiles
from ..harness import Harness
from ..task import Finding
from ..tokens import parts_at_a_tie
from .replies import reply

_SUBJECT = "reply"


def check_reply(site: Site, harness: Harness, case: Case, browser: Trace, oracle: Trace) -> Finding:
    own = reply(harness, case.options)
    if (tokens := own["token_ids"]) != oracle.reply and not parts_at_a_tie(tokens, browser, oracle):
        return Finding(
            _SUBJECT, "failed", f"The browser chooses other tokens: {token_difference(tokens, oracle.reply)}."
        )
    # Sampling has its own kernel, and with one candidate it must agree. One token of prompt costs the least.
    brief = {"prompt": "a", "maxNewTokens": 1}
    if reply(harness, brief | {"temperature": 1, "topK": 1}) != reply(harness, brief):
        return Finding(_SUBJECT, "failed", "The browser samples other tokens than the likeliest, with a top-k of 1.")
    why = "The record has no text" if oracle.text is None else "The replies part at a tie"
    comparable = own["token_ids"] == oracle.reply and oracle.text is not None
    if comparable and _part_at_a_broken_character(site, own["text"], oracle.text or ""):
        why, comparable = "The reply has a broken character", False
    if comparable and own["text"] != oracle.text:
        return Finding(_SUBJECT, "failed", f"The browser decodes {own['text']!r}, and transformers {oracle.text!r}.")
    for stop in site.stop_tokens(case.stack)[-1:]:
        forcing = {"options": {"prompt": "a", "maxNewTokens": 2}, "probe": {"forced": [stop, stop]}}
        if harness.call("reply", forcing) != {"text": "", "tokens": [stop]}:
            return Finding(_SUBJECT, "failed", f"The browser does not stop at token {stop}.")
    if not comparable:
        return Finding(
            _SUBJECT, "unchecked", f"The browser's choices are right. {why}, so its decoding is not compared."
        )
    return Finding(_SUBJECT, "passed", f"The browser chooses and decodes transformers' {len(oracle.reply)} tokens.")


def _part_at_a_broken_character(site: Site, ours: str, theirs: str) -> bool:
    """Where a run of byte tokens is not all UTF-8, transformers drops the whole run. A stream has shown some of it."""
    before, broken, _ = theirs.partition("\ufffd")
    if ours == theirs or not broken or not ours.startswith(before):
        return False
    return Config.read(LocalFiles(site.tokenizer), "tokenizer.json").section("model").flag("byte_fallback")
