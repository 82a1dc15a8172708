"""Build it yourself: convolution, pooling, dropout, batch norm and attention, against deepkit's."""

from __future__ import annotations

from typing import Any

import numpy as np

import deepkit
from deepkit import ops
from deepkit.course.exercises.answers import Answer, Random, exercise, sizes
from deepkit.course.exercises.built_basics import gradients
from deepkit.course.exercises.hints import close, expect, numbers, parts, require

_WINDOW: dict[type, str] = {
    ValueError: "The shapes don't fit. Neither the images nor the kernel need be square."
}


def _convolution(rng: Random) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an upstream gradient, images and a kernel."""
    (batch, channels, filters), (rows, columns) = sizes(rng, 3), rng.permutation([2, 3])
    x = rng.normal(size=(batch, 9, 12, channels))
    upstream = rng.normal(size=(batch, 10 - rows, 13 - columns, filters))
    return upstream, x, rng.normal(size=(rows, columns, channels, filters))


def _last_tap(kernel: np.ndarray) -> np.ndarray:
    kept = np.zeros_like(kernel)
    kept[-1, -1] = kernel[-1, -1]
    return kept


@exercise("It agrees with `ops.conv`, for oblong images and kernels too.", by_hand=True)
def conv_forward(answer: Answer, rng: Random) -> None:
    _, x, kernel = _convolution(rng)
    right = np.asarray(ops.conv(x, kernel))
    mistakes = {
        "You flip the kernel, as in a mathematician's convolution. Here it isn't flipped.": (
            ops.conv(x, kernel[::-1, ::-1])
        ),
        "Only the kernel's last tap counts: each tap replaces the sum so far. Add them up.": (
            ops.conv(x, _last_tap(kernel))
        ),
        "Your output lacks its last row and column. A kernel of k fits in n - k + 1 places.": (
            right[:, :-1, :-1]
        ),
    }
    expect(answer(x, kernel, errors=_WINDOW), right, "The output", mistakes)


@exercise("It agrees with deepkit's gradient.", by_hand=True)
def conv_kernel_gradient(answer: Answer, rng: Random) -> None:
    upstream, x, kernel = _convolution(rng)
    _, right = gradients(ops.conv, upstream, x, kernel)
    mistakes = {
        "You take the mean over the batch. All images share the kernel, so add up.": right / len(x),
        "You take the mean over all places. Each use of a weight counts, so add up.": (
            right / upstream[..., 0].size
        ),
        "Your gradient is flipped: the kernel's last tap has the first one's.": right[::-1, ::-1],
        "All taps get the first one's gradient. Shift the window by the tap's row and column.": (
            np.broadcast_to(right[0, 0], right.shape)
        ),
        "Only the last image counts. Add up over the batch.": gradients(
            ops.conv, upstream[-1:], x[-1:], kernel
        )[1],
    }
    expect(answer(upstream, x, kernel, errors=_WINDOW), right, "The gradient", mistakes)


@exercise("It agrees with deepkit's gradient, at the borders too.", by_hand=True)
def conv_input_gradient(answer: Answer, rng: Random) -> None:
    upstream, x, kernel = _convolution(rng)
    right, _ = gradients(ops.conv, upstream, x, kernel)
    by_tap, (_, height, width, _) = np.zeros_like(x), upstream.shape
    for row, column in np.ndindex(*kernel.shape[:2]):
        by_tap[:, row : row + height, column : column + width] = upstream @ kernel[row, column].T
    mistakes = {
        "A pixel lies in several windows, and one share replaces the others. Add them up.": by_tap,
        "Your kernel is flipped. Each tap's share goes back to the pixels that it read.": (
            gradients(ops.conv, upstream, x, kernel[::-1, ::-1])[0]
        ),
    }
    expect(answer(upstream, x, kernel, errors=_WINDOW), right, "The gradient", mistakes)


def _images_to_pool(rng: Random) -> np.ndarray:
    batch, rows, columns, channels = sizes(rng, 4)
    return rng.normal(size=(batch, 2 * rows, 2 * columns, channels))


def _spread(x: Any) -> np.ndarray:
    return np.asarray(x).repeat(2, axis=1).repeat(2, axis=2)


@exercise("It agrees with `ops.max_pool`.", by_hand=True)
def pool_forward(answer: Answer, rng: Random) -> None:
    x = _images_to_pool(rng)
    right, (batch, height, width, channels) = np.asarray(ops.max_pool(x, 2)), x.shape
    mistakes = {
        "You take each window's mean, and not its maximum.": ops.average_pool(x, 2),
        "You take each window's first pixel, whether or not it is the largest.": x[:, ::2, ::2],
        "Your maximum is never below 0. Does the search start from 0?": np.maximum(right, 0),
        "Your windows overlap. Move on by 2 pixels each time.": ops.max_pool(x, 2, 1),
        "Your windows join pixels from far apart. Split an axis into `(size // 2, 2)`, in that "
        "order.": x.reshape(batch, 2, height // 2, 2, width // 2, channels).max(axis=(1, 3)),
    }
    expect(answer(x), right, "The output", mistakes)


@exercise("It agrees with deepkit's gradient, and a tie doesn't multiply it.", by_hand=True)
def pool_backward(answer: Answer, rng: Random) -> None:
    x = _images_to_pool(rng)
    upstream = rng.normal(size=x[:, ::2, ::2].shape)
    (right,) = gradients(lambda x: ops.max_pool(x, 2), upstream, x)
    mistakes = {
        "All four pixels get the gradient, but only the largest had any effect.": _spread(upstream),
        "That is average pooling's gradient. Only the largest pixel counts.": _spread(upstream) / 4,
        "You mark the right pixels, but must also multiply by `upstream`.": right != 0,
    }
    expect(answer(upstream, x), right, "The gradient", mistakes)
    x = np.round(x)
    found = numbers(answer(upstream, x), "The gradient", x.shape)
    require(
        close(4 * ops.average_pool(found, 2), upstream),
        "It is right until pixels tie, as they do on a blank background. Then each gets the whole "
        "gradient. Give it to one of them, or share it out.",
    )
    losers = x < _spread(ops.max_pool(x, 2))
    require(not found[losers].any(), "When pixels tie, a smaller pixel gets a gradient.")


def _dropout(answer: Answer, rng: Random, is_backward: bool) -> None:
    """Draw lots that give the mask of deepkit's layer. Its gradient is masked in the same way."""
    x, rate = rng.normal(size=(12, 25)), rng.uniform(0.15, 0.4)
    right = np.asarray(deepkit.layers.Dropout(rate, seed=0)(x, training=True), float)
    kept = right != 0
    lots = np.where(kept, rng.uniform(rate, 1, x.shape), rng.uniform(0, rate, x.shape))
    unscaled = (
        "The forward pass magnified the survivors, so their gradient is magnified as much."
        if is_backward
        else "You drop the right elements, but the mean shrinks. Magnify the survivors."
    )
    mistakes = {
        unscaled: x * kept,
        "You divide by `rate`. The share that survives is `1 - rate`.": x * kept / rate,
        "You shrink the survivors. They must grow, to make up for the rest.": x * kept * (1 - rate),
        "You keep just what you should drop: a lot below `rate` loses.": x * ~kept / (1 - rate),
        "You drop the high lots, but it is a lot below `rate` that loses.": (
            x * (lots < 1 - rate) / (1 - rate)
        ),
        "Nothing is dropped. What had no effect gets no gradient either.": x / (1 - rate),
    }
    found = answer(x, lots, rate)
    require(close(answer(x, lots, rate), found), "Don't draw random numbers here: use `lots`.")
    expect(found, right, mistakes=mistakes)


