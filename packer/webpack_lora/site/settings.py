"""A site's settings, from its base, its adapters and the user's choices."""

from collections.abc import Sequence
from typing import Any

from ..adapters.source import AdapterSource
from ..bases.base import Base
from ..bases.tokenizer import Tokenizer
from ..support.options import refuse_inapplicable
from ..tasks.registry import TaskOptions
from ..tasks.task import SiteParts, Task
from .recipe import Recipe


def site_settings(
    task: Task, recipe: Recipe, base: Base, tokenizer: Tokenizer, adapters: Sequence[AdapterSource]
) -> dict[str, Any]:
    adapter_options = [each.options for each in recipe.adapters]
    given = [name for options in (recipe.options, *adapter_options) for name in options]
    refuse_inapplicable(given, TaskOptions, task.build_options, f"{base.source.label}, a {task.name} model")
    return task.settings(SiteParts(base, tokenizer, adapters, recipe.options, adapter_options))


def model_facts(task: Task, base: Base, tokenizer: Tokenizer) -> dict[str, Any]:
    """What a page needs to know beyond site.json."""
    tokenizer_bytes = sum(map(len, tokenizer.assets().values()))
    return {"template": task.template, "tokenizer_bytes": tokenizer_bytes, **task.page_facts(base, tokenizer)}
