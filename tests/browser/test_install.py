"""Installed outside the checkout, with neither PyTorch nor this folder in reach."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.commands import run_apart
from support.pages import saved
from support.static import visitor
from webpack_lora import verify

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    ended = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as it would be committed."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Copy", cwd=copy)
    return copy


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
    package = Path(sysconfig.get_path("purelib", "venv", {"base": environment.parent})) / "webpack_lora"
    return {
        path.relative_to(package.parent).as_posix(): path.read_bytes() for path in package.rglob("*") if path.is_file()
    }


def test_a_wheel_from_the_source_distribution_holds_the_same_files(repository, installed_files, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, repository)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}
    assert files.keys() == installed_files.keys() and not [name for name in files if "node_modules" in name]
    assert [name for name in files if files[name] != installed_files[name]] == []


@pytest.mark.usefixtures("installed_files")
def test_the_main_job(zoo, environment, tmp_path):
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
