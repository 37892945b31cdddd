"""The tasks, and all of their options."""

from ..formats.site import Site
from ..support.errors import InputError
from .chat.options import ChatInputs, ChatOptions, ChatTrainOptions
from .chat.task import Chat
from .speech_to_text.options import SpeechInputs, SpeechLimits, SpeechOptions
from .speech_to_text.task import SpeechToText
from .task import Task
from .text_to_image.options import ImageInputs, ImageLimits, ImageOptions, ImageTrainOptions
from .text_to_image.task import TextToImage

TASKS: list[Task] = [
    Chat(),
    TextToImage(),
    SpeechToText(),
]


class TaskOptions(ChatOptions, ImageOptions, SpeechOptions):
    """For `build`."""


class TaskInputs(ChatInputs, ImageInputs, SpeechInputs):
    """For `run`."""


class TaskTrainOptions(ChatTrainOptions, ImageTrainOptions):
    """For `train`."""


class LossLimits(SpeechLimits, ImageLimits):
    """For `verify`."""


def task_named(name: str, label: str) -> Task:
    for task in TASKS:
        if task.name == name:
            return task
    raise InputError(f"{label} is for the task {name!r}, which this release lacks.\nUpgrade webpack-lora.")


def task_of(site: Site) -> Task:
    return task_named(site.pipeline, site.config.label)
