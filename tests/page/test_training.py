"""The Train panel."""

import json
import zipfile
from functools import partial

import pytest
from PIL import Image
from playwright.sync_api import expect
from support import language_models
from support.pages import MARKUP, assert_accessible, button, drop, ended, expect_text, switch
from support.training import CHATS, write_records
from support.zoo import edit_json
from webpack_lora import build, pack

CHANGE_FROZEN_STRENGTH = """() => new Promise((resolve) => {
  indexedDB.open("webpack-lora-training").onsuccess = ({ target }) => {
    const transaction = target.result.transaction("runs", "readwrite");
    const key = [new URL("site.json", location).href, "request"];
    const store = transaction.objectStore("runs");
    store.get(key).onsuccess = ({ target }) => store.put({ ...target.result, frozen: { tone: 0.5 } }, key);
    transaction.oncomplete = () => resolve();
  };
})"""
FIRST_STEPS_SECONDS = """() => new Promise((resolve) => {
  indexedDB.open("webpack-lora-training").onsuccess = ({ target }) => {
    const store = target.result.transaction("runs").objectStore("runs");
    const key = [new URL("site.json", location).href, "checkpoint"];
    store.get(key).onsuccess = ({ target }) => resolve(target.result?.reports[0].seconds);
  };
})"""
FORGET_LATER_STEPS = """() => new Promise((resolve) => {
  indexedDB.open("webpack-lora-training").onsuccess = ({ target }) => {
    const transaction = target.result.transaction("runs", "readwrite");
    const key = [new URL("site.json", location).href, "checkpoint"];
    const store = transaction.objectStore("runs");
    store.get(key).onsuccess = ({ target: { result } }) => store.put({ ...result, reports: [result.reports[0]] }, key);
    transaction.oncomplete = () => resolve();
  };
})"""
LOSE_DEVICE = """() => {
  const usual = GPUDevice.prototype.createCommandEncoder;
  GPUDevice.prototype.createCommandEncoder = function () { this.destroy(); return usual.call(this); };
}"""


@pytest.fixture(scope="module")
def bare_site(zoo):
    return build(base=zoo.llama, converter=False, out=zoo.root / "bare-site").out


def set_fields(page, **values):
    for name, value in values.items():
        page.locator(f"#train [name={name}]").fill(str(value))


def phase(page, text):
    expect_text(page.locator("#train .phase"), text)


def step_reached(page, least):
    page.wait_for_function(
        f"Number(/step (\\d+)/.exec(document.querySelector('#train .detail').textContent)?.[1]) >= {least}"
    )


def paused_after(page):
    phase(page, "Paused")
    return int(page.locator("#train .detail").inner_text().split()[2])


def test_a_visitor_who_never_trains_downloads_none_of_it(visit, zoo):
    page = visit(zoo.image_site, "#prompt=a")
    ended(page)
    assert [url for url in page.fetched if "train" in url] == []
    page.get_by_text("Train a LoRA on this device").click()
    expect(button(page, "Train")).to_be_visible()
    assert [url for url in page.fetched if "trainer" in url] == []


def test_examples_are_shown_as_they_were_read(visit, bare_site, tmp_path):
    page = visit(bare_site)
    button(page, "Train").click()
    expect(page.locator("#train [role=alert]")).to_have_text("Add some examples first.")
    button(page, "Take the sample set").click()
    expect(page.locator("#train .summary")).to_contain_text("Read 32 examples, as messages.")
    expect(page.get_by_label("Held out")).to_have_value("3")
    page.get_by_label("Held out").fill("20")
    page.get_by_label("Or paste them").fill("text\n" + "a fox\n" * 100)
    expect(page.get_by_label("Training steps")).to_have_value("60")
    expect(page.get_by_label("Held out")).to_have_value("20")
    page.get_by_label("Held out").fill("0")
    page.get_by_label("Or paste them").fill("Instruction;Output\na;b\nc;")
    expect(page.locator("#train [role=alert]")).to_have_text("The pasted text, line 3: output is missing or empty.")
    button(page, "Train").click()
    expect(page.locator("#train [role=alert]")).to_contain_text("line 3")
    assert page.started == []
    drop(page, write_records(tmp_path / "odd.jsonl", [{"prompt": "a ", "completion": MARKUP}]), on="#train .drop")
    expect(page.locator("#train .preview mark")).to_have_text(MARKUP)
    expect(page.locator("#train [role=alert]")).to_be_empty()
    set_fields(page, targets="c_attn")
    button(page, "Train").click()
    expect(page.locator("#train [role=alert]")).to_contain_text('no linear layer named "c_attn"')
    expect(page.get_by_label("Layers")).to_be_enabled()


