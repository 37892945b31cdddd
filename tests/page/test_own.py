"""A visitor's own adapter, converted under Pyodide."""

import hashlib
import json
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect
from safetensors.torch import load_file
from support import models
from support.commands import run_apart
from support.pages import MARKUP, SAVING_DATA, assert_accessible, button, drop, ended, saved, switch
from support.trainers import save, save_gguf
from webpack_lora import build, pack

SMALL = {"size": "16x16", "prompt_length": 16, "steps": 1, "examples": "a fox"}
LAYER = "lora_unet_double_blocks_0_img_attn_qkv"


@pytest.fixture(scope="module")
def site(zoo):
    return build(zoo.style, base=zoo.klein("even"), out=zoo.root / "own-site", **SMALL).out


def kohya_file(path, width=128, **metadata):
    torch.manual_seed(0)
    factors = {"lora_down.weight": torch.randn(5, width), "lora_up.weight": torch.randn(3 * width, 5) / 9}
    tensors = {f"{LAYER}.{key}": value.bfloat16() for key, value in (factors | {"alpha": torch.tensor(2)}).items()}
    return save(Path(path), tensors, metadata)


def lokr_file(path):
    return save(
        Path(path), {"lycoris_proj_out.lokr_w1": torch.ones(4, 4), "lycoris_proj_out.lokr_w2": torch.ones(8, 32)}
    )


def zip_of(page, name):
    with page.expect_download() as download:
        button(page, f"Save {name} as zip").click()
    download.value.save_as(download.value.suggested_filename)
    return Path(download.value.suggested_filename)


def assert_same_shards(archive, source):
    folder = pack(source, out=f"{archive.stem}-packed").out
    with zipfile.ZipFile(archive) as opened:
        ours = {name: hashlib.sha256(opened.read(name)).digest() for name in opened.namelist() if ".bin" in name}
    assert ours and ours == {path.name: hashlib.sha256(path.read_bytes()).digest() for path in folder.glob("*.bin")}


def test_it_paints_stacks_outlasts_a_reload_builds_and_goes(cli, visit, zoo, site):
    file = kohya_file("Ink wash.safetensors", **{"modelspec.trigger_phrase": MARKUP})
    page = visit(site)
    sent = []
    page.on("request", lambda request: request.method == "GET" or sent.append(request.url))
    before = saved(page)
    assert not any("converter" in address for address in page.fetched)

    drop(page, file)
    expect(page.get_by_text("With style + Ink-wash")).to_be_visible()
    page.get_by_label("Strength of Ink-wash").fill("0.5")
    stacked = saved(page)
    assert sent == [] and not np.array_equal(stacked, before)
    expect(button(page, MARKUP)).to_be_visible()
    button(page, "Copy link").click()
    expect(page.locator("#shared")).to_contain_text("needs your own LoRA Ink-wash")
    assert_accessible(page)

    page.fetched.clear()
    page.reload()
    assert np.array_equal(saved(page), stacked)
    assert not any("converter" in address for address in page.fetched)

    archive = zip_of(page, "Ink-wash")
    assert_same_shards(archive, file)
    cli("build", zoo.style, archive, "--base", zoo.klein("even"), "--size=16x16", "--prompt-length=16").succeeded()
    cli("run", "--prompt=a fox", "--adapter=style", "--adapter=Ink-wash:0.5", "--steps=1", "--out=run.png").succeeded()
    assert np.array_equal(Image.open("run.png").convert("RGB"), stacked)

    button(page, "Remove Ink-wash").click()
    expect(page.get_by_text("With style", exact=True)).to_be_visible()
    assert np.array_equal(saved(page), before)
    page.reload()
    ended(page)
    expect(switch(page, "Ink-wash")).to_have_count(0)


