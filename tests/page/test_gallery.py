"""What a picture page shows besides its result: samples, previews, the history, and the settings in a saved PNG."""

import io
import shutil
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support import models
from support.gauges import tuned
from support.pages import MARKUP, SAVING_DATA, assert_accessible, button, drop, ended, saved, switch
from support.pictures import noise
from support.variants import COMPACT_TUNING
from webpack_lora import build

CARD = f"""---
widget:
- text: |-
    {MARKUP}
  output: {{url: images/one two.png}}
- text: "-"
  output: {{url: "https://huggingface.co/a/b/resolve/main/images/two%20too.webp"}}
- text: outside
  output: {{url: ../outside.png}}
---
"""


@pytest.fixture(scope="module")
def adapter(zoo):
    folder = models.save_diffusers_adapter(zoo.root / "shown", models.klein("odd").transformer)
    (folder / "images").mkdir()
    for name in ("images/one two.png", "images/two too.webp", "../outside.png"):
        noise(1000, 500).save(folder / name)
    (folder / "README.md").write_text(CARD, "utf-8")
    return folder


@pytest.fixture(scope="module")
def site(zoo, adapter):
    options = {"size": "16x16", "prompt_length": 16, "steps": 2, "converter": False, "url": "https://example.org/a b"}
    return build(adapter, base=zoo.klein("odd"), out=zoo.root / "gallery", **options).out


def test_samples_show_before_any_download_and_are_the_links_picture(visit, site):
    page = visit(site, script=SAVING_DATA)
    samples = page.locator("#samples img")
    expect(samples).to_have_count(2)
    expect(samples.first).to_have_js_property("naturalWidth", 768)
    shared = page.locator("[property='og:image']").get_attribute("content")
    assert shared == f"https://example.org/a%20b/{samples.first.get_attribute('src')}"
    expect(page.locator("#start")).to_be_enabled()
    page.get_by_label("Prompt", exact=True).fill("")
    samples.first.click()
    expect(page.get_by_label("Prompt", exact=True)).to_have_value(MARKUP)
    assert not [url for url in page.fetched if "web_weights" in url]
    assert_accessible(page)


def test_the_users_samples_outrank_the_cards_and_keep_no_metadata(cli, zoo, adapter):
    private = Image.Exif()
    private[0x0112], private[0x010F] = 6, "A private camera"
    noise(30, 20).save("mine.JPG", exif=private, comment="A private note")
    Path("mine.txt").write_text("\ufeffmy prompt\r\n", "utf-8")
    flags = ["--base", zoo.klein("odd"), "--no-converter"]
    assert "Give --url" in cli("build", adapter, *flags, "--sample", "mine.JPG").succeeded().err
    [sample] = Path("_site/assets/examples").iterdir()
    assert Image.open(sample).size == (20, 30) and b"private" not in sample.read_bytes()
    assert 'value="my prompt"' in Path("_site/index.html").read_text("utf-8")
    cli("build", adapter, *flags, "--sample", "mine.txt").refused("mine.txt cannot be read as a picture")
    cli("build", adapter, *flags, "--url", "example.org").refused("--url takes")
    assert "../outside.png is not among" in cli("build", adapter, *flags).err

    plain = shutil.copytree(adapter, "plain")
    Path(plain, "README.md").write_text("![badge](https://example.org/a.svg) ![](<./images/one two.png>)")
    assert "warning: A sample" not in cli("build", plain, *flags).succeeded().err
    assert len(list(Path("_site/assets/examples").iterdir())) == 1


def test_several_seeds_join_the_history_and_each_png_brings_its_settings_back(cli, visit, site, tmp_path, monkeypatch):
    tuned(monkeypatch, **COMPACT_TUNING)
    page = visit(site, "#prompt=a fox&seed=5", SAVING_DATA)
    prompt, negative = page.get_by_label("Prompt", exact=True), page.get_by_label("What to avoid")
    expect(page.locator("#start")).to_be_enabled()
    prompt.fill("a \u72d0 & #1")
    page.get_by_label("Guidance").fill("1")
    expect(negative).to_be_hidden()
    page.get_by_label("Guidance").fill("3")
    negative.fill("blue")
    page.get_by_label("Strength of shown").fill("0.5")
    page.get_by_label("Pictures", exact=True).fill("2")
    button(page, "16:9").click()
    page.evaluate("""() => {
        globalThis.previews = [];
        const { putImageData } = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.putImageData = function (image, ...place) {
          previews.push([image.width, image.height, this.canvas.checkVisibility()]);
          putImageData.call(this, image, ...place);
        };
    }""")
    page.locator("#start").click()
    last, history = saved(page), page.locator("#history button")
    assert last.shape == (12, 20, 3) and page.evaluate("previews") == [[10, 6, True]] * 4
    expect(page.get_by_role("img", name="A preview")).to_be_hidden()
    expect(history).to_have_count(2)
    assert_accessible(page)

    page.locator("#memory").select_option(label="1 GB", force=True)
    history.last.click()
    expect(page.locator("#memory")).to_have_value(str(2**30))
    expect(page.get_by_label("Seed")).to_have_value("5")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as PNG").click()
    first = Image.open(io.BytesIO(download.value.path().read_bytes()))
    flags = [
        "--prompt",
        "a \u72d0 & #1",
        "--guidance=3",
        "--size=20x12",
        "--adapter=shown:0.5",
        "--negative-prompt=blue",
    ]
    cli("run", site, *flags, "--seed=5", "--out=five.png").succeeded()
    assert np.array_equal(first.convert("RGB"), Image.open("five.png")) and not np.array_equal(
        Image.open("five.png"), last
    )
    ours, theirs = (parse_qs(each.info["webpack-lora"]) for each in (first, Image.open("five.png")))
    assert {key: ours[key] for key in theirs if key != "guidance"} == {
        key: theirs[key] for key in theirs if key != "guidance"
    }

    download.value.save_as(tmp_path / "saved.png")
    for file in (tmp_path / "saved.png", Path("five.png")):
        prompt.fill("other")
        switch(page, "shown").uncheck()
        drop(page, file)
        expect(page.get_by_text(f"The settings of {file.name} are in place.")).to_be_visible()
        page.locator("#start").click()
        assert np.array_equal(saved(page), first.convert("RGB"))

    noise(64, 64).save(tmp_path / "plain.png")
    page.get_by_label("Reuse a saved").set_input_files(tmp_path / "plain.png")
    expect(page.get_by_text("plain.png carries no settings")).to_be_visible()
    drop(page, tmp_path / "plain.png")
    expect(button(page, "Remove plain.png")).to_be_visible()
    ended(page)


def test_a_drop_arrives_though_the_page_moves_under_the_pointer(visit, site, tmp_path):
    page = visit(site, "", SAVING_DATA)
    expect(page.locator("#start")).to_be_enabled()
    page.evaluate("""() => {
        addEventListener("dragenter", () => {
          const cover = document.body.appendChild(document.createElement("div"));
          cover.style = "position: fixed; inset: 0 auto auto 0; width: 40px; height: 40px; z-index: 9";
        }, true);
    }""")
    noise(64, 64).save(tmp_path / "plain.png")
    drop(page, tmp_path / "plain.png")
    expect(button(page, "Remove plain.png")).to_be_visible()
