"""whisper-tiny on 30 seconds of speech. Encoding and decoding are apart, so that the peer may set each its own way."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from onnx import TensorProto, helper
from webpack_lora import build
from webpack_lora.formats.schemes.int8 import dequantise_rows, quantise_rows
from webpack_lora.formats.tensor import Floats

from ..real_speech import readings
from .contest import FILES, Work, save
from .graphs import EIGHT_BIT, FLOAT, MICROSOFT, GraphWriter, graph_of, round_like_the_packer

MODEL, DECODED = "openai/whisper-tiny", 32


class _Whisper(GraphWriter):
    def __init__(self, network: Any, fused: bool) -> None:
        super().__init__()
        self.network, self.fused, self.heads = network, fused, network.config.encoder_attention_heads

    def linear(self, x: str, *layers: Any) -> Any:
        product = self.add("MatMul", [x, torch.cat([layer.weight for layer in layers]).T])
        biases = [torch.zeros(layer.out_features) if layer.bias is None else layer.bias for layer in layers]
        return self.add("Add", [product, torch.cat(biases)]) if any(each.any() for each in biases) else product

    def norm(self, x: str, norm: Any) -> Any:
        return self.add("LayerNormalization", [x, norm.weight, norm.bias])

    def mlp(self, x: str, layer: Any) -> Any:
        hidden = self.add("Gelu", [self.linear(self.norm(x, layer.final_layer_norm), layer.fc1)])
        return self.add("Add", [x, self.linear(hidden, layer.fc2)])

    def by_head(self, x: str, order: tuple[int, ...] = (0, 2, 1, 3)) -> Any:
        return self.add("Transpose", [self.add("Reshape", [x, torch.tensor([0, 0, self.heads, -1])])], perm=order)

    def plain_attention(self, q: str, transposed_keys: Any, values: Any) -> Any:
        scores = self.add("MatMul", [self.by_head(self.add("Mul", [q, torch.tensor(64**-0.5)])), transposed_keys])
        mixed = self.add("MatMul", [self.add("Softmax", [scores]), values])
        return self.add("Reshape", [self.add("Transpose", [mixed], perm=(0, 2, 1, 3)), torch.tensor([0, 0, -1])])

    def fused_attention(self, *qkv: Any) -> Any:
        return self.add("MultiHeadAttention", list(qkv), domain=MICROSOFT, num_heads=self.heads)


def _cross_projections(network: Any) -> list[Any]:
    attentions = [layer.encoder_attn for layer in network.model.decoder.layers]
    return [projection for each in attentions for projection in (each.k_proj, each.v_proj)]


def _encoder(network: Any, fused: bool) -> onnx.ModelProto:
    """From the features to each decoder layer's keys and values."""
    graph, encoder = _Whisper(network, fused), network.model.encoder
    x = graph.add("Transpose", ["features"], perm=(0, 2, 1))
    for conv in (encoder.conv1, encoder.conv2):
        x = graph.add("Gelu", [graph.add("Conv", [x, conv.weight, conv.bias], pads=(1, 1), strides=conv.stride)])
    x = graph.add("Add", [graph.add("Transpose", [x], perm=(0, 2, 1)), encoder.embed_positions.weight])
    for layer in encoder.layers:
        own, normed = layer.self_attn, graph.norm(x, layer.self_attn_layer_norm)
        q, k, v = (graph.linear(normed, each) for each in (own.q_proj, own.k_proj, own.v_proj))
        if fused:
            attended = graph.fused_attention(q, k, v)
        else:
            attended = graph.plain_attention(q, graph.by_head(k, (0, 2, 3, 1)), graph.by_head(v))
        x = graph.mlp(graph.add("Add", [x, graph.linear(attended, own.out_proj)]), layer)
    graph.add("Identity", [graph.linear(graph.norm(x, encoder.layer_norm), *_cross_projections(network))], ["y"])
    ends = (("features", [1, 3000, 80]), ("y", [1, 1500, 8 * 384]))
    features, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ends)
    return graph_of(graph.nodes, [features], [y], graph.constants)


