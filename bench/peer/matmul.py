"""One int8 matmul, at the shapes of klein-4B's."""

from collections.abc import Iterator

import torch
from onnx import TensorProto, helper
from webpack_lora.formats.schemes.int8 import dequantise_rows, quantise_rows

from ..random_pipeline import repeating
from .contest import Work, save
from .graphs import EIGHT_BIT, graph_of

SHAPES = ((3072, 3072), (18432, 3072), (3072, 12288))


def tokens_on(software: bool) -> int:
    return 128 if software else 1536


def _work(tokens: int, outputs: int, inputs: int) -> Work:
    torch.manual_seed(0)
    steps, scales = quantise_rows((repeating(outputs, inputs) / inputs**0.5).numpy())
    save(steps=steps, scales=scales)
    feeds = save(x=repeating(tokens, inputs).numpy())
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [tokens, inputs])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [tokens, outputs])
    graph = graph_of([helper.make_node("MatMul", ["x", "w"], ["y"])], [x], [y], {"w": dequantise_rows(steps, scales).T})
    task = {"kind": "matmul", "feeds": feeds}
    return Work(f"matmul {tokens} x {outputs} x {inputs}", task, {"": lambda: graph}, EIGHT_BIT)


def works(software: bool) -> Iterator[Work]:
    return (_work(tokens_on(software), *shape) for shape in SHAPES)
