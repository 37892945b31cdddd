"""PEFT's training in PyTorch, on the weights that a site holds, and the same in a browser."""

import base64
import json

import numpy as np
import torch
import transformers
from peft import PeftModel
from support.packed import relative
from support.variants import COMPACT
from webpack_lora.formats.site import Site

QUESTIONS = ["a fox", "What is the capital of France?", "blue", "what is it known for?", "a blue fox", "and France"]
CHATS = [
    {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": f"a fox on {question}"}]}
    for question in QUESTIONS
]

_HELPERS = """
const runtime = await import(`/site/image-site/assets/${module}.js`);
const load = (site, options = {}) =>
  runtime.load(`/site/${site}/site.json`, { ...options, tuning: { ...COMPACT, ...options.tuning } });
const using = async (site, options, work) => {
  const model = await load(site, options);
  return work(model).finally(() => model.dispose());
};
const say = async (model) => (await Array.fromAsync(model.stream({ prompt: "a fox", maxNewTokens: 8 }))).join("");
const base64 = (values) => new Uint8Array(values.buffer, values.byteOffset, values.byteLength).toBase64();
const fetched = async (path) => (await fetch(`/site/${path}`)).blob();
const peftFiles = (folder) =>
  Promise.all(["adapter_config.json", "adapter_model.safetensors"].map((name) => fetched(`${folder}/${name}`)));
/** Trains, and adds the first step's gradients to the result. */
const observed = async (model, options) => {
  let gradients;
  const onGradients = (all) => {
    gradients ??= Object.fromEntries([...all].map(([name, { down, up }]) => [name, [down, up].map(base64)]));
  };
  return { ...(await model.train({ keep: false, ...options, onGradients })), gradients };
};
""".replace("COMPACT", COMPACT)


def script_runner(browser):
    """Runs a function's body, with these helpers and with its keywords as `given`."""
    return lambda body, module="webpack-lora", **given: browser.evaluate(
        f"async ([module, given]) => {{ {_HELPERS} {body} }}", [module, given]
    )


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


@torch.no_grad()
def dequantised(network, site, prefix=""):
    opened = Site(site)
    tensors = opened.open(opened.base).tensors()
    # A text encoder's last layers are not packed, since nothing reads them.
    for name, values in network.state_dict().items():
        if prefix + name in tensors:
            values.copy_(torch.tensor(tensors[prefix + name].read()).reshape(values.shape))
    return network


def with_adapter(network, folder):
    return PeftModel.from_pretrained(network, folder, is_trainable=True)


def labelled(tokenizer, record):
    """The ids and labels of a one-turn chat or a text, by TRL's rule for a prompt and its completion."""
    if "text" in record:
        ids = tokenizer(record["text"] + tokenizer.eos_token).input_ids
        return ids, ids
    prompt = tokenizer.apply_chat_template(record["messages"][:-1], add_generation_prompt=True).input_ids
    ids = tokenizer.apply_chat_template(record["messages"]).input_ids
    return ids, [-100] * len(prompt) + ids[len(prompt) :]


def batch_loss(model, tokenizer, records):
    pairs = [labelled(tokenizer, record) for record in records]
    ids, labels = (
        torch.nn.utils.rnn.pad_sequence([torch.tensor(pair[i]) for pair in pairs], True, padding)
        for i, padding in enumerate((0, -100))
    )
    return model(input_ids=ids, labels=labels).loss


def train_in_pytorch(model, loss_at, steps, learning_rate, schedule="cosine", warmup=0):
    """As transformers' Trainer does it. Returns each step's loss, and the first step's gradients."""
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), learning_rate, weight_decay=0)
    rates = transformers.get_scheduler(schedule.replace("constant", "constant_with_warmup"), optimiser, warmup, steps)
    losses, gradients = [], None
    for step in range(steps):
        loss = loss_at(step)
        loss.backward()
        losses.append(loss.item())
        gradients = gradients or {name: each.grad.clone() for name, each in trained.items()}
        torch.nn.utils.clip_grad_norm_(trained.values(), 1)
        optimiser.step()
        rates.step()
        optimiser.zero_grad()
    return losses, gradients


def gradient_errors(found, expected):
    """Each factor's, in relative L2."""
    arrays = {
        f"base_model.model.{layer}.lora_{letter}.default.weight": np.frombuffer(base64.b64decode(data), "<f4")
        for layer, both in found.items()
        for letter, data in zip("AB", both, strict=True)
    }
    assert arrays.keys() == expected.keys()
    return {name: relative(values, expected[name].flatten().numpy()) for name, values in arrays.items()}
