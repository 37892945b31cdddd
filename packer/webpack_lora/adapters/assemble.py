"""Makes a layer from the tensors of one module, by the method that their roles imply."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from ..formats.fullrank import DenseDelta, Hadamard, Kronecker
from ..formats.tensor import Floats, Tensor
from ..support.errors import InputError
from .layer import Initialisation, Layer, Pair
from .modules import is_embedding
from .peft_options import recoverable_initialisation
from .scales import Scales

LARGEST_RANK = 4096
MAX_FULL_VALUES = 2**30


@dataclass
class Module:
    name: str
    parts: dict[str, Tensor]
    """By role. Each is taken out as it is used."""
    scales: Scales

    def layer(self) -> Layer | None:
        """None where the module has no update of its matrix. Its copies of the base's tensors are left in `parts`."""
        self._transpose()
        if "singular_values" in self.parts or (self.scales.is_adalora and "down" in self.parts):
            return self._adalora()
        alpha = self._alpha() if len(self.parts) > 1 else None
        methods = {"down": self._lora, "up": self._lora, "lokr": self._lokr, "hada": self._loha}
        # That of a vector, such as a norm's weight, is left in `parts` too.
        if "diff" in self.parts and len(self.parts["diff"].shape) > 1:
            methods["diff"] = self._diff
        layer = None
        for start, method in methods.items():
            if any(role.partition("_w")[0] == start for role in self.parts):
                layer = method(alpha) if layer is None else self._together(layer, method(alpha))
        if layer and "diff_bias" in self.parts:
            layer = replace(layer, biases=(*layer.biases, self._vector("diff_bias", layer.shape[0]).read))
        return self._dora(layer) if layer and "magnitude" in self.parts else layer

    def _transpose(self) -> None:
        for role in [role for role in self.parts if role.endswith(".T")]:
            tensor = self._matrix(role)
            if is_embedding(self.name) and not role.startswith("table"):
                self._refuse(tensor, "adapts an embedding in MLX's way, which is not implemented")
            if (plain := role.removeprefix("table_").removesuffix(".T")) in self.parts:
                self._refuse(tensor, f"repeats {self.parts[plain].name}")
            self.parts[plain] = tensor.derived(tensor.shape[::-1], lambda values: np.ascontiguousarray(values.T))

    def _alpha(self) -> float | None:
        if "alpha" not in self.parts:
            return None
        tensor = self.parts.pop("alpha")
        # Not `read`, which refuses infinity. That is what ai-toolkit's unused alpha of a LoKr becomes in float16.
        return float(tensor.load(0, 1).item()) if tensor.size == 1 else self._refuse(tensor, "should be one number")

    def _lora(self, alpha: float | None) -> Layer:
        kernel = self.parts["down"].shape[2:] if "down" in self.parts else ()
        down, up = self._matrices("down", "up")
        thirds = self.scales.fused_parts
        pairs: tuple[Pair, ...]
        if thirds and down.shape[0] == up.shape[1] * sum(thirds):
            scale = self.scales.of(self.name, up.shape[1], alpha)
            pairs = (Pair(down, self._spread(up, thirds), scale),)
        else:
            self._check_rank(down, up)
            blocks = self.scales.blocks(self.name, down.shape[0], alpha)
            pairs = tuple(_block(down, up, ranks, scale) for ranks, scale in blocks)
        layer = Layer((pairs[0].up.shape[0], down.shape[1]), pairs, kernel=kernel)
        if method := recoverable_initialisation(self.scales.config):
            layer = replace(layer, initialisation=Initialisation(method, self.name))
        if "up_bias" not in self.parts:
            return layer
        bias = self._vector("up_bias", layer.shape[0])
        return replace(layer, biases=(lambda: bias.read() * np.float32(pairs[0].scale),))

    def _adalora(self) -> Layer | None:
        """A pair with a weight for each rank between its factors. None if training has pruned every rank."""
        roles = ("down", "up", "singular_values")
        if "singular_values" not in self.parts:
            self._refuse(self.parts["down"], "has no lora_E, though its config sets peft_type to ADALORA")
        if not self.scales.is_adalora:
            self._refuse(self.parts["singular_values"], "is AdaLoRA's, and needs the adapter_config.json that says so")
        if all(role in self.parts and self.parts[role].size == 0 for role in roles):
            for role in roles:
                del self.parts[role]
            return None
        if not {"down", "up"} & self.parts.keys():
            self._refuse(self.parts["singular_values"], "belongs to no update: its factors are missing")
        pair, weights = self._pair("down", "up"), self._matrix("singular_values")
        if weights.shape != (pair.rank, 1):
            self._refuse(weights, f"should have {pair.rank} values")
        down = pair.down.derived(pair.down.shape, lambda values: values * weights.read())
        return Layer((pair.up.shape[0], down.shape[1]), (Pair(down, pair.up, self.scales.of_adalora()),))

    def _spread(self, up: Tensor, enabled: list[bool]) -> Tensor:
        """PEFT in 2023 gave each chosen part of a fused layer a pair of its own. Together they are one wider pair."""
        (rows, spare), rank = divmod(up.shape[0], sum(enabled)), up.shape[1]
        if spare:
            self._refuse(up, "does not divide into the parts that enable_lora names")

        def spread(values: Floats) -> Floats:
            whole = np.zeros((len(enabled), rows, sum(enabled), rank), np.float32)
            for pair, part in enumerate(np.flatnonzero(enabled)):
                whole[part, :, pair] = values[pair * rows : (pair + 1) * rows]
            return whole

        return up.derived((len(enabled) * rows, sum(enabled) * rank), spread)

    def _lokr(self, alpha: float | None) -> Layer:
        factors: list[Tensor | Pair] = [
            self._matrix(factor) if factor in self.parts else self._pair(f"{factor}_b", f"{factor}_a")
            for factor in ("lokr_w1", "lokr_w2")
        ]
        ranks = [factor.rank for factor in factors if isinstance(factor, Pair)]
        scale = self.scales.of_product(self.name, ranks[-1] if ranks else None, alpha)
        shapes = [
            (factor.up.shape[0], factor.down.shape[1]) if isinstance(factor, Pair) else factor.shape
            for factor in factors
        ]

        def product() -> DenseDelta:
            left, right = (
                factor.factors().dense() if isinstance(factor, Pair) else factor.read() for factor in factors
            )
            return Kronecker.of(left * np.float32(scale), right)

        return self._full((shapes[0][0] * shapes[1][0], shapes[0][1] * shapes[1][1]), product)

    def _loha(self, alpha: float | None) -> Layer:
        first, second = (self._pair(f"{factor}_b", f"{factor}_a") for factor in ("hada_w1", "hada_w2"))
        shape = (first.up.shape[0], first.down.shape[1])
        if shape != (second.up.shape[0], second.down.shape[1]):
            self._refuse(second.up, f"and {first.up.name} make products of different shapes")
        first = replace(first, scale=self.scales.of_product(self.name, first.rank, alpha))
        return self._full(shape, lambda: Hadamard.of(first.factors(), second.factors()))

    def _diff(self, alpha: float | None) -> Layer:
        diff = self._matrix("diff")
        return self._full((diff.shape[0], diff.shape[1]), lambda: DenseDelta(diff.read()))

    def _full(self, shape: tuple[int, int], product: Callable[[], DenseDelta]) -> Layer:
        if math.prod(shape) > MAX_FULL_VALUES:
            raise InputError(f"{self.name} would be {list(shape)} in full. The limit is {MAX_FULL_VALUES:,} values.")
        return Layer(shape, products=(product,))

    def _together(self, a: Layer, b: Layer) -> Layer:
        if a.shape != b.shape:
            raise InputError(f"{self.name} has updates of two shapes, {list(a.shape)} and {list(b.shape)}.")
        return a.joined(b)

    def _dora(self, layer: Layer) -> Layer:
        tensor, (outputs, inputs) = self.parts.pop("magnitude"), layer.shape
        by_column = tensor.shape[:1] == (1,) and outputs > 1 if len(tensor.shape) > 1 else is_embedding(self.name)
        # PEFT gives a convolution's magnitudes the shape of its output, [1, channels, 1, ...].
        by_column &= not (len(tensor.shape) > 2 and "lora_magnitude_vector" in tensor.name)
        shape = (1, inputs) if by_column else (outputs,)
        if tensor.size != math.prod(shape):
            self._refuse(tensor, f"is {list(tensor.shape)}, which fits no side of a {list(layer.shape)} layer")
        return replace(layer, magnitude=tensor.derived(shape, lambda values: values))

    def _pair(self, down_role: str, up_role: str) -> Pair:
        down, up = self._matrices(down_role, up_role)
        self._check_rank(down, up)
        return Pair(down, up, 1.0)

    def _matrices(self, *roles: str) -> list[Tensor]:
        if any(role not in self.parts for role in roles):
            there = next((self.parts[role] for role in roles if role in self.parts), None)
            if there is None:
                raise InputError(f"{self.name} lacks {' and '.join(roles)}, so half of its product is missing.")
            self._refuse(there, "is half of a pair, and its other half is missing")
        return [self._matrix(role) for role in roles]

    def _matrix(self, role: str) -> Tensor:
        """A convolution's taps count among its inputs."""
        tensor = self.parts.pop(role)
        if len(tensor.shape) < 2 or tensor.size == 0:
            self._refuse(tensor, f"is {list(tensor.shape)}, and only the update of a matrix can be represented")
        return replace(tensor, shape=(tensor.shape[0], math.prod(tensor.shape[1:])))

    def _vector(self, role: str, outputs: int) -> Tensor:
        tensor = self.parts.pop(role)
        return tensor if tensor.shape == (outputs,) else self._refuse(tensor, f"should have {outputs} values")

    def _check_rank(self, down: Tensor, up: Tensor) -> None:
        if down.shape[0] != up.shape[1]:
            self._refuse(up, f"has rank {up.shape[1]}, but {down.name} has rank {down.shape[0]}")
        if down.shape[0] > LARGEST_RANK:
            self._refuse(down, f"has rank {down.shape[0]:,}. The limit is {LARGEST_RANK:,}")

    def _refuse(self, tensor: Tensor, why: str) -> NoReturn:
        raise InputError(f"{tensor.file}: {tensor.name} {why}.")


def _block(down: Tensor, up: Tensor, ranks: slice, scale: float) -> Pair:
    rank = ranks.stop - ranks.start
    if rank == down.shape[0]:
        return Pair(down, up, scale)
    rows = down.derived((rank, down.shape[1]), lambda values: values[ranks])
    return Pair(rows, up.derived((up.shape[0], rank), lambda values: values[:, ranks]), scale)
