import re
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support import models
from support.pages import (
    MARKUP,
    SAVING_DATA,
    assert_accessible,
    assert_waits,
    button,
    copied_link,
    ended,
    saved,
    switch,
)
from support.zoo import read_json
from webpack_lora import build
from webpack_lora.support.units import show_bytes

PAINT = re.compile("paint$", re.IGNORECASE)


@pytest.fixture(scope="module")
def site(zoo):
    second = models.save_diffusers_adapter(zoo.root / "ink", models.klein("even").transformer, seed=1)
    (zoo.root / "pictures.toml").write_text(
        f"""
        title = '''{MARKUP}'''
        description = '''About {MARKUP}'''
        license = '''Terms {MARKUP}'''
        examples = ["a fox", '''{MARKUP}''']
        steps = 3
        [[adapter]]
        source = '{zoo.style}'
        steps = 1
        [[adapter]]
        source = '{second}'
        strength = 0.33
        description = '''Of ink {MARKUP}'''
        trigger_words = ["in ink", '''Trigger {MARKUP}''']
        """,
        "utf-8",
    )
    options = {"base": zoo.klein("even"), "size": "16x16", "prompt_length": 16, "out": zoo.root / "a b" / "pictures"}
    return build(config=zoo.root / "pictures.toml", **options).out


@pytest.fixture(scope="module")
def large_site(zoo):
    models.klein("even", vocab_size=500_000).save_pretrained(zoo.root / "large")
    options = {"size": "16x16", "prompt_length": 8, "steps": 1, "examples": "a fox", "out": zoo.root / "large-site"}
    # Its embedding is what makes it large, so that has to come with the rest.
    with patch("webpack_lora.formats.on_demand.SMALLEST_CUT_BYTES", 10**9):
        return build(zoo.style, base=zoo.root / "large", **options).out


def test_every_setting_reaches_the_picture_and_the_link(cli, visit, site, tmp_path):
    page = visit(site)
    first = saved(page)
    page.get_by_label("Prompt").fill("a cat & 狐 #1")
    switch(page, "ink").check()
    page.get_by_label("Strength of style").fill("0.5")
    for label, value in {"Seed": "7", "Steps": "2", "Width": "32", "Height": "16"}.items():
        page.get_by_label(label, exact=True).fill(value)
    button(page, "Paint").click()
    picture = saved(page)

    flags = "--adapter style:0.5 --adapter ink:0.33 --seed 7 --steps 2 --size 32x16"
    cli("run", site, "--prompt", "a cat & 狐 #1", *flags.split(), "--out", tmp_path / "run.png").succeeded()
    assert first.shape == (16, 16, 3) and np.array_equal(picture, Image.open(tmp_path / "run.png").convert("RGB"))

    # The link is of the picture, and not of what has been typed since.
    page.get_by_label("Prompt").fill("something else")
    other = visit(site, "#" + copied_link(page).partition("#")[2])
    # It is larger than the site's own picture, so it waits to be asked.
    assert_waits(other)
    expect(other.get_by_text("Press Paint")).to_be_visible()
    button(other, "Paint").click()
    assert np.array_equal(saved(other), picture)


def test_a_switch_brings_steps_and_trigger_words_and_the_base_stands_beside(visit, site):
    page = visit(site)
    adapted, steps, prompt = saved(page), page.get_by_label("Steps"), page.get_by_label("Prompt")
    switch(page, "Compare").check()
    beside = saved(page, 1)
    assert np.array_equal(saved(page), adapted) and not np.array_equal(beside, adapted)
    expect(page.locator("figcaption")).to_contain_text(["With style", "Without adapters"])

    switch(page, "style").uncheck()
    expect(steps).to_have_value("3")
    steps.fill("1")
    steps.press("Enter")
    assert np.array_equal(saved(page), beside)
    expect(page.get_by_role("figure").get_by_role("img")).to_have_count(1)

    expect(button(page, "in ink")).to_be_hidden()
    switch(page, "ink").check()
    prompt.fill("a robin inked.")
    button(page, "in ink").dblclick()
    expect(prompt).to_have_value("a robin inked, in ink")
    steps.fill("2")
    switch(page, "style").check()
    ended(page)
    expect(steps).to_have_value("2")


