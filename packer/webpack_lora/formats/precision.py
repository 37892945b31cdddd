"""How far a site's runtime may round its activations."""

from ..support.errors import InputError

PRECISIONS = ("float32", "float16", "int8")
"""From the widest to the narrowest."""


def checked_precision(name: str) -> str:
    if name not in PRECISIONS:
        raise InputError(f"--precision takes {', '.join(PRECISIONS)}, not {name!r}.")
    return name
