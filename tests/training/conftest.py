import pytest
from support.browsers import reusing_devices
from support.training import script_runner


@pytest.fixture(scope="session")
def js(zoo):
    assert zoo.chat_site.parent == zoo.image_site.parent == zoo.root
    with reusing_devices(zoo.root) as browser:
        yield script_runner(browser)
