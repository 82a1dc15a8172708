"""Checkpoints, and runs that go on after a crash as if there had been none."""

import os
import textwrap

import numpy as np
import pytest

import deepkit
from deepkit import callbacks, layers
from deepkit.data.batches import pack_x_y_sample_weight
from tests.helpers import assert_close, count_calls, run_python

X = np.random.default_rng(0).normal(size=(20, 3)).astype("float32")
Y = (X.sum(axis=1, keepdims=True) > 0).astype("float32")


class Crash(callbacks.Callback):
    """Raises before the step with this number, counted through all epochs."""

    def __init__(self, step):
        self.left = step

    def on_train_batch_begin(self, batch, logs=None):
        self.left -= 1
        if self.left < 0:
            raise KeyboardInterrupt


class Noise(layers.Layer):
    def call(self, x, training=False):
        return x + deepkit.random.normal(x.shape) / 10 if training else x


def classifier(optimizer=None, **options):
    model = deepkit.Sequential(
        [
            layers.Dense(4),
            layers.BatchNormalization(),
            layers.Dropout(0.3),
            Noise(),
            layers.Dense(1, activation="sigmoid"),
        ]
    )
    optimizer = optimizer or deepkit.optimizers.Adam(0.3)
    model.compile(
        optimizer, "binary_crossentropy", metrics=["accuracy"], run_eagerly=True, **options
    )
    return model


def watched():
    return classifier(), {
        "x": X,
        "y": Y,
        "batch_size": 6,
        "validation_split": 0.2,
        "callbacks": [
            callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9),
            callbacks.ReduceLROnPlateau(patience=1, min_delta=0.5),
            callbacks.EarlyStopping(patience=3, min_delta=0.5, restore_best_weights=True),
        ],
    }


def across_passes():
    rate = deepkit.optimizers.schedules.CosineDecay(0.1, 20)
    optimizer = deepkit.optimizers.SGD(rate, 0.9, use_ema=True, gradient_accumulation_steps=2)
    return classifier(optimizer), {"x": X, "y": Y, "batch_size": 4, "steps_per_epoch": 3}


def from_a_dataset():
    data = deepkit.data.Dataset.from_tensor_slices((X, Y)).shuffle(20).batch(7)
    return classifier(), {"x": data, "validation_data": data, "validation_steps": 1}


def from_a_generator():
    def endless():
        while True:
            rows = np.random.randint(20, size=4)
            yield X[rows], Y[rows]

    return classifier(), {"x": endless(), "steps_per_epoch": 3}


def stateful():
    model = deepkit.Sequential([deepkit.Input((3, 1), 4), layers.SimpleRNN(1, stateful=True)])
    model.compile("rmsprop", "mse", run_eagerly=True)
    return model, {"x": X[:12, :, None], "y": Y[:12], "batch_size": 4}


def run(setup, *more, seed=0):
    deepkit.utils.set_random_seed(seed)
    model, options = setup()
    options["callbacks"] = [*more, *options.get("callbacks", ())]
    history = model.fit(epochs=5, verbose=0, **options)
    state = [*model.get_weights(), *(each.numpy() for each in model.optimizer.variables)]
    return [x.tobytes() for x in state], history.history, history.epoch, history.batch_losses


@pytest.mark.parametrize("save_freq", ["epoch", 2])
@pytest.mark.parametrize(
    "setup", [watched, across_passes, from_a_dataset, from_a_generator, stateful]
)
def test_a_resumed_run_is_the_unbroken_one(setup, save_freq, tmp_path):
    expected = run(setup)
    backup = callbacks.BackupAndRestore(tmp_path / "backup", save_freq)
    for step in (4, 4):
        with pytest.raises(KeyboardInterrupt):
            run(setup, backup, Crash(step))
    # Only a data set has seeds that the script must set again. Other runs go on under any seed.
    assert run(setup, backup, seed=int(setup is not from_a_dataset)) == expected
    assert not list(tmp_path.iterdir())


