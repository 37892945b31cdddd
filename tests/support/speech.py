"""Small random speech models, and recordings."""

import json
import re
import wave

import numpy as np
import transformers
from safetensors.torch import load_file, save_file
from support import models
from support.tools import missing
from webpack_lora.tasks.speech_to_text.task import PROBE_AUDIO

from bench import real_speech

RATE, save_audio = real_speech.RATE, real_speech.save_audio
WINDOW_SECONDS = 2
LANGUAGES = ("en", "de", "hi")
# What Qwen publishes writes the same for one recording.
QWEN_TEMPLATE = (
    "{% for m in messages if m.role != 'assistant' %}<|im_start|>{{ m.role }}\n{% for c in m.content %}"
    "{{ '<|audio_start|><|audio_pad|><|audio_end|>' if c.type == 'audio' else c.text }}{% endfor %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def _vocabulary():
    model = json.loads(models.tokenizer().backend_tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}


def whisper_tokenizer():
    words = transformers.WhisperTokenizer(**_vocabulary())
    names = ("startoftranscript", *LANGUAGES, "translate", "transcribe", "nospeech", "notimestamps")
    words.add_special_tokens({"additional_special_tokens": [f"<|{name}|>" for name in names]})
    words.add_tokens([f"<|{i / 50:.2f}|>" for i in range(50 * WINDOW_SECONDS + 1)])
    return words


def whisper(multilingual=True, **settings):
    words = whisper_tokenizer()
    ids = {name.strip("<|>"): number for name, number in words.get_added_vocab().items()}
    special = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), words.eos_token_id)
    special["decoder_start_token_id"] = ids["startoftranscript"]
    sizes = {"d_model": 32, "num_mel_bins": 80, "max_source_positions": 50 * WINDOW_SECONDS, "max_target_positions": 20}
    for half, heads, hidden in (("encoder", 2, 48), ("decoder", 4, 40)):
        sizes |= {f"{half}_layers": 2, f"{half}_attention_heads": heads, f"{half}_ffn_dim": hidden}
    config = transformers.WhisperConfig(
        vocab_size=len(words), begin_suppress_tokens=None, **special, **sizes | settings
    )
    model = models.randomise(transformers.WhisperForConditionalGeneration(config), 4, gain=1.5)
    # Otherwise each token's own embedding wins, and is repeated for ever.
    model.get_input_embeddings().weight.data *= 0.4
    # Otherwise the timestamps, being many, would crowd out the words.
    for table in {model.get_input_embeddings().weight, model.proj_out.weight}:
        table.data[ids["notimestamps"] :] *= 0.4
    model.model.decoder.embed_positions.weight.data *= 5
    languages = {
        "lang_to_id": {f"<|{code}|>": ids[code] for code in LANGUAGES},
        "task_to_id": {task: ids[task] for task in ("transcribe", "translate")},
    }
    model.generation_config = transformers.GenerationConfig(
        # All that is not plain ASCII, so that the text can be compared in any test.
        suppress_tokens=[i for i in range(ids["notimestamps"]) if not re.fullmatch(r"[ -~]+", words.decode([i]))]
        + [ids[name] for name in ("startoftranscript", *LANGUAGES, "translate", "transcribe", "nospeech")],
        begin_suppress_tokens=[*range(60), words.eos_token_id],
        no_timestamps_token_id=ids["notimestamps"],
        max_initial_timestamp_index=10,
        is_multilingual=multilingual,
        max_length=config.max_target_positions,
        **special | (languages if multilingual else {"forced_decoder_ids": [[1, ids["notimestamps"]]]}),
    )
    return model


def save_whisper(folder, **settings):
    model = whisper(**settings)
    model.save_pretrained(folder)
    seconds = model.config.max_source_positions // 50
    extractor = transformers.WhisperFeatureExtractor(model.config.num_mel_bins, chunk_length=seconds)
    transformers.WhisperProcessor(extractor, whisper_tokenizer()).save_pretrained(folder)
    return folder