def _decoder(network: Any, encoded: torch.Tensor, prompt_length: int, fused: bool) -> onnx.ModelProto:
    graph, decoder = _Whisper(network, fused), network.model.decoder
    add, caches = graph.add, []
    memory = [each(encoded).unflatten(-1, (graph.heads, -1)).transpose(1, 2) for each in _cross_projections(network)]
    before_last = torch.arange(1 - prompt_length, 1, dtype=torch.int32)
    offsets = add("Slice", [before_last, add("Neg", [add("Shape", ["ids"], start=1)]), torch.tensor([prompt_length])])
    places = add("Gather", [decoder.embed_positions.weight, add("Add", [offsets, "last"])])
    x = add("Add", [add("Gather", [decoder.embed_tokens.weight, "ids"]), places])
    for i, layer in enumerate(decoder.layers):
        own, cross, cache = layer.self_attn, layer.encoder_attn, [f"cache.{i}.k", f"cache.{i}.v"]
        packed = graph.linear(graph.norm(x, layer.self_attn_layer_norm), own.q_proj, own.k_proj, own.v_proj)
        heads = {"domain": MICROSOFT, "num_heads": graph.heads, "kv_num_heads": graph.heads}
        outputs = [f"attended{i}", *(f"next.{name}" for name in cache)]
        attended = add("GroupQueryAttention", [packed, "", "", *cache, "last", "total"], outputs, **heads)
        x = add("Add", [x, graph.linear(attended, own.out_proj)])
        q, keys, values = graph.linear(graph.norm(x, layer.encoder_attn_layer_norm), cross.q_proj), *memory[2 * i :][:2]
        heard = graph.fused_attention(q, keys, values) if fused else graph.plain_attention(q, keys.mT, values)
        x = graph.mlp(add("Add", [x, graph.linear(heard, cross.out_proj)]), layer)
        caches += cache
    last = graph.norm(add("Gather", [x, torch.tensor([-1])], axis=1), decoder.layer_norm)
    mask = torch.zeros(network.config.vocab_size)
    mask[network.generation_config.suppress_tokens] = -1e4
    logits = add("Add", [graph.linear(last, network.proj_out), mask])
    return graph.next_token_graph(logits, caches, [1, graph.heads, prompt_length + DECODED, 64])


def works(software: bool, base: str | Path = MODEL, sound: Floats | None = None) -> Iterator[Work]:
    """The sound, which is recorded speech by default, is repeated to fill the 30 seconds."""
    # Each work writes its own, because the kit moves a work's files away.
    write_site = partial(build, base=base, out=FILES / "site", page=False, converter=False)
    network = transformers.WhisperForConditionalGeneration.from_pretrained(base, dtype=torch.float32)
    processor = transformers.WhisperProcessor.from_pretrained(base)
    # The packer keeps the embeddings of positions as they are.
    for name, part in network.named_modules():
        if isinstance(part, torch.nn.Conv1d):
            rows = dequantise_rows(*quantise_rows(part.weight.flatten(1).numpy()))
            part.weight.data = torch.from_numpy(rows).reshape(part.weight.shape)
        elif name.endswith(("layers", "embed_tokens")):
            round_like_the_packer(part)
    samples = np.resize(np.concatenate([clip for clip, _ in readings()]) if sound is None else sound, 30 * 16000)
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    forms = {"plain attention": False, "fused attention": True}

    write_site()
    task: dict[str, object] = {"kind": "speech encoder", "feeds": save(features=features.mT.contiguous().numpy())}
    graphs = {name: partial(_encoder, network, fused) for name, fused in forms.items()}
    yield Work("whisper-tiny: encoding 30 s", task, graphs, (*EIGHT_BIT, FLOAT))

    write_site()
    ids = processor.tokenizer.encode(
        "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>", add_special_tokens=False
    )
    encoded = network.get_encoder()(features).last_hidden_state
    task = {"kind": "speech decoder", "feeds": save(samples=samples), "ids": ids, "decoded": DECODED}
    graphs = {name: partial(_decoder, network, encoded, len(ids), fused) for name, fused in forms.items()}
    yield Work(f"whisper-tiny: decoding {DECODED} tokens", task, graphs, (*EIGHT_BIT, FLOAT))
