"""Every kind of input trains a model as plain arrays do."""

import numpy as np
import pandas as pd
import pytest

import deepkit
from deepkit import layers, utils
from deepkit.data import Dataset
from tests.helpers import assert_close

X = np.arange(24).reshape(8, 3) % 5
Y = X.sum(axis=1) % 3


class Halves(utils.PyDataset):
    def __init__(self, **options):
        super().__init__(**options)
        self.events = []

    def __len__(self):
        return 2

    def __getitem__(self, index):
        self.events.append(index)
        return X[4 * index : 4 * index + 4], Y[4 * index : 4 * index + 4]

    def on_epoch_begin(self):
        self.events.append("begin")

    def on_epoch_end(self):
        self.events.append("end")


class Loader:
    """Yields lists, as PyTorch's DataLoader does."""

    def __iter__(self):
        return (list(batch) for batch in Halves())


def memory_map(folder):
    np.save(folder / "x.npy", X)
    return np.load(folder / "x.npy", mmap_mode="r")


def trained(*data, **options):
    model = deepkit.Sequential([layers.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse", run_eagerly=True)
    model.fit(*data, **{"shuffle": False, "verbose": 0, **options})
    return model.get_weights()


ARRAYS = {
    **{dtype: lambda _, dtype=dtype: (X.astype(dtype), Y.astype(dtype)) for dtype in "BbHqed"},
    "big-endian": lambda _: (X.astype(">f4"), Y.astype(">i4")),
    "columns first": lambda _: (np.asfortranarray(X, "float32"), Y),
    "lists": lambda _: (X.tolist(), Y.tolist()),
    "tensors": lambda _: (deepkit.Tensor(X), deepkit.Tensor(Y)),
    "pandas": lambda _: (pd.DataFrame(X, range(8, 0, -1)), pd.Series(Y, range(8, 0, -1))),
    "nullable pandas": lambda _: (pd.DataFrame(X).convert_dtypes(), pd.Series(Y, dtype="category")),
    "memory map": lambda folder: (memory_map(folder), Y),
}
STREAMS = {
    "generator": lambda _: (batch for batch in Halves()),
    "loader": lambda _: Loader(),
    "PyDataset": lambda _: Halves(),
    "threads": lambda _: Halves(workers=2, max_queue_size=1),
    "Dataset": lambda folder: Dataset.from_tensor_slices((memory_map(folder), Y)).batch(4),
    "chain": lambda _: Dataset.from_generator(Halves).unbatch().cache().batch(4).prefetch(),
}


@pytest.mark.parametrize("kind", [*ARRAYS, *STREAMS])
def test_each_kind_gives_the_same_weights(kind, tmp_path):
    expected = trained(X.astype("float32"), Y.astype("float32"), batch_size=4)
    if kind in ARRAYS:
        assert_close(trained(*ARRAYS[kind](tmp_path), batch_size=4), expected)
    else:
        assert_close(trained(STREAMS[kind](tmp_path)), expected)


class Noise(Halves):
    def __getitem__(self, index):
        return np.random.rand(4, 3), Y[:4]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_worker_processes_draw_their_own_numbers():
    from deepkit.data.py_dataset import batches_from, new_pass

    noise = Noise(workers=2, use_multiprocessing=True)
    draws = [x[0, 0] for _ in range(2) for x, _ in batches_from(noise, new_pass(noise, False))]
    assert len(set(draws)) == 4


def test_a_py_dataset_is_shuffled_and_hears_of_each_epoch():
    data = Halves()
    trained(data, epochs=8, shuffle=True)
    epochs = {tuple(data.events[start : start + 4]) for start in range(0, 32, 4)}
    assert epochs == {("begin", 0, 1, "end"), ("begin", 1, 0, "end")}


def test_endless_and_unbatched_data_are_explained():
    samples = Dataset.from_tensor_slices((X, Y))
    with pytest.raises(ValueError, match="steps_per_epoch"):
        trained(samples.batch(4).repeat())
    with pytest.raises(ValueError, match=r"dataset\.batch\(32\)"):
        trained(samples)
    endless = trained(samples.repeat().batch(4), steps_per_epoch=1, epochs=4)
    assert_close(endless, trained(X, Y, batch_size=4, epochs=2))
