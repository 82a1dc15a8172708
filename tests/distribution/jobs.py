"""What the MPI jobs run: `python -m tests.distribution.jobs NAME FOLDER`, in every rank."""

import os
import signal
import sys
import warnings
from pathlib import Path

import numpy as np

import deepkit as keras
from deepkit import distribution, layers, ops
from deepkit.core.world import world
from tests.helpers import assert_close, randn

warnings.simplefilter("error", UserWarning)  # falling back to eager steps is a failure


def data(samples=23):
    rng = np.random.default_rng(0)
    return randn(rng, samples, 5, 3) + 2, rng.integers(0, 3, samples), rng.uniform(size=samples)


def classifier(optimizer=None, seed=1, loss="sparse_categorical_crossentropy", **options):
    keras.utils.set_random_seed(seed)
    convolution = layers.Conv1D(4, 2, use_bias=False, kernel_regularizer="l2")
    hidden = [convolution, layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.3)]
    model = keras.Sequential([*hidden, layers.Flatten(), layers.Dense(3, "softmax")])
    optimizer = optimizer or keras.optimizers.Adam(0.02, epsilon=1e-3, global_clipnorm=0.5)
    model.compile(optimizer, loss, metrics=["accuracy"], weighted_metrics=["accuracy"], **options)
    return model


def standard():
    """Batches of 11, 11 and 1: uneven shares, and fewer samples than ranks."""
    model, (x, y, weights) = classifier(), data()
    stop = keras.callbacks.EarlyStopping("val_loss", min_delta=10, patience=1)
    options = {"sample_weight": weights, "validation_data": (x[:12], y[:12]), "callbacks": stop}
    history = model.fit(x, y, 11, epochs=9, verbose=0, **options)
    assert len(history.epoch) == 2
    answers = model.evaluate(x, y, 11, verbose=0), model.predict(x, 11, verbose=0)
    return history.history, history.batch_losses, model.variables, answers


def eager_with_other_reductions():
    results, (x, y, weights) = [], data()
    for reduction in ("sum", "mean_with_sample_weight"):
        loss = keras.losses.SparseCategoricalCrossentropy(reduction=reduction)
        model = classifier(keras.optimizers.SGD(0.02), loss=loss, run_eagerly=True)
        stream = ((x[n : n + 11], y[n : n + 11], weights[n : n + 11]) for n in (0, 11, 22))
        results += model.fit(stream, verbose=0).history, model.train_on_batch(x[:7], y[:7])
        results += model.predict_on_batch(x[:2]), model.weights
    return results


def masked():
    keras.utils.set_random_seed(1)
    middle = [layers.Embedding(6, 3, mask_zero=True), layers.BatchNormalization()]
    model = keras.Sequential([*middle, layers.SimpleRNN(1, "sigmoid", return_sequences=True)])
    model.compile(
        "sgd", "binary_crossentropy", metrics=[keras.metrics.AUC(name="auc")], run_eagerly=True
    )
    x = np.random.default_rng(0).integers(0, 6, (13, 4)) * (
        np.arange(4) < np.arange(13)[:, None] % 5
    )
    return model.fit(x, x[..., None] % 2, 5, verbose=0).history, model.weights


class Autoencoder(keras.Model):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = layers.Dense(2), layers.Dense(3)
        self.tracker = keras.metrics.Mean(name="error")

    def train_step(self, x):
        with keras.GradientTape() as tape:
            code = self.encoder(x)
            loss = ops.mean((self.decoder(code + keras.random.normal(code.shape)) - x) ** 2)
        weights = self.trainable_weights
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        self.tracker.update_state(loss)
        return {"error": self.tracker.result(), "size": ops.mean(code**2)}


def own_step():
    keras.utils.set_random_seed(1)
    model = Autoencoder()
    model.compile("sgd")
    return model.fit(data()[0], batch_size=7, epochs=2, verbose=0).history, model.weights


def line_search():
    model, (x, y, _) = classifier(keras.optimizers.NewtonCG(), run_eagerly=True), data()
    return model.fit(x, y, verbose=0).history, model.weights


