"""The command line: arguments and printing only. Jobs are imported when they run, so that --help is quick."""

import json
import math
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ..support.errors import InputError, explained_os_errors
from ..support.progress import ignore_progress
from ..support.terminal import progress_bars, show_notes
from ..support.units import parse_picture_size, show_bytes

if TYPE_CHECKING:
    from ..adapters.source import PackedAdapter

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_SOURCE = "a folder, a file, a zip or owner/repo[@revision][:file] on Hugging Face"
SiteArgument = Annotated[Path, Argument(metavar="[SITE]", help="A built site.")]
BaseOption = Annotated[str | None, Option(metavar="MODEL", help="The base model: a folder or owner/repo.")]
RankOption = Annotated[int | None, Option(metavar="N", help="Cut any layer above this rank down to it.")]
ErrorOption = Annotated[
    float | None, Option(metavar="X", help="Give each layer the least rank within this error: 0.05 is 5%.")
]
SkipOption = Annotated[
    list[str] | None, Option(metavar="PATTERN", help="Drop tensors whose names contain this. * is a wildcard.")
]
NameOption = Annotated[str | None, Option(help="The adapter's name. Default: its folder's or file's.")]
AlphaOption = Annotated[float | None, Option(metavar="A", help="LoRA's alpha, in place of the adapter's own.")]
ShardOption = Annotated[str | None, Option(metavar="SIZE", help="The largest weights file. Default: 96MiB.")]
LayersOption = Annotated[str | None, Option(metavar="9,18,27", help="The layers of klein's text encoder to tap.")]
SizeOption = Annotated[str | None, Option(metavar="WxH", help="The picture's size.")]
QuantOption = Annotated[str | None, Option(metavar="int8|int4", help="The base's matrices. Default: int8.")]
MemoryOption = Annotated[str | None, Option(metavar="SIZE", help="Stream the weights that do not fit in this.")]
PortOption = Annotated[int | None, Option(metavar="N", min=0, max=65535, help="Default: 8000, or any free one.")]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"webpack-lora {version('webpack-lora')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Pack a LoRA into a static site that runs it on the visitor's GPU."""


@app.command()
def build(
    adapters: Annotated[list[str] | None, Argument(metavar="ADAPTER...", help=f"Each {_SOURCE}.")] = None,
    base: BaseOption = None,
    rank: RankOption = None,
    max_error: ErrorOption = None,
    skip: SkipOption = None,
    name: NameOption = None,
    steps: Annotated[int | None, Option(metavar="N", help="The steps that the adapter was made for.")] = None,
    alpha: AlphaOption = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where the site goes.")] = Path("_site"),
    shard_size: ShardOption = None,
    quant: QuantOption = None,
    host: Annotated[
        str | None, Option(help="github-pages, cloudflare, netlify or huggingface: fit its limits.")
    ] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="Load a packed base from here, not the site.")] = None,
    system: Annotated[str | None, Option(metavar="TEXT", help="A language model's system prompt.")] = None,
    prompt_length: Annotated[int | None, Option(metavar="N", help="klein's prompt tokens. Default: 512.")] = None,
    text_layers: LayersOption = None,
    size: SizeOption = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's title.")] = None,
    description: Annotated[str | None, Option(metavar="TEXT", help="The text under the title.")] = None,
    license: Annotated[str | None, Option(metavar="TEXT", help="The licence that the page states.")] = None,
    trigger_words: Annotated[list[str] | None, Option(metavar="TEXT", help="The adapter's. Repeat for more.")] = None,
    example: Annotated[list[str] | None, Option(metavar="TEXT", help="An example prompt. Repeat for more.")] = None,
    template: Annotated[Path | None, Option(metavar="FILE", help="A Jinja template, in place of the page.")] = None,
    merge: Annotated[bool, Option("--merge", help="Also write a base with each adapter folded in.")] = False,
    no_page: Annotated[bool, Option("--no-page", help="Write the weights and the runtime only.")] = False,
    no_converter: Annotated[bool, Option("--no-converter", help="Take no adapters from visitors.")] = False,
    config: Annotated[Path | None, Option(metavar="FILE", help="A webpack-lora.toml.")] = None,
) -> None:
    """Pack adapters with their base, and write a site."""
    from ..site.build import build

    with progress_bars() as progress:
        result = build(
            adapters or (),
            base=base,
            rank=rank,
            max_error=max_error,
            skip=skip or (),
            merge=merge,
            quant=quant,
            name=name,
            steps=steps,
            alpha=alpha,
            out=out,
            shard_size=shard_size,
            host=host,
            base_url=base_url,
            system=system,
            prompt_length=prompt_length,
            text_layers=_numbers(text_layers),
            size=size,
            title=title,
            description=description,
            license=license,
            trigger_words=trigger_words or None,
            examples=example or None,
            template=template,
            page=not no_page,
            converter=not no_converter,
            config=config,
            progress=progress,
        )
    for adapter in result.adapters:
        _print_packed(adapter)
    print(f"Wrote {result.out} ({show_bytes(result.bytes)}). Next: `webpack-lora verify`, or `webpack-lora serve`.")


