"""`vectorize`, `view` and `lu_factor`, and the less usual forms of other ops' arguments."""

import itertools
import sys

import numpy as np
import pytest
import scipy.linalg

import deepkit
from deepkit import ops
from tests.helpers import assert_close


@pytest.mark.parametrize(
    ("function", "signature", "shapes"),
    [
        (lambda a, b: a * b + a, None, [(2, 1, 3), (4, 1)]),
        (lambda a, b: a * b, None, [(), ()]),
        (lambda a, b: a - b, None, [(1, 1), (1,)]),
        (lambda a, b: a @ b, "(m, n), (n) -> (m)", [(5, 1, 2, 3), (4, 3)]),
        (lambda a, b: (a.sum(), a * b), "(n),()->(),(n)", [(2, 3), (4, 1)]),
    ],
)
def test_vectorize_is_numpys_and_has_derivatives(function, signature, shapes, rng):
    point = [rng.normal(size=shape) for shape in shapes]
    vectorized = ops.vectorize(function, signature=signature)
    expected = np.vectorize(function, signature=signature and signature.replace(" ", ""))(*point)
    assert_close([vectorized(*point), deepkit.jit(vectorized)(*point)], [expected] * 2)
    deepkit.check_grads(vectorized, point, order=1)


def test_vectorize_passes_on_what_is_excluded_and_takes_placeholders():
    power = ops.vectorize(lambda how, x, n: x**n if how == "up" else x, excluded={0, "n"})
    assert power("up", [1, 2, 3], n=2).tolist() == [1, 4, 9]
    x = deepkit.Input((2,))
    assert deepkit.Model(x, power("up", x, n=3))(np.array([[1.0, 2.0]])).tolist() == [[1, 8]]
    assert power("up", np.ones((0, 2)), n=2).shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ops.vectorize(3), "takes a function"),
        (lambda: ops.vectorize(ops.sum, signature="n->"), "must look like"),
        (lambda: ops.vectorize(ops.add)([1, 2], [1, 2, 3]), "can't combine the shapes"),
        (lambda: ops.vectorize(ops.sum)([1], axis=0), "`axis` by position"),
        (lambda: ops.vectorize(ops.dot, signature="(n),(n)->()")([1]), "takes 2 tensors, not 1"),
        (lambda: ops.vectorize(ops.add, signature="(n),(n)->(n)")([1], [1, 2]), r"in \(n=1\)"),
        (lambda: ops.vectorize(ops.sum, signature="(n)->(n)")([1]), "gives a shape"),
        (lambda: ops.vectorize(ops.abs, signature="(n)->()")([1]), "more axes"),
        (lambda: ops.view(np.ones(3, "int16"), "int32"), "6 bytes in each row"),
        (lambda: ops.view(1.0, "int8"), "a scalar"),
        (lambda: ops.histogram([1.0], range=(5, 1)), "`range` must be"),
        (lambda: ops.histogram([1.0], range=(0, np.inf)), "`range` must be"),
        (lambda: ops.histogram([1.0], range=(1,)), "`range` must be"),
    ],
)
def test_mistakes_are_explained(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_view_reads_the_bytes_of_halves_and_of_transposed_tensors():
    assert ops.view(ops.cast([1.0, -2.0], "bfloat16"), "uint16").tolist() == [0x3F80, 0xC000]
    assert ops.view(np.uint16([0x3C00]), "float16").tolist() == [1]
    assert ops.view(np.uint8([0, 2]), "bool").astype("int32").tolist() == [0, 1]
    x = np.arange(8, dtype="int16").reshape(2, 4)
    viewed = deepkit.jit(lambda x: ops.view(x.T + 1, "int32") + 1)(x)
    assert viewed.tolist() == ((x.T + 1).copy().view("int32") + 1).tolist()


def test_lu_factor_suits_scipys_solver(rng):
    a, b = rng.normal(size=(2, 5, 5))
    assert_close(a @ scipy.linalg.lu_solve(tuple(map(np.array, ops.lu_factor(a))), b), b, 1e-9)


def test_lu_factor_of_singular_spoilt_and_long_matrices():
    lu, _ = ops.lu_factor([[[1.0, 2, 0], [2, 4, 0]], [[np.nan, 0, 0], [0, 1, 0]]])
    assert lu[0].tolist() == [[2, 4, 0], [0.5, 0, 0]]
    assert np.isnan(lu[1]).all()
    assert ops.lu_factor(ops.eye(302, 1, -301, "bfloat16"))[1].tolist() == [301]


def test_linalg_has_jvp():
    assert_close(ops.linalg.jvp(ops.linalg.det, [np.eye(2)], [np.eye(2)]), [1.0, 2.0])


def test_a_count_may_be_a_tensor_and_a_scalar_sorts():
    assert ops.linspace(0, 4, ops.array(3)).tolist() == [0, 2, 4]
    assert ops.argsort(7).tolist() == [0]


def test_result_type_foretells_a_sum():
    names = ["bool", "uint8", "int8", "int32", "float16", "bfloat16", "float32", "float64"]
    for first, second in itertools.product(names, [*names, int, float]):
        other = ops.ones((), second) if second in names else second(1)
        total = ops.ones((), first) + other
        assert deepkit.backend.result_type(first, second) == total.dtype.name, (first, second)
    assert deepkit.backend.result_type() == deepkit.backend.result_type(int, float) == "float32"


def test_products_of_int8_do_not_wrap_around():
    x = np.full((2, 2), 100, "int8")
    for product in (ops.matmul(x, x), ops.einsum("ij,jk", x, x), ops.dot(x, x)):
        assert (product.dtype, product.tolist()) == ("int32", [[20000] * 2] * 2)


def test_clip_takes_bounds_beyond_an_integer_dtype():
    clipped = ops.clip(np.uint8([0, 255]), -1, 256)
    assert (clipped.dtype, clipped.tolist()) == ("uint8", [0, 255])


def test_multi_hot_keeps_its_classes_on_any_axis():
    assert ops.multi_hot([[0, 2], [1, 1]], 3, axis=1).tolist() == [[1, 0, 1], [0, 1, 0]]
    assert ops.multi_hot([[0, 2], [1, 1]], 3, axis=0).tolist() == [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("name", ["erf", "erfc", "erfinv"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_error_function_needs_no_scipy(name, dtype, monkeypatch):
    import scipy.special

    x = np.array([-np.inf, -3, -1, -0.999, -0.3, 0, 1e-4, 0.5, 1, 2, np.nan], dtype)
    expected = getattr(scipy.special, name)(x)
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    got = getattr(ops, name)(x).numpy()
    np.testing.assert_allclose(got, expected, 1e-6 if dtype == "float32" else 1e-11, strict=True)
