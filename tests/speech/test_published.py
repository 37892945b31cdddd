"""The published whisper-tiny, on recorded speech."""

import json

import numpy as np
import transformers
from support import speech
from webpack_lora import build
from webpack_lora.browser import session
from webpack_lora.browser.chrome import Browser
from webpack_lora.tasks.speech_to_text.word_errors import word_error_rate

from bench import drivers


def test_a_reading_that_is_longer_than_a_window(cli, monkeypatch):
    # The tests' smallest tiles would take minutes.
    monkeypatch.setattr(session, "Browser", Browser)
    clips, said = zip(*speech.real_readings(), strict=True)
    # With this much silence first, the thirtieth second falls in the middle of a sentence.
    samples = np.concatenate([np.zeros(7 * speech.RATE, np.float32), *clips])
    site = build(drivers.WEB.parent / "site" / "jargon", language="auto", page=False, out="site").out
    audio = speech.save_audio(site.parent / "reading.wav", samples)
    ours = json.loads(cli("run", site, "--audio", audio, "--no-adapter", "--json").succeeded().out)
    first, second = ours["segments"]
    assert ours["language"] == "en" and first["end"] == second["start"] < 30

    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    windows = np.split(samples, [round(first["end"] * speech.RATE)])
    tokens = model.generate(processor(windows, sampling_rate=speech.RATE, return_tensors="pt").input_features)
    theirs, truth = "".join(processor.batch_decode(tokens, skip_special_tokens=True)), " ".join(said)
    assert word_error_rate(ours["text"], truth) <= word_error_rate(theirs, truth) + 0.01 < 0.25
    # The two sentences that meet there are whole.
    assert "respectable" in first["text"] + second["text"] and ours["text"].lower().count("he might even have") == 1
