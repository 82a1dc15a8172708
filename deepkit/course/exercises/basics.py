"""The exercises of lessons 1 to 4: losses, gradients, classifiers and held-out data."""

from __future__ import annotations

import itertools
import math

import numpy as np

import deepkit
from deepkit import ops
from deepkit.course.exercises import networks
from deepkit.course.exercises.answers import Answer, Random, exercise, sizes
from deepkit.course.exercises.hints import close, expect, numbers, parts, require


@exercise("It is the mean distance, whichever side of its target a prediction lies on.")
def mean_absolute_error(answer: Answer, rng: Random) -> None:
    predictions, targets = rng.normal(size=(2, rng.integers(8, 20)))
    targets += np.mean(predictions - targets) + 0.3  # the mean error's sign tells mistakes apart
    errors = predictions - targets
    mistakes = {
        "You add the errors up, so more points would mean a larger loss. Take their mean.": np.sum(
            abs(errors)
        ),
        "Errors above and below the target cancel out. Drop each one's sign first.": errors.mean(),
        "You drop the sign after the mean, when errors have already cancelled out.": abs(
            errors.mean()
        ),
        "That is the mean squared error. This loss doesn't square.": np.mean(errors**2),
        "Those are the errors of the single points. A loss is one number: their mean.": abs(errors),
    }
    right = deepkit.losses.mean_absolute_error(targets, predictions)
    expect(answer(predictions, targets), right, "The loss", mistakes)


@exercise("Both derivatives agree with those that deepkit finds automatically.")
def line_gradient(answer: Answer, rng: Random) -> None:
    (slope, offset), (x, y) = rng.normal(size=2).tolist(), rng.normal(size=(2, rng.integers(8, 20)))
    right = np.array(deepkit.grad(lambda w: ops.mean((w[0] * x + w[1] - y) ** 2))([slope, offset]))
    found = parts(answer(slope, offset, x, y), "d_slope", "d_offset")
    found = [numbers(each, "Each derivative, a mean over the points,", ()) for each in found]
    mistakes = {
        "Your gradient is right but for the mean: you add up over the points.": right * len(x),
        "Your gradient is half of what it should be. The derivative of e² is 2e.": right / 2,
        "Your gradient points downhill. The error is the prediction minus the target.": -right,
        "The two derivatives have changed places. The slope's comes first.": right[::-1],
        "The slope is multiplied by `x`, so the chain rule puts a factor `x` in its derivative.": (
            right[[1, 1]]
        ),
    }
    expect(found, right, "The gradient", mistakes)


@exercise("On a bowl, each step shrinks the distance to the bottom by just the right factor.")
def descend(answer: Answer, rng: Random) -> None:
    start, bottom = rng.normal(size=(2, 4))
    curvature, rate, steps = rng.uniform(0.5, 2, 4), rng.uniform(0.05, 0.2), int(rng.integers(3, 7))

    def after(steps: int, rate: float) -> np.ndarray:
        return bottom + (start - bottom) * (1 - rate * curvature) ** steps

    mistakes = {
        "You are going uphill. The gradient points to a larger loss, so subtract it.": after(
            steps, -rate
        ),
        "Your steps ignore `rate`. Multiply the gradient by it.": after(steps, 1),
        "Only one step counts. Is `return` inside the loop, or does each step begin at `start`?": (
            after(1, rate)
        ),
        "You take one step too few.": after(steps - 1, rate),
        "You take one step too many.": after(steps + 1, rate),
        "You use the gradient at `start` for every step. Ask for it anew at each place.": after(
            1, rate * steps
        ),
    }
    found = answer(lambda weights: curvature * (weights - bottom), start, rate, steps)
    expect(found, after(steps, rate), "The final position", mistakes)


