"""`verify --report` and `--junit`."""

import base64
import io
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from support.pages import MARKUP, assert_accessible
from support.zoo import PROMPT_LENGTH
from webpack_lora import build
from webpack_lora.check.publish import write_junit
from webpack_lora.check.report import Check, Report


def test_a_fault_shows_in_the_pictures_the_blocks_and_the_xml(cli, zoo, host):
    options = {"steps": 1, "prompt_length": PROMPT_LENGTH, "size": "16x16", "title": MARKUP}
    build(zoo.style, base=zoo.klein("even"), **options)
    runtime = Path("_site/assets/webpack-lora.js")
    runtime.write_text(runtime.read_text("utf-8").replace("exp(min(-value", "exp(min(-1.05 * value"), "utf-8")
    assert cli("verify", "--report", "out/report.html", "--junit", "out/junit.xml").code == 1

    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    failed, changed = suite.findall("testcase[failure]")
    assert (suite.get("failures"), suite.get("tests")) == ("2", str(len(suite)))
    assert (failed.get("classname"), changed.get("name")) == ("engine", "assets")

    with host[1].new_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("out/report.html").resolve().as_uri())
        assert [address for address in requests if not address.startswith("data:")] == [page.url]
        assert page.get_by_role("heading", level=1).inner_text() == f"{MARKUP}: failed"
        assert page.locator("tr.failed td").first.inner_text() in failed.find("failure").get("message")
        encoded = [picture.get_attribute("src").partition(",")[2] for picture in page.get_by_role("img").all()]
        ours, theirs, difference, *_ = (np.asarray(Image.open(io.BytesIO(base64.b64decode(e))), int) for e in encoded)
        assert difference.any() and np.array_equal(difference, np.minimum(255, 16 * abs(ours - theirs)))
        assert_accessible(page)


def test_a_damaged_site_is_reported_and_only_a_report_is_replaced(cli, zoo):
    shutil.copytree(zoo.chat_site, "_site")
    next(Path("_site/web_weights").glob("*.bin")).write_bytes(b"")
    Path("notes.html").write_text("mine")
    cli("verify", "--report", "notes.html").refused("notes.html", "not a report")
    cli("verify", "--junit", "_site").refused("_site", "not a report")
    assert Path("notes.html").read_text() == "mine"
    for _ in range(2):
        assert cli("verify", "--report", "report.html", "--junit", "junit.xml").code == 1
    assert len(ElementTree.parse("junit.xml").findall(".//skipped")) == 2
    assert "so it was not run" in Path("report.html").read_text("utf-8")


def test_any_message_makes_valid_xml(tmp_path):
    write_junit(tmp_path / "junit.xml", Report([Check("engine", MARKUP, "failed", "a\x00\x1b\ud800b")], None))
    case = ElementTree.parse(tmp_path / "junit.xml").find(".//testcase")
    assert (case.get("name"), case.findtext("system-out")) == (MARKUP, "a\ufffd\ufffd\ufffdb")
