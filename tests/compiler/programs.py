"""Random programs of ops. A seed gives the same one each time, and `str` lists its lines."""

import functools

import numpy as np

import deepkit
from deepkit import ops

SIZES = [1, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33]
DTYPES = ["float32", "float32", "float64", "float16", "int32", "int64", "int8", "uint8", "bool"]
LARGEST = 20_000  # elements


def _bounded(function):
    return lambda x: function(0.9 * ops.tanh(x))


def _positive(function):
    return lambda x: function(x * x + 0.5)


def _named(names, wrap=lambda function: function):
    return {name: wrap(getattr(ops, name)) for name in names.split()}


SMOOTH_UNARY = {
    **_named("sin cos tanh sigmoid softplus erf arctan arcsinh gelu silu negative softsign"),
    **_named("exp expm1 tan arcsin arctanh sinh square", _bounded),
    **_named("log log1p sqrt rsqrt reciprocal cbrt log2", _positive),
    **_named("softmax log_softmax"),
}
SMOOTH_BINARY = {
    **_named("add subtract multiply logaddexp"),
    "divide": lambda a, b: a / (b * b + 1),
    "power": lambda a, b: (ops.sigmoid(a) + 0.5) ** ops.tanh(b),
    "arctan2": lambda a, b: ops.arctan2(a, b * b + 1),
}
ROUGH_UNARY = _named(
    """abs sign relu floor ceil round square negative bitwise_invert logical_not isnan sqrt log
    hard_tanh"""
)
ROUGH_BINARY = _named(
    """add subtract multiply divide maximum minimum floor_divide mod less equal greater_equal
    logical_and bitwise_xor bitwise_or divide_no_nan"""
)


