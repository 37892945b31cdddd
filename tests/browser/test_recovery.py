"""The runtime goes on after the GPU runs out of memory, or cannot compile a kernel."""

import pytest
from support.gauges import GAUGES
from support.variants import COMPACT
from webpack_lora.tasks.harness import PageError

HELPERS = f"""{GAUGES}
const {{ load }} = await import("/site/chat-site/assets/webpack-lora.js");
const open = (site, options) => load(`/site/${{site}}/site.json`, {{ tuning: {COMPACT}, ...options }});
const paint = async (model) => (await model.generate({{ prompt: "a", width: 16, height: 16, steps: 1 }})).data.join();
"""
# As a driver does, it reports the buffer that passed its limit later, in an error scope.
SMALL_GPU = """
const { createBuffer, popErrorScope } = GPUDevice.prototype;
Object.assign(globalThis, { exhausted: false, limit: Infinity, refused: "no such text" });
GPUDevice.prototype.createBuffer = function (descriptor) {
  exhausted ||= gauges.held + descriptor.size > limit;
  return createBuffer.call(this, descriptor);
};
const { pushErrorScope, createShaderModule } = GPUDevice.prototype, scopes = [];
GPUDevice.prototype.pushErrorScope = function (filter) { scopes.push(filter), pushErrorScope.call(this, filter); };
GPUDevice.prototype.popErrorScope = function () {
  const error = popErrorScope.call(this);
  if (scopes.pop() !== "out-of-memory" || !(exhausted || gauges.held > limit)) return error;
  exhausted = false;
  return Promise.resolve(new GPUOutOfMemoryError("No room."));
};
GPUDevice.prototype.createShaderModule = function ({ label, code }) {
  // Each is a new text, since the tests keep compiled modules, and only a new one reports its error.
  const spoilt = new RegExp(refused, "s").test(label + code) ? `no WGSL ${Math.random()}` : "";
  return createShaderModule.call(this, { label, code: code + spoilt });
};
"""


@pytest.fixture(scope="module")
def browser(shared_browser, zoo):
    assert zoo.chat_site.parent == zoo.image_site.parent
    with shared_browser.serving(zoo.chat_site.parent) as opened:
        opened.evaluate(f"() => {{ {GAUGES} {SMALL_GPU} }}")
        yield opened


@pytest.fixture
def js(browser):
    reset = 'exhausted = false; limit = Infinity; refused = "no such text";'
    return lambda body: browser.evaluate(f"async () => {{ {reset} {HELPERS} {body} }}")


def test_a_picture_steps_down_while_loading_and_while_painting(js):
    right, *others, peak = js("""
        const pictures = [];
        for (const [loading, painting] of [[Infinity, Infinity], [2.5e6, 2.5e6], [Infinity, 2.5e6]]) {
          limit = loading;
          const model = await open("image-site");
          await model.setAdapters({ style: 0.5 });
          limit = painting;
          pictures.push(...(await Promise.all([paint(model), paint(model)])));
          globalThis.peaks = [...(globalThis.peaks ?? []), gauges.peak];
          model.dispose();
        }
        return [...pictures, peaks];""")
    assert others == [right] * 5 and peak[0] > 2.5e6 >= max(peak[1:])


def test_a_reply_goes_on_from_the_token_where_memory_ran_out(js):
    right, resumed, loads = js("""
        const results = [];
        let loads = 0;
        for (const failing of [0, 1]) {
          const model = await open("chat-site"), tokens = [], { destroy } = GPUDevice.prototype;
          GPUDevice.prototype.destroy = function () { loads++, destroy.call(this); };
          const onToken = (id) => tokens.push(id) === failing && (limit = gauges.held - 1);
          const options = { prompt: "a", maxNewTokens: 9, temperature: 1, seed: 1, repetitionPenalty: 2, onToken };
          results.push([(await Array.fromAsync(model.stream(options))).join(""), tokens]);
          GPUDevice.prototype.destroy = destroy;
          model.dispose();
        }
        return [...results, loads];""")
    assert resumed == right and len(right[1]) == 9 and loads > 0


def test_a_gpu_that_is_too_small_for_any_budget_is_named(js):
    with pytest.raises(PageError, match="GPU ran out of memory"):
        js("""const model = await open("image-site"); limit = 1000; await paint(model).finally(model.dispose);""")
    with pytest.raises(PageError, match="GPU ran out of memory"):
        js("""limit = 1000; await open("chat-site");""")


def test_later_work_that_is_over_a_lowered_budget_names_the_gpu_and_a_cancel_does_not_wait(js):
    cancelled, later = js("""
        const model = await open("image-site"), cancel = new AbortController(), { requestAdapter } = GPU.prototype;
        const { promise, resolve } = Promise.withResolvers();
        GPU.prototype.requestAdapter = function (options) {
          GPU.prototype.requestAdapter = requestAdapter;
          cancel.abort();
          return promise.then(() => requestAdapter.call(this, options));
        };
        exhausted = true;
        const failure = (options) => model.generate({ prompt: "a", steps: 1, ...options }).catch(String);
        const cancelled = await failure({ width: 16, height: 16, signal: cancel.signal });
        resolve();
        await paint(model);
        return [cancelled, await failure({ width: 512, height: 512 }).finally(model.dispose)];""")
    assert cancelled.startswith("AbortError") and later.startswith("GpuError: The GPU ran out of memory")


def test_another_variant_takes_over_from_one_that_compiles_for_the_tuner_alone(js):
    # The tuner tries heads of 64, and this model's have 12.
    right, again, message = js("""
        const say = async () => {
          const model = await open("chat-site", { tuning: { compactKernels: true } });
          const pieces = Array.fromAsync(model.stream({ prompt: "a", maxNewTokens: 3 }));
          return (await pieces.finally(model.dispose)).join("");
        };
        const right = await say();
        refused = "^attention-registers.*head \\\\* 12;";
        const again = await say();
        refused = "^attention.*head \\\\* 12;";
        return [right, again, await say().catch((error) => error.message)];""")
    assert again == right and "cannot compile the attention-" in message


def test_int8_is_used_only_where_it_is_asked_for(js):
    *precisions, refusal = js("""
        const tuning = { variants: { matmul: "tiles-64-int8" } }, found = [];
        for (const precision of [undefined, "float32", "int8"]) {
          const model = await open("chat-site", { tuning, precision });
          found.push(model.device.precision);
          model.dispose();
        }
        return [...found, await open("chat-site", { precision: "half" }).catch((error) => error.message)];""")
    assert precisions == ["float32", "float32", "int8"] and "float32, float16, int8" in refusal
