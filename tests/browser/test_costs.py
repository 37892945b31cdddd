"""What the runtime asks of WebGPU, counted from outside it."""

import gzip

import pytest
from support import models
from support.gauges import GAUGES
from support.variants import HARDWARE, SOFTWARE
from support.zoo import PROMPT_LENGTH, read_json
from webpack_lora import build

HELPERS = f"""{GAUGES}
const {{ load }} = await import("/site/costs/assets/webpack-lora.js");
const marks = [], mark = () => marks.push({{ ...gauges }});
const model = await load(`/site/${{site}}/site.json`, {{ tuning: {{ variants, compactKernels: true }} }});
"""
MADE = ("buffers", "bindGroups", "pipelines")


@pytest.fixture(scope="module")
def browser(shared_browser, zoo):
    transformer = models.klein("odd").transformer
    low = models.save_diffusers_adapter(zoo.root / "low", transformer, r=2, target_modules=["to_q"])
    high = models.save_diffusers_adapter(zoo.root / "high", models.klein("odd").transformer, r=40)
    options = {"size": "16x16", "prompt_length": PROMPT_LENGTH, "converter": False}
    build([low, high], base=zoo.klein("odd"), out=zoo.root / "costs", **options)
    with shared_browser.serving(zoo.chat_site.parent) as opened:
        yield opened


@pytest.fixture(params=[SOFTWARE, HARDWARE], ids=["software", "hardware"])
def marks(request, browser):
    script = "async ([site, variants]) => {{ {} {} model.dispose(); return marks; }}"
    return lambda site, body: browser.evaluate(script.format(HELPERS, body), [site, request.param])


def between(before, after, *gauges):
    return [after[gauge] - before[gauge] for gauge in gauges]


@pytest.mark.parametrize(
    ("marks", "options"),
    [(SOFTWARE, "guidance: 4, images: [new ImageData(64, 64)]"), (SOFTWARE, "guidance: 1"), (HARDWARE, "guidance: 1")],
    ids=["edit", "software", "hardware"],
    indirect=["marks"],
)
def test_a_picture_makes_nothing_after_its_first_step_and_is_read_once(marks, options):
    start, first, *_, end = marks(
        "costs",
        f"""mark();
        await model.generate({{ prompt: "a fox", steps: 3, width: 16, height: 12, onStep: mark, {options} }});
        mark();""",
    )
    assert min(between(start, first, *MADE)) > 0 and between(first, end, *MADE) == [0, 0, 0]
    assert between(start, end, "readBacks", "bytesRead") == [1, 16 * 12 * 4]


def test_a_second_picture_of_a_size_makes_nothing_and_another_size_frees_its_buffers(marks):
    loaded, first, stronger, reworded, small, again = marks(
        "costs",
        """const paint = (options) => model.generate({ prompt: "a fox", steps: 1, ...options }).then(mark);
        mark();
        await paint({ width: 32 });
        await model.setAdapters({ low: 0.5 });
        await paint({ width: 32, seed: 1 });
        await paint({ width: 32, prompt: "a cat" });
        await paint({ width: 4, height: 4 });
        await paint({ width: 32 });""",
    )
    assert between(first, stronger, *MADE, "readBacks") == [0, 0, 0, 1]
    assert between(stronger, reworded, "buffers", "pipelines", "readBacks") == [0, 0, 1]
    assert loaded["held"] < small["held"] < again["held"] <= first["held"]


@pytest.mark.parametrize("marks", [SOFTWARE], ids=["software"], indirect=True)
def test_after_the_first_picture_a_preview_costs_the_gpu_one_dispatch_and_one_read(marks):
    _, fitted, plain, previewed = marks(
        "costs",
        """const paint = (onPreview) => model.generate({ prompt: "a fox", steps: 3, onPreview }).then(mark);
        await paint();
        await paint(() => {});
        await paint();
        await paint(() => {});""",
    )
    counted = ("dispatches", "readBacks")
    without, with_previews = between(fitted, plain, *counted), between(plain, previewed, *counted)
    assert with_previews == [count + 3 for count in without]
    assert between(plain, previewed, "buffers", "pipelines") == [0, 0]


SAMPLED = "temperature: 1, topK: 50, topP: 0.9, repetitionPenalty: 1.3, seed: 1"


