"""What Z-Image keeps between pictures, and its plans at full size."""

import pytest
from support import models, z_image
from support.gauges import GAUGES
from support.variants import COMPACT
from webpack_lora import build

from bench import drivers, memory

HELPERS = f"""{GAUGES}
const {{ load }} = await import("/site/assets/webpack-lora.js");
const open = (options) => load("/site/site.json", {{ tuning: {COMPACT}, ...options }});
const paint = async (model, options) => (await model.generate({{ prompt: "a fox", ...options }})).data.join();
"""


@pytest.fixture(scope="module")
def js(shared_browser, zoo):
    pipeline, folder = z_image.pipeline("even"), zoo.root / "z-image-kept"
    style = models.save_diffusers_adapter(folder / "style", pipeline.transformer)
    words = models.save_peft_adapter(folder / "words", pipeline.text_encoder, target_modules=["up_proj"])
    site = build(
        [style, words], base=z_image.saved(zoo, "even"), size="16x16", converter=False, out=folder / "site"
    ).out
    with shared_browser.serving(site) as browser:
        yield lambda body: browser.evaluate(f"async () => {{ {HELPERS} {body} }}")


def test_a_prompt_is_encoded_again_only_if_it_or_the_text_encoders_adapters_changed(js):
    runs = js("""
        const model = await open(), runs = [];
        for (const stack of [{ style: 1 }, { style: 0.5 }, { words: 1 }, { words: 1 }, { words: 0.5 }, { style: 1 }]) {
          await model.setAdapters(stack);
          const before = gauges.submissions;
          runs.push([await paint(model, { steps: 1 }), gauges.submissions - before]);
        }
        model.dispose();
        return runs;""")
    pictures, submissions = zip(*runs, strict=True)
    assert [count > min(submissions) for count in submissions] == [True, False, True, False, True, True]
    assert [pictures.index(picture) for picture in pictures] == [0, 1, 2, 2, 4, 0]


def test_prompts_of_many_lengths_leave_nothing_behind_and_a_budget_changes_no_pixel(js):
    (free, held), (tight, _) = js("""
        const results = [];
        for (const gpuMemory of [undefined, 1_500_000]) {
          const model = await open({ gpuMemory }), pictures = [], held = [];
          for (const words of [1, 9, 20, 1]) {
            pictures.push(await paint(model, { prompt: "a fox ".repeat(words), steps: 2, guidance: 1 }));
            held.push(gauges.held);
          }
          results.push([pictures, held]);
          model.dispose();
        }
        return results;""")
    assert free == tight and free[0] == free[3] != free[1]
    assert 2 * 1_500_000 < held[3] <= held[0]


def test_the_api_refuses_editing_by_name(js):
    assert js("""
        const model = await open();
        return paint(model, { images: [new ImageData(64, 64)] }).catch(String).finally(model.dispose);
    """).startswith("RangeError: Z-Image cannot edit")


def test_a_megapixel_at_full_size_fits_the_default_limits_and_a_budget():
    with drivers.driving("node", drivers.compile_module(memory.PLANNER)) as planner:
        plan = memory.plan(planner, "Z-Image-Turbo", "int4", 1024, 0, 2)
    assert plan["largest"] <= 128 * 2**20 and plan["peak"] <= 2**31 and 0 < plan["streamed"] < plan["packed"]
