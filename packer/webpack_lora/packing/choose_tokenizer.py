"""A site has one tokenizer: its base's, or one that its adapters bring."""

from collections.abc import Sequence

from ..adapters.source import AdapterSource
from ..bases.architecture import Architecture
from ..bases.tokenizer import Tokenizer, adapter_tokenizer
from ..bases.tokenizer_difference import tokenizer_difference
from ..support.errors import InputError


def choose_tokenizer(
    usual: Tokenizer, architecture: Architecture, adapters: Sequence[AdapterSource]
) -> tuple[Tokenizer, AdapterSource | None]:
    """The tokenizer, and the adapter that it came with unless it is the usual one."""
    chosen, bringer = usual, None
    for adapter in adapters:
        own = adapter_tokenizer(adapter.tokenizer_files, usual, architecture.tokenizer_class)
        if not tokenizer_difference(own, usual, pads_prompts=architecture.pads_prompts):
            continue
        if bringer is None:
            chosen, bringer = own, adapter
        elif part := tokenizer_difference(own, chosen, pads_prompts=architecture.pads_prompts):
            raise InputError(
                f"{bringer.label} and {adapter.label} bring different tokenizers, which differ in their {part}.\n"
                "A site has one tokenizer, so build a site for each."
            )
    return chosen, bringer
