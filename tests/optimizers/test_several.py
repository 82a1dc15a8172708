"""Optimizers that treat weights differently: MultiOptimizer and Muon."""

import pickle

import numpy as np
import pytest

import deepkit
from deepkit import callbacks, layers, optimizers
from deepkit.optimizers import SGD, Adam, MultiOptimizer, Muon, OptimizerMap
from tests.helpers import assert_close, randn


def compiled(optimizer):
    deepkit.utils.set_random_seed(0)
    stack = [layers.Dense(4, "tanh", name="body"), layers.Dense(2, name="head")]
    model = deepkit.Sequential([deepkit.Input((3,)), *stack])
    model.compile(optimizer, "mse")
    return model


def fit(model, **options):
    rng = np.random.default_rng(0)
    return model.fit(randn(rng, 12, 3), randn(rng, 12, 2), 4, shuffle=False, verbose=0, **options)


def test_two_like_optimizers_train_as_one():
    one = compiled(Adam(0.1, use_ema=True))
    halves = OptimizerMap(Adam(0.1, use_ema=True), {".*head/.*": Adam(0.1, use_ema=True)})
    two = compiled(MultiOptimizer(halves, loss_scale_factor=8.0))
    fit(one), fit(two)
    assert_close(two.get_weights(), one.get_weights())
    assert [int(each.iterations) for each in (two.optimizer, *two.optimizer.optimizers)] == [3] * 3


@pytest.mark.parametrize("name", ["m.keras", "m.h5", "pickle"])
def test_training_goes_on_after_saving_and_a_shared_optimizer_stays_one(name, tmp_path):
    slow = Adam(0.01)
    chosen = OptimizerMap(SGD(0.1, 0.9), {".*body/kernel": slow, ".*head/bias": slow})
    model = compiled(MultiOptimizer(chosen))
    fit(model)
    if name == "pickle":
        twin = pickle.loads(pickle.dumps(model))
    else:
        model.save(tmp_path / name)
        twin = deepkit.models.load_model(tmp_path / name)
    assert len(twin.optimizer.optimizers) == 2
    fit(model), fit(twin)
    assert_close(twin.get_weights(), model.get_weights())


def test_weights_that_thaw_find_their_optimizer():
    head, body = SGD(0.1, 0.5), SGD(0.1, 0.5)
    model = compiled(MultiOptimizer(lambda w: head if "head" in w.path else body))
    model.layers[0].trainable = False
    fit(model)
    model.layers[0].trainable = True
    fit(model)
    assert (int(head.iterations), int(body.iterations)) == (6, 3)


def test_callbacks_set_every_rate(tmp_path):
    a, b = SGD(0.5, name="a"), SGD(0.25, name="b", use_ema=True)
    model = compiled(MultiOptimizer(lambda w: a if "head" in w.path else b))
    halve = callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    stuck = callbacks.ReduceLROnPlateau("loss", 0.5, 1, min_delta=1e9, min_lr=0.0625)
    others = [stuck, callbacks.SwapEMAWeights(), callbacks.TensorBoard(tmp_path)]
    history = fit(model, epochs=2, callbacks=[halve, *others]).history
    assert history["learning_rate_a"] == [0.25, 0.125]
    assert history["learning_rate_b"] == [0.125, 0.0625]
    assert (float(a.learning_rate), float(b.learning_rate)) == (0.0625, 0.0625)


def test_a_step_happens_for_all_or_for_none():
    class Failing(SGD):
        def update_step(self, gradient, variable, learning_rate):
            raise RuntimeError("no")

    weights = [deepkit.Variable(1.0, name=name) for name in "ab"]
    with pytest.raises(RuntimeError):
        MultiOptimizer(OptimizerMap(SGD(1.0), {"b": Failing()})).apply([1.0, 1.0], weights)
    assert float(weights[0]) == 1


def test_weight_decay_is_excluded_for_all():
    weights = [deepkit.Variable(1.0, name=name) for name in ("kernel", "bias")]
    optimizer = MultiOptimizer(lambda weight: SGD(0.5, weight_decay=1.0))
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    optimizer.apply([0.0, 0.0], weights)
    assert [float(weight) for weight in weights] == [0.5, 1]


def test_mistakes_in_a_map():
    with pytest.warns(UserWarning, match=r"fits \['head'\].*whole path"):
        fit(compiled(MultiOptimizer(OptimizerMap(SGD(), {"head": Adam()}))))
    with pytest.raises(ValueError, match="fits all of"):
        OptimizerMap(SGD(), {"a.*": SGD(), ".*b": SGD()})["ab"]
    with pytest.raises(ValueError, match="isn't a pattern"):
        OptimizerMap(SGD(), {"*/kernel": SGD()})
    with pytest.raises(ValueError, match="LBFGS"):
        OptimizerMap(optimizers.LBFGS())
    with pytest.raises(AttributeError, match="has its own"):
        MultiOptimizer(OptimizerMap(SGD())).learning_rate = 0.1


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_muon_steps_along_the_singular_vectors(shape, rng):
    weight, gradient = deepkit.Variable(np.zeros(shape)), rng.normal(size=shape)
    exact = Muon(1.0, muon_a=1.5, muon_b=-0.5, muon_c=0, ns_steps=30, rms_rate=0.5)
    exact.apply([gradient], [weight])
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    assert_close(weight, -0.5 * 7**0.5 * left @ right)


def test_muon_leaves_what_is_excluded_to_adamw():
    muon = compiled(Muon(0.1, exclude_layers=["body", "head"], adam_weight_decay=0.3))
    adam = compiled(optimizers.AdamW(0.1, 0.3))
    fit(muon), fit(adam)
    assert_close(muon.get_weights(), adam.get_weights())
    table = layers.Embedding(3, 2)
    table.build(None)
    optimizer = Muon()
    optimizer.build(table.weights)
    assert len(optimizer.variables) == 4


def test_a_loss_scale_goes_around_all(tmp_path):
    def several():
        return MultiOptimizer(OptimizerMap(SGD(0.1, 0.9), {".*head/.*": Adam(0.1)}))

    plain, scaled = compiled(several()), compiled(optimizers.LossScaleOptimizer(several()))
    fit(plain), fit(scaled)
    scaled.save(tmp_path / "m.keras")
    scaled = deepkit.models.load_model(tmp_path / "m.keras")
    for model in (plain, scaled):
        fit(model, callbacks=[callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)])
    assert_close(scaled.get_weights(), plain.get_weights())
