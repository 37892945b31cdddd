"""The ways in which people might ask for a picture, and a tokenizer for them."""

import json
import random
import string
from collections.abc import Collection
from typing import Any

from pictures import BACKGROUNDS, STYLES, SUBJECTS
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import Qwen2Tokenizer

PROMPT_LENGTH = 16
TRIGGERS = {"sunburst": "sunburst", "sepia": "old photo"}
_OPENINGS = ("a {}",) * 5 + ("{}", "{}", "the {}", "a cute {}", "a little {}", "a picture of a {}", "a {} emoji")
_ENDINGS = (" on a {} background",) * 5 + (", {} background", " on {}", " with a {} background", " in front of {}")


def _unknown_word() -> str:
    return "".join(random.choices(string.ascii_lowercase, k=random.randint(2, 5)))


def prompt_for(subject: int, background: int, styles: Collection[str] = (), *, untidy: bool = True) -> str:
    """An untidy prompt may be empty, as guidance needs, or have words that the model must learn to pass over."""
    name = list(SUBJECTS)[subject]
    if untidy and random.random() < 0.03:
        return random.choice(("", f"a {_unknown_word()} on a {list(BACKGROUNDS)[background]} background"))
    if untidy and random.random() < 0.1:
        name = random.choice((f"{_unknown_word()} {name}", f"{name} {_unknown_word()}"))
    text = random.choice(_OPENINGS).format(name)
    if random.random() < 0.9:
        text += random.choice(_ENDINGS).format(list(BACKGROUNDS)[background])
    text += "".join(f", {TRIGGERS[style]}" for style in styles if random.random() < 0.5)
    for vowel in "aeio":
        text = f" {text}".replace(f" a {vowel}", f" an {vowel}").strip()
    return random.choices((text, text.capitalize(), f"{text.capitalize()}.", text.title()), (14, 3, 2, 1))[0]


def new_tokenizer() -> Any:
    """Qwen's byte-level BPE, with a token for each word of the prompts."""
    corpus = [
        prompt_for(random.randrange(len(SUBJECTS)), random.randrange(len(BACKGROUNDS)), STYLES, untidy=False)
        for _ in range(20_000)
    ]
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
    trained.train_from_iterator(corpus, trainer)
    model = json.loads(trained.to_str())["model"]
    tokenizer = Qwen2Tokenizer(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>"})
    tokenizer.chat_template = "{% for message in messages %} {{ message.content }}<|im_end|>{% endfor %}"
    return tokenizer
