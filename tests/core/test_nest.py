"""Nests come apart and go together again, whatever they are made of."""

import collections

import numpy as np
import pytest

from deepkit.core import nest

Pair = collections.namedtuple("Pair", "first second")
NEST = {"b": [1, (2, None)], "a": Pair(3, {"c": []})}


def test_a_nest_is_rebuilt_with_its_types_and_order():
    leaves, structure = nest.flatten(NEST)
    rebuilt = nest.unflatten(structure, leaves)
    assert leaves == [1, 2, None, 3]
    assert rebuilt == NEST and list(rebuilt) == ["b", "a"] and type(rebuilt["a"]) is Pair


def test_dicts_are_matched_by_key_and_a_mismatch_is_put_in_words():
    _, structure = nest.flatten({"x": 0, "y": [0, 0]})
    assert nest.leaves_like(structure, {"y": (1, 2), "x": [3]}, "It") == [[3], 1, 2]
    with pytest.raises(ValueError, match="It should be a list of 2, but got a list of 1"):
        nest.leaves_like(structure, {"x": 0, "y": [1]}, "It")


def test_lists_of_bare_numbers_are_one_array():
    shapes = nest.map_arrays(np.shape, {"rows": [[1, 2], [3, 4]], "two": [np.ones(3), None]})
    assert shapes == {"rows": (2, 2), "two": [(3,), None]}
