"""Picture models: what the demo learns from its sample set, and how long a step takes."""

import base64
import statistics
from pathlib import Path

from PIL import Image
from webpack_lora import build
from webpack_lora.support.bundled import bundled

from ..configs import MODELS, described, shorten
from ..drivers import WEB, compile_module, driving
from .browser import scripts_on

SHEET = Path(__file__).parents[2] / "docs" / "taught.png"
UNSEEN = ("green", "red", "purple", "white")
# The Train panel's settings, with all eight pictures trained on.
SETTINGS = {"steps": 800, "learningRate": 0.003, "rank": 16, "targets": "all-linear"}
SIDE = 64

_TEACH = """
const paint = async () => {
  const pictures = [];
  for (const [seed, prompt] of given.prompts.entries()) {
    pictures.push(base64((await model.generate({ prompt, seed })).data));
  }
  return pictures;
};
const [before, start] = [await paint(), performance.now()];
const { losses } = await model.train({ ...given.options, examples: files, keep: false });
return { before, losses, seconds: (performance.now() - start) / 1000, after: await paint() };
"""
_TIME = """
const [ends, steps] = [[], []];
await model.generate({ prompt: "a bear", steps: 22, onStep: () => ends.push(performance.now() / 1000) });
const onStep = (_step, _steps, { seconds }) => steps.push(seconds);
await model.train({ ...given.options, examples: files, keep: false, onStep });
return { steps, forwards: ends.slice(1).map((end, i) => end - ends[i]) };
"""


def _site(scratch: Path) -> Path:
    return build(config=bundled("demo/webpack-lora.toml"), converter=False, out=scratch / "demo").out


def demo(scratch: Path) -> None:
    files = sorted(bundled("demo/bear").iterdir())
    with scripts_on(_site(scratch), *files) as script:
        found = script(_TEACH, options=SETTINGS, prompts=[f"a bear on a {colour} background" for colour in UNSEEN * 2])
    first, last = (sum(losses) / len(losses) for losses in (found["losses"][:50], found["losses"][-50:]))
    print(f"It took {found['seconds']:.0f} s. Over 50 steps the loss was {first:.2f} at first, and {last:.2f} at last.")
    rows: list[list[Image.Image]] = [[Image.open(file) for file in files if file.suffix == ".png"]]
    rows += [
        [Image.frombytes("RGBA", (SIDE, SIDE), base64.b64decode(each)) for each in found[key]]
        for key in ("before", "after")
    ]
    sheet = Image.new("RGB", (SIDE * len(rows[0]), SIDE * len(rows)))
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            sheet.paste(picture, (x * SIDE, y * SIDE))
    sheet.save(SHEET, optimize=True)


def demo_speed(scratch: Path) -> None:
    with scripts_on(_site(scratch), *bundled("demo/bear").iterdir()) as script:
        for budget in (2**30, 24 * 2**20):
            found = script(_TIME, options=SETTINGS | {"steps": 21}, budget=budget)
            step, forward = (statistics.median(found[key][1:]) for key in ("steps", "forwards"))
            ratio = f"{step / forward:.2f} times a denoising step"
            print(f"Within {budget / 2**20:.0f} MiB a step takes {step:.3f} s, {ratio}.")


def klein_speed(scratch: Path) -> None:
    """One block of each kind. The weights take over half of the budget, so both are computed again."""
    model = described(MODELS["klein-4B"])
    model["settings"] |= {"prompt_length": 48}
    shorten(model)
    with driving("chromium", compile_module(WEB / "bench" / "training-step.ts")) as call:
        found = call("timeSteps", {"described": model, "side": 64, "budget": 2**31})
    step, forward = (statistics.median(found[key]) for key in ("steps", "forwards"))
    print(f"At klein-4B's width a step takes {step:.1f} s, {step / forward:.2f} times a denoising step.")
