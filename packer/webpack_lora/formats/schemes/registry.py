"""The quantisation schemes."""

from ...support.errors import InputError
from .int4 import Int4
from .int6 import Int6
from .int8 import Int8
from .scheme import Scheme

SCHEMES: dict[str, Scheme] = {scheme.name: scheme for scheme in (Int8(), Int6(), Int4())}
DEFAULT_SCHEME = Int8.name


def scheme_named(name: str) -> Scheme:
    if name not in SCHEMES:
        raise InputError(f"--quant takes one of {', '.join(SCHEMES)}, not {name!r}.")
    return SCHEMES[name]


def finer_scheme(scheme: Scheme) -> Scheme:
    """For the matrices that matter most. int6 is so close to int8 that it keeps them."""
    return SCHEMES[Int6.name] if scheme.name == Int4.name else scheme
