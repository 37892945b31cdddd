"""Fits an adapter to its base: first its names and shapes, which needs no download, then whatever needs the weights."""

from ..adapters.base_weights import BaseWeights
from ..adapters.locate import PEFT_CONFIG
from ..adapters.modules import Naming, token_layers
from ..adapters.source import AdapterSource
from ..bases.base import Base
from ..bases.options import BaseOptions
from ..bases.unsupported import UnsupportedBaseWeights
from ..families.opening import open_base
from ..families.refusal import other_base
from ..sources.source import Source
from ..support.config import Config
from ..support.errors import CannotRun, InputError, a_few
from ..support.progress import log


def resolve_names(adapter: AdapterSource, base: Base) -> list[str]:
    """Gives its layers the base's names. Returns those that it left out, because no output depends on them."""
    adapter.use_names(base.architecture.module_names, base.modules())
    if idle := _idle_layers(adapter, base):
        adapter.leave_out(idle)
        adapter.use_names(base.architecture.module_names, base.modules())
    return list(idle)


def match_layers(adapter: AdapterSource, base: Base) -> None:
    other = other_base(adapter)
    if idle := resolve_names(adapter, base):
        log.warning("%s adapts %s, which no output depends on, so those are left out.", adapter.label, a_few(idle, 1))
    try:
        _check_shapes(adapter, base)
    except InputError as error:
        if other:
            raise other.refusal(adapter.label) from error
        _refuse_unnamed_submodule(adapter, base)
        raise
    if other and other.recorded:
        log.warning("%s fits %s, but %s.", adapter.label, base.source.label, other.evidence)


def supply_weights(adapter: AdapterSource, base: Base) -> None:
    adapter.use_base(base)
    _warn_of_rounding(adapter, base)
    # Replacing the base's tensors may have added layers.
    _check_shapes(adapter, base)


def _warn_of_rounding(adapter: AdapterSource, base: Base) -> None:
    remedy = "run `webpack-lora pack ADAPTER --base ORIGINAL --out packed` on the trainer's files, and use packed/"
    if adapter.holds_rounding:
        log.warning(
            "%s holds copies of the base's matrices, and %s is already rounded. Its update then includes that "
            "rounding, so it may be much larger, and suits only this base. To avoid that, %s.",
            adapter.label,
            base.source.label,
            remedy,
        )
    elif adapter.packed and (other := _other_rounding(adapter.packed.manifest, base)):
        log.warning(
            "%s was packed against a base %s, and includes its rounding. Use that packed base, or %s.",
            adapter.label,
            other,
            remedy,
        )


def _other_rounding(manifest: Config, base: Base) -> str | None:
    if (quant := manifest.text("base_quant", base.quant)) != base.quant:
        return f"in {quant}"
    if (calibration := manifest.text("base_calibration", base.calibration)) != base.calibration:
        return "with another calibration" if calibration else "with no calibration"
    return None


def fit_to_any_base(adapter: AdapterSource, source: Source, options: BaseOptions | None = None) -> BaseWeights:
    """Lets an adapter take what it needs from a base of any architecture, and checks that they fit where we can."""
    try:
        base = open_base(source, options)
    except CannotRun:
        config = None if adapter.packed else adapter.adapter.config
        transposed = config.flag("fan_in_fan_out") if config else any(".c_attn" in name for name in adapter.shapes)
        foreign = UnsupportedBaseWeights(source.files, adapter.shapes, transposed=transposed)
        log.info("webpack-lora cannot run %s, so the adapter's shapes are not checked against it.", source.label)
        adapter.use_names((), foreign.layer_names())
        adapter.use_base(foreign)
        return foreign
    match_layers(adapter, base)
    supply_weights(adapter, base)
    return base


def _idle_layers(adapter: AdapterSource, base: Base) -> dict[str, str]:
    """Those that the model has and never runs, each with a pattern for --skip. None if that would leave nothing."""
    modules, changed = base.modules(), adapter.modules
    patterns = {name: base.architecture.skip_pattern(name) for name in changed if name not in modules}
    idle = {name: pattern for name, pattern in patterns.items() if pattern}
    return idle if len(idle) == len(patterns) < len(changed) else {}


def _refuse_unnamed_submodule(adapter: AdapterSource, base: Base) -> None:
    """PEFT records which part of a model it wrapped only if it was given no task_type."""
    if adapter.packed:
        # With no base, `pack` takes some of these layers for a language model's.
        trained = {name.removeprefix("model."): shape for name, shape in adapter.shapes.items()}
        where = f"the {PEFT_CONFIG} that it was packed from, and pack it again"
    elif adapter.adapter.config:
        trained = {each.name: each.layer.shape for each in adapter.adapter.modules if each.layer}
        where = adapter.adapter.config.label
    else:
        return
    layers = base.linear_layers()
    fitting = {
        name: path
        for name, path in adapter.naming.submodules.items()
        if trained and all(layers.get(f"{path}.{layer}") == shape for layer, shape in trained.items())
    }
    if fitting:
        keys = " or ".join(f'"auto_mapping": {{"base_model_class": "{name}"}}' for name in fitting)
        raise InputError(
            f"{adapter.label} seems to have been trained on {' or '.join(fitting.values())} alone, "
            f"and its config does not say so.\nSet {keys} in {where}."
        )


def _check_shapes(adapter: AdapterSource, base: Base) -> None:
    layers, shapes = base.linear_layers(), adapter.shapes
    misfit = f"{adapter.label} does not fit {base.source.label}"
    remedy = "Name the model that it was trained on with --base."
    if missing := [name for name in shapes if name not in layers]:
        for fused, parts in Naming(base.architecture.module_names).fused_layers.items():
            if any(name.endswith(parts) for name in missing) and any(name.endswith(fused) for name in layers):
                remedy = (
                    f"This base fuses {', '.join(part.lstrip('.') for part in parts)}, so it needs all of them, "
                    "from the trainer's own files. If it is the wrong base, name the right one with --base."
                )
        raise InputError(f"{misfit}, which runs no linear layer named {a_few(missing)}.\n{remedy}")
    # Whether it resized the vocabulary shows only once it has the base's weights.
    resizable = token_layers(layers) if adapter.needs_base else {}
    ours: list[tuple[str, tuple[int, ...], tuple[int, ...] | None]]
    ours = [(name, shape, layers[name]) for name, shape in shapes.items() if name not in resizable]
    ours += [(name, rows.base_shape, layers.get(name)) for name, rows in adapter.deltas.rows.items()]
    floats = base.float_tensors() if adapter.deltas.floats else {}
    ours += [(name, delta.shape, floats.get(name)) for name, delta in adapter.deltas.floats.items()]
    for name, own, theirs in ours:
        if own != theirs:
            there = f"{list(theirs)} in" if theirs else "not in"
            raise InputError(f"{misfit}: {name} is {list(own)} in the adapter and {there} the base.\n{remedy}")
    if adapter.deltas.vocabulary and not base.architecture.takes_added_tokens:
        raise InputError(
            f"{adapter.label} resizes the vocabulary to {adapter.deltas.vocabulary:,} tokens. That is implemented for "
            f"language models, and {base.source.label} is a {base.architecture.task} model.\n"
            "Merge it with PEFT's `merge_and_unload()`, save that with its tokenizer, and give the folder as --base."
        )
