"""`verify` on a device that rounds activations, and the `precision` option that forbids it."""

import shutil

import pytest
from support import language_models, models
from support.checks import failures, write_cases
from support.gauges import tuned
from support.variants import HARDWARE, PORTABLE
from webpack_lora import build
from webpack_lora.browser import session
from webpack_lora.check import browser_checks

from bench import drivers
from bench.precision import FLOAT16, on_lavapipe

pytestmark = pytest.mark.usefixtures("lavapipe")
# The reduction has no part in rounding, and lavapipe compiles and runs this one soonest.
IN_FLOAT16 = FLOAT16 | {"reduction": "single-thread"}
IN_INT8 = HARDWARE | {"matmul": "tiles-64-int8", "reduction": "single-thread"}


@pytest.fixture(scope="module")
def verify_on_lavapipe(lavapipe):
    with on_lavapipe() as verify:
        yield verify


def of_kind(report, kind):
    return [check for check in report.checks if check.kind == kind]


def test_a_picture_meets_the_limits(verify_on_lavapipe, zoo, monkeypatch):
    # test_verify has the small tiles.
    monkeypatch.setattr(browser_checks, "_KERNEL_RUNS", {"": {}, " in float16": {"float16": True}})
    report = verify_on_lavapipe(zoo.image_site, IN_FLOAT16)
    (single, half), [precision] = of_kind(report, "engine"), of_kind(report, "precision")
    assert {check.status for check in report.checks} == {"passed"}
    assert single.figures["error"] <= 1e-4 < half.figures["error"] <= 2e-2
    assert 0 < abs(precision.figures["float32_psnr"] - precision.figures["psnr"]) <= 1


def test_each_run_of_a_language_model_meets_its_limit(verify_on_lavapipe, zoo, tmp_path):
    report = verify_on_lavapipe(zoo.chat_site, IN_FLOAT16, report=tmp_path / "report.html")
    assert {check.status for check in report.checks} == {"passed"}
    engines = of_kind(report, "engine")
    assert len(engines) >= 3
    for single, small, half in zip(engines[::3], engines[1::3], engines[2::3], strict=True):
        assert (small.subject, small.limit) == (f"{single.subject} in small tiles", 1e-4)
        assert (half.subject, single.limit, half.limit) == (f"{single.subject} in float16", 1e-4, 2e-2)
        assert single.figures["error"] <= 1e-4 < half.figures["error"] <= 2e-2
    assert [check.subject for check in of_kind(report, "precision")] == [half.subject for half in engines[2::3]]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("limit, 1e-04") / 2 == page.count("limit, 2e-02") == len(engines) / 3


def test_a_speech_model_meets_the_limits(verify_on_lavapipe, zoo, monkeypatch):
    monkeypatch.setattr(browser_checks, "_KERNEL_RUNS", {"": {}, " in float16": {"float16": True}})
    report = verify_on_lavapipe(zoo.speech_site, IN_FLOAT16)
    single, half = of_kind(report, "engine")
    assert {check.status for check in report.checks} == {"passed"}
    assert single.figures["error"] <= 1e-4 < half.figures["error"] <= 2e-2


@pytest.mark.parametrize("name", ["Gemma 4 E", "Qwen3.5"])
def test_the_families_with_their_own_use_of_attention_meet_the_limits(verify_on_lavapipe, tmp_path, monkeypatch, name):
    monkeypatch.setattr(browser_checks, "_KERNEL_RUNS", {"": {}, " in float16": {"float16": True}})
    site = build(base=language_models.save(tmp_path / "base", name), out=tmp_path / "site").out
    report = verify_on_lavapipe(site, IN_FLOAT16)
    single, half = of_kind(report, "engine")
    assert {check.status for check in report.checks} == {"passed"}
    assert single.figures["error"] <= 1e-4 < half.figures["error"] <= 2e-2


def with_fault(site, copy, text, faulty):
    runtime = shutil.copytree(site, copy) / "assets" / "webpack-lora.js"
    source = runtime.read_text("utf-8")
    assert text in source
    runtime.write_text(source.replace(text, faulty), "utf-8")
    return copy


@pytest.mark.parametrize(
    ("text", "faulty", "subjects"),
    [
        ("* gain * (p.scaleBase", "* 1.001 * gain * (p.scaleBase", ["tone", "tone in small tiles"]),
        ("a[1], b[1])", "a[1], b[1] * 1.1)", ["tone in float16"]),
        # An adapter's first factor takes small tiles in every run, and has no LoRA branch.
        (
            "sum{{ r }}_0 + added",
            "sum{{ r }}_0 + added{{ ' + f32(p.loraVec4s)' if threads == 64 else '' }}",
            ["tone in small tiles"],
        ),
    ],
    ids=["too slight for float16's limit", "in float16 alone", "in small tiles alone"],
)
def test_a_fault_is_caught(verify_on_lavapipe, zoo, tmp_path, text, faulty, subjects):
    site = with_fault(build(zoo.tone, out=tmp_path / "site").out, tmp_path / "faulty", text, faulty)
    cases = write_cases(tmp_path / "cases.json", {"prompt": "a fox on a", "raw": True, "max_new_tokens": 2})
    report = verify_on_lavapipe(site, IN_FLOAT16, cases=cases)
    assert [check.subject for check in of_kind(report, "engine") if check.status == "failed"] == subjects
    assert ("engine", "model.layers.0") in failures(report)


