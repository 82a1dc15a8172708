"""The exercises of lessons 5 to 10 and 13: networks that read and make pictures."""

from __future__ import annotations

import numpy as np

import deepkit
from deepkit.course.exercises import networks
from deepkit.course.exercises.answers import Answer, Random, exercise, sizes
from deepkit.course.exercises.hints import close, expect, numbers, require


@exercise("With all weights at zero it passes its input on, and otherwise it adds a change.")
def dense_residual_block(answer: Answer, rng: Random) -> None:
    width, hidden = sizes(rng, 2)
    inputs, x = deepkit.Input((width,)), networks.line_of_inputs(rng, width)
    hint = "To be added to the input, the change must be as wide as it: `features.shape[-1]`."
    outputs = answer(inputs, hidden, errors={ValueError: hint})
    require(
        isinstance(outputs, deepkit.KerasTensor),
        "Return what the layers give when you call them on `features`, not a layer or a model.",
    )
    require(outputs is not inputs, "Your block returns its input, and has nothing to learn.")
    model = deepkit.Model(inputs, outputs)
    at_rest = numbers(networks.scrambled(model, rng, 0)(x), "The block's output", x.shape)
    mistakes = {
        "With all weights at zero your block gives zeros: the shortcut is missing.": 0 * x,
        "The shortcut passes through a ReLU. Add last, and return the sum.": np.maximum(x, 0),
    }
    expect(at_rest, x, "With all weights at zero, the output", mistakes)
    require(
        any(weight.shape == (width, hidden) for weight in model.weights),
        "The first layer should have `hidden` units.",
    )
    changes = np.array([networks.scrambled(model, rng)(x) for _ in range(6)]) - x
    require(
        any(map(networks.bends, changes)),
        "The change is a linear function of the input. Give the first layer an activation.",
    )
    require(
        changes.min() < -1e-3,
        "Your block can only make its input larger. The second layer should have no activation.",
    )


@exercise("The right share of pixels is hit, each by itself, and half of them turn to 1.")
def salt_and_pepper(answer: Answer, rng: Random) -> None:
    images, share = rng.uniform(0.2, 0.8, (40, 28, 28, 1)), rng.uniform(0.1, 0.35)
    noisy = numbers(answer(images, share), "The result", images.shape)
    hit = ~np.isclose(noisy, images)
    require(hit.any(), "Your images come back unchanged.")
    require(
        np.isin(noisy[hit], (0, 1)).all(),
        "A pixel should stay as it is, or else become exactly 0 or 1. Replace it; don't add to it.",
    )
    require((hit != hit[0]).any(), "All images are hit in the same places. Draw for every pixel.")
    require(
        abs(hit.mean() - (1 - share)) > 0.02,
        "`share` is the share of pixels that you keep, but it should be the share that you change.",
    )
    require(
        abs(hit.mean() - share) < 0.02,
        f"With a share of {share:.2f}, you change {hit.mean():.2f} of the pixels. Salt and pepper "
        "together should make up the share.",
    )
    require(
        abs(noisy[hit].mean() - 0.5) < 0.06,
        f"{noisy[hit].mean():.0%} of the changed pixels become 1, but half of them should.",
    )


@exercise("It agrees with deepkit's metric, for each class.")
def intersection_over_union(answer: Answer, rng: Random) -> None:
    truth = rng.integers(3, size=(4, *sizes(rng, 2)))
    predicted = np.where(rng.random(truth.shape) < 0.6, truth, rng.integers(3, size=truth.shape))
    for kind in 1, 2, 0:
        metric = deepkit.metrics.IoU(3, [kind])
        metric.update_state(truth, predicted)
        said, real = predicted == kind, truth == kind
        both = np.sum(said & real)
        mistakes = {
            "Your union counts the overlap twice. A pixel in both belongs in it only once.": both
            / (said.sum() + real.sum()),
            "You divide by the true pixels alone, so false alarms cost nothing.": both / real.sum(),
            "You divide by the predicted pixels alone, so misses cost nothing.": both / said.sum(),
            "That is the accuracy, over all classes.": np.mean(predicted == truth),
            "That is an accuracy: it rewards pixels that are in neither.": np.mean(said == real),
            "That is the union over the intersection.": np.sum(said | real) / both,
        }
        expect(answer(predicted, truth, kind), metric.result(), f"For class {kind}, it", mistakes)


