"""The callbacks that stop training, change its rate, and log it."""

import csv
import io
import json
import re
import struct
import sys

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import deepkit
from deepkit import callbacks, layers, optimizers
from tests.helpers import ROOT, assert_close

X = np.linspace(-1, 1, 8, dtype="float32")[:, None]
Y = 2 * X


def line(optimizer="sgd", **options):
    model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1, name="line")], name="net")
    model.compile(optimizer, "mse", run_eagerly=True, **options)
    return model


def fit(model, *given, epochs=2, **options):
    return model.fit(X, Y, 4, epochs, verbose=0, callbacks=list(given), shuffle=False, **options)


class Scripted(callbacks.Callback):
    """Logs these values, and sets the weights to the epoch's number."""

    def __init__(self, name, values):
        self.name, self.values = name, values

    def on_epoch_end(self, epoch, logs=None):
        logs[self.name] = self.values[epoch]
        self.model.set_weights([np.full_like(w, epoch) for w in self.model.get_weights()])


@pytest.mark.parametrize(
    ("name", "values", "options", "epochs", "best"),
    [
        ("my_loss", [5, 4, 4.5, 4, 1], {"patience": 2}, 4, 1),
        ("my_loss", [5, 4, 4.5, 3, 9], {"patience": 2}, 5, 3),  # restored without a stop, too
        ("my_loss", [5, 4.9, 4.8, 1, 1], {"patience": 2, "min_delta": 0.5}, 3, 0),
        ("my_acc", [1, 3, 2, 9, 9], {}, 3, 1),
        ("my_acc", [1, 3, 2, 9, 9], {"mode": "min"}, 2, 0),
        ("my_loss", [1, 5, 6, 7, 7], {"patience": 1, "start_from_epoch": 2}, 4, 2),
        ("my_loss", [5, 4, 3, 3, 3], {"patience": 2, "baseline": 2}, 4, 2),
        ("my_loss", [np.nan, 2, np.nan, np.nan, 1], {"patience": 2}, 4, 1),
    ],
)
def test_early_stopping(name, values, options, epochs, best):
    model, stop = line(), callbacks.EarlyStopping(name, restore_best_weights=True, **options)
    for _ in range(2):  # it starts afresh
        assert len(fit(model, Scripted(name, values), stop, epochs=5).epoch) == epochs
        assert model.get_weights()[0] == best == stop.best_epoch


def test_a_watcher_takes_the_direction_from_the_metric():
    model = line(metrics=[deepkit.metrics.R2Score(name="fit"), deepkit.metrics.LogCoshError("off")])
    stops = [callbacks.EarlyStopping(name) for name in ("fit", "off")]
    assert len(fit(model, *stops, epochs=3).epoch) == 3
    with pytest.raises(ValueError, match="mode='min'"):
        fit(model, Scripted("thing", [1, 2]), callbacks.EarlyStopping("thing"))


def test_a_watcher_explains_a_missing_metric_but_waits_for_a_rare_validation():
    with pytest.warns(UserWarning, match="validation_data"):
        fit(line(), callbacks.EarlyStopping())
    with pytest.warns(UserWarning, match="Did you mean 'loss'"):
        fit(line(), callbacks.EarlyStopping("los"))
    stop = callbacks.EarlyStopping()
    history = fit(line(), stop, validation_data=(X, Y), validation_freq=2)
    assert [stop.best] == history.history["val_loss"]


@pytest.mark.parametrize(("monitor", "sign"), [("loss", -1), ("accuracy", 1)])
def test_a_subclass_can_judge_as_it_does_in_keras(monitor, sign):
    stop = callbacks.EarlyStopping(monitor, min_delta=0.1)
    verdicts = [bool(stop.monitor_op(sign * gain - stop.min_delta, 0)) for gain in (0.2, 0.05)]
    assert verdicts == [True, False]


def test_a_backup_needs_a_folder():
    for kind in (TypeError, ValueError):
        with pytest.raises(kind, match="must name a folder"):
            callbacks.BackupAndRestore(None)


def test_progbar_writes_lines_into_a_log_as_often_as_it_is_told(capsys):
    for interval, means in ((0, ["1.0000", "2.0000"]), (1e9, ["2.0000"])):
        bar = deepkit.utils.Progbar(2, interval=interval)
        for value in (1, 3):
            bar.add(1, [("x", value)])
        assert re.findall(r"x: (.*)", capsys.readouterr().out) == means


def test_a_watcher_resumes_from_its_state():
    values, first, second = [1, 2, 2, 2, 2], *(callbacks.EarlyStopping("loss", 0, 3) for _ in "ab")
    fit(line(), Scripted("loss", values), first)
    state = json.loads(json.dumps(first._state()))
    resume = callbacks.LambdaCallback(on_train_begin=lambda logs: second._restore(state))
    history = fit(line(), Scripted("loss", values), second, resume, epochs=5, initial_epoch=2)
    assert history.epoch == [2, 3]


