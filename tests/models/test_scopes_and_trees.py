"""Variables' paths, state trees, and Keras' lighter kin of layers."""

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops


class Block(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = layers.Dense(2, name="inner")
        self.ring = [self.inner]
        self.ring.append(self.ring)

    def call(self, x):
        self.add_loss(ops.sum(x))
        return self.inner(x)


def test_a_path_leads_through_the_layers_that_built_the_weight():
    model = deepkit.Sequential([deepkit.Input((1,)), Block(name="block")], name="net")
    assert [w.path for w in model.weights] == ["net/block/inner/kernel", "net/block/inner/bias"]


def test_a_state_tree_restores_training():
    model, x = deepkit.Sequential([layers.Dense(2), layers.Dropout(0.5)]), np.ones((4, 1))
    model.compile("adam", "mse", metrics=["mae"])
    model.train_on_batch(x, x)
    tree = model.get_state_tree("numpy_array")
    expected = [model.train_on_batch(x, x) for _ in range(3)]
    model.set_state_tree(tree)
    assert [model.train_on_batch(x, x) for _ in range(3)] == expected
    with pytest.raises(ValueError, match="has no"):
        model.set_state_tree(tree | {"metrics_variables": {"wrong": 1}})
    assert model.optimizer.iterations == 4


def test_a_model_cut_in_the_middle_begins_with_an_input_layer():
    middle = layers.Dense(2)(deepkit.Input((3,)))
    model = deepkit.Model(middle, (layers.Dense(1)(middle), middle * 2))
    for each in (model, deepkit.Model.from_config(model.get_config())):
        assert [type(layer) for layer in each.layers] == [layers.InputLayer, layers.Dense]
        assert type(each(np.ones((1, 2)))) is tuple


def test_an_operation_may_state_its_outputs():
    class Positives(deepkit.Operation):
        def call(self, x):
            return ops.array([each for each in x.tolist() if each > 0])

        def compute_output_spec(self, x):
            return deepkit.KerasTensor((None,), x.dtype)

    x = deepkit.KerasTensor((3,))
    function = deepkit.Function(x, Positives()(x) * 2)
    assert function(np.array([1.0, -1, 2])).tolist() == [2, 4]


def test_a_stateless_scope_collects_losses():
    with deepkit.StatelessScope(collect_losses=True) as scope:
        Block()(np.ones((3, 1)))
    assert [loss.item() for loss in scope.losses] == [3]


def test_the_limits_in_config_shorten_every_fit():
    model, x = deepkit.Sequential([layers.Dense(1)]), np.ones((9, 1))
    model.compile("sgd", "mse")
    deepkit.config.set_max_epochs(2), deepkit.config.set_max_steps_per_epoch(3)
    try:
        with pytest.warns(UserWarning, match="set_max_"):
            assert len(model.fit(x, x, 1, epochs=50, verbose=0).batch_losses) == 6
    finally:
        deepkit.config.set_max_epochs(None), deepkit.config.set_max_steps_per_epoch(None)


def test_a_new_epsilon_reaches_compiled_losses():
    loss = deepkit.jit(deepkit.losses.binary_crossentropy)
    wrong = np.ones((1, 1), "float32"), np.zeros((1, 1), "float32")
    assert loss(*wrong).item() == pytest.approx(-np.log(1e-7))
    deepkit.config.set_epsilon(1e-3)
    try:
        assert loss(*wrong).item() == pytest.approx(-np.log(1e-3))
    finally:
        deepkit.config.set_epsilon(1e-7)


def test_a_placeholders_mask_can_be_an_output():
    ids = deepkit.Input((3,), dtype="int32")
    model = deepkit.Model(ids, layers.Embedding(5, 2, mask_zero=True)(ids)._keras_mask)
    assert model.predict(np.array([[1, 0, 4]]), verbose=0).tolist() == [[True, False, True]]


def test_attention_goes_through_the_hook_that_subclasses_for_keras_override():
    class Doubled(layers.MultiHeadAttention):
        def _compute_attention(self, query, key, value, *others):
            return super()._compute_attention(query, key, 2 * value, *others)

    x, plain, own = np.eye(3)[None], layers.MultiHeadAttention(2, 2), Doubled(2, 2)
    expected = 2 * plain(x, x, use_causal_mask=True)
    own(x, x), own.set_weights(plain.get_weights())
    np.testing.assert_allclose(own(x, x, use_causal_mask=True), expected, atol=1e-6)


def test_a_config_holds_the_defaults_that_a_layer_was_made_with():
    class Gain(layers.Layer):
        def __init__(self, factor, shift=0.5):
            super().__init__()

    assert Gain(2).get_config() == {"factor": 2, "shift": 0.5}


def test_one_array_goes_to_the_only_input_that_is_needed():
    class Shifted(layers.Layer):
        def call(self, x, shift=None):
            return x if shift is None else x + shift

    x, shift = deepkit.Input((2,)), deepkit.Input((2,), optional=True)
    for inputs in ([shift, x], {"a": shift, "b": x}):
        model = deepkit.Model(inputs, Shifted()(x, shift))
        ones = np.ones((3, 2), "float32")
        assert model(ones).tolist() == model.predict(ones, verbose=0).tolist() == ones.tolist()