@exercise("Given the same luck, it agrees with `layers.Dropout`.", by_hand=True)
def dropout_forward(answer: Answer, rng: Random) -> None:
    _dropout(answer, rng, is_backward=False)


@exercise("The gradient takes the same way back as the values took forward.", by_hand=True)
def dropout_backward(answer: Answer, rng: Random) -> None:
    _dropout(answer, rng, is_backward=True)


def _normalized(x: Any, epsilon: float) -> Any:
    return deepkit.layers.BatchNormalization(epsilon=epsilon)(x, training=True)


@exercise("It agrees with `layers.BatchNormalization` in training.", by_hand=True)
def normalize_forward(answer: Answer, rng: Random) -> None:
    x, epsilon = rng.normal(2, 3, sizes(rng, 2)), rng.uniform(0.2, 0.5)
    centred, variance = x - x.mean(axis=0), x.var(axis=0)
    mistakes = {
        "You normalize each sample, which is layer normalization. Here it is each column.": (
            np.asarray(_normalized(x.T, epsilon)).T
        ),
        "All columns share one mean and variance. Each needs its own.": np.reshape(
            _normalized(x.reshape(-1, 1), epsilon), x.shape
        ),
        "You divide by the variance. Divide by its root.": centred / (variance + epsilon),
        "You leave out `epsilon`, so a constant column would give 0 / 0.": centred / variance**0.5,
        "`epsilon` belongs under the root.": centred / (variance**0.5 + epsilon),
        "Your variance divides by n - 1. Batch norm's divides by n.": centred
        / np.sqrt(x.var(axis=0, ddof=1) + epsilon),
    }
    hint = "The statistics are those of each column: `axis=0`."
    found = answer(x, epsilon, errors={ValueError: hint})
    expect(found, _normalized(x, epsilon), "The output", mistakes)


