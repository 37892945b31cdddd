"""Decoding audio files in the browser, and making files to decode."""

import base64

import av
import numpy as np
from support.speech import RATE


def decoded(browser, path, seconds=100):
    received = []
    audio = {"name": path.name, "file": base64.b64encode(path.read_bytes()).decode(), "most": seconds * RATE}
    browser.call("decodeAudio", audio, lambda query, body: received.append(body))
    return np.frombuffer(received[0], "<f4")


def stated_seconds(browser, path):
    browser.give_file(path)
    return browser.evaluate("""async () => {
        const { openFile } = await import("/site/assets/webpack-lora-audio.js");
        const recording = await openFile(document.querySelector("input").files[0]);
        recording.close();
        return recording.seconds;
    }""")


def copied(source, path, keep=lambda seconds: True, delay=lambda seconds: 0, picture=None, **options):
    """Puts packets into another file as they are. `keep` and `delay` are given each one's time."""
    with av.open(source) as plain, av.open(path, "w", options=options) as copy:
        video = picture and copy.add_stream(picture, width=16, height=16)
        audio = copy.add_stream_from_template(plain.streams.audio[0])
        if video:
            copy.mux([*video.encode(av.VideoFrame(16, 16, "yuv420p")), *video.encode()])
        for packet in filter(lambda each: each.size, plain.demux()):
            if keep(seconds := max(0, packet.pts * packet.time_base)):
                ticks = round(delay(seconds) / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + ticks, packet.dts + ticks, audio
                copy.mux(packet)
    return path


def assert_same_sound(actual, expected, tolerance):
    assert len(actual) == len(expected) and np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)
