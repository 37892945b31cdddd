"""Added tokens and trained norms in the browser: against upstream, in stacks, under a budget, and turned off."""

import shutil

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file
from support import carrying, language_models, models, speech
from support.checks import proven
from support.packed import read_entries
from support.trainers import save
from support.variants import COMPACT
from support.zoo import PROMPT_LENGTH
from webpack_lora import build, verify
from webpack_lora.browser.session import running
from webpack_lora.formats.site import Site
from webpack_lora.support.progress import ignore_progress
from webpack_lora.tasks.text_to_image.task import paint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::peft.utils.warning.PeftWarning")

HELPERS = """
const { load } = await import("/site/site/assets/webpack-lora.js");
const open = (site, options) =>
  load(`/site/${site}/site.json`, { ...options, tuning: { ...tuning, ...options?.tuning } });
const messages = [{ role: "user", content: "a <|turn|> fox [PAD]" }];
async function seen(model, options) {
  const [blocks, tokens] = [{}, []];
  const probe = { record: (name, values) => void (blocks[name] = [...(blocks[name] ?? []), ...values]) };
  const stream = model.stream({ messages, maxNewTokens: 3, probe, onToken: (id) => tokens.push(id), ...options });
  return { text: (await Array.fromAsync(stream)).join(""), prompt: blocks.tokens, logits: blocks.lm_head, tokens };
}
"""


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """`site` has two adapters that add the same tokens, and two that resize the vocabulary and bring no tokenizer.
    `plain` has only the first of those.
    """
    root = tmp_path_factory.mktemp("carried")
    base = models.save_language_model(root / "base", "qwen2", tie_word_embeddings=True, num_hidden_layers=2)
    whole = {"modules_to_save": ["embed_tokens", "lm_head", "norm"], "bias": "all"}
    carrying.save_chat_adapter(root / "whole", base, **whole)
    few = {"trainable_token_indices": [332, 65, 331], "modules_to_save": ["input_layernorm"], "seed": 1}
    carrying.save_chat_adapter(root / "few", base, **few)
    carrying.save_trained(root / "table", base, 337, target_modules=["embed_tokens", "lm_head"])
    fewer = peft.get_peft_model(carrying.load(base, 329), peft.TrainableTokensConfig(token_indices=[64, 328]))
    carrying.train(fewer).save_pretrained(root / "fewer")
    starts = {"whole": 0.7, "few": -0.4, "table": 1, "fewer": 0}
    tables = [f"[[adapter]]\nsource='{name}'\nenabled=true\nstrength={each}\n" for name, each in starts.items()]
    (root / "webpack-lora.toml").write_text("".join(tables))
    build(config=root / "webpack-lora.toml", merge=True, converter=False, out=root / "site")
    build(root / "table", converter=False, out=root / "plain")
    return root


@pytest.fixture(scope="module")
def js(shared_browser, sites):
    with shared_browser.serving(sites) as browser:
        yield lambda body: browser.evaluate(f"async () => {{ const tuning = {COMPACT}; {HELPERS} {body} }}", None)


def test_a_stack_each_adapter_and_the_base_are_verified(sites):
    report = verify(sites / "site")
    assert [check.message for check in report.checks if check.status != "passed"] == []
    messages = {(check.kind, check.subject): check.message for check in report.checks}
    assert {
        ("engine", "whole:0.7 + few:-0.4 + table + fewer:0"),
        ("engine", "fewer"),
        ("loss", "no adapter"),
        ("pack", "few merged"),
    } <= set(messages)
    assert all("as PEFT reads it" in messages["pack", name] for name in ("whole", "few", "table"))


