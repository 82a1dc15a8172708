"""Standing in changes deepkit's own classes, so `switched/` is tested in other processes."""

import numpy as np
import pytest

import deepkit
from tests.helpers import run_switched


@pytest.mark.parametrize("name", ["habits", "paths"])
@pytest.mark.slow
def test_in_a_process_that_is_switched_over(name):
    run_switched(name)


def test_elsewhere_the_rules_are_keras_3s(tmp_path):
    model = deepkit.Sequential([deepkit.Input((1,)), deepkit.layers.Dense(1)])
    with pytest.raises(ValueError, match=r"\.keras"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="units"):
        deepkit.layers.Dense(10.0)
    assert type(model(np.ones((2, 1))).shape) is tuple and not hasattr(model, "fit_generator")