@app.command()
def pack(
    source: Annotated[str, Argument(metavar="SOURCE", help=f"An adapter or a base model: {_SOURCE}.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the weights go.")],
    rank: RankOption = None,
    max_error: ErrorOption = None,
    skip: SkipOption = None,
    name: NameOption = None,
    base: BaseOption = None,
    alpha: AlphaOption = None,
    shard_size: ShardOption = None,
    quant: QuantOption = None,
    text_layers: LayersOption = None,
) -> None:
    """Write one weights folder, and no site."""
    from ..packing.pack import pack

    with progress_bars() as progress:
        result = pack(
            source,
            out=out,
            rank=rank,
            max_error=max_error,
            skip=skip or (),
            name=name,
            base=base,
            alpha=alpha,
            quant=quant,
            shard_size=shard_size,
            text_layers=_numbers(text_layers),
            progress=progress,
        )
    if result.adapter:
        _print_packed(result.adapter)
    print(f"Wrote {result.out} ({show_bytes(result.bytes)}).")


@app.command()
def unpack(
    source: Annotated[str, Argument(metavar="DIR", help="A packed adapter.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the adapter goes.")],
    base: Annotated[str | None, Option(metavar="MODEL", help="For a DoRA: the base model.")] = None,
) -> None:
    """Write a packed adapter as a folder that PEFT or diffusers loads."""
    from ..packing.unpack import unpack

    result = unpack(source, out=out, base=base)
    print(f"Wrote {result.out}, for {result.library}.")


@app.command()
def inspect(
    path: Annotated[str, Argument(metavar="PATH", help="An adapter, a packed folder, a site or a description file.")],
    alpha: AlphaOption = None,
    skip: SkipOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show an adapter's dialect, base and scale, and its size and error at several ranks."""
    from ..inspection.inspect import inspect
    from ..inspection.text import lines

    with progress_bars() as progress:
        summary = inspect(path, alpha=alpha, skip=skip, progress=progress)
    print(json.dumps(asdict(summary), indent=2) if as_json else "\n".join(lines(summary)))


@app.command()
def serve(
    site: SiteArgument = Path("_site"),
    port: PortOption = None,
) -> None:
    """Serve a site to this machine."""
    from ..formats.site import Site
    from ..support.server import serve

    serve(Site(site).root, port, lambda address: print(f"Serving {site} at {address} until Ctrl-C.", flush=True))


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the site here. Default: a temporary folder.")] = None,
    port: PortOption = None,
) -> None:
    """Build and serve a small model that paints, with no download."""
    from ..site.build import build
    from ..support.bundled import bundled
    from ..support.server import serve

    with TemporaryDirectory() as scratch:
        site = build(config=bundled("demo/webpack-lora.toml"), out=out or scratch).out
        serve(site, port, lambda address: print(f"Serving the demo at {address} until Ctrl-C.", flush=True))


