"""Small models under limits that are as tight for them as WebGPU's are for large ones, and the plans of large ones."""

import pytest
from support import models
from support.checks import proven, write_cases
from support.gauges import GAUGES, tuned
from support.pictures import noise
from support.variants import COMPACT
from support.zoo import PROMPT_LENGTH
from webpack_lora import build, pack
from webpack_lora.tasks.harness import PageError

from bench import drivers, memory

HELPERS = f"""{GAUGES}
const {{ load }} = await import("/site/sharded/assets/webpack-lora.js");
const compact = {COMPACT};
const open = (site, options) => load(`/site/${{site}}/site.json`, {{ tuning: compact, ...options }});
const paint = async (model, options) => (await model.generate({{ prompt: "a fox", ...options }})).data.join();
const say = async (model) => (await Array.fromAsync(model.stream({{ prompt: "a fox", maxNewTokens: 6 }}))).join();
const counted = async (gauge, work, before = gauges[gauge]) => [await work(), gauges[gauge] - before];
"""


@pytest.fixture(scope="module")
def js(shared_browser, zoo):
    words = {"target_modules": r"model\.layers\.0\..*_proj"}
    adapters = [zoo.style, models.save_peft_adapter(zoo.root / "words", models.klein("even").text_encoder, **words)]
    options = {"size": "16x16", "prompt_length": PROMPT_LENGTH, "shard_size": "100kB", "converter": False}
    build(adapters, base=zoo.klein("even"), out=zoo.root / "sharded", **options)
    with shared_browser.serving(zoo.chat_site.parent) as browser:
        yield lambda body: browser.evaluate(f"async () => {{ {HELPERS} {body} }}")


@pytest.mark.parametrize(("shape", "size", "limit"), [("even", "64x72", 40_000), ("odd", "36x28", 120_000)])
def test_chunks_strips_and_streaming_match_diffusers(zoo, tmp_path, monkeypatch, shape, size, limit):
    adapter = models.save_diffusers_adapter(tmp_path / "adapter", models.klein(shape).transformer)
    site = build(adapter, base=zoo.klein(shape), prompt_length=19, out=tmp_path / "site").out
    noise(64, 66).save(tmp_path / "a.png")
    case = {"prompt": "a fox", "size": size, "steps": 1, "images": ["a.png"]}
    cases = write_cases(tmp_path / "cases.json", case)
    gauges = tuned(monkeypatch, bufferBytes=limit, submissionWork=2e6)
    proven(site, cases=cases, gpu_memory=2_000_000)
    assert limit / 2 < gauges["largest"] <= limit and 1_900_000 < gauges["peak"] <= 2_000_000


def test_a_budget_changes_no_pixel_and_is_kept(js):
    (free, *usual), (tight, *limited) = js("""
        const results = [];
        for (const gpuMemory of [undefined, 1_200_000]) {
          const model = await open("sharded", { gpuMemory }), pictures = [await paint(model)];
          await model.setAdapters({ style: 0.5, words: 1 });
          const [again, uploaded] = await counted("uploaded", () => paint(model, { seed: 1 }));
          results.push([[...pictures, again], gauges.peak, uploaded]);
          model.dispose();
        }
        return results;""")
    assert free == tight and free[0] != free[1]
    assert limited[0] <= 1_200_000 < usual[0] / 2 and limited[1] > 5 * usual[1]


def test_kept_buffers_serve_in_a_tight_budget_and_give_way_before_any_weights(js):
    made, reread = js("""
        const tuning = { ...compact, partBytes: 2 ** 17 };
        const roomy = await open("sharded", { tuning });
        await paint(roomy);
        const gpuMemory = gauges.peak + 4096;
        roomy.dispose();
        const model = await open("sharded", { tuning, gpuMemory });
        await paint(model);
        const [, made] = await counted("buffers", () => paint(model, { seed: 1 }));
        await model.setAdapters({ style: 1, words: 1 });
        await model.setAdapters({ style: 1 });
        const { match } = Cache.prototype;
        let reread = 0;
        Cache.prototype.match = function (...given) { return reread++, match.apply(this, given); };
        await paint(model).finally(model.dispose);
        Cache.prototype.match = match;
        return [made, reread];""")
    assert (made, reread) == (0, 0)


def test_a_language_model_streams_too(js):
    assert (
        js("""
        const results = [];
        for (const gpuMemory of [undefined, 220_000]) {
          const model = await open("chat-site", { gpuMemory });
          results.push([await say(model), gauges.peak]);
          model.dispose();
        }
        return [results[0][0] === results[1][0], results[1][1] <= 220_000, results[0][1] > 220_000];""")
        == [True] * 3
    )


