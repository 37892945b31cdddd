"""Runs the cases through upstream, with the site's weights and with the sources'."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers

from ..families.opening import base_of_site
from ..families.registry import family_of
from ..formats import lora_i8
from ..formats.direct import Adaptation
from ..formats.direct_entries import read_direct
from ..formats.site import Site
from ..oracle.case import Case
from ..oracle.trace import TOKENS, Expectations, Expected
from ..oracle.upstream import original_tokenizer
from ..support.progress import Progress
from ..tasks.registry import task_of
from .originals import Originals

_TASK = "Running the oracle"


def expect(
    site: Site,
    cases: list[Case],
    originals: Originals,
    source_layers: Mapping[str, Adaptation],
    scratch: Path,
    progress: Progress,
) -> Expectations:
    oracle_class = family_of(base_of_site(site).architecture).oracle()
    comparable = [case for case in cases if originals.base and case.stack.keys() <= source_layers.keys()]
    total = len(cases) + len(comparable)
    progress(_TASK, 0, total)

    packed_layers = {}
    for adapter in site.adapters:
        folder = site.open(adapter)
        updates = {name: lora_i8.read_layer(folder, name).update for name in lora_i8.layer_shapes(folder)}
        packed_layers[adapter.name] = Adaptation(updates, read_direct(folder))
    load = transformers.PreTrainedTokenizerFast.from_pretrained
    tokenizer, plain = load(site.tokenizer), load(site.base_tokenizer) if site.tokenizer_adapters else None

    def tokenizer_for(case: Case) -> Any:
        if plain is None or not site.uses_base_tokenizer(case.stack):
            return tokenizer
        plain.chat_template = plain.chat_template or tokenizer.chat_template
        return plain

    oracle = oracle_class(site, tokenizer, None)
    results = {}
    for case in cases:
        oracle.tokenizer = tokenizer_for(case)
        with oracle.weights.adapted([(packed_layers[name], strength) for name, strength in case.stack.items()]):
            results[case.label] = Expected(oracle.run(case), None)
        progress(_TASK, len(results), total)

    if originals.base and originals.complete:
        _, bringer = originals.tokenizer
        own = bringer.tokenizer_files if bringer else None
        tokenizer = original_tokenizer(originals.base.checkpoint, own, scratch / "tokenizer")
        if site.tokenizer_adapters:
            plain = original_tokenizer(originals.base.checkpoint, None, scratch / "base-tokenizer")
    if comparable and originals.base:
        del oracle
        oracle = oracle_class(site, tokenizer, originals.base.checkpoint)
        for done, case in enumerate(comparable, len(cases) + 1):
            packed, oracle.tokenizer = results[case.label].packed, tokenizer_for(case)
            with oracle.weights.adapted([(source_layers[name], strength) for name, strength in case.stack.items()]):
                results[case.label] = Expected(
                    packed, oracle.run(case, packed.reply).only(TOKENS, task_of(site).final_output)
                )
            progress(_TASK, done, total)
    return Expectations(list(results.values()), task_of(site).expect_text(site, tokenizer_for(cases[0])))
