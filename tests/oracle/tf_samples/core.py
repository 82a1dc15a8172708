"""Indexing, loops, classes and the lines that look at the machine."""

import contextlib
import io


def printed(tf, *inputs, **options):
    """What `tf.print` writes. The real one can only be caught in a file."""
    if "deepkit" in tf.version.VERSION:
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            tf.print(*inputs, **options)
        return stream.getvalue()
    tf.print(*inputs, output_stream="file://printed.txt", **options)
    with open("printed.txt") as file:
        return file.read()


def raises(tf, function):
    try:
        function()
    except tf.errors.InvalidArgumentError:
        return True
    return False


def module_variables(tf):
    inner, outer = tf.Module(name="inner"), tf.Module()
    inner.w, inner.owner = tf.Variable(1.0), outer
    outer.a, outer.z = [inner, {"k": tf.Variable(2.0, trainable=False)}], tf.Variable(3.0)
    outer.b = outer.z
    found = outer.variables, outer.trainable_variables, outer.non_trainable_variables
    return found, outer.name, [each.name for each in outer.submodules]


def taped(tf, x, ask):
    w, unused = tf.Variable([1.0, 2.0, 3.0, 4.0]), tf.Variable(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sin(x * w)[:, :2] + tf.reduce_sum(x, 1, keepdims=True)
        with tape.stop_recording():
            hidden = x * 2
        y *= hidden[:, :1]
    return ask(tape, y, w, unused)


def squares(tf):
    start = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    _, array = tf.while_loop(
        lambda i, _: i < 4,
        lambda i, a: (i + 1, a.write(i, tf.cast([i, i * i], tf.float32))),
        (0, start),
    )
    return array.size(), array.gather([3, 1]), array.read(1), array.stack()


def minimum_of(tf, strategy):
    with strategy.scope():
        w, inside = tf.Variable(2.0), tf.distribute.has_strategy()
    y = strategy.run(lambda x: x * w, args=(tf.constant([1.0, 3.0]),))
    reduced = (
        strategy.reduce("SUM", y, axis=None),
        strategy.reduce(tf.distribute.ReduceOp.MEAN, y, 0),
    )
    return inside, strategy.num_replicas_in_sync, reduced


def checkpoints(tf):
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        module = tf.Module()
        module.w, step = tf.Variable([1.0]), tf.Variable(0)
        saver = tf.train.Checkpoint(step=step, net=module)
        manager = tf.train.CheckpointManager(saver, folder, max_to_keep=2)
        seen = [manager.restore_or_initialize() is None]
        for _ in range(3):
            step.assign_add(1), module.w.assign(module.w * 2), manager.save()
        seen += [each[len(folder) :] for each in manager.checkpoints]
        tf.train.Checkpoint(net=module).restore(manager.checkpoints[0]).expect_partial()
        seen += [module.w.numpy(), step.numpy(), saver.save(f"{folder}/other")[len(folder) :]]
        return [*seen, tf.train.latest_checkpoint(folder)[len(folder) :]]


HELPERS = {
    each.__name__: each
    for each in (printed, raises, module_variables, taped, squares, minimum_of, checkpoints)
}

_CALLS = {
    "tf.boolean_mask": ["x, n > 0", "x, y > 0", "x, y[0] > 0, axis=1"],
    "tf.clip_by_global_norm": ["[x, y], 1.0", "[x], 99.0"],
    "tf.cumsum": ["x", "x, 1, exclusive=True", "n, reverse=True", "x, -1, True, True"],
    "tf.ensure_shape": ["x, [None, 4]"],
    "tf.gather_nd": [
        "x, [[0, 1], [2, 3]]",
        "images, [[[1]], [[0]]]",
        "x, n[:, None], batch_dims=1",
    ],
    "tf.linalg.global_norm": ["[x, y]"],
    "tf.linalg.pinv": ["m"],
    "tf.linalg.qr": ["m"],
    "tf.linspace": ["0.0, 1.0, 5", "x[0], y[0], 3, axis=1"],
    "tf.map_fn": ["lambda r: r[::-1], x", "lambda r: tf.size(r), x, fn_output_signature=tf.int32"],
    "tf.math.bincount": ["n", "n, minlength=5"],
    "tf.math.confusion_matrix": ["n, [1, 0, 2]", "n, n, 4, x[:, 0], tf.float32"],
    "tf.nn.max_pool": ["images, 2, 2, 'SAME'", "images, (1, 1, 1, 3), (1, 1, 1, 3), 'VALID'"],
    "tf.math.cumsum": ["x, 1"],
    "tf.math.cumprod": ["x", "x, axis=1, exclusive=True, reverse=True"],
    "tf.math.multiply_no_nan": ["1 / (x - x), x - x", "x, y"],
    "tf.math.segment_sum": ["x, [0, 0, 2]"],
    "tf.math.unsorted_segment_sum": ["x, n, 4"],
    "tf.math.xlogy": ["x - x, x - x", "y, x"],
    "tf.nest.flatten": ["{'b': x, 'a': [y, n]}"],
    "tf.nest.is_nested": ["x", "[x]"],
    "tf.nest.map_structure": ["tf.add, (x, [y]), (y, [y])"],
    "tf.nest.pack_sequence_as": ["(0, [0]), [x, n]"],
    "tf.nn.batch_normalization": ["y, x[0], x[1], None, x[2], 0.01"],
    "tf.nn.compute_average_loss": ["x[0]", "x[0], y[0], global_batch_size=8"],
    "tf.nn.conv1d": ["images[0], images[:, :3, :3, 0], 2, 'SAME'"],
    "tf.nn.conv2d_transpose": ["images, images[:, :3, :4], [2, 9, 12, 4], 2"],
    "tf.nn.depth_to_space": ["tf.tile(images, [1, 1, 1, 4]), 2"],
    "tf.nn.depthwise_conv2d": ["images, images[:, :2, :3], [1, 1, 1, 1], 'VALID'"],
    "tf.nn.local_response_normalization": ["images, 1, 2.0, 0.5, 0.75"],
    "tf.nn.lrn": ["images"],
    "tf.nn.scale_regularization_loss": ["x[0, 0]"],
    "tf.nn.space_to_depth": ["images[:, :4], 2"],
    "tf.nn.weighted_cross_entropy_with_logits": ["x, y, 3.0"],
    "tf.scalar_mul": ["2, x"],
    "tf.math.scalar_mul": ["2, x"],
    "tf.scan": ["tf.add, x", "tf.subtract, x, y[0], reverse=True", "tf.subtract, x, reverse=True"],
    "tf.scatter_nd": ["n[:, None], x, [4, 4]"],
    "tf.searchsorted": ["[1, 2, 2], n, 'right'", "tf.sort(x), y"],
    "tf.switch_case": ["n[1], [lambda: x, lambda: y]", "n[0], [lambda: x, lambda: y]"],
    "tf.tensor_scatter_nd_add": ["x, n[:, None], y"],
    "tf.tensor_scatter_nd_sub": ["x, n[:, None], y"],
    "tf.tensor_scatter_nd_update": ["x, [[0, 1], [2, 2]], [5.0, 6.0]"],
    "tf.unique": ["n"],
    "tf.unique_with_counts": ["[5, 1, 5, 9, 1, 5]"],
    "tf.debugging.check_numerics": ["x, 'x'"],
}
SAMPLES = {path: [f"{path}({each})" for each in calls] for path, calls in _CALLS.items()}
SAMPLES |= {
    f"tf.{where}assert_{name}": [
        f"[raises(tf, lambda: tf.{where}assert_{name}(n, n + k)) for k in (-1, 0, 1)]"
    ]
    for where in ("", "debugging.")
    for name in ("equal", "greater", "less", "greater_equal", "less_equal")[: 5 if where else 3]
}
SAMPLES |= {
    "tf.GradientTape": [
        "taped(tf, x, lambda tape, y, w, _: tape.jacobian(y, [w]))",
        "taped(tf, x, lambda tape, y, *_, x=x: tape.batch_jacobian(y, x))",
        "taped(tf, x, lambda tape, y, *w: tape.gradient(y, w, unconnected_gradients='zero'))",
        "taped(tf, x, lambda tape, *_: tape.watched_variables())",
    ],
    "tf.IndexedSlices": [
        "tf.Variable(x).scatter_update(tf.IndexedSlices(y[:2], [2, 0]))",
        "tf.Variable(x).scatter_add(tf.IndexedSlices(y, n))",
    ],
    "tf.random.Generator": [
        "[tf.reduce_all(a == b) for g, h in [map(tf.random.Generator.from_seed, [4, 4])] "
        "for a, b in [(g.normal((3, 2)), h.normal((3, 2))), (g.uniform([5]), g.uniform([5]))]]"
    ],
    "tf.Module": ["module_variables(tf)"],
    "tf.TensorArray": [
        "squares(tf)",
        "tf.TensorArray(tf.float32, 3).unstack(x).concat()",
        "tf.TensorArray(tf.float32, 3).write(1, x).stack()",
    ],
    "tf.TensorShape": [
        "(tf.TensorShape([2, 3])[1:] + [4]).as_list(), tf.TensorShape([2, 3]) == [2, 3]",
        "[getattr(tf.TensorShape([2, 3]), x)() for x in ('num_elements', 'is_fully_defined')]",
    ],
    "tf.Variable": [
        "tf.Variable(x).scatter_nd_update([[0, 1]], [7.0]).read_value()",
        "tf.Variable(x).scatter_nd_add(n[:, None], y).read_value()",
    ],
    "tf.as_dtype": ["tf.ones(1, tf.as_dtype('int16')), tf.ones(1, tf.double)"],
    "tf.config": [
        "[[tuple(x) for x in f()] "
        "for f in (tf.config.list_physical_devices, tf.config.list_logical_devices)]",
        "len(tf.config.list_physical_devices('GPU')), tf.test.gpu_device_name()",
    ],
    "tf.distribute": [
        "minimum_of(tf, tf.distribute.MirroredStrategy())",
        "minimum_of(tf, tf.distribute.OneDeviceStrategy('/cpu:0'))",
        "minimum_of(tf, tf.distribute.get_strategy())",
    ],
    "tf.function": [
        "tf.function(tf.square, [tf.TensorSpec([None], tf.float64)])([1.0, 2.0])",
        "tf.function(tf.square).get_concrete_function(tf.TensorSpec([3, None]))(x)",
    ],
    "tf.linalg.eigh": ["tf.linalg.eigh(m + tf.linalg.diag(x[:, 0]))[0]"],
    "tf.linalg.svd": ["[tf.abs(each) for each in tf.linalg.svd(x)]"],
    "tf.print": ["printed(tf, 'a:', n, tf.range(9), x[0], tf.constant(0.1), [n], sep='|')"],
    "tf.shape": ["tf.shape(x)[:1] * 2, tf.shape(x) // 2, tf.shape(x) + 1, tf.shape(x).numpy()"],
    "tf.train.Checkpoint": ["checkpoints(tf)"],
}
