"""Each family of language models against its class in transformers, and what each keeps of a text."""

import json
import shutil

import pytest
from support import language_models
from support.checks import proven, write_cases
from support.gauges import GAUGES, tuned
from support.variants import COMPACT
from webpack_lora import build, pack, verify
from webpack_lora.oracle import lazy_weights

# It takes more than one piece of prefill, and goes round a sliding window's cache.
LONG_PROMPT = "Zürich, 東京 and 🦊. " * 12
ONE_OF_EACH_FORWARD_PASS = ["Gemma 3", "Gemma 4 E", "LFM2", "Qwen3.5", "GPT-2"]

HELPERS = f"""{GAUGES}
const {{ load }} = await import(`/site/${{site}}/assets/webpack-lora.js`);
const using = async (options, work) => {{
  const model = await load(`/site/${{site}}/site.json`, {{ tuning: {COMPACT}, ...options }});
  return work(model).finally(() => model.dispose());
}};
// With a probe, each token is read before the next step.
const ONE_BY_ONE = {{ probe: {{ record() {{}} }} }};
const tokensOf = async (model, {{ after = () => {{}}, ...options }} = {{}}) => {{
  const tokens = [], onToken = (id) => after(tokens.push(id)), measuring = {{ onPrompt() {{}} }};
  await Array.fromAsync(model.stream({{ prompt: "a fox", maxNewTokens: 14, onToken, measuring, ...options }}));
  return tokens;
}};
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("language-models")


@pytest.fixture(scope="module")
def site_of(root):
    def site_of(name):
        folder = root / str(list(language_models.CASES).index(name))
        if not folder.exists():
            base = language_models.save(folder / "base", name)
            build(language_models.save_adapter(folder / "adapter", name, base), shard_size="16KiB", out=folder / "site")
        return folder / "site"

    return site_of


@pytest.fixture(scope="module")
def js(shared_browser, root, site_of):
    site_of("Mistral")
    with shared_browser.serving(root) as browser:
        yield lambda name, body: browser.evaluate(
            f"async (site) => {{ {HELPERS} {body} }}", site_of(name).relative_to(root).as_posix()
        )


@pytest.fixture
def cases(tmp_path):
    """The short one grows past a window, and past the length at which LongRoPE changes."""
    listed = [{"prompt": LONG_PROMPT, "max_new_tokens": 3}, {"prompt": "a fox", "raw": True, "max_new_tokens": 12}]
    return write_cases(tmp_path / "cases.json", *listed)


@pytest.mark.parametrize("name", language_models.CASES)
def test_the_pack_every_block_and_the_loss(site_of, cases, name):
    assert proven(site_of(name), cases=cases)["kl"] < 0.015


@pytest.mark.parametrize("name", ["Gemma 4 E", "Qwen3.5", "Phi-4-mini", "LFM2", "GPT-2"])
def test_a_stack_with_matrices_split(site_of, tmp_path, monkeypatch, name):
    """Each fuses or stacks its layers in a way of its own, and the second adapter leaves gaps in the stacks."""
    sources = site_of(name).parent
    targets = ["k_proj", "up_proj", "in_proj_b", "per_layer_input_gate", "qkv_proj", "w3", "c_attn"]
    other = language_models.save_adapter(tmp_path / "other", name, sources / "base", target_modules=targets, seed=1)
    tables = [(sources / "adapter", 0.6), (other, -1.5)]
    toml = "".join(f"[[adapter]]\nsource = '{path}'\nstrength = {value}\nenabled = true\n" for path, value in tables)
    (tmp_path / "stack.toml").write_text(toml, "utf-8")
    tuned(monkeypatch, partBytes=2500)
    # The oracle then treats each embedding as one that is too large to read whole.
    monkeypatch.setattr(lazy_weights, "_KEPT_BYTES", 50_000)
    report = verify(build(config=tmp_path / "stack.toml", out=tmp_path / "site").out)
    assert {check.status for check in report.checks} == {"passed"}
    assert "adapter:0.6 + other:-1.5" in [check.subject for check in report.checks if check.kind == "engine"]


@pytest.mark.parametrize("packed", [False, True])
def test_layers_of_a_vision_tower_are_left_out(cli, site_of, tmp_path, packed):
    base = site_of("Gemma 3").parent / "base"
    adapter = language_models.save_adapter(tmp_path / "adapter", "Gemma 3", base, target_modules=["q_proj", "v_proj"])
    adapter = pack(adapter, out=tmp_path / "packed").out if packed else adapter
    assert "vision_tower" in cli("build", adapter, "--base", base).succeeded().err
    assert "6 layers match" in cli("verify").succeeded().out


def test_a_model_with_no_chat_template_continues_its_prompt(cli, site_of, tmp_path):
    base = shutil.copytree(site_of("GPT-2").parent / "base", tmp_path / "base")
    (base / "chat_template.jinja").unlink()
    cli("build", "--base", base).succeeded()
    run = ("run", "--prompt", "a fox", "--max-new-tokens", 4, "--json")
    assert cli(*run).succeeded().out == cli(*run, "--raw").succeeded().out


@pytest.mark.parametrize("name", ONE_OF_EACH_FORWARD_PASS)
def test_a_budget_is_kept_and_changes_no_token(js, name):
    (free, peak), (tight, limited) = js(name, """
        const reply = (gpuMemory) =>
          using({ gpuMemory }, async (model) => [await tokensOf(model, { maxNewTokens: 5 }), gauges.peak]);
        const usual = await reply();
        return [usual, await reply(usual[1] - 40_000)];""")  # fmt: skip
    assert free == tight and limited <= peak - 40_000


def test_a_sliding_window_keeps_only_its_own_keys(js):
    grown = """return using({}, async (model) => {
        const heldFor = async (tokens) => {
          const stop = new AbortController(), after = () => stop.abort(gauges.held);
          return tokensOf(model, { prompt: "~".repeat(tokens), signal: stop.signal, after }).catch((held) => held);
        };
        await heldFor(512);
        return ((await heldFor(768)) - (await heldFor(512))) / 256;
    });"""
    # For each token: a row of angles, and for each layer of full attention a key and a value, all in float32.
    angles, keys = 12 * 4, 2 * 12 * 4
    assert (js("Mistral", grown), js("Ministral", grown)) == (angles, angles + 2 * keys)


@pytest.mark.parametrize("name", ["Phi-4-mini", "Mistral", "Qwen3.5"])
def test_the_tokens_are_those_of_one_step_at_a_time(js, name):
    """Phi's batches meet the length at which LongRoPE changes."""
    batched, single = js(name, "return using({}, async (m) => [await tokensOf(m), await tokensOf(m, ONE_BY_ONE)]);")
    assert batched == single and len(set(single)) > 3


