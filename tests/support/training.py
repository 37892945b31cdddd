"""Examples to train on, and a way of training in a browser."""

import json

from support.variants import COMPACT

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
// They outlast an attempt that fails, since the next may resume from its checkpoint and so not repeat the first step.
let gradients;
/** Trains, and adds the first step's gradients to the result. */
const observed = async (model, options) => {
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
