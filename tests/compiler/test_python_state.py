"""Whatever Python state a compiled function reads or changes, it does what the plain one does."""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import operator
import os
import queue
import random
import time
import types
import typing

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from deepkit.compiler import programs
from deepkit.compiler.state import guard
from tests.helpers import assert_close, count_calls

X = np.array([[1.0, 2.0]], "float32")
GAIN = 1.0


class Plain:
    gain = 1.0

    def scaled(self, x):
        return x * self.gain

    @property
    def doubled(self):
        return 2 * self.gain

    def report(self):
        print(time.time())  # no step calls this, so it must not count


class Slotted:
    __slots__ = ("gain",)


class Forwarding:
    def __init__(self):
        self.values = {"gain": 1.0}

    def __getattr__(self, name):
        return self.values[name]


@dataclasses.dataclass
class Options:
    gain: float = 1.0


class Kind(enum.Enum):
    ONE = 1


class Pair(typing.NamedTuple):
    gains: list


def _setting(owner, function, name="gain"):
    return function, functools.partial(setattr, owner, name)


def _item(container, key, read):
    return lambda x: x * read(container), functools.partial(container.__setitem__, key)


def attribute():
    thing = Plain()
    return _setting(thing, thing.scaled)


def class_attribute():
    cls = type("Own", (Plain,), {})
    return _setting(cls, cls().scaled)


def through_a_property():
    thing = Plain()
    return _setting(thing, lambda x: x * thing.doubled / 2)


def replaced_method():
    cls = type("Own", (Plain,), {})
    thing = cls()
    return lambda x: thing.scaled(x), lambda g: setattr(cls, "scaled", lambda self, x: x * g)


def slot():
    thing = Slotted()
    thing.gain = 1.0
    return _setting(thing, lambda x: x * thing.gain)


def dataclass():
    options = Options()
    return _setting(options, lambda x: x * options.gain * Kind.ONE.value)


def computed_name():
    thing, name = types.SimpleNamespace(gain_1=1.0), "gain_{}"
    return _setting(thing, lambda x: x * getattr(thing, name.format(1)), "gain_1")


def attribute_that_appears():
    thing = Options()
    return _setting(thing, lambda x: x * thing.extra if hasattr(thing, "extra") else x, "extra")


def forwarded_attribute():
    thing = Forwarding()
    return lambda x: x * thing.gain, functools.partial(thing.values.__setitem__, "gain")


def straight_into_the_dict():
    thing = Plain()
    return thing.scaled, lambda g: vars(thing).update(gain=g)


def module_attribute():
    settings = types.ModuleType("settings")
    settings.gain = 1.0
    return _setting(settings, lambda x: x * settings.gain)


def global_of_a_helper():
    namespace = {"__name__": "helpers", "GAIN": 1.0}
    exec("def helper(x): return [x * GAIN for _ in 'a'][0]", namespace)
    helper = namespace["helper"]
    return lambda x: helper(x), functools.partial(namespace.__setitem__, "GAIN")


def closure():
    gain = 1.0

    def change(new):
        nonlocal gain
        gain = new

    return lambda x: x * math.sqrt(gain**2), change


def default_argument():
    gains = [1.0]
    return lambda x, gains=gains: x * gains[0], functools.partial(gains.__setitem__, 0)


def replaced_defaults():
    def scaled(x, gain=1.0):
        return x * gain

    return scaled, lambda g: setattr(scaled, "__defaults__", (g,))


def replaced_class():
    thing = Plain()
    return thing.scaled, lambda g: setattr(thing, "__class__", type("Own", (Plain,), {"gain": g}))


def by_a_getter():
    thing, gain_of = Options(), operator.attrgetter("gain")
    return _setting(thing, lambda x: x * gain_of(thing))


def module_attribute_that_appears():
    settings = types.ModuleType("settings")
    return _setting(settings, lambda x: x * settings.gain if hasattr(settings, "gain") else x)


def private_list_on_a_built_in_layer():
    layer = layers.Identity()
    layer._gains = [1.0]
    return lambda x: x * layer._gains[0], functools.partial(layer._gains.__setitem__, 0)


def function_attribute():
    def scaled(x):
        return x * scaled.gain

    scaled.gain = 1.0
    return _setting(scaled, scaled)


def partial_keyword():
    function = functools.partial(lambda x, gain: x * gain, gain=1.0)
    return function, functools.partial(function.keywords.__setitem__, "gain")


def deque():
    recent = collections.deque([1.0], maxlen=1)
    return lambda x: x * recent[0], recent.append


def members_of_a_set():
    gains = {1.0}
    return lambda x: x * max(gains), lambda g: (gains.clear(), gains.add(g))