def test_what_cannot_fit_is_refused_and_leaves_the_model_working(js):
    early, late, same, leaked = js("""
        const model = await open("sharded", { gpuMemory: 1_200_000 }), before = await paint(model);
        const refusal = async (side) => {
          let steps = 0;
          const painted = paint(model, { width: side, height: side, steps: 1, onStep: () => steps++ });
          return [await painted.catch((error) => error.message), steps];
        };
        const refusals = [await refusal(128), await refusal(64)];
        await paint(model);
        const held = gauges.held;
        await refusal(64);
        const results = [...refusals, before === (await paint(model)), gauges.held - held];
        model.dispose();
        return results;""")
    assert all("the budget is 1.1 MiB" in message for message, _ in (early, late))
    assert (early[1], same, leaked) == (0, True, 0)
    with pytest.raises(PageError, match="gpuMemory must be at least"):
        js("await open('sharded', { gpuMemory: 2 })")


def test_a_prompt_is_encoded_again_only_if_it_or_its_adapters_changed(js):
    runs = js("""
        const model = await open("sharded"), runs = [];
        const run = async (options) => runs.push(await counted("submissions", () => paint(model, options)));
        await run(); await run();
        await model.setAdapters({ style: 0.5 }); await run();
        await run({ prompt: "a cat" });
        await model.setAdapters({ style: 1, words: 1 }); await run();
        await model.setAdapters({ style: 1, words: 1 }); await run();
        await model.setAdapters({ style: 1, words: 0.5 }); await run();
        await model.setAdapters({ style: 1 }); await run();
        model.dispose();
        return runs;""")
    pictures, submissions = zip(*runs, strict=True)
    assert [count > min(submissions) for count in submissions] == [True, False, False, True, True, False, True, True]
    assert [pictures.index(picture) for picture in pictures] == [0, 0, 2, 3, 4, 4, 6, 0]


def test_a_prompt_whose_encoding_failed_is_not_kept(js):
    message, same = js("""
        const model = await open("sharded"), right = await paint(model);
        const { setBindGroup } = GPUComputePassEncoder.prototype;
        await paint(model, { prompt: "a cat" });
        GPUComputePassEncoder.prototype.setBindGroup = () => {};
        const message = await paint(model).catch((error) => error.message);
        GPUComputePassEncoder.prototype.setBindGroup = setBindGroup;
        return [message, right === (await paint(model).finally(model.dispose))];""")
    assert "refused a command" in message and same


def test_each_byte_is_counted_once(js):
    last = js("let last; (await open('sharded', { onProgress: (each) => (last = each) })).dispose(); return last;")
    assert last["loaded"] == last["total"]


def test_an_adapter_over_the_budget_changes_nothing(js, zoo):
    heavy = models.save_diffusers_adapter(zoo.root / "heavy", models.klein("even").transformer, r=128)
    names = [path.name for path in pack(heavy, out=zoo.root / "heavy-packed").out.iterdir() if path.is_file()]
    message, listed, same = js(f"""
        const model = await open("sharded", {{ gpuMemory: 1_200_000 }}), before = await paint(model);
        const get = async (name) => new File([await (await fetch(`/site/heavy-packed/${{name}}`)).blob()], name);
        const message = await model.addAdapter(await Promise.all({names}.map(get))).catch((error) => error.message);
        return [message, model.adapters.length, before === (await paint(model).finally(model.dispose))];""")
    assert "budget" in message and (listed, same) == (2, True)


def test_long_work_is_cut_into_short_submissions(js):
    (whole, few), (cut, many) = js("""
        const results = [];
        for (const limit of [{}, { submissionWork: 1e5 }]) {
          const model = await open("sharded", { tuning: { ...compact, ...limit } });
          results.push(await counted("submissions", () => paint(model, { steps: 1 })));
          model.dispose();
        }
        return results;""")
    # One step is about 70 million operations.
    assert whole == cut and few < 100 and many > 500


@pytest.fixture(scope="module")
def planner():
    with drivers.driving("node", drivers.compile_module(memory.PLANNER)) as call:
        yield call


@pytest.mark.parametrize(
    "job", [("klein-4B", "int8", 512, 0, 2), ("klein-4B", "int4", 1024, 1, 2), ("Yi-6B", "int8", 512, 0, 2)], ids=str
)
def test_full_size_models_fit_the_default_limits_and_a_budget(planner, job):
    plan = memory.plan(planner, *job)
    assert plan["largest"] <= 128 * 2**20 and plan["peak"] <= 2**31 and 0 < plan["streamed"] < plan["packed"]


@pytest.mark.parametrize(("model", "quant", "gibibytes"), [("SmolLM2-135M", "int8", 0.5), ("Qwen3-1.7B", "int4", 2)])
def test_training_at_512_tokens_fits_its_budget_with_all_weights_resident(planner, model, quant, gibibytes):
    plan = memory.plan(planner, model, quant, 512, 0, gibibytes, "usual")
    assert plan["packed"] < plan["peak"] <= gibibytes * 2**30 and plan["streamed"] == 0


def test_training_klein_on_a_megapixel_fits_the_default_limits(planner):
    plan = memory.plan(planner, "klein-4B", "int4", 1024, 0, 5, "usual")
    assert plan["largest"] <= 128 * 2**20 and plan["peak"] <= 5 * 2**30
