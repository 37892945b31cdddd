"""The recordings that a speech model is calibrated on. site/jargon_recipe/calibration.py makes the built-in ones."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...families.speech.plan import SAMPLE_RATE
from ...formats.tensor import Floats
from ...oracle.installed import require_reference
from ...support.errors import InputError
from ..records import sampled
from .recordings import require_file

BUILT_IN = Path(__file__).with_name("calibration-recordings")
_MAX_WINDOWS = 24
_RECORDING = re.compile(r"[^.].*\.(wav|mp3|flac|ogg|opus|m4a|webm)", re.IGNORECASE)


def read_windows(path: Path | None, window: int) -> list[Floats]:
    """Of one recording, or of those in a folder, with an even share from the start of each."""
    paths = [path := path or BUILT_IN]
    if path.is_dir():
        paths = sorted(each for each in path.rglob("*") if _RECORDING.fullmatch(each.name) and each.is_file())
        if not paths:
            raise InputError(f"{path} has no recordings.\nGive WAV, MP3, FLAC, Ogg, M4A or WebM files.")
    chosen, windows = sampled(paths, _MAX_WINDOWS), []
    for each in chosen:
        with require_file(each).open("rb") as file:
            samples = first_samples(file, str(each), _MAX_WINDOWS // len(chosen) * window)
        # What is left at the end may be too short to hold a word.
        windows += [samples[at : at + window] for at in range(0, max(1, len(samples) - window // 30), window)]
    return windows


def first_samples(file: IO[bytes], label: str, most: int) -> Floats:
    """At the models' rate, and with the channels averaged as in the page."""
    require_reference("Reading a recording", "av")
    import av

    def decoded(packets: Iterable[Any]) -> Iterator[av.AudioFrame]:
        for packet in packets:
            # A tag, a join or the end of a file that is cut short gives a packet that holds no sound.
            with suppress(av.InvalidDataError):
                yield from packet.decode()

    def resampled(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        # Files that were joined end to end can change their rate or their channels.
        for _, run in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name)):
            resampler = av.AudioResampler("fltp", rate=SAMPLE_RATE)
            for frame in chain(run, [None]):
                yield from resampler.resample(frame)

    pieces, count = [], 0
    try:
        # A playlist under a recording's name would otherwise have FFmpeg open whatever it lists.
        with av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            for frame in resampled(decoded(container.demux(audio=0))):
                pieces.append(frame.to_ndarray().mean(axis=0))
                if (count := count + frame.samples) >= most:
                    break
        return np.concatenate(pieces, dtype=np.float32)[:most]
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise InputError(
            f"{label} is empty, damaged or not a recording.\n"
            "Give a WAV, MP3, FLAC, Ogg, M4A or WebM file, or a folder of them."
        ) from error
