"""Build it yourself: reverse mode, Dense, softmax cross-entropy and Adam, against deepkit's."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

import deepkit
from deepkit import ops
from deepkit.course.exercises.answers import Answer, Random, exercise, sizes
from deepkit.course.exercises.hints import close, expect, numbers, parts, require


def gradients(function: Any, upstream: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
    """Return what deepkit carries back from `upstream` to each input of a function."""
    result, pull_back = deepkit.vjp(function, *inputs)
    return [np.asarray(each, float) for each in pull_back(upstream.astype(result.dtype))]


@exercise("Both shares agree with deepkit's.", by_hand=True)
def multiply_rule(answer: Answer, rng: Random) -> None:
    upstream, a, b = rng.normal(size=(3, *sizes(rng, 2)))
    right = gradients(ops.multiply, upstream, a, b)
    found = parts(answer(upstream, a, b), "d_a", "d_b")
    for place, (name, other) in enumerate([("`d_a`", b), ("`d_b`", a)]):
        mistakes = {
            "Those are the slopes alone. The chain rule multiplies them by `upstream`.": other,
            "Each factor's slope is the other factor, not itself.": right[1 - place],
            "That is the rule of a sum. A product's slope depends on the other factor.": upstream,
        }
        expect(found[place], right[place], name, mistakes)


@exercise("It agrees with deepkit for new axes, for stretched axes, and for both.", by_hand=True)
def unbroadcast(answer: Answer, rng: Random) -> None:
    a, b, c = sizes(rng, 3)
    upstream = rng.normal(size=(a, b, c))
    for shape in (a, b, c), (b, c), (c,), (a, 1, c), (b, 1), (1, 1, c), ():
        (right,) = gradients(lambda x: x + 0 * upstream, upstream, np.zeros(shape))
        what = f"From {upstream.shape} back to {shape}, the result"
        hint = "You take the mean over the copies. Each copy has its effect, so they add up."
        mistakes = {hint: right * right.size / upstream.size}
        if 1 in shape:
            mistakes |= {
                "An axis of size 1 must stay in the result. Use `keepdims=True`.": right.squeeze(),
                "You undo the new axes in front, but not axes that were stretched from size 1.": (
                    upstream.sum(tuple(range(3 - len(shape))))
                ),
            }
        else:
            mistakes["Axes that were added in front must go."] = right.reshape(
                (1,) * (3 - len(shape)) + shape
            )
        expect(answer(upstream, shape), right, what, mistakes)


@exercise("It agrees with deepkit on chains, forks, dead ends and long tapes.", by_hand=True)
def sweep(answer: Answer, rng: Random) -> None:
    x, w = rng.normal(size=(2, *sizes(rng, 1)))
    ones = np.ones_like(x)

    def swept(tape: list[Any], hint: str) -> Any:
        found = answer(tape, "loss", errors={KeyError: hint, RecursionError: "Use a loop."})
        require(isinstance(found, dict), "Return the dictionary of gradients.")
        require({"x", "w"} <= found.keys(), _NOT_REACHED)
        return found

    def total(name: str) -> Any:
        return "loss", (name,), lambda upstream: (upstream * ones,)

    product = "p", ("x", "w"), lambda upstream: (upstream * w, upstream * x)
    sine = "s", ("p",), lambda upstream: (upstream * np.cos(x * w),)
    chain = swept([product, sine, total("s")], _NOT_REACHED)
    d_x, d_w = gradients(lambda x, w: ops.sin(x * w), ones, x, w)
    expect(chain["x"], d_x, "For `sum(sin(x * w))`, the gradient of x")
    expect(chain["w"], d_w, "For `sum(sin(x * w))`, the gradient of w")

    # A sum hands the very same array to both operands.
    fork = "f", ("s", "x"), lambda upstream: (upstream, upstream)
    hint = "`x` is used twice, and one of its shares replaces the other. Add them up."
    found = swept([product, sine, fork, total("f")], _NOT_REACHED)
    expect(found["x"], d_x + 1, "For `sum(sin(x * w) + x)`, the gradient of x", {hint: d_x})
    both = "b", ("x", "w"), lambda upstream: (upstream, upstream)
    double = "d", ("x",), lambda upstream: (2 * upstream,)
    join = "j", ("d", "b"), lambda upstream: (upstream.copy(), upstream.copy())
    hint = "`+=` writes into an array that two gradients share. Write `a = a + b`."
    found = swept([double, both, join, total("j")], _NOT_REACHED)
    expect(found["w"], ones, "For `sum(2 * x + (x + w))`, the gradient of w", {hint: 3 * ones})

    hint = "A result that the loss doesn't depend on has no gradient. Skip its record."
    found = swept([product, double, sine, total("s")], hint)
    expect(found["x"], d_x, "With an unused result on the tape, the gradient of x")
    names = ["p", *(f"copy {n}" for n in range(2000))]
    copies = [(b, (a,), lambda upstream: (upstream,)) for a, b in itertools.pairwise(names)]
    expect(swept([product, *copies, total(names[-1])], "")["x"], w, "After 2,000 ops, the gradient")


_NOT_REACHED = "The gradient doesn't get from the loss to the inputs. Read the tape backwards."


@exercise("It agrees with `layers.Dense`.", by_hand=True)
def dense_forward(answer: Answer, rng: Random) -> None:
    batch, inputs, units = sizes(rng, 3)
    x, kernel, bias = map(rng.standard_normal, [(batch, inputs), (inputs, units), (units,)])
    layer = deepkit.layers.Dense(units)
    layer.build(x.shape)
    layer.set_weights([kernel, bias])
    right = np.asarray(layer(x))
    mistakes = {"You leave out the bias.": right - bias, "You subtract the bias.": right - 2 * bias}
    hint = "The shapes don't fit. `*` multiplies element by element, and `@` multiplies matrices."
    expect(answer(x, kernel, bias, errors={ValueError: hint}), right, "The output", mistakes)


@exercise("All three gradients agree with deepkit's.", by_hand=True)
def dense_backward(answer: Answer, rng: Random) -> None:
    batch, inputs, units = sizes(rng, 3)
    shapes = (batch, units), (batch, inputs), (inputs, units), (units,)
    upstream, *given = map(rng.standard_normal, shapes)
    rights = gradients(lambda x, kernel, bias: x @ kernel + bias, upstream, *given)
    hint = "The shapes don't fit. Only one order of the two factors, with one transposed, does."
    names = "d_x", "d_kernel", "d_bias"
    found = parts(answer(upstream, *given, errors={ValueError: hint}), *names)
    for name, part, right in zip(names, found, rights, strict=True):
        mistakes = {
            f"`{name}` is right but for a division by the batch's size. The loss has taken the "
            "mean already, and `upstream` carries it.": right / batch,
        }
        if name == "d_bias":
            mistakes |= {
                "All samples share the bias, so add their gradients up.": upstream,
                "For `d_bias`, you add up over the units. Add up over the batch.": upstream.sum(1),
                "Each unit has a bias of its own, so give `sum` an `axis`.": upstream.sum(),
            }
        expect(part, right, f"`{name}`", mistakes)


@exercise("The weights are random, centred, and as spread out as deepkit's.", by_hand=True)
def initial_kernel(answer: Answer, rng: Random) -> None:
    inputs, units = int(rng.integers(400, 500)), int(rng.integers(150, 200))
    kernel = numbers(answer(inputs, units), "The kernel", (inputs, units))
    right = np.asarray(deepkit.initializers.GlorotUniform(seed=0)((inputs, units))).std()
    require(
        np.ptp(kernel, axis=1).all() and np.ptp(kernel, axis=0).all(),
        "Units that start alike get the same gradient, and stay alike. Draw each weight at random.",
    )
    require(abs(kernel.mean()) < kernel.std() / 20, "The weights should be centred on 0.")
    spreads = {
        "Your standard deviation is what the variance should be. Take the root.": right**2,
        "The weights have variance 1, so each layer would magnify its input. Scale them.": 1,
        "A uniform draw between -a and a has the variance a² / 3, not a².": right / 3**0.5,
        "The variance should depend on `units` as well as on `inputs`.": (2 / inputs) ** 0.5,
    }
    for hint, spread in spreads.items():
        require(abs(kernel.std() / spread - 1) > 0.03, hint)
    require(
        abs(kernel.std() / right - 1) < 0.03,
        f"For {inputs} inputs and {units} units the variance should be {right**2:.2g}, but yours "
        f"is {kernel.var():.2g}.",
    )


@exercise("It agrees with `ops.softmax`, even for huge scores.", by_hand=True)
def softmax(answer: Answer, rng: Random) -> None:
    logits = rng.normal(size=sizes(rng, 2))
    right = np.asarray(ops.softmax(logits))
    shifted = logits - logits.max(axis=1, keepdims=True)
    mistakes = {
        "Your columns add up to 1, but each row should: a row is a sample.": ops.softmax(logits, 0),
        "Your whole table adds up to 1, but each row should.": ops.softmax(logits, (0, 1)),
        "You divide by each column's sum, but it should be each row's.": ops.softmax(shifted, 0),
        "You divide by the whole table's sum, not by each row's.": ops.softmax(shifted, (0, 1)),
        "You leave out the exponential.": logits / logits.sum(axis=1, keepdims=True),
    }
    hint = "A row's sum or maximum only lines up with its row if you give it `keepdims=True`."
    expect(answer(logits, errors={ValueError: hint}), right, mistakes=mistakes)
    require(
        close(answer(logits + 1000), right),
        "It is right for small scores, but `np.exp(1000)` overflows. Adding a number to all of a "
        "row's scores changes nothing, so first subtract the row's largest.",
    )
    require(
        close(answer(logits + 1000 * np.arange(len(logits))[:, None]), right),
        "You subtract the whole table's maximum, so a low row gives 0 / 0. Use each row's own.",
    )


def _mean_loss(logits: Any, labels: np.ndarray) -> Any:
    return ops.mean(ops.sparse_categorical_crossentropy(labels, logits, from_logits=True))


@exercise("It agrees with deepkit's loss, even when the model is sure and wrong.", by_hand=True)
def cross_entropy(answer: Answer, rng: Random) -> None:
    logits = rng.normal(size=sizes(rng, 2))
    labels = rng.integers(logits.shape[1], size=len(logits))
    right, logs = float(_mean_loss(logits, labels)), np.asarray(ops.log_softmax(logits))
    mistakes = {
        "Your loss is right but for the batch's mean: you add the samples up.": right * len(logits),
        "Those are the losses of the single samples. Return their mean.": -logs[
            np.arange(len(logs)), labels
        ],
        "`[:, labels]` takes every label's column for every row. Pair each row with its own label, "
        "as in `[np.arange(len(labels)), labels]`.": -logs[:, labels].mean(),
        "You average over the classes too. Only the right class counts.": right / logits.shape[1],
        "Use the natural logarithm, `np.log`.": right / np.log(2),
    }
    expect(answer(logits, labels), right, "The loss", mistakes)
    require(
        close(answer(5000 * logits, labels), _mean_loss(5000 * logits, labels)),
        "It is right for small scores, but a probability that rounds to 0 has no logarithm. Get "
        "the logarithm from the shifted scores, without computing the probability.",
    )


@exercise("It agrees with the gradient of deepkit's loss.", by_hand=True)
def cross_entropy_gradient(answer: Answer, rng: Random) -> None:
    batch, classes = sizes(rng, 2)
    logits, labels = rng.normal(size=(batch, classes)), rng.permutation(batch) % classes
    (right,) = gradients(lambda logits: _mean_loss(logits, labels), np.ones(()), logits)
    chances = np.asarray(ops.softmax(logits), float)
    mistakes = {
        "Your gradient is right but for the batch's mean: divide by the number of samples.": (
            right * batch
        ),
        "You divide by the number of classes, and not of samples.": right * batch / classes,
        "You divide by the number of all scores, and not of samples.": right / classes,
        "The labels play no part. The right class's score must be pushed up.": chances / batch,
        "`[:, labels]` changes each label's column in all rows. Pair each row with its label.": (
            (chances - np.isin(np.arange(classes), labels)) / batch
        ),
    }
    expect(answer(chances, labels), right, "The gradient", mistakes)


def _changes(optimizer: Any, history: np.ndarray) -> list[np.ndarray]:
    """Return what deepkit's optimizer subtracts from a weight, for each gradient in turn."""
    weight, found = deepkit.Variable(np.zeros(history.shape[1], "float32")), []
    for gradient in history.astype("float32"):
        weight.assign(0 * gradient)
        optimizer.apply_gradients([(gradient, weight)])
        found.append(-np.asarray(weight, float))
    return found


