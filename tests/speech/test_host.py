"""What the speech task does on the host: features, windows, silence and text."""

import base64
import json

import numpy as np
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import speech
from support.speech import RATE
from webpack_lora.oracle.trace import worst_row

from bench import drivers


@pytest.fixture(scope="module")
def call():
    with drivers.driving("node", drivers.compile_module(drivers.WEB / "test" / "speech.ts")) as opened:
        yield opened


def encoded(samples):
    return base64.b64encode(np.asarray(samples, "<f4").tobytes()).decode()


def noise(seconds, decibels, slope=0):
    """A slope of 0 is white, and one of 1 is brown."""
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=round(seconds * RATE)))
    samples = np.fft.irfft(spectrum / np.maximum(np.arange(len(spectrum)), 20 * seconds) ** slope)
    return samples / samples.std() * 10 ** (decibels / 20)


@given(st.integers(0, 2**32))
def test_the_spectrum_is_numpys(call, seed):
    frame = np.random.default_rng(seed).standard_normal(400)
    assert call("spectrum", frame.tolist()) == pytest.approx(np.abs(np.fft.rfft(frame)) ** 2, rel=1e-9)


@pytest.mark.parametrize(("bands", "taken", "length"), [(80, 50001, 480000), (128, 32000, 32000), (128, 8159, 8159)])
def test_features_are_transformers(call, bands, taken, length):
    samples = speech.probe_samples()[:taken]
    [expected] = transformers.WhisperFeatureExtractor(bands)(
        samples, sampling_rate=RATE, max_length=length
    ).input_features
    actual = np.frombuffer(
        base64.b64decode(call("features", {"samples": encoded(samples), "length": length, "bands": bands})), "<f4"
    )
    assert worst_row(actual.reshape(-1, bands), expected.T)[1] < 2e-5


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.sampled_from([-90, -30]))
def test_windows_cover_the_audio_once_and_end_between_words(call, seed, background):
    chance, pieces = np.random.default_rng(seed), []
    for _ in range(chance.integers(40, 130)):
        # A word has a short gap of its own, as a stop consonant leaves.
        pieces += [np.ones(chance.integers(1000, 5000)), np.full(900, 1e-6), np.ones(chance.integers(1000, 5000))]
        pieces.append(np.zeros(chance.integers(1600, 6000)))
    envelope = np.concatenate(pieces)
    samples = 0.3 * envelope * np.sin(np.arange(len(envelope)) / 5)
    samples += np.resize(noise(2, background), len(samples))
    lengths = call("windowLengths", {"samples": encoded(samples), "most": 10 * RATE})
    assert sum(lengths) == len(samples) and max(lengths) <= 10 * RATE and min(lengths[:-1]) >= 6.6 * RATE
    assert not envelope[np.cumsum(lengths)[:-1]].any()


def test_silence_and_noise_are_told_from_speech(call):
    voice, click = speech.probe_samples(), noise(3, -60)
    click[20000:20300] += 0.5
    hum = 0.01 * np.sin(np.arange(RATE) * 2 * np.pi * 50 / RATE)
    silent = [np.zeros(RATE), np.zeros(1), np.full(RATE, 0.2), noise(30, -50), noise(30, -45, 1), click, hum]
    assert [call("sound", encoded(each)) for each in silent] == ["silent"] * len(silent)
    assert call("sound", encoded(noise(30, -20))) == "steady"
    drowned = voice + np.resize(noise(2, 20 * np.log10(voice.std())), len(voice))
    one_word = np.concatenate([noise(20, -70), voice[3000:8000], noise(9, -70)])
    assert [call("sound", encoded(each)) for each in (voice, voice / 300, drowned, one_word)] == ["varied"] * 4


@pytest.mark.parametrize(("background", "gain"), [(-200, 1), (-60, 1), (-200, 1 / 300)])
def test_a_segment_leaves_out_a_long_silence_at_either_end_and_no_speech(call, background, gain):
    def spoken(*pieces, start=0):
        samples = np.concatenate(pieces)
        return call("spoken", {"samples": encoded(samples), "start": start, "end": len(samples) / RATE})

    voice, quiet = gain * speech.probe_samples(), noise(9, background)
    seconds = len(voice) / RATE
    assert spoken(voice) == [0, seconds] and spoken(quiet) == [0, 9]
    start, end = spoken(quiet, voice, quiet, start=2)
    assert 8.7 <= start <= 9.1 and seconds + 8.7 <= end <= seconds + 9.3
    assert spoken(voice / 20, voice)[0] == 0
    knock = noise(0.1, -6)
    assert spoken(speech.probe_samples() / 100, knock)[0] == 0


def test_phrases_lie_between_timestamps(call):
    def read(*tokens):
        result = call("phrases", {"tokens": tokens, "first": 100})
        return [each for each in result["phrases"] if each["tokens"]], result.get("resumeAt")

    one, two = {"start": 0, "end": 1, "tokens": [1, 2]}, {"start": 1.5, "end": 2, "tokens": [3]}
    assert read(100, 1, 2, 150, 175, 3, 200) == ([one, two], None)
    # The model has seen a phrase begin that the window does not hold whole.
    assert read(100, 1, 2, 150, 175) == ([one], 1)
    assert read(100, 1, 2, 150, 175, 3) == ([one], 1)
    assert read(100, 1, 2) == ([{"start": 0, "tokens": [1, 2]}], None)


def test_the_pieces_are_whole_characters_and_add_up_to_the_text(call):
    replies = [
        "language Chinese<asr_text>你好。",
        "language None<asr_text>",
        "language Chinese<asr_text>a fox ",
        "no mark",
    ]
    definition = json.loads(speech.qwen_tokenizer().backend_tokenizer.to_str())
    result = call("grown", {"definition": definition, "replies": replies})
    assert "".join(result["pieces"]) == result["text"] == "你好。a fox no mark" and result["pieces"][0] == "你"
    assert [(each["start"], each["text"]) for each in result["segments"]] == [
        (0, "你好。"),
        (20, "a fox"),
        (30, "no mark"),
    ]
    assert result["language"] == "zh"


def test_a_word_or_a_loop_does_not_fix_the_language_of_later_windows(call):
    definition = json.loads(speech.qwen_tokenizer().backend_tokenizer.to_str())
    word, loop, sentence = "ja", "language German<asr_text>" + "1 x " * 40, "language Chinese<asr_text>今天天气很好。"
    doubtful = call("grown", {"definition": definition, "replies": [word, loop]})
    assert (doubtful["language"], doubtful["kept"]) == ("de", None)
    sure = call("grown", {"definition": definition, "replies": [loop, sentence, "language German<asr_text>a red fox"]})
    assert (sure["language"], sure["kept"]) == ("zh", "zh")
    assert [call("keptAfter", list(range(count))) for count in (7, 8)] == [None, "de"]


def test_subtitles_keep_their_text_as_text(call):
    segments = [
        {"start": 0, "end": 1.5, "text": "<i>a</i> & b"},
        {"start": 3599.9996, "end": 90061.02, "text": "c\n\nd --> e"},
    ]
    assert call("written", {"format": "srt", "segments": segments}) == (
        "1\n00:00:00,000 --> 00:00:01,500\n<i>a</i> & b\n\n2\n01:00:00,000 --> 25:01:01,020\nc d -> e\n"
    )
    assert call("written", {"format": "vtt", "segments": segments[:1]}) == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\n&lt;i>a&lt;/i> &amp; b\n"
    )
