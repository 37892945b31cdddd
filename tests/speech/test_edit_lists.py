"""MP4 files that were trimmed without being encoded again."""

import struct

import av
import numpy as np
import pytest
from support import speech
from support.audio_files import assert_same_sound, copied, decoded, stated_seconds
from support.speech import RATE, chord
from webpack_lora.tasks.harness import PageError


def with_edit_list(path, edits, version=0):
    """Each edit is a start, or None for a pause, and a length, in seconds. The last track gets them."""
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
    source = speech.save_audio(tmp_path / "plain.m4a", chord(6, RATE), codec="aac")
    path = copied(source, tmp_path / "film.mp4", picture="mpeg4")
    # FFmpeg ends on a whole packet, and this is 32 of them.
    with av.open(with_edit_list(path, [(1.024, 2.048)])) as film:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in film.decode(audio=0)])
    assert_same_sound(decoded(browser, path), expected, 0.05)
    assert stated_seconds(browser, path) == pytest.approx(2.048)


@pytest.mark.parametrize("start", [2, 3.072, 3.1, 3.5])
def test_an_edit_may_begin_in_a_gap_or_just_after_it(browser, tmp_path, start):
    source = speech.save_audio(tmp_path / "plain.m4a", chord(6, RATE), codec="aac")
    path = copied(source, tmp_path / "gap.m4a", keep=lambda seconds: not 1 < seconds < 3.05)
    expected = left_by([(start, 2)], decoded(browser, path))
    assert_same_sound(decoded(browser, with_edit_list(path, [(start, 2)])), expected, 0.05)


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


@pytest.mark.parametrize("flags", ["empty_moov+delay_moov", "frag_keyframe"])
def test_a_fragmented_mp4_goes_on_past_what_its_edit_list_knew_of(browser, tmp_path, flags):
    source = speech.save_audio(tmp_path / "plain.m4a", chord(3, RATE), codec="aac")
    path = copied(source, tmp_path / "live.m4a", movflags=flags, frag_duration="1000000", use_editlist="1")
    assert b"elst" in path.read_bytes()
    assert_same_sound(decoded(browser, path)[: 3 * RATE], decoded(browser, source), 1e-3)
