"""The entry point, which gathers the commands and turns an InputError into exit status 2."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from ..support.errors import InputError, explained_os_errors
from ..support.signals import stopping_as_on_ctrl_c
from ..support.terminal import show_notes
from .bench import bench
from .build import build
from .cache import cache
from .demo import demo
from .doctor import doctor
from .extract import extract
from .flags import with_omitted_values
from .inspect import inspect
from .models import models
from .pack import pack
from .run import run
from .serve import serve
from .train import train
from .unpack import unpack
from .verify import verify

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (build, pack, unpack, extract, inspect, models, serve, demo, run, train, verify, bench, cache, doctor):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"webpack-lora {version('webpack-lora')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Pack a LoRA into a static site that runs it on the visitor's GPU."""


def main() -> None:
    show_notes()
    try:
        with stopping_as_on_ctrl_c(), explained_os_errors():
            app(with_omitted_values(sys.argv[1:]), prog_name="webpack-lora")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
