"""ONNX graphs for the peer: exported from PyTorch, with the matrices in its 8-bit form."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from webpack_lora.formats.schemes.int8 import dequantise_rows, quantise_rows

MICROSOFT = "com.microsoft"
# From opset 23 on, attention and RMS norm are single operators. Before it, the peer fuses what it recognises.
_OPSETS = (20, 23)


@dataclass(frozen=True)
class Weights:
    """`MatMulNBits` with blocks of this size, or with none the float matrices. Level 4 rounds activations too."""

    block: int = 0
    level: int = 0

    def __str__(self) -> str:
        return f"8 bits in blocks of {self.block}, accuracy {self.level}" if self.block else "float weights"

    def applied(self, source: onnx.ModelProto) -> onnx.ModelProto:
        model = copy.deepcopy(source)
        graph = model.graph
        matrices = {each.name: each for each in graph.initializer if len(each.dims) == 2}
        made: dict[str, onnx.TensorProto] = {}
        for node in graph.node:
            matrix = matrices.get(node.input[1]) if node.op_type == "MatMul" else None
            if not self.block or matrix is None or matrix.dims[0] % self.block:
                continue
            (inputs, outputs), names = matrix.dims, [f"{matrix.name}.q", f"{matrix.name}.s"]
            steps, scales = quantise_rows(np.ascontiguousarray(numpy_helper.to_array(matrix).T))
            levels = (steps.view(np.uint8) ^ 128).reshape(outputs, -1, self.block)
            for name, array in zip(names, (levels, np.repeat(scales, inputs // self.block)), strict=True):
                made[name] = numpy_helper.from_array(array, name)
            sizes: dict[str, Any] = {"K": inputs, "N": outputs, "block_size": self.block, "accuracy_level": self.level}
            operands = [node.input[0], *names]
            node.CopyFrom(helper.make_node("MatMulNBits", operands, node.output, domain=MICROSOFT, bits=8, **sizes))
        used = {name for node in graph.node for name in node.input}
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in used:
                del graph.initializer[index]
        graph.initializer.extend(made.values())
        if all(each.domain != MICROSOFT for each in model.opset_import):
            model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
        return model


FLOAT = Weights()
# At level 0, only blocks of 32 reach the peer's fast kernel: blocks of 128 take thirty times as long.
EIGHT_BIT = (Weights(32, 0), Weights(32, 4), Weights(128, 4))


def round_like_the_packer(network: torch.nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Embedding):
            layer.weight.data = torch.from_numpy(dequantise_rows(*quantise_rows(layer.weight.detach().numpy())))


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[..., torch.Tensor], networks: Sequence[torch.nn.Module]) -> None:
        super().__init__()
        self.function, self.networks = function, torch.nn.ModuleList(networks)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.function(*inputs)


def exported(
    function: Callable[..., torch.Tensor], networks: Sequence[torch.nn.Module], inputs: Mapping[str, torch.Tensor]
) -> dict[str, Callable[[], onnx.ModelProto]]:
    @cache
    def export(opset: int) -> onnx.ModelProto:
        options: dict[str, Any] = {"input_names": list(inputs), "output_names": ["y"], "opset_version": opset}
        with torch.no_grad():
            module = _Function(function, networks).eval()
            program: Any = torch.onnx.export(module, tuple(inputs.values()), verbose=False, **options)
        return _with_constant_matrices(program.model_proto)

    return {f"opset {opset}": partial(export, opset) for opset in _OPSETS}


def _with_constant_matrices(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter leaves a large weight behind a Transpose."""
    weights = {each.name: each for each in model.graph.initializer}
    for node in list(model.graph.node):
        if node.op_type == "Transpose" and (weight := weights.get(node.input[0])) and len(weight.dims) == 2:
            model.graph.initializer.append(numpy_helper.from_array(numpy_helper.to_array(weight).T, node.output[0]))
            model.graph.node.remove(node)
    return model


def graph_of(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    constants: Mapping[str, Any],
) -> onnx.ModelProto:
    tensors = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    graph = helper.make_graph(nodes, "work", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class GraphWriter:
    """For a graph in the peer's fused operators, which an export from PyTorch would not use."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Any] = {}

    def add(self, kind: str, inputs: list[Any], outputs: list[str] | None = None, **attributes: Any) -> Any:
        """An input is a value's name, or a tensor. Returns the first output's name."""
        for i, operand in enumerate(inputs):
            if not isinstance(operand, str):
                inputs[i] = f"constant{len(self.constants)}"
                self.constants[inputs[i]] = operand.detach().numpy()
        self.nodes.append(helper.make_node(kind, inputs, outputs or [f"value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def next_token_graph(self, logits: str, caches: Sequence[str], shape: Sequence[int]) -> onnx.ModelProto:
        """From tokens to the likeliest next one, with caches of a fixed shape that are updated in place."""
        self.add("Cast", [self.add("ArgMax", [logits], axis=2)], ["token"], to=TensorProto.INT32)
        described, whole, real = helper.make_tensor_value_info, TensorProto.INT32, TensorProto.FLOAT
        counts = [described("ids", whole, [1, "tokens"]), described("last", whole, [1]), described("total", whole, [])]
        inputs = [*counts, *(described(name, real, shape) for name in caches)]
        outputs = [described("token", whole, [1, 1, 1]), *(described(f"next.{name}", real, shape) for name in caches)]
        return graph_of(self.nodes, inputs, outputs, self.constants)


def in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """A language model's cache becomes float16 too."""
    kept = [each.name for each in (*model.graph.input, *model.graph.output) if "cache" not in each.name]
    converted: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=kept)
    return converted


def save_graph(model: onnx.ModelProto, path: Path) -> None:
    """With its weights apart, so that they go to the GPU without passing through the peer's 4 GB of memory."""
    data = path.with_suffix(".data")
    data.unlink(missing_ok=True)
    data.touch()
    onnx.save(model, path, save_as_external_data=True, location=data.name)
