"""Pictures that a visitor adds."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.pages import assert_accessible, button, copied_link, drop, ended, saved
from support.pictures import noise
from webpack_lora import build


@pytest.fixture(scope="module")
def site(zoo):
    options = {"size": "16x16", "prompt_length": 16, "steps": 1, "examples": "a fox", "converter": False}
    return build(zoo.style, base=zoo.klein("even"), out=zoo.root / "editing", **options).out


def size_of(page):
    return [page.get_by_label(side).input_value() for side in ("Width", "Height")]


def test_pictures_are_edited_as_on_the_command_line_and_leave_nothing_behind(cli, visit, site, tmp_path):
    wide, white = noise(128, 66).convert("RGBA"), noise(128, 66)
    wide.paste((0, 0, 0, 0), (0, 0, 60, 66))
    white.paste("white", (0, 0, 60, 66))
    for name, picture in {"wide": wide, "white": white, "tiny": noise(8, 60), "tall": noise(64, 128)}.items():
        picture.save(tmp_path / f"{name}.png")
    (tmp_path / "notes.txt").write_text("No picture")
    page = visit(site)
    plain, problem = saved(page), page.locator("#references-problem")

    drop(page, *(tmp_path / name for name in ("notes.txt", "tiny.png", "wide.png")))
    expect(problem).to_contain_text("notes.txt is not a picture")
    expect(problem).to_contain_text("tiny.png is 8 x 60")
    expect(page.locator("figure img").first).to_have_js_property("naturalWidth", 24)
    edited = saved(page)
    for name in ("wide.png", "white.png"):
        cli("run", site, "--prompt=a fox", "--size=24x8", "--image", tmp_path / name, "--out=run.png").succeeded()
        assert np.array_equal(edited, np.asarray(Image.open("run.png")))
    button(page, "Copy link").click()
    expect(page.locator("#shared")).to_contain_text("needs the pictures that you added")
    assert_accessible(page)

    page.get_by_label("Add a picture").set_input_files(tmp_path / "tall.png")
    expect(button(page, "Remove tall.png")).to_be_visible()
    button(page, "Remove wide.png").click()
    assert size_of(page) == ["8", "24"]
    # A small site hides the choice.
    page.locator("#memory").select_option(label="1 GB", force=True)
    button(page, "Remove tall.png").click()
    assert size_of(page) == ["16", "16"] and np.array_equal(saved(page), plain)
    assert len(page.started) == 2


def test_a_picture_from_the_history_brings_back_the_pictures_that_it_was_made_from(visit, site, tmp_path):
    noise(64, 64).save(tmp_path / "original.png")
    page = visit(site)
    plain, history, remove = saved(page), page.locator("#history button"), button(page, "Remove original.png")
    drop(page, tmp_path / "original.png")
    expect(history).to_have_count(2)
    edited = saved(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as PNG").click()
    download.value.save_as(tmp_path / "edited.png")

    history.last.click()
    expect(remove).to_have_count(0)
    assert "edited" not in copied_link(page)
    page.locator("#start").click()
    assert np.array_equal(saved(page), plain)

    drop(page, tmp_path / "edited.png")
    expect(page.get_by_text("does not carry the original pictures")).to_be_visible()
    button(page, "Copy link").click()
    expect(page.locator("#shared")).to_contain_text("needs the pictures that you added")

    history.nth(1).click()
    expect(remove).to_be_visible()
    button(page, "Copy link").click()
    expect(page.locator("#shared")).to_contain_text("needs the pictures that you added")
    page.locator("#start").click()
    assert np.array_equal(saved(page), edited) and not np.array_equal(plain, edited)


def test_a_link_with_one_of_the_shapes_paints_unasked_and_a_larger_one_waits(visit, site):
    page = visit(site)
    ended(page)
    button(page, "16:9").click()
    expect(page.locator("figure img").first).to_have_js_property("naturalWidth", 24)
    wide = saved(page)
    page.reload()
    assert np.array_equal(saved(page), wide)
    page.goto(f"{page.url.partition('#')[0]}#width=24&height=24")
    expect(page.get_by_text("The link's settings are in place.")).to_be_visible()
