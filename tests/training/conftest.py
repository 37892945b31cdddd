import pytest
from support.training import script_runner


@pytest.fixture(scope="module")
def js(shared_browser, zoo):
    assert zoo.chat_site.parent == zoo.image_site.parent == zoo.root
    with shared_browser.serving(zoo.root) as browser:
        yield script_runner(browser)
