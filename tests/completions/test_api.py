"""Chat completions on a model in the browser, through OpenAI's own client."""

import json
import shutil

import pytest
import torch
from support import models
from support.variants import COMPACT
from webpack_lora import build

from bench import drivers
from bench.training.reference import dequantised

HELLO = [{"role": "user", "content": "What is a fox?"}]
HELPERS = f"""
const {{ Ajv, OpenAI, openAiFetch }} = await import("/site/openai.js");
const {{ load }} = await import("/site/site/assets/webpack-lora.js");
const model = await (globalThis.model ??= load("/site/site/site.json", {{ tuning: {COMPACT} }}));
const client = new OpenAI({{ apiKey: "none", fetch: openAiFetch(model), dangerouslyAllowBrowser: true }});
const usual = {{ model: "fox", messages: {json.dumps(HELLO)}, max_tokens: 14 }};
const create = (request, options) => client.chat.completions.create({{ ...usual, ...request }}, options);
"""
OBJECT = {"type": "object", "additionalProperties": False}
SCHEMAS = [
    OBJECT
    | {"properties": {"a": {"type": "string", "maxLength": 4}, "b": {"type": "boolean"}}, "required": ["a", "b"]},
    {"type": "array", "items": {"enum": ["\u72d0", "<think>", 1, None]}, "minItems": 2},
    {"type": "integer", "minimum": -20, "exclusiveMaximum": 300},
    {"type": "string", "minLength": 2, "maxLength": 3},
    {
        "$defs": {"node": OBJECT | {"properties": {"n": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}}}},
        "$ref": "#/$defs/node",
    },
]
TOOLS = [
    {"type": "function", "function": {"name": "look", "parameters": SCHEMAS[0]}},
    {"type": "function", "function": {"name": "look.up"}},
]


def tokenizer():
    words = models.tokenizer()
    words.add_tokens(["<think>", "</think>", "<tool_call>"])
    return words


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("completions")
    tokenizer().save_pretrained(models.save_language_model(root / "base", "llama"))
    shutil.copy(drivers.DIST / drivers.compile_module(drivers.WEB / "test" / "openai.ts"), root)
    return build(base=root / "base", converter=False, out=root / "site").out


@pytest.fixture(scope="module")
def js(shared_browser, site):
    with shared_browser.serving(site.parent) as browser:
        yield lambda body, given=None: browser.evaluate(f"async (given) => {{ {HELPERS} {body} }}", given)


@torch.no_grad()
def expected(site, count, frequency_penalty=0, presence_penalty=0, logit_bias=None):
    """Greedy tokens by OpenAI's formula, with the model's own log probabilities."""
    network, reply, shares = dequantised(models.language_model("llama"), site), [], []
    prompt = tokenizer().apply_chat_template(HELLO, add_generation_prompt=True, return_dict=False)
    for _ in range(count):
        logits = network(torch.tensor([prompt + reply])).logits[0, -1]
        shares.append(logits.log_softmax(-1))
        counts = torch.bincount(torch.tensor(reply, dtype=torch.long), minlength=len(logits))
        logits = logits - counts * frequency_penalty - (counts > 0) * presence_penalty
        for token, bias in (logit_bias or {}).items():
            logits[int(token)] += bias
        reply.append(int(logits.argmax()))
    return prompt, reply, shares


def test_the_grammar_is_fetched_only_by_a_request_that_needs_it(js):
    assert js(
        """
        const fetched = () => performance.getEntriesByType("resource").some(({ name }) => name.includes("grammar"));
        await create({ tools: given, max_tokens: 1 });
        const before = fetched();
        await create({ response_format: { type: "json_object" }, max_tokens: 1 });
        return [before, fetched()];""",
        TOOLS,
    ) == [False, True]


def test_a_reply_has_openais_shape_and_transformers_tokens_and_log_probabilities(js, site):
    whole, streamed = js("""
        const request = { logprobs: true, top_logprobs: 3 };
        const stream = () =>
          client.chat.completions.stream({ ...usual, ...request, stream_options: { include_usage: true } });
        return [await create(request), await stream().finalChatCompletion()];""")
    prompt, reply, shares = expected(site, 14)
    for completion in (whole, streamed):
        [choice] = completion["choices"]
        assert (completion["object"], completion["model"], choice["finish_reason"]) == (
            "chat.completion",
            "fox",
            "length",
        )
        assert choice["message"]["content"] == tokenizer().decode(reply, skip_special_tokens=True)
        counts = [completion["usage"][f"{kind}_tokens"] for kind in ("prompt", "completion", "total")]
        assert counts == [len(prompt), 14, len(prompt) + 14]
        tokens = choice["logprobs"]["content"]
        assert (
            bytes(byte for each in tokens for byte in each["bytes"] or ()).decode(errors="replace")
            == choice["message"]["content"]
        )
        found = [[each["logprob"], *(other["logprob"] for other in each["top_logprobs"])] for each in tokens]
        torch.testing.assert_close(
            torch.tensor(found), torch.stack(shares).topk(3).values[:, [0, 0, 1, 2]], atol=1e-4, rtol=0
        )
    assert streamed["usage"]["prompt_tokens_details"] == {"cached_tokens": len(prompt) - 1}


def test_the_penalties_and_biases_follow_openais_formula_in_batches_too(js, site):
    favoured = {"logit_bias": {"65": 3, "66": 2.5}}
    requests = [
        favoured,
        favoured | {"frequency_penalty": 0.6},
        favoured | {"presence_penalty": 2},
        {"presence_penalty": -2},
    ]
    found = js(
        "return Array.fromAsync(given, async (each) => (await create(each)).choices[0].message.content);", requests
    )
    assert found == [tokenizer().decode(expected(site, 14, **each)[1], skip_special_tokens=True) for each in requests]
    assert len(set(found)) == 4


