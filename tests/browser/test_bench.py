"""`webpack-lora bench`, at small sizes. No test here depends on how fast anything is."""

import json
import random

import pytest
from support.browsers import swiftshader_settings
from webpack_lora.benchmark import measure, text

from bench import drivers


@pytest.fixture(autouse=True)
def small(monkeypatch):
    sizes = measure.Sizes(tokens=8, side=4, arithmetic_groups=4, memory_mebibytes=1, width=128, channels=32)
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
    timing = measure.timing("matmul", [1], times, measure.Peaks(gflops=8, gb_per_second=2))
    assert (timing.milliseconds, timing.arithmetic_share, timing.memory_share) == (20, 0.25, 0.5)
    assert timing.adapter_cost == pytest.approx(0.1)
    assert timing.adapter_cost_interval is None


@pytest.mark.parametrize(("count", "ranks"), [(5, None), (6, (1, 6)), (9, (2, 8)), (20, (6, 15)), (100, (40, 61))])
def test_the_interval_has_the_ranks_of_the_sign_tests_tables(count, ranks):
    assert measure.median_interval(random.Random(count).sample(range(1, count + 1), count)) == ranks


def test_the_table_gives_an_adapters_cost_with_its_interval():
    times = {"plain": [100] * 7, "adapted": [104, 99, 103, 112, 105, 102, 106], "operations": 4e7, "bytes": 2e7}
    peaks = measure.Peaks(gflops=8, gb_per_second=2)
    speed = measure.Speed(
        {"name": "GPU", "software": False, "runtime": "Node"},
        {"matmul": "subgroup-shuffle", "teams": "single-thread", "float16": False},
        peaks,
        [measure.timing("matmul", [1], times, peaks)],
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
