"""Synthetic speech from Piper's voices, which were trained on recordings in the public domain."""

import random
from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from piper import PiperVoice, SynthesisConfig

Samples = NDArray[np.float32]
RATE = 16000
TRAINING_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")
HELD_OUT_VOICE = "en_GB-cori-high"


@cache
def _voice(name: str) -> Any:
    stem = f"en/{name.replace('-', '/')}/{name}.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", stem + ending) for ending in ("", ".json"))
    return PiperVoice.load(model, config)


def say(text: str, voice: str, pitch: float = 1, duration: float = 1) -> Samples:
    pieces = list(_voice(voice).synthesize(text, SynthesisConfig(length_scale=duration * pitch)))
    samples = np.concatenate([piece.audio_float_array for piece in pieces])
    length = round(len(samples) * RATE / pieces[0].sample_rate / pitch)
    return np.asarray(0.5 * np.fft.irfft(np.fft.rfft(samples), length) * length / len(samples), np.float32)


def in_a_room(samples: Samples, chance: random.Random) -> Samples:
    """Adds echo and noise, at some loudness, so that real microphones sound familiar."""
    noise = np.random.default_rng(chance.getrandbits(32))
    echo = noise.normal(size=4000) * np.exp(-np.arange(4000) / chance.uniform(100, 700)) * chance.uniform(0, 0.04)
    echo[0] = 1
    heard = np.fft.irfft(np.fft.rfft(samples) * np.fft.rfft(echo, len(samples)), len(samples))
    heard += noise.normal(size=len(heard)) * heard.std() * 10 ** (-chance.uniform(12, 45) / 20)
    return np.asarray(heard / np.abs(heard).max() * chance.uniform(0.05, 0.9), np.float32)


def save(samples: Samples, path: Path, codec: str, bit_rate: int = 32000) -> None:
    with av.open(path, "w") as file:
        stream: Any = file.add_stream(codec, RATE, layout="mono")
        stream.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = RATE
        file.mux([*stream.encode(frame), *stream.encode()])
