"""Finds Chrome, Chromium or Edge."""

import os
import shutil
from pathlib import Path

from ..support.errors import InputError

SETTING = "WEBPACK_LORA_BROWSER"
_COMMANDS = ("google-chrome-stable", "google-chrome", "chromium", "chromium-browser", "microsoft-edge", "msedge")
_MAC_APPS = ("Google Chrome", "Chromium", "Microsoft Edge")
_WINDOWS_PROGRAMS = (
    "Google/Chrome/Application/chrome.exe",
    "Chromium/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
)


def find_browser(playwrights_own: str) -> Path:
    if chosen := os.environ.get(SETTING):
        if found := shutil.which(chosen):
            return Path(found)
        raise InputError(f"No browser was found: {SETTING} is {chosen}, which is not a program.")
    windows_roots = filter(None, map(os.environ.get, ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA")))
    candidates = [
        *(Path(found) for command in _COMMANDS if (found := shutil.which(command))),
        *(
            root / f"Applications/{app}.app/Contents/MacOS/{app}"
            for app in _MAC_APPS
            for root in (Path("/"), Path.home())
        ),
        *(Path(root) / program for root in windows_roots for program in _WINDOWS_PROGRAMS),
        Path(playwrights_own),
    ]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(
        "No browser was found.\n"
        f"Install Chrome, Chromium or Edge, or run `python -m playwright install chromium`, or set {SETTING}."
    )
