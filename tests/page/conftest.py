"""Pages as a visitor meets them: under a sub-path of a plain static server."""

from threading import Event
from urllib.parse import quote

import pytest
from support.static import Compact, hosting, launch, visitor


@pytest.fixture(scope="package")
def host(zoo):
    gate = Event()
    with hosting(zoo.root, gate, Compact) as address, visitor() as browser:
        yield address, browser, gate


@pytest.fixture
def gate(host):
    """While it is clear, each shard stops half way."""
    yield host[2]
    host[2].set()


@pytest.fixture
def whole_browser(host):
    """The headless shell cannot ask for a permission, and so cannot be refused one."""
    with launch(host[1].browser_type) as browser:
        yield browser


@pytest.fixture
def visit(host, zoo):
    """Opens a site. At the end, no page may have thrown, run a dialog, or asked for anything outside its site."""
    address, usual_browser, _ = host
    contexts, faults = [], []

    def go(site, link="", script="", hostname="127.0.0.1", browser=usual_browser, **settings):
        root = f"{address}{quote(site.relative_to(zoo.root).as_posix())}/".replace("127.0.0.1", hostname)
        # test_offline has the service worker, which refuses this host's runtime as another version.
        settings |= {"permissions": ["clipboard-read", "clipboard-write"], "service_workers": "block"}
        contexts.append(browser.new_context(**settings))
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)
        page.fetched, page.started = [], []
        page.on("worker", lambda worker: page.started.append(worker.url))
        page.on("request", lambda request: page.fetched.append(request.url))
        page.on("request", lambda request: request.url.startswith((root, "blob:")) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.add_init_script(script)
        page.goto(root + link)
        return page

    yield go
    for context in contexts:
        context.close()
    assert faults == []
