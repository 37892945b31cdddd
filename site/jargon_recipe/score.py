"""Prints the word error rates of site/jargon, in PyTorch, on a voice and on sentences that it was not trained on."""

import random
from typing import Any

import torch
from peft import PeftModel
from sentences import HELD_OUT, sentence
from teach import BASE, OUT, TERM
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from voices import HELD_OUT_VOICE, RATE, in_a_room, say
from webpack_lora.tasks.speech_to_text.word_errors import word_error_rate

CLIPS = 60


@torch.no_grad()
def main() -> None:
    chance, processor = random.Random(1), WhisperProcessor.from_pretrained(BASE)
    model: Any = PeftModel.from_pretrained(WhisperForConditionalGeneration.from_pretrained(BASE), OUT)
    references, heard = [], {"Without the adapter": list[str](), "With it": list[str]()}
    for clip in range(CLIPS):
        written, spoken = sentence(HELD_OUT[clip % len(HELD_OUT)], chance)
        audio = in_a_room(say(spoken, HELD_OUT_VOICE), chance)
        encoded = model.get_encoder()(processor(audio, sampling_rate=RATE, return_tensors="pt").input_features)
        with model.disable_adapter():
            without = model.generate(encoder_outputs=encoded, language="en")
        for texts, tokens in zip(
            heard.values(), (without, model.generate(encoder_outputs=encoded, language="en")), strict=True
        ):
            texts.append(processor.decode(tokens[0], skip_special_tokens=True))
        references.append(written)
    terms = [TERM.findall(f" {reference}") for reference in references]
    for label, texts in heard.items():
        rate = word_error_rate(" ".join(texts), " ".join(references))
        spelt = sum(term in text for listed, text in zip(terms, texts, strict=True) for term in listed)
        print(f"{label}: word error rate {rate:.1%}, and {spelt} of {sum(map(len, terms))} terms spelt exactly")


if __name__ == "__main__":
    main()
