"""Machine code against NumPy, on seeded random shapes, at each vector width this machine runs."""

import re
import sys
from fractions import Fraction

import llvmlite.binding as llvm
import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.compiler.cpu import assembler, lowering, machine, runtime, winograd
from deepkit.compiler.cpu.kernel import Kernel
from deepkit.compiler.cpu.program import CpuProgram
from deepkit.compiler.cpu.rewrites import Rewrites
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.fusion import Rules
from deepkit.compiler.passes import simplify
from deepkit.compiler.plan import make_plan
from deepkit.core import nest
from tests.compiler.cases import (
    convolution_case,
    fusion_case,
    pooling_case,
    product_case,
    tall_case,
    thin_case,
    traced,
    with_gradients,
)
from tests.helpers import assert_close, randn


def targets():
    """The host, real narrower x86 processors, and the host shaped as if it had AVX-512."""
    host = machine.host_target()
    found = {
        "host": Target(host.triple, host.cpu, host.features, host.vector_bytes, host.registers, 2)
    }
    if host.is_x86:
        found["sse2"] = Target.of(host.triple, "x86-64", "+sse2", threads=3)
    if "+avx512f" in host.features:
        found["avx2"] = Target.of(host.triple, "haswell", "+avx,+avx2,+fma", threads=1)
    else:
        found["wide"] = Target(host.triple, host.cpu, host.features, 64, 32, threads=1)
    return found


TARGETS = targets()
on_every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


def assert_matches_numpy(function, arrays, target, scale=Fraction(1)):
    both = with_gradients(function, len(arrays))
    got = CpuProgram(traced(both, arrays), [], [], target, scale=scale).run(arrays)
    expected = nest.leaves(both(*(deepkit.Tensor(x, "float64") for x in arrays)))
    for ours, exact in zip(got, expected, strict=True):
        size = max(float(abs(exact).max()), 1)
        assert_close(ours / size, exact / size, 2e-4)


@on_every_target
@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize(
    "case", [convolution_case, thin_case, tall_case, product_case, pooling_case, fusion_case]
)
def test_random_shapes(case, seed, target):
    rng = np.random.default_rng([seed, target.vector_bytes])
    scale = {5: Fraction(64, 5), 6: Fraction(1, 7)}.get(seed, Fraction(1))  # another batch's layout
    assert_matches_numpy(*case(rng), target, scale)


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "sigmoid", "softplus", "sin", "cos"]
)
def test_functions_are_accurate_and_keep_special_values(name, rng):
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 88.5, -87, 1e30, -1e30, 1e-30]
    special += [*(np.pi / 2 * np.arange(-40, 6400, 97)), 9999.9, 10001]
    spread = rng.normal(size=2000) * 10.0 ** rng.uniform(-4, 1.5, 2000)
    x = np.concatenate([special, spread]).astype("float32")
    exact = getattr(ops, name)(x.astype("float64")).numpy()
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(
            deepkit.jit(getattr(ops, name))(x), exact.astype("float32"), 2e-6, 1e-37
        )


@pytest.mark.parametrize(
    "target",
    [
        Target.of("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", threads=2),
        Target.of("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f", threads=2),
    ],
    ids=["aarch64", "avx512"],
)
def test_kernels_assemble_for_other_processors(target, rng):
    machines = {machine.assemble(source, target)[18] for source in sources_for(target, rng)}
    assert machines == {183 if target.is_arm else 62}  # ELF's e_machine


@pytest.mark.skipif(sys.platform == "win32", reason="llvmlite writes no Mach-O there")
@pytest.mark.parametrize("triple", ["arm64-apple-darwin23", "x86_64-apple-darwin23"])
def test_whatever_llvm_calls_on_a_mac_is_known_to_the_linker(triple, rng):
    target = Target.of(triple, "apple-m1" if "arm" in triple else "haswell", "", threads=2)
    generator, called = assembler._code_generator(*target[:3], 2), set()
    for source in sources_for(target, rng):
        with assembler._new_context() as context, llvm.parse_assembly(source, context) as module:
            names = re.findall(r"\b_(_*[a-z]\w+)", generator.emit_assembly(module))
        called.update(name for name in names if f"@{name}(" not in source)
    assert called & {"bzero", "__bzero"}
    assert {name for name in called if hasattr(machine._C_LIBRARY, name)} <= {
        *machine.CALLED_BY_LLVM
    }


