# %% tags=["script"]
import sys

# isort: split

# %% [markdown]
# # Build it yourself 1. Reverse mode
#
# In this series you write the parts of a deep-learning library yourself, with nothing but NumPy.
# Each part is checked against deepkit's, then trains a network on handwritten digits, and at the
# end you read how deepkit does it. You need lessons 1 to 3 first. The cells that train use your
# functions, so they stop with an error until you have done the exercises above them.
#
# We begin with the part that all the others rest on. How does a `GradientTape` find the derivatives
# for a million weights in about the time that it takes to compute the loss twice?

# %%
import numpy as np

import deepkit as keras
from deepkit import course, layers, ops, plots

keras.utils.set_random_seed(0)
samples, epochs = 10_000, 5

# %% tags=["script"]
if "--quick" in sys.argv:
    samples, epochs = 1000, 2

# %% [markdown]
# ## The chain rule, backwards
#
# Any formula is a series of small operations, or **ops**, such as a product or a sum. The picture
# shows the ops of `(tanh(w * x + b) - 1) ** 2`. Each box has its value, and its gradient: how fast
# the final result grows when that value grows.
#
# The last box has the gradient 1. From there we work backwards. The gradient that arrives at an op
# from later ones is called **upstream**. The op multiplies it by its own slope, and hands that
# share to its operand. So each op only needs a small **rule** about itself. This is **reverse
# mode**, also known as **backpropagation**.


# %%
def tiny_loss(w, x, b):
    return (ops.tanh(w * x + b) - 1) ** 2


course.show(plots.computation_graph(tiny_loss, 0.5, 2.0, -0.3), "build_1_graph")

# %% [markdown]
# ### Exercise: the rule of a product
#
# A sum `a + b` has the slope 1 in both operands, so its rule is `return upstream, upstream`. Write
# the rule of `a * b`, for arrays of one shape. You can check your idea on the product in the
# picture.


# %%
def multiply_rule(upstream, a, b):
    """Return `d_a, d_b`: the shares of `upstream` that go to the two factors."""
    # BEGIN SOLUTION
    return upstream * b, upstream * a
    # END SOLUTION


course.check(multiply_rule)

# %% [markdown]
# ### Exercise: undoing broadcasting
#
# When NumPy adds a bias of shape `(10,)` to a batch of shape `(32, 10)`, it uses the bias 32 times.
# That is **broadcasting**: missing axes are added in front, and axes of size 1 are stretched. The
# share that comes back has the shape `(32, 10)`, but the bias needs one of shape `(10,)`, which
# accounts for all of its uses.
#
# Bring a gradient back to the operand's `shape`. Deal with the axes that were added in front, and
# then with those that were stretched.


# %%
def unbroadcast(gradient, shape):
    """Return the gradient of an operand of this shape, given that of its broadcast copy."""
    # BEGIN SOLUTION
    while gradient.ndim > len(shape):
        gradient = gradient.sum(axis=0)
    for axis, size in enumerate(shape):
        if size == 1:
            gradient = gradient.sum(axis=axis, keepdims=True)
    return gradient
    # END SOLUTION


course.check(unbroadcast)

# %% [markdown]
# ## The tape
#
# While the loss is computed, each op appends a record to a list, the **tape**. A record is
# `(result, operands, rule)`. The result and the operands are names, and `rule(upstream)` returns a
# share for each operand. The class below keeps the tape, and the value that goes with each name.


# %%
class Recorder:
    def __init__(self, **values):
        self.values, self.tape = values, []

    def apply(self, op, *operands):
        forward, rule = op
        arrays = [self.values[name] for name in operands]

        def shares(upstream):
            pairs = zip(rule(upstream, *arrays), arrays, strict=True)
            return [unbroadcast(share, array.shape) for share, array in pairs]

        result = f"result {len(self.tape)}"
        self.values[result] = forward(*arrays)
        self.tape.append((result, operands, shares))
        return result


