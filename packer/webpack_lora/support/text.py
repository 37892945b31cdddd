"""Text from files and arguments, which may be in another encoding than UTF-8."""

import re

from .errors import InputError
from .failed_downloads import refuse_failed_download
from .files import Files


def is_unicode(text: str) -> bool:
    """Python keeps an argument's undecodable bytes as lone surrogates, which no page or tokenizer takes."""
    return re.search("[\ud800-\udfff]", text) is None


def read_text(files: Files, name: str) -> str:
    path = files.path(name)
    if path.stat().st_size:
        refuse_failed_download(path, files.label(name))
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{files.label(name)} is not UTF-8.\nSave it as UTF-8.") from error
