"""What the helpers in `utils` take and give."""

import itertools

import numpy as np
import pytest

import deepkit
from deepkit import ops, utils
from deepkit.data import Dataset


def test_our_dataset_stands_in_for_tensorflow_s_alone():
    windows = utils.timeseries_dataset_from_array(np.arange(3), None, 2, format="tf")
    assert isinstance(windows, Dataset)
    assert len(utils.split_dataset(np.arange(4), 1, preferred_backend="tensorflow")[1]) == 3
    with pytest.raises(NotImplementedError, match="no PyTorch"):
        utils.split_dataset(np.arange(4), 1, preferred_backend="torch")
    for helper in (utils.image_dataset_from_directory, utils.text_dataset_from_directory):
        with pytest.raises(NotImplementedError, match="no Grain"):
            helper(".", format="grain")
        with pytest.raises(ValueError, match="`format`"):
            helper(".", format="png")


def test_to_categorical_keeps_a_tensor_a_tensor_and_checks_it_when_compiled():
    rows = utils.to_categorical(ops.array([[2], [0]]))
    assert ops.is_tensor(rows) and rows.tolist() == [[0, 0, 1], [1, 0, 0]]
    compiled = deepkit.jit(lambda y: utils.to_categorical(y, 2))
    assert compiled(ops.array([1.0])).tolist() == [[0, 1]]
    for label, message in ((2.0, "occur: 2"), (0.5, "fraction")):
        with pytest.raises(ValueError, match=message):
            compiled(ops.array([label]))


class Endless(utils.PyDataset):
    def __getitem__(self, index):
        return np.full((1, 1), index)


class Three(Endless):
    num_batches = 3


def test_a_py_dataset_needs_a_length_for_a_model_but_not_for_a_loop():
    assert [x.item() for x in itertools.islice(Endless(), 3)] == [0, 1, 2]
    model = deepkit.Sequential([deepkit.layers.Identity()])
    with pytest.raises(NotImplementedError, match="needs `__len__`"):
        model.predict(Endless(), verbose=0)
    assert model.predict(Three(2, max_queue_size=0), verbose=0).tolist() == [[0], [1], [2]]


def test_a_batch_of_texts_holds_python_s_strings(tmp_path):
    (tmp_path / "a.txt").write_text("one")
    from_files = utils.text_dataset_from_directory(tmp_path, None, verbose=False)
    for (batch,) in (from_files, Dataset.from_tensor_slices(["one"]).padded_batch(2)):
        assert [(type(text), text) for text in batch.numpy()] == [(str, "one")]
