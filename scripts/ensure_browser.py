"""Installs a browser for `make`, unless one is there already."""

import os
import platform
import subprocess
import sys

from playwright.sync_api import sync_playwright
from webpack_lora import InputError
from webpack_lora.browser.find import SETTING, find_browser


def install() -> None:
    root = hasattr(os, "geteuid") and os.geteuid() == 0
    # Debian's own build comes with its libraries. On Ubuntu that package is a snap, which containers cannot run.
    if sys.platform == "linux" and root and platform.freedesktop_os_release()["ID"] == "debian":
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        # The tests of pages are quicker in the headless shell.
        packages = ["chromium", "chromium-headless-shell"]
        subprocess.run(["apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages], check=True)
    else:
        libraries = ["--with-deps"] if sys.platform == "linux" else []
        subprocess.run(
            [sys.executable, "-m", "playwright", "install", *libraries, "--no-shell", "chromium"], check=True
        )


if __name__ == "__main__":
    with sync_playwright() as playwright:
        own = playwright.chromium.executable_path
    try:
        find_browser(own)
    except InputError as error:
        if os.environ.get(SETTING):
            sys.exit(str(error))
        install()