class Program:
    """Each line adds a value, made from earlier ones. A `smooth` one has derivatives everywhere."""

    def __init__(self, seed, smooth):
        self.rng, self.smooth = np.random.default_rng([seed, smooth]), smooth
        shape = tuple(self.pick(SIZES) for _ in range(self.rng.integers(1, 5)))
        shape = shape[-2:] if np.prod(shape) > LARGEST else shape
        shapes = [shape, tuple(self.pick([n, n, 1]) for n in shape), shape[-1:]]
        self.inputs = [self.array(shape) for shape in shapes]
        self.lines, values = [], [*map(deepkit.Tensor, self.inputs)]
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("line_")]
        kinds += [self.line_unary, self.line_binary] * 4
        for _ in range(self.rng.integers(3, 16)):
            places = [max(self.rng.integers(len(values), size=2)), self.rng.integers(len(values))]
            operands = [values[place] for place in places]
            try:
                name, function = self.pick(kinds)(*operands)
                result = function(*operands)
            except (ValueError, TypeError, IndexError, OverflowError):  # the op refuses these
                continue
            if result.size <= LARGEST:
                self.lines.append((name, function, places))
                values.append(result)
        self.outputs = sorted({len(values) - 1, *self.rng.integers(len(values), size=2).tolist()})

    def __call__(self, *inputs):
        return self.run(self.lines, self.outputs, *inputs)

    @staticmethod
    def run(lines, outputs, *inputs):
        values = [*map(ops.convert_to_tensor, inputs)]
        for _, function, places in lines:
            values.append(function(*(values[place] for place in places)))
        return [values[place] for place in outputs]

    def function(self):
        """Return the program without its generator, which `jit` couldn't watch."""
        return functools.partial(self.run, self.lines, self.outputs)

    def __str__(self):
        lines = [f"{n}: {x.dtype}{x.shape}" for n, x in enumerate(self.inputs)]
        lines += [f"{n}: {name} {[*map(int, on)]}" for n, (name, _, on) in enumerate(self.lines, 3)]
        return "\n".join([*lines, f"gives {self.outputs}"])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def array(self, shape):
        if self.smooth:
            return self.rng.uniform(-2, 2, shape)
        # Quarters add and multiply exactly, so that ties and zeros are the same on every path.
        values = self.rng.integers(-12, 13, shape) / 4
        dtype = np.dtype(self.pick(DTYPES))
        return (
            (values > 0 if dtype.kind == "b" else values * 4 ** (dtype.kind != "f"))
            .astype("int64" if dtype.kind in "iu" else dtype)
            .astype(dtype)
        )

    def axis(self, x):
        return int(self.rng.integers(-x.ndim, x.ndim))

    def unary(self):
        return self.pick([*(SMOOTH_UNARY if self.smooth else ROUGH_UNARY).items()])

    def binary(self):
        return self.pick([*(SMOOTH_BINARY if self.smooth else ROUGH_BINARY).items()])

    # Each kind of line takes two values, and returns a name and a function of two such values.

    def line_unary(self, x, y):
        name, op = self.unary()
        return name, lambda x, y: op(x)

    def line_binary(self, x, y):
        return self.binary()

    def line_scalar(self, x, y):
        (name, op), number = self.binary(), self.pick([0, 1, 2, -1, 0.5, 0.0, 1.0, -3.0])
        if self.rng.integers(2):
            return f"{name} {number}", lambda x, y: op(x, number)
        return f"{number} {name}", lambda x, y: op(ops.full((), number, x.dtype), x)

    def line_cast(self, x, y):
        dtype = self.pick(DTYPES)
        if self.smooth:
            return "where", lambda x, y: ops.where(
                ops.arange(x.size).reshape(x.shape) % 3 > 0, x, y
            )
        if np.dtype(dtype).kind in "iu":  # beyond the range, the result is the processor's choice
            return dtype, lambda x, y: ops.cast(ops.clip(ops.nan_to_num(x), 0, 100), dtype)
        return dtype, lambda x, y: ops.cast(x, dtype)

    def line_reduce(self, x, y):
        names = "sum mean var logsumexp" if self.smooth else "sum max min any all argmax argmin"
        name, keeps = self.pick(names.split()), bool(self.rng.integers(2))
        name = "sum" if self.smooth and not x.size else name  # the mean of nothing has no slope
        axis = self.pick([None, self.axis(x), self.axis(x)])
        return f"{name} {axis}", lambda x, y: getattr(ops, name)(x, axis=axis, keepdims=keeps)

    def line_along(self, x, y):
        name = self.pick(["cumsum", "flip"] + ([] if self.smooth else ["sort", "argsort"]))
        axis = self.axis(x)
        return f"{name} {axis}", lambda x, y: getattr(ops, name)(x, axis=axis)

    def line_permute(self, x, y):
        order = self.rng.permutation(x.ndim).tolist()
        return f"transpose {order}", lambda x, y: ops.transpose(x, order)

    def line_reshape(self, x, y):
        size = self.pick([n for n in range(1, 34) if x.size % n == 0])
        shape = self.pick([(size, -1), (-1, size), (1, size, -1)])
        return f"reshape {shape}", lambda x, y: ops.reshape(x, shape)

    def line_slice(self, x, y):
        ends = [None, None, 1, -1, 2]
        index = tuple(
            slice(self.pick(ends), self.pick(ends), self.pick([1, 1, 2, 3, -1, -2]))
            for _ in x.shape
        )
        return f"index {index}", lambda x, y: x[index]

    def line_pad(self, x, y):
        widths = self.rng.integers(3, size=(x.ndim, 2)).tolist()
        mode = self.pick(["constant", "constant", "reflect", "symmetric"])
        return f"pad {widths} {mode}", lambda x, y: ops.pad(x, widths, mode)

    def line_join(self, x, y):
        axis, (name, op) = self.axis(x), self.unary()
        join = self.pick([ops.concatenate, ops.stack])
        return f"{join.__name__} {name} {axis}", lambda x, y: join([x, op(x), x + y], axis)

    def line_take(self, x, y):
        axis = self.axis(x)
        indices = self.rng.integers(-x.shape[axis], x.shape[axis], self.pick([(), (5,), (2, 3)]))
        return f"take {axis}", lambda x, y: ops.take(x, indices, axis)

    def line_scatter(self, x, y):
        ids = self.rng.integers(4, size=len(x))
        return "segment_sum", lambda x, y: ops.segment_sum(x, ids, 4)

    def line_matmul(self, x, y):
        size, scale = self.pick(SIZES), 1 / max(x.shape[-1], 1) if self.smooth else 1
        if self.rng.integers(2):
            return "x @ y.T", lambda x, y: x @ ops.swapaxes(y, -1, -2) * scale
        weights = self.array((x.shape[-1], size))
        return f"matmul {size}", lambda x, y: x @ ops.cast(weights, x.dtype) * scale

    def line_window(self, x, y):
        size, stride = self.rng.integers(1, 4, 2).tolist()
        padding, name = self.pick(["same", "valid"]), self.pick(["conv", "depthwise", "pool"])
        kernel = self.array((*[size] * (x.ndim - 2), x.shape[-1], self.pick([1, 2, 5, 16])))
        pool = ops.average_pool if self.smooth else ops.max_pool

        def slide(x, y):
            if name == "pool":
                return pool(x, size, stride, padding)
            convolve = ops.conv if name == "conv" else ops.depthwise_conv
            return convolve(x, ops.cast(kernel, x.dtype), stride, padding) / 16

        return f"{name} {size} {stride} {padding}", slide

    def line_scan(self, x, y):
        (first, mix), (second, squash), reverse = self.binary(), self.unary(), self.pick([0, 1])
        used, squeeze = self.rng.integers(3), ops.tanh if self.smooth else ops.sign

        def loop(x, y):
            def step(carry, row):
                state, latest, _ = carry
                new = ops.cast(squeeze(mix(state, row) + ops.sum(y)), x.dtype)
                # Nothing reads the root, whose slope is infinite.
                return (new, ops.cast(squash(row), x.dtype), ops.sqrt(0.0 * new)), new + latest

            start = x[0], ops.zeros_like(x[0]), 0.0 * ops.sqrt(ops.zeros_like(x[0]))
            (state, latest, _), rows = ops.scan(step, start, x, reverse=bool(reverse))
            return (state, latest, rows)[used]

        return f"scan {first} {second} {reverse} {used}", loop

    def line_branch(self, x, y):
        (name, op), goes = self.unary(), bool(self.rng.integers(2))

        def choose(x, y):
            root = ops.sqrt(0.0 * x)  # only the branch that isn't taken reads it
            branches = [lambda: ops.cast(op(x), x.dtype), lambda: ops.cast(root, x.dtype)]
            return ops.cond(
                (ops.size(x) + 0 * ops.argmax(y) >= 0) == goes, *branches[:: goes or -1]
            )

        return f"cond {name} {goes}", choose

    def line_while(self, x, y):
        (name, op), count = self.unary(), int(self.rng.integers(4))

        def repeat(x, y):
            start = 0 * ops.argmax(y), x
            step = lambda n, x: (n + 1, ops.cast(op(x), x.dtype))  # noqa: E731
            return ops.while_loop(lambda n, x: n < count, step, start, maximum_iterations=3)[1]

        return f"while {name} {count}", repeat

    def line_transform(self, x, y):
        (first, mix), (second, op) = self.binary(), self.unary()
        if self.smooth and self.rng.integers(2):
            slope = deepkit.grad(lambda x, y: ops.sum(mix(op(x), y)) / max(y.size, 1))
            return f"grad {first} {second}", slope
        by_row = deepkit.vmap(lambda row, y: mix(op(row), y), (0, None))
        return f"vmap {first} {second}", by_row

    def line_assign(self, x, y):
        cell = deepkit.Variable(np.zeros(x.shape, x.dtype), trainable=False)

        def through_a_variable(x, y):
            cell.assign(ops.zeros_like(x) if x.dtype.kind == "f" and is_smooth else x)
            return ops.maximum(x, cell) if not is_smooth else x + ops.cast(cell, x.dtype)

        is_smooth = self.smooth
        return "assign", through_a_variable

    def coarsest_float(self):
        every = self.run(self.lines, range(3 + len(self.lines)), *self.inputs)
        return min((x.dtype.name for x in every if x.dtype.kind == "f"), default=None)


ROUNDING = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-9}


def assert_alike(found, expected, program, coarsest=None):
    """Rounding errors are relative to an array's largest finite element."""
    for got, wanted in zip(found, expected, strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), str(program)
        tol = ROUNDING.get(wanted.dtype.name, 0) and ROUNDING[coarsest or wanted.dtype.name]
        scale = np.abs(wanted[np.isfinite(wanted)].astype("float64")).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tol * scale, err_msg=str(program))