@exercise("It agrees with deepkit's metric.")
def accuracy(answer: Answer, rng: Random) -> None:
    classes, count = sizes(rng, 1)[0], 2 * int(rng.integers(20, 40)) + 1
    probabilities = rng.dirichlet(np.ones(classes), count)
    labels = np.where(rng.random(count) < 0.6, probabilities.argmax(axis=1), 0)
    hits = np.asarray(deepkit.metrics.sparse_categorical_accuracy(labels, probabilities))
    given = probabilities[np.arange(count), labels]
    mistakes = {
        "You count the right guesses. Divide by the number of samples.": hits.sum(),
        "That is a percentage. Return a share between 0 and 1.": 100 * hits.mean(),
        "That is the share of wrong guesses.": 1 - hits.mean(),
        "That is the right class's mean probability. Count the rows where it is the largest.": (
            given.mean()
        ),
        "The likeliest of several classes can have less than 0.5. Use `argmax`.": np.mean(
            given > 0.5
        ),
        "You compare the labels with one place in the whole table. Give `argmax` an `axis`.": (
            np.mean(probabilities.argmax() == labels)
        ),
    }
    errors: dict[type, str] = {ValueError: "You need one guess for each row. Is the `axis` right?"}
    expect(answer(probabilities, labels, errors=errors), hits.mean(), "The accuracy", mistakes)


@exercise("It agrees with `count_params` for stacks of Dense layers.")
def count_weights(answer: Answer, rng: Random) -> None:
    widths = sizes(rng, int(rng.integers(3, 6)))
    dense = map(deepkit.layers.Dense, widths[1:])
    right = deepkit.Sequential([deepkit.Input((widths[0],)), *dense]).count_params()
    kernels = sum(a * b for a, b in itertools.pairwise(widths))
    mistakes = {
        "You count the kernels, but each unit also has a bias.": kernels,
        "A layer has one bias for each of its units, not one in all.": kernels + len(widths) - 1,
        "The biases belong to a layer's outputs, not to its inputs.": kernels + sum(widths[:-1]),
        "The inputs aren't units, and have no biases.": kernels + sum(widths),
    }
    expect(answer(widths), right, f"The count for {widths}", mistakes)


@exercise("It gives a probability for each class, and its boundaries can bend.")
def make_classifier(answer: Answer, rng: Random) -> None:
    features, classes = sizes(rng, 2)
    x = networks.line_of_inputs(rng, features)
    model = networks.as_model(answer(features, classes), x)
    # A few ReLUs may well have no corner on the line, so several sets of weights get a chance.
    tries = (
        networks.probabilities_of(networks.scrambled(model, rng), x, classes) for _ in range(20)
    )
    require(
        any(networks.bends(np.log(y[:, 1:] / y[:, :1])) for y in tries),
        "Your model's boundaries are straight, like those of a single layer. It needs a hidden "
        "layer with an activation.",
    )


@exercise("It agrees with the shapes that Conv2D gives.")
def output_size(answer: Answer, rng: Random) -> None:
    kernel = int(rng.integers(3, 6))
    for stride, padding in (1, 0), (1, 2), (2, 0), (3, 1):
        size = 6 * int(rng.integers(3, 9)) + kernel + 1 - 2 * padding
        image = np.zeros((1, size + 2 * padding, 1), "float32")
        right = ops.conv(image, np.zeros((kernel, 1, 1), "float32"), stride).shape[1]
        room = size + 2 * padding - kernel
        mistakes = {
            "You count the kernel's moves. It also has a first position, before any move.": right
            - 1,
            "You leave out the padding.": (size - kernel) // stride + 1,
            "The padding is added on both sides.": (room - padding) // stride + 1,
            "You leave out the stride.": room + 1,
            "A window that sticks out doesn't count, so round down, with `//`.": room / stride + 1,
            "A window that sticks out doesn't count, so round down.": math.ceil(room / stride) + 1,
        }
        arguments = size, kernel, stride, padding
        expect(answer(*arguments), right, f"`output_size{arguments}`", mistakes)


@exercise("The training images get mean 0 and deviation 1, and the test images the same change.")
def standardize(answer: Answer, rng: Random) -> None:
    train = rng.normal(40, 9, (30, *sizes(rng, 2)))
    test = rng.normal(55, 14, (10, *train.shape[1:]))
    found, found_test = parts(answer(train, test), "new_train", "new_test")
    both, centred = np.concatenate([train, test]), train - train.mean()
    mistakes = {
        "The test images have a say in your mean and deviation. That leaks them into training.": (
            (train - both.mean()) / both.std()
        ),
        "You divide by the variance. The standard deviation is its root.": centred / train.var(),
        "You centre the images, but don't divide by the deviation.": centred,
        "You divide by the deviation, but don't subtract the mean first.": train / train.std(),
        "Use one mean and one deviation for all pixels: some pixels never vary.": (
            (train - train.mean(axis=0)) / train.std(axis=0)
        ),
    }
    expect(found, centred / train.std(), "`new_train`", mistakes)
    mistakes = {
        "You scale the test images by their own statistics. The model only knows the training "
        "images' scale, so use their mean and deviation.": (test - test.mean()) / test.std(),
        "The test images are unchanged. Did you measure `train` after standardizing it?": test,
    }
    expect(found_test, (test - train.mean()) / train.std(), "`new_test`", mistakes)


