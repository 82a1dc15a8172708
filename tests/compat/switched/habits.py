"""What Keras 2 and TensorFlow let through. `test_habits.py` runs this file."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers

import deepkit

X = np.linspace(-1, 1, 16, dtype="float32")


def line(optimizer="sgd"):
    model = keras.Sequential([layers.Dense(1, kernel_initializer="zeros")])
    model.compile(optimizer, "mse")
    return model


def test_other_names_for_keras():
    import keras_preprocessing.sequence
    import tensorflow.compat.v2 as tf2
    import tf_keras
    from tensorflow.python.keras.layers import Dense

    assert tf_keras.layers.Dense is Dense is tf2.keras.layers.Dense is deepkit.layers.Dense
    assert keras_preprocessing.sequence.pad_sequences is deepkit.utils.pad_sequences


def test_a_package_out_of_reach_fails_where_it_is_used():
    import tensorflow_hub as hub

    with pytest.raises(AttributeError, match=r"deepkit\.hub\.load"):
        hub.KerasLayer("a model")


def test_flat_inputs_are_samples_of_one_number():
    model = line(keras.optimizers.SGD(0.5))
    model.fit(X, 2 * X - 1, epochs=40, verbose=0)
    np.testing.assert_allclose(model.predict(np.array([10.0]), verbose=0), [[19]], atol=1e-3)


def test_whole_floats_count():
    assert layers.Dense(10.0).units == 10
    with pytest.raises(ValueError, match="units"):
        layers.Dense(10.5)
    model = line()
    model.fit(X, X, batch_size=5, steps_per_epoch=16 / 5, workers=2, verbose=0)
    assert int(model.optimizer.iterations) == 4


def test_a_bare_size_is_an_inputs_shape():
    for x in (keras.Input(3), layers.Input(shape=3), layers.InputLayer(3).output):
        assert x.shape == (None, 3)


def test_shapes_have_tensorflows_methods_also_in_a_compiled_step():
    class Flat(layers.Layer):
        def build(self, shape):
            self.size = shape[1:].num_elements()

        def call(self, x):
            x.set_shape([None, 2, 3])
            return tf.reshape(x, [x.get_shape().as_list()[0], self.size])

    model = keras.Sequential([keras.Input((2, 3)), Flat()])
    assert model.predict(np.ones((4, 2, 3)), verbose=0).shape == (4, 6)
    assert model.output.shape.as_list() == [None, 6] and tf.Variable(X).shape.rank == 1
    with pytest.raises(ValueError, match=r"16"):
        tf.constant(X).set_shape([3])


def test_a_slice_of_a_variable_is_assigned():
    v = tf.Variable([[1.0, 2.0], [3.0, 4.0]])
    v[0, 1].assign(9)
    v[:, 0].assign([5, 6])
    assert v.numpy().tolist() == [[5, 9], [6, 4]]
    with pytest.raises(AttributeError, match="can't be assigned"):
        tf.constant(X)[0].assign(1)


@pytest.mark.parametrize("make", [lambda: layers.LSTM(2), lambda: layers.Dense(2)])
def test_build_takes_input_shape_by_name(make):
    layer = make()
    layer.build(input_shape=(None, 4, 3))
    assert layer.weights[0].shape[0] == 3


def test_a_loss_and_a_metric_from_placeholders_train_and_are_saved(tmp_path):
    x = keras.Input(1, name="x")
    code = layers.Dense(1, use_bias=False, kernel_initializer="ones")(x)
    model = keras.Model(x, 2 * code)
    model.compile(keras.optimizers.SGD(0.125), "mae")
    data = np.ones((4, 1)), np.full((4, 1), 2.0)
    assert model.evaluate(*data, verbose=0) == 0
    model.add_loss(tf.reduce_mean(3 * code**2))
    model.add_metric(code, name="code")
    assert model.evaluate(*data, verbose=0)[0] == 3
    model.save(tmp_path / "model.keras")
    for each in (model, keras.models.load_model(tmp_path / "model.keras")):
        each.compile(keras.optimizers.SGD(0.125))
        assert each.fit(data[0], verbose=0).history == {"loss": [3], "code": [1]}
        assert each.get_weights()[0].item() == 1 - 0.125 * 6 and each.input_names == ["x"]


def test_a_metric_that_a_layer_adds():
    class Watch(layers.Layer):
        def call(self, x):
            self.add_metric(tf.abs(x), name="size")
            return x

    model = keras.Sequential([Watch(), layers.Dense(1)])
    model.compile("sgd", "mse")
    sizes = model.fit(X[:, None], X, batch_size=4, epochs=2, verbose=0).history["size"]
    assert sizes == pytest.approx([np.abs(X).mean()] * 2)


def test_images_are_stretched_in_training_only():
    from tensorflow.keras.layers.experimental import preprocessing

    stretch = [preprocessing.RandomHeight((0.5, 0.5)), layers.RandomWidth(0.4, seed=1)]
    model, images = keras.Sequential([keras.Input((4, 10, 1)), *stretch]), np.ones((2, 4, 10, 1))
    assert model.output.shape == (None, None, None, 1)
    assert model.predict(images, verbose=0).shape == images.shape
    step = tf.function(lambda x: model(x, training=True))
    assert {step(images).shape[1:3] for _ in range(60)} == {(6, n) for n in range(6, 14)}


def test_a_compiled_function_reads_and_prints_at_each_call(tmp_path, capsys):
    path = str(tmp_path / "number")

    @tf.function
    def scaled(x):
        tf.print("reading")
        return x * tf.strings.to_number(tf.io.read_file(path))

    only_reads = tf.function(lambda x: x * tf.strings.to_number(tf.io.read_file(path)))
    for number in range(4):
        tf.io.write_file(path, str(number))
        assert float(scaled(tf.ones(()))) == float(only_reads(tf.ones(()))) == number
    assert capsys.readouterr().out.split() == ["reading"] * 4


def test_methods_that_keras_has_dropped():
    model = line()
    model.fit_generator(((X[:, None], X) for _ in range(3)), 3, verbose=0)
    assert int(model.optimizer.iterations) == 3
    model.set_weights([np.ones((1, 1)), np.zeros(1)])
    assert model.predict_classes(X).ravel().tolist() == (X > 0.5).tolist()
    w = tf.Variable(3.0)
    keras.optimizers.SGD(0.25).minimize(lambda: w**2, [w])
    assert float(w) == 1.5


def test_a_strategy_in_one_process_changes_no_result():
    strategy, plain = tf.distribute.MirroredStrategy(), line()
    with strategy.scope():
        model = line()
    for each in (plain, model):
        each.fit(X, X, shuffle=False, verbose=0)
    assert strategy.num_replicas_in_sync == 1
    assert np.array_equal(plain.get_weights()[0], model.get_weights()[0])
    assert float(strategy.reduce("SUM", strategy.run(tf.square, args=(X[:1] * 2,)), 0)) == 4


def test_windows_of_a_series():
    windows = keras.preprocessing.sequence.TimeseriesGenerator(
        np.arange(9), 10 * np.arange(9), 4, sampling_rate=2, stride=2, batch_size=2
    )
    found = [(x.tolist(), y.tolist()) for x, y in map(windows.__getitem__, range(len(windows)))]
    assert found == [([[0, 2], [2, 4]], [40, 60]), ([[4, 6]], [80])]


def test_keras_2s_wrapper_in_a_grid_search():
    from keras.wrappers.scikit_learn import KerasClassifier
    from sklearn.model_selection import GridSearchCV

    def build(rate=0.0):
        model = keras.Sequential([layers.Dense(1, "sigmoid", kernel_initializer="zeros")])
        model.compile(keras.optimizers.SGD(rate), "binary_crossentropy")
        return model

    wrapper = KerasClassifier(build, epochs=3, verbose=0)
    search = GridSearchCV(wrapper, {"rate": [0.0, 1.0]}, cv=2)
    search.fit(X[:, None], np.where(X > 0, "up", "down"))
    assert search.best_params_ == {"rate": 1.0}
    assert search.predict([[-1.0], [1.0]]).tolist() == ["down", "up"]