@app.command()
def run(
    prompt: Annotated[str, Option(metavar="TEXT", help="What to paint, or what to answer.")],
    site: SiteArgument = Path("_site"),
    adapter: Annotated[list[str] | None, Option(metavar="NAME[:STRENGTH]", help="Use it. Repeat to stack.")] = None,
    no_adapter: Annotated[bool, Option("--no-adapter", help="Run the base alone.")] = False,
    as_json: JsonOption = False,
    seed: Annotated[int | None, Option(metavar="N", help="The noise of this seed in diffusers. Default: 0.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Denoising steps.")] = None,
    size: SizeOption = None,
    guidance: Annotated[float | None, Option(metavar="G", help="For a model that is not distilled.")] = None,
    image: Annotated[list[Path] | None, Option(metavar="FILE", help="A picture to edit. Repeat for more.")] = None,
    gpu_memory: MemoryOption = None,
    out: Annotated[Path | None, Option(metavar="FILE.png", help="Default: a new picture.png.")] = None,
    max_new_tokens: Annotated[int | None, Option(metavar="N", help="The longest reply. Default: 256.")] = None,
    raw: Annotated[bool, Option("--raw", help="Continue the prompt, with no chat template.")] = False,
) -> None:
    """Paint a picture or get a reply, in a headless browser."""
    from ..browser.session import picture_path, running, save_picture
    from ..formats.site import Site
    from ..tasks.text_to_image.references import read_reference

    opened = Site(site)
    if adapter and no_adapter:
        raise InputError("--adapter and --no-adapter contradict each other.")
    stack = {} if no_adapter else dict(map(_strength, adapter)) if adapter else None
    for_pictures = {"--steps": steps, "--size": size, "--guidance": guidance, "--image": image or None, "--out": out}
    for_chat = {"--max-new-tokens": max_new_tokens, "--raw": raw or None}
    for flag, value in (for_pictures if opened.pipeline == "chat" else for_chat).items():
        if value is not None:
            raise InputError(f"{flag} does not apply to {site}, which is a {opened.pipeline} site.")

    if opened.pipeline == "chat":
        text = {"prompt": prompt} if raw else {"messages": [{"role": "user", "content": prompt}]}
        with running(opened, stack, ignore_progress, gpu_memory) as runner:
            show = (lambda piece: None) if as_json else (lambda piece: print(piece, end="", flush=True))
            reply = runner.reply({**text, "maxNewTokens": max_new_tokens}, show)
        print(json.dumps({**vars(reply), "device": str(runner.device)}) if as_json else "")
        return
    width, height = parse_picture_size(size) if size else (None, None)
    path = picture_path(out)
    images = [read_reference(file) for file in image or ()]
    with progress_bars() as progress, running(opened, stack, progress, gpu_memory) as runner:
        options = {"seed": seed, "steps": steps, "width": width, "height": height, "guidance": guidance}
        picture = runner.paint({"prompt": prompt, "images": images, **options})
    save_picture(picture, path)
    result = {"out": str(path), "width": picture.width, "height": picture.height, "device": str(runner.device)}
    print(json.dumps(result) if as_json else f"Wrote {path} ({picture.width} x {picture.height}).")


