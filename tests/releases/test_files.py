"""Files from earlier releases, and from Keras 2. They must open for ever: never rewrite them."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import deepkit
from tests.helpers import assert_close
from tests.releases import files, objects

FIXTURES = Path(__file__).parent
MODELS = sorted(
    path
    for ending in ("keras", "h5", "pickle")
    for path in FIXTURES.glob(f"*/*.{ending}")
    if ".weights" not in path.suffixes
)


def numbers(path):
    with np.load(path.with_name(path.name.partition(".")[0] + ".npz")) as saved:
        return dict(saved)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_model_predicts_and_trains_on_as_it_did(path):
    is_pickle, known = path.suffix == ".pickle", numbers(path)
    model = pickle.loads(path.read_bytes()) if is_pickle else deepkit.models.load_model(path)
    model.run_eagerly = True
    assert_close(model(known["x"]), known["before"], 1e-4)
    model.train_on_batch(known["x"], known["y"])
    assert_close(model(known["x"]), known["after"], 1e-3)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/convnet.weights.h5")), ids=lambda path: path.parent.name
)
def test_weights(path):
    model, x, _ = files.convnet()
    with pytest.warns(UserWarning, match="hasn't taken a step"):
        model.load_weights(path)
    assert_close(model(x), numbers(path)["before"], 1e-4)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/latest.backup")), ids=lambda path: path.parent.name
)
def test_a_backup_from_inside_an_epoch(path, tmp_path):
    shutil.copy(path, tmp_path)
    deepkit.utils.set_random_seed(1)
    assert_close(files.resumable(tmp_path), numbers(path)["after"], 1e-3)


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.glob("*/objects/*.pickle")),
    ids=lambda path: f"{path.parent.parent.name}/{path.stem}",
)
def test_a_pickled_object_goes_on_as_it_did(path):
    _, go_on = objects.MAKERS[path.stem]()
    results = [*map(np.asarray, go_on(pickle.loads(path.read_bytes())))]
    assert_close(results, [*numbers(path).values()], 1e-4)
