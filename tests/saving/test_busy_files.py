"""Files that another program has open, which Windows won't let go. Wine tests the real thing."""

import builtins
import errno
import io
import math
import os
from pathlib import Path

import numpy as np
import pytest

import deepkit
from deepkit import callbacks, files, layers
from deepkit.models import load_model

X = np.ones((2, 1), "float32")


@pytest.fixture
def locks(monkeypatch, tmp_path):
    """For a file's name: how many more attempts to write, replace or remove it will fail."""
    left = {}

    def guard(module, name, target_of):
        usual = getattr(module, name)

        def guarded(*args, **options):
            target = target_of(*args, **options)
            if isinstance(target, (str, Path)) and left.get(key := Path(target).name):
                left[key] -= 1
                raise PermissionError(errno.EACCES, "Access is denied", str(target))
            return usual(*args, **options)

        monkeypatch.setattr(module, name, guarded)

    guard(os, "replace", lambda source, target: target)
    guard(os, "unlink", lambda path, **_: path)
    for module in (builtins, io):
        guard(module, "open", lambda file, mode="r", *_, **__: None if "r" in mode else file)
    monkeypatch.setattr(files, "_PAUSES", (0, 0, 0))
    monkeypatch.chdir(tmp_path)
    return left


def line(weight=0.0):
    """After n steps on X, a weight of 0 has become 1 - 0.5**n."""
    model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1, use_bias=False)])
    model.set_weights([np.full((1, 1), weight, "float32")])
    model.compile(deepkit.optimizers.SGD(0.25), "mse", run_eagerly=True)
    return model


def weight_in(path):
    (model := line()).load_weights(path)
    return model.get_weights()[0].item()


def after_first_epoch(action):
    return callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: epoch or action())


SAVES = {
    "m.keras": lambda model, path: model.save(path),
    "m.h5": lambda model, path: model.save(path),
    "m.weights.h5": lambda model, path: model.save_weights(path),
    "m.weights.json": lambda model, path: model.save_weights(path, max_shard_size=1e-6),
}


@pytest.mark.parametrize("name", SAVES)
def test_saving_waits_for_a_file_that_is_briefly_open(locks, name):
    SAVES[name](line(1), name)
    before = os.listdir()
    locks[name] = 3
    SAVES[name](line(2), name)
    assert weight_in(name) == 2 and sorted(os.listdir()) == sorted(before) and not locks[name]


@pytest.mark.parametrize("name", SAVES)
def test_a_file_that_stays_open_loses_neither_model(locks, name):
    SAVES[name](line(1), name)
    locks[name] = math.inf
    with pytest.raises(PermissionError, match=f"close any program.*deepkit-unsaved-{name}"):
        SAVES[name](line(2), name)
    assert (weight_in(name), weight_in(f"deepkit-unsaved-{name}")) == (1, 2)


def test_the_new_model_is_kept_even_if_the_spare_name_is_open_too(locks):
    locks.update({"m.keras": math.inf, "deepkit-unsaved-m.keras": math.inf})
    with pytest.raises(PermissionError) as caught:
        line(2).save("m.keras")
    (kept,) = os.listdir()
    assert kept in str(caught.value)
    assert weight_in(Path(kept).rename("found.keras")) == 2


def test_training_outlasts_an_open_checkpoint(locks):
    hold = after_first_epoch(lambda: locks.update({"m.keras": math.inf}))
    with pytest.warns(UserWarning, match="deepkit-unsaved-m.keras"):
        line().fit(
            X, X, epochs=3, verbose=0, callbacks=[callbacks.ModelCheckpoint("m.keras"), hold]
        )
    assert sorted(os.listdir()) == ["deepkit-unsaved-m.keras", "m.keras"]
    assert load_model("m.keras").get_weights()[0] == 0.5
    assert load_model("deepkit-unsaved-m.keras").get_weights()[0] == 0.875


def test_training_outlasts_an_open_backup(locks):
    hold = after_first_epoch(lambda: locks.update({"latest.backup": math.inf}))
    with pytest.warns(UserWarning) as said:
        backup = callbacks.BackupAndRestore("backup")
        history = line().fit(X, X, epochs=3, verbose=0, callbacks=[backup, hold])
    assert history.history["loss"] == [1, 0.25, 0.0625]
    assert "Can't replace" in str(said[0].message) and "Can't remove" in str(said[-1].message)


@pytest.mark.parametrize("failures", [1, 2, 5, math.inf])
def test_no_row_is_lost_while_a_spreadsheet_has_the_log(locks, failures):
    hold = after_first_epoch(lambda: locks.update({"log.csv": failures}))
    with pytest.warns(UserWarning, match="rows go to deepkit-unsaved-log.csv"):
        line().fit(X, X, epochs=3, verbose=0, callbacks=[callbacks.CSVLogger("log.csv"), hold])
    header, *rows = ["epoch,loss,val_loss", "0,1.0,NA", "1,0.25,NA", "2,0.0625,NA"]
    expected = {"log.csv": [header, *rows]}
    if failures == math.inf:
        expected = {"log.csv": [header, rows[0]], "deepkit-unsaved-log.csv": [header, *rows[1:]]}
    assert {name: Path(name).read_text().split() for name in os.listdir()} == expected


def test_a_saved_data_set_waits_too(locks):
    deepkit.data.Dataset.range(2).save("numbers")
    locks.update(dict.fromkeys(os.listdir("numbers"), 3))
    deepkit.data.Dataset.range(3).save("numbers")
    assert [int(n) for n in deepkit.data.Dataset.load("numbers")] == [0, 1, 2]
