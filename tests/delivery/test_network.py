"""Each thing that a network or a browser's storage can do ends in the right reply, or in a clear message."""

import hashlib
import shutil

import pytest
from support.static import visitor
from support.unreliable import unreliable
from support.variants import COMPACT
from support.zoo import contents, read_json
from webpack_lora import build

SHARD = "web_weights/shard_002"
# With this, `answer` gives the model's reply, and without it a hash of the uploaded weights.
REPLIES = "globalThis.replies = true;"
# Waits are a twentieth as long.
HELPERS = """
const usual = setTimeout;
globalThis.waits = [];
globalThis.setTimeout = (then, delay) => (waits.push(delay), usual(then, delay / 20));
globalThis.open = async (options) =>
  (await import("/assets/webpack-lora.js")).load("/site.json", { ...options, tuning: COMPACT });
globalThis.answer = async (strengths) => {
  const reports = (globalThis.reports = []);
  const { writeBuffer } = GPUQueue.prototype;
  let uploaded = 0;
  GPUQueue.prototype.writeBuffer = function (buffer, at, data, from, size) {
    for (const byte of new Uint8Array(data, from, size)) uploaded = (Math.imul(uploaded, 31) + byte) | 0;
    writeBuffer.call(this, buffer, at, data, from, size);
  };
  const model = await open({ onProgress: (each) => reports.push(each) }).finally(() => {
    GPUQueue.prototype.writeBuffer = writeBuffer;
  });
  // A hash of every weight that reached the GPU says as much as a reply, and compiles nothing.
  if (!globalThis.replies) return model.dispose(), uploaded;
  if (strengths) await model.setAdapters(strengths);
  const reply = Array.fromAsync(model.stream({ prompt: "a fox", maxNewTokens: 4 }));
  return (await reply.finally(model.dispose)).join("");
};
globalThis.stored = async () => {
  const cache = await caches.open("webpack-lora");
  const read = async (key) => [key.url, new Uint8Array(await (await cache.match(key)).arrayBuffer()).toHex()];
  return Promise.all((await cache.keys()).filter((key) => /[0-9a-f]{64}$/.test(key.url)).map(read));
};
"""


@pytest.fixture(scope="module")
def browser():
    with visitor() as browser:
        yield browser


@pytest.fixture(scope="module")
def right(browser, zoo):
    with unreliable(zoo.chat_site) as server, browser.new_context() as context:
        uploaded = reply(tab(context, server))
    assert isinstance(uploaded, int) and uploaded
    return uploaded


@pytest.fixture
def server(zoo, tmp_path):
    with unreliable(shutil.copytree(zoo.chat_site, tmp_path / "site")) as server:
        yield server


@pytest.fixture
def context(browser):
    with browser.new_context() as context:
        yield context


def tab(context, server, script=""):
    page = context.new_page()
    page.add_init_script(f"globalThis.COMPACT = {COMPACT};" + HELPERS + script)
    page.goto(f"{server.url}/assets/LICENSES.txt")
    return page


def reply(page, strengths=None):
    return page.evaluate("(strengths) => answer(strengths).catch((error) => `Error: ${error.message}`)", strengths)


def weights_asked(server):
    return [name for name, _ in server.asked if "web_weights" in name]


def assert_nothing_bad_is_cached(page):
    stored = page.evaluate("stored()")
    assert stored and all(address.endswith(hashlib.sha256(bytes.fromhex(data)).hexdigest()) for address, data in stored)


@pytest.mark.parametrize(
    "faults",
    [["drop"] * 8, ["stall"], [429, 503], ["login"], ["flip"], ["drop", "flip"], ["flip", *["drop"] * 6]],
    ids=str,
)
def test_a_passing_fault_is_outlasted(context, server, right, faults):
    server.faults[SHARD] = list(faults)
    page = tab(context, server)
    assert reply(page) == right and server.faults[SHARD] == []
    loaded = [report["loaded"] for report in page.evaluate("reports")]
    assert loaded == sorted(loaded) and loaded[-1] == page.evaluate("reports[0].total")
    resumed = [start for name, start in server.asked if SHARD in name][1]
    assert (resumed is not None) == (faults[0] in ("drop", "stall"))
    assert (3000 in page.evaluate("waits")) == (429 in faults)
    assert_nothing_bad_is_cached(page)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("drop", "connection failed"),
        (503, "answered 503"),
        (403, "answered 403"),
        ("login", "web page"),
        ("flip", "SHA-256"),
    ],
)
@pytest.mark.parametrize("storage", ["", "delete window.caches;"], ids=["cache", "no cache"])
def test_a_lasting_fault_is_named_and_does_not_outlive_itself(context, server, right, fault, words, storage):
    server.faults[SHARD], server.ranges = [fault] * 99, False
    page = tab(context, server, storage)
    message = reply(page)
    assert SHARD in message and words in message
    server.faults.clear()
    assert reply(page) == right


