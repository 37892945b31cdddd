"""Decoding audio files as people have them."""

import base64
import struct

import av
import numpy as np
import pytest
from support import speech
from support.speech import RATE, chord
from webpack_lora.tasks.harness import PageError


@pytest.fixture(scope="module")
def browser(shared_browser, zoo):
    with shared_browser.serving(zoo.speech_site) as opened:
        yield opened


def decoded(browser, path, seconds=100):
    received = []
    audio = {"name": path.name, "file": base64.b64encode(path.read_bytes()).decode(), "most": seconds * RATE}
    browser.call("decodeAudio", audio, lambda query, body: received.append(body))
    return np.frombuffer(received[0], "<f4")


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
    with av.open(source) as plain, av.open(tmp_path / name, "w") as film:
        video = film.add_stream(picture, width=16, height=16)
        audio = film.add_stream_from_template(plain.streams.audio[0])
        film.mux([*video.encode(av.VideoFrame(16, 16, "yuv420p")), *video.encode()])
        for packet in filter(lambda each: each.size, plain.demux()):
            delay = round((2 if packet.pts * packet.time_base < 1 else 5) / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts + delay, packet.dts + delay, audio
            film.mux(packet)
    samples = decoded(browser, tmp_path / name)
    heard = [bool(samples[second * RATE + 1500 :][: RATE - 3000].any()) for second in range(round(len(samples) / RATE))]
    assert heard == [False, False, True, False, False, False, True]


def test_files_that_were_joined_end_to_end_lose_nothing_in_silence(browser, tmp_path):
    def joined(name, codec, *rates):
        parts = [speech.save_audio(tmp_path / name, chord(3, rate), rate, codec).read_bytes() for rate in rates]
        (tmp_path / name).write_bytes(b"".join(parts))
        return decoded(browser, tmp_path / name)

    assert len(joined("a.opus", "libopus", 48000, 16000, 48000)) / RATE == pytest.approx(9, abs=0.1)
    assert len(joined("a.mp3", "libmp3lame", 44100, 44100)) / RATE == pytest.approx(6, abs=0.1)
    with pytest.raises(PageError, match="joins recordings of different sample rates"):
        joined("a.mp3", "libmp3lame", 44100, 22050)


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


def with_edit_list(path, edits, version=0):
    """Each edit is its start in the sound, or None for a pause, and its length, in seconds. The last track gets them."""
    data = bytearray(path.read_bytes())
    # FFmpeg writes these boxes after the sound, so nothing that they point to moves.
    movie, track, edit_box, old = (data.rindex(name) - 4 for name in (b"moov", b"trak", b"edts", b"elst"))
    [movie_scale], [rate] = (struct.unpack_from(">I", data, data.rindex(name) + 16) for name in (b"mvhd", b"mdhd"))
    old_size, warm_up = struct.unpack_from(">I16xi", data, old)
    entries = b"".join(
        struct.pack(
            ">QqI" if version else ">IiI",
            round(seconds * movie_scale),
            -1 if start is None else warm_up + round(start * rate),
            0x10000,
        )
        for start, seconds in edits
    )
    new = struct.pack(">I4sB3xI", 16 + len(entries), b"elst", version, len(edits)) + entries
    data[old : old + old_size] = new
    for box in (movie, track, edit_box):
        struct.pack_into(">I", data, box, struct.unpack_from(">I", data, box)[0] + len(new) - old_size)
    path.write_bytes(data)
    return path


def left_by(edits, sound):
    return np.concatenate(
        [
            np.zeros(round(seconds * RATE)) if start is None else sound[round(start * RATE) :][: round(seconds * RATE)]
            for start, seconds in edits
        ]
    )


def assert_same_sound(actual, expected, tolerance):
    assert len(actual) == len(expected) and np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(6))
def test_an_mp4_plays_only_what_its_edit_list_leaves(browser, tmp_path, seed):
    random = np.random.default_rng(seed)
    edits = [(random.integers(4000) / 1000, random.integers(300, 1500) / 1000) for _ in range(1 + seed % 3)]
    edits[1:1] = [(None, 0.5)] * (seed > 3)
    path = speech.save_audio(tmp_path / "cut.mov", chord(6, RATE), codec="pcm_s16le")
    actual = decoded(browser, with_edit_list(path, edits, version=seed % 2))
    assert_same_sound(actual, left_by(edits, chord(6, RATE)), 1e-3)