def test_reduce_on_plateau_cools_down_and_keeps_its_floor():
    slow = callbacks.ReduceLROnPlateau("loss", 0.5, 1, cooldown=2, min_lr=0.1875)
    history = fit(line(optimizers.SGD(1.0)), Scripted("loss", [1] * 8), slow, epochs=8)
    assert history.history["learning_rate"] == [1, 1, 0.5, 0.5, 0.25, 0.25, 0.1875, 0.1875]


def test_a_compiled_step_follows_the_scheduler():
    model, seen = line(), []
    model.compile("sgd", "mse")
    note = callbacks.LambdaCallback(on_epoch_end=lambda *_: seen.append(model.get_weights()[0]))
    fit(model, callbacks.LearningRateScheduler(lambda epoch: 0.1 * (epoch != 1)), note, epochs=3)
    assert seen[0] == seen[1] != seen[2]


def test_rate_callbacks_refuse_a_schedule_and_a_missing_return():
    scheduled = line(optimizers.SGD(optimizers.schedules.CosineDecay(0.1, 5)))
    with pytest.raises(TypeError, match="follows a schedule"):
        fit(scheduled, callbacks.ReduceLROnPlateau("loss"))
    with pytest.raises(ValueError, match=r"schedule\(0\)"):
        fit(line(), callbacks.LearningRateScheduler(lambda epoch: None))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_terminate_on_nan_can_raise():
    stop = callbacks.TerminateOnNaN(raise_error=True)
    with pytest.raises(RuntimeError, match="lower learning rate"):
        fit(line(optimizers.SGD(1e20)), stop, epochs=9)


def table(path, **options):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


def test_csv_logger_holds_the_history(tmp_path):
    path, model = tmp_path / "new" / "log.csv", line(metrics=["mae"])
    for _ in range(2):  # the second run replaces the first
        history = fit(model, callbacks.CSVLogger(path, ";"), validation_data=(X, Y)).history
    rows = table(path, delimiter=";")
    assert list(rows[0]) == ["epoch", "loss", "mae", "val_loss", "val_mae"]
    assert {name: [float(row[name]) for row in rows] for name in history} == history


@pytest.mark.parametrize(
    "saved", [b"loss,epoch\n7,0\n", b"\xef\xbb\xbfloss,epoch\r\n7,0", b'"Loss", EPOCH\r7,0\r,\r \r']
)
def test_csv_logger_appends_by_name(tmp_path, saved):
    path = tmp_path / "log.csv"
    path.write_bytes(saved)
    script, log = (
        Scripted("note", [0, '=1,"é"', np.arange(2)]),
        callbacks.CSVLogger(path, ",", True),
    )
    losses = fit(line(), script, log, epochs=3, initial_epoch=1).history["loss"]
    assert table(path) == [
        {"epoch": "0", "loss": "7", "note": "NA"},
        {"epoch": "1", "loss": str(losses[0]), "note": '\'=1,"é"'},
        {"epoch": "2", "loss": str(losses[1]), "note": "[0, 1]"},
    ]


@pytest.mark.parametrize("saved", [b"epoch;loss\n0;7\n", "epoch,loss\n".encode("utf-16")])
def test_csv_logger_leaves_a_file_that_it_cannot_continue(tmp_path, saved):
    (tmp_path / "log.csv").write_bytes(saved)
    with pytest.raises(ValueError, match="Can't append"):
        fit(line(), callbacks.CSVLogger(tmp_path / "log.csv", append=True))
    assert (tmp_path / "log.csv").read_bytes() == saved


def events(folder):
    """Read TFRecord files: a length, its checksum, an event, and its checksum."""
    found = {}
    for file in sorted(folder.glob("events.*")):
        stream = io.BytesIO(file.read_bytes())
        while head := stream.read(12):
            event = Event.FromString(stream.read(struct.unpack("<Q", head[:8])[0] + 4)[:-4])
            for value in event.summary.value:
                found.setdefault(value.tag, {})[event.step] = value
    return found


def numbers(values):
    return [value.simple_value for value in values.values()]


