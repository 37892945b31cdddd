"""SmolLM2-135M: a prompt, and then a reply."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers
from webpack_lora import build

from ..drivers import WEB
from .contest import FILES, Work
from .graphs import EIGHT_BIT, MICROSOFT, GraphWriter, round_like_the_packer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADAPTER = WEB.parent / "site" / "pirate"
PREFILL, DECODED = 64, 32
TEXT = (
    "The lighthouse stood at the end of a long spit of shingle, and its keeper had not left it for eleven years. "
    "Each evening he climbed the ninety steps, trimmed the lamp, wound the clockwork and wrote down the weather. "
    "One night in November, when the fog was so thick that he could not see the rail, he heard a bell out at sea."
)


def _graph(network: Any, flash: bool) -> onnx.ModelProto:
    body, c, capacity = network.model, network.config, PREFILL + DECODED
    graph = GraphWriter()
    add, nodes, constants = graph.add, graph.nodes, graph.constants

    def linear(x: str, *layers: Any) -> Any:
        return add("MatMul", [x, torch.cat([layer.weight for layer in layers]).T])

    def add_and_norm(x: str, update: str, norm: Any) -> tuple[str, str]:
        normed, summed = f"normed{len(nodes)}", f"summed{len(nodes)}"
        settings = {"domain": MICROSOFT, "epsilon": c.rms_norm_eps}
        add("SkipSimplifiedLayerNormalization", [x, update, norm.weight], [normed, "", "", summed], **settings)
        return summed, normed

    angles = torch.arange(capacity)[:, None] * body.rotary_emb.inv_freq
    constants |= {"cos": angles.cos().numpy(), "sin": angles.sin().numpy()}
    heads = {"num_heads": c.num_attention_heads, "kv_num_heads": c.num_key_value_heads}
    # A sink that takes no share changes nothing, but keeps the peer from its flash attention.
    sink = [] if flash else ["", "", torch.full([c.num_attention_heads], -1e4)]
    options = {"domain": MICROSOFT, "do_rotary": 1, "smooth_softmax": int(not flash), **heads}
    x = add("Gather", [body.embed_tokens.weight, "ids"])
    h = add("SimplifiedLayerNormalization", [x, body.layers[0].input_layernorm.weight], epsilon=c.rms_norm_eps)
    next_norms = [*(layer.input_layernorm for layer in body.layers[1:]), body.norm]
    caches = [[f"cache.{i}.{kind}" for kind in "kv"] for i in range(len(next_norms))]
    for layer, next_norm, cache in zip(body.layers, next_norms, caches, strict=True):
        attention, mlp = layer.self_attn, layer.mlp
        packed = linear(h, attention.q_proj, attention.k_proj, attention.v_proj)
        inputs = [packed, "", "", *cache, "last", "total", "cos", "sin", *sink]
        outputs = [f"attended{len(nodes)}", *(f"next.{name}" for name in cache)]
        attended = add("GroupQueryAttention", inputs, outputs, **options)
        x, h = add_and_norm(x, linear(attended, attention.o_proj), layer.post_attention_layernorm)
        gate = add("QuickGelu", [linear(h, mlp.gate_proj)], domain=MICROSOFT, alpha=1.0)
        x, h = add_and_norm(x, linear(add("Mul", [gate, linear(h, mlp.up_proj)]), mlp.down_proj), next_norm)
    logits = linear(add("Gather", [h, torch.tensor([-1])], axis=1), network.lm_head)
    names = [name for cache in caches for name in cache]
    return graph.next_token_graph(logits, names, [1, c.num_key_value_heads, capacity, c.head_dim])


def works(software: bool, base: str | Path = MODEL, adapter: Path = ADAPTER) -> Iterator[Work]:
    build(adapter, base=base, out=FILES / "site", page=False, converter=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    ids = tokenizer(TEXT)["input_ids"][:PREFILL]
    network = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    round_like_the_packer(network)
    task = {"kind": "chat", "ids": ids, "prompt": tokenizer.decode(ids), "decoded": DECODED}
    # On SwiftShader the peer's flash attention gives wrong tokens after a long prompt, so the search begins without it.
    graphs = {"plain attention": partial(_graph, network, False), "flash attention": partial(_graph, network, True)}
    yield Work(f"SmolLM2-135M: {len(ids)} tokens, then {DECODED}", task, graphs, EIGHT_BIT)
