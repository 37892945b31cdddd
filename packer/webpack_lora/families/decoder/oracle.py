"""transformers' language models."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
import transformers

from ...bases.checkpoint import Checkpoint
from ...formats.site import Site
from ...oracle.case import Case
from ...oracle.lazy_weights import LazyWeights
from ...oracle.oracle import Oracle, floats, shipped_config, with_head
from ...oracle.prompts import prompt_tokens
from ...oracle.trace import TOKENS, Trace
from ...oracle.upstream import empty_text_model, original_text_model
from ...support.errors import InputError
from .names import HEAD
from .upstream_blocks import attention_rounding, input_embedding, prepare_for_lazy_weights, trace_text


class DecoderOracle(Oracle):
    def __init__(self, site: Site, tokenizer: Any, source: Checkpoint | None) -> None:
        super().__init__(site, tokenizer, source)
        tensors = self.tensors(source)
        if source and not tensors:
            self.model = original_text_model(source.components[0])
        else:
            self.model = empty_text_model(shipped_config(self.site, "config.json"))
        prepare_for_lazy_weights(self.model, tensors)
        self.weights = LazyWeights({"": self.model}, with_head(tensors, HEAD, input_embedding(self.model)))
        if getattr(self.model.config, "rope_rank", None) == "adjacent":
            self._turn_neighbours()

    @classmethod
    def empty_network(cls, site: Site, layers: Collection[str]) -> Any:
        return empty_text_model(shipped_config(site, "config.json"))

    def _turn_neighbours(self) -> None:
        """transformers turns the halves of a head, so each pair of neighbours is moved there. Scores do not change."""

        def reorder(module: Any, inputs: Any, output: Any) -> Any:
            pairs = self.model.model.layers[0].self_attn.head_dim // 2
            return output.unflatten(-1, (-1, pairs, 2)).transpose(-1, -2).flatten(-3)

        for layer in self.model.model.layers:
            layer.self_attn.q_proj.register_forward_hook(reorder)
            layer.self_attn.k_proj.register_forward_hook(reorder)

    def run(self, case: Case, forced: Sequence[int] | None = None) -> Trace:
        prompt = self._prompt(case)
        stops = self.site.stop_tokens(case.stack)
        trace = Trace(reply=list(forced or self._greedy(prompt, case.options["maxNewTokens"], stops)))
        said = [token for token in trace.reply if token not in stops]
        trace.text = self.tokenizer.decode(said, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        trace.add(TOKENS, floats(torch.tensor(prompt)[:, None]))
        trace_text(self.model, trace, prompt, trace.reply)
        if forced is None:
            trace.rounding = attention_rounding(self.model, trace, prompt)
        return trace

    def _prompt(self, case: Case) -> list[int]:
        tokens = prompt_tokens(self.tokenizer, case.options, self.site.settings.data["system"])
        wanted, config = case.options["maxNewTokens"], self.model.config.get_text_config()
        if not tokens:
            raise InputError(f"The case {case.label!r} has no tokens.\nGive it a prompt.")
        if len(tokens) + wanted > config.max_position_embeddings:
            raise InputError(
                f"The case {case.label!r} has {len(tokens)} tokens and asks for {wanted} more, "
                f"and the model's context is {config.max_position_embeddings}.\nGive a shorter one with --cases."
            )
        if max(tokens) >= (self.weights.vocabulary or config.vocab_size):
            raise InputError(f"The case {case.label!r} has token {max(tokens)}, which the base has no embedding for.")
        return tokens

    def _greedy(self, prompt: list[int], count: int, stops: list[int]) -> list[int]:
        # The model's own generation config may ask for penalties, which greedy decoding here does not apply.
        self.model.generation_config = transformers.GenerationConfig(eos_token_id=stops or None)
        tokens = torch.tensor([prompt])
        output = self.model.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=count)
        return list(output[0, len(prompt) :].tolist())