@pytest.mark.parametrize("name", ["LFM2", "Qwen3.5"])
def test_a_recurrent_state_is_made_again_when_a_change_of_adapters_discards_tokens(js, name):
    usual, changed, expected = js(name, """return using({}, async (model) => {
        const usual = await tokensOf(model);
        const changed = await tokensOf(model, { after: (count) => count === 3 && model.setAdapters({ adapter: -2 }) });
        return [usual, changed, await tokensOf(model, { probe: { record() {}, forced: usual.slice(0, 3) } })];
    });""")  # fmt: skip
    assert changed == expected != usual


TURNS = """
// Each token is a letter, so that a reply is split in the same way when it comes back as a message.
const logit_bias = Object.fromEntries([90, 91, 92, 93].map((token) => [token, 100]));
const ask = async (model, messages, request) => {
  const { choices: [choice], usage } =
    await model.chat.completions.create({ messages, max_tokens: 9, logit_bias, ...request });
  const shares = choice.logprobs?.content.map(({ logprob }) => logprob);
  return { ...choice.message, shares, prompt: usage.prompt_tokens, cached: usage.prompt_tokens_details.cached_tokens };
};
const user = (content) => ({ role: "user", content }), said = ({ role, content }) => ({ role, content });
const forget = async (model) => { await model.setAdapters({}); await model.setAdapters({ adapter: 1 }); };
"""


@pytest.mark.parametrize("name", [*ONE_OF_EACH_FORWARD_PASS, "Phi-4-mini"])
def test_a_later_turn_reads_only_what_is_new_and_gives_the_same(js, name):
    first, *pairs = js(
        name,
        f"""{TURNS}
        return using({{}}, async (model) => {{
          const opening = [user({json.dumps(LONG_PROMPT)})], first = await ask(model, opening);
          // The next turn, the same again, and one whose template has rewritten the reply.
          const chats = [first, first, {{ role: "assistant", content: "Other." }}].map((reply) =>
            [...opening, said(reply), user("And?")]);
          const warm = await Array.fromAsync(chats.toSpliced(2), (chat) => ask(model, chat, {{ logprobs: true }}));
          await ask(model, opening);
          warm.push(await ask(model, chats[2], {{ logprobs: true }}));
          const cold = await Array.fromAsync(chats.slice(1), async (chat) =>
            (await forget(model), ask(model, chat, {{ logprobs: true }})));
          return [first, [warm[0], cold[0]], [warm[1], cold[0]], [warm[2], cold[1]]];
        }});""",
    )
    for warm, cold in pairs:
        assert warm["content"] == cold["content"] and warm["shares"] == pytest.approx(cold["shares"], abs=1e-4)
        assert cold["cached"] == 0 and warm["cached"] > first["prompt"] - 8
    # A recurrent state goes back to where the last batch of steps began.
    assert pairs[0][0]["cached"] >= first["prompt"] + (0 if name in ("LFM2", "Qwen3.5") else 8)


def test_the_kept_turn_saves_work_outlasts_a_call_that_changes_nothing_and_gives_way(js):
    cold, warm, same, other, after_room = js(
        "GPT-2",
        f"""{TURNS}
        const chat = [user("z".repeat(700))];
        const counted = async (model) => {{
          const before = gauges.dispatches, {{ cached }} = await ask(model, chat, {{ max_tokens: 1 }});
          return {{ cached, dispatches: gauges.dispatches - before }};
        }};
        const results = await using({{}}, async (model) => [
          await counted(model), await counted(model),
          await model.setAdapters({{ adapter: 1 }}).then(() => counted(model)),
          await model.setAdapters({{ adapter: 0.5 }}).then(() => counted(model)),
        ]);
        const gpuMemory = await using({{}}, async (model) => (await counted(model), gauges.peak));
        return using({{ gpuMemory }}, async (model) => {{
          await counted(model);
          await tokensOf(model, {{ prompt: "y".repeat(700), maxNewTokens: 1, measuring: undefined }});
          return [...results, await counted(model)];
        }});""",
    )
    assert warm == same and warm["cached"] > 700 and 2.5 * warm["dispatches"] < cold["dispatches"]
    assert cold["cached"] == other["cached"] == after_room["cached"] == 0
