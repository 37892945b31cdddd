"""The options of `build`. With those of `pack` and of the tasks, this is their only declaration."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from ..formats.site import DEFAULT_SITE
from ..packing.options import PackOptions, for_one_adapter
from ..sources.source import Location
from ..support.options import NUMBER, ON_OR_OFF, PATH, SWITCH, TEXT, TEXTS, Option
from ..tasks.registry import TaskOptions

_argument_only = partial(Option, in_toml=False)
_table_only = partial(Option, argument=None, in_toml=False, in_adapter_table=True)


class BuildOptions(PackOptions, TaskOptions, total=False):
    out: Annotated[Location, _argument_only(PATH, "Where the site goes.", "DIR", DEFAULT_SITE)]
    host: Annotated[str | None, Option(TEXT, "github-pages, cloudflare, netlify or huggingface: fit its limits.")]
    base_url: Annotated[str | None, Option(TEXT, "Load a packed base from here, not the site.", "URL")]
    url: Annotated[str | None, Option(TEXT, "Where the site will be, for a shared link's preview.", "URL")]
    title: Annotated[str | None, Option(TEXT, "The page's title.", "TEXT")]
    description: Annotated[str | None, Option(TEXT, "The text under the title.", "TEXT", in_adapter_table=True)]
    license: Annotated[str | None, Option(TEXT, "The licence that the page states.", "TEXT", in_adapter_table=True)]
    trigger_words: Annotated[
        str | Sequence[str] | None, for_one_adapter(TEXTS, "The adapter's. Repeat for more.", "TEXT")
    ]
    examples: Annotated[
        str | Sequence[str] | None, Option(TEXTS, "An example prompt. Repeat for more.", "TEXT", flag="--example")
    ]
    template: Annotated[Location | None, Option(PATH, "A Jinja template, in place of the page.", "FILE")]
    precision: Annotated[
        str | None, Option(TEXT, "float32, float16 or int8: the narrowest that a GPU may round activations to.", "TYPE")
    ]
    merge: Annotated[bool, Option(SWITCH, "Also write a base with each adapter folded in.", default=False)]
    measure: Annotated[
        bool | None, Option(ON_OR_OFF, "Print what rounding the base does to the output. Default: for int4 and int6.")
    ]
    page: Annotated[bool, _argument_only(SWITCH, "Write the weights and the runtime only.", default=True)]
    converter: Annotated[bool, Option(SWITCH, "Take no adapters from visitors.", default=True)]
    train: Annotated[bool, Option(SWITCH, "Let no visitor train an adapter.", default=True)]
    training_sample: Annotated[Location | None, Option(PATH, "Examples that the Train panel offers.", "PATH")]
    config: Annotated[Location | None, _argument_only(PATH, "A webpack-lora.toml.", "FILE")]
    strength: Annotated[float, _table_only(NUMBER)]
    enabled: Annotated[bool, _table_only(SWITCH)]