@pytest.mark.parametrize(
    ("marks", "options"), [(SOFTWARE, ""), (HARDWARE, SAMPLED)], ids=["greedy", "sampled"], indirect=["marks"]
)
def test_a_reply_streams_in_few_read_backs_and_soon_makes_nothing(marks, options):
    start, *tokens = marks(
        "chat-site",
        f"""mark();
        const options = {{ prompt: "a fox on a", maxNewTokens: 64, measuring: {{ onPrompt() {{}} }}, {options} }};
        await Array.fromAsync(model.stream({{ ...options, onToken: mark }}));""",
    )
    assert len(tokens) == 64 and between(start, tokens[0], "readBacks") == [1]
    assert 5 <= between(start, tokens[-1], "readBacks")[0] <= 16
    assert min(between(start, tokens[1], *MADE)) > 0 and between(tokens[1], tokens[-1], *MADE) == [0, 0, 0]


def test_a_layer_with_an_adapter_on_every_matrix_takes_twelve_dispatches_a_token(marks, zoo):
    first, last = marks(
        "chat-site",
        """await Array.fromAsync(model.stream({ prompt: "a fox on a", maxNewTokens: 2, onToken: mark }));""",
    )
    layers = read_json(zoo.llama / "config.json")["num_hidden_layers"]
    # Besides the layers there are the embedding, the last norm, the head with its adapter, and the sampler.
    assert 11 * layers <= between(first, last, "dispatches")[0] - 5 <= 12 * layers


def test_strengths_and_swaps_compile_nothing_and_leave_the_base_alone(marks):
    # The base's buffers are those that are written while the model loads, and outlive its adapters.
    before, strength, swapped = marks(
        "costs",
        """const paint = () => model.generate({ prompt: "a fox", steps: 1, guidance: 1 });
        await model.setAdapters({});
        const { writeBuffer } = GPUQueue.prototype, base = new Set(alive);
        await model.setAdapters({ low: 1 });
        await paint();
        let written = 0;
        GPUQueue.prototype.writeBuffer = function (buffer, ...rest) {
          written += base.has(buffer) && !(buffer.usage & GPUBufferUsage.UNIFORM);
          writeBuffer.call(this, buffer, ...rest);
        };
        const note = () => marks.push({ ...gauges, written, base: base.intersection(alive).size });
        note();
        await model.setAdapters({ low: 0.5 });
        note();
        for (const set of [{ high: 1 }, {}, { low: 1, high: -1 }]) await model.setAdapters(set).then(paint);
        note();
        GPUQueue.prototype.writeBuffer = writeBuffer;""",
    )
    assert between(before, strength, *MADE) == [0, 0, 0] and 0 < between(before, strength, "uploaded")[0] <= 16 * 16 * 4
    assert between(before, swapped, "pipelines", "written", "base") == [0, 0, 0] and before["base"] > 50


def test_a_browser_measures_its_device_once(browser):
    first, second = browser.evaluate(f"""async () => {{ {GAUGES}
        const compiled = [];
        for (const copy of [1, 2]) {{
          const {{ load }} = await import(`/site/costs/assets/webpack-lora.js?${{copy}}`), before = gauges.pipelines;
          (await load("/site/chat-site/site.json")).dispose();
          compiled.push(gauges.pipelines - before);
        }}
        return compiled; }}""")
    assert first > second == 0


def test_the_weights_download_while_the_kernels_are_raced(browser):
    # The race cannot go on until the base's last shard has been asked for.
    assert browser.evaluate("""async () => {
        const { load } = await import("/site/costs/assets/webpack-lora.js?racing"), usual = fetch;
        const { files } = await (await fetch("/site/chat-site/web_weights/manifest.json")).json();
        const { promise: asked, resolve } = Promise.withResolvers(), { onSubmittedWorkDone } = GPUQueue.prototype;
        const stop = new AbortController(), timer = setTimeout(resolve, 60_000, false);
        await caches.delete("webpack-lora");
        globalThis.fetch = (url, init) => (`${url}`.includes(files.at(-1).name) && resolve(true), usual(url, init));
        GPUQueue.prototype.onSubmittedWorkDone = () => asked.then(() => stop.abort());
        await load("/site/chat-site/site.json", { precision: "float32", signal: stop.signal }).catch(() => {});
        Object.assign(GPUQueue.prototype, { onSubmittedWorkDone });
        globalThis.fetch = usual;
        clearTimeout(timer);
        return files.length > 4 && asked; }""")


def test_the_runtime_is_small(zoo):
    """With the page's own script. A chat page also loads a library for Markdown, and can do without it."""
    scripts = [path.read_bytes() for path in (zoo.chat_site / "assets").glob("*.js") if "markdown" not in path.name]
    assert len(scripts) == 5 and sum(len(gzip.compress(script)) for script in scripts) <= 150_000