def key_of_a_dict():
    table = {1.0: None}
    return lambda x: x * max(table), lambda g: (table.clear(), table.update({g: None}))


def list_in_a_named_tuple():
    pair = Pair([1.0])
    return lambda x: x * pair.gains[0], functools.partial(pair.gains.__setitem__, 0)


def view_of_an_array():
    whole = np.ones((3, 2), "float32")
    column = whole[:2, 1]
    return lambda x: x * column, whole.fill


def tensor():
    return _item([ops.ones(())], 0, lambda held: held[0])


def under_a_transform():
    thing = Plain()
    return _setting(thing, deepkit.grad(lambda x: ops.sum(thing.scaled(x) * x) / 2))


def in_another_compiled_function():
    thing = Plain()
    return _setting(thing, deepkit.jit(thing.scaled))


def in_a_gradient_rule():
    thing = Plain()
    same = ops.custom_gradient(lambda x: (x, lambda upstream: upstream * thing.gain))
    return _setting(thing, lambda x: x * deepkit.grad(lambda x: same(x).sum())(x))


def in_a_loop_body():
    thing = Plain()
    return _setting(thing, lambda x: ops.map(thing.scaled, x.T).T)


def built_in_layer():
    layer = layers.Rescaling(1.0)
    return _setting(layer, layer, "scale")


def array_in_a_built_in_layer():
    layer = layers.Lambda(ops.multiply, arguments={"x2": np.ones(2, "float32")})
    return layer, layer.arguments["x2"].fill


def array_in_a_functional_model():
    gains, inputs = np.ones(2, "float32"), deepkit.Input((2,))
    return deepkit.Model(inputs, inputs * gains), gains.fill


WATCHED = [
    *(attribute, class_attribute, through_a_property, replaced_method, slot, dataclass),
    *(computed_name, attribute_that_appears, forwarded_attribute, straight_into_the_dict),
    *(module_attribute, global_of_a_helper, closure, default_argument, function_attribute),
    *(partial_keyword, deque, members_of_a_set, key_of_a_dict, list_in_a_named_tuple),
    *(view_of_an_array, tensor, under_a_transform, in_another_compiled_function),
    *(in_a_gradient_rule, in_a_loop_body, built_in_layer, array_in_a_built_in_layer),
    *(array_in_a_functional_model, replaced_defaults, replaced_class, by_a_getter),
    *(module_attribute_that_appears, private_list_on_a_built_in_layer),
]


def environment():
    name = "DEEPKIT_TEST_GAIN"
    return lambda x: x * float(os.environ[name]), lambda g: os.environ.update({name: str(g)})


def imported_inside():
    def scaled(x):
        from os import getenv

        return x * float(getenv("DEEPKIT_TEST_GAIN"))

    return scaled, environment()[1]


def by_evaluation():
    return lambda x: x * eval("GAIN"), lambda g: globals().update(GAIN=g)


def cached_tensor():
    gains = [1.0]
    cached = functools.cache(lambda: ops.ones(2) * gains[0])
    return lambda x: x * cached(), lambda g: (gains.insert(0, g), cached.cache_clear())


def long_list():
    return _item([1.0] * (guard.MOST_ITEMS + 1), 0, lambda gains: gains[0])


def large_array():
    return _item(np.ones(guard.MOST_BYTES + 1, "uint8"), 5, lambda gains: float(gains[5]))


def table():
    frame = pytest.importorskip("pandas").DataFrame({"gain": [1.0]})
    return lambda x: x * frame.gain[0], lambda g: frame.loc.__setitem__((0, "gain"), g)


UNWATCHABLE = [environment, imported_inside, by_evaluation, cached_tensor]
UNWATCHABLE += [long_list, large_array, table]


@pytest.mark.parametrize("make", WATCHED + UNWATCHABLE)
def test_a_change_is_seen(make, monkeypatch):
    monkeypatch.setenv("DEEPKIT_TEST_GAIN", "1")
    function, change = make()
    compiled = deepkit.jit(function)
    assert_close([compiled(X), compiled(X)], [X, X])
    for gain in (3.0, 5.0, 1.0):
        change(gain)
        assert_close([compiled(X), compiled(X)], [gain * X] * 2)
        assert ("Python code ran" in compiled.explain()) == (make in UNWATCHABLE)
        assert "thread" in compiled.explain()


def test_equal_numbers_of_another_kind_differ():
    held = [1]
    compiled = deepkit.jit(lambda x: 1 / (x * held[0]) if type(held[0]) is float else x)
    for number, expected in [(1, X), (1.0, 1 / X), (0.0, X * np.inf), (-0.0, -X * np.inf)]:
        held[0] = number
        assert_close(compiled(X), expected)


