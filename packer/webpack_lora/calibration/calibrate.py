"""A calibration from start to end: record some forward passes, weigh their tokens, then round a block at a time."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import transformers

from ..bases.base import CheckpointBase
from ..bases.quant import block_of, is_sensitive
from ..families.registry import family_of
from ..formats.manifest import TOKENIZER_DEFINITION
from ..formats.schemes.groups import GROUP, GroupedScheme
from ..formats.schemes.registry import finer_scheme
from ..formats.web_weights import Rounded
from ..oracle.calibration import CalibrationContext
from ..oracle.upstream import quietly
from ..support.errors import InputError
from ..support.progress import Progress, log
from .allocation import most_sensitive
from .lockstep import Call, in_lockstep
from .matrices import Matrices
from .moments import rounders
from .rounding import Rounder
from .sensitivity import measure
from .store import Store

T = TypeVar("T")

_VALUES_AT_ONCE = 2**24
_RUNNING = "Calibrating, 1 of 3: running the examples"
_WEIGHING = "Calibrating, 2 of 3: weighing the layers"
_ROUNDING = "Calibrating, 3 of 3: rounding"


def calibrate(
    base: CheckpointBase, examples: Sequence[Any], settings: Mapping[str, Any], store: Store, progress: Progress
) -> list[str]:
    """Adds the rounded matrices to the store, and returns their names."""
    found = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    device = torch.device("cpu" if os.environ.get("WEBPACK_LORA_GPU") == "software" else found)
    log.info("Calibrating on %s.", "the processor" if device.type == "cpu" else f"the GPU ({device.type})")
    try:
        with quietly(), torch.random.fork_rng(range(device.type != "cpu"), device_type=device.type):
            return _Calibration(base, settings, device, store, progress).run(examples)
    except RuntimeError as error:
        if device.type == "cpu":
            raise
        raise InputError(
            f"Calibration failed on the GPU: {str(error).partition(chr(10))[0]}\n"
            "Close other programs, or set WEBPACK_LORA_GPU=software to use the processor. What is done is kept."
        ) from error


class _Calibration:
    def __init__(
        self, base: CheckpointBase, settings: Mapping[str, Any], device: torch.device, store: Store, progress: Progress
    ) -> None:
        self.base, self.device, self.store, self.progress = base, device, store, progress
        parts = CalibrationContext(base.checkpoint, _tokenizer(base), settings, device)
        self.runner = family_of(base.architecture).calibration_runner()(parts)
        tied = {f"{head}.weight": f"{own}.weight" for head, own in base.tied.items()}
        stored_names = {name: name for name in base.matrices} | tied
        self.matrices = Matrices(self.runner.networks, base.tensors, stored_names, device)
        linear = self.matrices.linear
        self.schemes = {
            name: scheme
            for name, scheme in base.schemes.items()
            if name in linear and isinstance(scheme, GroupedScheme)
        }
        # A layer that is in no block counts as a block of its own.
        self.block_names = {name: block_of(name) or name.removesuffix(".weight") for name in linear}
        self.blocks = {name: self.matrices.module(name) for name in self.block_names.values()}
        self.by_token: list[dict[str, torch.Tensor]] = []
        """For each pass, how much each token counts in each layer."""
        self.done: list[str] = []

    def run(self, examples: Sequence[Any]) -> list[str]:
        if not self.schemes:
            raise InputError(
                f"--quant {self.base.quant} rounds only embeddings or convolutions to int4 or int6, and those are "
                "not calibrated.\nLeave out --calibrate."
            )
        passes = self._record(examples)
        self.matrices.forget()
        by_row = self._weigh(passes)
        self.schemes = {name: scheme for name, scheme in self.schemes.items() if name in by_row}
        self._report_rounding()
        self._refine_sensitive(by_row)
        in_lockstep([partial(self.runner.run, recorded) for recorded in passes], self.blocks, self._round_block)
        return self.done

    def _results(self, task: str, name: str, jobs: Sequence[Callable[[], T]], device: object) -> Iterator[T]:
        def work(number: int) -> T:
            # What an earlier run left is not reported, since it would make the rest seem as quick.
            self.progress(task, number, len(jobs))
            torch.manual_seed(number)
            return jobs[number]()

        for number in range(len(jobs)):
            yield self.store.remembered(f"{name}-{number}", partial(work, number), device)
        self.progress(task, len(jobs), len(jobs))

    def _record(self, examples: Sequence[Any]) -> list[Any]:
        return [*chain.from_iterable(self._results(_RUNNING, "passes", self.runner.jobs(examples), self.device))]

    def _weigh(self, passes: Sequence[Any]) -> dict[str, torch.Tensor]:
        """Returns the weight of each row of each layer."""
        by_row: dict[str, torch.Tensor] = {}
        jobs = [
            partial(measure, self.runner, recorded, self.matrices, self.schemes, self.blocks, number)
            for number, recorded in enumerate(passes)
        ]
        for found in self._results(_WEIGHING, "sensitivity", jobs, "cpu"):
            self.by_token.append({name: each["by_token"] for name, each in found.items()})
            by_row = {name: each["by_row"] + by_row.get(name, 0) for name, each in found.items()}
        return by_row

    def _refine_sensitive(self, by_row: Mapping[str, torch.Tensor]) -> None:
        losses = {
            name: float(by_row[name] @ self._squared_ranges(name))
            for name, scheme in self.schemes.items()
            if finer_scheme(scheme) is not scheme and not is_sensitive(name)
        }
        for name in most_sensitive(losses, {name: self.base.tensors[name].size for name in losses}):
            finer = finer_scheme(self.schemes[name])
            assert isinstance(finer, GroupedScheme)
            self.schemes[name] = finer

    def _squared_ranges(self, name: str) -> torch.Tensor:
        """For each row, over its groups. The squared error of rounding is in proportion to it."""
        means = []
        for slab in self.base.tensors[name].slabs():
            groups = torch.tensor(slab).unfold(1, min(GROUP, slab.shape[1]), GROUP)
            means.append((groups.amax(-1) - groups.amin(-1)).square().mean(-1))
        return torch.cat(means)

    def _round_block(self, block: str, calls: Mapping[int, Call]) -> None:
        self.matrices.forget()
        names = [name for name in self.schemes if self.block_names[name] == block]
        if not all(map(self.store.has_matrix, names)):
            totals = {name: sum(each[name].sum() for each in self.by_token) or 1 for name in names}

            def weights_of(number: int, name: str) -> torch.Tensor:
                return self.by_token[number][name] / totals[name]

            for sharing, rounder in rounders(self.matrices, names, calls, weights_of):
                for name in sharing:
                    self.store.add_matrix(name, self._rounded(name, rounder))
        for name in names:
            self.matrices.replace(name, self.store.tensor(name, self.base.tensors[name]))
        self.done += names
        self._report_rounding()

    def _report_rounding(self) -> None:
        sizes = [sum(self.base.tensors[name].size for name in each) for each in (self.done, self.schemes)]
        self.progress(_ROUNDING, *sizes)

    def _rounded(self, name: str, rounder: Rounder) -> Rounded:
        tensor, scheme = self.base.tensors[name], self.schemes[name]
        (rows, cols), pieces, squares = tensor.shape, [], np.zeros(2)
        step = max(1, _VALUES_AT_ONCE // cols)
        for start in range(0, rows, step):
            slab = tensor.rows(start, min(start + step, rows))
            pieces.append(rounder.round(torch.tensor(slab, device=self.device), scheme))
            squares += [
                np.square(each).sum(dtype=np.float64) for each in (scheme.decode(pieces[-1], cols) - slab, slab)
            ]
        parts = [np.concatenate(part) for part in zip(*pieces, strict=True)]
        return Rounded(scheme, parts, float(np.sqrt(squares[0] / (squares[1] or 1))))


def _tokenizer(base: CheckpointBase) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, TOKENIZER_DEFINITION).parent
        folder.mkdir()
        for name, contents in base.tokenizer().assets().items():
            Path(scratch, name).write_bytes(contents)
        return transformers.PreTrainedTokenizerFast.from_pretrained(folder)
