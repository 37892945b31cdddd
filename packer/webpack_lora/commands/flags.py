"""The flags that several commands share, and those that come from a declaration of options."""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

from ..bases.options import BaseOptions
from ..support.errors import InputError
from ..support.options import ON_OR_OFF, SWITCH, SWITCH_OR_PATH, Option, arguments_of, with_keywords

SOURCE_HELP = "a folder, a file, a zip or owner/repo[@revision][:file] on Hugging Face"
SiteArgument = Annotated[Path, typer.Argument(metavar="[SITE]", help="A built site.")]
MemoryOption = Annotated[str | None, typer.Option(metavar="SIZE", help="Stream the weights that do not fit in this.")]
PortOption = Annotated[int | None, typer.Option(metavar="N", min=0, max=65535, help="Default: 8000, or any free one.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

Command = Callable[..., None]


def with_flags(options: type) -> Callable[[Command], Command]:
    """Gives a command a flag for each of these options. Its **options receive those that the user gave."""
    arguments = arguments_of(options)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**values: Any) -> None:
            for name, option in arguments.items():
                value = values.pop(name)
                if value is not None and (value or option.kind is not SWITCH):
                    values[name] = not option.default if option.kind is SWITCH else value
            command(**values)

        signature = with_keywords(command, (_parameter(name, option) for name, option in arguments.items()))
        with_options.__signature__ = signature  # type: ignore[attr-defined]
        with_options.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
        return with_options

    return decorate


def _parameter(name: str, option: Option) -> tuple[str, object, object]:
    opposite = f"/--no-{option.flag.removeprefix('--')}" if option.kind is ON_OR_OFF else ""
    flag = typer.Option(option.flag + opposite, metavar=option.metavar, help=option.help)
    if option.kind is SWITCH:
        return name, False, Annotated[bool, flag]
    return name, option.default or None, Annotated[option.kind.flag_type | None, flag]


def with_omitted_values(arguments: Sequence[str]) -> list[str]:
    """Typer has no flags whose value may be left out, so such a flag is given an empty one."""
    optional = [option.flag for option in arguments_of(BaseOptions).values() if option.kind is SWITCH_OR_PATH]
    return [
        f"{each}=" if each in optional and following.startswith("-") else each
        for each, following in pairwise([*arguments, "-"])
    ]


def parse_strength(text: str) -> tuple[str, float | list[float]]:
    name, colon, written = text.partition(":")
    try:
        strengths = [float(part) for part in written.split(",")] if colon else [1.0]
        if all(map(math.isfinite, strengths)):
            return name, strengths if len(strengths) > 1 else strengths[0]
    except ValueError:
        pass
    raise InputError(f"--adapter takes NAME or NAME:STRENGTH, such as watercolour:0.7, not {text!r}.")