def test_text_stays_text_and_the_page_is_accessible(visit, site):
    page = visit(site, "#use.ink=1&compare=1")
    button(page, MARKUP).click()
    ended(page)
    assert page.title() == page.get_by_role("heading", level=1).inner_text() == MARKUP
    assert page.get_by_label("Prompt").input_value() == page.get_by_role("img").first.get_attribute("alt") == MARKUP
    for opening in ("About", "Terms", "Of ink", "Trigger"):
        expect(page.get_by_text(f"{opening} {MARKUP}")).to_be_visible()
    assert_accessible(page)


def test_the_keyboard_alone_is_enough(visit, site):
    page = visit(site)
    before = saved(page)
    page.get_by_label("Prompt").focus()

    def tab_to(control):
        for _ in range(30):
            page.keyboard.press("Tab")
            if control.evaluate("element => element.matches(':focus-visible')"):
                return
        pytest.fail(f"Tab never reached {control}")

    page.keyboard.type(" at sea")
    page.keyboard.press("Enter")
    assert not np.array_equal(saved(page), before)
    tab_to(page.get_by_label("Strength of style"))
    page.keyboard.press("ArrowLeft")
    tab_to(switch(page, "ink"))
    page.keyboard.press("Space")
    tab_to(button(page, "Shuffle"))
    page.keyboard.press("Enter")
    ended(page)
    assert re.search(r"strength.style=0.95&use.ink=1.*seed=[1-9]", page.url)


def test_a_link_with_values_that_do_not_suit(visit, site):
    page = visit(site, "#prompt=a+cat&use.style=0&steps=-1&width=17&seed=x&strength.ink=1e9&use.gone=1")
    ended(page)
    expect(page.get_by_text("cannot use the link's strength.ink, steps, width, seed, adapter gone")).to_be_visible()
    values = [page.get_by_label(label).input_value() for label in ("Prompt", "Steps", "Width", "Strength of ink")]
    assert values == ["a cat", "3", "16", "0.33"] and saved(page).shape == (16, 16, 3)


def test_on_a_phone_mistakes_show_by_their_field_and_back_leaves_a_link(visit, site):
    page = visit(site, viewport={"width": 360, "height": 640})
    first, width, prompt = saved(page), page.get_by_label("Width"), page.get_by_label("Prompt")
    # The template's own tokens are nearly all that this site has room for.
    cut, usual_cut = page.locator("#prompt-note"), page.locator("#prompt-note").inner_text()
    width.fill("17")
    width.blur()
    note = page.get_by_role("alert").filter(has_text="Width:")
    assert 0 < note.bounding_box()["y"] - width.bounding_box()["y"] < 80
    expect(page.get_by_role("status")).to_be_empty()
    width.fill("16")
    expect(note).to_have_count(0)
    width.blur()
    ended(page)

    page.evaluate(
        "history.replaceState(null, '', location.pathname); location.hash = `prompt=${'z'.repeat(40)}&seed=3`"
    )
    expect(cut).to_have_text(re.compile(r"too long by [34]\d tokens"))
    ended(page)
    page.go_back()
    expect(prompt).to_have_value("a fox")
    assert np.array_equal(saved(page), first)
    expect(cut).to_have_text(usual_cut)


def test_a_script_that_fails_to_download_is_named_and_fetched_again(visit, site):
    page = visit(site, script=SAVING_DATA)
    for name in ("webpack-lora-client.js", "webpack-lora.js"):
        page.context.route(f"**/{name}?v=*", lambda route: route.abort(), times=1)
    for name in ("webpack-lora-client.js", "webpack-lora.js"):
        button(page, PAINT).click()
        expect(page.locator("#problem")).to_contain_text(f"{name}. Check the connection")


