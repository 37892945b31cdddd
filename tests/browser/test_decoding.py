"""Several steps of a reply run before the host reads their tokens, and no caller can tell."""

import pytest
from support.gauges import GAUGES
from support.variants import COMPACT

HELPERS = f"""{GAUGES}
const {{ load }} = await import("/site/chat-site/assets/webpack-lora.js");
const model = await load("/site/chat-site/site.json", {{ tuning: {COMPACT} }});
// With a probe, each token is read before the next step.
const ONE_BY_ONE = {{ probe: {{ record() {{}} }} }};
const tokensOf = async ({{ after = () => {{}}, ...options }}) => {{
  const tokens = [], onToken = (id) => after(tokens.push(id));
  await Array.fromAsync(model.stream({{ prompt: "a fox", maxNewTokens: 14, onToken, ...options }}));
  return tokens;
}};
"""


@pytest.fixture(scope="module")
def js(shared_browser, zoo):
    script = "async () => {{ {} try {{ {} }} finally {{ model.dispose() }} }}"
    with shared_browser.serving(zoo.chat_site.parent) as browser:
        yield lambda body: browser.evaluate(script.format(HELPERS, body))


@pytest.mark.parametrize("options", ["", "repetitionPenalty: 0.5", "temperature: 2, seed: 3, repetitionPenalty: 3"])
def test_the_tokens_are_those_of_one_step_at_a_time(js, options):
    batched, single = js(f"return [await tokensOf({{ {options} }}), await tokensOf({{ ...ONE_BY_ONE, {options} }})];")
    assert batched == single and len(single) == 14


def test_a_change_of_adapters_counts_from_the_next_token(js):
    usual, batched, single = js("""
        const replies = [await tokensOf({ temperature: 1, seed: 1 })];
        for (const options of [{}, ONE_BY_ONE]) {
          const after = (count) => count === 3 && model.setAdapters({ manner: 3 });
          replies.push(await tokensOf({ temperature: 1, seed: 1, after, ...options }));
          await model.setAdapters({ tone: 1 });
        }
        return replies;""")
    assert batched == single and batched[:3] == usual[:3] and batched[3:6] != usual[3:6]


def test_a_cache_that_could_not_grow_is_not_kept_for_the_next_turn(js):
    usual, failure, after = js("""
        const messages = [{ role: "user", content: "a fox" }], { createBuffer } = GPUDevice.prototype;
        const cached = async (max_tokens) =>
          (await model.chat.completions.create({ messages, max_tokens })).usage.prompt_tokens_details.cached_tokens;
        await cached(1);
        const usual = await cached(1);
        GPUDevice.prototype.createBuffer = () => { throw new RangeError("No room."); };
        const failure = await cached(200).catch(String);
        GPUDevice.prototype.createBuffer = createBuffer;
        return [usual, failure, await cached(1)];""")
    assert usual > 0 and (failure, after) == ("RangeError: No room.", 0)


def test_a_stop_gives_no_further_token_and_does_not_wait_for_the_gpu(js):
    between_tokens, in_a_batch, same, leaked = js("""
        const before = await tokensOf({}), held = gauges.held, { mapAsync } = GPUBuffer.prototype;
        const stopped = async (when) => {
          const stop = new AbortController();
          let seen;
          const after = (count) => when((seen = count), () => stop.abort("stopped"));
          return [await tokensOf({ signal: stop.signal, after }).catch((reason) => reason), seen];
        };
        const results = [await stopped((count, abort) => count === 3 && abort())];
        // The read-back does not end until the reply has.
        const { promise: released, resolve: release } = Promise.withResolvers();
        results.push(await stopped((_, abort) => {
          GPUBuffer.prototype.mapAsync = function (...given) {
            abort();
            return released.then(() => mapAsync.apply(this, given));
          };
        }));
        GPUBuffer.prototype.mapAsync = mapAsync;
        release();
        return [...results, `${before}` === `${await tokensOf({})}`, gauges.held - held];""")
    assert (between_tokens, in_a_batch, same, leaked) == (["stopped", 3], ["stopped", 1], True, 0)
