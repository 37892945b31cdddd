"""The options of `train` that the runtime takes. It checks them, and has their defaults."""

from typing import Annotated, TypedDict

from ..support.options import INTEGER, NUMBER, SWITCH, TEXT, Option
from ..tasks.registry import TaskTrainOptions


class _CommonOptions(TypedDict, total=False):
    rank: Annotated[int, Option(INTEGER, "Default: 8.", "N")]
    alpha: Annotated[float, Option(NUMBER, "Default: the rank.", "A")]
    targets: Annotated[str, Option(TEXT, "Layers, such as q_proj,v_proj, or all-linear.", "NAMES")]
    steps: Annotated[int, Option(INTEGER, "Default: 3 epochs for chat, and 500 steps for pictures.", "N")]
    epochs: Annotated[float, Option(NUMBER, "In place of --steps.", "N")]
    batch_size: Annotated[int, Option(INTEGER, "Default: 8 for chat, and 1 for pictures.", "N")]
    learning_rate: Annotated[float, Option(NUMBER, "Default: 0.001 for chat, and 0.0001 for pictures.", "X")]
    schedule: Annotated[str, Option(TEXT, "cosine, the default, linear or constant.", "NAME")]
    warmup: Annotated[int, Option(INTEGER, "Steps over which the learning rate rises from 0.", "N")]
    shuffle: Annotated[bool, Option(SWITCH, "Take the examples in their order.", default=True)]
    seed: Annotated[int, Option(INTEGER, "For the starting factors, the order and any noise.", "N")]
    held_out: Annotated[int, Option(INTEGER, "Examples to set aside and only measure.", "N")]


class TrainOptions(_CommonOptions, TaskTrainOptions):
    """Those of every task, and then each task's own."""
