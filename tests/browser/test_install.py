"""Installed outside the checkout, with neither PyTorch nor this folder in reach."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.commands import run_apart
from support.pages import saved
from support.static import visitor
from support.zoo import contents
from webpack_lora import verify

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    ended = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def files_in(folder):
    return {name: digest for name, digest in contents(folder).items() if "__pycache__" not in name}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The source distribution of the working tree, as a git repository. One install then tries both."""
    copy, unpacked = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", copy)
    shutil.unpack_archive(*copy.glob("dist/*.tar.gz"), unpacked)
    [source] = unpacked.iterdir()
    (source / "PKG-INFO").unlink()
    assert files_in(source).keys() == {name for name in files_in(copy) if not name.startswith("dist/")}
    run("git", "init", cwd=source)
    run("git", "config", "core.compression", "0", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Copy", cwd=source)
    return source


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return Path(sysconfig.get_path("scripts", "venv", {"base": folder}))


@pytest.fixture(scope="module")
def installed_files(repository, environment):
    """Installs from a git URL."""
    python = shutil.which("python", path=environment)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", f"git+{repository.as_uri()}")
    return files_in(Path(sysconfig.get_path("purelib", "venv", {"base": environment.parent})) / "webpack_lora")


def test_an_install_holds_the_same_files_as_this_checkouts_build(installed_files):
    files = files_in(ROOT / "packer" / "webpack_lora")
    assert files.keys() == installed_files.keys() and not [name for name in files if "node_modules" in name]
    assert [name for name in files if files[name] != installed_files[name]] == []


@pytest.mark.usefixtures("installed_files")
def test_the_main_job(zoo, real_probe, environment, tmp_path):
    clean = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")}

    def installed(*arguments):
        return run_apart(*arguments, command=[shutil.which("webpack-lora", path=environment)], cwd=tmp_path, env=clean)

    installed("build", zoo.tone, "--rank", 64).succeeded()
    installed("verify").refused("torch", "[reference]")
    assert verify(tmp_path / "_site", record=True, expected=tmp_path / "expected").passed
    assert "0 failed, 0 unchecked" in installed("verify").succeeded().out

    command = [shutil.which("webpack-lora", path=environment), "demo", "--port", "0"]
    offline = clean | {"HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(command, cwd=tmp_path, env=offline, stdout=subprocess.PIPE, text=True) as demo:
        try:
            address = re.search(r"http://\S+", demo.stdout.readline())[0]
            with visitor() as browser:
                page = browser.new_page()
                page.goto(address)
                assert saved(page).shape == (64, 64, 3)
                page.get_by_label("Try your own").set_input_files(ROOT / "site/demo/sepia.safetensors")
                expect(page.get_by_text("With 2step + sepia-2")).to_be_visible()
        finally:
            demo.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