def test_a_seed_repeats_a_reply_and_a_stop_or_a_stop_token_ends_it(js):
    first, again, other, stopped, ended = js(
        """
        const sampled = async (request) => (await create({ temperature: 1, seed: 1, ...request })).choices[0];
        const first = await sampled({ logit_bias: { 65: 4 } });
        const rest = [{}, { seed: 2 }, { stop: ["no such text", "b"] }].map((each) =>
          ({ logit_bias: { 65: 4 }, ...each }));
        return [first, ...await Array.fromAsync([...rest, { logit_bias: { [given]: 100 } }], sampled)];""",
        tokenizer().eos_token_id,
    )
    assert first == again != other and "b" in first["message"]["content"]
    assert (stopped["message"]["content"], stopped["finish_reason"]) == (
        first["message"]["content"].split("b")[0],
        "stop",
    )
    assert (ended["message"]["content"], ended["finish_reason"]) == ("", "stop")


def test_errors_and_aborts_reach_the_client_as_its_own(js):
    assert js("""
        const long = { messages: [{ role: "user", content: "z".repeat(3000) }], stream: true };
        const schema = { type: "string", pattern: "(?=a)" }, stop = new AbortController();
        const [full, unsupported] = await Array.fromAsync(
          [long, { response_format: { type: "json_schema", json_schema: { schema } } }], (each) =>
            create(each).catch((e) => e));
        let chunks = 0;
        for await (const _ of await create({ stream: true, max_tokens: 900 },
          { signal: stop.signal })) if (++chunks === 3) stop.abort();
        const after = await create({ max_tokens: 1 });
        return [full instanceof OpenAI.BadRequestError, full.code, /pattern/.test(unsupported.message), chunks < 9,
          after.object];
    """) == [True, "context_length_exceeded", True, True, "chat.completion"]


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.get("type", "recursive"))
def test_a_random_models_json_is_valid_against_its_schema(js, schema):
    found = js(
        """
        const response_format = { type: "json_schema", json_schema: { name: "any", schema: given } };
        const judge = new Ajv({ strict: false }).compile(given);
        return Array.fromAsync([1, 2, 3], async (seed) => {
          const [{ message, finish_reason }] =
            (await create({ response_format, seed, temperature: 1, max_tokens: 90 })).choices;
          return finish_reason === "length" ? null : judge(JSON.parse(message.content)) || message.content;
        });""",
        schema,
    )
    assert True in found and set(found) <= {True, None}


def test_json_follows_the_thinking_where_that_is_asked_for(js):
    words = tokenizer()
    eager = {str(words.convert_tokens_to_ids("</think>")): 4, str(words.eos_token_id): 50}
    message = js(
        """
        const response_format = { type: "json_schema", json_schema: { schema: { type: "boolean" } } };
        const request =
          { response_format, enable_thinking: true, logit_bias: given, temperature: 1, seed: 2, max_tokens: 90 };
        return (await create(request)).choices[0].message;""",
        eager,
    )
    assert message["reasoning_content"] and json.loads(message["content"]) in (True, False)


def test_a_demanded_call_is_valid_and_the_clients_own_loop_runs_it(js):
    ran, roles = js(
        """
        const ran = [], tools = given.map((tool) => ({ ...tool, function: { ...tool.function, parse: JSON.parse,
          function: (values) => (ran.push([tool.function.name, values]), "a fox") } }));
        const tool_choice = { type: "function", function: { name: "look" } };
        const runner =
          client.chat.completions.runTools({ ...usual, tools, tool_choice, max_tokens: 120, stream: true });
        await runner.done();
        await create({ messages: runner.messages, tools: given, max_tokens: 1 });
        return [ran, runner.messages.map(({ role }) => role)];""",
        TOOLS,
    )
    [(name, values)] = ran
    assert name == "look" and len(values["a"]) <= 4 and values["b"] in (True, False)
    assert roles == ["user", "assistant", "tool"]


@pytest.mark.parametrize("how", ["required", "strict", "beside a format"])
def test_a_call_that_the_model_begins_is_held_to_its_schema(js, how):
    words = tokenizer()
    [opening, end], tools = words.convert_tokens_to_ids(["<tool_call>", words.eos_token]), TOOLS[1:]
    request = {
        "required": {"tool_choice": "required"},
        "strict": {"tools": [{"type": "function", "function": tools[0]["function"] | {"strict": True}}]},
        "beside a format": {"response_format": {"type": "json_object"}},
    }[how]
    # It opens one call, and then prefers to stop.
    steering = {"logit_bias": {str(opening): 100, str(end): 50}, "max_tokens": 90, "parallel_tool_calls": False}
    [choice] = js("return (await create(given)).choices;", {"tools": tools, **steering, **request})
    assert choice["finish_reason"] == "tool_calls" and choice["message"]["content"] is None
    [call] = choice["message"]["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("look.up", {})


def test_the_workers_client_gives_the_same(js):
    deltas, relayed, code = js(
        """
        const worker =
          await (await import("/site/site/assets/webpack-lora-client.js")).load("/site/site/site.json", { tuning: %s });
        const request = { ...usual, response_format: { type: "json_object" } };
        const long = { messages: [{ role: "user", content: "z".repeat(3000) }] };
        const replies = await Array.fromAsync([model, worker], async (each) =>
          (await each.chat.completions.create(request)).choices);
        return [...replies, await worker.chat.completions.create(long).catch(({ code }) =>
          code).finally(worker.dispose)];
    """.replace("%s", COMPACT)
    )
    assert deltas == relayed and code == "context_length_exceeded"
