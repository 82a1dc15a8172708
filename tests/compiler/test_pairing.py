"""Products of bfloat16s in pairs: by the instruction where there is one, and by its definition."""

import llvmlite.binding as llvm
import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.compiler.cpu import assembler, lowering, machine, pairing
from deepkit.compiler.cpu.program import CpuProgram
from deepkit.compiler.cpu.target import Target
from deepkit.core import nest
from deepkit.core.dtypes import FLOAT
from tests.compiler.cases import traced

HOST = machine.host_target()._replace(threads=2)
ZEN = Target.of("x86_64-unknown-linux-gnu", "znver4", "+avx,+avx512f,+avx512bf16", threads=2)
GRAVITON = Target.of("aarch64-unknown-linux-gnu", "neoverse-v1", "+neon", threads=2)


def by_definition(a, b, total, target):
    for half in (lambda x: x & 0xFFFF0000, lambda x: x << 16):
        total = half(a).view(FLOAT).fma(half(b).view(FLOAT), total)
    return total


@pytest.fixture
def with_pairs(monkeypatch):
    if not HOST.multiplies_pairs:
        monkeypatch.setattr(Target, "multiplies_pairs", True)
        monkeypatch.setattr(pairing, "multiply_add", by_definition)


PRODUCTS = {
    "dense": (ops.matmul, (33, 47), (47, 35)),
    "tall": (ops.matmul, (521, 18), (18, 16)),
    "stacked": (ops.matmul, (3, 17, 20), (3, 20, 19)),
    "convolution": (lambda x, k: ops.conv(x, k, 2, "same"), (5, 6, 7, 17), (3, 2, 17, 20)),
}


def with_gradients(product):
    def all_three(a, b, dy):
        y, back = deepkit.vjp(product, a, b)
        return y, *back(dy)

    return all_three


def problem(name, draw):
    product, *shapes = PRODUCTS[name]
    shapes.append(product(*map(np.zeros, shapes)).shape)
    return with_gradients(product), [ops.cast(draw(x), "bfloat16").numpy() for x in shapes]


def compiled_and_exact(function, arrays):
    program = CpuProgram(traced(function, arrays), [], [], HOST)
    products = [group.contraction for group in program.groups if group.contraction]
    assert [node.inputs[0].dtype for node in products] == [pairing.PAIR] * 3
    exact = function(*(deepkit.Tensor(x.astype("float64"), "float64") for x in arrays))
    return [y.numpy().astype("float64") for y in program.run(arrays)], nest.leaves(exact)


@pytest.mark.parametrize("kind", ["usual", "large mean", "wide range"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_the_result_is_rounded_once(name, kind, rng, with_pairs):
    def draw(shape):
        spread = 10 ** rng.uniform(-6, 6, shape) if kind == "wide range" else 1
        return rng.normal(size=shape) * spread + 100 * (kind == "large mean")

    function, arrays = problem(name, draw)
    _, terms = compiled_and_exact(function, [abs(x) for x in arrays])
    for ours, exact, size in zip(*compiled_and_exact(function, arrays), terms, strict=True):
        assert (abs(ours - exact) <= 2.0**-8 * abs(exact) + 2.0**-18 * size).all()


@pytest.mark.parametrize("name", ["dense", "convolution"])
def test_a_nan_stays_in_its_sample(name, rng, with_pairs):
    function, arrays = problem(name, lambda shape: rng.normal(size=shape))
    x, kernel, dy = map(np.array, arrays)
    x[1].flat[3] = dy[4].flat[0] = np.nan
    (y, dx, _), (right_y, right_dx, _) = compiled_and_exact(function, [x, kernel, dy])
    for ours, exact, sample in (y, right_y, 1), (dx, right_dx, 4):
        assert set(np.argwhere(np.isnan(ours))[:, 0]) == {sample}
        np.testing.assert_allclose(np.delete(ours, sample, 0), np.delete(exact, sample, 0), 0, 0.2)


@pytest.mark.parametrize("why", ["float16", "float32 beside it", "switched off"])
def test_other_products_are_left_alone(why, monkeypatch, with_pairs):
    monkeypatch.setenv("DEEPKIT_WITHOUT", "pairing" * (why == "switched off"))
    dtypes = {"float16": ["float16"] * 2, "float32 beside it": ["bfloat16", "float32"]}
    arrays = [ops.ones((20, 20), dtype).numpy() for dtype in dtypes.get(why, ["bfloat16"] * 2)]
    assert "pair" not in CpuProgram(traced(ops.matmul, arrays), [], [], HOST).explain()


@pytest.mark.skipif(llvm.llvm_version_info[0] < 16, reason="it knows no such processor")
@pytest.mark.parametrize(("target", "instruction"), [(ZEN, "vdpbf16ps"), (GRAVITON, "bfdot")])
def test_processors_get_their_instruction(target, instruction, rng, monkeypatch):
    class Written(Exception):
        pass

    def write(kernels, target):
        raise Written(*(lowering.source_of(k) for k in kernels if k.group.contraction))

    monkeypatch.setattr("deepkit.compiler.cpu.program.compile_kernels", write)
    function, arrays = problem("dense", lambda shape: rng.normal(size=shape))
    with pytest.raises(Written) as sources:
        CpuProgram(traced(function, arrays), [], [], target)
    generator = assembler._code_generator(*target[:3], 2)
    assert len(sources.value.args) == 3
    for source in sources.value.args:
        with assembler._new_context() as context, llvm.parse_assembly(source, context) as module:
            assert instruction in generator.emit_assembly(module)


def test_processors_that_would_be_slower_keep_to_floats():
    assert not ZEN._replace(cpu="sapphirerapids").multiplies_pairs
    assert not ZEN._replace(features="+avx,-avx512f,-avx512bf16").multiplies_pairs
    assert not GRAVITON._replace(cpu="neoverse-n1").multiplies_pairs
