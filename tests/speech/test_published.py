"""The published whisper-tiny, on recorded speech."""

import base64
import json

import numpy as np
import pytest
import transformers
from support import speech
from webpack_lora import build
from webpack_lora.tasks.speech_to_text.word_errors import word_error_rate, words

from bench import drivers


@pytest.fixture(scope="module")
def reading():
    """A reading of over 30 seconds in the runtime's own windows, what is said, and what transformers hears in each."""
    clips, said = zip(*speech.real_readings(), strict=True)
    samples = np.concatenate([*clips, clips[0]])
    with drivers.driving("node", drivers.compile_module(drivers.WEB / "test" / "speech.ts")) as call:
        encoded = base64.b64encode(samples.astype("<f4").tobytes()).decode()
        lengths = call("windowLengths", {"samples": encoded, "most": 30 * speech.RATE})
    windows = np.split(samples, np.cumsum(lengths)[:-1])
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    features = processor(windows, sampling_rate=speech.RATE, return_tensors="pt").input_features
    tokens = model.generate(features, language="en")
    return windows, " ".join([*said, said[0]]), processor.batch_decode(tokens, skip_special_tokens=True)


def test_no_word_is_lost_where_windows_meet(reading):
    windows, truth, heard = reading
    assert len(windows) == 2 and word_error_rate("".join(heard), truth) < 0.24
    assert abs(len(words("".join(heard))) - len(words(truth))) <= 3


def test_the_browser_hears_a_window_as_well_as_transformers(cli, reading, tmp_path):
    (first, _), truth, (theirs, rest) = reading
    site = build(drivers.WEB.parent / "site" / "jargon", language="auto", page=False, out="site").out
    outcome = cli("run", site, "--audio", speech.save_audio(tmp_path / "a.wav", first), "--no-adapter", "--json")
    ours = json.loads(outcome.succeeded().out)
    assert ours["language"] == "en" and "warning" not in outcome.err
    assert word_error_rate(ours["text"] + rest, truth) <= word_error_rate(theirs + rest, truth) + 0.01
