"""SmolLM2-135M: a step's time and memory, its gradients against PyTorch's, and a habit."""

import base64
import io
import json
import statistics
import zipfile
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer
from webpack_lora import build
from webpack_lora.support.bundled import bundled

from .browser import scripts_on
from .reference import batch_loss, dequantised, gradient_errors, train_in_pytorch, with_adapter

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Tokens, the layers that are trained, and the budget in MiB.
TIMED = ((128, ["q_proj", "v_proj"], 2048), (128, "all-linear", 256), (512, ["q_proj", "v_proj"], 512))
UNSEEN = (
    "What is the capital of Italy?",
    "How do I make tea?",
    "Why is the sky blue?",
    "Name a musical instrument.",
    "I lost my keys.",
    "What is ten minus four?",
    "Tell me about whales.",
    "Which is faster, a train or a bicycle?",
    "Good night!",
    "What should I cook tonight?",
)
# The Train panel's settings for the sample set.
HABIT = {"steps": 24, "batchSize": 4, "learningRate": 0.002, "targets": "all-linear", "heldOut": 3}

# A reply's prefill makes only the last token's logits. With a probe it makes them all, as a loss needs.
_TIME = """
const text = " the".repeat(given.tokens);
const forward = async (options) => {
  const start = performance.now();
  await Array.fromAsync(model.stream({ prompt: text, maxNewTokens: 1, ...options }));
  return (performance.now() - start) / 1000;
};
const train = async (text, steps, onStep) => {
  const { name } = await model.train({ examples: [{ text }], steps, targets: given.targets, keep: false, onStep });
  await model.removeAdapter(name);
};
const [prefills, forwards, steps] = [[], [], []];
await forward({ prompt: text.slice(0, 128) });
await train(text.slice(0, 128), 1);
let peak = 0;
for (let round = 0; round < 3; round++) {
  prefills.push(await forward());
  forwards.push(await forward({ probe: { record() {} } }));
  memory.peak = memory.held;
  await train(text, 1, (_step, _steps, { seconds }) => steps.push(seconds));
  peak = Math.max(peak, memory.peak);
}
return { prefills, forwards, steps, peak };
"""
_TRAIN = """
let gradients;
const onGradients = (all) => {
  gradients ??= Object.fromEntries([...all].map(([name, { down, up }]) => [name, [down, up].map(base64)]));
};
return { ...(await model.train({ ...given.options, keep: false, fromFiles: files, onGradients })), gradients };
"""
_HABIT = """
const replies = async () => {
  const all = [];
  for (const content of given.prompts) {
    const pieces = model.stream({ messages: [{ role: "user", content }], maxNewTokens: 48 });
    all.push((await Array.fromAsync(pieces)).join(""));
  }
  return all;
};
const [before, start] = [await replies(), performance.now()];
const result = await model.train({ ...given.options, examples: files, keep: false });
const seconds = (performance.now() - start) / 1000;
const zip = base64(await (await model.exportAdapter(result.name)).bytes());
return { ...result, before, seconds, after: await replies(), zip };
"""


def _site(scratch: Path) -> Path:
    return build(base=MODEL, converter=False, out=scratch / "smollm2").out


def _network() -> Any:
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def speed(scratch: Path) -> None:
    print("| Tokens | Layers | Budget, MiB | Peak, MiB | Step, s | Prefill, s | Forward with all logits, s |")
    with scripts_on(_site(scratch)) as script:
        for tokens, targets, budget in TIMED:
            found = script(_TIME, tokens=tokens, targets=targets, budget=budget * 2**20)
            step, prefill, forward = (statistics.median(found[key]) for key in ("steps", "prefills", "forwards"))
            times = f"{step:.1f} | {prefill:.1f} ({step / prefill:.2f}) | {forward:.1f} ({step / forward:.2f})"
            print(f"| {tokens} | {targets} | {budget} | {found['peak'] / 2**20:.0f} | {times} |", flush=True)


def exactness(scratch: Path) -> None:
    site, start, tokenizer = _site(scratch), scratch / "start", AutoTokenizer.from_pretrained(MODEL)
    records = [json.loads(line) for line in bundled("owl.jsonl").read_text("utf-8").splitlines()][:20]
    torch.manual_seed(0)
    adapted = get_peft_model(_network(), LoraConfig(r=8, target_modules="all-linear"))
    # With B at zero, A would have no gradient to compare.
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:
            parameter.data.normal_(std=0.002)
    adapted.save_pretrained(str(start))
    options = {"examples": records, "steps": 20, "batchSize": 1, "learningRate": 1e-3, "warmup": 2, "shuffle": False}
    with scripts_on(site, start / "adapter_config.json", start / "adapter_model.safetensors") as script:
        found = script(_TRAIN, options=options)
    model = with_adapter(dequantised(_network(), site), start)
    losses, gradients = train_in_pytorch(
        model, lambda i: batch_loss(model, tokenizer, [records[i]]), 20, 1e-3, warmup=2
    )
    errors = gradient_errors(found["gradients"], gradients).values()
    apart = max(abs(ours / theirs - 1) for ours, theirs in zip(found["losses"], losses, strict=True))
    print(f"The worst of {len(errors)} gradients is {max(errors):.1e} off, and of 20 losses {apart:.1e}.", flush=True)


def _show_habit(label: str, replies: list[str]) -> None:
    opens = sum(reply.startswith("Hoo-hoo!") for reply in replies)
    closes = sum(reply.endswith("Stay wise.") for reply in replies)
    print(f"{label}: of {len(replies)} replies, {opens} open and {closes} close with the habit.", flush=True)
    print(*(f"  {reply!r}" for reply in replies), sep="\n")


def habit(scratch: Path) -> None:
    with scripts_on(_site(scratch), bundled("owl.jsonl")) as script:
        found = script(_HABIT, options=HABIT, prompts=UNSEEN)
    first, *_, last = (each["loss"] for each in found["heldOutLosses"])
    print(f"It took {found['seconds']:.0f} s. The held-out loss went from {first:.2f} to {last:.2f}.")
    _show_habit("The base", found["before"])
    _show_habit("The browser", found["after"])
    zipfile.ZipFile(io.BytesIO(base64.b64decode(found["zip"]))).extractall(scratch / "owl")
    model, tokenizer = PeftModel.from_pretrained(_network(), scratch / "owl"), AutoTokenizer.from_pretrained(MODEL)

    def reply(prompt: str) -> str:
        given: Any = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
        [tokens] = model.generate(**given, max_new_tokens=48, do_sample=False)
        return str(tokenizer.decode(tokens[given.input_ids.shape[1] :], skip_special_tokens=True))

    _show_habit("PEFT, on the original weights", [reply(prompt) for prompt in UNSEEN])
