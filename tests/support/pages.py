"""What a visitor does and sees."""

import io
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from bench import drivers

expect.set_options(timeout=120_000)

MARKUP = """</title></textarea><img src=x onerror=alert(1)> "'{{ 7 * 7 }} &amp; 狐"""
# A page paints unasked only where the visitor is not saving data.
SAVING_DATA = "Object.defineProperty(navigator, 'connection', { value: { saveData: true } })"
# Describing every node that passes, and sending that to Python, takes longer than the checks.
_RUN_AXE = """async () => {
    const { violations, passes } = await axe.run({ preload: false, resultTypes: ["violations"] });
    return [violations.map(({ id, nodes }) => [id, nodes[0].html]), passes.map(({ id }) => id)];
}"""
_UNTIL_TEXT = """(element, text) => new Promise((resolve) => {
    const look = () => element.textContent === text && resolve();
    new MutationObserver(look).observe(element, { childList: true, characterData: true, subtree: true });
    setTimeout(resolve, 60_000);
    look();
})"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=isinstance(name, str))


def switch(page, name):
    return page.get_by_role("switch", name=name)


def expect_text(element, text):
    """Playwright looks ever more seldom, and would notice the end of a long wait up to a second late."""
    element.evaluate(_UNTIL_TEXT, text)
    expect(element).to_have_text(text)


def ended(page, status="Done"):
    expect_text(page.get_by_role("status"), status)
    expect(button(page, "Cancel")).to_be_disabled()


def assert_waits(page):
    """The page begins any work that it does unasked as it enables its button."""
    expect(page.locator("#start")).to_be_enabled()
    assert button(page, "Cancel").is_disabled() and page.get_by_role("status").inner_text() == ""


def saved(page, which=0):
    """The picture that Save as PNG gives, once the page is idle."""
    ended(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as PNG").nth(which).click()
    assert download.value.suggested_filename.endswith(".png")
    picture = Image.open(io.BytesIO(download.value.path().read_bytes()))
    assert picture.format == "PNG"
    return np.asarray(picture.convert("RGB"))


def copied_link(page):
    button(page, "Copy link").click()
    expect(page.get_by_text("Link copied.")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def assert_accessible(page):
    """On a light desktop and a small, dark phone. Colours do not depend on the width, nor the layout on the scheme."""
    page.evaluate((drivers.WEB / "node_modules/axe-core/axe.min.js").read_text("utf-8"))
    for width, scheme in ((1280, "light"), (320, "dark")):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=scheme)
        violations, passes = page.evaluate(_RUN_AXE)
        assert violations == [] and "color-contrast" in passes
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def drop(page, *paths, on=None):
    """As the desktop does it, so that folders work too."""
    expect(page.locator("[type=file]:disabled")).to_have_count(0)
    place = {"x": 20, "y": 20}
    if on:
        page.locator(on).scroll_into_view_if_needed()
        place = {key: page.locator(on).bounding_box()[key] + 20 for key in place}
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(Path(path).resolve()) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, **place, "data": data})
