"""Published models of each family that runs. `webpack-lora models` and the README both show this."""

from dataclasses import dataclass
from typing import Any, Literal

from ..formats.schemes.registry import SCHEMES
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
    """Of weights that are quantised."""
    tested: Literal["published", "full-size", "small"] = "small"
    float_megabytes: float = 0

    def download_bytes(self) -> dict[str, int]:
        """Of its weights, in each scheme."""
        sizes = {name: self.millions * each.bytes_per_weight + self.float_megabytes for name, each in SCHEMES.items()}
        return {name: round(size) * 10**6 for name, size in sizes.items()}


EXAMPLES = (
    Example("FLUX.2-klein", "black-forest-labs/FLUX.2-klein-4B", 6989, "full-size", float_megabytes=337),
    Example("Z-Image", "Tongyi-MAI/Z-Image-Turbo", 10075, "full-size", float_megabytes=340),
    Example("Llama", "HuggingFaceTB/SmolLM2-135M-Instruct", 134.5, "published"),
    Example("Llama", "meta-llama/Llama-3.2-1B-Instruct", 1236),
    Example("Qwen2", "Qwen/Qwen2.5-0.5B-Instruct", 494),
    Example("Qwen3", "Qwen/Qwen3-0.6B", 596),
    Example("Qwen3.5", "Qwen/Qwen3.5-0.8B", 752),
    Example("Mistral", "mistralai/Mistral-7B-Instruct-v0.3", 7248),
    Example("Ministral 3", "mistralai/Ministral-3-3B-Instruct-2512-BF16", 3429),
    Example("Gemma 3", "google/gemma-3-270m-it", 268),
    Example("Gemma 3", "google/gemma-3-4b-it", 3880),
    Example("Gemma 4", "google/gemma-4-E2B-it", 4628, "full-size"),
    Example("Phi-3", "microsoft/Phi-3.5-mini-instruct", 3821),
    Example("Phi-4-mini", "microsoft/Phi-4-mini-instruct", 3836),
    Example("SmolLM3", "HuggingFaceTB/SmolLM3-3B", 3075, "published"),
    Example("Granite", "ibm-granite/granite-4.0-350m", 352, "published"),
    Example("LFM2", "LiquidAI/LFM2.5-350M", 354),
    Example("GPT-2", "openai-community/gpt2", 124.3, "published"),
    Example("Whisper", "openai/whisper-tiny", 37, "published", float_megabytes=3.2),
    Example("Whisper", "openai/whisper-large-v3-turbo", 806, "published", float_megabytes=12),
    Example("Qwen3-ASR", "Qwen/Qwen3-ASR-1.7B", 2038, "full-size"),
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