def test_the_default_dtype_is_state_too():
    ones = deepkit.jit(lambda: ops.ones(2))
    assert ones().dtype == "float32"
    deepkit.config.set_floatx("float64")
    try:
        assert ones().dtype == "float64"
    finally:
        deepkit.config.set_floatx("float32")


def test_earlier_traces_come_back_without_running_the_code():
    thing = Plain()
    compiled = deepkit.jit(thing.scaled)
    with count_calls(Plain.scaled) as calls:
        for gain in (2, 3) * 5:
            thing.gain = gain / 2  # an equal number, but not the same object
            assert_close(compiled(X), gain / 2 * X)
    assert len(calls) == 2


def test_a_number_that_changes_compiles_twice():
    thing = Plain()
    compiled = deepkit.jit(lambda x, power: thing.scaled(x) + 2**power)
    with count_calls(programs.make_program) as compilations:
        for step in range(2, 40):
            thing.gain = step
            assert_close(compiled(X, step % 7 + 1), step * X + 2 ** (step % 7 + 1))
    assert len(compilations) == 2


# Side effects


def _draws():
    own, python, counter = np.random.default_rng(0), random.Random(0), itertools.count()
    squares, jobs = (n * n for n in itertools.count()), queue.SimpleQueue()
    [jobs.put(n) for n in range(9)]
    return {
        "numpy": lambda x: x + np.random.rand(2),
        "random": lambda x: x * 2 if random.random() < 0.5 else x,
        "reseeded": lambda x: np.random.seed(1) or x + np.random.rand(),
        "generator": lambda x: x + own.normal(),
        "own_random": lambda x: x + python.uniform(0, 1),
        "counter": lambda x: x + next(counter),
        "iterator": lambda x: x + next(squares),
        "queue": lambda x: x + jobs.get(),
        "initializer": lambda x: x + deepkit.initializers.RandomNormal()((2,)),
        "new_dropout": lambda x: layers.Dropout(0.5)(x, training=True),
        "new_dense": lambda x: layers.Dense(2)(x),
    }


@pytest.mark.parametrize("name", _draws())
def test_draws_are_those_of_plain_python(name):
    def results(wrap):
        deepkit.utils.set_random_seed(0)
        function = wrap(_draws()[name])
        return function, [[function(ops.array(X)), np.random.rand()] for _ in range(8)]

    compiled, found = results(deepkit.jit)
    assert_close(found, results(lambda function: function)[1])
    assert "thread" in compiled.explain()


def test_printing_happens_at_each_call(capsys):
    compiled = deepkit.jit(lambda x: print(x.shape) or x)
    compiled(X), compiled(X), compiled(X)
    assert capsys.readouterr().out == "(1, 2)\n" * 3


def test_tensors_that_are_kept_get_their_numbers():
    state, log = types.SimpleNamespace(mean=0.0), []

    @deepkit.jit
    def step(x):
        with deepkit.GradientTape() as tape:
            tape.watch(x)
            log.append(ops.sum(x * x))
        state.mean = 0.5 * state.mean + tape.gradient(log[-1], x)
        return types.SimpleNamespace(doubled=2 * x)

    results = [step(n * X).doubled for n in (1, 2, 3)]
    assert_close([results, log, state.mean], [[2 * X, 4 * X, 6 * X], [5, 20, 45], 8.5 * X])
    assert "side effects" in step.explain() and "thread" in step.explain()


def test_lists_and_dicts_that_are_passed_can_be_changed():
    @deepkit.jit
    def step(state, log):
        state["x"] = state["x"] * 2
        log.append(len(log))

    state, log = {"x": X, "rate": 0.1}, [0.25]
    step(state, log), step(state, log), step(state, log)
    assert_close(state["x"], 8 * X)
    assert (state["rate"], log) == (0.1, [0.25, 1, 2, 3])


def test_a_result_that_can_be_changed_is_new_each_time():
    compiled = deepkit.jit(lambda x: (x, np.zeros(2)))
    compiled(X)[1][0] = 7
    assert compiled(X)[1].tolist() == [0, 0]


def test_a_tensor_that_is_kept_out_of_sight_explains_itself():
    hidden = queue.SimpleQueue()
    deepkit.jit(lambda x: hidden.put(x))(X)
    with pytest.raises(TypeError, match="was being traced"):
        hidden.get() + 1


