"""Whether the libraries that an oracle needs are here. Asking imports none of them."""

import importlib.util

REFERENCE_PACKAGES = ("torch", "transformers", "diffusers", "peft", "accelerate")


def missing_reference() -> list[str]:
    return [name for name in REFERENCE_PACKAGES if importlib.util.find_spec(name) is None]
