"""Published models of each family that runs. `webpack-lora models` and the README both show this."""

from dataclasses import dataclass
from typing import Any, Literal

from ..formats.manifest import CHECKED_NAMES_VERSION
from ..formats.schemes.registry import SCHEMES, finer_scheme
from ..formats.schemes.scheme import Scheme
from ..support.units import show_bytes
from .registry import FAMILIES

_TESTED = {
    "published": "These weights",
    "full-size": "Random weights, at this size",
    "small": "Small random models",
}


@dataclass(frozen=True)
class Example:
    family: str
    """One of its labels."""
    repository: str
    millions: float
    """Of weights that are quantised. No count has a picture model's parts on demand."""
    sensitive_millions: float
    """Those of them that take a finer scheme: in a language model, its embeddings and any head of its own."""
    tested: Literal["published", "full-size", "small"] = "small"
    float_megabytes: float = 0
    """In float32."""
    bfloat16_millions: float = 0
    """Those of the floats that take two bytes in any folder but one of version 1."""

    def download_bytes(self) -> dict[str, int]:
        """Of the weights that come before the first result, in each scheme."""
        return {name: round(self._megabytes(scheme)) * 10**6 for name, scheme in SCHEMES.items()}

    def _megabytes(self, usual: Scheme) -> float:
        finer, family = finer_scheme(usual), next(each for each in FAMILIES if self.family in each.labels)
        narrow = max(each.format_version for each in (family, usual, finer)) >= CHECKED_NAMES_VERSION
        matrices = (self.millions - self.sensitive_millions) * usual.bytes_per_weight
        matrices += self.sensitive_millions * finer.bytes_per_weight
        return matrices + self.float_megabytes - (2 * self.bfloat16_millions if narrow else 0)


EXAMPLES = (
    Example("FLUX.2-klein", "black-forest-labs/FLUX.2-klein-4B", 6600.5, 195, "full-size", 199.1, 48.5),
    Example("Z-Image", "Tongyi-MAI/Z-Image-Turbo", 9686.3, 137.7, "full-size", 203.1, 48.5),
    Example("Llama", "HuggingFaceTB/SmolLM2-135M-Instruct", 134.5, 28.3, "published"),
    Example("Llama", "meta-llama/Llama-3.2-1B-Instruct", 1236, 262.7),
    Example("Qwen2", "Qwen/Qwen2.5-0.5B-Instruct", 494, 136.1),
    Example("Qwen3", "Qwen/Qwen3-0.6B", 596, 155.6),
    Example("Qwen3.5", "Qwen/Qwen3.5-0.8B", 752, 254.3),
    Example("Mistral", "mistralai/Mistral-7B-Instruct-v0.3", 7248, 268.4),
    Example("Ministral 3", "mistralai/Ministral-3-3B-Instruct-2512-BF16", 3429, 402.7),
    Example("Gemma 3", "google/gemma-3-270m-it", 268, 167.8),
    Example("Gemma 3", "google/gemma-3-4b-it", 3880, 671.3),
    Example("Gemma 4", "google/gemma-4-E2B-it", 4628, 2765.2, "full-size"),
    Example("Phi-3", "microsoft/Phi-3.5-mini-instruct", 3821, 197),
    Example("Phi-4-mini", "microsoft/Phi-4-mini-instruct", 3836, 614.6),
    Example("SmolLM3", "HuggingFaceTB/SmolLM3-3B", 3075, 262.7, "published"),
    Example("Granite", "ibm-granite/granite-4.0-350m", 352, 102.8, "published"),
    Example("LFM2", "LiquidAI/LFM2.5-350M", 354, 67.1),
    Example("GPT-2", "openai-community/gpt2", 124.3, 39.4, "published"),
    Example("Whisper", "openai/whisper-tiny", 37, 20.5, "published", float_megabytes=3.2),
    Example("Whisper", "openai/whisper-large-v3-turbo", 806, 71.8, "published", float_megabytes=12),
    Example("Qwen3-ASR", "Qwen/Qwen3-ASR-1.7B", 2038, 326.3, "full-size"),
)


def catalogue() -> list[dict[str, Any]]:
    return [
        {
            "family": label,
            "task": family.task,
            "examples": [
                {"repository": each.repository, "download_bytes": each.download_bytes(), "tested": each.tested}
                for each in EXAMPLES
                if each.family == label
            ],
        }
        for family in FAMILIES
        for label in family.labels
    ]


def table() -> list[list[str]]:
    """A heading, and a row for each example."""
    rows = [["Family", "Task", "Example", *SCHEMES, "Tested with"]]
    for family in catalogue():
        for each in family["examples"]:
            sizes = (show_bytes(size).replace(".0 MB", " MB") for size in each["download_bytes"].values())
            rows.append([family["family"], family["task"], each["repository"], *sizes, _TESTED[each["tested"]]])
    return rows
