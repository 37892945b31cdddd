"""Draws the demo's training sample: eight captioned pictures of a subject that the model has never seen."""

from pathlib import Path

from pictures import BACKGROUNDS, POSES, SIDE, drawn
from PIL import Image

SUBJECT, ICON = "bear", "teddy-bear"
SEEN = ("blue", "yellow", "pink", "black")
FOLDER = Path(__file__).parent.parent / "demo" / SUBJECT


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for background in SEEN:
        for number, pose in enumerate((POSES[0], POSES[2]), 1):
            behind = Image.new("RGBA", (SIDE, SIDE), BACKGROUNDS[background])
            picture = Image.alpha_composite(behind, drawn(ICON, *pose)).convert("RGB")
            picture.save(FOLDER / f"{background}-{number}.png", optimize=True)
            (FOLDER / f"{background}-{number}.txt").write_text(f"a {SUBJECT} on a {background} background\n", "utf-8")


if __name__ == "__main__":
    main()