def sources_for(target, rng):
    function, arrays = convolution_case(rng)
    graph = traced(with_gradients(function, len(arrays)), arrays)
    rewrites = Rewrites(target, len(arrays[0])).by_name()
    plan = make_plan(
        simplify(graph, rewrites), [], [], Rules(lambda node: lowering.is_native(node, target))
    )
    sources = [lowering.source_of(Kernel(group, target, plan.batch_size)) for group in plan.groups]
    sources += [
        write(target)
        for write in (runtime.chunk_source, runtime.leader_source, runtime.worker_source)
    ]
    return sources


def test_a_sum_of_sums_of_the_same_length_waits_for_them(rng):
    def total(*xs):
        return ops.sum(ops.stack([ops.sum(x) for x in xs]))

    xs = rng.normal(size=(3, 3)).astype("float32")
    assert_close(deepkit.jit(total)(*xs), xs.sum())


@pytest.mark.parametrize("shape", [(3, 80, 37, 2), (7, 49, 17, 3), (1, 32, 128, 4), (150, 45, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "uint8"])
def test_images_with_few_channels_go_by_pixels(shape, dtype, rng):
    def changed(x, order):
        darker = ops.minimum(x[..., ::-1, :], x[..., :1])
        return darker, ops.where(x[..., ::-1] > darker, ops.take(x, order, 0), x), x > x[..., -1:]

    given = ops.cast(rng.integers(200, size=shape), dtype), rng.permutation(shape[0])
    for found, expected in zip(deepkit.jit(changed)(*given), changed(*given), strict=True):
        assert (found == expected).all()


@pytest.mark.parametrize("shape", [(32, 160, 160, 3), (9, 331, 251, 3), (2**21 + 5, 1, 1, 1)])
def test_large_results_and_whole_rows_are_written_in_full(shape, rng):
    def changed(x, order):
        return x[:, :, 1:] + 1, x[:, ::-1] * 2, ops.take(x, order, 0) - x, x[:, :, ::-1], x[1:]

    given = ops.array(rng.random(shape, "float32")), rng.permutation(shape[0])
    for found, expected in zip(deepkit.jit(changed)(*given), changed(*given), strict=True):
        np.testing.assert_array_equal(found, expected)


@on_every_target
@pytest.mark.parametrize("m", [2, 5])
def test_winograds_convolutions(target, m, rng, monkeypatch):
    monkeypatch.setattr(winograd, "_best_size", lambda gains: m)
    arrays = [randn(rng, 7, 9, 11, 21), randn(rng, 3, 3, 21, 37)]
    assert_matches_numpy(lambda x, kernel: ops.conv(x, kernel, padding="same"), arrays, target)


@pytest.mark.parametrize(("size", "stride", "channels"), [(1, 1, 520), (1, 2, 520), (3, 2, 180)])
def test_a_large_kernels_gradient_over_few_pixels_is_one_product(size, stride, channels, rng):
    def function(x, kernel):
        return ops.conv(x, kernel, stride, "same")

    arrays = [randn(rng, 3, 4, 5, channels), randn(rng, size, size, channels, channels)]
    assert_matches_numpy(function, arrays, TARGETS["host"])
    program = CpuProgram(traced(with_gradients(function, 2), arrays), [], [], TARGETS["host"])
    assert "partial_kernel_grad" not in program.explain()


@on_every_target
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((131, 130), (1, 0)),
        ((5, 67, 50), (0, 2, 1)),
        ((33, 3, 4, 45), (1, 3, 2, 0)),
        ((17, 35, 29), (2, 0, 1)),
    ],
)
def test_large_transposes(target, shape, axes, rng):
    x = randn(rng, *shape)
    (got,) = CpuProgram(traced(lambda x: ops.transpose(x, axes), [x]), [], [], target).run([x])
    np.testing.assert_array_equal(got, x.transpose(axes))
