"""Tracing, and when two graphs count as the same."""

import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.core.dtypes import FLOAT
from deepkit.core.levels import is_tracing, open_levels, outside_levels
from deepkit.core.tracer import Tracer


def graph_of(function, shape=(2, 3)):
    with Tracer() as tracer:
        return tracer.graph([function(tracer.argument(shape, FLOAT))])


def looped(gain):
    return lambda x: ops.map(lambda row: row * gain, x)


def test_a_graph_holds_only_what_its_results_need():
    graph = graph_of(lambda x: (ops.exp(x), ops.sin(x) + 2)[1])
    assert [node.name for node in graph.nodes] == ["sin", "add"]
    np.testing.assert_array_equal(graph.compute([np.zeros((2, 3), FLOAT)]), np.full((1, 2, 3), 2))


def test_a_fingerprint_leaves_out_the_values_of_constants():
    one, other = graph_of(lambda x: x * 2), graph_of(lambda x: x * 3)
    assert one.fingerprint() == other.fingerprint()
    assert [[value.constant for value in each.constants()] for each in (one, other)] == [[2], [3]]
    assert graph_of(looped(2)).fingerprint() == graph_of(looped(2)).fingerprint()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda x: x - 2, lambda x: 2 - x),
        (ops.sin, ops.cos),
        (lambda x: x[:1], lambda x: x[1:]),
        (lambda x: x + np.ones(3, FLOAT), lambda x: x + np.ones((1, 3), FLOAT)),
        (looped(2), looped(3)),
        (deepkit.define_op("same", np.sin, jvp=max), deepkit.define_op("same", np.cos, jvp=max)),
    ],
)
def test_graphs_that_compute_something_else_differ(one, other):
    assert graph_of(one).fingerprint() != graph_of(other).fingerprint()


def test_the_innermost_tracer_takes_the_ops_on_plain_tensors():
    with Tracer() as outer, deepkit.GradientTape():
        with Tracer() as inner:
            ops.exp(1.0)
        ops.sin(1.0)
        with outside_levels():
            assert not is_tracing() and float(ops.cos(0.0)) == 1
    assert [[node.name for node in each.nodes] for each in (inner, outer)] == [["exp"], ["sin"]]
    assert not open_levels.get()