# An op is a pair: how to compute it, and its rule.
ADD = np.add, lambda upstream, a, b: (upstream, upstream)
MULTIPLY = np.multiply, multiply_rule
MATMUL = np.matmul, lambda upstream, a, b: (upstream @ b.T, a.T @ upstream)
RELU = lambda a: np.maximum(a, 0), lambda upstream, a: (upstream * (a > 0),)
SUM = np.sum, lambda upstream, a: (upstream * np.ones_like(a),)

# %% [markdown]
# ### Exercise: the sweep
#
# Now write the heart of it. Keep a dictionary from names to gradients, which starts as `{loss:
# 1.0}`. Go through the records, call each rule with the gradient of its result, and hand out the
# shares. Three things need thought:
#
# - In which order must you read the tape, so that a result's gradient is complete before you use
#   it?
# - A name can be an operand several times.
# - The tape may hold results that the loss doesn't depend on.


# %%
def sweep(tape, loss):
    """Return a dictionary with the gradient of each name that the name `loss` depends on."""
    # BEGIN SOLUTION
    gradients = {loss: 1.0}
    for result, operands, rule in reversed(tape):
        if result not in gradients:
            continue
        for name, share in zip(operands, rule(gradients[result]), strict=True):
            gradients[name] = gradients.get(name, 0) + share
    return gradients
    # END SOLUTION


course.check(sweep)

# %% [markdown]
# ## Your sweep trains a network
#
# Here is a network with one hidden layer, written with the five ops above. `course.as_op` hands
# deepkit a NumPy function together with its way back. deepkit will supply the batches, the loss and
# the optimizer, but every gradient of a weight comes from your code.
#
# deepkit sends the upstream gradient of the scores. To start your sweep from that, we multiply the
# scores by it and add up: the gradient of that sum by the scores is just `upstream`.

# %%
NAMES = "x", "kernel_1", "bias_1", "kernel_2", "bias_2"


def record_network(*arrays):
    recorder = Recorder(**dict(zip(NAMES, arrays, strict=True)))
    apply = recorder.apply
    hidden = apply(RELU, apply(ADD, apply(MATMUL, "x", "kernel_1"), "bias_1"))
    return recorder, apply(ADD, apply(MATMUL, hidden, "kernel_2"), "bias_2")


def forward(*arrays):
    recorder, scores = record_network(*arrays)
    return recorder.values[scores]


def backward(upstream, *arrays):
    recorder, scores = record_network(*arrays)
    recorder.values["upstream"] = upstream
    total = recorder.apply(SUM, recorder.apply(MULTIPLY, scores, "upstream"))
    gradients = sweep(recorder.tape, total)
    return [gradients[name] for name in NAMES]


network = course.as_op(forward, backward)


class MyNetwork(layers.Layer):
    def build(self, input_shape):
        for inputs, units in (input_shape[-1], 64), (64, 10):
            self.add_weight((inputs, units), "glorot_uniform")
            self.add_weight((units,), "zeros")

    def call(self, x):
        return network(x, *self.weights)


# %%
(x, y), (x_test, y_test) = keras.datasets.mnist.load_sample()
x, y, held_out = x[:samples] / 255, y[:samples], (x_test / 255, y_test)

model = keras.Sequential([keras.Input((28, 28)), layers.Flatten(), MyNetwork(), layers.Softmax()])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(x, y, epochs=epochs, validation_data=held_out, verbose=0)
print(f"With your sweep, {history.history['val_accuracy'][-1]:.1%} of new digits are right")
course.show(history.plot(), "build_1_curves")

# %% [markdown]
# ## How deepkit does it
#
# This is the code that runs behind every `GradientTape` and every `fit`. It says *cotangent* for
# the gradient of a value in between, and `vjp` for a rule. There are no names and no list: each
# record points to its parents, so a tape is freed with its tensors. Can you find your three
# decisions in it? Look for `reversed`, for `total` and for `continue`. Your `unbroadcast` is its
# `sum_to_shape`.

# %%
course.show_source("reverse mode")
