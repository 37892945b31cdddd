"""A speech model's windows of audio, for calibration. It writes their transcripts itself."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from ...bases.checkpoint import CONFIG
from ...formats.tensor import Floats
from ...oracle.calibration import CalibrationContext, CalibrationRunner, Job
from .oracle import SpeechOracle

MAX_TRANSCRIPT_TOKENS = 160


class SpeechRunner(CalibrationRunner):
    oracle: type[SpeechOracle]

    def __init__(self, parts: CalibrationContext) -> None:
        super().__init__(parts)
        self.model = self.oracle.network_of(self.config(CONFIG))
        self.networks = {"": self.model}

    @abstractmethod
    def transcribed(self, samples: Floats, number: int) -> tuple[dict[str, Any], int]:
        """The model's arguments, with its transcript among the tokens, and how many of those it wrote."""

    def jobs(self, examples: Sequence[Floats]) -> list[Job]:
        def record(number: int) -> list[Any]:
            arguments, written = self.transcribed(examples[number], number)
            return [{"arguments": arguments, "scored": written}]

        return [partial(record, number) for number in range(len(examples))]

    def run(self, recorded: Any) -> torch.Tensor:
        logits: torch.Tensor = self.model(**recorded["arguments"], use_cache=False).logits
        return logits[:, -recorded["scored"] :]
