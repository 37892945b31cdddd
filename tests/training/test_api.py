"""`model.train`, as an application would call it."""

import base64
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support import models
from support.packed import assert_close, read_updates, relative
from support.training import CHATS
from support.zoo import read_json
from webpack_lora import pack

from bench.training.reference import labelled

ON_CHAT = """return using("chat-site", {}, async (model) => {
  await model.setAdapters({});
  const usual = { examples: given.examples, steps: 8, batchSize: 2, learningRate: 0.02, keep: false };
  const train = (options) => model.train({ ...usual, ...options });
  const zip = async (name) => base64(new Uint8Array(await (await model.exportAdapter(name)).arrayBuffer()));
  const pausedAt = (last, options) => {
    const controller = new AbortController();
    const onStep = (step) => step === last && controller.abort();
    return train({ ...options, onStep, signal: controller.signal }).catch(({ name }) => name);
  };
  BODY
});"""


@pytest.fixture
def chat(js):
    return lambda body, module="webpack-lora": js(ON_CHAT.replace("BODY", body), module, examples=CHATS)


def unzipped(data):
    return zipfile.ZipFile(io.BytesIO(base64.b64decode(data)))


def factors_in(data):
    return safetensors.numpy.load(unzipped(data).read("adapter_model.safetensors"))


def test_the_result_is_on_and_its_rounded_factors_are_the_packers(chat, zoo, tmp_path):
    before, result, after, off, listed, saved, packed = chat("""
        const before = await say(model);
        const { adapter, ...result } = await train({ name: "mine", rank: 5, alpha: 20, heldOut: 1, withFiles: true });
        const [after, listed] = [await say(model), model.adapters.at(-1)];
        await model.setAdapters({});
        const files = [...adapter.files].map(async ([name, file]) => [name, base64(await file.bytes())]);
        return [before, result, after, await say(model), listed, await zip("mine"), await Promise.all(files)];""")
    assert off == before != after
    assert listed == {"name": "mine", "strength": 1, "blocks": 1, "own": True}
    assert (len(result["losses"]), result["parameters"], result["problem"]) == (8, 3 * 5 * (96 + 72), None)
    held_out = result["heldOutLosses"]
    assert [each["step"] for each in held_out] == list(range(1, 9)) and held_out[-1]["loss"] < held_out[0]["loss"]

    unzipped(saved).extractall(tmp_path / "peft")
    (tmp_path / "browser" / "peft").mkdir(parents=True)
    for name, data in packed:
        (tmp_path / "browser" / name).write_bytes(base64.b64decode(data))
    theirs = pack(tmp_path / "peft", base=zoo.llama, out=tmp_path / "packed").out
    assert_close(read_updates(tmp_path / "browser"), read_updates(theirs), within=1e-3)


def test_the_factors_start_as_pefts_do(chat):
    # B is zero, so the first step leaves A as it was drawn, and moves each of B's values by the learning rate.
    first, again, other = map(
        factors_in,
        chat("""
        const made = [];
        for (const seed of [1, 1, 2]) {
          await model.setAdapters({});
          made.push(await zip((await train({ steps: 1, seed, targets: ["down_proj"], rank: 32 })).name));
        }
        return made;"""),
    )
    down, up = (f"base_model.model.model.layers.1.mlp.down_proj.lora_{letter}.weight" for letter in "AB")
    spread = first[down] * 80**0.5
    assert (
        0.99 < abs(spread).max() <= 1 and spread.std() == pytest.approx(3**-0.5, rel=0.03) and abs(spread.mean()) < 0.05
    )
    assert np.median(abs(first[up])) == pytest.approx(0.02, rel=1e-3)
    assert (first[down] == again[down]).all() and (first[down] != other[down]).all()


def test_a_paused_run_goes_on_exactly_in_a_worker(chat):
    whole, paused, reported, resumed, stopped = chat(
        """
        const whole = await train({ name: "mine", heldOut: 2 });
        const paused = await pausedAt(3, { name: "mine", heldOut: 2, keep: true });
        const reported = [];
        const resumed = await train({ name: "mine", heldOut: 2, onStep: (step) => reported.push(step) });
        await pausedAt(2, { name: "mine", steps: 500 });
        return [whole, paused, reported, resumed, await train({ name: "mine", steps: 500, stopAfter: 0 })];""",
        "webpack-lora-client",
    )
    assert (paused, reported, resumed["losses"]) == ("AbortError", list(range(1, 9)), whole["losses"])
    assert 2 <= len(stopped["losses"]) < 500


