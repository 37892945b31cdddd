"""How long a page takes to show a long reply or transcript that comes at 500 words a second. It needs no GPU."""

import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from webpack_lora import build

from .drivers import WEB
from .page import RUNS, new_visitor

VOCABULARY = ("a", "the", "adapter", "of", "weights", "runs", "in", "browser", "every", "picture", "and", "small")


def prose(words: int, paragraph: int | None = None) -> str:
    chosen = random.Random(0).choices(VOCABULARY, k=words)
    return "".join(word + ("\n\n" if paragraph and (i + 1) % paragraph == 0 else " ") for i, word in enumerate(chosen))


def seconds_to_show(site: Path, text: str) -> float:
    (site / "text.txt").write_text(text, "utf-8")
    with new_visitor(site) as (page, address):
        page.goto(f"{address}#prompt=Hello", wait_until="networkidle")
        page.locator("#start").click()
        start = time.perf_counter()
        page.wait_for_function("() => document.querySelector('#status').textContent === 'Done'")
        return time.perf_counter() - start


def main() -> None:
    texts = {
        "pirate": {
            "A reply of 4,000 words, in paragraphs of 50": prose(4000, 50),
            "The same as one block of code": f"```\n{prose(4000, 8)}\n```",
        },
        "jargon": {"A transcript of 10,000 words, or about an hour": prose(10_000)},
    }
    print("| Text | Seconds |")
    with tempfile.TemporaryDirectory() as scratch:
        for adapter, labelled in texts.items():
            site = build(WEB.parent / "site" / adapter, converter=False, out=Path(scratch, adapter)).out
            shutil.copy(WEB / "bench" / "steady-worker.js", site / "assets" / "webpack-lora-worker.js")
            for label, text in labelled.items():
                seconds = statistics.median(seconds_to_show(site, text) for _ in range(RUNS))
                print(f"| {label} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