def test_diffusers_files_and_a_peft_pickle_with_blocks_give_the_command_lines_shards(cli, visit, zoo, site):
    page, style = visit(site), shutil.copytree(zoo.style, Path("style"))
    (style / "README.md").write_text("---\nlicense: mit\ninstance_prompt: ohwx\n---\n# Mine")
    (style / "LICENSE").write_text("My terms.")
    page.evaluate("""() => new MutationObserver(([{ target }]) => (window.shown ??= []).push(target.position))
        .observe(document.querySelector("#own progress"), { attributeFilter: ["value"] })""")
    drop(page, style)
    assert_same_shards(zip_of(page, "style-2"), style)
    expect(button(page, "ohwx")).to_be_visible()
    shown = page.evaluate("shown")
    assert shown == sorted(shown) and len(set(shown)) > 10 and shown[-1] == 1
    with zipfile.ZipFile("style-2.zip") as archive:
        assert archive.read("LICENSE") == b"My terms." and json.loads(archive.read("manifest.json"))["title"] == "Mine"

    folder = shutil.copytree(zoo.manner, Path("pickled"))
    weights = folder / "adapter_model.safetensors"
    torch.save({name: value.half() for name, value in load_file(weights).items()}, folder / "adapter_model.bin")
    weights.unlink()
    spans = [{"start": 0, "end": 3, "alpha": 1}, {"start": 3, "end": 20, "alpha": 17}]
    (folder / "mega_lora_blocks.json").write_text(json.dumps({"model.layers.1.self_attn.q_proj": spans}))
    models.tokenizer().save_pretrained(folder)
    page = visit(zoo.chat_site, "#length=2")
    expect(page.get_by_label("Try your own")).to_be_enabled()
    page.get_by_label("Try your own").set_input_files(list(folder.iterdir()))
    assert_same_shards(zip_of(page, "my-adapter"), folder)
    assert not any("shard" in address for address in page.fetched)

    page.get_by_text("2 rank blocks").click()
    page.get_by_label("Block 2 of my-adapter").fill("0")
    page.get_by_label("Message").fill("Hello")
    button(page, "Send").click()
    ended(page)
    expect(page.get_by_text("With tone + my-adapter")).to_be_visible()


def test_a_wrong_file_gets_the_command_lines_message_and_the_page_goes_on(cli, visit, zoo, site):
    shutil.copytree(zoo.klein("even"), "even")
    page, file = visit(site), kohya_file("wide.safetensors", width=64)
    before, message = saved(page), cli("build", file, "--base", "even").err.partition("error: ")[2].strip()
    drop(page, file)
    expect(page.locator("#own").get_by_role("alert")).to_have_text(message)
    expect(page.get_by_text("This page takes no flags")).to_be_visible()
    button(page, "Shuffle").click()
    assert not np.array_equal(saved(page), before)

    cli("pack", lokr_file("lokr.safetensors"), "--out", "packed").succeeded()
    drop(page, shutil.make_archive("packed", "zip", "packed"))
    expect(page.get_by_text("With style + lokr")).to_be_visible()


def test_a_conversion_can_be_stopped_and_works_without_storage(cli, visit, site):
    page = visit(site, script="IDBFactory.prototype.open = () => { throw new Error('Storage is off.'); }")
    ended(page)
    drop(page, kohya_file("ink.safetensors"))
    expect(page.get_by_role("progressbar", name="Conversion")).to_be_visible()
    button(page, "Stop converting").click()
    expect(page.get_by_text("Cancelled the conversion.")).to_be_visible()
    expect(switch(page, "ink")).to_have_count(0)

    drop(page, "ink.safetensors")
    expect(page.get_by_text("ink will be gone after a reload")).to_be_visible()
    expect(page.get_by_text("With style + ink")).to_be_visible()


def test_one_that_is_replaced_during_a_download_or_whose_name_the_site_takes(cli, visit, zoo, gate):
    options = {"base": zoo.klein("even"), "out": zoo.root / "changing", **SMALL}
    page = visit(build(zoo.style, **options).out, script=SAVING_DATA)
    expect(page.locator("#start")).to_be_enabled()
    drop(page, kohya_file("ink.safetensors"))
    expect(switch(page, "ink")).to_be_checked()
    switch(page, "ink").uncheck()
    gate.clear()
    page.locator("#start").click()
    expect(page.get_by_role("status")).to_have_text("Downloading")
    button(page, "Remove ink").click()
    gate.set()
    ended(page)
    drop(page, shutil.copy(zoo.style / "pytorch_lora_weights.safetensors", "ink.safetensors"))
    expect(page.get_by_text("With style + ink")).to_be_visible()
    doubled = saved(page)

    build(zoo.style, name="ink", **options)
    page.reload()
    switch(page, "ink-2").check()
    page.locator("#start").click()
    assert np.array_equal(saved(page), doubled)