def test_tensorboard_logs_metrics_weights_and_the_graph(tmp_path):
    model = line(optimizers.SGD(0.25))
    board = callbacks.TensorBoard(tmp_path, 2, True, True, True, update_freq=3, profile_batch="2,3")
    history = fit(model, board, epochs=3, validation_data=(X, 3 * X)).history
    train, validation = events(tmp_path / "train"), events(tmp_path / "validation")
    assert_close(numbers(train["epoch_loss"]), history["loss"])
    assert_close(numbers(validation["epoch_loss"]), history["val_loss"])
    assert numbers(train["epoch_learning_rate"]) == [0.25] * 3
    assert list(validation["evaluation_loss_vs_iterations"]) == [2, 4, 6]
    assert list(train["batch_loss"]) == list(train["batch_steps_per_second"]) == [3, 6]
    assert list(train["profile/step_ms"]) == [2, 3]
    kernel = model.weights[0]
    assert list(train[f"{kernel.path}/image"]) == [0, 2]
    assert_close(train[f"{kernel.path}/histogram"][2].histo.sum, kernel[0, 0])
    assert json.loads(train["keras"][0].tensor.string_val[0])["class_name"] == "Sequential"

    fit(model, board, epochs=5, initial_epoch=3)
    train = events(tmp_path / "train")
    assert (list(train["epoch_loss"]), list(train["batch_loss"])) == ([0, 1, 2, 3, 4], [3, 6, 9])


def test_tensorboard_logs_embeddings_with_their_labels(tmp_path):
    model = deepkit.Sequential(
        [layers.Embedding(3, 2, name="words"), layers.Lambda(lambda x: x[:, 0])]
    )
    model.compile("sgd", "mse", run_eagerly=True)
    (tmp_path / "words.tsv").write_bytes("\ufeffa\r\n\r\né\r\n\r\n".encode())
    board = callbacks.TensorBoard(tmp_path, embeddings_freq=1, embeddings_metadata="words.tsv")
    model.fit(np.array([[0], [2]]), np.ones((2, 2)), verbose=0, callbacks=[board])
    folder = tmp_path / "train" / "00000" / "words"
    assert_close(np.loadtxt(folder / "tensors.tsv"), model.get_weights()[0])
    assert (folder / "metadata.tsv").read_text("utf-8") == "a\n\né\n"
    (tmp_path / "words.tsv").unlink()
    with pytest.warns(UserWarning, match="no words.tsv"):
        model.fit(np.array([[0], [2]]), np.ones((2, 2)), 2, 2, 0, [board], initial_epoch=1)
    assert (tmp_path / "train" / "00001" / "words" / "tensors.tsv").is_file()


def test_tensorboard_names_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(ImportError, match="pip install tensorboardX"):
        callbacks.TensorBoard()


@pytest.mark.parametrize("swap_on_epoch", [False, True])
def test_swapping_averages_in_changes_validation_but_not_training(swap_on_epoch):
    models = [line(optimizers.SGD(0.3, use_ema=True, ema_momentum=0.8)) for _ in range(2)]
    models[1].set_weights(models[0].get_weights())
    plain = fit(models[0], validation_data=(X, Y)).history
    swap = callbacks.SwapEMAWeights(swap_on_epoch)
    swapped = fit(models[1], swap, validation_data=(X, Y)).history
    assert swapped["loss"] == plain["loss"]
    assert_close(models[1].get_weights(), models[0].get_weights())
    assert swapped["val_loss"][-1] == models[0].evaluate(X, Y, verbose=0) != plain["val_loss"][-1]


def test_callback_list_drives_callbacks_from_a_loop_by_hand(capsys):
    model, batches = line(), []
    count = callbacks.LambdaCallback(on_batch_end=lambda batch, logs: batches.append(logs["loss"]))
    hooks = callbacks.CallbackList([callbacks.EarlyStopping("loss")], True, True, model, steps=1)
    hooks.append(count)
    hooks.on_train_begin()
    for epoch, loss in enumerate(deepkit.ops.array([1.0, 2.0])):
        hooks.on_epoch_begin(epoch)
        hooks.on_train_batch_end(0, logs={"loss": loss})
        hooks.on_epoch_end(epoch=epoch, logs={"loss": loss})
    assert model.stop_training and model.history.history["loss"] == batches == [1.0, 2.0]
    assert capsys.readouterr().out.endswith("loss: 2.0000\n")


def test_progbar_weights_by_steps_and_draws_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    bar = deepkit.utils.Progbar(4, stateful_metrics=["rate"], unit_name="sample")
    bar.add(3, [("loss", 1.0), ("rate", 9.0)])
    assert "3/4 |" in capsys.readouterr().out
    bar.add(1, [("loss", deepkit.ops.array(5.0)), ("rate", 0.5)])
    assert capsys.readouterr().out.endswith("/sample - loss: 2.0000 - rate: 0.5000\n")


def test_the_examples_in_the_manual_run(capsys):
    page = (ROOT / "docs" / "training.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "manual"})
    assert max(json.loads(capsys.readouterr().out)) < 20