def test_it_answers_as_peft_does_and_off_is_exactly_the_base(js, sites):
    found = js("""
      const [model, plain] = [await open("site"), await open("plain")];
      await plain.setAdapters({});
      await model.setAdapters({ whole: 1 });
      const on = await seen(model);
      // It is not awaited, and the prompt must still be read by the base's tokenizer.
      model.setAdapters({});
      const [off, base] = [await seen(model), await seen(plain)];
      const hot = { probe: undefined, temperature: 1e3, maxNewTokens: 40, seed: 1 };
      const sampled = [await seen(model, hot), await seen(plain, hot)];
      await model.setAdapters({ table: 1 });
      await plain.setAdapters({ table: 1 });
      return { on, off, base, sampled, others: [await seen(model), await seen(plain)] };""")
    assert found["off"] == found["base"] and len(found["off"]["logits"]) % 331 == 0
    assert found["sampled"][0] == found["sampled"][1] and found["others"][0] == found["others"][1]

    prompt = [int(token) for token in found["on"]["prompt"]]
    assert {331, 332, 333} <= set(prompt)
    trained = peft.PeftModel.from_pretrained(carrying.load(sites / "base", 334), sites / "whole")
    expected = trained(torch.tensor([prompt])).logits[0].detach().numpy()
    ours = np.reshape(found["on"]["logits"], (-1, 334))[: len(prompt)]
    assert np.linalg.norm(ours - expected) < 0.04 * np.linalg.norm(expected)


def test_blocks_that_are_evicted_and_tables_in_parts_give_the_same_logits(js):
    roomy, tight, reads = js(
        """
      const stacks = [{ whole: 0.5, few: 1 }, { few: 2 }, {}];
      async function run(options) {
        const [model, found] = [await open("site", options), []];
        for (const stack of stacks) {
          await model.setAdapters(stack);
          found.push(await seen(model, { messages: undefined, prompt: "a[PAD]" }));
        }
        return found;
      }
      const inParts = { partBytes: 8192 };
      const create = GPUDevice.prototype.createBuffer;
      let made = 0;
      GPUDevice.prototype.createBuffer = function (...given) { made++; return create.apply(this, given); };
      const roomy = await run({ tuning: inParts });
      const usual = made;
      const tight = await run({ tuning: inParts, gpuMemory: BUDGET });
      GPUDevice.prototype.createBuffer = create;
      return [roomy, tight, (made - usual) / usual];""".replace("BUDGET", str(230 * 1024))
    )
    assert reads > 1.3 and tight == roomy


def test_a_reply_ends_when_its_tokens_are_turned_off_and_training_names_what_stops_it(js):
    tokens, errors = js("""
      const [model, tokens] = [await open("site"), []];
      await model.setAdapters({ few: 1 });
      const probe = { record() {}, forced: [331, 331, 331] };
      const onToken = (id) => tokens.push(id) === 2 && void model.setAdapters({});
      await Array.fromAsync(model.stream({ messages, maxNewTokens: 3, probe, onToken }));
      await model.setAdapters({ few: 1 });
      const train = (more) =>
        model.train({ examples: [{ text: "a fox" }], steps: 1, keep: false, ...more }).catch(String);
      return [tokens, [await train(), await train({ from: "few" })]];""")
    assert tokens == [331, 331]
    assert "changes rows of lm_head. Turn it off" in errors[0] and "token rows or trained norms" in errors[1]


def test_a_merged_base_has_the_added_tokens_and_stays_tied(sites, tmp_path):
    carrying.save_trained(tmp_path / "more", sites / "base")
    site = build(tmp_path / "more", base=sites / "site/web_weights_few/merged", out=tmp_path / "site").out
    assert [check.status for check in verify(site).checks if check.kind == "engine"] == ["passed"]
    entries = read_entries(site / "web_weights")
    assert len(entries["model.embed_tokens.weight.q"]) == 334 and "lm_head.weight.q" not in entries


def test_a_pad_token_whose_rows_are_skipped_does_no_harm(sites, tmp_path):
    tokenizer = models.tokenizer()
    tokenizer.add_tokens(["<a>", "<b>", "<c>"])
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    tokenizer.save_pretrained(tmp_path / "padded")
    carrying.save_trained(tmp_path / "padded", sites / "base", len(tokenizer))
    proven(build(tmp_path / "padded", skip=["embed_tokens", "lm_head"], out=tmp_path / "site").out)


