"""The tensors that language models have in common, and the config that web/src/families/decoder/config.ts reads."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...bases.component import MAX_LAYERS, Component
from .rope import DEFAULT_TYPES, plan_rope, rope_parameters, rope_type
from .settings import SLIDING, Settings, refuse_quantised

DEFAULT_BODY = "model"
WIDEST_HEAD = 4096
MAX_TAPS = 32
"""Of a convolution along the tokens, whose kernel is unrolled."""
_ATTENTION_NAMES = ("o_proj", "q_norm", "k_norm")


class DecoderPlan:
    """Each method adds tensors to the component, so they are called in the order of the forward pass."""

    def __init__(
        self, part: Component, config: Settings, body: str = DEFAULT_BODY, *, tied: bool | None = None
    ) -> None:
        """`body` is the module that holds all but the head."""
        self.part, self.config, self.body = part, config, body
        self.width, self.vocabulary = config.integer("hidden_size"), config.integer("vocab_size")
        self.heads = config.integer("num_attention_heads")
        self.kv_heads = config.integer("num_key_value_heads", self.heads)
        self.head_dim = config.integer("head_dim", self.width // self.heads, most=WIDEST_HEAD)
        self.layers = config.integer("num_hidden_layers", most=MAX_LAYERS)
        self.context = config.integer("max_position_embeddings")
        self.tied = config.flag("tie_word_embeddings") if tied is None else tied
        self.check_heads(self.kv_heads, self.head_dim)
        refuse_quantised(config)
        config.require_one_of("rope_interleaved", False)
        config.require_one_of("is_causal", True)

    def check_heads(self, kv_heads: int, head_dim: int) -> None:
        if self.heads % kv_heads:
            self.config.wrong("num_key_value_heads", f"a divisor of {self.heads}")
        if head_dim % 2:
            self.config.wrong("head_dim", "even")

    def embedding(self) -> None:
        self.part.linear(f"{self.body}.embed_tokens", self.vocabulary, self.width)

    def layer_name(self, index: int) -> str:
        return f"{self.body}.layers.{index}"

    def norm(self, name: str) -> None:
        self.part.floats(f"{name}.weight", self.width)

    def attention(
        self,
        layer: str,
        *,
        bias: bool = False,
        out_bias: bool | None = None,
        head_norms: bool = False,
        names: tuple[str, str, str] = _ATTENTION_NAMES,
        query_widths: int = 1,
    ) -> None:
        """`names` are those of the output projection and the two norms."""
        part, module, head_dim = self.part, f"{layer}.self_attn", self.head_dim
        for name, count in (("q", query_widths * self.heads), ("k", self.kv_heads), ("v", self.kv_heads)):
            part.linear(f"{module}.{name}_proj", count * head_dim, self.width, bias=bias)
        for name in names[1:] if head_norms else ():
            part.floats(f"{module}.{name}.weight", head_dim)
        part.linear(
            f"{module}.{names[0]}", self.width, self.heads * head_dim, bias=bias if out_bias is None else out_bias
        )

    def mlp(self, layer: str, size: int | None = None, *, bias: bool = False) -> None:
        size = size or self.config.integer("intermediate_size")
        self.part.linear(f"{layer}.mlp.gate_proj", size, self.width, bias=bias)
        self.part.linear(f"{layer}.mlp.up_proj", size, self.width, bias=bias)
        self.part.linear(f"{layer}.mlp.down_proj", self.width, size, bias=bias)

    def llama_layers(self, count: int | None = None, *, mlp_bias: bool = False, **attention: Any) -> None:
        """The embedding, and the first `count` layers or all of them."""
        self.config.require_one_of("hidden_act", "silu", "swish")
        self.embedding()
        for layer in map(self.layer_name, range(count or self.layers)):
            self.norm(f"{layer}.input_layernorm")
            self.attention(layer, **attention)
            self.norm(f"{layer}.post_attention_layernorm")
            self.mlp(layer, bias=mlp_bias)

    def norm_and_head(self, norm: str = "norm") -> None:
        self.norm(f"{self.body}.{norm}")
        plan_head(self.part, f"{self.body}.embed_tokens", self.vocabulary, self.width, tied=self.tied)

    def rope(self, types: Sequence[str] = DEFAULT_TYPES) -> dict[str, Any]:
        """For a model whose heads turn whole."""
        parameters = rope_parameters(self.config)
        for each in (self.config, parameters):
            each.require_one_of("partial_rotary_factor", 1)
        theta = self.config.positive("rope_theta", 10000.0)
        return plan_rope(self.config, parameters, rope_type(parameters, types), theta=theta, size=self.head_dim)

    def partial_rope(self, kind: str) -> dict[str, Any]:
        config, parameters = self.config, rope_parameters(self.config)
        share = parameters.positive("partial_rotary_factor", config.positive("partial_rotary_factor", 1))
        if share > 1:
            (parameters if parameters.has("partial_rotary_factor") else config).wrong(
                "partial_rotary_factor", "at most 1"
            )
        theta = config.positive("rope_theta", 10000.0)
        return plan_rope(config, parameters, kind, theta=theta, size=int(self.head_dim * share))

    def window(self, layer_type: str = SLIDING) -> dict[str, Any]:
        """What a layer of this type adds to the runtime's settings."""
        size = self.config.optional_integer("sliding_window") if layer_type == SLIDING else None
        return {"window": size} if size is not None and size < self.context else {}

    def model(self, shared: Mapping[str, Any], by_layer: Sequence[Mapping[str, Any]] = ()) -> dict[str, Any]:
        """The runtime's config, with these settings for all layers and those for each."""
        model = {
            "layers": self.layers,
            "full_layers": self.layers,
            "vocabulary": self.vocabulary,
            "kv_heads": self.kv_heads,
            "head_dim": self.head_dim,
            "eps": shared.get("eps") or self.config.positive("rms_norm_eps", 1e-6),
            "context": self.context,
            "tied": self.tied,
            **({} if self.body == DEFAULT_BODY else {"body": self.body}),
            **shared,
        }
        kinds = [each for i, each in enumerate(by_layer) if each not in by_layer[:i]]
        if len(kinds) > 1:
            return model | {"kinds": kinds, "layer_kinds": [kinds.index(each) for each in by_layer]}
        return model | dict(kinds[0] if kinds else {})


def plan_head(part: Component, embedding: str, vocabulary: int, width: int, *, tied: bool) -> None:
    if tied:
        part.tied["lm_head.weight"] = f"{embedding}.weight"
    else:
        part.linear("lm_head", vocabulary, width)
