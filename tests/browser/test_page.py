"""The page, as a visitor meets it: under a sub-path of a plain static server."""

import pytest
from playwright.sync_api import expect
from support.static import hosting, visitor

PATIENCE = 120_000


@pytest.fixture(scope="module")
def host(zoo):
    with hosting(zoo.root) as address, visitor() as browser:
        yield address, browser


@pytest.fixture
def visit(host):
    address, browser = host
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error.message))

    def go(site, script=""):
        page.add_init_script(script)
        page.goto(f"{address}{site.name}/")
        go.root = f"{address}{site.name}/"
        assert not any(".bin" in url for url in requests)
        return page

    yield go
    page.close()
    assert errors == [] and all(url.startswith(go.root) for url in requests)


def submit(page, prompt, button):
    page.get_by_label("Prompt").fill(prompt)
    page.get_by_role("button", name=button).click()
    expect(page.get_by_role("button", name=button)).to_be_enabled(timeout=PATIENCE)
    return page.get_by_role("status").inner_text()


def test_painting_with_and_without_the_adapter(visit, zoo):
    page, pictures = visit(zoo.image_site), []
    for wanted in (True, False, True):
        page.get_by_role("checkbox", name="style").set_checked(wanted)
        assert submit(page, "a fox", "Paint").startswith("Done")
        pictures.append(page.get_by_role("img").evaluate("canvas => canvas.toDataURL()"))
    assert pictures[0] == pictures[2] != pictures[1]


def test_chatting_keeps_text_as_text_and_can_be_stopped(visit, zoo):
    page, question = visit(zoo.chat_site), "<img src=x onerror=alert(1)> & more"
    page.get_by_label("Prompt").fill(question)
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".assistant")).not_to_be_empty(timeout=PATIENCE)
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    expect(page.locator(".user")).to_have_text(question)


def test_a_browser_without_webgpu_is_told_so(visit, zoo):
    page = visit(zoo.image_site, "delete Navigator.prototype.gpu")
    assert "WebGPU is not available" in submit(page, "a fox", "Paint")
