"""Each task in Firefox, whose WebGPU, audio decoders and storage share no code with Chromium's."""

import io
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from selenium.common import TimeoutException
from selenium.webdriver.support.wait import WebDriverWait
from support import speech
from support.gauges import tuned
from support.tools import missing
from support.training import CHATS, write_records
from support.unreliable import unreliable
from webpack_lora import verify
from webpack_lora.check import browser_checks

from bench import drivers
from bench.firefox import FOLDER, start_firefox
from bench.precision import FLOAT16

# Firefox has no subgroups.
AS_ON_A_GPU = FLOAT16 | {"reduction": "workgroup"}
PAGE_IS_SAVED = """return navigator.serviceWorker.ready.then(async () => {
    const cacheName = (await caches.keys()).find((name) => name.startsWith("webpack-lora-page"));
    return Boolean(cacheName && (await caches.match("./", { cacheName })));
})"""


@pytest.fixture(scope="module", autouse=True)
def installed(lavapipe):
    if not FOLDER.is_dir():
        missing("`make test` installs Firefox on Linux, where there is micromamba.")


@pytest.fixture
def verify_in_firefox(monkeypatch, real_page):
    def checks_of(site):
        report = verify(site)
        assert report.device.startswith("firefox ")
        assert [check.message for check in report.checks if check.status != "passed"] == []
        return {check.subject: check for check in report.checks if check.kind in ("engine", "site")}

    monkeypatch.setattr("webpack_lora.check.verify.Browser", drivers.firefox)
    return checks_of


@pytest.mark.parametrize("site", ["image_site", "chat_site", "speech_site"])
def test_a_site_and_its_page_pass_verify(verify_in_firefox, zoo, site):
    assert verify_in_firefox(getattr(zoo, site))["page"].message == "It shows the runtime's result."


def test_the_kernels_for_a_gpu_pass_verify_in_float16(verify_in_firefox, zoo, monkeypatch):
    monkeypatch.setattr("webpack_lora.check.verify.check_page", lambda *_, works: [])
    monkeypatch.setattr(browser_checks, "_KERNEL_RUNS", {"": {}, " in float16": {"float16": True}})
    tuned(monkeypatch, variants=AS_ON_A_GPU)
    checks = verify_in_firefox(zoo.chat_site)
    assert checks["tone"].figures["error"] <= 1e-4 < checks["tone in float16"].figures["error"]


def test_only_firefox_is_prompted_to_look_for_finished_work_and_only_during_a_wait(units_on):
    assert units_on("firefox")("submissionsAroundAWait", 5) == {"during": 5, "after": 0}
    assert units_on("chromium")("submissionsAroundAWait", 0) == {"during": 0, "after": 0}


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
def test_a_large_picture_is_averaged_as_it_shrinks(units_on, browser):
    stripes, file = np.tile(np.uint8([0, 0, 255, 255]), (700, 250)), io.BytesIO()
    Image.fromarray(stripes).save(file, "PNG")
    pixels = units_on(browser)("squareIn", {"files": {"a.png": list(file.getvalue())}, "side": 32})
    assert np.abs(np.reshape(pixels, (32, 32, 4)) - [127.5, 127.5, 127.5, 255]).max() < 4


def test_a_thin_strip_is_cropped_without_enlarging_all_of_it(units_on):
    file = io.BytesIO()
    Image.new("RGB", (8000, 2), (200, 30, 90)).save(file, "PNG")
    pixels = units_on("firefox")("squareIn", {"files": {"a.png": list(file.getvalue())}, "side": 32})
    assert np.reshape(pixels, (32, 32, 4))[16, 16].tolist() == [200, 30, 90, 255]


def test_a_choice_of_kernels_is_not_kept_if_the_tab_was_hidden_during_its_race():
    job = {"name": "any", "costs": {}, "ops": []}
    with drivers.driving("firefox", drivers.compile_module(drivers.WEB / "test" / "tuner.ts")) as call:
        raced = [call("tune", job | {"hiding": hiding})["dispatches"] > 0 for hiding in (True, False, False)]
    assert raced == [True, True, False]


