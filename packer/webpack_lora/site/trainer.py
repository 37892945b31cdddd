"""The files that a site trains with. They lie in a folder of their own, which only a visitor who trains downloads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..bases.base import Base
from ..support.bundled import bundled
from ..support.errors import InputError
from ..support.templates import bundled_environment
from ..tasks.task import Task, why_untrainable
from .options import BuildOptions

_FOLDER = "assets/train"


class Trainer:
    def __init__(self, task: Task, base: Base, options: BuildOptions) -> None:
        """Finds the sample at once, so that a mistake shows before the base is packed."""
        self._template = task.template
        unable = why_untrainable(task, base.architecture)
        self.present = not unable and options.get("train", True)
        self.sample: dict[str, Path] = {}
        if (given := options.get("training_sample")) is not None and not self.present:
            why = unable or "--no-train was given"
            raise InputError(f"--training-sample has no use, because {why}.")
        if not (task.training and self.present):
            return
        if given is not None and not Path(given).exists():
            raise InputError(f"{given} does not exist.")
        if path := Path(given) if given is not None else task.training.sample and bundled(task.training.sample):
            files = task.training.files(path)
            # A single file's name is its whole path, which must not be published.
            self.sample = files if path.is_dir() else {path.name: path}

    def runtime_files(self) -> dict[str, bytes]:
        return {f"{_FOLDER}/trainer.js": bundled("train/trainer.js").read_bytes()} if self.present else {}

    def panel_files(self, base: Mapping[str, Any]) -> dict[str, bytes]:
        if not self.present:
            return {}
        stored = {name: f"sample/{number}.bin" for number, name in enumerate(self.sample)}
        template = bundled_environment().get_template(f"webpack-lora/train-{self._template}.html")
        files = {
            "panel.js": bundled("train/panel.js").read_bytes(),
            "panel.css": bundled("templates/train.css").read_bytes(),
            # Some hosts redirect a request for an .html file, or add a script to it.
            "panel.txt": template.render(sample=stored, base=base).encode(errors="replace"),
            **{stored[name]: path.read_bytes() for name, path in self.sample.items()},
        }
        return {f"{_FOLDER}/{name}": data for name, data in files.items()}
