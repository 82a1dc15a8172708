"""`config`, `backend`, and the parts of Keras that only say that they aren't built."""

import contextvars

import numpy as np
import pytest

import deepkit
from deepkit import backend as K
from deepkit import config, layers
from tests.helpers import assert_close


@pytest.fixture(autouse=True)
def _restore_defaults():
    yield
    config.set_floatx("float32")
    config.set_image_data_format("channels_last")


def test_floatx_decides_what_new_models_compute_in():
    K.set_floatx("float64")
    model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse")
    x = np.array([[1 + 1e-12]])
    assert model.predict(x, verbose=0).tolist() == x.tolist()
    model.fit(x, x + 1e-10, verbose=0)
    assert model.get_weights()[1] == pytest.approx(2e-12, rel=1e-3, abs=0)
    assert deepkit.mixed_precision.global_policy().compute_dtype == "float64"


def test_image_data_format_reaches_layers():
    K.set_image_data_format("channels_first")
    assert layers.Conv2D(5, 3)(np.ones((1, 2, 4, 4))).shape == (1, 5, 2, 2)


def test_the_learning_phase_is_seen_inside_a_layer():
    phase = layers.Lambda(lambda x: x * K.learning_phase() + K.in_train_phase(10, lambda: 20))
    assert [float(phase(np.ones(1), training=each)[0]) for each in (True, False)] == [11, 20]

    def dropped():
        K.set_learning_phase(1)
        return layers.Dropout(0.5)(np.ones(50)).numpy()

    assert set(contextvars.copy_context().run(dropped)) == {0, 2}


def test_function_reads_a_hidden_layer_and_set_value_sets_the_rate():
    model = deepkit.Sequential([deepkit.Input((2,)), layers.Rescaling(3.0), layers.Dense(1)])
    assert_close(K.function(model.inputs, [model.layers[0].output])([np.eye(2)]), [3 * np.eye(2)])
    model.compile("sgd", "mse")
    K.set_value(model.optimizer.learning_rate, 0.5)
    assert K.get_value(model.optimizer.learning_rate) == 0.5


def test_what_is_not_built_says_so():
    with pytest.raises(NotImplementedError, match="no quantization"):
        config.set_dtype_policy("int8_from_float32")
    with pytest.raises(AttributeError, match="GradientTape"):
        K.gradients  # noqa: B018


def test_the_flash_switch_is_a_permission_and_a_demand_still_raises():
    x, attention = np.random.default_rng(0).normal(size=(2, 3, 4)), layers.MultiHeadAttention(2, 2)
    config.disable_flash_attention()
    forbidden, without = config.is_flash_attention_enabled(), attention(x, x)
    config.enable_flash_attention()
    assert (forbidden, config.is_flash_attention_enabled()) == (False, None)
    assert_close(attention(x, x), without)
    with pytest.raises(NotImplementedError, match="no flash attention"):
        layers.MultiHeadAttention(2, 2, flash_attention=True)
