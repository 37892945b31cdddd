"""The chat task."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ...bases.base import Base
from ...bases.checkpoint import saved_stop_tokens
from ...bases.tokenizer import Tokenizer
from ...formats.site import Site
from ...formats.update import Strength
from ...oracle.case import Case
from ...oracle.trace import LOGITS, Expected, Trace
from ...support.config import Config
from ...support.errors import InputError
from ...support.files import LocalFiles
from ...support.progress import log
from ..divergence import divergence
from ..harness import Harness, Tracer, without_none
from ..prompt import required_prompt
from ..task import PackingLoss, RunContext, RunResult, Sample, SiteParts, Task
from .options import ChatInputs, ChatLimits, ChatOptions

_PROBE_TOKENS = 12


class Chat(Task):
    name = "chat"
    template = "chat"
    build_options, run_inputs, loss_limits = ChatOptions, ChatInputs, ChatLimits
    streams_text = True
    probe = MappingProxyType({"prompt": "What is the capital of France, and what is it known for?"})
    quick_probe = MappingProxyType({"prompt": "The capital of France is", "raw": True, "max_new_tokens": 3})
    final_output = LOGITS

    def settings(self, parts: SiteParts) -> dict[str, Any]:
        return {**parts.base.defaults, "system": _system_prompt(parts), "stop_tokens": _stop_tokens(parts)}

    def merged_defaults(self, settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"system": None}

    def page_facts(self, base: Base, tokenizer: Tokenizer) -> dict[str, Any]:
        return {"templated": "chat_template" in tokenizer.settings}

    def run(self, inputs: ChatInputs, context: RunContext) -> RunResult:
        text = _text_options(required_prompt(inputs), raw=inputs.get("raw", False))
        with context.open_site() as harness:
            return RunResult(reply(harness, text | {"maxNewTokens": inputs.get("max_new_tokens")}, context.on_text), "")

    def case_options(self, site: Site, stack: Mapping[str, Strength], case: Config, folder: Path) -> dict[str, Any]:
        case.only_keys(("prompt", "raw", "max_new_tokens"))
        templated = Config.read(LocalFiles(site.tokenizer), "tokenizer_config.json").has("chat_template")
        text = _text_options(case.text("prompt"), raw=case.flag("raw") or not templated)
        return text | {"maxNewTokens": case.integer("max_new_tokens", _PROBE_TOKENS)}

    def trace(self, tracer: Tracer, case: Case, forced: Sequence[int]) -> Trace:
        tracer.trace.text = tracer.call("reply", case.options, forced=forced)["text"]
        return tracer.trace.joined()

    def packing_loss(self, browser: Trace, original: Trace, limits: ChatLimits) -> PackingLoss:
        kl, agreement = divergence(browser.outputs[LOGITS][0], original.outputs[LOGITS][0])
        most = limits.get("max_kl")
        return PackingLoss(
            f"KL {kl:.4f}, and the same likeliest token at {agreement:.0%} of positions.",
            {"kl": kl, "top1": agreement},
            None if most is None or kl <= most else f"--max-kl is {most:g}.",
        )

    def sample(self, case: Case, browser: Trace, expected: Expected) -> Sample:
        options = case.options
        return Sample(options["prompt"] if "prompt" in options else options["messages"][0]["content"], browser.text)


def reply(harness: Harness, options: Mapping[str, object], on_text: Callable[[str], None]) -> dict[str, Any]:
    """Returns `text`, and `token_ids` with the token that stopped the reply."""
    result = harness.call("reply", {"options": without_none(options)}, lambda query, body: on_text(body.decode()))
    return {"text": result["text"], "token_ids": result["tokens"]}


def _text_options(prompt: str, *, raw: bool) -> dict[str, Any]:
    return {"prompt": prompt} if raw else {"messages": [{"role": "user", "content": prompt}]}


def _system_prompt(parts: SiteParts) -> str | None:
    options: ChatOptions = parts.options
    system, templated = options.get("system"), "chat_template" in parts.tokenizer.settings
    if system is not None and not templated:
        raise InputError(f"{parts.base.source.label} has no chat template, so --system has nowhere to go.")
    first, *others = parts.adapters
    if system is None and templated and not others and first.page_text.system:
        log.info("Using the system prompt in the model card of %s. --system overrides it.", first.source.label)
        return first.page_text.system
    return system or None


def _stop_tokens(parts: SiteParts) -> list[int]:
    saved = (saved_stop_tokens(files) for adapter in parts.adapters if (files := adapter.tokenizer_files))
    stop_tokens: list[int] = next(filter(None, saved), parts.base.defaults["stop_tokens"])
    # An adapter that teaches a model to chat often brings the token that ends a turn.
    end = parts.tokenizer.settings.get("eos_token")
    if end and (not stop_tokens or end != parts.base.tokenizer().settings.get("eos_token")):
        return sorted({*stop_tokens, parts.tokenizer.ids()[end]})
    return stop_tokens