@exercise("It follows `optimizers.SGD` with momentum, step for step.", by_hand=True)
def momentum_step(answer: Answer, rng: Random) -> None:
    history, rate, beta = rng.normal(size=(4, 5)), rng.uniform(0.05, 0.2), rng.uniform(0.6, 0.9)
    velocity = np.zeros(5)
    rights = _changes(deepkit.optimizers.SGD(rate, momentum=beta), history)
    for gradient, right in zip(history, rights, strict=True):
        change, kept = parts(answer(gradient, velocity, rate, beta), "change", "velocity")
        mistakes = {
            "Your change follows the present gradient alone, with no memory.": rate * gradient,
            "Your change uses the velocity from before this gradient.": rate * velocity,
            "Your velocity never fades. Multiply the old one by `beta`.": rate
            * (velocity + gradient),
            "Your velocity is a running mean. Here the gradient is added whole.": rate
            * (beta * velocity + (1 - beta) * gradient),
        }
        expect(change, right, "`change`", mistakes)
        hint = "You return the old velocity. Return the new one, for the next step."
        expect(kept, right / rate, "`velocity`", {hint: velocity})
        velocity = right / rate


@exercise("It follows `optimizers.Adam`, step for step.", by_hand=True)
def adam_step(answer: Answer, rng: Random) -> None:
    history, rate = rng.uniform(0.5, 2, (4, 5)) * [1, -1, 1, -1, 1], rng.uniform(0.05, 0.2)
    mean, square, names = np.zeros(5), np.zeros(5), ("change", "mean", "square")
    rights = _changes(deepkit.optimizers.Adam(rate), history)
    for step, (gradient, right) in enumerate(zip(history, rights, strict=True), 1):
        hint = "`step` counts from 1."
        found = answer(gradient, mean, square, step, rate, errors={ZeroDivisionError: hint})
        change, new_mean, new_square = parts(found, *names)
        first, second = 1 - 0.9**step, 1 - 0.999**step
        mean, square = mean + 0.1 * (gradient - mean), square + 0.001 * (gradient**2 - square)
        hint = "You return the corrected `{}`. Correct it only for this step's change."
        swapped = "Your mean forgets too fast: 0.9 belongs to the old value, and 0.1 to the new."
        expect(new_mean, mean, "`mean`", {hint.format("mean"): mean / first, swapped: 9 * mean})
        mistakes = {
            hint.format("square"): square / second,
            "`square` should follow the gradient's square.": square / gradient,
        }
        expect(new_square, square, "`square`", mistakes)
        mistakes = {
            "Both means start at 0, and you don't correct for that.": right * first / second**0.5,
            "You correct `mean` for starting at 0, but not `square`.": right / second**0.5,
            "You correct `square` for starting at 0, but not `mean`.": right * first,
            "You divide by the mean square. Divide by its root.": right * (second / square) ** 0.5,
            "Your correction fits the first step only. Raise the betas to the power `step`.": (
                right * (first / 0.1) / (second / 0.001) ** 0.5
            ),
        }
        expect(change, right, f"In step {step}, `change`", mistakes)
    zeros = np.zeros(5)
    require(
        close(parts(answer(zeros, zeros, zeros, 1, rate), *names)[0], zeros),
        "A gradient of 0 makes your change 0 / 0. Add a tiny epsilon to the divisor.",
    )