def test_a_run_outlasts_a_pause_a_reload_and_a_lost_device_and_then_chats(visit, bare_site, tmp_path):
    page = visit(bare_site)
    page.locator("#train [type=file]").set_input_files(write_records(tmp_path / "chats.jsonl", CHATS))
    expect(page.locator("#train .summary")).to_contain_text("Read 6 examples")
    set_fields(page, steps=5000, heldOut=1, batchSize=1, learningRate=0.01)
    button(page, "Train").click()
    step_reached(page, 4)
    (tmp_path / "chats.jsonl").unlink()
    expect(page.locator("#train .detail")).to_contain_text(" left")
    expect(button(page, "Send")).to_be_disabled()
    button(page, "Pause").click()
    first = paused_after(page)
    expect(page.locator("#train .key")).to_contain_text(["Training loss", "Held-out loss"])
    assert_accessible(page)

    button(page, "Resume").click()
    step_reached(page, first + 15)
    page.reload()
    second = paused_after(page)
    assert second >= first + 5
    expect(page.locator("#train .summary")).to_contain_text("Read 6 examples")

    button(page, "Resume").click()
    step_reached(page, second + 1)
    with page.expect_worker():
        page.workers[-1].evaluate(LOSE_DEVICE)
    step_reached(page, second + 15)
    button(page, "Stop and keep").click()
    phase(page, "Trained")

    expect(switch(page, "mine")).to_be_checked()
    page.get_by_label("Message", exact=True).fill("a fox")
    page.get_by_label("Most tokens").fill("6")
    button(page, "Send").click()
    ended(page)
    adapted, base = page.locator(".assistant .text").all_inner_texts()
    assert adapted != base

    page.reload()
    expect(button(page, "Train")).to_be_enabled()
    with page.expect_download() as download:
        button(page, "Save mine as zip").click()
    download.value.save_as(tmp_path / "mine.zip")
    assert sorted(zipfile.ZipFile(tmp_path / "mine.zip").namelist()) == [
        "adapter_config.json",
        "adapter_model.safetensors",
    ]
    assert build(tmp_path / "mine.zip", base=bare_site / "web_weights", out=tmp_path / "site").adapters[0].layers == 21


def start_long_run(page):
    button(page, "Take the sample set").click()
    expect(page.locator("#train .summary")).to_contain_text("Read 32")
    set_fields(page, steps=5000, batchSize=1, heldOut=0, targets="v_proj")
    button(page, "Train").click()


def test_one_tab_has_the_run_and_a_run_whose_adapters_changed_can_still_be_kept(visit, zoo):
    page = visit(zoo.chat_site)
    page.get_by_text("Train a LoRA on this device").click()
    other = page.context.new_page()
    other.goto(page.url)
    other.get_by_text("Train a LoRA on this device").click()
    switch(page, "Train on top").check()
    start_long_run(page)
    step_reached(page, 2)
    button(page, "Pause").click()
    steps = paused_after(page)
    start_long_run(other)
    expect(other.locator("#train [role=alert]")).to_contain_text("Another tab has this site's training run.")
    page.close()
    button(other, "Train").click()
    expect(other.locator("#train [role=alert]")).to_contain_text("An earlier run has not ended.")
    assert paused_after(other) == steps

    other.evaluate(CHANGE_FROZEN_STRENGTH)
    other.reload()
    button(other, "Resume").click()
    expect(other.locator("#train [role=alert]")).to_contain_text("has changed since this run began")
    button(other, "Stop and keep").click()
    phase(other, "Trained")
    for name, on in (("mine", True), ("tone", True), ("manner", False)):
        expect(switch(other, name)).to_be_checked(checked=on)


def resume_after_a_redeploy(page, redeploy):
    start_long_run(page)
    step_reached(page, 2)
    button(page, "Pause").click()
    paused_after(page)
    assert any(page.evaluate(FIRST_STEPS_SECONDS) or page.wait_for_timeout(50) for _ in range(1000))
    redeploy()
    page.reload()
    button(page, "Resume").click()
    expect(page.locator("#train [role=alert]")).to_contain_text("has changed since this run began")