class Page:
    def __init__(self, window):
        self.window = window

    def until(self, condition):
        try:
            return WebDriverWait(self.window, 120, poll_frequency=0.05).until(lambda _: condition())
        except TimeoutException:
            pytest.fail(f"The page gets no further than this:\n{self.window.find_element('tag name', 'body').text}")

    def find(self, selector):
        return self.until(lambda: self.window.find_element("css selector", selector))

    def text(self, selector):
        return self.find(selector).get_property("textContent")

    def wait_for(self, selector, text):
        self.until(lambda: text in self.text(selector) or self.text("#problem"))
        assert self.text("#problem") == ""

    def fill(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def reply_to(self, message):
        self.fill("#prompt", message)
        self.find("#start:enabled").click()
        self.until(lambda: self.find("#prompt").get_property("value") == "")
        self.wait_for("#status", "Done")
        return self.find(".turn:last-child .text").get_attribute("data-source")


@pytest.fixture(scope="module")
def visit(installed, zoo):
    """Each visit has a server, and so an origin, of its own."""

    @contextmanager
    def visiting(site, link):
        with unreliable(site, Cache_Control="no-store") as server:
            window.get(f"{server.url}/#{link}")
            yield Page(window), server

    with start_firefox(drivers.lavapipe_settings()) as window:
        yield visiting


def test_a_chat_takes_a_visitors_lora_trains_another_and_answers_offline(visit, zoo, tmp_path):
    with visit(zoo.chat_site, "length=4") as (page, server):
        page.find("#own [type=file]:enabled").send_keys("\n".join(map(str, sorted(zoo.manner.glob("adapter_*")))))
        page.wait_for("#own", "Added")
        page.find("#train summary").click()
        page.find("#train [type=file]").send_keys(str(write_records(tmp_path / "chats.jsonl", CHATS)))
        page.wait_for("#train .summary", "Read 6 examples")
        for name, value in {"steps": "3", "batchSize": "1", "learningRate": "0.05"}.items():
            page.fill(f"#train [name={name}]", value)
        page.find("#train .start").click()
        page.until(lambda: page.find("[name='use.mine']").is_selected())
        online = page.reply_to("Hi")

        page.until(lambda: page.window.execute_script(PAGE_IS_SAVED))
        page.find("#new-chat").click()
        server.faults = {"/": [503] * 99}
        # Selenium's refresh bypasses the service worker.
        for address in ("about:blank", page.window.current_url):
            page.window.get(address)
        page.find("[name='use.mine']")
        page.window.execute_script("""for (const each of document.querySelectorAll("[name^='use.']"))
            if (each.checked !== (each.name === "use.mine")) each.click()""")
        assert page.reply_to("Hi") == online != ""


def test_it_paints_in_another_sites_frame_whose_storage_is_kept_apart(visit, zoo, tmp_path):
    with visit(zoo.image_site, "prompt=") as (page, server), unreliable(tmp_path) as blog:
        server.headers["Access-Control-Allow-Origin"] = "*"
        (tmp_path / "index.html").write_text(
            f'<script src="{server.url}/assets/webpack-lora-element.js"></script>'
            f'<webpack-lora site="{server.url}/site.json#prompt=a+fox&width=16&height=16"></webpack-lora>'
        )
        page.window.get(blog.url.replace("127.0.0.1", "localhost"))
        page.window.switch_to.frame(page.find("webpack-lora").shadow_root.find_element("css selector", "iframe"))
        page.find("#start:enabled").click()
        page.wait_for("#status", "Done")
        page.wait_for("#storage", "This browser keeps 2.")


def test_a_recording_from_the_microphone_is_transcribed_and_so_is_a_file(visit, zoo, tmp_path):
    with visit(zoo.speech_site, "example=") as (page, _):
        page.find("#start:enabled")
        page.find("#record").click()
        page.until(lambda: page.text("#record .elapsed") >= "0:02")
        page.find("#record").click()
        page.wait_for("#status", "Done")
        recorded = page.text(".text")
        page.find("#input-file").send_keys(
            str(speech.save_audio(tmp_path / "talk.mp3", speech.probe_samples(), codec="libmp3lame"))
        )
        page.wait_for("#audio-name", "talk.mp3")
        page.until(lambda: page.text(".text") not in ("", recorded))
        page.wait_for("#status", "Done")
        assert recorded
        assert page.text("#device") == "Running on a slow stand-in for a GPU."