def qwen_tokenizer():
    marks = {"audio_token": "<|audio_pad|>", "audio_bos_token": "<|audio_start|>", "audio_eos_token": "<|audio_end|>"}
    words = transformers.Qwen2Tokenizer(**_vocabulary(), **marks)
    words.add_special_tokens({"additional_special_tokens": ["<|im_start|>"], "eos_token": "<|im_end|>"})
    words.add_tokens(["<asr_text>"])
    return words


def qwen3_asr(audio_layers=2, text_layers=2, tied=True):
    words = qwen_tokenizer()
    audio = {"num_mel_bins": 20, "d_model": 32, "encoder_attention_heads": 2, "encoder_ffn_dim": 48, "output_dim": 40}
    audio |= {"encoder_layers": audio_layers, "downsample_hidden_size": 8, "n_window_infer": 200}
    text = {"hidden_size": 40, "intermediate_size": 56, "num_attention_heads": 4, "num_key_value_heads": 2}
    text |= {"head_dim": 16, "num_hidden_layers": text_layers, "vocab_size": len(words), "tie_word_embeddings": tied}
    config = transformers.Qwen3ASRConfig(
        audio_config=audio,
        text_config=text | {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
        audio_token_id=words.audio_token_id,
        eos_token_id=[words.eos_token_id],
        pad_token_id=words.pad_token_id,
        tie_word_embeddings=tied,
    )
    model = models.randomise(transformers.Qwen3ASRForConditionalGeneration(config), 5)
    model.get_input_embeddings().weight.data *= 0.15
    return model


def save_qwen3_asr(folder, **settings):
    qwen3_asr(**settings).save_pretrained(folder)
    extractor = transformers.Qwen3ASRFeatureExtractor(feature_size=20)
    transformers.Qwen3ASRProcessor(extractor, qwen_tokenizer(), QWEN_TEMPLATE).save_pretrained(folder)
    return folder


def original_name(name):
    name = re.sub(r"model\.multi_modal_projector\.linear_(\d)", r"model.audio_tower.proj\1", name)
    return "thinker." + name.removeprefix("model.").replace("language_model", "model")


def as_qwen_publishes(folder):
    """Rewrites a saved model in the original checkpoint's names and files."""
    tensors = {original_name(name): each for name, each in load_file(folder / "model.safetensors").items()}
    tensors.setdefault("thinker.lm_head.weight", tensors["thinker.model.embed_tokens.weight"].clone())
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_bytes())
    text, audio = config["text_config"], config["audio_config"]
    axes = {"interleaved": True, "mrope_interleaved": True, "mrope_section": [4, 2, 2], "rope_type": "default"}
    text |= {"rope_theta": text.pop("rope_parameters")["rope_theta"], "rope_scaling": axes, "architectures": None}
    del text["layer_types"], audio["max_position_embeddings"]
    audio |= {"model_type": "qwen3_asr_audio_encoder", "max_source_positions": 1500, "conv_chunksize": 500}
    thinker = {"audio_config": audio, "text_config": text, "audio_token_id": config["audio_token_id"]}
    extractor = json.loads((folder / "processor_config.json").read_bytes())["feature_extractor"]
    extractor = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": extractor["feature_size"]}
    files = {
        "config": {"architectures": config["architectures"], "model_type": "qwen3_asr", "thinker_config": thinker},
        "preprocessor_config": extractor,
        "chat_template": {"chat_template": QWEN_TEMPLATE},
    }
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents), "utf-8")
    for name in ("processor_config.json", "chat_template.jinja"):
        (folder / name).unlink()
    return folder


def probe_samples():
    with wave.open(str(PROBE_AUDIO)) as file:
        return (np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15).astype(np.float32)


def real_readings():
    if not real_speech.FOLDER.is_dir():
        missing("`make test` fetches recorded speech on Debian and Ubuntu.")
    return real_speech.readings()


def chord(seconds, rate):
    """It never repeats, so a copy matches it at one shift only."""
    time = np.arange(round(seconds * rate)) / rate
    return 0.2 * np.sin(2 * np.pi * (300 + 20 * time) * time) + 0.1 * np.sin(2 * np.pi * 2345 * time)
