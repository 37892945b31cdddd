"""The rotary position embedding, as transformers' configs describe it."""

import math

import numpy as np

from ...support.config import Config


def rope_frequencies(config: Config, head_dim: int) -> list[float]:
    """Radians a position for each pair, rounded to float32 where transformers rounds them."""
    rope = config.section("rope_scaling" if config.data.get("rope_scaling") else "rope_parameters")
    rope.only("partial_rotary_factor", 1)
    theta = rope.positive("rope_theta", config.positive("rope_theta", 10000.0))
    exponents = np.arange(0, head_dim, 2, dtype=np.float32) / np.float32(head_dim)
    frequencies = 1 / (theta ** exponents.astype(np.float64)).astype(np.float32)

    type_key = "rope_type" if rope.has("rope_type") else "type"
    rope.only(type_key, "default", "linear", "llama3")
    kind = rope.text(type_key, "default")
    if kind == "linear":
        frequencies = frequencies / rope.positive("factor")
    elif kind == "llama3":
        low, high = rope.positive("low_freq_factor"), rope.positive("high_freq_factor")
        if high <= low:
            rope.wrong("high_freq_factor", "above low_freq_factor")
        turns = rope.integer("original_max_position_embeddings") / (2 * math.pi / frequencies)
        unscaled = np.clip((turns - low) / (high - low), 0, 1)
        frequencies = (1 - unscaled) * frequencies / rope.positive("factor") + unscaled * frequencies
    return [float(frequency) for frequency in frequencies]