@app.command()
def verify(
    site: SiteArgument = Path("_site"),
    quick: Annotated[bool, Option("--quick", help="A tiny probe in little memory, from the site alone.")] = False,
    gpu_memory: MemoryOption = None,
    record: Annotated[bool, Option("--record", help="Store the oracle's results in --expected.")] = False,
    expected: Annotated[Path | None, Option(metavar="DIR", help="A record, which needs no PyTorch.")] = None,
    cases: Annotated[Path | None, Option(metavar="FILE", help="Prompts to check, as JSON.")] = None,
    min_psnr: Annotated[float | None, Option(metavar="DB", help="Fail below this against the originals.")] = None,
    max_kl: Annotated[float | None, Option(metavar="X", help="Fail above this against the originals.")] = None,
    base: BaseOption = None,
    adapter: Annotated[list[str] | None, Option(metavar="NAME=SOURCE", help="Where an adapter's source is.")] = None,
    as_json: JsonOption = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the checks as JUnit XML.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page of pictures and errors.")
    ] = None,
) -> None:
    """Prove a site's output against diffusers or transformers."""
    from ..check.verify import verify

    with progress_bars() as progress:
        found = verify(
            site,
            quick=quick,
            gpu_memory=gpu_memory,
            record=record,
            expected=expected,
            cases=cases,
            min_psnr=min_psnr,
            max_kl=max_kl,
            base=base,
            adapters=dict(map(_named_source, adapter or ())),
            junit=junit,
            report=report,
            progress=progress,
        )
    if as_json:
        print(json.dumps(found.to_json(), indent=2))
    else:
        for check in found.checks:
            print(f"{check.status.replace('failed', 'FAILED'):9}  {check.kind:6}  {check.subject}: {check.message}")
        statuses = [check.status for check in found.checks]
        print(", ".join(f"{statuses.count(status)} {status}" for status in ("passed", "failed", "unchecked")) + ".")
    raise typer.Exit(0 if found.passed else 1)


@app.command()
def bench(
    as_json: JsonOption = False,
    node: Annotated[bool, Option("--node", help="Run under Node, even where there is a browser.")] = False,
    rounds: Annotated[int, Option(metavar="N", min=1, max=1000, help="How often each kernel is timed.")] = 3,
) -> None:
    """Measure the GPU's peaks, and each kernel's share of them at klein's shapes."""
    from ..benchmark.measure import measure
    from ..benchmark.text import lines

    with progress_bars() as progress:
        speed = measure(node=node, rounds=rounds, progress=progress)
    print(json.dumps(asdict(speed), indent=2) if as_json else "\n".join(lines(speed, rounds)))


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Remove them. Built sites keep their files.")] = False) -> None:
    """List the packed bases that are kept for later builds. WEBPACK_LORA_CACHE says where."""
    from ..sources.cache import cache_folder, clear_cache, list_cache

    entries = clear_cache() if clear else list_cache()
    for entry in entries:
        print(f"{show_bytes(entry.bytes):>9}  {entry.label}")
    total = show_bytes(sum(entry.bytes for entry in entries))
    print(f"Removed {total} from {cache_folder()}." if clear else f"{total} in {cache_folder()}.")


@app.command()
def doctor() -> None:
    """Show whether this machine can build, run and verify."""
    from .doctor import examine

    findings = examine()
    for finding in findings:
        print(f"{finding.status:8} {finding.subject}: {finding.detail}")
    raise typer.Exit(2 if any(finding.status == "missing" for finding in findings) else 0)


def _print_packed(adapter: "PackedAdapter") -> None:
    blocks = f" in {adapter.blocks} blocks" if adapter.blocks > 1 else ""
    cut = f" ({adapter.cut_error:.2%} from the rank cut)" if adapter.cut_error else ""
    print(
        f"{adapter.name}: {adapter.layers} layers, rank {adapter.rank}{blocks}, error {adapter.error:.2%}{cut}. "
        f"The worst layer is {adapter.worst_layer}, at {adapter.worst_error:.2%}."
    )


def _numbers(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"--text-layers takes numbers with commas between them, not {text!r}.") from error


def _strength(text: str) -> tuple[str, float | list[float]]:
    name, colon, written = text.partition(":")
    try:
        strengths = [float(part) for part in written.split(",")] if colon else [1.0]
        if all(map(math.isfinite, strengths)):
            return name, strengths if len(strengths) > 1 else strengths[0]
    except ValueError:
        pass
    raise InputError(f"--adapter takes NAME or NAME:STRENGTH, such as watercolour:0.7, not {text!r}.")


def _named_source(text: str) -> tuple[str, str]:
    name, _, source = text.partition("=")
    if not source:
        raise InputError(f"--adapter takes NAME=SOURCE, not {text!r}.")
    return name, source


def main() -> None:
    show_notes()
    try:
        with explained_os_errors():
            app(prog_name="webpack-lora")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
