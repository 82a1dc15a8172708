"""What a notebook imports: `check`, `as_op`, `show` and `show_source`."""

import numpy as np
import pytest

import deepkit
from deepkit import course, ops
from deepkit.course.exercises.hints import Mistake, expect
from tests.course.answers import function_of
from tests.helpers import assert_close


def said(capsys, answer):
    assert course.check(answer) is None  # or a notebook would show the verdict twice
    return capsys.readouterr().out


def test_the_three_verdicts(capsys):
    name = "mean_absolute_error"
    assert said(capsys, function_of(name)).startswith(f"Right: {name}.")
    assert said(capsys, function_of(name, blank=True)).startswith(f"To do: {name}.")
    assert said(capsys, function_of(name, "np.abs", "")).startswith(f"Not yet: {name}.")


def test_an_error_is_told_with_its_line_and_the_shapes(capsys):
    text = said(capsys, function_of("dense_forward", "@ kernel", "@ kernal"))
    assert "NameError in the line `return x @ kernal + bias`" in text
    assert "`kernel` of shape (" in text


def test_checking_leaves_no_trace(capsys):
    expected = np.random.RandomState(5).random()
    np.random.seed(5)
    text = said(capsys, function_of("salt_and_pepper", "    hit =", "    print('here'); hit ="))
    assert np.random.random() == expected and "here" not in text and text.startswith("Right")


def test_check_explains_what_it_takes():
    def acuracy(probabilities, labels):
        return 0

    with pytest.raises(ValueError, match=r"`acuracy`.*perhaps `accuracy`"):
        course.check(acuracy)
    with pytest.raises(TypeError, match="the function itself"):
        course.check("accuracy")


RIGHT = np.array([[1.0, 2, 4], [8, 16, 32]])


@pytest.mark.parametrize(
    ("given", "hint"),
    [
        (-RIGHT, "wrong sign"),
        (RIGHT / 4, "0.25 times"),
        (RIGHT + 3, "off by 3"),
        (RIGHT.T, "looks transposed"),
        (RIGHT[::-1], "wrong places"),
        (RIGHT * np.nan, "NaN"),
        (0 * RIGHT, "all zeros"),
        (np.minimum(RIGHT, 31), r"31 at \[1, 2\].* 32"),
        (RIGHT[0], r"shape \(2, 3\), but has shape \(3,\)"),
    ],
)
def test_an_unforeseen_mistake_is_described(given, hint):
    with pytest.raises(Mistake, match=hint):
        expect(given, RIGHT)


def test_as_op_uses_the_given_gradient_and_keeps_the_dtype():
    scaled = course.as_op(
        lambda x, factors: x * factors.astype("float64"), lambda upstream, x, factors: 7 * upstream
    )
    x, factors = np.ones(3, "float32"), np.arange(3)
    assert scaled(x, factors).dtype == "float32"
    assert_close(scaled(x, factors), factors)
    assert_close(deepkit.grad(lambda x: ops.sum(scaled(x, factors)))(x), 7 * x)


def test_as_op_refuses_a_derivative_that_it_was_not_given():
    with pytest.raises(TypeError, match="`sin` has no gradient"):
        deepkit.grad(course.as_op(np.sin))(1.0)
    sine = course.as_op(np.sin, lambda upstream, x: upstream * np.cos(x))
    with pytest.raises(TypeError, match="no second derivative"):
        deepkit.grad(deepkit.grad(sine))(1.0)


def test_show_source_names_the_topics():
    with pytest.raises(ValueError, match="reverse mode"):
        course.show_source("lstm")
