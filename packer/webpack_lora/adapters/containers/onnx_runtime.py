"""ONNX Runtime's training checkpoints, through the schema in its own wheel."""

import math
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...formats.tensor import Tensor
from ...support.errors import InputError, damage_explained
from .container import Container, check_tensor_count, checked_shape
from .dtypes import DTYPES, stored_tensor

IDENTIFIER = b"ODTC"
_TYPES = {1: "F32", 10: "F16", 11: "F64", 16: "BF16"}


def read_checkpoint(path: Path, label: str) -> Container:
    """The trained tensors. The frozen ones are the base's, in whatever form the device ran it."""
    try:
        # Importing this puts the schema on the path.
        import_module("onnxruntime.tools.ort_format_model")
        schema = import_module("ort_flatbuffers_py.fbs.Checkpoint")
    except ImportError as error:
        raise InputError(
            f"{label} is an ONNX Runtime checkpoint, and onnxruntime is not installed.\n"
            "Install webpack-lora with its [onnx] extra."
        ) from error
    with damage_explained(label, "ONNX Runtime"):
        mapped = np.memmap(path, np.uint8, "r")
        state = schema.Checkpoint.GetRootAs(mapped.data).ModuleState()
        if state.IsNominalState():
            raise InputError(f"{label} is a nominal checkpoint: it has names and no data.\nUse one saved in training.")
        check_tensor_count(label, state.RequiresGradParamsLength())
        stored = map(state.RequiresGradParams, range(state.RequiresGradParamsLength()))
        tensors = [_tensor(path, label, each, mapped.ctypes.data) for each in stored]
    return Container("ONNX Runtime checkpoint", {tensor.name: tensor for tensor in tensors})


def _tensor(path: Path, label: str, stored: Any, mapped_at: int) -> Tensor:
    name = stored.Name().decode()
    shape = checked_shape(label, name, [stored.Dims(i) for i in range(min(stored.DimsLength(), 9))])
    if stored.DataType() not in _TYPES:
        raise InputError(f"{label}: {name} has ONNX type {stored.DataType()}, which is not a float.")
    dtype = DTYPES[_TYPES[stored.DataType()]]
    if stored.ExternalDataOffset() >= 0:
        return stored_tensor(Path(f"{path}.data"), f"{label}.data", name, shape, dtype, stored.ExternalDataOffset())
    if stored.RawDataLength() != math.prod(shape) * dtype.size:
        raise InputError(f"{label} is damaged: the bytes of {name} do not match its shape.")
    return stored_tensor(path, label, name, shape, dtype, stored.RawDataAsNumpy().ctypes.data - mapped_at)
