"""A traced graph as a listing, as DOT and as source."""

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from deepkit.core.primitive import PRIMITIVES
from tests.autodiff.test_control_flow import FUNCTIONS, unbounded
from tests.helpers import assert_close, randn, run_python
from tests.ops.test_primitives import operands_of


def rewritten(function, *args):
    namespace = {}
    exec(deepkit.trace(function, *args).to_python(), namespace)
    return namespace.get(getattr(function, "__name__", ""), namespace.get("traced"))


@pytest.mark.parametrize("primitive", PRIMITIVES, ids=lambda primitive: primitive.name)
def test_every_primitive_is_written_as_source(primitive, rng):
    for sample in primitive.samples:
        operands = operands_of(sample, rng)

        def function(*xs, sample=sample):
            return primitive(*xs, **sample.params)

        assert_close(rewritten(function, *operands)(*operands), function(*operands), 1e-12)


@pytest.mark.parametrize("function", [*map(deepkit.grad, FUNCTIONS), unbounded])
def test_loops_and_branches_are_written_as_source(function, rng):
    point = rng.normal(size=(5, 2)), rng.normal(size=(4, 2, 3))
    assert_close(
        rewritten(function, *point)(point[0] / 2, -point[1]), function(point[0] / 2, -point[1])
    )


def test_nests_and_special_constants_survive():
    def function(pair, count, table):
        return {"it's": ops.maximum(pair[0], -np.inf) * count, "b": [table["k"] + pair[1], None]}

    found = rewritten(function, (1.0, 2.0), 3, {"k": 4.0})((2.0, 3.0), 3, {"k": 5.0})
    assert found == {"it's": 6, "b": [8, None]}


def test_a_model_runs_from_its_source_in_a_new_process(rng, tmp_path):
    name = 'evil"\\\n];import os'
    model = deepkit.Sequential([layers.Conv2D(9, 3, name=name), layers.MaxPooling2D()], name=name)
    x = randn(rng, 1, 4, 4, 2)
    graph = deepkit.trace(model, deepkit.Input((4, 4, 2), batch_size=1))
    assert graph.output_shape == (1, 1, 1, 9)
    printed = run_python(
        f"{graph.to_python()}\nprint(*traced({x.tolist()}).numpy().ravel())"
    ).stdout
    assert_close(np.array(printed.split(), float), model(x).numpy().ravel())
    assert r'/evil\"\\\n];import os/kernel\nfloat32[3, 3, 2, 9]\ntrainable"' in graph.to_dot()


def test_listing_and_dot():
    total = deepkit.Variable([0.0, 0.0], trainable=False, name="total")

    def accumulate(x):
        return ops.sum(total.assign_add(x * 2), keepdims=True)

    graph = deepkit.trace(accumulate, ops.ones(2))
    assert str(graph).splitlines() == [
        "accumulate(x0: float32[2]):",
        "  w0: float32[2] = read('total')",
        "  v0: float32[2] = multiply(x0, 2.0)",
        "  v1: float32[2] = add(w0, v0)",
        "  v2: float32[1] = sum(v1, axes=(0,))",
        "  assign('total', v1)",
        "  return v2",
    ]
    assert total.tolist() == [0, 0]
    assert (graph.to_dot().count("->"), "trainable" in graph.to_dot()) == (7, False)
