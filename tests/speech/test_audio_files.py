"""Decoding audio files as people have them."""

import struct

import av
import numpy as np
import pytest
from support import speech
from support.audio_files import assert_same_sound, copied, decoded, stated_seconds
from support.speech import RATE, chord
from webpack_lora.tasks.harness import PageError


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels"),
    [
        ("a.wav", "pcm_s16le", 8000, 1),
        ("a.wav", "pcm_s24le", 96000, 2),
        ("a.wav", "pcm_s16le", 384000, 1),
        ("a.wav", "pcm_u8", 11025, 1),
        ("a.mp3", "libmp3lame", 44100, 2),
        ("a.flac", "flac", 22050, 1),
        ("a.ogg", "vorbis", 44100, 2),
        ("a.opus", "libopus", 48000, 1),
        ("a.m4a", "aac", 44100, 2),
        ("a.webm", "libopus", 48000, 2),
    ],
)
def test_each_format_gives_the_same_sound(browser, tmp_path, name, codec, rate, channels):
    sound = chord(2, rate)
    # Each channel differs from their mean.
    path = speech.save_audio(tmp_path / name, [1.5 * sound, 0.5 * sound] if channels == 2 else sound, rate, codec)
    actual, expected = decoded(browser, path), chord(2, RATE)[2000:-2000]
    # An encoder may add a few frames of silence.
    assert -100 <= len(actual) - 2 * RATE <= 1200
    shift = np.fft.irfft(np.fft.rfft(actual, 2**16) * np.fft.rfft(expected, 2**16).conj()).argmax()
    spectra = [np.abs(np.fft.rfft(each)) for each in (actual[shift : shift + len(expected)], expected)]
    assert 0 <= shift - 1990 <= 600 and np.linalg.norm(spectra[0] - spectra[1]) < 0.08 * np.linalg.norm(spectra[1])


def test_resampling_has_no_seams_and_does_not_alias(browser, tmp_path):
    whistle = 0.2 * np.sin(np.arange(45 * 44100) * 2 * np.pi * 11000 / 44100)
    actual = decoded(browser, speech.save_audio(tmp_path / "long.wav", chord(45, 44100) + whistle, 44100))
    assert abs(len(actual) - 45 * RATE) <= 1
    assert np.abs(actual[100 : 45 * RATE - 100] - chord(45, RATE)[100:-100]).max() < 0.003


def test_decoding_runs_two_pieces_ahead_of_the_reader_and_closing_it_early_raises_nothing(browser, tmp_path):
    browser.give_file(speech.save_audio(tmp_path / "long.wav", chord(140, 8000), 8000))
    counts, unhandled = browser.evaluate("""async () => {
        const { openFile } = await import("/site/assets/webpack-lora-audio.js");
        const [counts, unhandled, original] = [[], [], OfflineAudioContext];
        let resampled = 0;
        globalThis.OfflineAudioContext = class extends original {
            decodeAudioData = (file) => super.decodeAudioData(file).finally(() => resampled++);
        };
        globalThis.onunhandledrejection = ({ reason }) => unhandled.push(reason.message);
        const pause = () => new Promise((resolve) => setTimeout(resolve, 100));
        const countOnceItIs = async (expected) => {
            for (let tries = 0; resampled < expected && tries < 200; tries++) await pause();
            await pause();
            counts.push(resampled);
        };
        const open = () => openFile(document.querySelector("input").files[0]);
        const recording = await open();
        await countOnceItIs(0);
        for (const expected of [3, 4]) {
            await recording.read();
            await countOnceItIs(expected);
        }
        recording.close();
        const cancelled = await open();
        await cancelled.read();
        cancelled.close();
        await pause();
        Object.assign(globalThis, { OfflineAudioContext: original, onunhandledrejection: null });
        return [counts, unhandled];
    }""")
    assert counts == [0, 3, 4] and unhandled == []


@pytest.mark.parametrize(("name", "codec", "picture"), [("a.webm", "libopus", "libvpx"), ("a.mp4", "aac", "mpeg4")])
def test_sound_that_starts_late_or_has_a_gap_keeps_the_videos_times(browser, tmp_path, name, codec, picture):
    source = speech.save_audio(tmp_path / f"plain-{name}", chord(2, 48000), 48000, codec)
    samples = decoded(browser, copied(source, tmp_path / name, delay=lambda at: 2 if at < 1 else 5, picture=picture))
    heard = [bool(samples[second * RATE + 1500 :][: RATE - 3000].any()) for second in range(round(len(samples) / RATE))]
    assert heard == [False, False, True, False, False, False, True]


def test_short_gaps_do_not_add_up(browser, tmp_path):
    source = speech.save_audio(tmp_path / "plain.webm", chord(5, 48000), 48000, "libopus")
    path = copied(source, tmp_path / "lossy.webm", keep=lambda seconds: seconds % 0.5 < 0.4)
    assert 4.9 - 0.25 < len(decoded(browser, path)) / RATE < 5


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.aac", "aac"), ("a.opus", "libopus")])
@pytest.mark.parametrize("seed", range(2))
def test_files_that_were_joined_end_to_end_give_each_ones_sound(browser, tmp_path, name, codec, seed):
    random, path, joined, expected = np.random.default_rng(seed), tmp_path / name, b"", []
    rates = [8000, 12000, 16000, 24000, 48000] + [11025, 22050, 32000, 44100] * (codec != "libopus")
    for rate, channels in zip(random.choice(rates, 3).repeat([2, 1, 1]).tolist(), [1, 2, 2, 1], strict=True):
        speech.save_audio(path, np.outer([1.5, 0.5][:channels], chord(0.6, rate)), rate, codec)
        expected.append(decoded(browser, path))
        # It stands for cover art, or for a stretch that a download missed.
        joined += path.read_bytes() + random.bytes(70_000 * seed * (codec != "libopus"))
    path.write_bytes(joined)
    actual, lengths = decoded(browser, path), [len(each) for each in expected]
    assert abs(len(actual) - sum(lengths)) <= len(expected) and min(lengths) >= 0.6 * RATE
    # Recordings of one rate are resampled as one, which may shift the later by part of a sample.
    for start, each in zip(np.cumsum([0, *lengths]), expected, strict=False):
        assert np.std(actual[start:][: len(each)]) == pytest.approx(np.std(each), rel=0.02)


