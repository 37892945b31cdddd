"""A second visit with no network, before and after a redeploy."""

import pytest
from playwright.sync_api import expect
from support.pages import button, ended
from support.unreliable import unreliable
from webpack_lora import build
from webpack_lora.formats.site import RUNTIME
from webpack_lora.site import page as site_page


def saved_version(page, after=None):
    """Waits until one whole copy of the page is saved, and it is not this one."""
    return page.evaluate(
        """async (older) => {
          await navigator.serviceWorker.ready;
          for (let round = 0; round < 600; round++, await new Promise((resolve) => setTimeout(resolve, 100))) {
            const [cacheName, other] = (await caches.keys()).filter((name) => name.startsWith("webpack-lora-page"));
            const isNew = cacheName && !other && cacheName !== older;
            if (isNew && (await caches.match("./", { cacheName }))) return cacheName;
          }
          throw new Error("No page was saved.");
        }""",
        after,
    )


def ask(page):
    page.get_by_label("Message", exact=True).fill("Hi")
    button(page, "Send").click()
    ended(page)
    return page.title(), page.locator(".text").text_content()


@pytest.fixture
def visited(host, zoo, tmp_path, monkeypatch):
    """A chat page that has answered once and is saved, and its server."""
    files = site_page.runtime_files(())
    files[RUNTIME] = files[RUNTIME].replace(b"compactKernels:!1", b"compactKernels:!0")
    monkeypatch.setattr("webpack_lora.site.build.runtime_files", lambda scripts: files)
    build(base=zoo.llama, converter=False, out=tmp_path / "site")
    with unreliable(tmp_path, Cache_Control="no-store") as server, host[1].new_context() as context:
        page = context.new_page()
        page.goto(f"{server.url}/site/#length=1")
        ask(page)
        saved_version(page)
        yield page, server


@pytest.mark.parametrize("caching", ["no-store", "max-age=600"])
def test_the_saved_page_is_always_one_whole_version(host, zoo, tmp_path, monkeypatch, caching):
    """The first leaves only the saved copy to serve offline. With the second, the browser could hide a redeploy."""

    def deploy(adapter, title):
        """Each version has its own runtime, which says so. It compiles the compact kernels."""
        files = usual_files(())
        runtime = files["assets/webpack-lora.js"].replace(b"compactKernels:!1", b"compactKernels:!0")
        files["assets/webpack-lora.js"] = runtime + f"globalThis.version = '{title}';".encode()
        monkeypatch.setattr("webpack_lora.site.build.runtime_files", lambda scripts: dict(files))
        build(adapter, name="a", title=title, converter=False, out=tmp_path / "site")

    def visit():
        page.goto("about:blank")
        page.goto(f"{server.url}/site/index.html#length=2")
        return *ask(page), page.workers[0].evaluate("version")

    usual_files = site_page.runtime_files
    deploy(zoo.tone, "One")
    with unreliable(tmp_path, Cache_Control=caching) as server, host[1].new_context() as context:
        page, no_network = context.new_page(), {"/": [503] * 99}
        first = visit()
        older = saved_version(page)
        # To open a cache is to create it, so a lookup that did so could bring back one that was just deleted.
        context.service_workers[0].evaluate("() => { caches.open = undefined; }")
        server.faults = no_network
        assert visit() == first

        # The redeploy is seen at once. Its styles come wrong, so it is not saved.
        deploy(zoo.manner, "Two")
        server.faults = {"page.css": ["flip"] * 99}
        second = visit()
        assert first[::2] == ("One", "One") and second[::2] == ("Two", "Two") and first[1] != second[1]
        server.faults = no_network
        page.goto("about:blank")
        page.goto(f"{server.url}/site/")
        expect(page).to_have_title("One")

        server.faults = {}
        assert visit() == second
        saved_version(page, after=older)
        server.shutdown()
        server.server_close()
        assert visit() == second


def test_a_page_runs_the_site_json_that_it_has_checked(visited):
    """A second request could bring a redeploy's, or the saved one."""
    page, server = visited
    button(page, "New chat").click()
    page.reload()
    server.asked.clear()
    ask(page)
    assert [name for name, _ in server.asked].count("/site/site.json") == 1


def test_clearing_frees_the_room_at_once(visited):
    page, _ = visited
    page.evaluate("async () => void (globalThis.held = await caches.open('webpack-lora'))")
    assert page.evaluate("async () => (await held.keys()).length")
    button(page, "Clear them").click()
    expect(page.locator("#storage")).to_be_hidden()
    assert page.evaluate("async () => (await held.keys()).length") == 0


def test_a_visit_removes_a_copy_that_a_closed_tab_left(visited):
    """It may be the newer of the two, if a deploy was taken back, and would then be shown offline."""
    page, _ = visited
    current = saved_version(page)
    page.evaluate("async (name) => (await caches.open(name)).put('./', new Response('Other'))", f"{current}0")
    # After a reload, the earlier reply would be there too.
    button(page, "New chat").click()
    page.reload()
    ask(page)
    assert saved_version(page) == current


def test_a_page_that_is_refused_is_asked_for_again_as_the_browser_would(visited):
    """A login proxy refuses the service worker's own request, and sends its form only to a navigation."""
    page, server = visited
    server.faults = {"/site/": [401, "login"]}
    page.reload()
    expect(page.locator("body")).to_have_text("Log in")


def test_a_paused_training_run_goes_on_with_no_network(visited):
    page, server = visited
    button(page, "Take the sample set").click()
    page.get_by_label("Training steps").fill("5000")
    page.get_by_label("Batch size").fill("1")
    button(page, "Train").click()
    expect(page.locator("#train figure")).to_be_visible()
    button(page, "Pause").click()
    expect(page.locator("#train .phase")).to_have_text("Paused")
    saved = "caches.match('assets/train/trainer.js', { ignoreSearch: true }).then(Boolean)"
    assert any(page.wait_for_timeout(100) or page.evaluate(saved) for _ in range(300))
    server.shutdown()
    server.server_close()
    page.reload()
    button(page, "Resume").click()
    expect(page.locator("#train .phase")).to_have_text("Training")
