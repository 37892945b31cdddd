"""What the runtime asks of WebGPU, counted from outside it."""

import gzip

import pytest
from support import models
from support.browsers import reusing_devices
from support.gauges import GAUGES
from support.variants import HARDWARE, SOFTWARE
from support.zoo import PROMPT_LENGTH
from webpack_lora import build

HELPERS = f"""{GAUGES}
const {{ load }} = await import("/site/costs/assets/webpack-lora.js");
const marks = [], mark = () => marks.push({{ ...gauges }});
const model = await load(`/site/${{site}}/site.json`, {{ tuning: {{ variants, compactKernels: true }} }});
"""
MADE = ("buffers", "bindGroups", "pipelines")


@pytest.fixture(scope="module")
def browser(zoo):
    transformer = models.klein("odd").transformer
    low = models.save_diffusers_adapter(zoo.root / "low", transformer, r=2, target_modules=["to_q"])
    high = models.save_diffusers_adapter(zoo.root / "high", models.klein("odd").transformer, r=40)
    options = {"size": "16x16", "prompt_length": PROMPT_LENGTH, "converter": False}
    build([low, high], base=zoo.klein("odd"), out=zoo.root / "costs", **options)
    with reusing_devices(zoo.chat_site.parent) as opened:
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


@pytest.mark.parametrize("options", ["", "temperature: 1, topK: 50, topP: 0.9, seed: 1"], ids=["greedy", "sampled"])
def test_decoding_makes_nothing_after_its_first_step_and_reads_one_number_a_token(marks, options):
    start, _, first, *later = marks(
        "chat-site",
        f"""mark();
        await Array.fromAsync(model.stream({{ prompt: "a fox on a", maxNewTokens: 9, onToken: mark, {options} }}));""",
    )
    assert min(between(start, first, *MADE)) > 0 and between(first, later[-1], *MADE) == [0, 0, 0]
    assert between(start, later[-1], "readBacks", "bytesRead") == [9, 9 * 4]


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


def test_the_runtime_is_small(zoo):
    scripts = [path.read_bytes() for path in (zoo.chat_site / "assets").glob("*.js")]
    assert len(scripts) == 4 and sum(len(gzip.compress(script)) for script in scripts) <= 150_000
