"""`webpack-lora bench`, at small sizes. No test here depends on how fast anything is."""

import json
import random

import pytest
from support.browsers import swiftshader_settings
from support.variants import COMPACT_TUNING
from webpack_lora import build
from webpack_lora.benchmark import measure, site, text
from webpack_lora.formats.site import Site

from bench import drivers

PEAKS = measure.Peaks(gflops=2, gb_per_second=2, matmul_gflops=8)
OTHER_OPS = ("attention", "convolution")


@pytest.fixture(autouse=True)
def small(monkeypatch):
    sizes = measure.Sizes(tokens=8, side=4, width=128, channels=32)
    for name in ("SOFTWARE", "HARDWARE"):
        monkeypatch.setattr(measure, name, sizes)


def test_each_kernel_is_given_as_a_share_of_the_peaks(cli):
    speed = json.loads(cli("bench", "--json", "--rounds", 1).succeeded().out)
    assert speed["device"].keys() == {"runtime", "name", "software"} and "Node" not in speed["device"]["runtime"]
    matmul, *_ = kernels = speed["kernels"]
    assert (matmul["name"], matmul["shape"]) == ("matmul", [8, 128, 128])
    assert matmul["gflops"] * matmul["milliseconds"] * 1e6 == pytest.approx(2 * 8 * 128 * 128)
    [convolution] = [each for each in kernels if each["name"] == "convolution"]
    assert convolution["shape"] == [4, 4, 32]
    assert convolution["gflops"] * convolution["milliseconds"] * 1e6 == pytest.approx(2 * 4 * 4 * 32 * 9 * 32)
    assert [each["adapter_cost"] is not None for each in kernels] == [True] * 4 + [False] * 5
    for each in kernels:
        assert each["arithmetic_share"] * speed["peaks"]["gflops"] == pytest.approx(each["gflops"])
        assert each["memory_share"] * speed["peaks"]["gb_per_second"] == pytest.approx(each["gb_per_second"])


def test_an_adapter_is_compared_round_by_round():
    times = {"plain": [10, 40, 20], "adapted": [11, 44, 90], "operations": 4e7, "bytes": 2e7}
    timing = measure.timing("matmul", [1], times, PEAKS)
    assert (timing.milliseconds, timing.arithmetic_share, timing.memory_share) == (20, 0.25, 0.5)
    assert timing.adapter_cost == pytest.approx(0.1)
    assert timing.adapter_cost_interval is None


@pytest.mark.parametrize(("count", "ranks"), [(5, None), (6, (1, 6)), (9, (2, 8)), (20, (6, 15)), (100, (40, 61))])
def test_the_interval_has_the_ranks_of_the_sign_tests_tables(count, ranks):
    assert measure.median_interval(random.Random(count).sample(range(1, count + 1), count)) == ranks


def test_the_table_gives_an_adapters_cost_with_its_interval():
    times = {"plain": [100] * 7, "adapted": [104, 99, 103, 112, 105, 102, 106], "operations": 4e7, "bytes": 2e7}
    speed = measure.Speed(
        {"name": "GPU", "software": False, "runtime": "Node"},
        {"matmul": "subgroup-shuffle", "teams": "single-thread", "precision": "int8"} | dict.fromkeys(OTHER_OPS, "any"),
        PEAKS,
        [measure.timing("matmul", [1], times, PEAKS)],
    )
    assert [*text.lines(speed, 7)][5].endswith("+4.0% (-1.0% to +12.0%)")


def test_with_no_browser_it_runs_under_node(cli, monkeypatch, tmp_path):
    for name, value in (swiftshader_settings() | {"WEBPACK_LORA_BROWSER": str(tmp_path / "absent")}).items():
        monkeypatch.setenv(name, value)
    cli("bench").refused("npm install webgpu")
    monkeypatch.chdir(drivers.WEB)
    device, _, peaks, *table = cli("bench", "--rounds", 1).succeeded().out.splitlines()
    assert "GPU), in Node" in device and "GFLOP/s" in peaks
    assert [row.split()[0] for row in table[2:6]] == ["matmul"] * 3 + ["matrix-vector"]
    assert "`--rounds 60`" in table[-1]


def test_a_reply_is_timed_under_node(cli, zoo, monkeypatch):
    for name, value in swiftshader_settings().items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(drivers.WEB)
    result = json.loads(cli("bench", zoo.chat_site, "--node", "--json").succeeded().out)
    assert result["site"] == {"pipeline": "chat", "base": "llama", "adapters": ["tone"]} and "profile" not in result
    figures = result["figures"]
    assert figures["tokens"] == (16 if result["device"]["software"] else 128) and figures["prompt_tokens"] > 40
    assert all(value > 0 for value in figures.values()) and {"seconds_to_load", "tokens_a_second"} < figures.keys()


def test_a_profile_accounts_for_all_of_a_pictures_time(zoo, tmp_path):
    options = {"size": "16x16", "steps": 2, "prompt_length": 8, "page": False, "out": tmp_path}
    built = Site(build(zoo.style, base=zoo.klein("even"), **options).out)
    tuning = {"tuning": COMPACT_TUNING}
    result = site.measure_site(built, tuning, node=False, profile=True)
    profile, kernels = result["profile"], {each["name"]: each for each in result["profile"]["kernels"]}
    assert (result["figures"]["steps"], kernels["pixels"]["dispatches"]) == (2, 1) and "embed" not in kernels
    assert all(each["milliseconds"] > 0 and each["memory_share"] > 0 for each in kernels.values())
    assert kernels["matmul-registers"]["arithmetic_share"] > 0 == kernels["norm"]["arithmetic_share"]
    assert sum(each["share"] for each in kernels.values()) < 1 and profile["host_milliseconds"] > 0
    *_, last_kernel, host = text.site_lines(result)
    assert last_kernel.split()[0] == [*kernels][-1] and host.startswith("the host")


def test_flags_that_cannot_be_used(cli, zoo):
    cli("bench", "--profile").refused("Name the site")
    cli("bench", zoo.chat_site, "--rounds", 3).refused("--rounds is for the kernels")
    cli("bench", "--precision", "int4").refused("float32, float16, int8")
    cli("bench", "nowhere").refused("is not a site")
