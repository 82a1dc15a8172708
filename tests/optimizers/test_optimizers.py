"""What the comparison with Keras leaves out: our extras, users' subclasses and mistakes."""

import json
import pickle

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops, optimizers
from deepkit.optimizers import schedules
from tests.helpers import assert_close, randn


def after(optimizer, gradients, start=0.0):
    weight = deepkit.Variable(np.full(np.shape(gradients[0]), start, "float32"))
    for gradient in gradients:
        optimizer.apply([gradient], [weight])
    return weight.numpy()


def through_json(optimizer, custom_objects=None):
    description = json.loads(json.dumps(optimizers.serialize(optimizer)))
    return optimizers.deserialize(description, custom_objects)


@pytest.mark.parametrize(
    ("bounds", "expected"), [((-1, 2), [1, -0.5, -2]), ((None, 0), [5, 0, 0]), (3, [3, -0.5, -3])]
)
def test_clipping_between_two_bounds(bounds, expected):
    optimizer = through_json(optimizers.SGD(1.0, clipvalue=bounds))
    assert after(optimizer, [[-5.0, 0.5, 5.0]]).tolist() == expected


@pytest.mark.parametrize("bounds", [(2, 1), (1, 2, 3), -1])
def test_bounds_that_make_no_sense(bounds):
    with pytest.raises(ValueError, match="clipvalue"):
        optimizers.SGD(clipvalue=bounds)


def test_keras_2_arguments():
    optimizer = through_json(optimizers.legacy.SGD(lr=0.5, decay=1.0))
    assert_close(after(optimizer, [1.0] * 3), -0.5 * (1 + 1 / 2 + 1 / 3))
    assert optimizer.lr == 0.5
    assert "decay" not in optimizers.RMSprop(lr=0.1, epsilon=None, decay=0.0).get_config()


def test_names_in_any_letter_case():
    for name in ("AdamW", "Adagrad", "Adadelta", "Adamax", "Nadam", "Lion", "Lamb", "Ftrl"):
        for spelling in (name, name.lower(), {"class_name": name.upper(), "config": {}}):
            assert type(optimizers.get(spelling)) is getattr(optimizers, name)


def test_weight_decay_spares_the_excluded_even_after_compiling():
    weights = [deepkit.Variable(1.0, name=name) for name in ("kernel", "bias", "gamma")]
    optimizer = optimizers.AdamW(0.5, weight_decay=1.0)
    step = deepkit.jit(lambda: optimizer.apply([0.0] * 3, weights))
    step()
    optimizer.exclude_from_weight_decay([weights[2]], ["^bi"])
    step()
    assert [float(weight) for weight in weights] == [0.25, 0.5, 0.5]


@pytest.mark.parametrize("name", ["Adam", "Nadam", "RMSprop", "Adafactor"])
def test_after_unfreezing_the_variables_are_in_a_new_optimizers_order(name):
    weights = [deepkit.Variable(np.ones((n, 2), "float32"), name=f"w{n}") for n in (1, 2, 3)]
    grown, new = (getattr(optimizers, name)(use_ema=True) for _ in range(2))
    grown.apply(weights[2:], weights[2:])
    grown.apply(weights, weights)
    new.build(weights)
    assert [v.name for v in grown.variables] == [v.name for v in new.variables]
    new.set_weights([v.numpy() for v in grown.variables])
    assert int(new.iterations) == 2


@pytest.mark.parametrize("name", ["Adagrad", "Adadelta", "Adamax", "Lamb", "Ftrl", "Adafactor"])
def test_a_zero_gradient_leaves_a_zero_weight(name):
    assert not after(optimizers.get(name), [np.zeros((2, 2), "float32")] * 2).any()


def test_adafactor_without_relative_steps_takes_the_rate_as_given():
    capped, free = (optimizers.Adafactor(2.0, relative_step=flag) for flag in (True, False))
    assert_close([after(capped, [1.0], 1.0), after(free, [1.0], 1.0)], [0.0, -1.0])


class Momentum(optimizers.Optimizer):
    """As Keras' documentation has users write one."""

    def __init__(self, learning_rate=0.1, beta=0.5, name="momentum", **kwargs):
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        self.beta = beta

    def build(self, variables):
        if self.built:
            return
        super().build(variables)
        self.velocities = self.add_optimizer_variables(variables, "velocity")
        self.updates = deepkit.Variable(ops.zeros(()), trainable=False)

    def update_step(self, gradient, variable, learning_rate):
        rate = ops.cast(learning_rate, variable.dtype)
        velocity = self.velocities[self._get_variable_index(variable)]
        self.assign(velocity, self.beta * velocity - rate * gradient)
        self.assign_add(variable, velocity)
        self.assign_add(self.updates, 1)

    def get_config(self):
        return {**super().get_config(), "beta": self.beta}


