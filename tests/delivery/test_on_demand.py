"""The runtime fetches an embedding's pieces and the VAE's encoder only when it needs them."""

import pytest
from support import carrying, models, z_image
from support.checks import proven
from support.variants import COMPACT
from support.zoo import PROMPT_LENGTH, in_pieces
from webpack_lora import build
from webpack_lora.formats.folder import PackedFolder
from webpack_lora.support.files import LocalFiles

# `asked` gives the shards of the base that some work requests, by their numbers.
HELPERS = f"""
const {{ load }} = await import("/site/assets/webpack-lora.js");
await caches.delete("webpack-lora");
const open = (options) => load("/site/site.json", {{ tuning: {COMPACT}, ...options }});
const paint = async (model, options) => (await model.generate({{ prompt: "a fox", ...options }})).data.join();
const images = [new ImageData(64, 64)], small = {{ width: 16, height: 16 }};
async function withFetch(replacement, work, usual = fetch) {{
  globalThis.fetch = (url, init) => replacement(`${{url}}`, init) ?? usual(url, init);
  return work().finally(() => (globalThis.fetch = usual));
}}
async function asked(work, shards = []) {{
  await withFetch((url) => void shards.push(...(url.match(/(?<=web_weights.shard_)\\d+/) ?? [])), work);
  return shards.map(Number).sort((a, b) => a - b);
}}
"""
# Less than the base. Small buffers let an edit fit in it.
STREAMED = f"{{ gpuMemory: 1_400_000, tuning: {{ ...{COMPACT}, bufferBytes: 70_000 }} }}"


@pytest.fixture(scope="module")
def js(shared_browser, zoo):
    with shared_browser.serving(zoo.pieces_site) as browser:
        yield lambda body: browser.evaluate(f"async () => {{ {HELPERS} {body} }}")


@pytest.fixture(scope="module")
def base(zoo):
    return PackedFolder(LocalFiles(zoo.pieces_site / "web_weights"))


@pytest.mark.parametrize("limit", ["{}", STREAMED], ids=["resident", "streamed"])
def test_each_shard_is_fetched_once_when_it_is_first_needed(js, base, limit):
    loading, first, same, other, editing, again, (loaded, encoded) = js(f"""
        let model;
        const reports = [], onProgress = (each) => reports.push(each), edit = {{ images, ...small, onProgress }};
        const steps = [await asked(async () => (model = await open({{ ...{limit}, onProgress }})))];
        const loaded = reports.at(-1);
        for (const options of [{{}}, {{ prompt: "a fox fox" }}, {{ prompt: "Zq" }}, edit, edit])
          steps.push(await asked(() => paint(model, options)));
        model.dispose();
        return [...steps, [loaded, reports.at(-1)]];""")
    pieces, encoder = base.shards_of("embedding"), base.shards_of("encoder")
    assert loading == list(range(pieces.stop, encoder.start)) and editing == list(encoder) and same == again == []
    assert first and other and len(first + other) == len({*first, *other} & {*pieces}) < len(pieces) / 2
    assert loaded["loaded"] == loaded["total"]
    assert encoded["loaded"] == encoded["total"] == base.on_demand_bytes()["encoder"]


def test_the_whole_model_paints_the_same_and_fetches_nothing_later(js, base):
    loading, later, same = js("""
        let whole;
        const jobs = [{ prompt: "Zq France" }, { images, ...small }], pictures = [];
        const loading = await asked(async () => (whole = await open({ whole: true })));
        const later = await asked(async () => { for (const job of jobs) pictures.push(await paint(whole, job)); });
        whole.dispose();
        const model = await open(), same = [];
        for (const job of jobs) same.push(pictures.shift() === (await paint(model, job)));
        model.dispose();
        return [loading, later, same];""")
    assert (loading, later, same) == (list(range(len(base.shards))), [], [True, True])


def test_offline_what_was_fetched_serves_and_the_rest_is_explained(js):
    same, words, editing, training, recovered = js("""
        const before = await open(), fox = await paint(before).finally(before.dispose);
        const model = await open(), told = (work) => work.catch((error) => error.message);
        Object.defineProperty(navigator, "onLine", { value: false, configurable: true });
        const results = await withFetch(() => Promise.reject(new TypeError("Failed to fetch")), async () => [
          fox === (await paint(model)),
          await told(paint(model, { prompt: "Zq" })),
          await told(paint(model, { images, ...small })),
          await told(model.train({ examples: [{ image: images[0], caption: "a fox" }], steps: 1, keep: false })),
        ]);
        delete navigator.onLine;
        return [...results, fox !== (await paint(model, { prompt: "Zq" }).finally(model.dispose))];""")
    assert same and recovered and "This prompt has words" in words and "download the whole model" in words
    assert "picture encoder, which is not stored here" in editing and training == editing


def test_a_job_is_cancelled_while_it_waits_for_a_part(js):
    assert js("""
        const model = await open(), fox = await paint(model), names = [];
        for (const job of [{ prompt: "Zq" }, { images, ...small }]) {
          const stop = new AbortController();
          const stalled = (_, { signal }) => new Promise((_, reject) => {
            signal.addEventListener("abort", reject);
            setTimeout(() => stop.abort());
          });
          const cancelled = withFetch(stalled, () => paint(model, { ...job, signal: stop.signal }));
          names.push(await cancelled.catch((error) => error.name));
        }
        return [...names, fox === (await paint(model).finally(model.dispose))];""") == ["AbortError"] * 2 + [True]


def test_a_part_is_reported_before_its_first_byte_and_counted_to_its_last(js, base):
    results = js("""
        const model = await open(), results = [];
        for (const job of [{ prompt: "Zq France" }, { prompt: "Zq France", images, ...small }]) {
          const reports = [], onProgress = (each) => reports.push(each), shards = [];
          let beforeAnyRequest;
          const watched = (url) => {
            beforeAnyRequest ??= [...reports];
            shards.push(Number(url.match(/shard_(\\d+)/)[1]));
          };
          await withFetch(watched, () => paint(model, { ...job, onProgress }));
          results.push([shards, beforeAnyRequest, reports.at(-1)]);
        }
        model.dispose();
        return results;""")
    for shards, before, last in results:
        total = sum((base.files.path(base.shards[shard])).stat().st_size for shard in shards)
        assert (before, last) == ([{"loaded": 0, "total": total}], {"loaded": total, "total": total})


def test_pieces_and_bfloat16_are_verified(zoo):
    proven(zoo.pieces_site)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::peft.utils.warning.PeftWarning")
@in_pieces
def test_z_image_without_its_encoder_and_with_adapters_on_the_pieces(zoo, tmp_path):
    base, fox = z_image.saved(zoo, "even"), models.tokenizer().encode("a fox")
    carrying.save_trained(tmp_path / "rows", base / "text_encoder", trainable_token_indices=fox)
    carrying.save_trained(tmp_path / "table", base / "text_encoder", target_modules=["embed_tokens"])
    options = {"size": "16x16", "prompt_length": PROMPT_LENGTH, "train": False, "out": tmp_path / "site"}
    result = build([tmp_path / "rows", tmp_path / "table"], base=base, **options)
    assert list(result.download.on_demand) == ["embedding"]
    proven(result.out)
