"""Typed access to a JSON or TOML file that a person may have edited."""

import json
import math
from collections.abc import Collection
from typing import Any, NoReturn, TypeVar

from .errors import InputError
from .failed_downloads import refuse_failed_download
from .files import Files
from .text import is_unicode

LARGEST_JSON = 256 * 2**20

T = TypeVar("T")


class Config:
    """Values are checked as they are read, and those written as strings are put right in `data`."""

    def __init__(self, data: Any, label: str) -> None:
        if not isinstance(data, dict):
            raise InputError(f"{label} should hold an object of settings, not {_shown(data)}.")
        self.data: dict[str, Any] = data
        self.label = label

    @classmethod
    def parse(cls, raw: bytes | str, label: str) -> "Config":
        try:
            return cls(json.loads(raw), label)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{label} is not valid JSON: {error}.") from error

    @classmethod
    def read(cls, files: Files, name: str) -> "Config":
        if name not in files.names():
            raise InputError(f"{files.label()} has no {name}.")
        path = files.path(name)
        refuse_failed_download(path, files.label(name))
        if path.stat().st_size > LARGEST_JSON:
            raise InputError(f"{files.label(name)} is larger than the {LARGEST_JSON >> 20} MiB that JSON may be.")
        return cls.parse(path.read_bytes(), files.label(name))

    @classmethod
    def read_if_there(cls, files: Files, name: str) -> "Config":
        return cls.read(files, name) if name in files.names() else cls({}, files.label(name))

    def has(self, key: str) -> bool:
        return self.data.get(key) is not None

    def number(self, key: str, default: float | None = None) -> float:
        return self._keep(key, self._number(key, self._value(key, default)))

    def positive(self, key: str, default: float | None = None) -> float:
        value = self.number(key, default)
        return value if value > 0 else self.wrong(key, "above zero")

    def integer(self, key: str, default: int | None = None, *, least: int = 1, most: int = 2**31) -> int:
        return self._keep(key, self._integer(key, self._value(key, default), least, most))

    def integers(self, key: str, default: list[int] | None = None, *, least: int = 1) -> list[int]:
        """A list, or one number standing for a list of one."""
        value = self._value(key, default)
        if isinstance(value, list):
            return self._keep(key, [self._integer(key, item, least, 2**31) for item in value])
        return [self.integer(key, least=least)]

    def flag(self, key: str, default: bool = False) -> bool:
        value = {"true": True, "1": True, "false": False, "0": False}.get(str(self._value(key, default)).lower())
        return self.wrong(key, "true or false") if value is None else self._keep(key, value)

    def text(self, key: str, default: str | None = None) -> str:
        value = self._value(key, default)
        if not isinstance(value, str):
            self.wrong(key, "a string")
        return value if is_unicode(value) else self.wrong(key, "text with no lone surrogate")

    def texts(self, key: str) -> list[str]:
        """A list, or one string standing for a list of one."""
        value = self._value(key, [])
        items = value if isinstance(value, list) else [value]
        return items if all(isinstance(item, str) for item in items) else self.wrong(key, "a list of strings")

    def section(self, key: str) -> "Config":
        return Config(self._value(key, {}), f"{self.label}: {key}")

    def sections(self, key: str) -> list["Config"]:
        items = self._value(key, [])
        if not isinstance(items, list):
            self.wrong(key, "a list")
        return [Config(item, f"{self.label}: {key}[{i}]") for i, item in enumerate(items)]

    def require_unset(self, key: str) -> None:
        """Refuses an option that is not implemented at all."""
        self.require_one_of(key)

    def require_one_of(self, key: str, *implemented: object) -> None:
        """Refuses an option that is set to anything else. It may be left out."""
        if self.has(key) and isinstance(self.data[key], str) and any(type(value) is bool for value in implemented):
            self.flag(key)
        if self.has(key) and self.data[key] not in implemented:
            self.unsupported(key)

    def refuse_unknown_keys(self, known: Collection[str]) -> None:
        for key in self.data.keys() - set(known):
            raise InputError(f"{self.label} has an unknown setting, {key!r}. The settings are: {', '.join(known)}.")

    def unsupported(self, key: str) -> NoReturn:
        raise InputError(f"{self.label} sets {key} to {_shown(self.data.get(key))}, which is not implemented.")

    def wrong(self, key: str, wanted: str) -> NoReturn:
        raise InputError(f"{self.label}: {key} should be {wanted}, not {_shown(self.data.get(key))}.")

    def _value(self, key: str, default: object) -> Any:
        value = self.data[key] if self.has(key) else default
        if value is None:
            raise InputError(f"{self.label} has no {key}.")
        return value

    def _keep(self, key: str, value: T) -> T:
        if self.has(key):
            self.data[key] = value
        return value

    def _number(self, key: str, value: object) -> float:
        try:
            number = float(value) if isinstance(value, str) else value
            if isinstance(number, int | float) and not isinstance(number, bool) and math.isfinite(number):
                return number
        except (ValueError, OverflowError):
            pass
        return self.wrong(key, "a number")

    def _integer(self, key: str, value: object, least: int, most: int) -> int:
        number = self._number(key, value)
        if number != int(number) or number < least:
            self.wrong(key, f"a whole number, at least {least}")
        return int(number) if number <= most else self.wrong(key, f"at most {most}")


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else text[:77] + "..."


def json_bytes(data: object, *, indent: int | None = 2) -> bytes:
    """A path whose bytes are not UTF-8 holds lone surrogates, which become JSON's own escapes."""
    return (json.dumps(data, indent=indent, ensure_ascii=False, allow_nan=False) + "\n").encode(
        errors="backslashreplace"
    )
