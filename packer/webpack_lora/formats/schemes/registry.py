"""The quantisation schemes."""

from ...support.errors import InputError
from .int4 import Int4
from .int6 import Int6
from .int8 import Int8
from .scheme import Scheme

SCHEMES: dict[str, Scheme] = {scheme.name: scheme for scheme in (Int8(), Int6(), Int4())}
DEFAULT_SCHEME = Int8.name


def scheme_named(quant: str | None) -> Scheme:
    if quant not in (None, *SCHEMES):
        raise InputError(f"--quant takes one of {', '.join(SCHEMES)}, not {quant!r}.")
    return SCHEMES[quant or DEFAULT_SCHEME]
