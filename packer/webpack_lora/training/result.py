"""Writes a trained adapter, which nothing could build again, so that neither it nor an earlier one is lost."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ..adapters.locate import PEFT_CONFIG, PEFT_WEIGHTS
from ..formats.ledger import TRAINED_LEDGER
from ..formats.manifest import MANIFEST, TOKENIZER_DEFINITION, TOKENIZER_SETTINGS
from ..formats.output import check_output, staged_output
from ..formats.site import SITE_FILE, Site
from ..sources.origins import noted_origins
from ..support.config import json_bytes
from ..support.errors import InputError, explained_os_errors


def peft_folder(site: Site, trained: Mapping[str, bytes]) -> dict[str, bytes]:
    """The runtime's files, with all else that `build` needs to run the adapter as it was trained."""
    config = json.loads(trained[PEFT_CONFIG])
    config |= _base_of(site, config["base_model_name_or_path"])
    return {PEFT_CONFIG: json_bytes(config), PEFT_WEIGHTS: trained[PEFT_WEIGHTS], **brought_tokenizer(site)}


def brought_tokenizer(site: Site) -> dict[str, bytes]:
    """One that an adapter gave the whole site. One with added tokens comes with the adapter that has their rows."""
    if site.config.text("tokenizer") == site.base.folder or site.tokenizer_adapters:
        return {}
    paths = (site.tokenizer.parent / name for name in (TOKENIZER_DEFINITION, TOKENIZER_SETTINGS))
    return {path.name: path.read_bytes() for path in paths}


def _base_of(site: Site, repo: str | None) -> dict[str, str | None]:
    """A site knows only a name on Hugging Face. The build's note may have its path, or its commit and subfolder."""
    address = noted_origins(site.id, site.root).base
    if not (repo and address and address.startswith(f"{repo}@")):
        return {"base_model_name_or_path": repo or address}
    commit, _, subfolder = address.removeprefix(f"{repo}@").partition(":")
    return {"base_model_name_or_path": address} if subfolder else {"revision": commit}


@dataclass(frozen=True)
class Destination:
    out: Path
    sources: Sequence[Path]

    def check(self, site: Site) -> None:
        if any((self.out / name).exists() for name in (SITE_FILE, MANIFEST)):
            raise InputError(f"{self.out} holds a site or packed weights.\nChoose another --out.")
        expected = [PEFT_CONFIG, PEFT_WEIGHTS, *brought_tokenizer(site)]
        check_output(self.out, expected=expected, sources=self.sources, ledger_name=TRAINED_LEDGER)

    def write(self, files: Mapping[str, bytes], step: int, *, finished: bool) -> Path:
        """Returns the folder. A run that ended early goes beside an earlier adapter, and not in its place."""
        if not finished and (self.out / PEFT_WEIGHTS).exists():
            return self._write_beside(files, step)
        try:
            return self._write_to(self.out, files)
        except InputError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{cause}\nThe adapter is in {self._write_beside(files, step)} instead.") from error

    def _write_beside(self, files: Mapping[str, bytes], step: int) -> Path:
        out = self.out if self.out.name not in ("", "..") else self.out.resolve()
        folders = (Path(f"{out}-step-{step}" + (f"-{number}" if number > 1 else "")) for number in count(1))
        return self._write_to(next(folder for folder in folders if not folder.exists()), files)

    def _write_to(self, folder: Path, files: Mapping[str, bytes]) -> Path:
        with (
            explained_os_errors(),
            staged_output(
                folder, expected=[*files], needs_bytes=0, sources=self.sources, ledger_name=TRAINED_LEDGER
            ) as staging,
        ):
            for name, data in files.items():
                (staging / name).write_bytes(data)
        return folder
