"""The adapter that MobileTransformers' training_config.json describes. It has shapes and scales, and no values."""

import numpy as np

from ..formats.tensor import Tensor
from ..support.config import Config
from .adapter import Adapter
from .dialects import recognise
from .modules import Naming
from .read import assemble_adapter
from .settings import Settings, declared_shapes, training_scales
from .tensors import group, parse_keys


def declared_adapter(config: Config, naming: Naming) -> Adapter:
    declared = declared_shapes(config)
    if not declared:
        config.wrong("trainable_tensor_specs", "the shapes of the trained tensors")
    tensors = {
        name: Tensor(name, config.label, shape, "F32", lambda *_: np.empty(0, np.float32))
        for name, shape in declared.items()
    }
    keys = parse_keys(list(tensors), naming, config.label)
    settings = Settings({"": training_scales(config)})
    return assemble_adapter(
        config.label, group(tensors, keys, config.label), recognise(list(keys), naming), settings, naming, None
    )