def test_two_mp3s_of_one_format_that_were_joined_are_both_heard(browser, tmp_path):
    path = speech.save_audio(tmp_path / "a.mp3", chord(3, 44100), 44100, "libmp3lame")
    path.write_bytes(path.read_bytes() * 2)
    assert len(decoded(browser, path)) / RATE == pytest.approx(6, abs=0.1)


def test_an_mp3_is_found_behind_a_tags_padding_and_read_across_the_chunks_of_the_search(browser, tmp_path):
    path = speech.save_audio(tmp_path / "padded.mp3", chord(2, 44100), 44100, "libmp3lame")
    expected, data = decoded(browser, path), path.read_bytes()
    first_frame = data.index(b"\xff\xfb")
    for start in (2**22 - 3, 2**22 - len(data) // 2):
        path.write_bytes(data[:first_frame].ljust(start, b"\0") + data[first_frame:])
        assert np.array_equal(decoded(browser, path), expected)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.aac", "aac")])
def test_stray_bytes_between_frames_change_nothing(browser, tmp_path, name, codec):
    path, random = speech.save_audio(tmp_path / name, chord(3, 48000), 48000, codec), np.random.default_rng(0)
    expected, data = decoded(browser, path), path.read_bytes()
    with av.open(path) as file:
        starts = [packet.pos for packet in file.demux() if packet.size][:-5]
    for start in reversed(starts):
        data = data[:start] + bytes(random.choice([0, 1, 20])) + data[start:]
    path.write_bytes(data)
    assert len(starts) > 100 and np.array_equal(decoded(browser, path), expected)


def test_an_ogg_whose_last_recording_is_cut_off_gives_the_others(browser, tmp_path):
    path = speech.save_audio(tmp_path / "radio.opus", chord(2, 48000), 48000, "libopus")
    expected = decoded(browser, path)
    path.write_bytes(path.read_bytes() + path.read_bytes()[:2000])
    assert np.array_equal(decoded(browser, path), expected)


@pytest.mark.parametrize("flags", ["faststart", "empty_moov+delay_moov"])
def test_an_mp4_that_is_cut_short_is_read_as_far_as_ffmpeg_reads_it(browser, tmp_path, flags):
    source = speech.save_audio(tmp_path / "plain.m4a", chord(4, RATE), codec="aac")
    path = copied(source, tmp_path / "part.m4a", movflags=flags)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with av.open(path) as part:
        # The last packet is not whole, and the first is the encoder's warm-up.
        length = (sum(1 for packet in part.demux() if packet.size) - 2) * 1024
    assert_same_sound(decoded(browser, path), decoded(browser, source)[:length], 1e-3)
    assert stated_seconds(browser, path) == pytest.approx(length / RATE) and length > 2 * RATE


@pytest.mark.parametrize(
    ("name", "tracks", "chosen"),
    [
        ("a.mp4", [("ac3", 1), ("aac", 1)], 1),
        ("a.mkv", [("ac3", 1), ("aac", 0)], 1),
        ("a.mp4", [("aac", 1), ("aac", 1)], 0),
        ("a.mkv", [("aac", 0), ("aac", 1)], 1),
    ],
)
def test_the_first_default_track_that_can_be_decoded_is_heard(browser, tmp_path, name, tracks, chosen):
    with av.open(tmp_path / name, "w") as film:
        streams = [film.add_stream(codec, 48000, layout="mono") for codec, _ in tracks]
        for index, (stream, (_, is_default)) in enumerate(zip(streams, tracks, strict=True)):
            stream.disposition, stream.codec_context.bit_rate = is_default, 64000 * (index + 1)
        for index, stream in enumerate(streams):
            frame = av.AudioFrame.from_ndarray(np.float32([chord(index + 1, 48000)]), "fltp", "mono")
            frame.sample_rate, frame.pts = 48000, 0
            film.mux([*stream.encode(frame), *stream.encode()])
    assert round(len(decoded(browser, tmp_path / name)) / RATE) == chosen + 1


@pytest.mark.parametrize("size", [0, 8, 36])
def test_a_wav_whose_recorder_was_interrupted_is_read_whole(browser, tmp_path, size):
    path = speech.save_audio(tmp_path / "open.wav", chord(1, RATE), codec="pcm_s16le")
    expected, data = decoded(browser, path), bytearray(path.read_bytes())
    struct.pack_into("<I", data, 4, size)
    struct.pack_into("<I", data, data.index(b"data") + 4, 0)
    path.write_bytes(data)
    assert len(expected) == RATE and np.array_equal(decoded(browser, path), expected)


def test_a_tag_after_a_wav_is_not_heard(browser, tmp_path):
    path = speech.save_audio(tmp_path / "tagged.wav", chord(1, RATE), codec="pcm_s16le")
    path.write_bytes(path.read_bytes() + b"TAG" + b"An interview".ljust(125))
    assert len(decoded(browser, path)) == RATE


def test_audio_that_cannot_be_decoded_at_all_is_not_simply_called_damaged(browser, tmp_path):
    with pytest.raises(PageError, match="or holds a kind of audio"):
        decoded(browser, speech.save_audio(tmp_path / "radio.mp2", chord(1, 48000), 48000, "mp2"))