def test_a_checkpoint_serves_only_its_own_run(chat):
    refusals = chat("""
        await pausedAt(3);
        const stop = (options) => train({ stopAfter: 0, ...options }).then(({ losses }) => losses.length, String);
        const others = [await stop({ learningRate: 0.01 }), await stop({ examples: given.examples.toReversed() })];
        await model.setAdapters({ tone: 1 });
        others.push(await stop());
        await model.setAdapters({});
        return [...others, await stop()];""")
    assert refusals == ["Error: Training ended before it had changed anything. Let it take more steps."] * 3 + [3]


def test_two_models_of_a_site_keep_their_results_under_different_names(chat):
    assert chat("""
        return using("chat-site", {}, async (other) => {
          const first = await train({ steps: 1, keep: true });
          const second = await other.train({ ...usual, steps: 1, keep: true });
          await Promise.all([model.removeAdapter(first.name), other.removeAdapter(second.name)]);
          return [first.name, second.name];
        });""") == ["trained", "trained-2"]


def test_a_result_that_fits_only_in_its_checkpoints_place_is_kept(chat):
    warnings, listed = chat("""
        const [warnings, { put, delete: remove }] = [[], IDBObjectStore.prototype];
        let isFull = true;
        IDBObjectStore.prototype.put = function (...given) {
          if (isFull && this.name === "adapters") throw new DOMException("It is full.", "QuotaExceededError");
          return put.apply(this, given);
        };
        IDBObjectStore.prototype.delete = function (key) {
          isFull = false;
          return remove.call(this, key);
        };
        await train({ name: "tight", keep: true, onWarning: (message) => warnings.push(message) })
          .finally(() => Object.assign(IDBObjectStore.prototype, { put, delete: remove }));
        const listed = await using("chat-site", {}, async ({ adapters }) => adapters.at(-1).name);
        await model.removeAdapter("tight");
        return [warnings, listed];""")
    assert (warnings, listed) == ([], "tight")


def test_a_checkpoint_that_a_release_stored_can_be_kept(js):
    stored = read_json(Path(__file__).parents[1] / "formats/browser-storage/checkpoint.json")
    losses, saved = js(
        """
        const state = { ...given.state, values: Float32Array.from(given.state.values) };
        const opening = indexedDB.open("webpack-lora-training");
        opening.onupgradeneeded = () => opening.result.createObjectStore("runs");
        await new Promise((resolve) => (opening.onsuccess = resolve));
        const key = [`${location.origin}/site/chat-site/site.json`, "checkpoint"];
        opening.result.transaction("runs", "readwrite").objectStore("runs").put({ ...given, state }, key);
        return using("chat-site", {}, async (model) => {
          const { name, losses } = await model.train({ paused: "take", keep: false });
          return [losses, base64(await (await model.exportAdapter(name)).bytes())];
        });""",
        **stored,
    )
    down, up = (
        factors_in(saved)[f"base_model.model.{stored['places'][0]['name']}.lora_{each}.weight"] for each in "AB"
    )
    assert losses == [6.5] and b'"lora_alpha": 4' in unzipped(saved).read("adapter_config.json")
    assert (down == np.arange(96).reshape(2, 48)).all() and (up == np.arange(96, 144).reshape(2, 24).T).all()


def test_training_goes_on_from_an_adapter_which_it_turns_off(chat, zoo):
    earlier, later, from_site, listed = chat("""
        await train({ name: "first", alpha: 3 });
        await train({ name: "second", from: "first", steps: 1, learningRate: 1e-9 });
        const listed = model.adapters.filter(({ strength }) => strength).map(({ name }) => name);
        await train({ name: "third", from: "manner", steps: 1, learningRate: 1e-9 });
        return [await zip("first"), await zip("second"), await zip("third"), listed];""")
    assert listed == ["second"]
    assert unzipped(earlier).read("adapter_config.json") == unzipped(later).read("adapter_config.json")
    assert all(relative(factors_in(later)[name], values) < 1e-6 for name, values in factors_in(earlier).items())
    for layer, update in read_updates(zoo.chat_site / "web_weights_manner").items():
        down, up = (factors_in(from_site)[f"base_model.model.{layer}.lora_{letter}.weight"] for letter in "AB")
        assert relative(up @ down, update) < 1e-5


