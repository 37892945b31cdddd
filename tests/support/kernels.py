"""Runs a kernel, and holds it to PyTorch in float64. Padding and unwritten outputs hold NaN."""

import base64

import numpy as np
import torch
from support.packed import relative
from support.variants import PORTABLE
from webpack_lora.formats.schemes.registry import SCHEMES

TOLERANCE = 2e-5
# A few roundings to 11 bits. verify allows a whole model 2e-2.
FLOAT16_TOLERANCE = 4e-3
TYPES = {"f32": "<f4", "f16": "<f2", "u32": "<i4"}
REDUCTIONS = ["single-thread", "workgroup", "subgroup"]


def encoded(value):
    if isinstance(value, torch.Tensor):
        int8 = value.dtype == torch.int8
        raw = (value if int8 else value.detach().float()).contiguous().numpy().tobytes()
        return {"base64": base64.b64encode(raw).decode(), "shape": list(value.shape), "int8": int8}
    if isinstance(value, dict):
        return {key: encoded(item) for key, item in value.items()}
    return [encoded(item) for item in value] if isinstance(value, list) else value


class Kernels:
    def __init__(self, units, pretended=None, **variants):
        torch.manual_seed(0)
        self.units, self.variants, self.pretended = units, PORTABLE | variants, pretended
        self.float16 = any(name.endswith("float16") for name in self.variants.values())
        self.int8 = self.variants["matmul"].endswith("int8")

    def run(self, name, part_bytes=None, **args):
        call = {"name": name, "variants": self.variants, "partBytes": part_bytes, "pretended": self.pretended}
        result = self.units("kernel", call | {"args": encoded(args)})
        values = np.frombuffer(base64.b64decode(result["base64"]), TYPES[result["type"]])
        return values.reshape(result["rows"], -1)[:, : result.get("cols")]

    def __call__(self, name, expected, part_bytes=None, **args):
        """Returns the worst row's error."""
        actual = self.run(name, part_bytes, **args)
        assert actual.shape == expected.shape
        errors = np.linalg.norm(actual - expected.numpy(), axis=1) / np.linalg.norm(expected.numpy(), axis=1)
        assert errors.max() < (FLOAT16_TOLERANCE if self.float16 else TOLERANCE), errors.max()
        return errors.max()

    def backward(self, name, expected, part_bytes=None, **args):
        """Holds each array that a function of gradients.ts gives to the expected one of its name."""
        call = {"name": name, "variants": self.variants, "partBytes": part_bytes, "args": encoded(args)}
        found = self.units("backward", call)
        assert found.keys() == expected.keys()
        for key, wanted in expected.items():
            actual = np.frombuffer(base64.b64decode(found[key]), "<f4").reshape(wanted.shape)
            assert relative(actual, wanted.detach().numpy()) < TOLERANCE, key

    def inputs(self, x):
        """In int8, values that its rounding leaves as they are, so that it can be held to float32's tolerance."""
        return in_int8_blocks(x) if self.int8 else x


def in_int8_blocks(x):
    blocks = torch.nn.functional.pad(x, (0, -x.shape[1] % 32)).unflatten(1, (-1, 32))
    step = blocks.abs().amax(-1, keepdim=True).clamp(1e-30) / 127
    return ((blocks / step).round() * step).flatten(1)[:, : x.shape[1]]


def randn(*shape):
    return torch.randn(*shape).double()


def int8_matrix(rows, cols):
    steps, scales = torch.randint(-127, 128, (rows, cols), dtype=torch.int8), (torch.rand(rows).double() + 0.5) / 2**10
    return steps, scales.float().double(), steps.double() * scales.float().double()[:, None]


def grouped_matrix(name, rows, cols):
    parts = SCHEMES[name].quantise((randn(rows, cols) + randn(rows, 1)).float().numpy())
    planes = [torch.tensor(part.view(np.int8)) for part in parts[:-1]]
    args = {"w": planes[0], "scheme": name, "planes": planes, "scales": torch.tensor(parts[-1]), "cols": cols}
    return args, torch.tensor(SCHEMES[name].decode(parts, cols)).double()


def adapter(rank, rows, cols):
    (down, down_scales, a), (up, up_scales, b) = int8_matrix(rank, cols), int8_matrix(rows, rank)
    return {"rank": rank, "down": down, "downScales": down_scales, "up": up, "upScales": up_scales * 16}, 16 * b @ a
