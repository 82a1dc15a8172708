"""Damaged, foreign and overreaching files get one clear error; failed saves lose nothing."""

import errno
import io
import json
import os
import pickle
import random
import sys
import zipfile

import h5py
import numpy as np
import pytest

import deepkit
from deepkit import layers
from deepkit.configs.configurable import dicts_in
from deepkit.models import load_model
from tests.helpers import assert_close, run_python


def small():
    x = deepkit.Input((3,))
    model = deepkit.Model(x, layers.Dense(2)(layers.Dense(4)(x) * 2))
    model.compile("sgd", "mse")
    return model


def save(model, path):
    (model.save_weights if path.name.endswith(".weights.h5") else model.save)(path)
    return path


def rewrite(path, **changes):
    """Change the members of a zip, each by a function of its content."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in members | changes:
            archive.writestr(name, changes.get(name, bytes)(members.get(name)))


def with_config(path, change):
    def changed(text):
        config = json.loads(text)
        change(config)
        return json.dumps(config)

    rewrite(path, **{"config.json": changed})


def damaged(content, dice):
    at, count = dice.randrange(len(content)), dice.choice([1, 8, 300])
    return dice.choice(
        [
            content[:at],
            content[:at] + content[at + count :],
            content[:at] + bytes([content[at] ^ 1 << dice.randrange(8)]) + content[at + 1 :],
            content[:at] + dice.randbytes(count) + content[at + count :],
            content[:at] + bytes(count) + content[at + count :],
        ]
    )


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "m.h5"])
def test_a_damaged_file_gives_the_right_weights_or_changes_nothing(name, tmp_path):
    model, other, dice = small(), small(), random.Random(name)
    path, before = save(model, tmp_path / name), other.get_weights()
    content, refused = path.read_bytes(), 0
    kernel = content.index(model.get_weights()[2].tobytes())
    one_number = content[:kernel] + b"\x01\x02" + content[kernel + 2 :]
    for trial in range(80):
        path.write_bytes(damaged(content, dice) if trial else one_number)
        loaded = other
        try:
            if trial % 2 and name != "m.weights.h5":
                loaded = load_model(path)
            else:
                other.load_weights(path)
        except ValueError as error:
            assert str(error).startswith(f"Can't load {str(path)!r}")
            assert_close(other.get_weights(), before, 0)
            refused += 1
        else:  # the damage fell on bytes that mean nothing
            assert_close(loaded.get_weights(), model.get_weights(), 0)
            other.set_weights(before)
    assert refused > 50


def test_a_config_with_any_value_changed_loads_or_is_explained(tmp_path):
    path, dice = save(small(), tmp_path / "m.keras"), random.Random(0)
    content, refused = path.read_bytes(), 0

    def change(config):
        entry = dice.choice([each for each in dicts_in(config) if each])
        entry[dice.choice([*entry])] = dice.choice([None, -1, 10**12, "os.system", [], {}, [[1]]])

    for _ in range(60):
        path.write_bytes(content)
        with_config(path, change)
        try:
            assert isinstance(load_model(path, compile=False), deepkit.Model)
        except ValueError as error:
            assert str(error).startswith("Can't load")
            refused += 1
    assert refused > 10


def zip_of(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (pickle.dumps([1]), "a pickle"),
        (b"a,b\n1,2\n", "neither"),
        (zip_of(data="x"), "not one of a Keras model"),
    ],
    ids=range(6),
)
def test_foreign_files(content, message, tmp_path):
    (tmp_path / "m.keras").write_bytes(content)
    for load in (load_model, small().load_weights):
        with pytest.raises(ValueError, match=message):
            load(tmp_path / "m.keras")


def test_hdf5_files_of_other_kinds(tmp_path):
    with pytest.raises(ValueError, match="load_weights"):
        load_model(save(small(), tmp_path / "m.weights.h5"))
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["images"] = np.ones(3)
    with pytest.raises(ValueError, match="holds no weights"):
        small().load_weights(tmp_path / "data.h5")


@pytest.mark.parametrize("class_name", ["Announce", "function"])
def test_a_module_that_the_file_names_is_not_imported(class_name, tmp_path, monkeypatch):
    (tmp_path / "named_by_the_file.py").write_text("class Announce: pass")
    monkeypatch.syspath_prepend(tmp_path)
    path = save(small(), tmp_path / "m.keras")
    config = "Announce" if class_name == "function" else {}
    entry = {"module": "named_by_the_file", "class_name": class_name, "config": config}
    with_config(path, lambda c: c["config"]["layers"][1]["config"].update(activation=entry))
    with pytest.raises(ValueError, match="called 'Announce'"):
        load_model(path, safe_mode=False)
    assert "named_by_the_file" not in sys.modules


def a_link(file, other):
    file["layers/dense/vars/1"] = h5py.ExternalLink(other, "numbers")


def a_soft_link(file, other):
    file["layers/dense/vars/1"] = h5py.SoftLink("/layers/dense_1/vars/1")


def external_storage(file, other):
    file.create_dataset("layers/dense/vars/1", (4,), "f4", external=[(str(other), 0, 16)])


def a_virtual_array(file, other):
    layout = h5py.VirtualLayout((4,), "f4")
    layout[:] = h5py.VirtualSource(str(other), "numbers", (4,))
    file.create_virtual_dataset("layers/dense/vars/1", layout)


def a_huge_shape(file, other):
    file.create_dataset("layers/dense/vars/1", (10**6, 10**6), "f4", chunks=(9, 9))


def a_loop(file, other):
    file["layers/dense/vars/1"] = file["layers"]


def a_later_format(file, other):
    file.attrs["deepkit_format"] = 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (a_link, "link to somewhere else"),
        (a_soft_link, "link to somewhere else"),
        (external_storage, "in another file"),
        (a_virtual_array, "in another file"),
        (a_huge_shape, "can't hold"),
        (a_loop, "or loop"),
        (a_later_format, "A later deepkit"),
    ],
)
def test_hdf5_features_that_reach_too_far(change, message, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["numbers"] = np.ones(4, "f4")
    with h5py.File(save(small(), tmp_path / "m.weights.h5"), "r+") as file:
        del file["layers/dense/vars/1"]
        change(file, tmp_path / "other.h5")
    with pytest.raises(ValueError, match=message):
        small().load_weights(tmp_path / "m.weights.h5", skip_mismatch=True)


@pytest.mark.parametrize("name", ["assets/../../outside", "/outside", "assets\\..\\x", "C:/x"])
def test_a_path_outside_the_archive(name, tmp_path):
    rewrite(save(small(), tmp_path / "m.keras"), **{name: lambda old: b"text"})
    with pytest.raises(ValueError, match="outside itself"):
        load_model(tmp_path / "m.keras")


def test_limits_on_size_and_nesting(tmp_path, monkeypatch):
    path = tmp_path / "m.keras"
    with_config(
        save(small(), path), lambda c: c["config"]["layers"][1]["config"].update(units=10**9)
    )
    with pytest.raises(ValueError, match=r"\(3, 1000000000\) is more than the file holds"):
        load_model(path)
    for depth in (200, 100_000):
        text = '{"a":' * depth + "1" + "}" * depth
        rewrite(save(small(), path), **{"config.json": lambda old, text=text: text})
        with pytest.raises(ValueError, match="nested more than 120"):
            load_model(path)
    monkeypatch.setattr("deepkit.saving.limits._ALWAYS_ALLOWED", 0)
    rewrite(save(small(), path), padding=lambda old: bytes(2**22))
    with pytest.raises(ValueError, match="more than 100 times its size"):
        load_model(path)


def test_calls_that_form_a_cycle(tmp_path):
    def change(config):
        first, *_, last = config["config"]["layers"][1:3]
        first["inbound_nodes"][0]["args"][0]["config"]["keras_history"][0] = last["name"]

    with_config(save(small(), tmp_path / "m.keras"), change)
    with pytest.raises(ValueError, match="depends on its own output"):
        load_model(tmp_path / "m.keras")


def test_a_hook_that_fails_leaves_its_layer_as_it_was(tmp_path):
    class Fussy(layers.Dense):
        note = "before"

        def load_own_variables(self, store):
            super().load_own_variables(store)
            self.note = "after"
            raise RuntimeError("no")

    saved, model = (
        deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1), Fussy(1)]) for _ in "ab"
    )
    before = model.get_weights()
    with pytest.raises(ValueError, match="RuntimeError: no"):
        model.load_weights(save(saved, tmp_path / "m.weights.h5"))
    assert model.layers[1].note == "before"
    assert_close(model.get_weights(), before, 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_disk_that_fills_up_midway_keeps_the_old_file(tmp_path):
    path = save(small(), tmp_path / "m.keras")
    content = path.read_bytes()
    done = run_python(f"""
        import resource, deepkit
        model = deepkit.models.load_model({str(path)!r})
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            model.save({str(path)!r})
        except OSError as error:
            print(error)
    """)
    assert "The earlier file is unchanged" in done.stdout
    assert path.read_bytes() == content and os.listdir(tmp_path) == ["m.keras"]


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "m.h5"])
def test_a_full_disk_that_shows_only_on_syncing(name, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    content = save(small(), tmp_path / name).read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="earlier file is unchanged") as caught:
        save(small(), tmp_path / name)
    assert caught.value.errno == errno.ENOSPC
    assert (tmp_path / name).read_bytes() == content and os.listdir(tmp_path) == [name]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    real, link = save(small(), tmp_path / "real.keras"), tmp_path / "link.keras"
    real.chmod(0o600)
    link.symlink_to(real)
    model = small()
    model.save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert_close(load_model(real).get_weights(), model.get_weights(), 0)


def edited(model, path, **changes):
    def change(config):
        for each in dicts_in(config):
            each.update(changes if changes.keys() <= each.keys() else {})

    with_config(save(model, path), change)
    return path


@pytest.mark.parametrize(
    ("last", "metric", "changes"),
    [
        (layers.Identity, deepkit.metrics.AUC, {"num_thresholds": 10**9}),
        (layers.Identity, lambda: deepkit.metrics.MeanIoU(2), {"num_classes": 10**6}),
        (lambda: layers.SimpleRNN(2, unroll=True), lambda: "mae", {"n": 10**6}),
        (layers.UpSampling1D, lambda: "mae", {"size": 10**12}),
    ],
)
def test_a_small_file_cannot_ask_for_much(last, metric, changes, tmp_path):
    model = deepkit.Sequential([deepkit.Input((2,)), layers.RepeatVector(3), last()])
    model.compile("sgd", "mse", metrics=[metric()])
    with pytest.raises(ValueError, match="safe_mode=False"):
        load_model(edited(model, tmp_path / "m.keras", **changes))


def test_a_trusted_file_may_ask_for_more(tmp_path):
    model = deepkit.Sequential([deepkit.Input((2,)), layers.RepeatVector(3)])
    path = edited(model, tmp_path / "m.keras", n=10**14)
    with pytest.raises(ValueError, match="safe_mode=False"):
        load_model(path)
    assert load_model(path, safe_mode=False).output_shape == (None, 10**14, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_no_number_in_a_config_gets_past_the_budget(tmp_path):
    count = os.environ.get("DEEPKIT_TEST_FUZZ", "150")
    script = f"from tests.saving.greedy import main; main({count}, {str(tmp_path)!r})"
    (line,) = run_python(script, timeout=None).stdout.splitlines()
    assert int(line.removeprefix("tried ")) > int(count) // 2
