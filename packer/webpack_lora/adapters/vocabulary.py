"""Finds the rows that an adapter changes in, or adds to, its base's embedding and head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..formats.tensor import Floats, Indices, Tensor
from ..formats.update import Update
from ..formats.weight_deltas import TokenRows
from ..support.config import Config
from ..support.errors import InputError
from ..support.progress import log
from .base_weights import BaseWeights
from .copies import changed_rows, difference, refusal
from .modules import token_layers
from .placement import BaseChange


@dataclass(frozen=True)
class _Saved:
    """What a file holds of one layer."""

    weight: Tensor | None
    frozen: Tensor | None
    """The matrix that the model had before PEFT wrapped it, which a tied layer shares."""
    tokens: Tensor | None
    """The rows of PEFT's trainable tokens."""
    apart: bool
    """Whether it was trained as a copy of its own, which unties it."""


def trained_tables(base: BaseWeights, changes: Sequence[BaseChange], config: Config) -> dict[str, Tensor]:
    """The weight that PEFT would give each embedding and head, before any LoRA on it."""
    layers = token_layers(base.linear_layers())
    saved = {layer: _saved(layer, changes, config) for layer in layers}
    partners = {**base.tied, **{embedding: head for head, embedding in base.tied.items()}}
    tables: dict[str, Tensor] = {}
    tokens: dict[str, tuple[Indices, Tensor]] = {}
    for layer, own in saved.items():
        partner = saved.get(partners.get(layer, ""))
        if table := own.weight or own.frozen or (partner and partner.frozen):
            tables[layer] = table
        # A tied head follows the embedding's trainable tokens, and not the other way round.
        followed = None if own.apart else base.tied.get(layer)
        if rows := own.tokens or (saved[followed].tokens if followed in saved else None):
            tokens[layer] = (_token_ids(rows, config, layer, followed), rows)

    for layer, table in tables.items():
        if table.shape[1:] != layers[layer][1:]:
            raise refusal(table, f"is {list(table.shape)}, and cannot replace the base's {list(layers[layer])}")
    size = _size(tables, tokens, max(shape[0] for shape in layers.values()))
    for layer, shape in layers.items():
        if layer not in tables and (layer in tokens or size != shape[0]):
            original = base.tensor(f"{layer}.weight")
            assert original is not None
            if size - shape[0] > (tokens[layer][0] >= shape[0]).sum() if layer in tokens else size > shape[0]:
                log.warning(
                    "The adapter adds tokens, and lacks some of their rows in %s. "
                    "Those are the mean of the other rows, as resize_token_embeddings makes them.",
                    layer,
                )
            tables[layer] = _resized(original, size)
        if layer in tokens:
            tables[layer] = _with_tokens(tables[layer], *tokens[layer])
    return tables


def token_rows(table: Tensor, original: Tensor, update: Update | None) -> TokenRows | None:
    """None for a table that is the base's. `update` is that of a LoRA on the table, whose added rows it takes over."""
    (count, width), size = original.shape, table.shape[0]
    ids = changed_rows(table, original)
    if size == count and not len(ids):
        return None
    moved = difference(table, original).gathered(ids)

    def changes(start: int, stop: int) -> Floats:
        values = moved.rows(start, stop)
        return values if update is None or update.gain is None else values * (1 + update.gain[ids[start:stop], None])

    def added(start: int, stop: int) -> Floats:
        values = table.rows(count + start, count + stop)
        return values + update.difference(values, count + start) if update else values

    new = replace(table, shape=(max(0, size - count), width), load=added)
    return TokenRows((count, width), size, ids, replace(moved, load=changes), new)


def _saved(layer: str, changes: Sequence[BaseChange], config: Config) -> _Saved:
    parts = {change.role: change.tensor for change in changes if change.layer == layer}
    # PEFT matches these by the end of a name.
    apart = any(layer.endswith(name) for name in config.texts("modules_to_save"))
    weight = parts.get("weight")
    frozen = None if apart else weight
    shared = weight if config.flag("ensure_weight_tying") else frozen or parts.get("original_weight")
    return _Saved(weight, shared, parts.get("tokens"), apart)


def _token_ids(rows: Tensor, config: Config, layer: str, followed: str | None) -> Indices:
    key = "token_indices" if config.has("token_indices") else "trainable_token_indices"
    if isinstance(config.data.get(key), dict):
        config = config.section(key)
        key = next((key for name in (layer, followed or layer) for key in config.data if name.endswith(key)), layer)
    ids = config.integers(key, [], least=0)
    if rows.shape[0] != len(ids) or len(set(ids)) != len(ids):
        raise InputError(
            f"{rows.file}: {rows.name} has {rows.shape[0]} rows, and trainable_token_indices names "
            f"{len(set(ids))} tokens for it.\nRestore the adapter_config.json that PEFT saved with it."
        )
    return np.array(ids, np.intp)


def _size(tables: Mapping[str, Tensor], tokens: Mapping[str, tuple[Indices, Tensor]], count: int) -> int:
    """How many tokens the model had in training."""
    first = next(iter(tables.values()), None)
    for table in tables.values():
        if first and table.shape[0] != first.shape[0]:
            raise refusal(table, f"has {table.shape[0]:,} rows, and {first.name} has {first.shape[0]:,}")
    for ids, rows in tokens.values():
        # With no copy to say so, new tokens can only follow the base's, at most a little padding apart.
        if ids.max() >= (size := first.shape[0] if first else 2 * count + len(ids)):
            raise refusal(rows, f"is for token {ids.max():,}, and the model has {size if first else count:,}")
    return first.shape[0] if first else max([count, *(int(ids.max()) + 1 for ids, _ in tokens.values())])


def _resized(table: Tensor, size: int) -> Tensor:
    count, width = table.shape
    mean = sum(slab.sum(axis=0, dtype=np.float64) for slab in table.slabs()) / count if size > count else 0

    def load(start: int, stop: int) -> Floats:
        values = np.full((stop - start, width), mean, np.float32)
        if start < count:
            values[: count - start] = table.rows(start, min(stop, count))
        return values

    return replace(table, shape=(size, width), load=load)


def _with_tokens(table: Tensor, ids: Indices, rows: Tensor) -> Tensor:
    """Despite their name, PEFT's deltas replace the rows."""
    if rows.shape[1:] != table.shape[1:]:
        raise refusal(rows, f"is {list(rows.shape)}, and the base's rows have {table.shape[1]} values")
    trained = rows.read()

    def load(start: int, stop: int) -> Floats:
        values, here = table.rows(start, stop).copy(), (start <= ids) & (ids < stop)
        values[ids[here] - start] = trained[here]
        return values

    return replace(table, load=load)