def same_as_one_process(parallel, folder):
    for scenario in (standard, eager_with_other_reductions, masked, own_step, line_search):
        distribution.set_distribution(None)
        alone = scenario()
        distribution.set_distribution(parallel)
        together = scenario()
        assert_close(together, alone, 2e-3 if scenario is line_search else 5e-5)
        assert_close(together, world().broadcast(together), 0)
    print("compared")


def first_rank_leads(parallel, folder):
    x, y, _ = data()
    model = classifier(seed=parallel.rank, run_eagerly=True)

    def stop_in_last_rank(batch, logs):
        model.stop_training = parallel.rank == parallel.size - 1

    own = folder / f"rank{parallel.rank}"
    callbacks = [
        keras.callbacks.CSVLogger(own.with_suffix(".csv")),
        keras.callbacks.ModelCheckpoint(own.with_suffix(".keras")),
        keras.callbacks.LambdaCallback(on_train_batch_end=stop_in_last_rank),
    ]
    model.fit(x, y, 8, epochs=3, callbacks=callbacks)
    if parallel.rank == 0:
        model.save(folder / "alone.keras")
    model.fit(x[:8], y[:8], verbose=0)
    model.save(folder / "all.keras")
    assert_close(keras.models.load_model(folder / "all.keras").weights, model.weights, 0)

    distribution.set_distribution(None)
    twin = classifier(seed=0, run_eagerly=True)
    twin.fit(x, y, 8, steps_per_epoch=1, verbose=0)
    assert_close(keras.models.load_model(folder / "alone.keras").weights, twin.weights)
    print("threads", os.environ["DEEPKIT_THREADS"])


def failing(parallel, folder):
    how, (x, y, _) = os.environ["HOW"], data()
    is_odd = parallel.rank == 1
    model = classifier(run_eagerly=True)
    if how == "model" and is_odd:
        model.layers[0].trainable = False
    x, y = (x[:-1], y[:-1]) if how == "length" and is_odd else (x, y)
    if how == "stream":
        model.fit(iter([(x, y)] * (2 + is_odd)))

    def misbehave(batch, logs):
        if is_odd and how == "raise":
            raise KeyError("only in one rank")
        if is_odd and how == "exit":
            sys.exit()

    model.fit(x, y, 8, callbacks=keras.callbacks.LambdaCallback(on_train_batch_end=misbehave))


def resumable(parallel, folder):
    model, (x, y, _) = classifier(run_eagerly=True), data()

    def die(batch, logs):
        if os.environ.get("DIE") and parallel.rank == 1 and int(model.optimizer.iterations) == 5:
            os.kill(os.getpid(), signal.SIGKILL)

    callbacks = [
        keras.callbacks.BackupAndRestore(folder / "backup", save_freq=2),
        keras.callbacks.LambdaCallback(on_train_batch_end=die),
    ]
    history = model.fit(x, y, 8, epochs=3, callbacks=callbacks, verbose=2).history
    distribution.set_distribution(None)
    twin = classifier(run_eagerly=True)
    assert_close(
        [history, model.weights], [twin.fit(x, y, 8, 3, verbose=0).history, twin.weights], 1e-4
    )


def on_gpus(folder):
    from tests.gpu import emulated

    machine = emulated.start()
    with keras.device("cpu"):
        alone = own_step()
    os.environ["DEEPKIT_DEVICE"] = "gpu"
    keras.core.devices.default_device.cache_clear()
    distribution.set_distribution(parallel := distribution.DataParallel())
    together = own_step()
    assert {weight.device for weight in together[1]} == {f"gpu:{parallel.rank}"}
    assert machine.opened == {parallel.rank}
    assert_close(together, alone, 5e-5)
    print("sums", machine.launched.count("NCCL"), "graphs", machine.counts["cudaGraphLaunch"] > 0)


if __name__ == "__main__":
    job, folder = globals()[sys.argv[1]], Path(sys.argv[2])
    if job is on_gpus:
        on_gpus(folder)
    else:
        distribution.set_distribution(distribution.DataParallel())
        job(distribution.distribution(), folder)
