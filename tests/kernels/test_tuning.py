"""The choice of kernels, on devices whose speeds and faults are made up."""

from functools import partial
from uuid import uuid4

import pytest
from support.variants import PORTABLE
from webpack_lora.tasks.harness import PageError

from bench import drivers

SINGLE_THREAD, SUBGROUPS = r"vector.*workgroup_size\(8\)", "vector.*subgroupShuffleXor"
SHUFFLE, LARGEST, HALF = (
    r"registers.*quadSwapX\(",
    r"matmul-tiled.*workgroup_size\(256\)",
    r"matmul-tiled.*mat2x4h.*size\(256\)",
)
SOFTWARE = {SINGLE_THREAD: 10, SHUFFLE: 10}
HARDWARE = {SUBGROUPS: 10, SINGLE_THREAD: 500, "^quantise": 1, HALF: 10, LARGEST: 50}
SMALLEST = r"matmul-tiled.*workgroup_size\(64\)"
FEATURES = ["shader-f16", "subgroups"]
STORE = "var value = biased;"


def tuner_on(driver):
    with drivers.driving(driver, drivers.compile_module(drivers.WEB / "test" / "tuner.ts")) as call:
        yield lambda costs, name=None, **more: call("tune", {"costs": costs, "name": name or str(uuid4()), **more})


@pytest.fixture(scope="module")
def tune():
    yield from tuner_on("chromium")


@pytest.fixture(scope="module")
def tune_with_float16(lavapipe):
    """It takes several times as long to compile a kernel."""
    yield from tuner_on("lavapipe")


def chosen(result):
    return result["variants"]["reduction"], result["variants"]["matmul"]


def test_the_fastest_wins_whatever_the_device_is_called_and_is_remembered(tune, tune_with_float16):
    assert chosen(tune(SOFTWARE, "NVIDIA H100")) == ("single-thread", "subgroup-shuffle")
    first, again = tune_with_float16(HARDWARE, "SwiftShader"), tune_with_float16(SOFTWARE, "SwiftShader")
    assert chosen(first) == chosen(again) == ("subgroup", "tiles-128-float16")
    assert first["dispatches"] > again["dispatches"] == 0


@pytest.mark.parametrize("damage", [{"reduction": None}, {"matmul": True}, {"matmul": "subgroup-shuffle"}])
def test_a_kept_choice_that_the_device_cannot_run_is_made_again(tune, damage):
    name = str(uuid4())
    tune(SOFTWARE, name, without=FEATURES, damage=damage)
    assert tune(SOFTWARE, name, without=FEATURES)["variants"].items() < PORTABLE.items()


@pytest.mark.parametrize("single_thread", [100, 95])
def test_a_gpu_that_outruns_its_host_does_not_get_the_software_kernels(tune, single_thread):
    assert chosen(tune({SINGLE_THREAD: single_thread, LARGEST: 50})) == ("workgroup", "tiles-128")


def test_reductions_are_timed_at_a_size_where_the_cost_of_a_dispatch_does_not_hide_the_fastest(tune):
    workgroups = {SUBGROUPS: 0.0001, SINGLE_THREAD: 0.1, "vector": 0.0004}
    assert tune({".": 0.2}, workgroupCosts=workgroups, ops=[])["variants"] == {"reduction": "subgroup"}


def test_the_largest_tiles_win_where_they_are_right(tune):
    assert chosen(tune(HARDWARE)) == ("subgroup", "tiles-128")


def test_a_close_race_on_a_software_driver_goes_to_subgroup_shuffles(tune):
    assert chosen(tune({SINGLE_THREAD: 10, SHUFFLE: 105})) == ("single-thread", "subgroup-shuffle")


def test_float16_has_to_be_worth_its_loss(tune_with_float16):
    assert chosen(tune_with_float16(HARDWARE | {HALF: 47})) == ("subgroup", "tiles-128")


def test_a_device_without_features_gets_none(tune, tune_with_float16):
    assert chosen(tune_with_float16(HARDWARE, without=FEATURES)) == ("workgroup", "tiles-128")
    assert chosen(tune(SOFTWARE, without=FEATURES)) == ("single-thread", "registers")


def test_a_fast_gpu_is_timed_on_a_large_product_and_keeps_none_of_it(tune):
    # The middle size is kept out, since each candidate takes seconds to check on the large product.
    unused = [r"matmul-tiled.*workgroup_size\(128\)", STORE, "no WGSL"]
    fast, slow = (tune({LARGEST: cost / 2, ".": cost}, without=FEATURES, tick=100, fault=unused) for cost in (0.2, 20))
    assert chosen(fast) == chosen(slow) == ("workgroup", "tiles-128")
    assert slow["largestBuffer"] < 2**20 < 2**23 <= fast["largestBuffer"]
    assert fast["held"] == slow["held"] < 2**17
    # On the made-up clock, where each wait takes as long as Firefox can make it.
    assert fast["milliseconds"] < 10_000
    # A slow reduction keeps to its small trial, so this large buffer can only be the matmul's.
    costs = {LARGEST: 0.1, "^matmul-vector": 20, ".": 0.2}
    assert tune(costs, without=FEATURES, fault=unused)["largestBuffer"] >= 2**23


def test_no_single_pause_gives_a_gpu_the_software_kernels(tune):
    race = partial(tune, {SINGLE_THREAD: 100, ".": 10}, without=FEATURES, ops=[])
    waits = range(1, race()["waits"] + 1)
    assert len(waits) > 5 and {race(pausedWait=wait)["variants"]["reduction"] for wait in waits} == {"workgroup"}


