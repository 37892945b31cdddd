"""A build leaves a whole site, the old or the new, and harms nobody else's files."""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import COMMAND
from support.zoo import contents
from webpack_lora import InputError, build, pack
from webpack_lora.check.pack_check import check_files
from webpack_lora.formats.site import Site
from webpack_lora.formats.writer import FolderWriter
from webpack_lora.packing.unpack import unpack


@pytest.fixture
def sites(zoo, tmp_path):
    """A folder with the old site in it, and the contents of the old and the new."""
    build(zoo.manner, name="a", system="New", out=tmp_path / "new")
    build(zoo.tone, name="a", out=tmp_path / "site")
    return tmp_path / "site", contents(tmp_path / "site"), contents(tmp_path / "new")


def test_a_rebuild_removes_its_own_stale_files_and_keeps_all_others(zoo, tmp_path):
    site = build(zoo.tone, out=tmp_path / "site").out
    for name in ("CNAME", "assets/mine.js", "web_weights_tone/notes.txt"):
        (site / name).write_text("mine")
    mine = {name: sha256 for name, sha256 in contents(site).items() if (site / name).read_bytes() == b"mine"}
    build(zoo.manner, out=site)
    assert contents(site) == contents(build(zoo.manner, out=tmp_path / "fresh").out) | mine


@pytest.mark.parametrize("name", ["index.html", "site.json", "assets/page.css", "web_weights/config.json", "assets"])
def test_a_file_in_the_way_is_not_overwritten(cli, zoo, tmp_path, name):
    path = tmp_path / "docs" / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    cli("build", zoo.tone, "--out", tmp_path / "docs").refused("did not write", name)
    assert list(contents(tmp_path / "docs")) == [name] and path.read_text() == "mine"


def test_a_page_that_the_user_edited_is_theirs(zoo, sites):
    site, _, _ = sites
    (site / "index.html").write_text("mine")
    with pytest.raises(InputError, match=r"changed since: index\.html"):
        build(zoo.manner, out=site)
    build(zoo.manner, out=site, page=False)
    assert (site / "index.html").read_text() == "mine"


def test_a_rebuild_mends_a_damaged_shard(zoo, sites):
    site, old, _ = sites
    next(site.glob("web_weights/*.bin")).write_bytes(b"damaged")
    build(zoo.tone, name="a", out=site)
    assert contents(site) == old


def test_a_disk_that_fills_up(cli, zoo, sites, monkeypatch):
    site, old, _ = sites

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(FolderWriter, "finish", full)
    cli("build", zoo.manner, "--out", site).refused("disk is full")
    assert contents(site) == old


def test_a_disk_that_is_too_full_to_begin(cli, zoo, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=1000))
    cli("build", zoo.tone).refused("disk is too full", "1.0 kB is free")
    assert not Path("_site").exists()


def on_nth_replacement(monkeypatch, count, action):
    moves, replace = [], Path.replace

    def counted(source, target):
        if ".webpack-lora" in source.parts and ".webpack-lora" not in Path(target).parts and Path(target).exists():
            moves.append(target)
            if len(moves) == count:
                action()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", counted)


@pytest.mark.parametrize("move", [1, 2, 3, 5])
def test_a_failure_among_the_last_moves_is_undone(zoo, sites, monkeypatch, move):
    site, old, new = sites

    def locked():
        raise PermissionError(errno.EACCES, "The file is in use")

    on_nth_replacement(monkeypatch, move, locked)
    with pytest.raises(InputError, match="in use"):
        build(zoo.manner, name="a", system="New", out=site)
    assert contents(site) == old
    build(zoo.manner, name="a", system="New", out=site)
    assert contents(site) == new


