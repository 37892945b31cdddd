"""The list of the files that we wrote in a folder, which are the only ones that we may replace or remove."""

from pathlib import Path

from ..support.config import Config, json_bytes
from ..support.errors import InputError, a_few
from ..support.files import LocalFiles
from .manifest import file_sha256, relative_name

STATE = ".webpack-lora"
LEDGER = "files.json"
TRAINED_LEDGER = "trained.json"
"""`train` has its own, so that no other command takes a trained adapter for output that it may replace."""

Ledger = dict[str, list[str]]
"""The hashes that each of our files may have: several while it is being replaced."""


def read_ledger(out: Path, ledger_name: str) -> Ledger:
    files = Config.read_if_there(LocalFiles(out / STATE), ledger_name).sections("files")
    return {_listed_name(file): file.text("sha256").split() for file in files}


def _listed_name(file: Config) -> str:
    return ".nojekyll" if file.text("name") == ".nojekyll" else relative_name(file, "name")


def write_ledger(out: Path, ledger_name: str, ledger: Ledger) -> None:
    partial = out / STATE / f"{ledger_name}.partial"
    partial.write_bytes(json_bytes({"files": [{"name": n, "sha256": " ".join(h)} for n, h in sorted(ledger.items())]}))
    partial.replace(out / STATE / ledger_name)


def is_ours(out: Path, name: str, ledger: Ledger) -> bool:
    """Whether nothing of anyone else's would be lost by writing there."""
    path = out / name
    if any((out / parent).is_file() for parent in Path(name).parents) or path.is_symlink():
        return False
    return not path.exists() or (path.is_file() and name in ledger and file_sha256(path) in ledger[name])


def refuse_foreign(out: Path, names: list[str]) -> None:
    if names:
        raise InputError(
            f"{out} has files in the way that this command did not write, or that were changed since: {a_few(names)}.\n"
            "Move them, or choose another folder."
        )
