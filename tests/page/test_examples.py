"""The npm package and the example app, used as their readers would."""

import json
import os
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browsers import swiftshader_settings
from support.pages import button
from support.variants import COMPACT
from webpack_lora import build

from bench import drivers

ROOT = Path(__file__).parents[2]
VITE = drivers.node(ROOT / "examples/vite/node_modules/vite/bin/vite.js")


@pytest.fixture(scope="module")
def app(zoo):
    left_out = shutil.ignore_patterns("node_modules", "public", "dist")
    folder = shutil.copytree(ROOT / "examples/vite", zoo.root / "app", ignore=left_out)
    npm = [shutil.which("npm"), "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run([*npm, "pack", "--pack-destination", zoo.root], cwd=ROOT / "web/npm", check=True)
    [archive] = zoo.root.glob(f"webpack-lora-{version('webpack-lora')}.tgz")
    subprocess.run([*npm, "install", "--omit=dev", "--offline", archive], cwd=folder, check=True)
    # The app gives no tuning, so the kernels that compile soonest are made the default.
    runtime = folder / "node_modules/webpack-lora/dist/index.js"
    runtime.write_bytes(runtime.read_bytes().replace(b"compactKernels:!1", b"compactKernels:!0"))
    options = {"size": "16x16", "prompt_length": 8, "steps": 1, "out": folder / "public/model"}
    build(zoo.style, base=zoo.klein("even"), page=False, **options)
    return folder


def assert_paints(page):
    button(page, "Paint").click()
    expect(page.locator("output")).to_have_text("Done")
    pixels = page.locator("canvas").evaluate("canvas => [...canvas.getContext('2d').getImageData(0, 0, 16, 16).data]")
    assert len(set(pixels)) > 50


def test_the_app_built_by_vite(app, visit):
    built = subprocess.run([*VITE, "build", "--base", "./"], cwd=app, check=True, capture_output=True, text=True)
    assert not re.search("cannot be analyzed|externalized|vite-ignore", built.stdout + built.stderr)
    assert not any("vite-ignore" in path.read_text("utf-8") for path in app.glob("node_modules/*/dist/*.js"))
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


def test_the_package_chats_under_node_and_brings_its_own_grammar(app, host, zoo):
    (app / "chat.mjs").write_text(
        f"""import {{ createRequire }} from "node:module";
        import {{ load }} from "webpack-lora";
        const gpu = createRequire({json.dumps(str(drivers.WEB / "package.json"))})("webgpu").create([]);
        const model = await load(process.argv[2], {{ gpu, tuning: {COMPACT} }});
        const response_format = {{ type: "json_schema", json_schema: {{ schema: {{ enum: ["a fox"] }} }} }};
        const {{ choices }} =
          await model.chat.completions.create({{ messages: [{{ role: "user", content: "Hi" }}], response_format }});
        console.log(choices[0].message.content);
        process.exit();"""
    )
    command = drivers.node("chat.mjs", f"{host[0]}{zoo.chat_site.name}/site.json")
    ran = subprocess.run(command, cwd=app, env=os.environ | swiftshader_settings(), capture_output=True, check=True)
    assert json.loads(ran.stdout) == "a fox"


def test_under_node_a_file_and_a_missing_gpu_each_get_their_own_remedy(app, host, zoo):
    (app / "wrong.mjs").write_text(
        f"""import {{ createRequire }} from "node:module";
        import {{ load }} from "webpack-lora";
        const gpu = createRequire({json.dumps(str(drivers.WEB / "package.json"))})("webgpu").create([]);
        const show = (error) => console.log(error.message);
        await load(process.argv[2], {{ gpu }}).catch(show);
        await load(process.argv[3]).catch(show);
        process.exit();"""
    )
    sites = [(zoo.chat_site / "site.json").as_uri(), f"{host[0]}{zoo.chat_site.name}/site.json"]
    command, settings = drivers.node("wrong.mjs", *sites), os.environ | swiftshader_settings()
    file, no_gpu = subprocess.check_output(command, cwd=app, env=settings, text=True).splitlines()
    assert "Serve its folder" in file and "give `load` a `gpu`" in no_gpu


def test_a_site_with_no_page_says_what_its_converter_takes(cli, zoo):
    assert re.search(r"1\d(\.\d)? MB of Pyodide.*--no-converter", cli("build", zoo.tone, "--no-page").err)
    for flags in ([], ["--no-page", "--no-converter"]):
        assert "Pyodide" not in cli("build", zoo.tone, *flags).succeeded().err