def test_a_large_download_is_named_first_then_counted_and_can_be_cancelled(visit, large_site, gate):
    files = [*large_site.glob("*/*.bin"), *large_site.glob("*/tokenizer/*")]
    encoder = read_json(large_site / "site.json")["base"]["on_demand"]["encoder"]
    size = show_bytes(sum(file.stat().st_size for file in files) - encoder)
    gate.clear()
    page = visit(large_site, script="Object.defineProperty(navigator, 'deviceMemory', { value: 0.03125 })")
    expect(page.get_by_text("this device reports 0.03125 GB")).to_be_visible()
    button(page, "a fox").click()
    assert_waits(page)

    button(page, f"Download {size} and paint").click()
    expect(page.locator("#detail")).to_have_text(re.compile(rf"1\d\.\d MB of {size}"))
    assert 0.3 < page.get_by_role("progressbar").evaluate("bar => bar.position") < 0.51
    button(page, "Cancel").click()
    ended(page, "Cancelled")
    gate.set()
    button(page, re.compile("^Download")).click()
    ended(page)
    expect(button(page, "Paint")).to_be_focused()
    assert len(page.workers) == 1

    expect(page.locator("#detail")).not_to_contain_text("settings were changed")
    page.evaluate("""() => {
        const change = () => document.querySelector("[name=compare]").click();
        const watcher = new MutationObserver(() => /step/.test(detail.textContent) && (watcher.disconnect(), change()));
        watcher.observe(detail, { childList: true });
        start.click(); }""")
    expect(page.locator("#detail")).to_contain_text("The settings were changed after it began.")

    page.reload()
    expect(page.get_by_text(re.compile(r"keeps 3\d\.\d MB of models"))).to_be_visible()
    assert_waits(page)
    expect(button(page, "Paint")).to_be_visible()
    button(page, "Clear them").click()
    expect(button(page, f"Download {size} and paint")).to_be_visible()
    expect(button(page, "Clear them")).to_be_hidden()


def test_steps_are_counted_in_a_worker_and_can_be_cancelled(visit, site):
    page = visit(site, "#steps=1000", "GPUAdapter.prototype.requestDevice = () => alert('The page took a device.')")
    button(page, "Paint").click()
    expect(page.locator("#detail")).to_have_text(re.compile(r"step ([2-9]|\d\d+) of 1000"))
    button(page, "Cancel").click()
    ended(page, "Cancelled")
    expect(page.get_by_role("img")).to_have_count(0)
    page.get_by_label("Steps").fill("1")
    button(page, "Paint").click()
    ended(page)


def test_a_visitor_who_saves_data_is_asked_before_any_download_and_told_of_the_room(visit, site):
    storage = """;Object.assign(StorageManager.prototype, {
        estimate: async () => ({ quota: 5000, usage: 1000 }), persist: async () => (window.persisted = true) })"""
    page = visit(site, script=SAVING_DATA + storage)
    expect(button(page, re.compile("^Download .* and paint"))).to_be_enabled()
    assert_waits(page)
    expect(page.get_by_text("has room to keep 4.0 kB of")).to_be_visible()
    assert page.evaluate("window.persisted") is None
    button(page, PAINT).click()
    page.wait_for_function("window.persisted")


def test_the_page_loads_its_model_again_after_the_gpu_process_has_crashed(visit, site, whole_browser):
    page = visit(site, browser=whole_browser)
    ended(page)
    whole_browser.new_browser_cdp_session().send("Browser.crashGpuProcess")
    button(page, "Shuffle").click()
    expect(page.locator("#problem")).to_contain_text("The GPU device was lost")
    button(page, "Paint").click()
    ended(page)
    expect(page.locator("#problem")).to_be_empty()


def test_a_visitor_is_told_when_the_model_could_not_be_kept(visit, site):
    page = visit(site)
    ended(page)
    expect(page.locator("#room")).to_be_empty()
    page = visit(site, script=SAVING_DATA)
    quota = {"origin": page.evaluate("location.origin"), "quotaSize": 100_000}
    page.context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", quota)
    button(page, re.compile("^Download")).click()
    ended(page)
    expect(page.locator("#room")).to_contain_text("could keep only")


def test_a_waiting_picture_takes_a_new_seed_but_no_download_that_was_not_named(visit, site, gate):
    gate.clear()
    page = visit(site, script=SAVING_DATA)
    button(page, re.compile("^Download")).click()
    expect(page.get_by_role("status")).to_have_text("Downloading")
    button(page, "Shuffle").click()
    seed = page.get_by_label("Seed").input_value()
    switch(page, "ink").check()
    gate.set()
    ended(page)
    expect(button(page, re.compile(f"With style, seed {seed},"))).to_be_visible()
    expect(page.locator("#detail")).to_contain_text("The settings were changed after it began.")
    assert not [url for url in page.fetched if "web_weights_ink" in url]


def test_asking_again_does_not_start_the_download_again(visit, site, gate):
    gate.clear()
    page = visit(site)
    expect(page.get_by_role("status")).to_have_text("Downloading")
    page.get_by_label("Prompt").fill("a cat")
    page.keyboard.press("Enter")
    gate.set()
    ended(page)
    expect(page.get_by_role("img", name="a cat", exact=True)).to_be_visible()
    assert len(page.started) == 1