@exercise("It agrees with deepkit's gradient, through the mean and the variance too.", by_hand=True)
def normalize_backward(answer: Answer, rng: Random) -> None:
    upstream, x = rng.normal(1, 2, (2, *sizes(rng, 2)))
    epsilon = rng.uniform(0.2, 0.5)
    (right,) = gradients(lambda x: _normalized(x, epsilon), upstream, x)
    deviation = np.sqrt(x.var(axis=0) + epsilon)
    direct, centred = upstream / deviation, (upstream - upstream.mean(axis=0)) / deviation
    mistakes = {
        "You treat the mean and the variance as constants, but both depend on `x`.": direct,
        "The way through the mean is there, but the one through the variance is missing.": centred,
        "The way through the variance is there, but the one through the mean is missing.": (
            right + direct - centred
        ),
        "All three ways are there, but you don't divide by the deviation.": right * deviation,
        "The two corrections are means over the batch, and you take sums.": direct
        + len(x) * (right - direct),
    }
    expect(answer(upstream, x, epsilon), right, "The gradient", mistakes)


@exercise("It follows the layer's `moving_mean`, batch after batch.", by_hand=True)
def running_average(answer: Answer, rng: Random) -> None:
    momentum, shape = rng.uniform(0.7, 0.95), sizes(rng, 2)
    layer, average = deepkit.layers.BatchNormalization(momentum=momentum), np.zeros(shape[1])
    for x in rng.normal(2, 1, (3, *shape)):
        layer(x, training=True)
        latest, right = x.mean(axis=0), np.asarray(layer.moving_mean, float)
        mistakes = {
            "`momentum` is the share of the old average that stays, not of the new value.": (
                average + latest - right
            ),
            "The two shares must add up to 1, or the average grows.": momentum * average + latest,
            "The old average must fade.": average + (1 - momentum) * latest,
        }
        expect(answer(average, latest, momentum), right, "The new average", mistakes)
        average = right


def _attend(queries: Any, keys: Any, values: Any, **options: Any) -> Any:
    q, k, v = (ops.expand_dims(each, 2) for each in (queries, keys, values))  # one head
    return ops.dot_product_attention(q, k, v, **options)[:, :, 0]


def _weights(queries: np.ndarray, keys: np.ndarray, **options: Any) -> np.ndarray:
    """Attention to the unit vectors gives the weights themselves."""
    units = np.tile(np.eye(keys.shape[1]), (len(keys), 1, 1))
    return np.asarray(_attend(queries, keys, units, **options), float)


