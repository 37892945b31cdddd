"""What `build` can tell of a site's chat template without a browser."""

import jinja2

from ...bases.tokenizer import (
    PROCESSOR_TEMPLATE,
    SPECIAL_TOKENS,
    TEMPLATE_FILE,
    TOKENIZER_FILES,
    named_templates,
    processor_template,
)
from ...support.errors import InputError
from ...support.progress import log
from ..task import SiteParts
from .template_constructs import GREETING, tokens_named, trial_render, unsupported_constructs


def check_template(parts: SiteParts, system: str | None) -> None:
    template = parts.tokenizer.settings.get("chat_template", "")
    _check_constructs(template)
    _warn_of_other_templates(parts, template)
    if absent := sorted(tokens_named(template) - parts.tokenizer.settings.keys() - set(SPECIAL_TOKENS)):
        log.warning(
            "The chat template uses %s, which the tokenizer lacks, so it is left blank. "
            "If the base was packed before, build on the original.",
            ", ".join(absent),
        )
    if system:
        _check_system_prompt(parts)


def _check_constructs(template: str) -> None:
    try:
        constructs = unsupported_constructs(template)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"The chat template is not valid Jinja, at line {error.lineno}: {error.message}") from error
    if constructs:
        log.warning(
            "The chat template uses %s, which the browser may get wrong. `webpack-lora verify` tries it.",
            ", ".join(constructs),
        )


def _warn_of_other_templates(parts: SiteParts, template: str) -> None:
    folders = [files for each in parts.adapters if (files := each.folder_with(*TOKENIZER_FILES, PROCESSOR_TEMPLATE))]
    for files in folders:
        if (processor_template(files) or template).strip() != template.strip():
            label = files.label(PROCESSOR_TEMPLATE)
            log.warning("%s has another chat template. To use that one, save its text as %s.", label, TEMPLATE_FILE)
    for files in (parts.base.source.files, *folders):
        if others := named_templates(files):
            log.warning("%s has chat templates that are not used: %s.", files.label(), ", ".join(others))


def _check_system_prompt(parts: SiteParts) -> None:
    settings, mark = parts.tokenizer.settings, "A system prompt"
    tokens = {key: value for key, value in settings.items() if key.endswith("_token")}
    if trial_render(settings["chat_template"], GREETING, **tokens) is None:
        return
    text = trial_render(settings["chat_template"], [{"role": "system", "content": mark}, *GREETING], **tokens)
    if text is None:
        raise InputError("The chat template refuses a system prompt, so no chat would work.\nBuild with `--system ''`.")
    if mark not in text:
        log.warning("The chat template leaves out system prompts, so this site's has no effect.")
