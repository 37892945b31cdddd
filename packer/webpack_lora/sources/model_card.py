"""What a source says about itself: its model card and its licence."""

import re
from dataclasses import dataclass, field
from typing import Any

from ..support.files import Files
from ..support.progress import log

_LICENCE_FILE = re.compile(r"(licen[cs]e|notice|copying|use_policy)([-_.][\w.-]*)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Card:
    header: dict[str, Any] = field(default_factory=dict)
    licence_files: dict[str, bytes] = field(default_factory=dict)
    body: str = ""

    @property
    def license(self) -> str | None:
        """Where the Hub has no identifier for a licence, a card says "other" and gives its name apart."""
        return self.text("license_name") or self.text("license")

    def text(self, key: str) -> str | None:
        """A field of the card's header, or the first where it is a list."""
        value = self.header.get(key)
        first = value[0] if isinstance(value, list) and value else value
        return first if isinstance(first, str) and first else None


def read_card(files: Files) -> Card:
    licences = {name: files.path(name).read_bytes() for name in files.names() if _LICENCE_FILE.fullmatch(name)}
    text = files.path("README.md").read_text("utf-8-sig", errors="replace") if "README.md" in files.names() else ""
    match = re.match(r"\s*---\n(.*?)\n---", text, re.DOTALL)
    if not match:
        return Card({}, licences, text)
    # Imported here because Pyodide takes a while to compile it.
    import yaml

    try:
        header = yaml.safe_load(match[1])
    except yaml.YAMLError:
        log.warning("The header of %s is not valid YAML, and is left unread.", files.label("README.md"))
        header = None
    return Card(header if isinstance(header, dict) else {}, licences, text[match.end() :])