def test_a_submission_is_a_tenth_of_a_seconds_work_for_the_smallest_tiles_and_that_is_remembered(tune):
    # The middle trial is the first whose call takes 2 ms: it has 128 workgroups, and the adapter's factor has 8.
    costs, name = {"workgroupCosts": {SINGLE_THREAD: 1, "matmul-tiled": 1 / 34}, "without": FEATURES}, str(uuid4())
    first, again = (tune({"vector": 10, ".": 0}, name, **costs) for _ in range(2))
    assert first["submissionWork"] == again["submissionWork"] == pytest.approx(100 * 2 * 256 * 512 * 1024 / 4)
    assert again["dispatches"] == 0 and tune(HARDWARE)["submissionWork"] == 2**31


def test_a_short_prompt_does_not_pay_for_the_rows_of_a_large_tile(tune):
    name = str(uuid4())
    assert [tune(HARDWARE, name, plannedRows=rows)["planned"] for rows in (32, 33)] == [16384 / 32, 16384 / 128]


def test_an_abort_waits_for_one_candidate_at_most(tune):
    assert 1000 <= tune(HARDWARE, abortAt=1000)["stoppedAt"] <= 2000


@pytest.mark.parametrize(
    ("text", "faulty"),
    [
        (STORE, f"{STORE} if (row == 63 && col == 127) {{ value = -value; }}"),
        (STORE, f"{STORE} if (p.cols % 2 == 1) {{ value = -value; }}"),
        (STORE, f"{STORE} if (p.rows > 0) {{ return; }}"),
        (STORE, "no WGSL"),
    ],
    ids=["one wrong value", "partial tiles", "no output", "refused"],
)
def test_a_fast_variant_that_is_wrong_loses(tune, text, faulty):
    assert chosen(tune(HARDWARE, fault=[LARGEST, text, faulty])) == ("subgroup", "tiles-32")


def test_a_narrower_variant_loses_with_its_float32_twin(tune):
    fault = [r"matmul-tiled(?!.*dot4I8Packed).*size\(256\)", STORE, f"{STORE} value = -value;"]
    assert chosen(tune({r"dot4I8Packed.*size\(256\)": 1} | HARDWARE, precision="int8", fault=fault))[1] == "tiles-32"


def test_float16_that_overflows_loses(tune_with_float16):
    fault = ["^quantise-float16", ".exp - 14", ".exp * 0"]
    assert chosen(tune_with_float16(HARDWARE, fault=fault)) == ("subgroup", "tiles-128")


@pytest.mark.parametrize(
    "fault", [[SMALLEST, STORE, f"{STORE} if (col >= 16) {{ value = -value; }}"], ["matmul-tiled", STORE, "no WGSL"]]
)
def test_without_the_smallest_tiles_it_falls_back_on_registers(tune, fault):
    assert chosen(tune(HARDWARE, fault=fault, without=FEATURES)) == ("workgroup", "registers")


def test_a_device_that_gets_everything_wrong_is_refused(tune):
    with pytest.raises(PageError, match="wrong results"):
        tune(HARDWARE, fault=["matmul", STORE, "var value = biased * 1.01;"])


def test_a_narrower_precision_is_chosen_only_where_it_is_allowed(tune, tune_with_float16):
    costs = {"dot4I8Packed": 1} | HARDWARE
    assert chosen(tune(costs, precision="int8")) == ("subgroup", "tiles-64-int8")
    assert chosen(tune(costs, precision="int8", fault=["^quantise-int8", "peak / 127", "peak / 128"]))[1] == "tiles-128"
    assert chosen(tune(costs))[1] == chosen(tune_with_float16(costs, precision="float32"))[1] == "tiles-128"


def test_subgroup_matrices_that_do_not_compile_lose_quietly(tune):
    shapes = [{"componentType": "f32", "resultComponentType": "f32", "M": 8, "N": 8, "K": 8}]
    tried, usual = (tune({"^matmul-subgroup-matrix": 1} | HARDWARE, matrixShapes=listed) for listed in (shapes, []))
    assert chosen(tried) == chosen(usual) and tried["dispatches"] > usual["dispatches"]


@pytest.mark.parametrize(
    ("op", "fastest", "fault", "expected"),
    [
        ("attention", r"attention-tiled.*size\(256\)", None, "tiles-64"),
        ("attention", r"attention-tiled.*size\(128\)", None, "tiles-32"),
        ("attention", r"size\(256\)", [r"attention-tiled.*size\(256\)", "* p.scale", "* p.scale * 1.01"], "tiles-32"),
        ("attention", "attention-tiled", ["attention-split", "* p.scale", "* p.scale * 1.01"], "registers"),
        ("attention", r"size\(256\)", [r"attention-tiled.*size\(128\)", "* p.scale", "* p.scale * 1.01"], "registers"),
        ("convolution", "conv-patch", None, "patches"),
        ("convolution", "matmul-registers", None, "gather"),
        ("convolution", "conv-patch", ["conv-patch", STORE, f"{STORE} if (p.rows > 0) {{ return; }}"], "gather"),
    ],
)
def test_attention_and_convolution_are_checked_and_raced(tune, op, fastest, fault, expected):
    assert tune({SUBGROUPS: 10, fastest: 10}, ops=[op], fault=fault)["variants"][op] == expected


def test_patches_cannot_do_without_the_gathering_that_downsamples_for_them(tune):
    with pytest.raises(PageError, match="wrong results in a simple test of convolution"):
        fault = ["matmul-registers", STORE, "var value = -biased;"]
        tune({SUBGROUPS: 10, "conv-patch": 10}, ops=["convolution"], fault=fault)


def test_a_software_driver_compiles_no_tiles_for_them(tune):
    costs = SOFTWARE | {"attention-tiled|conv-patch": 1}
    assert tune(costs, ops=["attention", "convolution"])["variants"].items() < PORTABLE.items()
