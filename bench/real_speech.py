"""Recorded speech with its transcripts, from Debian's packages. The Makefile unpacks them."""

import gzip
import re
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
RATE = 16000
_VENV = Path(__file__).parents[1] / ".venv"
FOLDER = _VENV / "speech/usr/share/pocketsphinx/test/data/librivox"
_PROMPTS = _VENV / "long-speech/usr/share"


def _samples(path: Path) -> Samples:
    with av.open(path) as file:
        frames = [frame.to_ndarray()[0] for frame in file.decode(audio=0)]
    return np.asarray(np.concatenate(frames) / 2**15, np.float32)


def readings() -> list[tuple[Samples, str]]:
    """Five sentences of a LibriVox reading, from PocketSphinx's test data."""
    listed = re.findall(r"<s> (.*) </s> \((.*)\)", (FOLDER / "transcription").read_text("utf-8"))
    return [(_samples(FOLDER / f"{name}.wav"), text) for text, name in listed]


def telephone_prompts() -> list[tuple[Samples, str]]:
    """Allison Smith's recordings for Asterisk. Those with digits, which can be written two ways, are left out."""
    listing = gzip.decompress((_PROMPTS / "doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").read_bytes()).decode()
    listed = re.findall(r"^([\w/-]+): ([^][\d(#*\n]+)$", listing, re.MULTILINE)
    paths = [(_PROMPTS / f"asterisk/sounds/en_US_f_Allison/{name}.g722", text) for name, text in listed]
    return [(_samples(path), text) for path, text in paths if len(text.split()) >= 8 and path.exists()]


def save_audio(path: Path, samples: Samples, rate: int = RATE, codec: str = "pcm_f32le") -> Path:
    """samples: [frames], or [channels, frames]"""
    channels = np.atleast_2d(samples)
    layout = "mono" if len(channels) == 1 else "stereo"
    with av.open(path, "w") as file:
        stream: Any = file.add_stream(codec, rate, layout=layout, options={"strict": "experimental"})
        for start in range(0, channels.shape[1], rate):
            second = np.ascontiguousarray(channels[:, start : start + rate], np.float32)
            frame = av.AudioFrame.from_ndarray(second, "fltp", layout)
            frame.sample_rate, frame.pts = rate, start
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
