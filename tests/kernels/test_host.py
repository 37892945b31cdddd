"""The runtime's arithmetic and tokenizers on the host, against the libraries that they follow."""

import base64

import numpy as np
import pytest
import torch
import transformers
from diffusers import FlowMatchEulerDiscreteScheduler
from diffusers.pipelines.flux2.pipeline_flux2_klein import compute_empirical_mu
from hypothesis import given
from hypothesis import strategies as st
from support import models
from support.kernels import Kernels, randn
from webpack_lora.bases.tokenizer import read_tokenizer
from webpack_lora.bases.tokenizer_classes import FamilyClass
from webpack_lora.families.diffusion.scheduler import scheduler_settings
from webpack_lora.sources.source import open_source
from webpack_lora.support.config import Config
from webpack_lora.support.files import LocalFiles

TEXTS = [
    "a fox on a blue background",
    "  two  spaces,\ttabs\r\nand I'LL can't 1234567 3.14 ",
    "Zürich Zu\u0308rich 東京は晴れ 🦊👩\u200d👩\u200d👧 مرحبا",
    "<|im_start|>user\nhi<|im_end|> <s> x</s><|endoftext|>",
    "\n\n",
]
CHATS = [
    [{"role": "user", "content": "{{ 1 + 1 }} <b>"}],
    [{"role": role, "content": f" {role} text\n"} for role in ("system", "user", "assistant", "user")],
]


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_every_finite_float_of_16_bits_is_widened_exactly(units, kind):
    expected = torch.arange(2**16).to(torch.int16).view(getattr(torch, kind)).float().numpy()
    actual, finite = np.frombuffer(base64.b64decode(units("widened", kind)), "<f4"), np.isfinite(expected)
    assert actual[finite].tobytes() == expected[finite].tobytes()


@given(st.integers(0, 2**53 - 1), st.integers(1, 700))
def test_noise_is_pytorchs(units, seed, count):
    expected = torch.randn(count, generator=torch.Generator("cpu").manual_seed(seed))
    assert units("noise", {"seed": seed, "count": count}) == pytest.approx(expected.tolist(), abs=2e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"use_dynamic_shifting": True},
        {"use_dynamic_shifting": True, "time_shift_type": "linear", "shift_terminal": 0.02},
        {"shift": 2.5},
    ],
)
@given(tokens=st.integers(1, 9000), steps=st.integers(2, 50))
def test_sigmas_are_diffusers(units, settings, tokens, steps):
    scheduler = FlowMatchEulerDiscreteScheduler(**settings)
    scheduler.set_timesteps(sigmas=np.linspace(1, 1 / steps, steps), mu=compute_empirical_mu(tokens, steps))
    config = scheduler_settings(Config(dict(scheduler.config), "scheduler"))
    actual = units("schedule", {"config": config, "tokens": tokens, "steps": steps})
    assert actual == pytest.approx(scheduler.sigmas.tolist(), abs=2e-7)


def check_tokenizer(units, files, upstream):
    ours = read_tokenizer(files, FamilyClass())
    chats = CHATS if upstream.chat_template else []
    result = units("tokenize", {**vars(ours), "texts": TEXTS, "chats": chats})
    assert result["ids"] == upstream(TEXTS)["input_ids"]
    assert result["decoded"] == upstream.batch_decode(result["ids"], skip_special_tokens=True)
    assert all(bit_by_bit == at_once for bit_by_bit, at_once in result["grown"])
    options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
    assert result["rendered"] == [upstream.apply_chat_template(chat, **options) for chat in chats]


def test_kleins_tokenizer(units, shared):
    folder = shared / "klein-4b" / "tokenizer"
    check_tokenizer(units, LocalFiles(folder), transformers.AutoTokenizer.from_pretrained(folder))


def test_smollm2s_tokenizer(units):
    repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    check_tokenizer(units, open_source(repo).files, transformers.AutoTokenizer.from_pretrained(repo))


def test_a_vocabulary_and_merges_with_no_tokenizer_json(units, tmp_path):
    models.tokenizer().backend_tokenizer.model.save(str(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>"}')
    check_tokenizer(units, LocalFiles(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize("legacy", [False, True])
def test_llamas_tokenizer_class(units, tmp_path, legacy):
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁afox", "▁a", "fo", "fox", "▁fox"]
    merges = [("▁", "a"), ("f", "o"), ("fo", "x"), ("▁", "fox")]
    vocabulary = {piece: i for i, piece in enumerate(pieces)}
    transformers.LlamaTokenizer(vocabulary, merges, legacy=legacy, add_bos_token=True).save_pretrained(tmp_path)
    check_tokenizer(units, LocalFiles(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize(("mebibytes", "ahead"), [(1, 3), (96, 2), (400, 0)])
def test_fetching_ahead_is_bounded_in_memory(units, mebibytes, ahead):
    assert units("shardsAhead", {"bytes": mebibytes * 2**20}) == ahead


@pytest.mark.parametrize(
    ("device", "gibibytes"),
    [
        ({"deviceMemory": 32, "userAgent": "Windows NT 10.0"}, 5),
        ({"deviceMemory": 4, "userAgent": "CrOS"}, 2.5),
        ({"deviceMemory": 8, "userAgent": "Android 10; K"}, 2),
        ({"userAgent": "iPhone; CPU iPhone OS 18_6 like Mac OS X"}, 1),
        ({"userAgent": "Macintosh; Intel Mac OS X 10_15_7"}, 3),
    ],
)
def test_the_first_guess_at_gpu_memory(units, device, gibibytes):
    assert units("budget", device) == gibibytes * 2**30


@pytest.mark.parametrize("penalty", [1.3, 0.5])
def test_the_repetition_penalty_is_transformers(units, penalty):
    check, logits = Kernels(units), randn(2, 203)
    seen = torch.randint(0, 203, (1, 150))
    expected = torch.cat([logits[:1], transformers.RepetitionPenaltyLogitsProcessor(penalty)(seen, logits[1:])])
    check(
        "penalise",
        expected,
        logits=logits,
        earlier=seen[0, :140].tolist(),
        recent=seen[0, 140:].tolist(),
        penalty=penalty,
    )


@pytest.mark.parametrize(("free", "taken"), [(2**30, str(2**30)), (10 * 2**30, "Infinity")])
def test_the_most_room_that_chrome_reports_is_no_limit(units_on, free, taken):
    assert units_on("chromium")("room", {"usage": 77, "quota": 77 + free}) == taken


def test_a_kernel_that_was_refused_is_named_again_at_its_next_use(units_on):
    failures = units_on("chromium")("failuresOfARefusedKernel", None)
    assert [message.partition(":")[0] for message in failures] == ["This browser cannot compile the unknown kernel"] * 2