class Shuffled(deepkit.utils.PyDataset):
    """Shuffles between epochs, and draws from its own generator and from the global one."""

    def __init__(self):
        super().__init__()
        self.rows, self.rng = np.arange(20), np.random.default_rng(0)

    def __len__(self):
        return 5

    def __getitem__(self, index):
        rows = self.rows[4 * index : 4 * index + 4]
        return X[rows] + self.rng.random() * np.random.random(), Y[rows]

    def on_epoch_end(self):
        self.rng.shuffle(self.rows), np.random.shuffle(self.rows)


class Drifting(Shuffled):
    count = 0

    def __getitem__(self, index):
        self.count += 1
        return X[:4] * self.count, Y[:4]


def augmented(change):
    noise = layers.GaussianNoise(0.1, seed=1)
    data = deepkit.data.Dataset.from_tensor_slices((X, Y)).shuffle(20).batch(4)
    return change(data.map(lambda x, y: (noise(x, training=True), y)))


def flowing():
    maker = deepkit.preprocessing.image.ImageDataGenerator(horizontal_flip=True)
    return maker.flow(X.reshape(20, 1, 3, 1), Y, batch_size=4, seed=3)


@pytest.mark.parametrize(
    ("stream", "steps", "epochs_read"),
    [
        (Shuffled, None, 2),
        (Shuffled, 3, 2),
        (flowing, 4, 2),
        (lambda: augmented(lambda data: data), None, 3),  # the first builds the layer
        (lambda: augmented(lambda data: data.cache().shuffle(5)), None, 3),
        (lambda: augmented(lambda data: data.repeat()), 3, 5),
        (Drifting, None, 5),
    ],
)
def test_earlier_epochs_of_a_stream_are_read_only_if_they_must_be(
    stream, steps, epochs_read, tmp_path
):
    def setup():
        model = deepkit.Sequential([layers.Flatten(), layers.Dense(1)])
        model.compile("sgd", "mae")
        return model, {"x": stream(), "steps_per_epoch": steps}

    expected, backup = run(setup), callbacks.BackupAndRestore(tmp_path)
    for step in (2 * (steps or 5), steps or 5):
        with pytest.raises(KeyboardInterrupt):
            run(setup, backup, Crash(step))
    with count_calls(pack_x_y_sample_weight) as batches:
        assert run(setup, backup) == expected
    assert len(batches) == epochs_read * (steps or 5)


def test_a_run_that_had_stopped_early_takes_no_further_step(tmp_path):
    def crash(logs):
        raise KeyboardInterrupt

    expected, backup = run(watched), callbacks.BackupAndRestore(tmp_path)
    assert len(expected[2]) < 5
    with pytest.raises(KeyboardInterrupt):
        run(watched, backup, callbacks.LambdaCallback(on_train_end=crash))
    assert run(watched, backup, Crash(0)) == expected


