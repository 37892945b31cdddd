"""whisper-tiny's word error rate on a long recording, and the memory and time that reading audio takes."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import peft
import torch
import transformers
from rapidfuzz.distance import Levenshtein
from webpack_lora import build
from webpack_lora.browser.chrome import Browser
from webpack_lora.oracle.upstream import quietly
from webpack_lora.tasks.speech_to_text.word_errors import words

from .drivers import DIST, WEB, compile_module
from .processes import measured
from .real_speech import RATE, readings, save_audio, telephone_prompts

MODEL, ADAPTER = "openai/whisper-tiny", WEB.parent / "site" / "jargon"
CODECS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "libmp3lame", "m4a": "aac", "webm": "libopus"}
MODEL_MILLISECONDS = (0, 300)


def _score(label: str, windows: list[str], truth: str) -> None:
    heard, said = words(" ".join(windows)), words(truth)
    edits, joins = Levenshtein.editops(heard, said), np.cumsum([len(words(text)) for text in windows])[:-1]
    kinds = Counter(edit.tag for edit in edits)
    at_joins = sum(edit.tag != "replace" and bool((abs(joins - edit.src_pos) <= 1).any()) for edit in edits)
    counts = f"{kinds['replace']} wrong, {kinds['insert']} lost and {kinds['delete']} added"
    where = f", of which {at_joins} lost or added at the {len(joins)} joins" if len(joins) else ""
    print(f"{label}: {len(edits) / len(said):.2%} of {len(said)} words; {counts}{where}", flush=True)


def errors(scratch: Path) -> None:
    clips, texts = zip(*readings(), *telephone_prompts(), strict=True)
    samples, truth = np.concatenate(clips), " ".join(texts)
    site = build(ADAPTER, language="en", page=False, converter=False, out=scratch / "site").out
    command = ["run", site, "--audio", save_audio(scratch / "long.wav", samples), "--no-adapter", "--json"]
    segments = json.loads(subprocess.check_output([sys.executable, "-m", "webpack_lora", *map(str, command)]))[
        "segments"
    ]
    _score(f"The browser, in int8, on {len(samples) / RATE:.0f} s", [each["text"] for each in segments], truth)

    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL, dtype=torch.float32)
    processor = transformers.WhisperProcessor.from_pretrained(MODEL)

    def transcript(audio: Any, **options: Any) -> str:
        inputs = processor(audio, sampling_rate=RATE, return_tensors="pt", **options)
        tokens = model.generate(**inputs, language="en", return_timestamps=len(audio) > 30 * RATE)
        return str(processor.decode(tokens[0], skip_special_tokens=True))

    windows = [samples[round(each["start"] * RATE) : round(each["end"] * RATE)] for each in segments]
    _score("transformers, in float32, on the same windows", list(map(transcript, windows)), truth)
    _score("transformers, in its own long form", [transcript(samples, truncation=False, padding="longest")], truth)
    model = peft.PeftModel.from_pretrained(model, ADAPTER)
    _score("transformers, with site/jargon, on the same windows", list(map(transcript, windows)), truth)


def _stereo_file(path: Path, minutes: int) -> Path:
    speech, frames = np.repeat(np.concatenate([clip for clip, _ in readings()]), 3), minutes * 60 * 48000
    return save_audio(path, np.broadcast_to(np.resize(speech, frames), (2, frames)), 48000, CODECS[path.suffix[1:]])


def hour(scratch: Path) -> None:
    """With a small random model, since a software GPU would take whisper-tiny over half an hour."""
    sizes = {
        f"{half}_{key}": size
        for half in ("encoder", "decoder")
        for key, size in (("layers", 1), ("attention_heads", 1))
    }
    config = transformers.WhisperConfig.from_pretrained(MODEL, d_model=32, max_target_positions=8, **sizes)
    model: Any = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig.from_pretrained(MODEL)
    for part in (model, transformers.WhisperProcessor.from_pretrained(MODEL)):
        part.save_pretrained(scratch / "base")
    adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False))
    adapted.save_pretrained(scratch / "adapter")
    site = build(scratch / "adapter", base=scratch / "base", page=False, out=scratch / "small").out
    for minutes in (5, 60):
        audio = _stereo_file(scratch / f"{minutes}.mp3", minutes)
        measured(f"{minutes} minutes of stereo MP3 at 48 kHz", "run", site, "--audio", audio, "--max-new-tokens", 1)


def waiting(scratch: Path) -> None:
    module = compile_module(WEB / "bench" / "audio.ts")
    wait = f"async (milliseconds) => (await import('/module/{module}')).waitForAudio(milliseconds)"
    print(f"| A window's wait, ms | {' | '.join(f'Where the model takes {each} ms' for each in MODEL_MILLISECONDS)} |")
    with Browser(module=DIST) as browser:
        for extension in CODECS:
            browser.give_file(_stereo_file(scratch / f"talk.{extension}", 10))
            waits = (median(browser.evaluate(wait, each) for _ in range(3)) for each in MODEL_MILLISECONDS)
            print(f"| {extension} | {' | '.join(f'{each:.0f}' for each in waits)} |", flush=True)


def main() -> None:
    parts = {"errors": errors, "hour": hour, "waiting": waiting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    with tempfile.TemporaryDirectory() as scratch, quietly():
        for name in parser.parse_args().only or parts:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
