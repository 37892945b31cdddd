"""Whole models train as they do in PEFT, from the same factors on the same dequantised base."""

import numpy as np
import pytest
import torch
from diffusers import Flux2KleinPipeline
from PIL import Image
from support import language_models, models
from support.packed import read_updates
from support.training import CHATS
from support.variants import HARDWARE
from support.zoo import PROMPT_LENGTH
from webpack_lora import build
from webpack_lora.formats.site import Site

from bench.training.reference import batch_loss, dequantised, gradient_errors, train_in_pytorch, with_adapter

TRAIN = """const trainWithin = (gpuMemory) => using(given.site, { tuning: given.tuning, gpuMemory }, async (model) => {
  await model.setAdapters(given.frozen ?? {});
  const examples = given.pictures
    ? await Promise.all(given.pictures.map(async ([path, caption]) => ({ image: await fetched(path), caption })))
    : given.examples;
  return observed(model, { examples, fromFiles: await peftFiles(given.start), shuffle: false, ...given.options });
});
if (!given.tuning?.partBytes) return trainWithin();
// The tightest budget that will do leaves no room for activations to be kept, or for all of the weights.
for (let budget = given.tooLittle; ; budget = Math.round(budget * 1.15)) {
  const result = await trainWithin(budget).catch((error) => /Raise the budget/.test(error) || Promise.reject(error));
  if (result !== true) return budget > given.tooLittle ? result : Promise.reject("The first budget was not tight.");
}"""
# Chromium's software GPU has no float16, so only their float32 twins could run.
IN_FLOAT16 = {"matmul": "tiles-64-float16", "attention": "tiles-32-float16"}
EXAMPLES = [*CHATS, {"text": "the capital of France is known for a blue fox"}]


def assert_alike(found, losses, gradients):
    assert max(gradient_errors(found["gradients"], gradients).values()) < 1e-3
    assert found["losses"] == pytest.approx(losses, rel=1e-3)


def chat_reference(network, site, start, batch_size, **schedule):
    model, tokenizer = with_adapter(dequantised(network, site), start), models.tokenizer()
    batches = [EXAMPLES[first : first + batch_size] for first in range(0, len(EXAMPLES), batch_size)]
    return train_in_pytorch(model, lambda step: batch_loss(model, tokenizer, batches[step % len(batches)]), **schedule)


@pytest.mark.parametrize(
    ("family", "quant", "schedule", "settings"),
    [
        ("llama", "int8", "cosine", {}),
        ("qwen2", "int4", "linear", {"tie_word_embeddings": True}),
        ("qwen3", "int8", "constant", {"head_dim": 14, "hidden_size": 45, "intermediate_size": 71}),
    ],
)
def test_twenty_steps_of_each_chat_family(js, zoo, family, quant, schedule, settings):
    base = models.save_language_model(zoo.root / f"trained-{family}", family, **settings)
    site = build(base=base, quant=quant, out=zoo.root / f"trained-{family}-site").out
    network = models.language_model(family, **settings)
    start = models.save_peft_adapter(zoo.root / f"start-{family}", network, lora_alpha=6, rank_pattern={"up_proj": 7})
    options = {"steps": 20, "batchSize": 3, "learningRate": 0.01, "schedule": schedule, "warmup": 3}
    found = js(TRAIN, site=site.name, start=start.name, examples=EXAMPLES, options=options)
    plan = {"steps": 20, "learning_rate": 0.01, "schedule": schedule, "warmup": 3}
    losses, gradients = chat_reference(models.language_model(family, **settings), site, start, 3, **plan)
    assert_alike(found, losses, gradients)
    assert losses[-1] < 0.7 * losses[1]


@pytest.mark.parametrize("name", ["Ministral 3", "Phi-4-mini", "Granite 4", "Gemma 3", "LFM2", "GPT-2"])
def test_what_other_language_models_add(js, zoo, name):
    folder = f"trained-{list(language_models.CASES).index(name)}"
    base = language_models.save(zoo.root / folder / "base", name)
    site = build(base=base, out=zoo.root / folder / "site").out
    start = language_models.save_adapter(zoo.root / folder / "start", name, base, lora_alpha=6)
    options = {"steps": 2, "batchSize": 2, "learningRate": 0.01}
    found = js(TRAIN, site=f"{folder}/site", start=f"{folder}/start", examples=EXAMPLES, options=options)
    assert_alike(found, *chat_reference(language_models.network(name), site, start, 2, steps=2, learning_rate=0.01))
    usual = "return using(given.site, {}, (model) => observed(model, { examples: given.examples, steps: 1 }));"
    trained = {layer.rpartition(".")[2] for layer in js(usual, site=f"{folder}/site", examples=CHATS[:1])["gradients"]}
    assert trained == {"Phi-4-mini": {"qkv_proj"}, "GPT-2": {"c_attn"}}.get(name, {"q_proj", "v_proj"})


