"""The page that times a site on its visitor's GPU."""

import json

from playwright.sync_api import expect
from support.pages import assert_accessible, button


def test_a_visitor_gets_figures_to_copy(visit, zoo):
    page = visit(zoo.chat_site)
    page.get_by_role("link", name="Measure this device").click()
    page.get_by_label("Also time each kernel").check()
    expect(button(page, "Measure")).to_be_enabled()
    assert not any("shard" in address for address in page.fetched)
    button(page, "Measure").click()
    expect(page.get_by_role("status")).to_have_text("Done")
    button(page, "Copy the result").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    result = json.loads(page.evaluate("navigator.clipboard.readText()"))
    assert "Chrome" in result["device"]["runtime"] and result["figures"]["tokens_a_second"] > 0
    for heading in ("tokens a second", "the host", result["profile"]["kernels"][0]["name"]):
        expect(page.get_by_role("rowheader", name=heading, exact=True)).to_be_visible()
    assert_accessible(page)