def test_ctrl_c_among_the_last_moves_waits_for_them(zoo, sites, monkeypatch):
    site, _, new = sites
    on_nth_replacement(monkeypatch, 3, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        build(zoo.manner, name="a", system="New", out=site)
    assert contents(site) == new


def assert_whole(site):
    """Returns the id of the version that site.json leads to."""
    opened = Site(site)
    assert {check_files(opened, folder).status for folder in (opened.base, *opened.adapters)} == {"passed"}
    assert (opened.tokenizer / "tokenizer.json").is_file() and (site / opened.config.text("converter")).is_dir()
    return opened.id


def test_a_kill_after_any_move_leaves_a_whole_site_that_the_next_build_tidies(zoo, sites, monkeypatch, tmp_path):
    site, old, _ = sites
    replace, unlink, versions, killed = Path.replace, Path.unlink, [], []

    def look():
        page = (site / "index.html").read_text("utf-8")
        redirect = re.search(r'location.replace\("(.*)/"', page)
        shown = site / redirect[1] if redirect else site
        assert f'data-site="{assert_whole(shown)}"' in (shown / "index.html").read_text("utf-8")
        versions.append(assert_whole(site))
        if redirect and not killed:
            killed.append(shutil.copytree(site, tmp_path / "killed"))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *given: (replace(*given), look())[0])
        patch.setattr(Path, "unlink", lambda *given, **options: (unlink(*given, **options), look())[0])
        build(zoo.manner, name="a", quant="int4", out=site)
    assert len(set(versions)) == 2 and not list(site.glob("next-*"))
    build(zoo.tone, name="a", out=killed[0])
    assert contents(killed[0]) == old and not list(killed[0].glob("next-*"))


def test_a_users_file_that_equals_ours_stays_theirs(zoo, tmp_path):
    licensed, out = shutil.copytree(zoo.tone, tmp_path / "licensed"), tmp_path / "out"
    out.mkdir()
    for folder in (licensed, out):
        (folder / "LICENSE").write_text("MIT")
    for source in (licensed, licensed, zoo.manner):
        pack(source, out=out)
    assert (out / "LICENSE").read_text() == "MIT"


@pytest.mark.parametrize(
    "command",
    [
        "build mine --out mine",
        "build mine/adapter_model.safetensors --out link",
        "build packed --base base --rank 1 --out packed",
        "build tone --host huggingface --out tone",
        "build site/web_weights_tone --base base --name other --out site",
        "build tone --base site/web_weights --shard-size 1KiB --out site",
        "pack base --out base",
        "pack tone --out tone",
        "pack run --out run/final",
        "pack tone --base base --out base",
        "unpack packed --out packed",
    ],
)
def test_no_output_replaces_removes_or_shadows_a_source(cli, zoo, command):
    for source, copy in ((zoo.tone, "tone"), (zoo.tone, "run/final"), (zoo.llama, "base")):
        shutil.copytree(source, copy)
    build("tone", converter=False, out="site")
    unpack(pack("tone", out="packed").out, out="mine")
    Path("link").symlink_to("mine", target_is_directory=True)
    before = contents(Path())
    base = ["--base", "base"] if "mine" in command else []
    cli(*command.split(), *base, *["--no-converter"] * command.startswith("build")).refused("is being read")
    assert contents(Path()) == before


def test_an_output_in_a_sources_folder_changes_nothing_of_how_it_is_read(zoo, tmp_path):
    run = shutil.copytree(zoo.tone, tmp_path / "run" / "checkpoint-500").parent
    own = shutil.copytree(zoo.tone, tmp_path / "own")
    for _ in range(2):
        pack(run, out=run / "packed")
        build(run, converter=False, out=run / "_site")
        build(own, converter=False, out=own)
    final = shutil.copytree(zoo.manner, run / "final")
    assert [build(run, converter=False, out=final).adapters[0].rank for _ in range(2)] == [20, 20]
    assert contents(zoo.tone).items() <= contents(own).items()


def test_a_build_that_is_killed_while_packing(zoo, sites, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "empty cache"))
    site, old, new = sites
    script = "import os, sys, webpack_lora; webpack_lora.build(sys.argv[1], out=sys.argv[2], progress=lambda task, done, total: 'base' in task and os._exit(9))"  # noqa: E501
    assert subprocess.run([sys.executable, "-c", script, zoo.manner, site], check=False).returncode == 9
    assert contents(site) == old
    build(zoo.manner, name="a", system="New", out=site)
    assert contents(site) == new
    assert not list((site / ".webpack-lora").glob("*/"))


def test_builds_at_the_same_time(zoo, real_converter, sites, tmp_path):
    _, old, new = sites
    recipes = [[zoo.tone], [zoo.manner, "--system", "New"]] * 2
    running = [subprocess.Popen([*COMMAND, "build", *each, "--name", "a", "--out", tmp_path / "x"]) for each in recipes]
    assert [process.wait() for process in running] == [0] * 4
    assert contents(tmp_path / "x") in (old, new)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
def test_a_site_can_be_read_by_a_web_server(sites):
    mask = os.umask(0)
    os.umask(mask)
    assert {path.stat().st_mode & 0o444 for path in sites[0].glob("[!.]*/**/*")} == {0o444 & ~mask}