def test_reading_numbers_repeats_no_side_effect(capsys):
    total = deepkit.Variable(0.0)

    @deepkit.jit
    def step(x):
        print("before")
        print(float(total.assign_add(ops.sum(x))))
        return x * total

    with pytest.warns(UserWarning, match=r"test_python_state.py, line \d+"):
        assert_close(step(X), 3 * X)
    assert_close(step(X), 6 * X)
    assert capsys.readouterr().out.split() == ["before", "3.0", "before", "6.0"]


def test_a_loop_body_with_side_effects_runs_for_each_row():
    seen = []

    def body(total, row):
        seen.append(len(seen))
        return total + row * len(seen), None

    compiled = deepkit.jit(lambda x: ops.scan(body, ops.zeros(()), x)[0])
    totals = [compiled(X[0]) for _ in range(4)]
    assert_close(totals, [5, 11, 17, 23])
    assert seen == [*range(8)] and "thread" in compiled.explain()


def test_a_branch_that_is_not_taken_has_no_effect():
    taken = []

    def branch(name, result):
        return lambda: taken.append(name) or result

    compiled = deepkit.jit(lambda x: ops.cond(x.sum() > 0, branch("+", x), branch("-", -x)))
    assert_close([compiled(X), compiled(-X), compiled(X)], [X] * 3)
    assert taken == ["+", "-", "+"] and "thread" in compiled.explain()


def test_a_while_loop_with_side_effects_runs_as_often_as_it_should():
    rounds, generator = [], np.random.default_rng(0)

    def double(x):
        rounds.append(generator.integers(9))
        return 2 * x

    compiled = deepkit.jit(lambda x: ops.while_loop(lambda x: x.sum() < 20, double, x))
    assert_close([compiled(X), compiled(4 * X), compiled(X)], [8 * X] * 3)
    assert rounds == np.random.default_rng(0).integers(9, size=7).tolist()


def test_a_layer_that_is_built_in_a_branch_is_replayed_afterwards():
    dense = layers.Dense(2, kernel_initializer="ones")
    compiled = deepkit.jit(lambda x: ops.cond(x.sum() > 0, lambda: dense(x), lambda: x))
    assert_close([compiled(X), compiled(-X), compiled(X)], [0 * X + 3, -X, 0 * X + 3])
    assert "Python code" not in compiled.explain() and len(dense.weights) == 2


def test_branches_that_only_python_can_join():
    calls = []
    compiled = deepkit.jit(lambda x: calls.append(1) or ops.cond(x.sum() > 0, lambda: x, x.sum))
    assert_close([compiled(X), compiled(-X)], [X, -3])
    assert calls == [1, 1]


def test_requires_grad_works_through_and_inside():
    w = deepkit.Tensor(2.0, requires_grad=True)
    deepkit.jit(lambda x: (w * x).sum())(X).backward()
    deepkit.jit(lambda w: w * w)(w).backward()
    assert_close(w.grad, 3 + 4)
    with pytest.warns(UserWarning, match="calls `backward`"):
        deepkit.jit(lambda x: (w * x).sum().backward())(X)
    assert_close(w.grad, 10)


# When compiling pays


def test_a_shape_is_compiled_once_it_keeps_coming():
    model = deepkit.Sequential([deepkit.Input((None, 2)), layers.Dense(3, "tanh")])
    with count_calls(programs.make_program) as compilations:
        for length in range(1, 41):
            model.predict(np.ones((2, length, 2)), verbose=0)
        assert not compilations
        x = np.ones((2, 50, 2))
        results = [model.predict(x, verbose=0) for _ in range(programs.BREAK_EVEN + 1)]
        assert len(compilations) == 1
        model.predict(np.ones((100, 60, 2)), batch_size=2, verbose=0)  # these are known to come
        assert len(compilations) == 2
    assert_close(results[0], results[-1])


def test_graphs_that_never_repeat_are_not_all_compiled():
    rounds, x = itertools.count(1), np.arange(40.0)
    compiled = deepkit.jit(lambda x: x[: next(rounds)].sum())
    with count_calls(programs.make_program) as compilations:
        assert_close([compiled(x) for _ in x], [*x.cumsum()])
    assert len(compilations) == 4


def test_a_wrapper_around_fit_is_no_part_of_a_step(monkeypatch):
    fit, started = deepkit.Model.fit, []

    def logged(*args, **kwargs):  # as experiment trackers put there
        started.append(time.time())
        return fit(*args, **kwargs)

    monkeypatch.setattr(deepkit.Model, "fit", logged)
    model = deepkit.Sequential([deepkit.Input((1,)), deepkit.layers.Dense(1)])
    model.compile("sgd", "mse")
    with count_calls(deepkit.Model.train_step) as traces:
        model.fit(np.ones((5, 1)), np.ones(5), batch_size=1, verbose=0)
    assert len(started) == 1 and len(traces) <= 2
