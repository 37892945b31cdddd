"""A base model as upstream saved it, planned from its configs alone so that mistakes show before any download."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..formats.tensor import Tensor
from ..sources.archive import ZipFiles
from ..support.config import Config, json_bytes
from ..support.files import Files, LocalFiles
from .architecture import Architecture
from .component import Component

CONFIG = "config.json"
PIPELINE_INDEX = "model_index.json"


@dataclass(frozen=True)
class Checkpoint:
    architecture: Architecture
    defaults: dict[str, Any]
    """A site's settings, where the user gives none."""
    components: list[Component]
    configs: dict[str, Config]
    """Upstream's own, by their paths. They are shipped for the oracle."""
    tokenizer_files: Files

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of every tensor, by its packed name."""
        return {part.prefix + tensor.name: tensor.shape for part in self.components for tensor in part.tensors}

    def matrices(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the tensors that are quantised, by their packed names."""
        return {part.prefix + t.name: t.shape for part in self.components for t in part.tensors if t.quantised}

    def download_bytes(self) -> int:
        return sum(part.files.download_bytes(name) for part in self.components for name in part.weights_files())

    def stamps(self) -> list[object]:
        """Changes if a file of weights on this machine does."""
        paths: list[Path] = []
        for part in self.components:
            if isinstance(part.files, LocalFiles):
                paths += map(part.files.path, part.weights_files())
            elif isinstance(part.files, ZipFiles):
                paths.append(part.files.archive)
        return [(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in paths]

    def open(self) -> dict[str, Tensor]:
        return {name: tensor for part in self.components for name, tensor in part.open().items()}

    def config_files(self) -> dict[str, bytes]:
        return {name: _as_shipped(config) for name, config in self.configs.items()}


def _as_shipped(config: Config) -> bytes:
    """Without the paths of the machine that saved it."""
    kept = {key: value for key, value in config.data.items() if not key.endswith("name_or_path")}
    for key, value in kept.items():
        try:
            json_bytes(value)
        except ValueError:
            config.wrong(key, "free of NaN and infinity, which JSON lacks")
    return json_bytes(kept)