@exercise("The codes lie evenly spaced on the line, with both ends included.")
def codes_between(answer: Answer, rng: Random) -> None:
    width, count = sizes(rng, 2)
    start, end = rng.normal(size=(2, width))
    right = np.linspace(start, end, count)
    mistakes = {
        "You stop one step short of `end`. There are `count - 1` gaps between `count` codes.": (
            np.linspace(start, end, count, endpoint=False)
        ),
        "You walk from `end` to `start`.": right[::-1],
        "You walk along `end` itself. The way to go is `end - start`.": np.linspace(
            start, start + end, count
        ),
    }
    expect(answer(start, end, count), right, "The array of codes", mistakes)


@exercise("Scores beyond the margin cost nothing, and the others cost their distance from it.")
def hinge_loss(answer: Answer, rng: Random) -> None:
    real, fake = rng.normal(0, 2, (2, rng.integers(12, 20), 1))

    def cost(scores: np.ndarray, side: float) -> float:
        return float(np.mean(deepkit.losses.hinge(np.full_like(scores, side), scores)))

    right = cost(real, 1) + cost(fake, -1)
    mistakes = {
        "Your loss wants real images to score low and fakes high. It is the other way round.": (
            cost(real, -1) + cost(fake, 1)
        ),
        "Your loss wants the fakes to score high too. They should be below -1.": (
            cost(real, 1) + cost(fake, 1)
        ),
        "Scores beyond the margin earn a reward, without limit. They should cost 0.": (
            np.mean(1 - real) + np.mean(1 + fake)
        ),
        "You add up over the batch. Take each part's mean.": right * len(real),
        "You average the two parts. Add them.": right / 2,
    }
    expect(answer(real, fake), right, "The loss", mistakes)


@exercise("Only the last layers with weights can still learn, whatever was frozen before.")
def train_only_last(answer: Answer, rng: Random) -> None:
    dense = [deepkit.layers.Dense(2) for _ in range(rng.integers(5, 8))]
    stack = [each for layer in dense for each in (layer, deepkit.layers.ReLU())]
    model = deepkit.Sequential([deepkit.Input((2,)), *stack])
    for count in 2, 4, 0:
        answer(model, count)
        learning = {id(weight) for weight in model.trainable_weights}
        found = [id(layer.kernel) in learning for layer in dense]
        right = [place >= len(dense) - count for place in range(len(dense))]
        if found == right:
            continue
        require(count, "With a count of 0, nothing should learn. Mind that `[-0:]` is everything.")
        require(
            count == 2 or sum(found) != 2,
            "Layers that were frozen before stay frozen. Set `trainable` both ways.",
        )
        require(any(found), "Nothing can learn any more. Did you freeze the model as a whole?")
        require(not all(found), "Every layer can still learn. Set `layer.trainable` to False.")
        require(not found[0], "The first layers learn, but it should be the last ones.")
        require(
            sum(found) != count // 2,
            "You count layers without weights too, such as ReLU. Look at `layer.weights`.",
        )
        require(False, f"{count} layers with weights should learn, but {sum(found)} do.")


@exercise("Each picture is mirrored or not by its own toss of a coin.")
def mirror_some(answer: Answer, rng: Random) -> None:
    images = rng.random((400, *sizes(rng, 2), 3))
    found = numbers(answer(images), "The result", images.shape)

    def like(versions: np.ndarray) -> np.ndarray:
        return np.isclose(found, versions).all(axis=(1, 2, 3))

    require(not like(images[:, ::-1]).any(), "You turn pictures upside down. Axis 1 is the rows.")
    require(not like(images[..., ::-1]).any(), "You swap red and blue. Axis 3 is the channels.")
    mirrored = like(images[:, :, ::-1])
    require(
        (mirrored | like(images)).all(),
        "Each picture should keep its place in the batch, either as it was or mirrored.",
    )
    require(
        0 < mirrored.mean() < 1,
        "You mirror all pictures or none. Toss a coin for each picture by itself.",
    )
    require(abs(mirrored.mean() - 0.5) < 0.15, f"You mirror {mirrored.mean():.0%}, and not half.")
    require(not close(answer(images), found), "You always mirror the same ones. Choose at random.")