def test_a_run_of_one_step_can_be_kept_after_its_site_has_changed(visit, zoo):
    deploy = partial(build, name="tone", converter=False, out=zoo.root / "one-step")
    page = visit(deploy(zoo.tone).out)
    page.get_by_text("Train a LoRA on this device").click()
    switch(page, "Train on top").check()
    resume_after_a_redeploy(page, lambda: (deploy(zoo.manner), page.evaluate(FORGET_LATER_STEPS)))
    assert paused_after(page) == 1
    button(page, "Stop and keep").click()
    phase(page, "Trained")


def test_a_run_does_not_go_on_over_other_weights_of_the_same_name(visit, zoo):
    deploy = partial(build, name="tone", converter=False, out=zoo.root / "renamed")
    page = visit(deploy(zoo.tone).out)
    page.get_by_text("Train a LoRA on this device").click()
    switch(page, "Train on top").check()
    resume_after_a_redeploy(page, lambda: deploy(zoo.manner))


def test_a_run_that_does_not_fit_the_sites_new_base_is_kept_and_names_its_own(visit, zoo, tmp_path):
    def deploy(model, repo):
        base = pack(model, out=tmp_path / repo).out
        edit_json(base / "manifest.json", repo=repo)
        return build(base=base, converter=False, out=zoo.root / "rebased").out

    page = visit(deploy(zoo.llama, "acme/first"))
    resume_after_a_redeploy(page, lambda: deploy(language_models.save(tmp_path / "other", "Gemma 3"), "acme/second"))
    button(page, "Stop and keep").click()
    phase(page, "Kept")
    expect(page.locator("#train .notes")).to_contain_text("trained on acme/first")
    expect(switch(page, "mine")).not_to_be_checked()
    with page.expect_download() as download:
        button(page, "Save mine as zip").click()
    config = json.loads(zipfile.ZipFile(download.value.path()).read("adapter_config.json"))
    assert config["base_model_name_or_path"] == "acme/first"


DELETE_DATABASES = """() => Promise.all(["webpack-lora", "webpack-lora-training"].map((name) => new Promise((end) => {
  const request = indexedDB.deleteDatabase(name);
  request.onsuccess = request.onblocked = ({ type }) => end(type);
})))"""


def test_a_page_holds_no_database_open_and_says_when_it_waits_for_storage(visit, bare_site):
    page = visit(bare_site)
    expect(button(page, "Train")).to_be_enabled()
    expect(button(page, "Send")).to_be_enabled()
    assert page.evaluate(DELETE_DATABASES) == ["success", "success"]
    hanging = """const [usual, soon] = [CacheStorage.prototype.open, setTimeout], gate = Promise.withResolvers();
        CacheStorage.prototype.open = (name) => gate.promise.then(() => usual.call(caches, name));
        Object.assign(window, { goOn: gate.resolve, setTimeout: (then, delay, ...more) => soon(then, 0, ...more) });"""
    page = visit(bare_site, script=hanging)
    expect(page.locator("#detail")).to_contain_text("Waiting for the browser's storage")
    page.evaluate("goOn()")
    expect(button(page, "Send")).to_be_enabled()
    expect(page.locator("#detail")).to_be_empty()


def test_with_storage_turned_off_a_run_warns_and_can_be_paused_and_discarded(visit, bare_site):
    page = visit(bare_site, script="IDBFactory.prototype.open = () => { throw new Error('Storage is off.'); }")
    start_long_run(page)
    step_reached(page, 2)
    expect(page.locator("#train .notes")).to_contain_text("a reload would lose this training")
    button(page, "Pause").click()
    button(page, "Discard").click()
    phase(page, "Discarded")
    set_fields(page, steps=2)
    button(page, "Train").click()
    phase(page, "Trained")


def test_a_discarded_run_leaves_no_steps_to_the_next(visit, bare_site):
    page, timings = visit(bare_site), []
    for _ in range(2):
        start_long_run(page)
        step_reached(page, 3)
        button(page, "Pause").click()
        paused_after(page)
        while not (seconds := page.evaluate(FIRST_STEPS_SECONDS)):
            page.wait_for_timeout(50)
        timings.append(seconds)
        button(page, "Discard").click()
        phase(page, "Discarded")
    # The losses would be equal either way. A step that was taken over would keep its time too.
    assert timings[0] != timings[1]


