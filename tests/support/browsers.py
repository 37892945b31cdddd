"""One browser for all of a test process's `verify` and `run` calls, each of which would start its own."""

from contextlib import ExitStack, contextmanager
from functools import cached_property

from webpack_lora.browser.chrome import Browser
from webpack_lora.browser.find import find_browser
from webpack_lora.support.bundled import bundled

from bench import drivers

REUSE_DEVICES = (drivers.WEB / "test" / "reuse-devices.js").read_text("utf-8")


def swiftshader_settings():
    """Lets Dawn for Node use the browser's software driver, where there is no other."""
    browser = find_browser("").resolve()
    for folder in (browser.parent, browser.parent.parent / "lib" / browser.name):
        if (driver := folder / "vk_swiftshader_icd.json").exists():
            return drivers.SOFTWARE_SETTINGS | {"VK_ADD_DRIVER_FILES": str(driver), "LD_LIBRARY_PATH": str(folder)}
    return {}


@contextmanager
def reusing_devices(site):
    with Browser(site) as browser:
        browser.evaluate(f"() => {{ {REUSE_DEVICES} }}")
        yield browser


class CompactBrowser(Browser):
    """For a browser that serves one test, and so has to compile every kernel."""

    def call(self, name, argument, *rest):
        tuning = {"tuning": {"compactKernels": True}} if name == "open" else None
        return super().call(name, argument | tuning if tuning else argument, *rest)


class SharedBrowser(ExitStack):
    """Stands in for the Browser class. It serves a link, which it points at each site in turn."""

    def __init__(self, folder):
        super().__init__()
        self.link = folder / "site"

    @cached_property
    def browser(self):
        return self.enter_context(reusing_devices(self.link))

    @contextmanager
    def __call__(self, site, mirror):
        # The page imports the runtime once, so a site with another needs a page of its own.
        if mirror or (site / "assets/webpack-lora.js").read_bytes() != bundled("webpack-lora.js").read_bytes():
            with CompactBrowser(site, mirror) as browser:
                yield browser
        else:
            self.link.unlink(missing_ok=True)
            self.link.symlink_to(site.resolve(), target_is_directory=True)
            yield self.browser