def test_a_second_visit_needs_no_network_and_a_new_adapter_only_itself(context, server):
    page = tab(context, server, REPLIES)
    right = reply(page)
    server.asked.clear()
    other = reply(tab(context, server, REPLIES), {"manner": 1})
    assert {name.split("/")[1] for name in weights_asked(server)} == {"web_weights_manner"}
    server.faults["site.json"] = ["login"]
    assert reply(page) == right
    context.set_offline(True)
    assert reply(page) == right != other == reply(page, {"manner": 1})


def test_shards_come_several_at_a_time_and_a_reload_keeps_those_that_came(context, server, right):
    server.faults[SHARD] = ["stall"]
    page = tab(context, server, "globalThis.setTimeout = usual;")
    with page.expect_request(lambda request: "web_weights/shard_005" in request.url):
        page.evaluate("void open()")
    assert not any("shard_006" in name for name in weights_asked(server))
    page.reload()
    assert reply(page) == right
    assert sum("shard_000" in name for name in weights_asked(server)) == 2, "The base's and the adapter's, once each."


def test_a_damaged_entry_is_fetched_again(context, server, right):
    page = tab(context, server)
    reply(page)
    page.evaluate("""async () => {
        const cache = await caches.open("webpack-lora");
        for (const [key, hex] of await stored()) await cache.put(key, new Response(Uint8Array.fromHex(hex).reverse()));
    }""")
    assert reply(page) == right
    assert_nothing_bad_is_cached(page)


def test_a_full_quota(context, server, right):
    page = tab(context, server)
    context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", {"origin": server.url, "quotaSize": 40_000})
    assert reply(page) == right
    assert len(page.evaluate("stored()")) < len(weights_asked(server))


def test_a_redeploy_takes_the_old_versions_room_where_there_is_less_than_the_browser_said(
    context, server, zoo, tmp_path
):
    page = tab(context, server, "StorageManager.prototype.estimate = async () => ({});")
    reply(page)
    storage, origin = context.new_cdp_session(page), {"origin": server.url}
    used = storage.send("Storage.getUsageAndQuota", origin)["usage"]
    storage.send("Storage.overrideQuotaForOrigin", origin | {"quotaSize": used + 30_000})
    new = contents(build(zoo.tone, quant="int6", shard_size="16KiB", converter=False, out=tmp_path / "site").out)
    reply(page)
    stored = {address[-64:] for address, _ in page.evaluate("stored()")}
    assert {sha256 for name, sha256 in new.items() if "shard_" in name} <= stored


def test_shards_stay_when_there_is_no_room_for_their_new_manifest(context, server, zoo, tmp_path):
    page = tab(context, server)
    reply(page)
    base = shutil.copytree(zoo.llama, tmp_path / "base")
    (base / "LICENSE").write_text("New terms.")
    site = contents(build(zoo.tone, base=base, shard_size="16KiB", converter=False, out=tmp_path / "site").out)
    page.evaluate(
        """(hash) => {
        const { put } = Cache.prototype;
        Cache.prototype.put = function (key, value) {
          return key.endsWith(hash) ? Promise.reject(new Error("The quota is exceeded.")) : put.call(this, key, value);
        }; }""",
        site["web_weights/manifest.json"],
    )
    server.asked.clear()
    reply(page)
    assert "/web_weights/manifest.json" in weights_asked(server)
    assert not [name for name in weights_asked(server) if "shard_" in name]


def test_two_tabs_download_each_file_once(context, server, right):
    pages = [tab(context, server, "globalThis.setTimeout = usual;") for _ in range(2)]
    server.faults[SHARD] = ["stall"]
    for page in pages:
        page.evaluate("void (globalThis.pending = answer())")
    pages[0].wait_for_function("globalThis.reports?.length > 4")
    server.released.set()
    assert [page.evaluate("pending") for page in pages] == [right, right]
    assert len(weights_asked(server)) == len(set(weights_asked(server)))


def test_a_redeploy_is_seen_at_once_and_its_base_is_not_fetched_again(context, server, zoo, tmp_path):
    page = tab(context, server, REPLIES)
    before, expected = reply(page), reply(page, {"manner": 1})
    build(zoo.manner, name="tone", shard_size="16KiB", out=tmp_path / "site")
    server.asked.clear()
    server.faults["site.json"] = [503, 429]
    assert reply(page) == expected != before
    assert weights_asked(server) == ["/web_weights_tone/manifest.json"]


def test_a_version_serves_offline_until_the_next_has_loaded(context, server, zoo, tmp_path, right):
    page = tab(context, server)
    reply(page)
    build(zoo.tone, quant="int6", shard_size="16KiB", converter=False, out=tmp_path / "site")
    server.faults[SHARD] = [403] * 99
    assert "403" in reply(page)
    context.set_offline(True)
    assert reply(page) == right

    # That load has not removed what had come of the new version.
    context.set_offline(False)
    server.faults.clear()
    server.asked.clear()
    new = reply(page)
    assert new != right and not any("web_weights/shard_000" in name for name in weights_asked(server))
    context.set_offline(True)
    assert reply(page) == new