class WarmUp(schedules.LearningRateSchedule):
    def __init__(self, steps):
        self.steps = steps

    def __call__(self, step):
        return 0.1 * ops.minimum(ops.cast(step + 1, "float32") / self.steps, 1)


def trained(optimizer):
    rng = np.random.default_rng(0)
    model = deepkit.Sequential([layers.Dense(2, kernel_initializer="ones")])
    model.compile(optimizer, "mse")
    model.fit(randn(rng, 12, 3), randn(rng, 12, 2), 4, shuffle=False, verbose=0)
    return model.get_weights()


def test_a_users_optimizer_and_schedule_compile_and_serialize():
    own = Momentum(WarmUp(2), 0.9, clipnorm=1.0)
    own = through_json(own, {"Momentum": Momentum, "WarmUp": WarmUp})
    rates = schedules.PiecewiseConstantDecay([0], [0.05, 0.1])
    assert_close(trained(own), trained(optimizers.SGD(rates, 0.9, clipnorm=1.0)))
    assert [v.shape for v in own.variables] == [(), (3, 2), (2,), ()]
    assert own.updates == 6
    with pytest.raises(ValueError, match="built without the weights"):
        own.apply([1.0], [deepkit.Variable(1.0)])


def test_fit_scales_the_loss_that_the_optimizer_unscales():
    assert_close(trained(optimizers.SGD(loss_scale_factor=64.0)), trained(optimizers.SGD()))


def test_a_cycled_list_compiles():
    optimizer = through_json(optimizers.SGD(schedules.CycledList([1.0, 10.0, 100.0], 2)))
    weight = deepkit.Variable(0.0)
    step = deepkit.jit(lambda: (optimizer.apply([-1.0], [weight]), weight.value)[1])
    assert [float(step()) for _ in range(7)] == [1, 2, 12, 22, 122, 222, 223]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: schedules.ExponentialDecay(0.1, 0, 0.5), "decay_steps"),
        (lambda: schedules.PiecewiseConstantDecay([5, 3], [1, 2, 3]), "must rise"),
        (lambda: schedules.CosineDecay(0.1, 5, warmup_steps=2), "warmup_target"),
        (lambda: schedules.CycledList([]), "at least one"),
    ],
)
def test_schedules_explain_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_stateless_step_matches_the_real_one_and_changes_nothing():
    weight, optimizer = deepkit.Variable([1.0, 2.0]), optimizers.Nadam(0.1)
    optimizer.build([weight])
    state, values = [v.value for v in optimizer.variables], [weight.value]
    step, gradients = deepkit.jit(optimizer.stateless_apply), [np.array([3.0, -1.0], "float32")]
    for _ in range(2):
        values, state = step(state, gradients, values)
    assert (weight.tolist(), int(optimizer.iterations)) == ([1.0, 2.0], 0)
    for _ in range(2):
        optimizer.apply(gradients)
    assert_close([values, state], [[weight], optimizer.variables])


@pytest.mark.parametrize("name", ["Nadam", "Lamb", "Ftrl", "Adafactor", "Lion"])
def test_float64_weights_and_a_copy_that_goes_on_alike(name):
    weight, optimizer = deepkit.Variable(np.ones((2, 2))), optimizers.get(name)
    optimizer.apply([np.eye(2)], [weight])
    twin, its_optimizer = pickle.loads(pickle.dumps((weight, optimizer)))
    optimizer.apply([np.eye(2)])
    its_optimizer.apply([np.eye(2)])
    assert twin.tolist() == weight.tolist() != [[1, 1], [1, 1]]
    assert {v.dtype.name for v in optimizer.variables[2:]} == {"float64"}


@pytest.mark.parametrize("beta", [0.0, 0.6])
def test_schedule_free_lies_between_the_scout_and_its_mean(beta):
    scouts = 1 - 0.1 * np.cumsum([0.5, 1, -1, 1])  # every step has the size of the rate
    optimizer = optimizers.ScheduleFreeAdamW(0.1, beta, warmup_steps=2)
    found = after(optimizer, [3.0, 3.0, -3.0, 3.0], 1.0)
    assert_close(found, beta * scouts.mean() + (1 - beta) * scouts[-1])


def test_schedule_free_starts_from_the_weights_in_a_compiled_fit():
    kernel, bias = trained(optimizers.ScheduleFreeAdamW(0.0))
    assert_close([kernel, bias], [np.ones((3, 2)), np.zeros(2)])


def test_a_schedule_may_start_from_the_optimizers_own_rate():
    optimizer = optimizers.SGD(0.5)
    optimizer.learning_rate = schedules.ExponentialDecay(optimizer.learning_rate, 1, 0.5)
    assert after(through_json(optimizer), [1.0] * 2) == after(optimizer, [1.0] * 2) == -0.75
    assert optimizers.get(None) is None
