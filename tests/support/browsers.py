"""One browser for a test process's scripts and its `verify` and `run` calls, so that each kernel is compiled once."""

import os
import shutil
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from uuid import uuid4

from webpack_lora.browser.chrome import Browser
from webpack_lora.browser.find import SETTING, find_browser
from webpack_lora.formats.site import RUNTIME
from webpack_lora.support.bundled import bundled

from bench import drivers

_HARNESS = "/harness.js"
REUSE_DEVICES = (drivers.WEB / "test" / "reuse-devices.js").read_text("utf-8")
RESTORE_PAGE = (drivers.WEB / "test" / "restore-page.js").read_text("utf-8")


def find_quickest_browser(playwrights):
    """The headless shell is Chromium without its windows and toolbars. It starts sooner, and opens a page sooner."""
    shell = not os.environ.get(SETTING) and shutil.which("chromium-headless-shell")
    return Path(shell) if shell else find_browser(playwrights)


def swiftshader_settings():
    """Lets Dawn for Node use the browser's software driver, where there is no other."""
    browser = find_browser("").resolve()
    for folder in (browser.parent, browser.parent.parent / "lib" / browser.name):
        if (driver := folder / "vk_swiftshader_icd.json").exists():
            return drivers.SOFTWARE_SETTINGS | {"VK_ADD_DRIVER_FILES": str(driver), "LD_LIBRARY_PATH": str(folder)}
    return {}


class _Page(Browser):
    harness = _HARNESS

    def evaluate(self, function, argument=None):
        return super().evaluate(function.replace(_HARNESS, self.harness), argument)


class SharedBrowser(ExitStack):
    """Stands in for the Browser class. It serves links, which it points at each site in turn."""

    _imports_anew = False

    def __init__(self, folder):
        super().__init__()
        self.site, self.mirror, self.copies = folder / "site", folder / "mirror", folder / "copies"

    @cached_property
    def browser(self):
        browser = self.enter_context(_Page(self.site, self.mirror, self.copies))
        browser.evaluate(f"() => {{ {REUSE_DEVICES} {RESTORE_PAGE} }}")
        return browser

    @contextmanager
    def serving(self, folder):
        """For a module's own scripts. When it ends, all that they changed in the page is undone."""

        def evaluate(function, argument=None):
            _point(self.site, folder)
            return self.browser.evaluate(function, argument)

        evaluate("() => restorePage()")
        try:
            yield SimpleNamespace(evaluate=evaluate, call=self.browser.call, give_file=self.browser.give_file)
        finally:
            evaluate("() => restorePage()")

    @contextmanager
    def as_if_new(self):
        """The next command finds nothing stored, and a runtime that remembers nothing."""
        self.browser.evaluate("() => restorePage()")
        with patch.object(self, "_imports_anew", new=True):
            yield

    @contextmanager
    def __call__(self, site, mirror):
        _point(self.site, site)
        _point(self.mirror, mirror or site)
        if self._imports_anew or (site / RUNTIME).read_bytes() != bundled("webpack-lora.js").read_bytes():
            self.browser.harness = self._copy_harness(site)
        try:
            yield self.browser
        finally:
            self.browser.call("close", None)
            self.browser.harness = _HARNESS
            # The harness hides the page's storage, which the tests' own scripts use.
            self.browser.evaluate("() => restoreStorage()")

    def _copy_harness(self, site):
        """A page imports each address once, and a harness takes the runtime that lies beside it."""
        copy = self.copies / uuid4().hex
        shutil.copytree(site / "assets", copy / "site" / "assets", ignore=shutil.ignore_patterns("converter.*"))
        shutil.copy(bundled("harness.js"), copy)
        return f"/module/{copy.name}/harness.js"


def _point(link, folder):
    link.unlink(missing_ok=True)
    link.symlink_to(folder.resolve(), target_is_directory=True)
