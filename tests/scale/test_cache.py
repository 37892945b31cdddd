"""A base is packed once, even across interruptions, and never wrongly reused."""

import io
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.console import Console
from support import models
from support.zoo import contents
from webpack_lora import build, pack
from webpack_lora.bases import cache as base_cache
from webpack_lora.formats.schemes.int8 import Int8
from webpack_lora.support import terminal


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def rounded(monkeypatch):
    """The matrices that have been packed."""
    names, write = [], Int8.write
    monkeypatch.setattr(Int8, "write", lambda *given: (names.append(given[2]), write(*given))[1])
    return names


def test_a_second_adapter_reuses_the_base_until_the_cache_is_cleared(cli, zoo, cache, rounded):
    cli("build", zoo.tone).succeeded()
    count = len(rounded)
    assert "comes from the cache" in cli("build", zoo.manner, "--out=second").succeeded().err
    assert len(rounded) == count > 0 and contents(Path("second/web_weights")) == contents(Path("_site/web_weights"))
    assert f"{zoo.llama}, int8\n" in cli("cache").succeeded().out

    (cache / "bases" / "mine").mkdir()
    before = contents(Path("_site"))
    assert "Removed" in cli("cache", "--clear").succeeded().out
    assert cli("cache").out.startswith("0 bytes") and (cache / "bases" / "mine").exists()
    assert contents(Path("_site")) == before
    cli("build", zoo.manner).succeeded()
    assert len(rounded) == 2 * count


def test_changed_weights_are_packed_again(zoo, tmp_path, cache):
    base = shutil.copytree(zoo.llama, tmp_path / "base")
    other = models.save_language_model(tmp_path / "other", "llama", seed=5)
    first = contents(pack(base, out=tmp_path / "out").out)
    shutil.copy2(other / "model.safetensors", base)
    assert contents(pack(base, out=tmp_path / "out").out) == contents(pack(other, out=tmp_path / "right").out) != first
    assert len(list(cache.glob("bases/*/weights"))) == 2


def test_damage_through_a_sites_link_does_not_reach_the_next_build(zoo, tmp_path, monkeypatch):
    monkeypatch.setattr(base_cache, "_SMALLEST_LINKED_BYTES", 0)
    site = build(zoo.tone, out=tmp_path / "site").out
    whole, [shard] = contents(site), site.glob("web_weights/*.bin")
    assert shard.stat().st_nlink == 2 and contents(build(zoo.tone, out=site).out) == whole
    with monkeypatch.context() as full:
        full.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
        assert contents(build(zoo.tone, out=tmp_path / "second").out) == whole
    with shard.open("r+b") as file:
        file.write(b"damage")
    assert contents(build(zoo.tone, out=site).out) == whole


@pytest.mark.parametrize("quant", ["int8", "int4"])
@pytest.mark.parametrize("damaged", [None, "shard_001.*", "shard.partial"])
def test_an_interrupted_pack_goes_on_and_gives_the_same_bytes(zoo, tmp_path, cache, quant, damaged):
    def packed(stop=None):
        seen = []

        def progress(task, done, total):
            seen.append(done)
            if stop and done > stop * total:
                raise KeyboardInterrupt

        return contents(
            pack(zoo.llama, out=tmp_path / "out", quant=quant, shard_size="4KiB", progress=progress).out
        ), seen

    right, everything = packed()
    shutil.rmtree(cache)
    for stop in (0.3, 0.6):
        with pytest.raises(KeyboardInterrupt):
            packed(stop)
    for path in cache.glob(f"bases/*/weights/{damaged}"):
        path.write_bytes(path.read_bytes()[::-1])
    resumed, rest = packed()
    assert resumed == right
    assert len(rest) == len(everything) if damaged else len(rest) < len(everything) * 0.6


def test_a_cache_that_cannot_be_written_is_done_without(cli, zoo, cache):
    cache.write_text("A file is in the way.")
    assert "cannot be cached" in cli("build", zoo.tone).succeeded().err


def test_a_cache_that_fails_later_is_done_without_too(cli, zoo, cache):
    right = contents(build(zoo.tone, converter=False, out="right").out)
    [lock] = cache.glob("bases/*.lock")
    lock.unlink()
    lock.mkdir()
    assert "cannot be cached" in cli("build", zoo.tone, "--no-converter").succeeded().err
    assert contents(Path("_site")) == right


@pytest.mark.parametrize("name", ["shard_*", "manifest.json", "config.json"])
def test_a_cached_file_that_has_rotted_is_packed_again(cli, zoo, cache, name):
    right = contents(pack(zoo.llama, out="right").out)
    [file] = cache.glob(f"bases/*/weights/{name}")
    before = file.stat()
    file.write_bytes(file.read_bytes()[::-1])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "is damaged, so it is packed again" in cli("pack", zoo.llama, "--out", "out").succeeded().err
    assert contents(Path("out")) == right


def test_a_log_is_told_the_time_left(cli, zoo, monkeypatch):
    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", 0)
    assert "%, about 0 s left." in cli("pack", zoo.llama, "--out=out").succeeded().err


def test_a_task_that_follows_a_long_silence_is_watched_before_its_time_is_guessed(monkeypatch):
    moments, lines = iter([0, 4000, 4001, 4025]), []
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=lambda: next(moments)))
    monkeypatch.setattr(terminal.log, "info", lambda text, *values: lines.append(text % values))
    with terminal.progress_bars() as progress:
        for done in (500, 501, 5250):
            progress("Packing", done, 10_000)
    assert lines == ["Packing: 52%, about 25 s left."]


@pytest.mark.parametrize(
    ("seconds", "in_a_bar", "in_a_log"),
    [(10, "0:01:20", "80 s"), (60, "0:08:00", "8 minutes"), (1100, "2:26:40", "2.4 hours")],
)
def test_the_time_left_is_shown_when_steps_are_slow(monkeypatch, seconds, in_a_bar, in_a_log):
    clock, screen, lines = SimpleNamespace(now=0), io.StringIO(), []
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(terminal.log, "info", lambda text, *values: lines.append(text % values))
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (True, False):
        monkeypatch.setattr(
            terminal, "_console", Console(file=screen, force_terminal=is_terminal, get_time=lambda: clock.now)
        )
        with terminal.progress_bars() as progress:
            for done in range(3):
                clock.now += seconds
                progress("Calibrating", done, 10)
    assert in_a_bar in screen.getvalue()
    assert lines[-1].endswith(f"about {in_a_log} left.")