def test_a_loss_that_is_not_finite_keeps_the_last_good_step(chat):
    result, kept, stopped, reply = chat("""
        const { prototype: queue } = GPUQueue;
        const write = queue.writeBuffer;
        // From the fifth step on, RoPE's angles are NaN.
        const onStep = (step) => {
          if (step < 4) return;
          queue.writeBuffer = function (buffer, at, data, from, bytes) {
            const values = new Float32Array(data, from, bytes / 4);
            if (values[0] === 1 && values[1] === 0) values.fill(NaN);
            return write.call(this, buffer, at, data, from, bytes);
          };
        };
        const result = await train({ name: "mine", onStep }).finally(() => (queue.writeBuffer = write));
        const kept = await zip("mine");
        await train({ name: "mine", stopAfter: 3 });
        return [result, kept, await zip("mine"), await say(model)];""")
    assert len(result["losses"]) == 3 and np.isfinite(result["losses"]).all() and reply
    assert "not finite at step 5, so training stopped. Lower the learning rate." in result["problem"]
    assert all((factors_in(kept)[name] == values).all() for name, values in factors_in(stopped).items())


def test_examples_that_are_cut_are_counted(chat):
    result, warnings = chat("""
        const warnings = [];
        return [await train({ steps: 1, maxLength: 17, onWarning: (text) => warnings.push(text) }), warnings];""")
    pairs = [labelled(models.tokenizer(), record) for record in CHATS]
    cut, empty = sum(len(ids) > 17 for ids, _ in pairs), sum(set(labels[:17]) == {-100} for _, labels in pairs)
    assert result["truncated"] == cut and 0 < empty < cut
    assert warnings[0] == f"Cut {cut} examples of 6 to 17 tokens."
    assert warnings[1].startswith(f"Left out {empty} example") and len(warnings) == 2


REFUSED = {
    "learning_rate: 1": "no option learning_rate",
    "resolution: 64": "no option resolution",
    "rank: 257": "rank must be at most 256",
    "learningRate: 0": "learningRate must be above 0",
    "epochs: 2": "steps or epochs, not both",
    "schedule: 'step'": "schedule must be one of cosine, linear, constant",
    "targets: ['q_proj', 'c_attn']": 'no linear layer named "c_attn". It has: ',
    "targets: ['embed_tokens']": 'no linear layer named "embed_tokens"',
    "heldOut: 6": "would leave none to train on",
    "maxLength: 3": "No example has anything to learn",
    "name: 'tone'": 'cannot be named "tone"',
    "from: 'nobody'": 'no adapter named "nobody"',
    "from: 'tone', rank: 8": "its rank is 4, not 8",
    "from: 'tone', targets: ['q_proj']": "its layers are not those that the targets name",
    "learningRate: 3e38, steps: 1": "The update overflowed at step 1",
    "examples: 'text'": "examples must be a list",
    "examples: [{ text: 'a' }, {}]": "Example 2: a record needs",
    "examples: new Blob([new Uint8Array(2 ** 26 + 1)])": "and the limit is 67.1 MB",
    "learningRate: 1e30": "overflowed and left no gradient at step 2",
}


def test_bad_options_are_refused_by_name_and_change_nothing(chat):
    calls = ", ".join(f"await train({{ {options} }}).catch(String)" for options in REFUSED)
    *messages, listed = chat(f"""
        const messages = [{calls}];
        return [...messages, model.adapters.map(({{ name }}) => name)];""")
    assert [
        (found, wanted) for found, wanted in zip(messages, REFUSED.values(), strict=True) if wanted not in found
    ] == []
    assert listed == ["tone", "manner"]


def test_factors_that_cannot_fit_are_refused_with_advice_for_training(js):
    options = {"examples": CHATS, "rank": 256, "targets": "all-linear"}
    message = js(
        'return using("chat-site", { gpuMemory: 2 ** 21 }, (model) => model.train(given).catch(String))', **options
    )
    assert "the budget is 2.0 MiB. Raise the budget, or use a lower rank, fewer layers" in message


def test_a_run_gives_back_its_memory(chat):
    assert (
        chat("""
        const live = new Set();
        const { prototype: device } = GPUDevice, { prototype: buffer } = GPUBuffer;
        const [create, destroy] = [device.createBuffer, buffer.destroy];
        device.createBuffer = function (about) { const made = create.call(this, about); live.add(made); return made; };
        buffer.destroy = function () { live.delete(this); destroy.call(this); };
        await pausedAt(1, { seed: 9 });
        await model.removeAdapter((await train()).name);
        [device.createBuffer, buffer.destroy] = [create, destroy];
        return live.size;""")
        == 0
    )
