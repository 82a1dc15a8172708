"""Assignments: all or none, and counted where a compiled step depends on them."""

import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.core.variable import Substitution, Transaction
from deepkit.core.watched import edits


def test_a_transaction_shows_its_writes_inside_and_keeps_them_only_if_it_ends_well():
    count = deepkit.Variable(1.0)
    with pytest.raises(KeyboardInterrupt), Transaction():
        assert float(count.assign_add(1.0)) == float(count) == 2
        raise KeyboardInterrupt
    assert float(count) == 1
    with Transaction():
        count.assign_add(2.0)
    assert float(count) == 3


def test_a_substitution_never_lasts():
    weight = deepkit.Variable(1.0)
    with Substitution() as scope:
        scope.give([weight], [5.0])
        assert float(weight.assign_add(1.0)) == 6
    assert float(weight) == 1


def test_new_settings_are_counted_but_new_numbers_are_not():
    weight = deepkit.Variable(1.0)
    before = edits.count
    weight.assign(2.0)
    weight.trainable = True
    assert edits.count == before
    weight.trainable = False
    assert edits.count > before


def test_ops_ignore_numpys_error_settings_and_leave_them_alone():
    with np.errstate(all="raise"):
        assert np.isnan(ops.log(-1.0)) and np.isinf(ops.divide(1.0, 0.0))
        assert set(np.geterr().values()) == {"raise"}


def test_a_variable_takes_an_initializers_name():
    assert deepkit.Variable("ones", (2,)).tolist() == [1, 1]
    assert deepkit.Variable("zeros", (), "int32").tolist() == 0
    assert deepkit.Variable("ones").tolist() == "ones"
    with pytest.raises(ValueError, match="zeros"):
        deepkit.Variable("zeroes", (2,))
