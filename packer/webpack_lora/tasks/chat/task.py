"""The chat task."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ...bases.base import Base
from ...bases.generation import DEFAULT_REPLY_LIMIT
from ...bases.tokenizer import Tokenizer
from ...formats.site import Site
from ...formats.update import Strength
from ...oracle.case import Case
from ...oracle.trace import LOGITS, Expected, Trace
from ...support.config import Config
from ..harness import Harness, Tracer
from ..prompt import required_prompt
from ..task import Finding, PackingLoss, PageJob, RoundingCost, RunContext, RunResult, Sample, SiteParts, Task
from ..tokens import DivergenceLimit, added_divergence, logits_loss
from .calibration import read_chats
from .options import ChatInputs, ChatOptions
from .replies import case_input, reply, template_of, text_options
from .reply_check import check_reply
from .settings import chat_settings, generation_settings
from .template_constructs import thinks_by_default
from .text_check import check_prompts, expect_prompts
from .training import TRAINING

_PROBE_TOKENS = 12
_PAGE_TOKENS = 3


class Chat(Task):
    name = "chat"
    template = "chat"
    build_options, run_inputs, loss_limits = ChatOptions, ChatInputs, DivergenceLimit
    scripts = ("chat/grammar.js",)
    page_scripts = ("webpack-lora-markdown.js",)
    training = TRAINING
    streams_text = True
    probe = MappingProxyType({"prompt": "What is the capital of France, and what is it known for?"})
    quick_probe = MappingProxyType({"prompt": "The capital of France is", "raw": True, "max_new_tokens": 3})
    final_output = LOGITS

    def settings(self, parts: SiteParts) -> dict[str, Any]:
        return chat_settings(parts)

    def settings_from_sources(self, parts: SiteParts) -> dict[str, Any]:
        return generation_settings(parts)

    def recorded_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The oracle uses neither the sampling nor the limit, so they stand as the first release always had them."""
        kept = {key: value for key, value in settings.items() if key != "sampling"}
        return kept | {"max_new_tokens": DEFAULT_REPLY_LIMIT}

    def merged_defaults(self, settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"system": None}

    def calibration_examples(self, base: Base, path: Path | None) -> list[dict[str, Any]]:
        return read_chats(path)

    def page_facts(self, base: Base, tokenizer: Tokenizer) -> dict[str, Any]:
        template = tokenizer.settings.get("chat_template")
        return {"templated": template is not None, "thinking": thinks_by_default(template or "")}

    def run(self, inputs: ChatInputs, context: RunContext) -> RunResult:
        text = text_options(required_prompt(inputs), raw=inputs.get("raw", False) or not template_of(context.site))
        with context.open_site() as harness:
            return RunResult(reply(harness, text | {"maxNewTokens": inputs.get("max_new_tokens")}, context.on_text), "")

    def case_options(self, site: Site, stack: Mapping[str, Strength], case: Config, folder: Path) -> dict[str, Any]:
        case.refuse_unknown_keys(("prompt", "messages", "raw", "max_new_tokens", "expect"))
        return case_input(site, case) | {"maxNewTokens": case.integer("max_new_tokens", _PROBE_TOKENS)}

    def written(self, site: Site, harness: Harness, case: Config, folder: Path) -> str:
        most = case.integer("max_new_tokens", site.settings.integer("max_new_tokens"))
        _, content = harness.call("answer", {"options": case_input(site, case) | {"maxNewTokens": most}})
        return str(content)

    def trace(self, tracer: Tracer, case: Case, forced: Sequence[int]) -> Trace:
        tracer.trace.text = tracer.call("reply", case.options, forced=forced)["text"]
        return tracer.trace.joined()

    def expect_text(self, site: Site, tokenizer: Any) -> Any:
        return expect_prompts(site, tokenizer)

    def check_text(self, site: Site, harness: Harness, expected: Any) -> list[Finding]:
        return [check_prompts(site, harness, expected)]

    def check_unforced(self, site: Site, harness: Harness, case: Case, browser: Trace, oracle: Trace) -> list[Finding]:
        return [check_reply(site, harness, case, browser, oracle)]

    def page_job(self, site: Site, harness: Harness) -> PageJob:
        options = text_options("Hello", raw=not template_of(site)) | {"maxNewTokens": _PAGE_TOKENS}
        link = {"prompt": "Hello", "length": _PAGE_TOKENS, "temperature": 0, "repetition_penalty": 1}
        return PageJob(link, "shownReply", harness.call("answer", {"options": options}))

    def packing_loss(self, browser: Trace, original: Trace, limits: DivergenceLimit) -> PackingLoss:
        return logits_loss(browser, original, limits)

    def rounding_cost(self, narrow: PackingLoss, float32: PackingLoss) -> RoundingCost:
        return added_divergence(narrow, float32)

    def sample(self, case: Case, browser: Trace, expected: Expected) -> Sample:
        options = case.options
        return Sample(options["prompt"] if "prompt" in options else options["messages"][-1]["content"], browser.text)
