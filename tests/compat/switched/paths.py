"""Keras 2's paths and TensorFlow's checkpoints. `test_habits.py` runs this file."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers

X = np.linspace(-1, 1, 24, dtype="float32").reshape(8, 3)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Twice(layers.Layer):
    def call(self, x):
        return 2 * x


def network(steps=0):
    model = keras.Sequential([keras.Input((3,)), Twice(), layers.Dense(2, name="scores")])
    model.compile("adam", "mse")
    for _ in range(steps):
        model.train_on_batch(X, X[:, :2])
    return model


def assert_same(first, second):
    np.testing.assert_array_equal(first(X), second(X))


def test_it_is_said_once_that_tensorflow_cannot_read_them(capsys):
    network().save("a")
    network().save_weights("b")
    assert "".join(capsys.readouterr()).count("not in TensorFlow") == 1


@pytest.mark.parametrize(
    ("path", "options"),
    [("model", {}), ("a/b/1/", {}), ("m.tf", {"save_format": "tf"}), ("m", {"save_format": "h5"})],
)
def test_a_model_loads_back_and_trains_on(path, options):
    network().save(path, **options)
    (model := network(2)).save(path, **options)
    known = {"Twice": Twice} if "h5" in options.values() else None
    loaded = keras.models.load_model(path, known)
    for each in (model, loaded):
        each.train_on_batch(X, X[:, :2])
    assert_same(model, loaded)


def test_a_saved_model_is_served():
    model = network(1)
    tf.saved_model.save(model, "saved")
    model.export("exported")
    served = tf.saved_model.load("saved")
    assert_same(model, served)
    assert_same(model, layers.TFSMLayer("exported"))
    assert_same(model, lambda x: served.signatures["serving_default"](x)["scores"])


def test_a_folder_of_other_files_is_not_replaced():
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("keep")
    network().save("notes")
    assert Path("notes/mine.txt").read_text() == "keep"


@pytest.mark.parametrize("path", ["weights", "run/cp.ckpt", "./run/cp"])
def test_weights_load_back(path):
    model, other = network(1), network()
    model.save_weights(path)
    other.load_weights(tf.train.latest_checkpoint(os.path.dirname(path) or ".")).expect_partial()
    for each in (model, other):  # so the optimizer's state came too
        each.train_on_batch(X, X[:, :2])
    assert_same(model, other)


@pytest.mark.parametrize("only_weights", [True, False])
def test_the_callback_writes_them(only_weights):
    model, other = network(), network(1)
    saving = keras.callbacks.ModelCheckpoint("run/{epoch:02d}.ckpt", save_weights_only=only_weights)
    model.fit(X, X[:, :2], epochs=2, callbacks=[saving], verbose=0)
    other.load_weights("run/02.ckpt")
    assert_same(model, other)


def test_a_manager_keeps_the_latest_and_training_resumes():
    def start():
        model, step = network(), tf.Variable(0)
        checkpoint = tf.train.Checkpoint(step=step, net=model, optimizer=model.optimizer)
        return model, step, tf.train.CheckpointManager(checkpoint, "run", max_to_keep=2)

    model, step, manager = start()
    assert manager.restore_or_initialize() is None
    for _ in range(3):
        model.train_on_batch(X, X[:, :2])
        step.assign_add(1)
        manager.save()
    assert [Path(each).name for each in manager.checkpoints] == ["ckpt-2", "ckpt-3"]
    assert not list(Path("run").glob("ckpt-1*"))

    other, step, manager = start()
    manager.restore_or_initialize()
    for each in (model, other):
        each.train_on_batch(X, X[:, :2])
    assert_same(model, other)
    assert int(step) == 3 and manager.save().endswith("ckpt-4")


def test_weights_load_into_a_model_that_is_not_compiled():
    (model := network(1)).save_weights("cp")
    (other := keras.models.clone_model(model)).load_weights("cp")
    assert_same(model, other)


def test_a_part_of_a_checkpoint_is_restored():
    def bare():
        model = keras.Sequential([keras.Input((3,)), layers.Dense(2)])
        return model, keras.optimizers.Adam(0.1)

    def step(model, optimizer):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(X) ** 2)
        optimizer.minimize(loss, model.trainable_variables, tape)

    step(*(first := bare()))
    path = tf.train.Checkpoint(a=bare()[0], b=first[0], optimizer=first[1]).save("cp")
    model, optimizer = bare()
    tf.train.Checkpoint(b=model, optimizer=optimizer).restore(path).expect_partial()
    for pair in (first, (model, optimizer)):
        step(*pair)
    assert_same(first[0], model)


def test_a_checkpoint_that_does_not_fit_changes_nothing():
    path = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable([2.0, 3.0])).save("cp")
    a = tf.Variable(0.0)
    with pytest.raises(ValueError, match="nothing called"):
        tf.train.Checkpoint(a=a, c=tf.Variable(0.0)).restore(path)
    with pytest.raises(ValueError, match="shape"):
        tf.train.Checkpoint(a=a, b=tf.Variable(0.0)).restore(path)
    file = Path(f"{path}.weights.h5")
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        tf.train.Checkpoint(a=a).restore(path)
    assert float(a) == 0


def test_tensorflows_own_files_are_named():
    Path("cp.index").touch()
    for load in (lambda: network().load_weights("cp"), lambda: tf.train.latest_checkpoint(".")):
        with pytest.raises(ValueError, match="TensorFlow wrote"):
            load()
