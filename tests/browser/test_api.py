"""The JavaScript API, as an application would call it."""

import json
import os
import shutil
import subprocess

import pytest
from support.browsers import swiftshader_settings
from support.static import Quiet, hosting
from support.variants import COMPACT
from webpack_lora.tasks.harness import PageError

from bench import drivers

HELPERS = """
const runtime = await import(`/site/chat-site/assets/${module}.js`);
const load = (site, options) => runtime.load(site, { ...options, tuning });
const painter = () => (globalThis[`${module} painter`] ??= load("/site/image-site/site.json"));
const talker = () => (globalThis[`${module} talker`] ??= load("/site/chat-site/site.json"));
const paint = async (model, options) => (await model.generate({ prompt: "a fox", ...options })).data.join();
const say = async (model, options) => Array.fromAsync(model.stream({ prompt: "a fox", maxNewTokens: 8, ...options }));
"""


@pytest.fixture(scope="module")
def js(shared_browser, zoo):
    with shared_browser.serving(zoo.image_site.parent) as browser:
        assert zoo.chat_site.parent == zoo.image_site.parent
        script = f"const tuning = {COMPACT}; {HELPERS}"
        yield lambda body, module="webpack-lora": browser.evaluate(f"async (module) => {{ {script} {body} }}", module)


@pytest.fixture(params=["webpack-lora", "webpack-lora-client"])
def either(js, request):
    """The runtime and the worker's client, which must act alike."""
    return lambda body: js(body, request.param)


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


def test_progress_reaches_its_total_and_a_download_can_be_cancelled(either):
    reports, cancelled = either("""
        const reports = [], stop = new AbortController();
        (await load("/site/chat-site/site.json", { onProgress: (each) => reports.push(each) })).dispose();
        const cancelled = load("/site/chat-site/site.json", { onProgress: () => stop.abort(), signal: stop.signal });
        return [reports, await cancelled.catch((error) => error.name)];""")
    loaded = [report["loaded"] for report in reports]
    assert loaded == sorted(loaded) and {report["total"] for report in reports} == {loaded[-1]}
    assert cancelled == "AbortError"


def test_a_cancelled_or_concurrent_picture_disturbs_no_other(either):
    alone, steps, cancelled, together = either("""
        const model = await painter(), stop = new AbortController(), steps = [];
        const alone = [await paint(model, { seed: 1 }), await paint(model, { seed: 2 })];
        const onStep = (...step) => { steps.push(step); stop.abort(); };
        const cancelled = paint(model, { steps: 9, onStep, signal: stop.signal }).catch((error) => error.name);
        const together = await Promise.all([paint(model, { seed: 1 }), paint(model, { seed: 2 })]);
        return [alone, steps, await cancelled, together];""")
    assert (steps, cancelled) == ([[1, 9]], "AbortError")
    assert together == alone and alone[0] != alone[1]


def test_replies_stream_and_are_sampled_by_seed(either):
    greedy, together, narrow, sampled = either("""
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
        ("(await painter()).setAdapters(['style'])", "strength by its name"),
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
def test_mistakes_are_named(either, call, message):
    with pytest.raises(PageError, match=message):
        either(f"await {call};")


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


def test_the_client_paints_the_same_in_a_worker(js):
    picture = "return paint(await painter());"
    assert js(picture, "webpack-lora-client") == js(picture)


def test_state_errors_and_reasons_reach_the_caller(either):
    assert either("""
        const model = await talker(), stop = new AbortController(), tokens = [];
        await model.setAdapters(new Proxy({ manner: new Proxy([0.5], {}) }, {}));
        const strengths = model.adapters.map(({ strength }) => strength);
        const messages = new Proxy([new Proxy({ role: "user", content: "hello" }, {})], {});
        await say(model, { prompt: undefined, messages, onToken: (id) => tokens.push(id) });
        await model.setAdapters({ tone: 1 });
        const failure = (options) => say(model, options).catch((error) => error);
        return [
          strengths,
          tokens.length,
          (await failure({ maxNewTokens: 0 })) instanceof RangeError,
          await failure({ onToken: () => stop.abort("my reason"), signal: stop.signal }),
          await failure({ signal: AbortSignal.abort("too late") }),
          await failure({ onToken() { throw "my mistake"; } }),
        ];""") == [[0, [0.5]], 8, True, "my reason", "too late", "my mistake"]


def test_the_client_on_another_origin(js, zoo):
    class Sharing(Quiet):
        def end_headers(self):
            self.send_header("Access-Control-Allow-Origin", "*")
            super().end_headers()

    with hosting(zoo.chat_site, handler=Sharing) as address:
        far, near = js(f"""
            const client = await import("{address}assets/webpack-lora-client.js");
            const model = await client.load("{address}site.json", {{ tuning }});
            return [await say(model).finally(model.dispose), await say(await talker())];""")
    assert far == near


def test_node_paints_the_same(js, zoo):
    drivers.DIST.mkdir(parents=True, exist_ok=True)
    shutil.copy(zoo.image_site / "assets" / "webpack-lora.js", drivers.DIST)
    script = """
        import { create } from "webgpu";
        import { load } from "./webpack-lora.js";
        const model = await load(process.argv[1], { gpu: (globalThis.kept = create([])), tuning: COMPACT });
        console.log((await model.generate({ prompt: "a fox" })).data.join());
        process.exit();"""
    with hosting(zoo.image_site) as address:
        command = drivers.node("--input-type=module", "-e", script.replace("COMPACT", COMPACT), f"{address}site.json")
        printed = subprocess.check_output(command, cwd=drivers.DIST, env=os.environ | swiftshader_settings())
    in_page = js("return paint(await painter());")
    assert max(abs(int(a) - int(b)) for a, b in zip(printed.split(b","), in_page.split(","), strict=True)) <= 1