def test_comfyuis_norms_in_a_picture_and_its_text_encoder(zoo, tmp_path):
    file = shutil.copy(zoo.style / "pytorch_lora_weights.safetensors", tmp_path / "diffs.safetensors")
    generator = torch.Generator().manual_seed(0)
    widths = {
        "diffusion_model.double_blocks.0.txt_attn.norm.key_norm.diff": 32,
        "lora_unet_single_blocks_1_norm_query_norm.w_norm": 32,
        "transformer.transformer_blocks.1.attn.norm_q.diff": 32,
        "lora_te_model_layers_0_input_layernorm.diff": 64,
    }
    save(file, load_file(file) | {name: torch.randn(width, generator=generator) for name, width in widths.items()})
    site = build(file, base=zoo.klein("even"), steps=1, prompt_length=PROMPT_LENGTH, out=tmp_path / "site").out
    shifted = {name for name in read_entries(site / "web_weights_diffs") if name.endswith(".diff")}
    assert shifted == {
        "transformer_blocks.0.attn.norm_added_k.weight.diff",
        "single_transformer_blocks.1.attn.norm_q.weight.diff",
        "transformer_blocks.1.attn.norm_q.weight.diff",
        "model.layers.0.input_layernorm.weight.diff",
    }
    proven(site)
    with running(Site(site), None, ignore_progress) as browser:

        def painted(prompt):
            return paint(browser, {"prompt": prompt, "width": 16, "height": 16, "seed": 0}, ignore_progress).tobytes()

        painted("a")
        browser.call("setAdapters", {})
        after, other, fresh = map(painted, "aba")
    # The prompt's states were cached with the adapter on.
    assert after == fresh != other


def test_a_speech_models_norms_biases_positions_and_token_rows(zoo, tmp_path):
    config = peft.LoraConfig(
        target_modules=["q_proj"],
        bias="all",
        modules_to_save=["final_layer_norm", "decoder.embed_positions"],
        trainable_token_indices=[3, 70],
    )
    carrying.train(peft.get_peft_model(speech.whisper(), config)).save_pretrained(tmp_path / "accent")
    site = build(tmp_path / "accent", base=zoo.whisper, out=tmp_path / "site").out
    assert "model.decoder.embed_positions.weight.diff" in read_entries(site / "web_weights_accent")
    report = verify(site)
    assert [check.message for check in report.checks if check.status != "passed"] == []
    assert any("as PEFT reads it" in check.message for check in report.checks)


@pytest.mark.parametrize("family", ["GPT-2", "Qwen3.5", "Gemma 4 E"])
def test_other_families(tmp_path, family):
    """Among them are norms with biases, filters that upstream never calls, a second embedding, and a vision tower."""
    base = language_models.save(tmp_path / "base", family)
    # With the adapter off, the base then has to make do with the adapter's template.
    (base / "chat_template.jinja").unlink()
    tokenizer, network = models.tokenizer(), language_models.network(family)
    tokenizer.add_tokens([f"<{number}>" for number in range(5)])
    tokenizer.save_pretrained(tmp_path / "carrier")
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    *_, norm = (name for name, module in network.named_modules() if "Norm" in type(module).__name__)
    targets = language_models.text_layers(network)[:2]
    config = peft.LoraConfig(
        target_modules=targets, bias="all", modules_to_save=[norm, "conv1d"], trainable_token_indices=[332]
    )
    adapted = carrying.train(peft.get_peft_model(network, config))
    adapted.save_pretrained(tmp_path / "carrier", save_embedding_layers=True)
    report = verify(build(tmp_path / "carrier", base=base, merge=True, out=tmp_path / "site").out)
    assert [check.message for check in report.checks if check.status != "passed"] == []
