"""`deepkit.tree`: the order of leaves, the kinds of container, and what counts as a mismatch."""

from collections import OrderedDict, defaultdict, deque, namedtuple

import numpy as np
import pytest

from deepkit import tree

Pair = namedtuple("Pair", "left right")
Twin = namedtuple("Twin", "left right")


def test_dicts_go_by_sorted_key_and_ordered_dicts_by_their_own_order():
    nest = [{"z": 1, "a": None}, OrderedDict(z=3, a="text"), deque([{5}]), Pair(6, ())]
    assert tree.flatten(nest) == [None, 1, 3, "text", {5}, 6]
    assert [path for path, _ in tree.flatten_with_path(nest)][1::2] == [(0, "z"), (1, "a"), (3, 0)]
    assert tree.flatten({"a": 1, 2: 3}) == [3, 1]


def test_containers_come_back_as_they_were():
    nest = Pair(defaultdict(list, z=0, a=0), [deque([0], maxlen=4), OrderedDict(z=0, a=0)])
    packed = tree.pack_sequence_as(nest, range(5))
    assert type(packed) is Pair and packed.left.default_factory is list
    assert list(packed.left.items()) == [("z", 1), ("a", 0)]
    assert packed.right == [deque([2]), OrderedDict(z=3, a=4)] and packed.right[0].maxlen == 4
    with pytest.raises(ValueError, match="5 leaves, but got 4"):
        tree.pack_sequence_as(nest, range(4))


def test_dicts_of_any_kind_are_matched_by_key():
    found = tree.map_structure(np.subtract, OrderedDict(z=5, a=7), {"a": 1, "z": 2})
    assert list(found.items()) == [("z", 3), ("a", 6)]


@pytest.mark.parametrize(
    "a, b",
    [
        ([1], (1,)),
        ([1], 1),
        (1, [1]),
        ([1, 2], [1]),
        (Pair(1, 2), Twin(1, 2)),
        ({"a": 1}, defaultdict(int, b=1)),
    ],
)
def test_a_mismatch_names_its_place(a, b):
    for check in (tree.assert_same_structure, lambda *both: tree.map_structure(max, *both)):
        with pytest.raises(ValueError, match=r"differ at \['x'\]\[0\]"):
            check({"x": [a]}, {"x": [b]})


def test_paths_ignore_the_kinds_of_container():
    tree.assert_same_paths(Pair(1, [2]), [1, (2,)])
    with pytest.raises(ValueError, match=r"first has \[\('a',\)\].*second \[\('b',\)\]"):
        tree.assert_same_paths({"a": 1}, {"b": 1})


def test_none_can_be_passed_over():
    assert tree.map_structure(str, [None, 1]) == ["None", "1"]
    assert tree.map_structure(str, [None, 1], none_is_leaf=False) == [None, "1"]
    with pytest.raises(ValueError, match="same places"):
        tree.map_structure(max, [None], [1], none_is_leaf=False)


def test_a_shallow_structure_must_be_the_shallowest():
    with pytest.raises(ValueError, match="a list of 1, and another a single value"):
        tree.map_structure_up_to([[0]], len, [3])


def test_traverse_visits_containers_before_or_after_their_parts():
    down, up = [], []
    tree.traverse(down.append, [(1,), 2])
    tree.traverse(up.append, [(1,), 2], top_down=False)
    assert down == [[(1,), 2], (1,), 1, 2] and up == [1, (1,), 2, [(1,), 2]]
