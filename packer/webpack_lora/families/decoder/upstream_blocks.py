"""What the oracle needs to know of transformers' language models, whatever their family."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.pytorch_utils import Conv1D

from ...formats.tensor import Tensor
from ...oracle.oracle import floats, tracing
from ...oracle.trace import LOGITS, Trace, worst_row


def input_embedding(model: Any) -> str:
    return str(next(name for name, module in model.named_modules() if module is model.get_input_embeddings()))


def prepare_for_lazy_weights(model: Any, tensors: Mapping[str, Tensor]) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, Conv1D):
            # The same layer with its weight transposed, as it is packed and as updates have it.
            linear = torch.nn.Linear(module.nx, module.nf, device="meta")
            linear.weight, linear.bias = torch.nn.Parameter(module.weight.T), module.bias
            model.set_submodule(name, linear)
        elif isinstance(module, torch.nn.Conv1d) and f"{name}.weight" in tensors:
            # Its layer reads its weights and never calls it.
            for key, _ in list(module.named_parameters()):
                setattr(module, key, torch.nn.Parameter(torch.tensor(tensors[f"{name}.{key}"].read())))


def trace_text(model: Any, trace: Trace, prompt: Sequence[int], reply: Sequence[int]) -> None:
    """Adds each block's output for the prompt and for all but the reply's last token."""
    kinds = (torch.nn.Embedding, GradientCheckpointingLayer)
    blocks = {name: module for name, module in model.named_modules() if isinstance(module, kinds)}
    text = [*prompt, *reply[:-1]]

    def rows_from(first: int, name: str, output: Any) -> Any:
        # The runtime scales embeddings after it has shown them.
        return output[0, first:] / getattr(blocks[name], "embed_scale", 1)

    pieces, done = Trace(), 0
    for length in _lengths(model.config, len(prompt), len(text)):
        # All at once and with no cache, unlike the browser.
        with tracing(pieces, blocks, partial(rows_from, done)):
            pieces.add(LOGITS, floats(model(torch.tensor([text[:length]]), use_cache=False).logits[0, done:]))
        done = length
    for name, [values] in pieces.joined().outputs.items():
        trace.add(name, values)


class _AttentionInFloat64(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.nn.functional.scaled_dot_product_attention:
            return func(*args, **kwargs or {})
        return func(*(each.double() for each in args), **kwargs or {}).float()


def attention_rounding(model: Any, trace: Trace, prompt: Sequence[int]) -> dict[str, float]:
    """How far each block of the trace is from the same with attention in float64. Empty where keys have no bias.

    Qwen2's biases take its scores into the thousands, where float32's steps are wider than the engine's limit.
    """
    if not any(name.endswith("k_proj.bias") for name, _ in model.get_decoder().named_parameters()):
        return {}
    exact = Trace()
    with _AttentionInFloat64():
        trace_text(model, exact, prompt, trace.reply)
    return {name: worst_row(trace.outputs[name][0], values)[1] for name, [values] in exact.outputs.items()}


def _lengths(config: Any, prompt: int, text: int) -> list[int]:
    """Under LongRoPE, a text that grows past the trained length is read again, with other frequencies."""
    rope = getattr(config, "rope_parameters", None) or {}
    trained = rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else text
    return [trained, text] if prompt <= trained < text else [text]