def test_two_that_have_had_one_name_are_told_apart_and_a_removal_can_be_undone(visit, zoo, site, tmp_path):
    name, page = "my-adapter", visit(site)
    standard = kohya_file(tmp_path / "pytorch_lora_weights.safetensors")
    drop(page, standard, kohya_file(tmp_path / "beside.safetensors"))
    expect(page.get_by_text(f"With style + {name}")).to_be_visible()
    expect(page.locator("#own")).to_contain_text("was read, and not beside.safetensors")
    page.get_by_label(f"Strength of {name}").fill("0.5")
    first, history = saved(page), page.locator("#history button")
    button(page, f"Remove {name}").click()
    expect(page.get_by_text("With style", exact=True)).to_be_visible()
    button(page, f"Bring back {name}").click()
    expect(page.get_by_text(f"With style + {name}")).to_be_visible()
    assert np.array_equal(saved(page), first)
    older_tab = page.context.new_page()
    older_tab.goto(page.url)
    ended(older_tab)

    button(page, f"Remove {name}").click()
    expect(page.get_by_text("With style", exact=True)).to_be_visible()
    drop(page, zoo.style / standard.name)
    expect(page.get_by_text(f"With style + {name}")).to_be_visible()
    second = saved(page)
    button(older_tab, f"Remove {name}").click()
    expect(older_tab.get_by_text(f"Removed {name}.")).to_be_visible()

    history.nth(2).click()
    expect(page.locator("#problem")).to_contain_text(f"adapter {name} (another has its name now)")
    expect(switch(page, name)).not_to_be_checked()
    button(page, "Copy link").click()
    expect(page.locator("#shared")).to_contain_text(f"needs your own LoRA {name}")
    history.first.click()
    page.reload()
    assert np.array_equal(saved(page), second) and not np.array_equal(first, second)


def test_one_whose_files_the_browser_has_lost_can_be_removed(visit, site):
    page = visit(site, script=SAVING_DATA)
    expect(page.locator("#start")).to_be_enabled()
    page.evaluate("""() => new Promise((resolve) => {
        indexedDB.open("webpack-lora").onsuccess = ({ target }) => {
          const transaction = target.result.transaction("adapters", "readwrite");
          const adapter = { name: "lost", files: new Map(), blocks: 1, triggerWords: [] };
          transaction.objectStore("adapters").put(adapter, [new URL("site.json", location).href, "lost"]);
          transaction.oncomplete = () => resolve();
        };
    })""")
    for count in (1, 0):
        page.reload()
        expect(page.locator("#start")).to_be_enabled()
        expect(switch(page, "lost")).to_have_count(count)
        if count:
            button(page, "Remove lost").click()
            expect(page.get_by_text("Removed lost.")).to_be_visible()


def call(page, files, body, module="webpack-lora-client"):
    page.evaluate("window.app ?? document.body.insertAdjacentHTML('beforeend', '<input id=app type=file multiple>')")
    page.locator("#app").set_input_files(files)
    return page.evaluate(f"""async () => {{
        const {{ load }} = await import("./assets/{module}.js"), {{ files }} = app;
        const model = await load("site.json"), failure = (error) => error.message;
        const say = async (model) => `${{await Array.fromAsync(model.stream({{ prompt: "a", maxNewTokens: 6 }}))}}`;
        {body} }}""")


