"""transformers' language models."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
import transformers

from ...bases.checkpoint import Checkpoint
from ...formats.site import Site
from ...formats.tensor import Tensor
from ...oracle.case import Case
from ...oracle.lazy_weights import LazyWeights
from ...oracle.oracle import Oracle, floats, shipped_config, tracing
from ...oracle.trace import LOGITS, TOKENS, Trace
from ...oracle.upstream import empty_text_model, original_text_model
from .names import EMBEDDING, HEAD


class DecoderOracle(Oracle):
    def __init__(self, site: Site, tokenizer: Any, source: Checkpoint | None) -> None:
        super().__init__(site, tokenizer, source)
        tensors = self.tensors(source)
        if source and not tensors:
            self.model = original_text_model(source.components[0])
        else:
            self.model = empty_text_model(shipped_config(self.site, "config.json"))
        self.weights = LazyWeights({"": self.model}, _with_head(tensors))
        if getattr(self.model.config, "rope_rank", None) == "adjacent":
            self._turn_neighbours()

    @staticmethod
    def empty_network(site: Site, layers: Collection[str]) -> Any:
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
        prompt = self._prompt(case.options)
        trace = Trace(reply=list(forced or self._greedy(prompt, case.options["maxNewTokens"])))
        trace.add(TOKENS, floats(torch.tensor(prompt)[:, None]))
        names = [EMBEDDING, *(f"model.layers.{i}" for i in range(len(self.model.model.layers))), LOGITS]
        # All at once and with no cache, unlike the browser.
        with tracing(trace, {name: self.model.get_submodule(name) for name in names}, lambda _, output: output[0]):
            self.model(torch.tensor([prompt + trace.reply[:-1]]), use_cache=False)
        return trace

    def _prompt(self, options: dict[str, Any]) -> list[int]:
        if "prompt" in options:
            return list(self.tokenizer(options["prompt"])["input_ids"])
        system = self.site.settings.data["system"]
        messages = ([] if system is None else [{"role": "system", "content": system}]) + options["messages"]
        return list(self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False))

    def _greedy(self, prompt: list[int], count: int) -> list[int]:
        stops = self.site.settings.integers("stop_tokens", least=0)
        count = min(count, self.model.config.max_position_embeddings - len(prompt))
        # The model's own generation config may ask for penalties, which greedy decoding here does not apply.
        self.model.generation_config = transformers.GenerationConfig(eos_token_id=stops or None)
        tokens = torch.tensor([prompt])
        output = self.model.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=max(1, count))
        return list(output[0, len(prompt) :].tolist())


def _with_head(tensors: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """A tied head is not stored."""
    return {f"{HEAD}.weight": tensors[f"{EMBEDDING}.weight"], **tensors} if tensors else tensors
