"""`verify` on a device that uses float16."""

import shutil

import pytest
from support.checks import failures
from webpack_lora.check import browser_checks

from bench.float16 import TUNING, verify_on_lavapipe

pytestmark = [pytest.mark.usefixtures("lavapipe"), pytest.mark.xdist_group("float16")]


@pytest.fixture(autouse=True)
def attention_in_registers(monkeypatch):
    """Attention has no float16, and this variant compiles faster."""
    monkeypatch.setitem(TUNING["variants"], "attention", "registers")


def test_a_picture_meets_the_limit(zoo, monkeypatch):
    # Its runs in float32 need no lavapipe, and test_verify has them.
    monkeypatch.setattr(browser_checks, "_KERNEL_RUNS", {" in float16": {"float16": True}})
    report = verify_on_lavapipe(zoo.image_site)
    [engine] = [check for check in report.checks if check.kind == "engine"]
    assert {check.status for check in report.checks} == {"passed"} and 1e-4 < engine.figures["error"] <= 2e-2


def test_each_run_of_a_language_model_meets_its_limit(zoo, tmp_path):
    report = verify_on_lavapipe(zoo.chat_site, report=tmp_path / "report.html")
    assert {check.status for check in report.checks} == {"passed"}
    engines = [check for check in report.checks if check.kind == "engine"]
    assert len(engines) >= 3
    for single, small, half in zip(engines[::3], engines[1::3], engines[2::3], strict=True):
        assert (small.subject, small.limit) == (f"{single.subject} in small tiles", 1e-4)
        assert (half.subject, single.limit, half.limit) == (f"{single.subject} in float16", 1e-4, 2e-2)
        assert single.figures["error"] <= 1e-4 < half.figures["error"] <= 2e-2
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("limit, 1e-04") / 2 == page.count("limit, 2e-02") == len(engines) / 3


@pytest.mark.parametrize(
    ("text", "faulty", "subjects"),
    [
        (
            "= normal * scale[",
            "= 1.001 * normal * scale[",
            ["tone", "tone in small tiles", "manner", "manner in small tiles"],
        ),
        ("f32(two.x + two.y)", "f32(two.x + two.y) * 1.05", ["tone in float16", "manner in float16"]),
        # An adapter's first factor takes small tiles in every run, and has no LoRA branch.
        (
            "sum{{ r }}_0 + added",
            "sum{{ r }}_0 + added{{ ' + f32(p.loraVec4s)' if threads == 64 else '' }}",
            ["tone in small tiles", "manner in small tiles"],
        ),
    ],
    ids=["too slight for float16's limit", "in float16 alone", "in small tiles alone"],
)
def test_a_fault_is_caught(zoo, tmp_path, text, faulty, subjects):
    site = shutil.copytree(zoo.chat_site, tmp_path / "faulty")
    runtime = site / "assets" / "webpack-lora.js"
    runtime.write_text(runtime.read_text("utf-8").replace(text, faulty), "utf-8")
    report = verify_on_lavapipe(site)
    assert [check.subject for check in report.checks if check.status == "failed"] == [*subjects, "assets"]
    assert set(failures(report)) == {("engine", "model.layers.0"), ("site", "assets/webpack-lora.js")}