@pytest.mark.parametrize(
    "tuning",
    [
        pytest.param({}, id="kept"),
        pytest.param({"partBytes": 9000}, id="recomputed and streamed"),
        pytest.param({"variants": HARDWARE | IN_FLOAT16}, id="on a GPU that uses float16"),
    ],
)
def test_a_few_layers_on_top_of_frozen_adapters(js, zoo, tuning):
    network, frozen = dequantised(models.language_model("llama"), zoo.chat_site), {"tone": 0.7, "manner": -0.4}
    start = zoo.root / "start-few"
    targets = {"target_modules": ["k_proj", "up_proj"], "layers_to_transform": [1]}
    models.save_peft_adapter(start, models.language_model("llama"), **targets)
    options = {"steps": 2, "batchSize": 7, "learningRate": 0.01}
    found = js(
        TRAIN,
        site="chat-site",
        start=start.name,
        examples=EXAMPLES,
        options=options,
        frozen=frozen,
        tooLittle=300_000,
        tuning=tuning,
    )
    for name, strength in frozen.items():
        for layer, update in read_updates(zoo.chat_site / f"web_weights_{name}").items():
            network.get_submodule(layer).weight.data += strength * torch.tensor(update).float()
    model = with_adapter(network, start)
    assert_alike(found, *train_in_pytorch(model, lambda _: batch_loss(model, models.tokenizer(), EXAMPLES), 2, 0.01))


def seed_for(seed, *place):
    """As train/batches.ts mixes them."""
    for each in place:
        seed = ((seed ^ (seed >> 15)) * 0x9E3779B1 + each + 1) % 2**32
    return seed


def flow_matching_loss(pipeline, model, picture, caption, seed, taps):
    """diffusers' DreamBooth loss with its default weighting, on the draws that the runtime makes."""
    vae, scheduler, generator = pipeline.vae, pipeline.scheduler, torch.Generator().manual_seed(seed)
    with torch.no_grad():
        text, text_ids = pipeline.encode_prompt(
            caption, max_sequence_length=PROMPT_LENGTH, text_encoder_out_layers=taps
        )
        latents = Flux2KleinPipeline._patchify_latents(
            vae.encode(pipeline.image_processor.preprocess(picture)).latent_dist.mode()
        )
        deviation = (vae.bn.running_var + vae.config.batch_norm_eps).sqrt()
        latents = (latents - vae.bn.running_mean[:, None, None]) / deviation[:, None, None]
    index = int(torch.rand(1, generator=generator) * scheduler.config.num_train_timesteps)
    clean, sigma = pipeline._pack_latents(latents), scheduler.sigmas[index]
    noise = torch.randn(clean.shape, generator=generator)
    ids = {"txt_ids": text_ids, "img_ids": pipeline._prepare_latent_ids(latents)}
    noisy, timestep = (1 - sigma) * clean + sigma * noise, scheduler.timesteps[index, None] / 1000
    [predicted] = model(hidden_states=noisy, timestep=timestep, encoder_hidden_states=text, **ids, return_dict=False)
    return torch.nn.functional.mse_loss(predicted, noise - clean)


@pytest.mark.parametrize(("shape", "tuning"), [("even", {}), ("odd", {"partBytes": 20_000})])
def test_every_linear_layer_of_a_diffusion_transformer(js, zoo, shape, tuning):
    site = build(base=zoo.klein(shape), prompt_length=PROMPT_LENGTH, out=zoo.root / f"trained-{shape}-site").out
    pipeline, random = models.klein(shape), np.random.default_rng(0)
    side, taps = Site(site).settings.integer("width"), Site(site).settings.integers("text_layers")
    captions = ["a fox", "a blue background"]
    pictures = [Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)) for _ in captions]
    for i, picture in enumerate(pictures):
        picture.save(zoo.root / f"{shape}-{i}.png")
    start = models.save_peft_adapter(zoo.root / f"start-{shape}", models.klein(shape).transformer, lora_alpha=6)
    given = {"pictures": [[f"{shape}-{i}.png", caption] for i, caption in enumerate(captions)], "tuning": tuning}
    options = {"steps": 2, "batchSize": 2, "learningRate": 0.01, "seed": 5}
    found = js(TRAIN, site=site.name, start=start.name, options=options, tooLittle=2_760_000, **given)

    for name in ("transformer", "vae", "text_encoder"):
        dequantised(getattr(pipeline, name), site, f"{name}.")
    model = with_adapter(pipeline.transformer, start)

    def loss_at(step):
        each = (
            flow_matching_loss(pipeline, model, pictures[i], captions[i], seed_for(5, step, i), taps) for i in (0, 1)
        )
        return sum(each) / 2

    assert_alike(found, *train_in_pytorch(model, loss_at, 2, 0.01))
