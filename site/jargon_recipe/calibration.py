"""Makes the recordings that `--calibrate` uses for a speech model. Three voices read the other tasks' prompts."""

import random

import numpy as np
from voices import HELD_OUT_VOICE, RATE, TRAINING_VOICES, in_a_room, save, say
from webpack_lora.tasks.chat.calibration import read_chats
from webpack_lora.tasks.speech_to_text.calibration import BUILT_IN
from webpack_lora.tasks.text_to_image.calibration import read_prompts

# Most windows of a long recording are full, and most short recordings are very short.
SECONDS = (24, 24, 24, 4) * 5
VOICES = (*TRAINING_VOICES, HELD_OUT_VOICE)

if __name__ == "__main__":
    chance = random.Random(0)
    texts = [chat["messages"][0]["content"] for chat in read_chats(None)] + read_prompts(None)
    texts = [text for text in chance.sample(texts, len(texts)) if text.isascii()]
    BUILT_IN.mkdir(exist_ok=True)
    for number, seconds in enumerate(SECONDS):
        voice, pitch, samples = VOICES[number % len(VOICES)], chance.uniform(0.85, 1.15), np.zeros(0, np.float32)
        while len(samples) < seconds * RATE and texts:
            samples = np.concatenate([samples, say(texts.pop(), voice, pitch, 0.9), np.zeros(RATE // 4, np.float32)])
        save(in_a_room(samples[: 30 * RATE], chance), BUILT_IN / f"{number:02}.ogg", "libopus", 10_000)
