"""`webpack-lora train`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Option

from ..formats.remote import is_url
from ..formats.site import DEFAULT_SITE, Site
from ..support.terminal import progress_bars
from ..training.options import TrainOptions
from .flags import JsonOption, MemoryOption, SiteArgument, parse_strength, with_flags


@with_flags(TrainOptions)
def train(
    data: Annotated[Path, Option(metavar="PATH", help="JSON Lines, JSON or CSV, or a folder of captioned pictures.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the PEFT folder goes.")],
    site: SiteArgument = Path(DEFAULT_SITE),
    settings: Annotated[Path | None, Option(metavar="FILE", help="MobileTransformers' training_config.json.")] = None,
    earlier: Annotated[str | None, Option("--from", metavar="ADAPTER", help="Go on from this adapter.")] = None,
    adapter: Annotated[
        list[str] | None, Option(metavar="NAME[:STRENGTH]", help="Keep one of the site's on, frozen. Repeat for more.")
    ] = None,
    as_json: JsonOption = False,
    gpu_memory: MemoryOption = None,
    **options: Unpack[TrainOptions],
) -> None:
    """Train a LoRA on a site's base, in a headless browser."""
    from ..training.train import Request, train

    opened = Site(site)
    request = Request(data, out, options, dict(map(parse_strength, adapter or ())), settings, earlier, gpu_memory)
    with progress_bars() as progress:
        result = train(opened, request, progress)
    if as_json:
        print(json.dumps(result))
    else:
        losses, folder = result["losses"], opened.base.folder
        packed = ["--base-url", folder] if is_url(folder) else ["--base", str(opened.root / folder)]
        base = [] if result["base"] else packed
        print(f"Trained {result['parameters']:,} parameters. The loss went from {losses[0]:.4f} to {losses[-1]:.4f}.")
        for held_out in result["held_out_losses"][-1:]:
            print(f"On the held-out examples it is {held_out['loss']:.4f}.")
        system = [f"--system={prompt}"] if (prompt := opened.settings.text("system", "")) else []
        print(f"Wrote {result['out']}. Next: `{shlex.join(['webpack-lora', 'build', result['out'], *base, *system])}`.")
        if request.frozen:
            print(f"It was trained on top of {', '.join(request.frozen)}. Build them together, and turn them all on.")
    if result["problem"]:
        print(f"error: {result['problem']}", file=sys.stderr)
        raise typer.Exit(1)
