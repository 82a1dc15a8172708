"""Saved weights, fitted to a model that has changed."""

import numpy as np
import pytest

import deepkit
from deepkit import layers
from deepkit.saving import KerasFileEditor
from tests.helpers import assert_close


def stack(*parts):
    return deepkit.Sequential([deepkit.Input((2, 3)), *parts])


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5"])
def test_a_layer_is_put_in_front(name, tmp_path, capsys):
    old = stack(layers.Dense(3), layers.LSTM(2))
    new = stack(layers.Dense(3, use_bias=False), layers.Dense(3), layers.LSTM(2))
    (old.save if name == "m.keras" else old.save_weights)(tmp_path / name)
    editor = KerasFileEditor(tmp_path / name)
    assert editor.compare(new) == {"status": "error", "error_count": 2, "match_count": 4}
    assert "The file lacks layers/dense_1." in capsys.readouterr().out
    editor.rename_object("dense", "dense_1")
    editor.add_object("layers/dense", {"0": np.eye(2)})
    assert editor.compare(new)["error_count"] == 1
    editor.add_weights("dense", {"0": np.eye(3)})
    assert editor.compare(new)["status"] == "success"
    editor.save(tmp_path / "new.weights.h5")
    new.load_weights(tmp_path / "new.weights.h5")
    assert_close(new(np.ones((1, 2, 3))), old(np.ones((1, 2, 3))))


def test_edits_that_are_unclear_or_would_lose_weights(tmp_path):
    stack(layers.GRU(3, return_sequences=True), layers.GRU(1)).save(tmp_path / "m.keras")
    editor = KerasFileEditor(tmp_path / "m.keras")
    with pytest.raises(ValueError, match="whole path"):
        editor.delete_object("cell")
    with pytest.raises(ValueError, match="is taken"):
        editor.rename_object("gru", "gru_1")
    with pytest.raises(ValueError, match="no weight '3'"):
        editor.delete_weight("layers/gru/cell", "3")
    editor.delete_object("gru")
    assert list(editor.weights_dict["layers"]) == ["gru_1"]
