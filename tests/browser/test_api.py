"""The JavaScript API, as an application would call it."""

import json
import os
import shutil
import subprocess

import pytest
from support.static import hosting
from webpack_lora.check.browser import Browser, PageError
from webpack_lora.check.find_browser import find_browser

from bench import drivers

HELPERS = """
const { load } = await import("/site/chat-site/assets/webpack-lora.js");
const painter = () => (globalThis.painting ??= load("/site/image-site/site.json"));
const talker = () => (globalThis.talking ??= load("/site/chat-site/site.json"));
const paint = async (model, options) => (await model.generate({ prompt: "a fox", ...options })).data.join();
const say = async (model, options) => Array.fromAsync(model.stream({ prompt: "a fox", maxNewTokens: 8, ...options }));
"""


@pytest.fixture(scope="module")
def js(zoo):
    with Browser(zoo.image_site.parent) as browser:
        assert zoo.chat_site.parent == zoo.image_site.parent
        yield lambda body: browser.evaluate(f"async () => {{ {HELPERS} {body} }}")


def test_adapters_are_swapped_without_compiling_or_downloading_again(js):
    on, half, off, again, made, info = js("""
        const model = await painter();
        const on = await paint(model);
        let made = 0;
        const [compile, get] = [GPUDevice.prototype.createComputePipeline, fetch];
        GPUDevice.prototype.createComputePipeline = function (...given) { made++; return compile.apply(this, given); };
        globalThis.fetch = (...given) => { made++; return get(...given); };
        const pictures = [];
        for (const set of [{ style: 0.5 }, {}, { style: 1 }]) {
          await model.setAdapters(set);
          pictures.push(await paint(model, { steps: 2 }));
        }
        [GPUDevice.prototype.createComputePipeline, globalThis.fetch] = [compile, get];
        return [on, ...pictures, made, model.adapters];""")
    assert len({on, half, off}) == 3 and again == on
    assert (made, info) == (0, [{"name": "style", "strength": 1, "blocks": 1}])


def test_progress_reaches_its_total_and_a_download_can_be_cancelled(js):
    reports, cancelled = js("""
        const reports = [], stop = new AbortController();
        (await load("/site/chat-site/site.json", { onProgress: (each) => reports.push(each) })).dispose();
        const cancelled = load("/site/chat-site/site.json", { onProgress: () => stop.abort(), signal: stop.signal });
        return [reports, await cancelled.catch((error) => error.name)];""")
    loaded = [report["loaded"] for report in reports]
    assert loaded == sorted(loaded) and {report["total"] for report in reports} == {loaded[-1]}
    assert cancelled == "AbortError"


def test_a_cancelled_or_concurrent_picture_disturbs_no_other(js):
    alone, steps, cancelled, together = js("""
        const model = await painter(), stop = new AbortController(), steps = [];
        const alone = [await paint(model, { seed: 1 }), await paint(model, { seed: 2 })];
        const onStep = (...step) => { steps.push(step); stop.abort(); };
        const cancelled = paint(model, { steps: 9, onStep, signal: stop.signal }).catch((error) => error.name);
        const together = await Promise.all([paint(model, { seed: 1 }), paint(model, { seed: 2 })]);
        return [alone, steps, await cancelled, together];""")
    assert (steps, cancelled) == ([[1, 9]], "AbortError")
    assert together == alone and alone[0] != alone[1]


