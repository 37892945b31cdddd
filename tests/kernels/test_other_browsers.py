"""What Firefox's and Safari's compilers ask of every variant of every kernel."""

import json
import os
import re
import subprocess
import sys

import pytest

from bench import drivers

# wgpu is Firefox's WebGPU, and naga its compiler. It has subgroups, but not the directive that asks for them.
NAGA = """if True:
    import json, sys, wgpu
    device = wgpu.gpu.request_adapter_sync().request_device_sync(required_features=["shader-f16", "subgroup"])
    def refusal(code):
        try:
            device.create_shader_module(code=code.replace("enable subgroups;", ""))
        except wgpu.GPUError as error:
            return error.message
    print(json.dumps([refusal(code) for code in json.load(sys.stdin)]))"""
FLOAT16_BITCAST = "enable f16; fn f(a: vec2u) -> vec4h { return bitcast<vec4h>(a); }"
WEBKIT_FUNCTION_BYTES = 8192


@pytest.fixture(scope="module")
def kernels():
    with drivers.driving("node", drivers.compile_module(drivers.WEB / "test" / "sources.ts")) as call:
        return call("sources", None)


def test_every_kernels_file_is_among_them(kernels):
    files = [path for path in (drivers.WEB / "src" / "ops").rglob("*.wgsl") if "@compute" in path.read_text("utf-8")]
    # Only Chromium offers subgroup matrices.
    assert {kernel["name"] for kernel in kernels} == {path.stem for path in files} - {"matmul-subgroup-matrix"}


def test_naga_accepts_them(kernels, lavapipe):
    codes = json.dumps([FLOAT16_BITCAST, *(kernel["code"] for kernel in kernels)])
    environment = os.environ | lavapipe | {"WGPU_BACKEND_TYPE": "Vulkan"}
    known_bad, *refusals = json.loads(
        subprocess.check_output([sys.executable, "-c", NAGA], input=codes, text=True, env=environment)
    )
    assert known_bad
    assert {kernel["name"]: why for kernel, why in zip(kernels, refusals, strict=True) if why} == {}


def variable_bytes(function):
    """At most: any variable that is not an array, and any element of one, is counted as a vec4."""
    sized = [int(count) for count in re.findall(r"\bvar \w+: array<\w+, (\d+)>", function)]
    listed = [items.count(",") for items in re.findall(r"\bvar \w+ = array\((.*?)\);", function, re.DOTALL)]
    return 16 * (sum(sized) + sum(listed) + len(re.findall(r"\bvar \w+", function)))


def test_no_function_has_more_variables_than_webkit_allows(kernels):
    sizes = [
        (variable_bytes(function), kernel["name"]) for kernel in kernels for function in kernel["code"].split("\nfn ")
    ]
    assert WEBKIT_FUNCTION_BYTES / 2 < max(sizes)[0] <= WEBKIT_FUNCTION_BYTES, max(sizes)
