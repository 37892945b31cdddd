"""The published whisper-tiny, on recorded speech."""

import json
import shutil

import numpy as np
import transformers
from support import speech
from webpack_lora import build
from webpack_lora.browser import session
from webpack_lora.browser.chrome import Browser
from webpack_lora.tasks.speech_to_text.word_errors import word_error_rate, words

from bench import drivers


def test_a_reading_that_is_longer_than_a_window_and_than_its_limit_of_tokens(cli, monkeypatch, tmp_path):
    # The tests' smallest tiles would take minutes.
    monkeypatch.setattr(session, "Browser", Browser)
    clips, said = zip(*speech.real_readings(), strict=True)
    samples = np.concatenate([*clips, clips[0]])
    adapter = shutil.copytree(drivers.WEB.parent / "site" / "jargon", tmp_path / "jargon")
    # English then overflows a window, as Hindi does at the usual limit.
    (adapter / "generation_config.json").write_text('{"max_new_tokens": 64}')
    site = build(adapter, language="auto", page=False, out="site").out
    outcome = cli("run", site, "--audio", speech.save_audio(tmp_path / "a.wav", samples), "--no-adapter", "--json")
    ours = json.loads(outcome.succeeded().out)
    joins = [each["end"] for each in ours["segments"]][:-1]
    assert ours["language"] == "en" and 13 < joins[0] < 20 and "warning" not in outcome.err

    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    windows = np.split(samples, [round(join * speech.RATE) for join in joins])
    tokens = model.generate(processor(windows, sampling_rate=speech.RATE, return_tensors="pt").input_features)
    theirs, truth = "".join(processor.batch_decode(tokens, skip_special_tokens=True)), " ".join([*said, said[0]])
    assert word_error_rate(ours["text"], truth) <= word_error_rate(theirs, truth) + 0.01 < 0.25
    assert abs(len(words(ours["text"])) - len(words(truth))) <= 3
