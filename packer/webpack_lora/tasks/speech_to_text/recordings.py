"""The audio files that a user names: a site's examples, and the cases of `verify`."""

import hashlib
import re
from pathlib import Path, PurePosixPath

from ...adapters.source import AdapterSource
from ...support.errors import InputError
from ...support.failed_downloads import refuse_failed_download
from ...support.progress import log
from ..card_files import card_file, widgets_of
from ..task import ExampleFile, SiteParts

EXAMPLES_FOLDER = "assets/examples/"
_LARGEST_BYTES = 20 * 2**20
# How WAV, FLAC, Ogg, WebM, MP3 or AAC, and M4A begin.
_AUDIO_START = re.compile(rb"(RIFF|RF64)....WAVE|fLaC|OggS|\x1a\x45\xdf\xa3|ID3|\xff[\xe0-\xff]|....ftyp", re.DOTALL)


def require_file(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a recording." if path.is_dir() else f"{path} does not exist.")
    refuse_failed_download(path, str(path))
    return path


def read_recording(path: Path) -> bytes:
    if require_file(path).stat().st_size > _LARGEST_BYTES:
        raise InputError(
            f"{path} is over the {_LARGEST_BYTES >> 20} MiB that an example or a case may be.\nShorten it."
        )
    if not _AUDIO_START.match(contents := path.read_bytes()):
        what = "not audio that a page can read" if contents else "empty"
        raise InputError(f"{path} is {what}.\nGive a WAV, MP3, FLAC, Ogg, M4A or WebM file.")
    return contents


def example_files(parts: SiteParts) -> list[ExampleFile]:
    """The user's, or else those that the adapters' model cards list in their widgets."""
    if "example_audio" in parts.options:
        return [_example(Path(path), Path(path).stem) for path in parts.options["example_audio"]]
    return [example for adapter in parts.adapters for example in _examples_of_card(adapter)]


def _example(path: Path, title: str, suffix: str = "") -> ExampleFile:
    contents = read_recording(path)
    name = hashlib.sha256(contents).hexdigest()[:12] + re.sub(r"[^.a-z0-9]", "", (suffix or path.suffix).lower())
    return ExampleFile(title, EXAMPLES_FOLDER + name, contents, path)


def _examples_of_card(adapter: AdapterSource) -> list[ExampleFile]:
    examples = []
    for widget in widgets_of(adapter):
        if not isinstance(widget.get("src"), str):
            continue
        name = PurePosixPath(widget["src"])
        try:
            path = card_file(adapter, widget["src"])
            examples.append(_example(path, str(widget.get("example_title") or name.stem), name.suffix))
        except InputError as error:
            log.warning("An example of the model card is left out: %s", str(error).splitlines()[0])
    return examples