def test_the_api(cli, visit, zoo):
    found = call(
        visit(zoo.chat_site),
        list(zoo.manner.iterdir()),
        """const counts = [], stop = new AbortController(), alone = await say(model);
        const stopped = model.addAdapter(files, { signal: stop.signal, onProgress: () => stop.abort("stopped") });
        const reason = await stopped.catch((reason) => reason);
        const added = await model.addAdapter(files, { name: "mine", onProgress: (each) => counts.push(each.loaded) });
        const [listed, stacked] = [model.adapters.at(-1), await say(model)];
        await model.setAdapters({ tone: 1, manner: 1 });
        const same = stacked === (await say(model)) && stacked !== alone;
        const later = await load("site.json"), kept = later.adapters.at(-1);
        const zip = (await later.exportAdapter("mine")).type;
        await later.removeAdapter("mine");
        return { reason, added, counts, listed, same, kept, zip, left: (await load("site.json")).adapters.length,
          refused: [await model.addAdapter(files, { name: "tone" }).catch(failure),
            await model.addAdapter([]).catch(failure), await model.removeAdapter("tone").catch(failure)] };""",
    )
    mine = {"name": "mine", "blocks": 1, "own": True}
    assert found == {
        "reason": "stopped",
        "added": {"name": "mine", "triggerWords": [], "notes": []},
        "counts": [1, 2, 3, 4, 5, 6],
        "listed": mine | {"strength": 1},
        "same": True,
        "kept": mine | {"strength": 0},
        "zip": "application/zip",
        "left": 2,
        "refused": [
            'An adapter cannot be named "tone" on this site.',
            "files must be a File, or a list of them.",
            'No adapter named "tone" was added with addAdapter or train.',
        ],
    }


def test_what_needs_the_command_line_says_so(cli, visit, zoo):
    page = visit(zoo.chat_site)
    drop(page, save_gguf(Path("tone.gguf"), load_file(zoo.tone / "adapter_model.safetensors"), "qwen2", 8, 12))
    expect(page.get_by_role("alert").filter(has_text="needs gguf")).to_contain_text("`webpack-lora ")
    page = visit(zoo.chat_site, hostname="plain.test")
    drop(page, zoo.tone)
    expect(page.locator("#own").get_by_role("alert")).to_contain_text("over https")


def test_the_converters_other_refusals(cli, zoo):
    """Pyodide takes seconds to start, so these call its function in a Python that may import only what it has."""
    script = """if True:
        import sys, numpy
        before = set(sys.modules)
        from webpack_lora.packing.convert import convert
        print(convert(*sys.argv[1:], "base", "out", print))
        loaded = {name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
        # PyYAML brings these where it has its C extension.
        loaded = {name for name in loaded if "cython" not in name}
        assert loaded <= {"numpy", "webpack_lora", "yaml", "markdown_it", "mdurl"}, loaded"""

    def error(dropped, site):
        printed = run_apart(dropped, site / "web_weights", command=[sys.executable, "-c", script]).succeeded().out
        return json.loads(printed)["error"]

    Path("pointer.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert error("pointer.safetensors", zoo.chat_site) in cli("build", "pointer.safetensors").err
    dora = models.save_peft_adapter(Path("dora"), models.language_model("llama"), use_dora=True)
    templated = shutil.copytree(zoo.tone, Path("templated"))
    (templated / "chat_template.jinja").write_text("{{ messages[0].content }}")
    for dropped, site, cause, command in (
        (lokr_file("lokr.safetensors"), zoo.image_site, "not low-rank", "pack"),
        (dora, zoo.chat_site, "it is a DoRA", "pack"),
        (templated, zoo.chat_site, "its own tokenizer", "build"),
    ):
        assert cause in (message := error(dropped, site)) and f"`webpack-lora {command}" in message


def test_a_site_without_the_converter_takes_packed_adapters_alone(cli, visit, zoo):
    cli("build", zoo.tone, "--no-converter", "--out", zoo.root / "lean").succeeded()
    assets = [
        path for path in (zoo.root / "lean/assets").rglob("*") if not {"train", "chat", "bench"} & set(path.parts)
    ]
    assert sum(path.stat().st_size for path in assets) < 1e6
    page = visit(zoo.root / "lean")
    expect(page.get_by_label("Try your own")).to_have_count(0)
    add = "return model.addAdapter(files, { keep: false }).then(({ name }) => name, failure);"

    def added(folder):
        return call(page, [path for path in folder.iterdir() if path.is_file()], add, "webpack-lora")

    assert "built without the converter" in added(zoo.manner)
    assert added(pack(zoo.manner, out="packed").out) == "manner"
    assert "does not fit this base" in added(pack(zoo.style, out="other").out)
    next(Path("packed").glob("*.bin")).unlink()
    assert "Add all of its files" in added(Path("packed"))