def test_a_run_does_not_go_on_over_another_adapter_of_the_same_name(visit, zoo):
    page = visit(zoo.chat_site)
    page.get_by_text("Train a LoRA on this device").click()
    picker, own = page.get_by_label("Try your own"), switch(page, "my-adapter")
    expect(picker).to_be_enabled()
    picker.set_input_files(list(zoo.manner.glob("adapter_*")))
    expect(own).to_be_checked()
    switch(page, "Train on top").check()
    start_long_run(page)
    step_reached(page, 2)
    button(page, "Pause").click()
    paused_after(page)
    button(page, "Remove my-adapter").click()
    expect(page.get_by_text("Removed my-adapter.")).to_be_visible()
    picker.set_input_files(list(zoo.tone.glob("adapter_*")))
    expect(own).to_be_checked()
    button(page, "Resume").click()
    expect(page.locator("#train [role=alert]")).to_contain_text("has changed since this run began")
    button(page, "Remove my-adapter").click()
    button(page, "Stop and keep").click()
    expect(page.locator("#train .notes")).to_contain_text("on top of my-adapter, which has been removed")


def test_a_painters_run_keeps_its_prompt_length_and_its_zip_is_the_same_adapter(visit, zoo, tmp_path):
    options = {"base": zoo.klein("even"), "size": "16x16", "out": zoo.root / "lengthened"}
    page = visit(build(prompt_length=16, **options).out, "#prompt=a&steps=1")
    ended(page)
    Image.new("RGB", (16, 16), "red").save(tmp_path / "red.png")
    page.get_by_label("Caption for pictures").fill("red")
    page.locator("#train [type=file]").set_input_files(tmp_path / "red.png")
    set_fields(page, steps=5000, targets="to_q")
    page.locator("#train .start").click()
    step_reached(page, 6)
    button(page, "Pause").click()
    paused_after(page)
    build(prompt_length=24, **options)
    page.reload()
    paused_after(page)
    page.locator("#train .start").click()
    expect(page.locator("#train [role=alert]")).to_contain_text("has changed since this run began")
    button(page, "Stop and keep").click()
    expect(page.get_by_text("With mine")).to_be_visible()
    ended(page)

    with page.expect_download() as download:
        button(page, "Save mine as zip").click()
    download.value.save_as(tmp_path / "mine.zip")
    button(page, "Remove mine").click()
    expect(page.get_by_text("Removed mine.")).to_be_visible()
    drop(page, tmp_path / "mine.zip")
    expect(page.locator("#own")).to_contain_text("trained with --prompt-length 16, and this site has 24")
    expect(page.get_by_text("With mine")).to_be_visible()
    ended(page)
    page.locator("#history").get_by_title("With mine").last.click()
    expect(switch(page, "mine")).to_be_checked()
    expect(page.locator("#problem")).to_be_empty()


def test_a_painter_is_taught_from_a_dropped_folder(visit, zoo, tmp_path):
    for colour in ("red", "blue"):
        Image.new("RGB", (40, 50), colour).save(tmp_path / f"{colour}.png")
    (tmp_path / "red.txt").write_text("a fox")
    page = visit(zoo.image_site, "#prompt=a")
    ended(page)
    page.get_by_text("Train a LoRA on this device").click()
    drop(page, tmp_path, on="#train .drop")
    expect(page.locator("#train [role=alert]")).to_contain_text("blue.png has no caption")
    page.get_by_label("Caption for pictures").fill("blue")
    expect(page.locator("#train .preview li")).to_have_text(["blue", "a fox"])
    expect(page.locator("#references img")).to_have_count(0)
    page.get_by_label("Go on from").select_option("style")
    set_fields(page, steps=2)
    button(page, "Train").click()
    phase(page, "Trained")
    expect(page.locator(".pictures .caption")).to_have_text(["With mine", "Without adapters"])
    expect(page.get_by_label("Prompt")).to_have_value("blue")
    ended(page)

    page.get_by_label("Prompt").fill("not yet tried")
    button(page, "Train").click()
    expect(page.locator(".pictures .caption").first).to_have_text("With mine-2")
    expect(page.get_by_label("Prompt")).to_have_value("not yet tried")
    ended(page)