def test_a_download_that_outlasts_a_clearing_is_kept(context, server, right):
    page = tab(context, server, "globalThis.setTimeout = usual;")
    server.faults["web_weights/shard_000"] = ["stall"]
    with page.expect_request(lambda request: "web_weights/shard_000" in request.url):
        page.evaluate("void (globalThis.pending = answer())")
    page.evaluate("caches.delete('webpack-lora')")
    server.released.set()
    assert page.evaluate("pending") == right
    server.asked.clear()
    assert reply(page) == right and not any("web_weights/shard_000" in name for name in weights_asked(server))


def test_a_script_that_stalls_can_be_given_up(context, server):
    server.faults["trainer.js"] = ["stall"]
    train = "model.train({ examples: [], signal: AbortSignal.timeout(50) })"
    script = f"open().then((model) => Promise.race([{train}, new Promise((late) => usual(late, 10_000))]))"
    page = tab(context, server, "globalThis.usual = usual;")
    assert page.evaluate(f"{script}.catch((error) => error.name)") == "TimeoutError"


@pytest.mark.parametrize("denied", [["query"], ["query", "request"]])
def test_where_locks_are_denied_files_are_still_kept_and_removed(context, server, zoo, tmp_path, right, denied):
    refusal = "async () => { throw new DOMException('It is not allowed in this context', 'SecurityError'); }"
    page = tab(context, server, "".join(f"LockManager.prototype.{name} = {refusal};" for name in denied))
    assert reply(page) == right
    old = {address for address, _ in page.evaluate("stored()")}
    build(zoo.tone, alpha=3, shard_size="1MB", converter=False, out=tmp_path / "site")
    assert isinstance(reply(page), int)
    assert len(old - {address for address, _ in page.evaluate("stored()")}) > len(old) / 2


def test_files_go_once_no_site_and_no_loaded_model_uses_them(context, server, zoo, tmp_path):
    def kept(site):
        stored = {address[-64:] for address, _ in page.evaluate("stored()")}
        return {sha256 in stored for name, sha256 in site.items() if "shard_" in name and "manner" not in name}

    old, page, open_tab = contents(tmp_path / "site"), tab(context, server), tab(context, server)
    other = contents(build(zoo.tone, alpha=2, quant="int4", converter=False, out=tmp_path / "site" / "other").out)
    page.evaluate("""async () => (await (await import("/assets/webpack-lora.js"))
        .load("/other/site.json", { tuning: COMPACT })).dispose()""")
    open_tab.evaluate("async () => void (globalThis.model = await open())")
    new = contents(build(zoo.tone, alpha=3, shard_size="1MB", converter=False, out=tmp_path / "site").out)
    reply(page)
    assert kept(old) == {True}
    open_tab.evaluate("model.dispose()")
    reply(page)
    assert (kept(old), kept(new), kept(other)) == ({False}, {True}, {True})


def test_weights_over_the_budget_stream_from_storage_or_say_that_it_is_full(context, zoo):
    small = "const plain = open; open = (options) => plain({ ...options, gpuMemory: 1_500_000 });"
    paint = "async () => (await model.generate({ prompt: 'a fox', width: 8, height: 8 })).data.join()"
    with unreliable(zoo.image_site) as server:
        page = tab(context, server, small)
        storage = context.new_cdp_session(page)
        storage.send("Storage.overrideQuotaForOrigin", {"origin": server.url, "quotaSize": 500_000})
        assert "storage has no room" in page.evaluate("open().catch((error) => error.message)")
        storage.send("Storage.overrideQuotaForOrigin", {"origin": server.url})
        whole = tab(context, server)
        for each in (page, whole):
            each.evaluate("async () => void (globalThis.model = await open())")
        context.set_offline(True)
        assert page.evaluate(paint) == whole.evaluate(paint)


def test_a_model_that_only_just_fits_is_not_downloaded_again_for_every_step(context, zoo):
    size = read_json(zoo.image_site / "site.json")["base"]["shard_bytes"]
    paint = """model.generate({ prompt: "a fox", width: 32, height: 32, steps: 8 })
        .then(({ width }) => width, (error) => error.message)"""
    with unreliable(zoo.image_site) as server:
        page = tab(context, server)
        storage, origin = context.new_cdp_session(page), {"origin": server.url}
        storage.send("Storage.overrideQuotaForOrigin", origin | {"quotaSize": 1000})
        page.evaluate("async (gpuMemory) => void (globalThis.model = await open({ gpuMemory }))", size)
        assert "storage has no room" in page.evaluate(paint)
        storage.send("Storage.overrideQuotaForOrigin", origin)
        assert page.evaluate(paint) == 32
