"""Whether the libraries that an oracle needs are here. Asking imports none of them."""

import importlib.util

from ..support.errors import InputError

REFERENCE_PACKAGES = ("torch", "transformers", "diffusers", "peft", "accelerate")


def missing_reference() -> list[str]:
    return [name for name in REFERENCE_PACKAGES if importlib.util.find_spec(name) is None]


def require_reference(what: str, *others: str) -> None:
    """`others` are packages of the same extra that only this needs."""
    if missing := missing_reference() + [name for name in others if importlib.util.find_spec(name) is None]:
        raise InputError(f"{what} needs {', '.join(missing)}.\nInstall webpack-lora with its [reference] extra.")
