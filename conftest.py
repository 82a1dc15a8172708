"""Settings for all tests, the examples in docstrings included."""

import contextlib
import gc
import importlib.util
import os
import sys
import types

import numpy as np
import pytest

import deepkit

os.environ["DEEPKIT_OFFLINE"] = "1"
os.environ["DEEPKIT_DEVICE"] = "cpu"
os.environ["MPLBACKEND"] = "agg"

# Programs that tests start on Linux. Elsewhere they can't even be imported, to look for examples.
collect_ignore = ["tests/datasets/fuzzing.py", "tests/saving/greedy.py"]


def _needs_hashing(*arguments):
    pytest.skip("needs the extra `hashing`, which has no wheels for this Python")


if sys.version_info >= (3, 14) and not importlib.util.find_spec("farmhash"):
    for _name in ("farmhash", "siphashc"):
        sys.modules[_name] = types.ModuleType(_name)
        vars(sys.modules[_name]).update(Fingerprint64=_needs_hashing, siphash=_needs_hashing)


def pytest_configure():
    # Workers inherit this. Beside each other, BLAS' idle threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through thousands of tests


@pytest.fixture(autouse=True, scope="session")
def _own_folders(tmp_path_factory):
    os.environ["DEEPKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["KERAS_HOME"] = str(tmp_path_factory.mktemp("keras"))
    os.environ.pop("DEEPKIT_DATA", None)


@pytest.fixture(autouse=True)
def _fresh_start(doctest_namespace):
    deepkit.utils.set_random_seed(0)
    doctest_namespace.update(deepkit=deepkit, ops=deepkit.ops, layers=deepkit.layers, np=np)
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_link():
    """Make a symbolic link, or skip the test: Windows allows that only to some users."""

    def make(link, target):
        with contextlib.suppress(OSError):
            link.symlink_to(target, target.is_dir())
        if not link.is_symlink():
            pytest.skip("needs symbolic links")

    return make
