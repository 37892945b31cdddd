"""Fits an adapter to its base: first its names and shapes, which needs no download, then whatever needs the weights."""

from ..adapters.adapter import BaseWeights
from ..adapters.source import AdapterSource
from ..bases.base import Base
from ..bases.foreign import ForeignWeights
from ..bases.options import BaseOptions
from ..families.opening import open_base
from ..families.pack_only import pack_only_model
from ..sources.source import Source
from ..support.errors import CannotRun, InputError, a_few
from ..support.progress import log


def match_layers(adapter: AdapterSource, base: Base) -> None:
    adapter.use_names(base.architecture.module_names, base.linear_layers())
    _check_shapes(adapter, base)


def supply_weights(adapter: AdapterSource, base: Base) -> None:
    adapter.use_base(base)
    # Replacing the base's tensors may have added layers.
    _check_shapes(adapter, base)


def fit_to_any_base(adapter: AdapterSource, source: Source, options: BaseOptions | None = None) -> BaseWeights:
    """Lets an adapter take what it needs from a base of any architecture, and checks that they fit where we can."""
    try:
        base = open_base(source, options)
    except CannotRun:
        config = None if adapter.packed else adapter.adapter.config
        transposed = config.flag("fan_in_fan_out") if config else any(".c_attn" in name for name in adapter.shapes)
        foreign = ForeignWeights(source.files, transposed=transposed)
        log.info("webpack-lora cannot run %s, so the adapter's shapes are not checked against it.", source.label)
        adapter.use_names((), foreign.layer_names())
        adapter.use_base(foreign)
        return foreign
    match_layers(adapter, base)
    supply_weights(adapter, base)
    return base


def _check_shapes(adapter: AdapterSource, base: Base) -> None:
    layers, shapes = base.linear_layers(), adapter.shapes
    misfit = f"{adapter.label} does not fit {base.source.label}"
    remedy = "Name the model that it was trained on with --base."
    if other := pack_only_model(shapes):
        remedy = f"It is an adapter for {other}, which webpack-lora cannot run."
    if missing := [name for name in shapes if name not in layers]:
        patterns = dict.fromkeys(map(base.architecture.skip_pattern, missing))
        if None not in patterns and len(missing) < len(shapes):
            flags = " ".join(f"--skip '{pattern}'" for pattern in patterns)
            remedy = f"If this is its base, no output depends on those layers. Leave them out with {flags}"
        raise InputError(f"{misfit}, which runs no linear layer named {a_few(missing)}.\n{remedy}")
    for name, shape in shapes.items():
        if shape != layers[name]:
            raise InputError(
                f"{misfit}: {name} is {list(shape)} in the adapter and {list(layers[name])} in the base.\n{remedy}"
            )