def test_a_damaged_backup_is_explained_or_the_one_before_it_is_used(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    backup = callbacks.BackupAndRestore(tmp_path, double_checkpoint=True)
    with pytest.raises(KeyboardInterrupt):
        run(stateful, backup, Crash(7))
    with pytest.raises(ValueError, match="another run, whose optimizer was RMSprop, not Adam"):
        run(watched, backup)
    (tmp_path / "latest.backup").write_bytes((tmp_path / "latest.backup").read_bytes()[:-99])
    with pytest.warns(UserWarning, match="damaged.* the backup before it"):
        assert run(stateful, backup) == run(stateful)
    assert os.listdir(tmp_path) == ["notes.txt"]


KILLED = """
    import os, pathlib, random, signal, sys
    import h5py, numpy as np
    import deepkit
    from deepkit import callbacks, layers
    from deepkit.saving import backups

    folder = pathlib.Path(sys.argv[1])
    x = np.random.default_rng(0).normal(size=(16, 3)).astype("float32")

    def train(*more):
        deepkit.utils.set_random_seed(0)
        model = deepkit.Sequential([deepkit.Input((3,)), layers.Dropout(0.2), layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(x, x[:, 0], 4, epochs=24, verbose=0, callbacks=list(more))
        return b"".join(weight.tobytes() for weight in model.get_weights())

    def guarded():
        backup = callbacks.BackupAndRestore(folder / "backup", save_freq=3)
        return train(backup, callbacks.ModelCheckpoint(folder / "model.keras"))

    def die_after(step, count, in_a_save):
        # From that step on, moments are counted in lines of source, so timing plays no part.
        # The compiler's lines don't count, since it waits for threads and has a cache.
        place = "deepkit/files.py" if in_a_save else "deepkit/"
        is_armed = False

        def watch(frame, event, argument):
            nonlocal count, is_armed
            if frame.f_code.co_name == "end_step" and not is_armed:
                is_armed = 4 * frame.f_locals["self"].epoch + frame.f_locals["self"].batch >= step
            file = frame.f_code.co_filename.replace(os.sep, "/")
            if place not in file or "deepkit/compiler/" in file or not is_armed:
                return None
            count -= event == "line"
            if count < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return watch

        sys.settrace(watch)

    expected, moments, torn = train(), random.Random(0), 0
    for number in range(30):
        in_a_save = number % 3 > 0
        count = moments.randrange(50 if in_a_save else 6000)
        if (child := os.fork()) == 0:
            die_after(number, count, in_a_save)
            guarded()
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, number
        torn += any((folder / "backup").glob(".*.tmp"))
        if (folder / "model.keras").exists():
            deepkit.models.load_model(folder / "model.keras")
    assert torn, "no kill fell inside a save"
    print(backups._unpacked((folder / "backup" / "latest.backup").read_bytes())[1]["epoch"])
    assert guarded() == expected
    assert not (folder / "backup").exists()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_run_that_is_killed_thirty_times(tmp_path):
    code = textwrap.dedent(KILLED).replace("sys.argv[1]", repr(str(tmp_path)))
    # The last kill waits for step 29, so the backup is of step 24 or later on any machine.
    assert int(run_python(code, timeout=1200).stdout) >= 6


def line():
    model = deepkit.Sequential(
        [deepkit.Input((1,)), layers.Dense(1, None, False, kernel_initializer="zeros")]
    )
    model.compile(
        deepkit.optimizers.SGD(0.25), "mse", run_eagerly=True
    )  # the weight: 1 - 2**-steps
    return model


def saved_weights(folder):
    model, found = line(), {}
    for path in folder.iterdir():
        model.load_weights(path)
        found[path.name] = model.get_weights()[0].item()
    return found


def fit(checkpoint, epochs, **options):
    ones = np.ones((2, 1))
    line().fit(ones, ones, epochs=epochs, verbose=0, callbacks=[checkpoint], **options)


def test_the_best_checkpoint_only(tmp_path, capsys):
    path = tmp_path / "{epoch}-{val_loss:.3f}.keras"
    checkpoint = callbacks.ModelCheckpoint(
        path, save_best_only=True, verbose=1, initial_value_threshold=0.05
    )
    fit(checkpoint, 3, validation_data=(np.ones((1, 1)), np.full((1, 1), 0.75)))
    assert saved_weights(tmp_path) == {"2-0.000.keras": 0.75}
    assert "Epoch 3: val_loss did not improve from 0.00000" in capsys.readouterr().out


def test_checkpoints_by_batches_and_by_periods(tmp_path):
    path = tmp_path / "a" / "{epoch}.{batch}.weights.h5"
    fit(callbacks.ModelCheckpoint(path, save_weights_only=True, save_freq=3), 3, batch_size=1)
    assert saved_weights(path.parent) == {"2.1.weights.h5": 7 / 8, "3.2.weights.h5": 63 / 64}
    fit(callbacks.ModelCheckpoint(tmp_path / "b" / "{epoch}.h5", period=2), 3)
    assert saved_weights(tmp_path / "b") == {"2.h5": 0.75}


def test_a_checkpoint_that_cant_judge_saves_and_says_so(tmp_path):
    with pytest.warns(UserWarning, match="'val_loss'.* `validation_data`"):
        fit(callbacks.ModelCheckpoint(tmp_path / "m.keras", save_best_only=True), 1)
    assert_close(saved_weights(tmp_path)["m.keras"], 0.5)
    with pytest.raises(KeyError, match="Did you mean 'loss'"):
        fit(callbacks.ModelCheckpoint(tmp_path / "{los}.keras"), 1)
    with pytest.raises(ValueError, match=r"must end in '\.weights\.h5'"):
        callbacks.ModelCheckpoint("m.keras", save_weights_only=True)
