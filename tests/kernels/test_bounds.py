"""The kernels keep within their buffers by themselves, so the other tests may turn off the browser's checks."""

import pytest
from support.kernels import adapter, encoded, grouped_matrix, int8_matrix, randn
from support.variants import PORTABLE


@pytest.fixture
def overruns(units_on):
    def run(name, variants, **args):
        return units_on("lavapipe")("overruns", {"name": name, "variants": PORTABLE | variants, "args": encoded(args)})

    return run


def test_an_overrun_is_noticed(overruns):
    assert overruns("pastItsEnd", {})


@pytest.mark.parametrize("scheme", ["int8", "int4"])
@pytest.mark.parametrize(
    ("rows", "variants"),
    [(1, {}), (1, {"reduction": "workgroup"}), (5, {}), (5, {"matmul": "tiles-32"})],
    ids=str,
)
def test_a_matmul_of_odd_sizes(overruns, scheme, rows, variants):
    w, scales, _ = int8_matrix(7, 20)
    layer = {"w": w, "scales": scales} if scheme == "int8" else grouped_matrix(scheme, 7, 20)[0]
    layer |= {"adapters": [adapter(3, 7, 20)[0]], "strengths": [1]}
    assert not overruns("linear", variants, x=randn(rows, 20), layers=[layer], normWeight=randn(20), eps=1)


@pytest.mark.parametrize("variant", ["registers", "tiles-32"])
@pytest.mark.parametrize("queries", [1, 5])
def test_attention_of_odd_sizes(overruns, variant, queries):
    q, k, v = randn(queries, 42), randn(9, 14), randn(9, 14)
    assert not overruns("attention", {"attention": variant}, q=q, k=k, v=v, headDim=14, position=9 - queries)
