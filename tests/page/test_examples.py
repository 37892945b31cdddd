"""The examples of embedding and deploying, run as their readers would."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect
from support.pages import button
from support.tools import missing
from webpack_lora import build

from bench import drivers

ROOT = Path(__file__).parents[2]
VITE = drivers.node(ROOT / "examples/vite/node_modules/vite/bin/vite.js")
WORKFLOW = ROOT / "examples/pages.yml"


@pytest.fixture(scope="module")
def app(zoo):
    left_out = shutil.ignore_patterns("node_modules", "public", "dist")
    folder = shutil.copytree(ROOT / "examples/vite", zoo.root / "app", ignore=left_out)
    options = {"size": "16x16", "prompt_length": 8, "steps": 1, "out": folder / "public/model"}
    build(zoo.style, base=zoo.klein("even"), page=False, **options)
    return folder


def assert_paints(page):
    button(page, "Paint").click()
    expect(page.locator("output")).to_have_text("Done")
    pixels = page.locator("canvas").evaluate("canvas => [...canvas.getContext('2d').getImageData(0, 0, 16, 16).data]")
    assert len(set(pixels)) > 50


def test_the_app_built_by_vite(app, visit):
    subprocess.run([*VITE, "build", "--base", "./"], cwd=app, check=True)
    assert_paints(visit(app / "dist"))


def test_the_app_on_vites_own_server(app, host):
    command, plain = [*VITE, "--host", "127.0.0.1"], os.environ | {"NO_COLOR": "1"}
    with subprocess.Popen(command, cwd=app, env=plain, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            with host[1].new_page() as page:
                page.goto(
                    next(found[0] for line in server.stdout if (found := re.search(rb"http://\S+", line))).decode()
                )
                assert_paints(page)
        finally:
            server.kill()


def test_the_types_accept_the_app_and_refuse_a_mistake(app):
    def errors():
        tsc = drivers.node(drivers.WEB / "node_modules/typescript/bin/tsc")
        return subprocess.run(tsc, cwd=app, capture_output=True, text=True, check=False).stdout

    assert errors() == ""
    source = (app / "main.ts").read_text("utf-8")
    (app / "main.ts").write_text(source.replace("prompt: String(", "prompt: Number("), "utf-8")
    assert "'number' is not assignable to type 'string'" in errors()
    (app / "main.ts").write_text(source, "utf-8")


def test_the_workflow_passes_actionlint():
    program = shutil.which("actionlint") or shutil.which("actionlint", path=ROOT / ".venv/actionlint/bin")
    if not program:
        missing("actionlint is not installed.")
    assert subprocess.run([program, WORKFLOW], check=False).returncode == 0


def test_the_workflows_commands_write_what_it_uploads(cli, zoo):
    Path("webpack-lora.toml").write_text(f"[[adapter]]\nsource = '{zoo.tone}'")
    steps = yaml.safe_load(WORKFLOW.read_bytes())["jobs"]["build"]["steps"]
    for step in steps:
        if step.get("run", "").startswith("webpack-lora "):
            cli(*shlex.split(step["run"])[1:]).succeeded()
    uploaded = [Path(step["with"]["path"]) for step in steps if "upload" in step.get("uses", "")]
    assert {"verify.html", "verify.xml", "index.html"} <= {file.name for path in uploaded for file in path.iterdir()}