def test_replies_stream_and_are_sampled_by_seed(js):
    greedy, together, narrow, sampled = js("""
        const model = await talker();
        const greedy = await say(model);
        for await (const _ of model.stream({ prompt: "left unfinished" })) break;
        const together = await Promise.all([say(model), say(model, { prompt: "other" })]);
        const sampled = [];
        for (const seed of [1, 1, 2]) sampled.push(await say(model, { temperature: 1, seed }));
        return [greedy, together[0], await say(model, { temperature: 1, topK: 1 }), sampled];""")
    assert len(greedy) > 1 and together == narrow == greedy
    assert sampled[0] == sampled[1] != sampled[2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("(await painter()).setAdapters({ other: 1 })", 'no adapter named "other". It has: style'),
        ("(await painter()).setAdapters({ style: NaN })", "strength of style must be a number"),
        ("(await painter()).setAdapters({ style: [1, 2] })", "a list of 1, not a list of 2"),
        ("paint(await painter(), { width: 30 })", "multiple of 8"),
        ("paint(await painter(), { steps: 0 })", "steps must be at least 1"),
        ("paint(await painter(), { prompt: 7 })", "prompt must be a string"),
        ("say(await painter())", "Call generate"),
        ("paint(await talker())", "Call stream"),
        ("say(await talker(), { prompt: '' })", "prompt is empty"),
        ("say(await talker(), { prompt: 'z'.repeat(3000) })", "limit is 2048"),
        ("load('/site/absent.json')", "absent.json: the server answered 404"),
        ("load('/site/chat-site/index.html')", "is not JSON"),
        ("load('/site/chat-site/site.json').then((model) => (model.dispose(), say(model)))", "disposed"),
    ],
)
def test_mistakes_are_named(js, call, message):
    with pytest.raises(PageError, match=message):
        js(f"await {call};")


def test_an_adapter_for_another_base_is_refused_and_the_old_set_stays(js, zoo):
    mixed = shutil.copytree(zoo.chat_site, zoo.root / "mixed")
    shutil.copytree(zoo.image_site / "web_weights_style", mixed / "web_weights_style")
    site, other = (json.loads((folder / "site.json").read_bytes()) for folder in (mixed, zoo.image_site))
    site["adapters"].append(other["adapters"][0] | {"enabled": False})
    (mixed / "site.json").write_text(json.dumps(site))
    message, same = js("""
        const model = await load("/site/mixed/site.json"), before = await say(model);
        const message = await model.setAdapters({ style: 1 }).catch((error) => error.message);
        return [message, `${before}` === `${await say(model)}`];""")
    assert "does not fit this base model" in message and same


def test_a_worker_paints_the_same(js):
    in_worker, in_page = js("""
        const code = `import { load } from "${location.origin}/site/image-site/assets/webpack-lora.js";
          const model = await load("${location.origin}/site/image-site/site.json");
          postMessage(await model.generate({ prompt: "a fox" }));`;
        const script = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
        const worker = new Worker(script, { type: "module" });
        const { data: image } = await new Promise((onmessage, onerror) => {
          Object.assign(worker, { onmessage, onerror });
        });
        worker.terminate();
        return [image.data.join(), await paint(await painter())];""")
    assert in_worker == in_page


def test_node_paints_the_same(js, zoo):
    drivers.DIST.mkdir(exist_ok=True)
    shutil.copy(zoo.image_site / "assets" / "webpack-lora.js", drivers.DIST)
    script = """
        import { create } from "webgpu";
        import { load } from "./dist/webpack-lora.js";
        const model = await load(process.argv[1], { gpu: (globalThis.kept = create([])) });
        console.log((await model.generate({ prompt: "a fox" })).data.join());
        process.exit();"""
    # Where there is no other Vulkan driver, the browser's software one serves.
    browser = find_browser("").resolve()
    places = [browser.parent, browser.parent.parent / "lib" / browser.name]
    found = [str(path) for place in places for path in place.glob("vk_swiftshader_icd.json")]
    loader = {"VK_ADD_DRIVER_FILES": found[0], "LD_LIBRARY_PATH": os.path.dirname(found[0])} if found else {}  # noqa: PTH120
    with hosting(zoo.image_site) as address:
        command = drivers.node("--input-type=module", "-e", script, f"{address}site.json")
        printed = subprocess.check_output(command, cwd=drivers.WEB, env=os.environ | loader)
    in_page = js("return paint(await painter());")
    assert max(abs(int(a) - int(b)) for a, b in zip(printed.split(b","), in_page.split(","), strict=True)) <= 1