def test_large_key_biases_cost_float16_nothing_and_leave_float32_unchecked(verify_on_lavapipe, tmp_path, monkeypatch):
    monkeypatch.setattr(browser_checks, "_KERNEL_RUNS", {"": {}, " in float16": {"float16": True}})
    site = build(base=models.save_qwen2_with_large_biases(tmp_path / "base"), out=tmp_path / "site").out
    report = verify_on_lavapipe(site, IN_FLOAT16, record=True, expected=tmp_path / "record")
    single, half = of_kind(report, "engine")
    assert [check for check in report.checks if check.status != "passed"] == [single]
    assert single.status == "unchecked" and "model.layers.0, the reference's own float32" in single.message
    assert 1e-4 < half.figures["error"] < 5e-3
    assert of_kind(verify_on_lavapipe(site, IN_FLOAT16, expected=tmp_path / "record"), "engine")[0] == single
    faulty = with_fault(site, tmp_path / "faulty", "* gain * (p.scaleBase", "* 1.01 * gain * (p.scaleBase")
    assert ("engine", "model.layers.0") in failures(verify_on_lavapipe(faulty, IN_FLOAT16))


def test_a_gpu_that_converts_to_float16_towards_zero_has_no_more_error(verify_on_lavapipe, zoo, tmp_path, monkeypatch):
    monkeypatch.setattr(browser_checks, "_KERNEL_RUNS", {"": {}, " in float16": {"float16": True}})
    site = cutting = build(zoo.tone, out=tmp_path / "site").out
    # What each kernel converts, its type as floats and as bits, and when that is to float16.
    conversions = [
        ("nearestFloat16(vec4f(value))", "vec4f", "vec4u", "true"),
        ("nearestFloat16(input(me.item, i) * ldexp(1f, -exponent))", "vec4f", "vec4u", "true"),
        ('{{ "nearestFloat16" if float16 else "" }}(shares{{ r }})', "vec4f", "vec4u", "float16"),
        ("rounded[i]", "f32", "u32", 'outType == "f16"'),
    ]
    for i, (text, floats, bits, when) in enumerate(conversions):
        mask = '{{ "0xffffe000" if ' + when + ' else "0xffffffff" }}'
        cut = f"bitcast<{floats}>(bitcast<{bits}>({text}) & {bits}({mask}))"
        cutting = with_fault(cutting, tmp_path / f"cut-{i}", text, cut)
    usual, other = (of_kind(verify_on_lavapipe(each, IN_FLOAT16), "engine")[1] for each in (site, cutting))
    assert other.blocks == usual.blocks


def test_int8_is_reported_beside_float32_and_fails_where_it_costs_too_much(verify_on_lavapipe, zoo, tmp_path):
    report = verify_on_lavapipe(zoo.chat_site, IN_INT8)
    assert not any("int8" in check.subject for check in of_kind(report, "engine"))
    for check, loss in zip(of_kind(report, "precision"), of_kind(report, "loss"), strict=True):
        assert check.subject == f"{loss.subject} in int8" and check.figures["kl"] == loss.figures["kl"]
        assert check.status == "passed" and check.figures["kl"] != check.figures["float32_kl"]
    report = verify_on_lavapipe(with_fault(zoo.chat_site, tmp_path / "coarse", "peak / 127", "peak / 100"), IN_INT8)
    assert set(failures(report)) == {("precision", "int8"), ("site", "assets/webpack-lora.js")}
    assert "Build with --precision float16" in of_kind(report, "precision")[0].message


def test_a_site_sets_how_far_it_is_rounded(cli, zoo, monkeypatch):
    tuned(monkeypatch, variants=IN_INT8)
    for precision, used in ((None, []), ("int8", ["int8"])):
        with session.Browser(build(zoo.tone, precision=precision).out, None) as browser:
            assert session.open_site(browser, {}) == used
    cli("build", zoo.tone, "--precision", "half").refused("float32, float16, int8", "'half'")


@pytest.mark.parametrize(("site", "strengths"), [("chat_site", {"manner": 1e5}), ("image_site", {"style": 100})])
def test_work_that_is_too_large_for_float16_is_done_again_in_float32(zoo, site, strengths):
    job = {"site": (getattr(zoo, site) / "site.json").as_uri(), "strengths": strengths}
    job["variants"] = PORTABLE | {"attention": "tiles-32-float16"}
    with drivers.driving("lavapipe", drivers.compile_module(drivers.WEB / "test" / "overflow.ts")) as call:
        right, again = (call("strongly", job | {"precision": precision}) for precision in ("float32", "float16"))
    assert again == {"result": right["result"], "precisions": ["float16", "float32"]}
