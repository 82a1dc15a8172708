"""KerasTuner's own package, on deepkit. `tests/oracle/test_tuner.py` runs this file."""

import keras_tuner
import numpy as np
import pytest
from tensorflow import keras

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")

X = np.linspace(-1, 1, 32, dtype="float32")[:, None]
RATES = [1e-5, 1e-3, 0.3]
SEARCHES = {
    "GridSearch": {},
    "RandomSearch": {"max_trials": 3},
    "BayesianOptimization": {"max_trials": 8, "num_initial_points": 5},
    "Hyperband": {"max_epochs": 4, "factor": 2},
}


def build(hp):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(hp.Choice("rate", RATES)), "mse", metrics=["mae"])
    return model


def search(tuner, *callbacks):
    data = {"validation_data": (X, 3 * X), "callbacks": list(callbacks)}
    tuner.search(X, 3 * X, epochs=4, batch_size=4, verbose=0, **data)


@pytest.mark.parametrize("name", SEARCHES)
def test_each_search_finds_the_rate_that_learns(name, tmp_path):
    tuner = getattr(keras_tuner, name)(
        build, objective="val_mae", seed=1, directory=tmp_path, **SEARCHES[name]
    )
    search(tuner, keras.callbacks.EarlyStopping(), keras.callbacks.TensorBoard(tmp_path / "logs"))
    assert tuner.get_best_hyperparameters()[0]["rate"] == 0.3
    (best,) = tuner.get_best_models()
    score = tuner.oracle.get_best_trials()[0].score
    assert best.evaluate(X, 3 * X, verbose=0)[1] == pytest.approx(score, abs=1e-5) and score < 0.5


def test_a_search_that_was_interrupted_goes_on(tmp_path):
    started = []

    def note(logs):
        started.append(None)
        if len(started) == 3:
            raise KeyboardInterrupt

    noting = keras.callbacks.LambdaCallback(on_train_begin=note)
    with pytest.raises(KeyboardInterrupt):
        search(keras_tuner.GridSearch(build, "val_loss", directory=tmp_path), noting)
    search(tuner := keras_tuner.GridSearch(build, "val_loss", directory=tmp_path), noting)
    assert len(started) == 4 and tuner.get_best_hyperparameters()[0]["rate"] == 0.3
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED"] * 3
