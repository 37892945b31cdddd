"""--quant: which scheme each of a base's matrices takes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..formats.schemes.registry import DEFAULT_SCHEME, finer_scheme, scheme_named
from ..formats.schemes.scheme import Scheme
from ..support.errors import InputError

_BLOCK = re.compile(r"(.*?\.\d+)\.(?!weight$)")


def block_of(matrix: str) -> str | None:
    """Such as "model.layers.3". None for an embedding, a head, and any other layer that is not in a numbered block."""
    return found[1] if (found := _BLOCK.match(matrix)) else None


def is_sensitive(matrix: str) -> bool:
    """No residual goes around a layer outside the blocks, and an error in modulation is the same in every token."""
    return block_of(matrix) is None or "modulation" in matrix


@dataclass(frozen=True)
class Quant:
    usual: Scheme
    by_part: Mapping[str, Scheme]
    """By a part of the matrices' names. Where several fit, the last counts."""

    @classmethod
    def parse(cls, text: str | None) -> "Quant":
        """Such as "int4" or "int4,transformer=int8"."""
        chosen: dict[str, Scheme] = {}
        for item in (DEFAULT_SCHEME if text is None else text).split(","):
            part, _, name = (each.strip() for each in item.rpartition("="))
            scheme = scheme_named(name)
            if part in chosen:
                raise InputError(f"--quant gives {part or 'the whole model'} two schemes.")
            chosen[part] = scheme
        return cls(chosen.pop("", scheme_named(DEFAULT_SCHEME)), chosen)

    def __str__(self) -> str:
        return ",".join([self.usual.name, *(f"{part}={scheme.name}" for part, scheme in self.by_part.items())])

    def schemes(self, matrices: Collection[str], tied: Mapping[str, str], label: str) -> dict[str, Scheme]:
        """Sensitive matrices take a finer scheme, unless a part names only them."""
        chosen = {name: finer_scheme(self.usual) if is_sensitive(name) else self.usual for name in matrices}
        stored = {name: name for name in matrices} | {f"{copy}.weight": f"{own}.weight" for copy, own in tied.items()}
        for part, scheme in self.by_part.items():
            named = {stored[name] for name in stored if f".{part}." in f".{name}"}
            if not named:
                words = (word for name in stored for word in name.split(".")[:-1] if not word.isdigit())
                raise InputError(
                    f"--quant names {part!r}, and no matrix of {label} has that between the dots of its name.\n"
                    f"Give one of these, or several with their dots: {', '.join(dict.fromkeys(words))}."
                )
            literal = all(map(is_sensitive, named))
            chosen |= {name: finer_scheme(scheme) if is_sensitive(name) and not literal else scheme for name in named}
        return chosen
