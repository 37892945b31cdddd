"""What the page says of the parts that it fetches on demand, and what it then fetches."""

import re
import shutil

from playwright.sync_api import expect
from support.pages import SAVING_DATA, assert_accessible, button, drop, ended, switch
from support.pictures import noise
from support.zoo import read_json
from webpack_lora.site.download import visitor_download
from webpack_lora.support.files import LocalFiles
from webpack_lora.support.units import show_bytes


def test_the_sizes_are_true_and_the_whole_model_then_paints_offline(visit, zoo, tmp_path):
    def paint(prompt, label):
        page.get_by_label("Prompt", exact=True).fill(prompt)
        button(page, label).click()

    site = zoo.pieces_site
    download, page = visitor_download(site, LocalFiles(site / "web_weights")), visit(site, script=SAVING_DATA)
    expect(page.locator("header")).to_contain_text("its host could guess at your words")
    whole = switch(page, f"Download the whole model ({show_bytes(sum(download.on_demand.values()))} more)")
    expect(whole).not_to_be_checked()
    assert_accessible(page)
    paint("a fox", re.compile("and paint"))
    ended(page)
    names = {url.partition("/pieces/")[2].partition("?")[0] for url in page.fetched if url.startswith("http")}
    sizes = [(site / (name or "index.html")).stat().st_size for name in names]
    pieces = [size for size in sizes if size <= 256]
    assert pieces and sum(sizes) - sum(pieces) == download.first

    noise(64, 64).save(tmp_path / "a.png")
    page.get_by_label("Add a picture").set_input_files(tmp_path / "a.png")
    encoder = read_json(site / "site.json")["base"]["on_demand"]["encoder"]
    expect(button(page, f"Download {show_bytes(encoder)} and paint")).to_be_visible()
    button(page, "Remove a.png").click()
    ended(page)

    page.context.set_offline(True)
    paint("Zq", "Paint")
    expect(page.locator("#problem")).to_contain_text("This prompt has words")
    page.context.set_offline(False)
    switch(page, "Download the whole model").check()
    paint("a fox", f"Download {show_bytes(sum(download.on_demand.values()) - sum(pieces))} and paint")
    ended(page)
    expect(page.get_by_text("The whole model is stored here")).to_be_visible()
    page.context.set_offline(True)
    paint("Zq", "Paint")
    ended(page)
    expect(page.locator("#problem")).to_be_empty()

    page.context.set_offline(False)
    button(page, "Clear them").click()
    paint("Zq", re.compile("Download .* and paint"))
    ended(page)
    expect(page.get_by_text("The whole model is stored here")).to_be_visible()
    button(page, "Clear them").click()
    expect(button(page, "Clear them")).to_be_hidden()
    page.reload()
    expect(switch(page, "Download the whole model")).to_be_checked()


def test_training_names_the_encoders_size_and_shows_its_download(visit, zoo, tmp_path):
    # The button names only a download of over a megabyte.
    site = shutil.copytree(zoo.pieces_site, zoo.root / "large-encoder")
    text = (site / "index.html").read_text("utf-8")
    (site / "index.html").write_text(re.sub(r"(encoder\W+34;: |encoder\": )\d+", r"\g<1>5000000", text), "utf-8")
    noise(64, 64).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text("a fox")
    page = visit(site)
    ended(page)
    page.get_by_text("Train a LoRA on this device").click()
    drop(page, tmp_path / "a.png", tmp_path / "a.txt", on="#train .drop")
    expect(page.locator("#train .preview li")).to_have_count(1)
    page.get_by_label("Training steps").fill("2")
    page.context.route("**/web_weights/shard_*", lambda route: None)
    button(page, f"Download {show_bytes(5_000_000)} and train").click()
    expect(page.locator("#train .phase")).to_have_text("Loading more of the model")
    page.context.unroute("**/web_weights/shard_*")
    expect(page.locator("#train .phase")).to_have_text("Trained")
    expect(button(page, "Train")).to_be_visible()


def test_a_run_that_cannot_be_stored_pauses_for_the_whole_model_and_outlasts_its_loading(visit, zoo, tmp_path):
    noise(64, 64).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text("a fox")
    page = visit(zoo.pieces_site)
    ended(page)
    page.workers[-1].evaluate("() => { IDBObjectStore.prototype.put = () => { throw new Error('It is full.'); }; }")
    page.get_by_text("Train a LoRA on this device").click()
    drop(page, tmp_path / "a.png", tmp_path / "a.txt", on="#train .drop")
    expect(page.locator("#train .preview li")).to_have_count(1)
    page.get_by_label("Training steps").fill("5000")
    button(page, "Train").click()
    expect(page.locator("#train .notes")).to_contain_text("would be lost on a reload")
    switch(page, "Download the whole model").check()
    expect(page.locator("#train .phase")).to_have_text("Paused")
    with page.expect_worker():
        button(page, "Stop and keep").click()
    expect(page.locator("#train .phase")).to_have_text("Trained")


def test_a_whole_model_that_could_not_be_kept(visit, zoo):
    page = visit(zoo.pieces_site)
    ended(page)
    storage, origin = page.context.new_cdp_session(page), {"origin": page.evaluate("location.origin")}
    used = storage.send("Storage.getUsageAndQuota", origin)["usage"]
    storage.send("Storage.overrideQuotaForOrigin", origin | {"quotaSize": used})
    switch(page, "Download the whole model").check()
    button(page, "Paint").click()
    expect(page.locator("#room")).to_contain_text("could keep only")
    ended(page)
    page.context.route("**/web_weights/shard_*", lambda route: route.fulfill(status=404))
    page.reload()
    expect(page.locator("#problem")).to_contain_text('turn off "Download the whole model"')
    switch(page, "Download the whole model").uncheck()
    expect(page.get_by_role("img", name="a fox", exact=True)).to_be_visible()


def test_a_piece_that_stalls_is_shown_as_a_download(visit, zoo):
    page = visit(zoo.pieces_site)
    ended(page)
    page.context.route("**/web_weights/shard_*", lambda route: None)
    page.get_by_label("Prompt", exact=True).fill("Zq")
    with page.context.expect_event("request", lambda request: "/shard_" in request.url):
        button(page, "Paint").click()
    expect(page.locator("#status")).to_have_text("Loading more of the model")
    expect(page.locator("#detail")).to_have_text(re.compile(r"\d.* of \d"))
    # This lets the requests that it holds go on.
    page.context.unroute("**/web_weights/shard_*")
    ended(page)
    expect(page.locator("#problem")).to_be_empty()
