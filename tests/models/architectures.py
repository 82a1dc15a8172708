"""Random functional models, with data to fit. A seed gives the same one each time, in any dtype."""

import numpy as np

import deepkit
from deepkit import layers

SMOOTH = [None, "tanh", "sigmoid", "gelu", "softplus", "silu"]
ROUGH = ["relu", "leaky_relu", "elu"]
OPTIMIZERS = [
    lambda: deepkit.optimizers.SGD(0.05),
    lambda: deepkit.optimizers.SGD(0.02, 0.9, True, weight_decay=0.1, global_clipnorm=1.0),
    # A large epsilon keeps these from blowing a gradient's rounding error up to a whole step.
    lambda: deepkit.optimizers.Adam(0.01, epsilon=0.1),
    lambda: deepkit.optimizers.RMSprop(0.01, momentum=0.5, epsilon=0.1),
    lambda: deepkit.optimizers.Adagrad(0.02),
]


class Architecture:
    """`model` is compiled, and `x`, `y` and `weights` are a batch for it."""

    def __init__(self, seed, dtype, run_eagerly):
        deepkit.utils.set_random_seed(seed)
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        samples, rank = self.pick([2, 3, 8, 17]), self.pick([1, 2, 2, 3, 3, "ids"])
        if rank == "ids":
            self.x = self.rng.integers(7, size=(samples, self.pick([3, 6])))
            self.x[:, 0] = 1  # no sample is all padding
            start = deepkit.Input(self.x.shape[1:], dtype="int32")
            x = self.made(layers.Embedding, 7, self.width(), mask_zero=self.flip())(start)
        else:
            shape = (*(self.pick([4, 5, 8, 9]) for _ in range(rank - 1)), self.width())
            self.x = self.rng.normal(size=(samples, *shape)).astype(dtype)
            x = start = deepkit.Input(shape, dtype=dtype)
        for _ in range(self.rng.integers(1, 6)):
            x = self.block(x)
        if x.ndim > 2:
            pooling = getattr(layers, f"GlobalAveragePooling{x.ndim - 2}D")
            x = self.made(self.pick([layers.Flatten, pooling]))(x)
        activation, units, loss, self.y = self.task(samples)
        self.model = deepkit.Model(start, self.made(layers.Dense, units, activation)(x))
        self.weights = self.pick([None, self.rng.uniform(0.5, 2, samples)])
        self.model.compile(self.pick(OPTIMIZERS)(), loss, run_eagerly=run_eagerly)
        for weight in self.model.trainable_weights:  # zero biases would sit on a ReLU's corner
            weight.assign(weight + self.rng.normal(0, 0.05, weight.shape).astype(dtype))

    def __str__(self):
        return " ".join(f"{type(x).__name__}{x.output.shape[1:]}" for x in self.model.layers)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def flip(self):
        return bool(self.rng.integers(2))

    def width(self):
        return self.pick([1, 3, 4, 8, 16, 19])

    def made(self, kind, *args, **kwargs):
        return kind(*args, dtype=self.dtype, **kwargs)

    def task(self, samples):
        labels = self.rng.integers(3, size=samples)
        return self.pick(
            [
                (None, 1, "mse", self.rng.normal(size=samples)),
                (None, 2, "huber", self.rng.normal(size=(samples, 2))),
                ("sigmoid", 1, "binary_crossentropy", labels % 2),
                ("softmax", 3, "sparse_categorical_crossentropy", labels),
                ("softmax", 3, "categorical_crossentropy", np.eye(3)[labels]),
            ]
        )

    def block(self, x):
        kinds = [self.dense, self.normalized, self.noisy, self.merged]
        kinds += [self.convolved, self.convolved, self.resized] * (x.ndim > 2)
        kinds += [self.recurrent, self.recurrent, self.attending] * (x.ndim == 3)
        return self.pick(kinds)(x)

    def dense(self, x, units=None):
        options = {"kernel_regularizer": self.pick([None, None, "l2"]), "use_bias": self.flip()}
        layer = self.made(layers.Dense, units or self.width(), self.pick(SMOOTH + ROUGH), **options)
        layer.trainable = bool(self.rng.integers(6))
        return layer(x)

    def normalized(self, x):
        kinds = [layers.BatchNormalization, layers.LayerNormalization, layers.PReLU]
        kind = self.pick(kinds)
        return self.made(kind, **({} if kind is layers.PReLU else {"epsilon": 0.01}))(x)

    def noisy(self, x):
        return self.made(self.pick([layers.Dropout, layers.GaussianNoise]), 0.25, seed=1)(x)

    def merged(self, x):
        kind = self.pick([layers.Add, layers.Multiply, layers.Concatenate, layers.Average])
        return self.made(kind)([x, self.dense(x, x.shape[-1])])

    def convolved(self, x):
        name = self.pick(
            ["Conv{}D", "Conv{}D", "SeparableConv{}D", "DepthwiseConv{}D", "Conv{}DTranspose"]
        )
        size, stride = self.pick([1, 2, 3]), self.pick([1, 1, 2]) if max(x.shape[1:-1]) < 12 else 1
        options = {"padding": self.pick(["same", "valid"]) if min(x.shape[1:-1]) > 2 else "same"}
        options |= {"strides": stride, "activation": self.pick(SMOOTH + ROUGH)}
        sizes = (size,) if name.startswith("Depth") else (self.width(), size)
        return self.made(getattr(layers, name.format(x.ndim - 2)), *sizes, **options)(x)

    def resized(self, x):
        name = self.pick(["MaxPooling", "AveragePooling", "ZeroPadding", "UpSampling"])
        kind = getattr(layers, f"{name}{x.ndim - 2}D")
        if name.endswith("Pooling"):
            return self.made(kind, self.pick([2, 3]), self.pick([1, 2]), "same")(x)
        return self.made(kind)(x) if max(x.shape[1:-1]) < 12 else x

    def recurrent(self, x):
        kind = self.pick([layers.SimpleRNN, layers.GRU, layers.LSTM])
        is_both = self.flip()
        options = {"return_sequences": self.flip(), "go_backwards": self.flip() and not is_both}
        layer = self.made(kind, self.width(), dropout=self.pick([0, 0, 0.2]), seed=1, **options)
        return (self.made(layers.Bidirectional, layer) if is_both else layer)(x)

    def attending(self, x):
        layer = self.made(layers.MultiHeadAttention, self.pick([1, 2]), self.pick([2, 8]))
        return layer(x, x, use_causal_mask=self.flip())


def assert_trained_alike(seed, compiled_on="cpu"):
    """Compare compiled steps with eager ones on the CPU."""
    dtype, tol = ("float32", 2e-3) if seed % 3 else ("float64", 1e-6)
    outcomes = []
    for run_eagerly, device in [(True, "cpu"), (False, compiled_on)]:
        with deepkit.device(device):
            made = Architecture(seed, dtype, run_eagerly)
            losses = [made.model.train_on_batch(made.x, made.y, made.weights) for _ in range(2)]
            tested = made.model.test_on_batch(made.x, made.y, made.weights)
            outcomes.append([losses, tested, *made.model.get_weights()])
    for expected, found in zip(*outcomes, strict=True):
        assert np.isfinite(expected).all(), str(made)
        scale = max(np.abs(expected).max(), 0.01)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tol * scale, err_msg=str(made))
