"""What every public op must do, on the samples in `table.py`. Values are the oracle's to check."""

import dataclasses
import re

import numpy as np

import deepkit
from deepkit import ops
from deepkit.core import nest
from tests.helpers import ROOT, assert_close
from tests.ops.table import CASES, each, find

# These give no tensor, or take a function and give one. Their own tests are in `tests/autodiff`.
NOT_ON_TENSORS = {"convert_to_numpy", "custom_gradient", "dtype", "grad", "is_tensor", "jvp"}
NOT_ON_TENSORS |= {"vectorize"}


def function_of(case):
    op = find(ops, case.name)
    return lambda *point: [*map(ops.convert_to_tensor, case.call(op, point, deepkit.Tensor))]


def test_every_public_op_has_samples():
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (ops, ops.linalg, ops.image)
        for name in set(module.__all__) - NOT_ON_TENSORS
    }
    sampled = {find(ops, case.name) for case in CASES}
    assert [name for name, op in public.items() if callable(op) and op not in sampled] == []


@each([case for case in CASES if case.draw(np.random.default_rng(0))])
def test_float32_stays_float32_and_agrees_with_float64(case, rng):
    point = case.draw(rng, "float32")
    narrow = function_of(case)(*point)
    assert_close(narrow, function_of(case)(*(x.astype("float64") for x in point)), 2e-4)
    if not any(getattr(x, "dtype", None) == "float64" for x in case.args):
        assert "float64" not in [y.dtype for y in narrow]


@each([case for case in CASES if not case.eager])
def test_it_can_be_traced_and_mapped(case, rng):
    function, points = function_of(case), [case.draw(rng) for _ in range(2)]
    deepkit.trace(function, *points[0])  # raises if the op reads numbers, or a shape rule fails
    if points[0]:
        one_by_one = zip(*(function(*point) for point in points), strict=True)
        mapped = deepkit.vmap(function)(*map(np.stack, zip(*points, strict=True)))
        assert_close(mapped, [np.stack(ys) for ys in one_by_one], 1e-10)


@each([case for case in CASES if case.draw(np.random.default_rng(0))])
def test_both_modes_match_finite_differences(case, rng):
    def floats(*point):  # a float is added for the ops that give none
        return [*function_of(case)(*point), ops.sum(ops.nan_to_num(point[0], 0, 0, 0))]

    deepkit.check_grads(floats, case.draw(rng), order=1)


def gives_a_model(case):
    takes_function = any(map(callable, nest.leaves(case.args)))
    gives_ints = case.name in ("shape", "ndim", "size")
    return case.draw(np.random.default_rng(0)) and not (case.eager or takes_function or gives_ints)


@each([*filter(gives_a_model, CASES)])
def test_it_can_be_a_step_of_a_model_that_is_saved(case, rng):
    case = dataclasses.replace(case, then=lambda y: y)
    point = case.draw(rng, "float32")
    inputs = [deepkit.Input(batch_shape=x.shape) for x in point]
    model = deepkit.Model(inputs, case.call(find(ops, case.name), inputs))
    loaded = deepkit.models.model_from_json(model.to_json())
    assert_close(loaded(point), function_of(case)(*point))


def test_the_manuals_example_runs_and_its_ops_exist():
    page = (ROOT / "docs" / "ops.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    rows = [line for line in page.split("## ")[1].splitlines() if line.startswith("|")]
    named = {name for row in rows for name in re.findall(r"`([a-z]\w*)`", row.split("|")[2])}
    modules = (ops, ops.linalg, ops.image, deepkit.random)
    assert named - {name for module in modules for name in module.__all__} == set()
