"""Threads that each keep some rows of a weight give the whole product."""

import numpy as np
import pytest

import deepkit
from tests.helpers import randn

ROUNDING = 2.0**-24


def product(x, w, monkeypatch, threads=2, trains=True):
    """Return `x @ w` from a step that then changes `w`, and whether it went by shards."""
    monkeypatch.setenv("DEEPKIT_THREADS", str(threads))
    weight, other = deepkit.Variable(w), deepkit.Variable(w)

    @deepkit.jit
    def step(x):
        y, changed = x @ weight, weight if trains else other
        changed.assign(changed * 2)
        return y

    first, second = step(x).numpy(), step(x).numpy()
    np.testing.assert_array_equal(second, first * (2 if trains else 1))
    return first, "sharded_matmul" in step.explain()


@pytest.mark.parametrize("kind", ["usual", "large mean", "wide range"])
@pytest.mark.parametrize(("threads", "rows", "columns"), [(2, 32, 128), (3, 7, 75)])
def test_the_error_is_bounded_by_the_terms(kind, threads, rows, columns, rng, monkeypatch):
    x, w = randn(rng, rows, 306), randn(rng, 306, columns)
    if kind == "large mean":
        x, w = x + 1e4, w + 1e4
    elif kind == "wide range":
        x, w = (a * 10 ** rng.uniform(-6, 6, a.shape).astype("float32") for a in (x, w))
    got, is_used = product(x, w, monkeypatch, threads)
    x, w = x.astype("float64"), w.astype("float64")
    assert is_used and (abs(got - x @ w) <= 32 * ROUNDING * (abs(x) @ abs(w))).all()


def test_a_nan_stays_in_its_sample(rng, monkeypatch):
    x = randn(rng, 32, 306)
    x[5, 200] = np.nan
    got, is_used = product(x, randn(rng, 306, 128), monkeypatch)
    assert is_used and np.isnan(got[5]).all() and np.isnan(got).sum() == 128


@pytest.mark.parametrize("why", ["frozen", "odd", "many rows", "one thread", "switched off"])
def test_it_is_left_out_where_it_does_not_pay(why, rng, monkeypatch):
    monkeypatch.setenv("DEEPKIT_WITHOUT", "sharding" * (why == "switched off"))
    depth = 307 if why == "odd" else 306
    x, w = randn(rng, 100 if why == "many rows" else 32, depth), randn(rng, depth, 128)
    got, is_used = product(x, w, monkeypatch, 1 if why == "one thread" else 2, why != "frozen")
    assert not is_used
    np.testing.assert_allclose(got, x.astype("float64") @ w, atol=1e-3)
