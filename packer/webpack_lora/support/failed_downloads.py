"""Recognises what a failed download leaves in place of a file."""

from pathlib import Path

from .errors import InputError


def refuse_failed_download(path: Path, label: str) -> None:
    with path.open("rb") as file:
        start = file.read(256)
    if not start:
        raise InputError(f"{label} is empty.\nDownload or save it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(
            f"{label} is a Git LFS pointer ({path.stat().st_size} bytes), not the file itself.\n"
            f"Run `git lfs pull` in {path.parent}, then try again."
        )
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html", b"<?xml")):
        raise InputError(
            f"{label} is a web page (HTML), not the file itself.\n"
            "Download it again from the direct link, after logging in if the site asks for that."
        )
