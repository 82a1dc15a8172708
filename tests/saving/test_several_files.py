"""Models as folders and weights as shards: whole at every moment, and kept to their folder."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import warnings

import h5py
import numpy as np
import pytest

import deepkit
from deepkit import layers
from deepkit.cli import main
from deepkit.models import load_model
from tests.helpers import assert_close, randn

BYTES = 2.0**-30


def model_of(units=4):
    stack = [layers.Dense(units), layers.Dropout(0.5), layers.Dense(2)]
    return deepkit.Sequential([deepkit.Input((3,)), *stack])


def sharded(folder, model=None, size=50):
    (model or model_of()).save_weights(folder / "m.weights.json", max_shard_size=size * BYTES)
    return folder / "m.weights.json"


def test_shards_keep_to_their_size_and_hold_the_optimizer(rng, tmp_path, capsys):
    x, y = randn(rng, 8, 3), randn(rng, 8, 2)
    model, twin = model_of(), model_of()
    for each in (model, model, twin):
        each.compiled or each.compile("adam", "mse")
        each.train_on_batch(x, y)
    twin.load_weights(index := sharded(tmp_path, model))
    assert_close(
        [twin.weights, twin.optimizer.variables], [model.weights, model.optimizer.variables]
    )
    sizes = []
    for shard in tmp_path.glob("*.h5"):
        with h5py.File(shard) as file:
            file.visit((names := []).append)
            sizes.append(sum(getattr(file[name], "nbytes", 0) for name in names))
    assert max(sizes) <= 50 and sum(sizes) == 3 * 26 * 4 + 8
    assert main(["info", str(index)]) == 0 and "Total params: 26" in capsys.readouterr().out


def test_saving_again_removes_only_the_shards_that_it_replaces(tmp_path):
    (tmp_path / "m_00042.weights.h5").write_text("a checkpoint")
    sharded(tmp_path), sharded(tmp_path, size=1000)
    assert sorted(os.listdir(tmp_path)) == [
        "m.weights.json",
        "m_00000.weights.h5",
        "m_00042.weights.h5",
    ]


@pytest.mark.parametrize("kind", ["shards", "folder"])
def test_a_save_that_stops_anywhere_leaves_the_old_model_or_the_new(kind, tmp_path, monkeypatch):
    def save(model):
        sharded(tmp_path, model) if kind == "shards" else model.save(tmp_path, zipped=False)

    def loaded():
        if kind == "folder":
            with warnings.catch_warnings(action="ignore"):
                return load_model(tmp_path)
        (model := model_of()).load_weights(tmp_path / "m.weights.json")
        return model

    def filling(source, target):
        if next(writes) >= allowed:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    old, new, replace, found = model_of(), model_of(4 + (kind == "folder")), os.replace, []
    for allowed in range(10):  # noqa: B007
        save(old)
        writes = itertools.count()
        with monkeypatch.context() as patch, contextlib.suppress(OSError):
            patch.setattr(os, "replace", filling)
            save(new)
        weights = [w.tolist() for w in loaded().weights]
        found.append([[w.tolist() for w in each.weights] for each in (old, new)].index(weights))
    assert found == sorted(found) and (found[0], found[-1]) == (0, 1)
    assert len(os.listdir(tmp_path)) == 4 - (kind == "folder")


@pytest.mark.parametrize(
    "name", ["../other.weights.h5", "ABSOLUTE", "..\\x", "C:x", "..", 3, "link"]
)
def test_an_index_names_no_file_outside_its_folder(name, tmp_path, make_link):
    model_of().save_weights(other := tmp_path / "other.weights.h5")
    index = sharded(tmp_path / "inner")
    make_link(tmp_path / "inner" / "link", other)
    name = str(other) if name == "ABSOLUTE" else name
    index.write_text(json.dumps({"weight_map": {"/layers/dense/vars": name}}))
    with pytest.raises(ValueError, match=r"beside it|outside the folder"):
        model_of().load_weights(index)
    sharded(tmp_path / "inner")
    assert other.exists() and (tmp_path / "inner" / "link").exists()


def test_a_missing_or_misplaced_shard_changes_nothing(tmp_path):
    index, model = sharded(tmp_path), model_of()
    before = model.get_weights()
    shutil.copy(tmp_path / "m_00000.weights.h5", tmp_path / "m_00001.weights.h5")
    with pytest.raises(ValueError, match="from another save"):
        model.load_weights(index)
    (tmp_path / "m_00001.weights.h5").unlink()
    with pytest.raises(ValueError, match=r"'m_00001\.weights\.h5' is missing"):
        model.load_weights(index)
    assert_close(model.get_weights(), before)


def test_shards_share_one_limit(tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset(f"{name}/vars/0", (200, 2**20), "uint8", chunks=(1, 2**20))
    index = tmp_path / "m.weights.json"
    index.write_text(json.dumps({"weight_map": {"/a/vars": "a", "/b/vars": "b"}}))
    with pytest.raises(ValueError, match="claim more numbers"):
        model_of().load_weights(index)


def test_paths_and_sizes_that_cant_work(tmp_path):
    model = model_of()
    with pytest.raises(ValueError, match="never split"):
        sharded(tmp_path, size=40)
    with pytest.raises(ValueError, match="needs `max_shard_size`"):
        model.save_weights(tmp_path / "m.weights.json")
    with pytest.raises(ValueError, match="drop the ending"):
        model.save(tmp_path / "m.keras", zipped=False)
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(FileExistsError, match="another folder"):
        model.save(tmp_path, zipped=False)
    assert os.listdir(tmp_path) == ["config.json"]
    with pytest.warns(UserWarning, match=r"m\.weights\.json"):
        model.save_weights(tmp_path / "m.weights.h5", max_shard_size=1)


def test_a_folder_keeps_vocabularies_and_the_users_files(tmp_path):
    lookup = layers.StringLookup()
    lookup.adapt(["b", "a", "b"])
    words = deepkit.Sequential([deepkit.Input((1,), dtype="string"), lookup])
    (mine := tmp_path / "assets" / "logo.txt").parent.mkdir()
    mine.write_text("mine")
    words.save(tmp_path, zipped=False)
    assert load_model(tmp_path)(np.array([["a"]])).tolist() == [[2]]
    model_of().save(tmp_path, zipped=False)
    assert [file for file in mine.parent.rglob("*") if file.is_file()] == [mine]


def test_layers_can_be_left_out_of_a_file(tmp_path):
    model, twin, path = model_of(), model_of(), tmp_path / "m.weights.h5"
    deepkit.saving.save_weights(model, path, objects_to_skip=[model.layers[0]])
    with pytest.raises(ValueError, match="another architecture"):
        twin.load_weights(path)
    first = twin.layers[0].get_weights()
    twin.load_weights(path, objects_to_skip=[twin.layers[0]])
    assert_close(twin.get_weights(), first + model.layers[2].get_weights())


def test_a_renamed_attribute_is_found_through_a_property_of_its_old_name(tmp_path):
    class Before(deepkit.Model):
        def __init__(self, name="net"):
            super().__init__()
            setattr(self, name, model_of())

    class After(Before):
        net = property(lambda self: self.body)

    before, after = Before(), After("body")
    before.save_weights(tmp_path / "m.weights.h5")
    after.load_weights(tmp_path / "m.weights.h5")
    assert_close(after.get_weights(), before.get_weights())