def test_a_template_with_its_own_figures_and_anchors_and_then_a_redeploy(visit, zoo):
    (zoo.root / "mine.html").write_text(
        '{% extends "webpack-lora/index.html" %}{% block header %}'
        '<form></form><figure></figure><progress></progress><a href="#device">Down</a>{% endblock %}'
    )
    options = {"size": "8x8", "prompt_length": 8, "steps": 1, "template": zoo.root / "mine.html"}
    deploy = partial(build, zoo.style, base=zoo.klein("even"), out=zoo.root / "templated", **options)
    page, late = visit(deploy().out), visit(zoo.root / "templated")
    page.get_by_label("Prompt").fill("a cat")
    page.get_by_role("link", name="Down").click()
    button(page, "Paint").click()
    assert saved(page).shape == (8, 8, 3)

    deploy(name="other")
    late.get_by_label("Prompt").fill("a cat")
    button(late, "Paint").click()
    expect(late.get_by_text("has been updated. Reload")).to_be_visible()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"script": "delete Navigator.prototype.gpu"}, "Use a current Chrome"),
        ({"script": "GPU.prototype.requestAdapter = async () => null"}, "graphics acceleration"),
        ({"hostname": "plain.test"}, "Open this page over https"),
        ({"java_script_enabled": False}, None),
    ],
)
def test_a_browser_that_cannot_run_it_is_told_at_once(visit, site, settings, advice):
    page = visit(site, **settings)
    expect(page.get_by_text(advice) if advice else page.locator("noscript p")).to_be_visible()
    expect(button(page, PAINT)).to_be_disabled()


SLOW_TO_FIND_GPU = """const [usual, found] = [GPU.prototype.requestAdapter, Promise.withResolvers()];
GPU.prototype.requestAdapter = function () {
    window.findGpu = found.resolve;
    return found.promise.then(() => usual.call(this));
}"""


def test_a_setting_that_is_changed_before_the_page_is_ready_reaches_the_address(visit, site):
    page = visit(site, script=SLOW_TO_FIND_GPU)
    page.wait_for_function("'findGpu' in window")
    button(page, "16:9").click()
    page.evaluate("findGpu()")
    assert saved(page).shape[1] == 24 and "width=24" in page.url


def test_an_early_change_does_not_start_a_links_heavy_work(visit, site):
    page = visit(site, "#steps=40&count=16&prompt=a+pig", SLOW_TO_FIND_GPU)
    page.wait_for_function("'findGpu' in window")
    button(page, "16:9").click()
    page.evaluate("findGpu()")
    expect(page.get_by_text("The link's settings are in place.")).to_be_visible()


def test_the_page_opened_as_a_file(host, site):
    with host[1].new_page() as page:
        page.goto((site / "index.html").as_uri())
        expect(page.get_by_text("webpack-lora serve")).to_be_visible()


GPU_FAULTS = {
    "device was lost": "createCommandEncoder = function () { this.destroy(); return usual.call(this); }",
    "GPU ran out of memory": "popErrorScope = async () => new GPUOutOfMemoryError('No room.')",
    "browser ran out of memory": "createCommandEncoder = () => new ArrayBuffer(2 ** 35 - 1)",
}


def test_a_gpu_that_fails_is_explained_and_loaded_again(visit, site):
    page = visit(site)
    before = saved(page)
    for message, fault in GPU_FAULTS.items():
        [worker] = page.workers
        worker.evaluate(f"() => {{ const p = GPUDevice.prototype, usual = p.createCommandEncoder; p.{fault}; }}")
        button(page, "Paint").click()
        expect(page.get_by_role("alert").filter(has_text=message)).to_contain_text("load the model again")
        button(page, "Paint").click()
        assert np.array_equal(saved(page), before)
        expect(page.get_by_text(message)).to_be_hidden()


def test_a_failed_download_can_be_tried_again(visit, site):
    page = visit(site)
    ended(page)
    [shard] = site.glob("web_weights_ink/*.bin")
    away = shard.rename(shard.with_suffix(".away"))
    try:
        switch(page, "ink").check()
        expect(page.get_by_role("alert").filter(has_text="404")).to_contain_text(shard.name)
    finally:
        away.rename(shard)
    button(page, "Paint").click()
    ended(page)