@exercise("It has a convolution, ten probabilities, and fewer than 3,000 weights.")
def make_small_convnet(answer: Answer, rng: Random) -> None:
    x = rng.random((3, 28, 28, 1), "float32")
    model = networks.as_model(answer(), x)
    require(
        any(len(weight.shape) == 4 for weight in model.trainable_weights),
        "Your model has no convolution. Begin with a `Conv2D` layer.",
    )
    largest = max(model.weights, key=lambda weight: math.prod(weight.shape))
    advice = "Pool once more before `Flatten`." if len(largest.shape) == 2 else "Use fewer filters."
    require(
        model.count_params() < 3000,
        f"Your model has {model.count_params():,} weights, and {math.prod(largest.shape):,} of "
        f"them are in one kernel of shape {largest.shape}. {advice}",
    )
    networks.probabilities_of(networks.scrambled(model, rng), x, 10)


@exercise("Each sample lands in one part, with its own label, and the parts are shuffled.")
def hold_out(answer: Answer, rng: Random) -> None:
    count, share = 20 * int(rng.integers(4, 9)), float(rng.choice([0.1, 0.2, 0.25]))
    y = np.arange(count)
    x = np.stack([y, -y], axis=1) + 0.0
    names = "x_train", "y_train", "x_held", "y_held"
    found = parts(answer(x, y, share), *names)
    x_train, y_train, x_held, y_held = (
        numbers(a, f"`{n}`") for a, n in zip(found, names, strict=True)
    )
    ranks = x_train.ndim, y_train.ndim, x_held.ndim, y_held.ndim
    require(ranks == (2, 1, 2, 1), f"Return the parts in this order: `{', '.join(names)}`.")
    require(
        close(x_train[:, 0], y_train) and close(x_held[:, 0], y_held),
        "The samples have lost their labels. Shuffle `x` and `y` in one and the same order.",
    )
    require(
        not set(y_train) & set(y_held),
        "Some samples are in both parts, so the held-out score would flatter the model.",
    )
    require(close(np.sort([*y_train, *y_held]), y), "Some samples are lost, or are there twice.")
    require(
        abs(len(y_held) - share * count) <= 1,
        f"With a share of {share}, {round(share * count)} of {count} samples should be held out, "
        f"but you hold out {len(y_held)}.",
    )
    require(
        np.ptp(y_held) >= len(y_held),
        "You hold out one stretch of the data. If they are sorted by class, that may be a whole "
        "class. Shuffle first.",
    )


@exercise("It gives up after `patience` epochs in a row without a new best, and no sooner.")
def epochs_until_stop(answer: Answer, rng: Random) -> None:
    patience = int(rng.integers(3, 6))
    falling = np.linspace(2, 1, rng.integers(3, 7)).tolist()
    # After the best epoch the loss jumps, and then creeps down without getting back.
    worse = np.linspace(1.5, 1.1, patience + 4).tolist()
    rising = sorted(worse)
    stop = len(falling) + patience
    mistakes = {
        "You stop one epoch early. Return how many epochs ran, not an index from 0.": stop - 1,
        "You wait one epoch too long.": stop + 1,
        "That is the best epoch. Training goes on for `patience` epochs after it.": len(falling),
    }
    expect(answer(falling + rising, patience), stop, "The number of epochs", mistakes)
    hint = "You compare each loss with the one before. Compare it with the best so far."
    never = len(falling + worse)
    expect(answer(falling + worse, patience), stop, "The number of epochs", {hint: never})
    losses = [*falling, *rising[: patience - 1], 0.9, *rising]
    hint = "A new best loss must set the count of bad epochs back to 0."
    expect(answer(losses, patience), stop + patience, "The number of epochs", {hint: stop + 1})
    hint = "A loss that only equals the best is no improvement."
    flat = falling + [1.0] * (patience + 2)
    expect(answer(flat, patience), stop, "The number of epochs", {hint: len(flat)})
    expect(answer(falling, patience), len(falling), "For losses that keep falling, the result")
