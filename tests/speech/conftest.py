import pytest


@pytest.fixture(scope="module")
def browser(shared_browser, zoo):
    with shared_browser.serving(zoo.speech_site) as opened:
        yield opened