@pytest.mark.parametrize(("codec", "rate"), [("aac", 44100), ("libopus", 48000), ("libmp3lame", 44100)])
def test_compressed_sound_is_cut_at_the_very_sample(browser, tmp_path, codec, rate):
    path, edits = speech.save_audio(tmp_path / "cut.mp4", chord(6, rate), rate, codec), [(3.21, 1.5), (0.5, 1.23)]
    whole = decoded(browser, path)
    assert len(whole) == 6 * RATE
    assert_same_sound(decoded(browser, with_edit_list(path, edits)), left_by(edits, whole), 0.05)


def test_a_trimmed_video_has_the_sound_and_the_length_that_ffmpeg_gives_it(browser, tmp_path):
    source, path = speech.save_audio(tmp_path / "plain.m4a", chord(6, RATE), codec="aac"), tmp_path / "film.mp4"
    with av.open(source) as plain, av.open(path, "w") as film:
        video = film.add_stream("mpeg4", width=16, height=16)
        audio = film.add_stream_from_template(plain.streams.audio[0])
        film.mux([*video.encode(av.VideoFrame(16, 16, "yuv420p")), *video.encode()])
        for packet in filter(lambda each: each.size, plain.demux()):
            packet.stream = audio
            film.mux(packet)
    # FFmpeg ends on a whole packet, and this is 32 of them.
    with av.open(with_edit_list(path, [(1.024, 2.048)])) as film:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in film.decode(audio=0)])
    assert_same_sound(decoded(browser, path), expected, 0.05)
    browser.give_file(path)
    seconds = browser.evaluate("""async () => {
        const { openFile } = await import("/site/assets/webpack-lora-audio.js");
        const recording = await openFile(document.querySelector("input").files[0]);
        recording.close();
        return recording.seconds;
    }""")
    assert seconds == pytest.approx(2.048)


def test_an_edit_of_no_length_or_past_the_end_runs_to_the_end_and_one_that_leaves_nothing_is_explained(
    browser, tmp_path
):
    def edited(*edits):
        path = speech.save_audio(tmp_path / "cut.mov", chord(3, RATE), codec="pcm_s16le")
        return decoded(browser, with_edit_list(path, edits))

    for seconds in (0, 50):
        assert_same_sound(edited((1, seconds)), chord(3, RATE)[RATE:], 1e-3)
    with pytest.raises(PageError, match="has no sound"):
        edited((4, 1))


def test_an_edit_list_that_overstates_its_count_is_followed_as_far_as_it_goes(browser, tmp_path):
    path = with_edit_list(speech.save_audio(tmp_path / "cut.mov", chord(3, RATE), codec="pcm_s16le"), [(1, 1)])
    data = bytearray(path.read_bytes())
    struct.pack_into(">I", data, data.rindex(b"elst") + 8, 2)
    path.write_bytes(data)
    assert_same_sound(decoded(browser, path), chord(2, RATE)[RATE:], 1e-3)


@pytest.mark.parametrize("flags", ["empty_moov+delay_moov", "frag_keyframe"])
def test_a_fragmented_mp4_goes_on_past_what_its_edit_list_knew_of(browser, tmp_path, flags):
    source, path = speech.save_audio(tmp_path / "plain.m4a", chord(3, RATE), codec="aac"), tmp_path / "live.m4a"
    options = {"movflags": flags, "frag_duration": "1000000", "use_editlist": "1"}
    with av.open(source) as plain, av.open(path, "w", options=options) as live:
        audio = live.add_stream_from_template(plain.streams.audio[0])
        for packet in filter(lambda each: each.size, plain.demux()):
            packet.stream = audio
            live.mux(packet)
    assert b"elst" in path.read_bytes()
    assert_same_sound(decoded(browser, path)[: 3 * RATE], decoded(browser, source), 1e-3)