@exercise("They are the weights of `ops.dot_product_attention`.", by_hand=True)
def attention_weights(answer: Answer, rng: Random) -> None:
    batch, asking, offering, depth = sizes(rng, 4)
    queries, keys = (rng.normal(size=(batch, count, depth)) for count in (asking, offering))
    scores = queries @ keys.swapaxes(1, 2) / depth**0.5
    mistakes = {
        "You don't scale the scores, so long vectors would make softmax pick just one key.": (
            _weights(queries, keys, scale=1.0)
        ),
        "You divide by the depth. Divide by its root.": _weights(queries, keys, scale=1 / depth),
        "You scale by the number of keys. Use their depth, the last axis.": _weights(
            queries, keys, scale=offering**-0.5
        ),
        "Your weights add up to 1 over the queries. They should over the keys.": ops.softmax(
            scores, 1
        ),
        "Those are the scores. Softmax turns them into weights.": scores,
    }
    hint = "`.T` reverses all three axes, the batch's too. Use `.swapaxes(1, 2)`."
    found = answer(queries, keys, errors={ValueError: hint})
    expect(found, _weights(queries, keys), "The table of weights", mistakes)


@exercise("After softmax, it agrees with deepkit's causal attention.", by_hand=True)
def hide_future(answer: Answer, rng: Random) -> None:
    batch, length = sizes(rng, 2)
    scores = rng.normal(0, 2, (batch, length, length))
    units, seen = np.tile(np.eye(length), (batch, 1, 1)), np.tri(length, dtype=bool)
    hidden = numbers(answer(scores), "The table of scores", scores.shape)
    require(
        not close(hidden, scores * seen),
        "A score of 0 still gets a weight, since exp(0) is 1. Hidden scores must be far below all.",
    )
    require(
        not np.isnan(hidden).any(),
        "Your scores hold NaN, as `0 * np.inf` does. Choose with `np.where`; don't multiply.",
    )
    require(
        close(hidden.diagonal(0, 1, 2), scores.diagonal(0, 1, 2)),
        "You also hide each place from itself, which leaves the first with nothing to read.",
    )
    mistakes = {
        "You hide the past, and show the future. A row is a query, and a column a key.": (
            _weights(scores, units, scale=1.0, mask=seen.T)
        ),
        "Nothing is hidden.": ops.softmax(scores),
    }
    right = _weights(scores, units, scale=1.0, is_causal=True)
    expect(ops.softmax(hidden), right, "After softmax, the table", mistakes)


@exercise("All three gradients agree with deepkit's.", by_hand=True)
def attention_backward(answer: Answer, rng: Random) -> None:
    batch, asking, offering, depth, width = sizes(rng, 5)
    shapes = (asking, width), (asking, depth), (offering, depth), (offering, width)
    upstream, queries, keys, values = (rng.normal(size=(batch, *shape)) for shape in shapes)
    weights, names = _weights(queries, keys), ("d_queries", "d_keys", "d_values")
    hint = "The shapes don't fit. Each gradient has the shape of what it belongs to."
    found = answer(upstream, queries, keys, values, weights, errors={ValueError: hint})
    d_queries, d_keys, d_values = parts(found, *names)
    rights = gradients(_attend, upstream, queries, keys, values)
    expect(d_values, rights[2], "`d_values`")
    d_weights, unscaled = upstream @ values.swapaxes(1, 2), "The way back needs the scale too."
    mistakes = {
        unscaled: rights[0] * depth**0.5,
        "You skip the softmax on the way back.": d_weights @ keys / depth**0.5,
        "A higher score also lowers its row's other weights. That part is missing.": (
            (weights * d_weights) @ keys / depth**0.5
        ),
        "You treat each weight as a sigmoid, but a row's weights depend on each other.": (
            (weights * (1 - weights) * d_weights) @ keys / depth**0.5
        ),
    }
    expect(d_queries, rights[0], "`d_queries`", mistakes)
    expect(d_keys, rights[1], "`d_keys`", {unscaled: rights[1] * depth**0.5})
