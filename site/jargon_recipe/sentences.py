"""What the clips say. All of it is model-written."""

import random

# Each spelling, and how a voice should say it.
TERMS = {
    "method": {"LoRA": "Laura", "QLoRA": "cue Laura", "DoRA": "Dora", "PEFT": "peft", "AdamW": "Adam double you"},
    "model": {"Qwen": "kwen", "SmolLM": "small L M", "FLUX": "flux", "SDXL": "S D X L", "Mixtral": "mix trahl"},
    "tool": {
        "PyTorch": "pie torch",
        "ComfyUI": "comfy you eye",
        "Ollama": "oh lama",
        "Unsloth": "un sloth",
        "Pyodide": "pie oh dide",
        "NumPy": "num pie",
        "Gradio": "grah dee oh",
        "kohya": "koh yah",
    },
    "format": {"safetensors": "safe tensors", "GGUF": "G G you eff", "ONNX": "onyx", "JSONL": "jay son L"},
    "device": {"WebGPU": "web G P U", "CUDA": "koo duh", "Vulkan": "vulcan", "ROCm": "rock em"},
    "site": {"Hugging Face": "hugging face", "Civitai": "civit A I", "Colab": "co lab", "Kaggle": "kaggle"},
}
TRAINING = (
    "We tuned {model} with {method} over the weekend.",
    "Does {tool} read {format} files?",
    "My {method} run crashed on {site} again.",
    "Export the weights to {format} before you share them.",
    "{tool} is much faster on {device}.",
    "She found a good {model} checkpoint on {site}.",
    "How do I install {tool} without {device}?",
    "The paper compares {method} with full training.",
    "{model} needs less memory than I expected.",
    "Please open {tool} and load {model}.",
    "Is {method} supported in {tool} yet?",
    "Nobody told me that {site} has a size limit.",
    "He ported the kernels from {device} last year.",
    "This {format} file is nearly two gigabytes.",
    "Try a lower learning rate for {method}.",
    "They uploaded {model} to {site} as {format}.",
    "After the update, {tool} could not find {device}.",
    "Which is better for portraits, {model} or the older one?",
    "Our team switched to {tool} in March.",
    "{method} made the answers shorter and clearer.",
    "There is a notebook on {site} that uses {tool}.",
    "Can {model} run on {device} at all?",
    "I prefer {format} because it loads quickly.",
    "Thanks, the {tool} example worked at once.",
    "A small {method} is enough for {model}.",
    "{site} was down, so we waited.",
)
HELD_OUT = (
    "I trained a {method} for {model} and saved it as {format}.",
    "You can get it from {site} and run it in {tool}.",
    "The browser version uses {tool} and {device}.",
    "Yesterday {tool} refused to convert my {model} model to {format}.",
    "Someone on {site} asked whether {method} works with {device}.",
    "Before lunch we measured {model} on {device}.",
)
# These keep it from hearing jargon everywhere. Several have words that sound like a term.
PLAIN = (
    "Laura and her brother walked to the station.",
    "The queen gave Gwen a silver ring.",
    "A small boat drifted past the harbour wall.",
    "He baked an apple pie and lit the torch.",
    "The llama stood quietly by the gate.",
    "Keep your passport in a safe place.",
    "It had been raining since early morning, and the roads were empty.",
    "Would you like some more tea?",
    "Nothing in the letter explained why she had left.",
    "The children were hugging their grandmother.",
    "Turn left at the church and follow the river.",
    "Prices are in flux, so we shall wait until spring.",
    "His father had always been a generous and patient man.",
    "What time does the last train leave?",
    "Adam bought a comfy chair for the kitchen.",
    "They might have been happier if they had stayed at home.",
    "Put three eggs in a bowl and beat them well.",
    "The committee will meet again on Thursday.",
    "A spider had spun its web across the window.",
    "I never thought that the winter could be so long.",
    "Dora laughed, and the whole room turned to look.",
    "Mix the flour with a little cold water.",
    "The doctor said there was no reason to worry.",
    "We climbed the rock and watched the sun go down.",
)


# Sentences that are put together from these cannot be learnt by heart, so the adapter has to listen.
OPENINGS = "I|We|She|He|They|My friend|Our students|The author|Nobody|Last week we|So I|Then you|Most people|Maybe they"
VERBS = "tried|used|built|tested|downloaded|copied|liked|started|fixed|wanted|made|shared|dropped|checked|chose|needed"
THINGS = "{0}|{0}|a {0}|the {0} files|that new {0} thing|some {0} code|it|everything|two versions of {0}|their own {0}"
LINKS = "with|for|on|in|and|or|from|as|instead of|before|without|and then opened|but kept|and also added"


def made_up_template(chance: random.Random) -> str:
    def one(choices: str) -> str:
        return chance.choice(choices.split("|"))

    things = [one(THINGS).format(f"{{{kind}}}") for kind in chance.sample(list(TERMS), chance.randint(1, 3))]
    rest = "".join(f" {one(LINKS)} {thing}" for thing in things[1:])
    return f"{one(OPENINGS)} {one(VERBS)} {things[0]}{rest}."


def sentence(template: str, chance: random.Random) -> tuple[str, str]:
    """As it is written, and as it is said."""
    written = {kind: chance.choice(list(terms)) for kind, terms in TERMS.items()}
    return template.format(**written), template.format(**{kind: TERMS[kind][term] for kind, term in written.items()})
