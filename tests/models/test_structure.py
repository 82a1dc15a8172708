"""How layers are put together into models, cut out of them, shown, and blamed."""

import traceback

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from tests.helpers import assert_close, randn


class Stack(deepkit.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.first, self.rest = layers.Dense(4, name="first"), []
        self.rest.append(deepkit.Sequential([layers.Dense(2, name="deep")], name="rest"))

    def call(self, x):
        return self.rest[0](self.first(x))


def summary_of(model, **options):
    lines = []
    model.summary(print_fn=lines.append, **options)
    return [" ".join(line.split()) for line in lines[4:-4]]


def test_a_model_can_be_cut_anywhere(rng):
    model = deepkit.Sequential([layers.Dense(4, "relu"), layers.Dense(3), layers.Dense(2)])
    x, middle = randn(rng, 5, 3), model.layers[1]
    expected = model(x)
    front = deepkit.Model(model.inputs, middle.input)
    back = deepkit.Model(middle.input, [middle.output, model.output])
    assert_close(back(front(x)), [middle(model.layers[0](x)), expected])
    assert len(front.weights) + len(back.weights) == len(model.weights)


def test_a_cut_after_an_inner_model_takes_its_latest_output():
    inner = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(4)])
    outer = deepkit.Sequential([deepkit.Input((2,)), layers.Dense(3), inner, layers.Dense(1)])
    with pytest.raises(ValueError, match=r"get_output_at\(-1\)"):
        deepkit.Model(outer.inputs, inner.output)
    assert deepkit.Model(outer.inputs, inner.get_output_at(-1))(np.ones((1, 2))).shape == (1, 4)


def test_inputs_in_dicts_are_matched_by_key_at_any_depth():
    a, b, c = (deepkit.Input((1,)) for _ in range(3))
    model, one = deepkit.Model([{"p": a, "q": b}, c], a - b + c), np.ones((1, 1))
    assert model([{"q": one, "p": 5 * one}, 10 * one]) == 14
    with pytest.raises(ValueError, match=r"called \['p', 'q'\], but the data have \['p', 'r'\]"):
        model([{"p": one, "r": one}, one])


def test_a_sequential_model_may_begin_with_a_merge(tmp_path):
    built, called = (
        deepkit.Sequential([layers.Concatenate(), layers.Dense(1, name="top")]) for _ in range(2)
    )
    x = [np.ones((2, 3)), np.ones((2, 1))]
    built.build([(None, 3), (None, 1)])
    expected = called(x)
    assert summary_of(built)[1] == summary_of(called)[1] == "top (Dense) (None, 1) 5"
    called.save(tmp_path / "merge.keras")
    assert_close(deepkit.models.load_model(tmp_path / "merge.keras")(x), expected)


def test_a_layer_made_frozen_freezes_its_sublayers_unless_they_were_told_otherwise():
    frozen, partly = Stack(trainable=False), Stack(trainable=False)
    partly.first.trainable = True
    models = [deepkit.Sequential([deepkit.Input((3,)), inner]) for inner in (frozen, partly)]
    assert [len(model.trainable_weights) for model in models] == [0, 2]


def test_sublayers_are_built_even_if_the_output_shape_is_given():
    class Shaped(Stack):
        def compute_output_shape(self, input_shape):
            return input_shape[0], 2

    assert deepkit.Sequential([deepkit.Input((3,)), Shaped()]).count_params() == 16 + 10


def test_compute_output_shape():
    assert Stack().compute_output_shape((None, 7, 3)) == (None, 7, 2)
    assert layers.Concatenate(1).compute_output_shape([(2, 3), (2, 4)]) == (2, 7)
    attention = layers.MultiHeadAttention(2, 2, output_shape=9)
    assert attention.compute_output_shape((None, 3, 4), (None, None, 5)) == (None, 3, 9)


def test_weights_can_be_named_first_as_in_keras_2():
    weight = layers.Layer().add_weight("gain", shape=[2], initializer="ones")
    assert (weight.name, weight.numpy().tolist()) == ("gain", [1, 1])


def test_training_reaches_a_call_that_takes_any_keyword():
    class Any(layers.Layer):
        def call(self, x, **kwargs):
            return x + kwargs["training"]

    assert Any()(np.zeros(1), training=True) == 1


def test_the_summary_of_a_subclass_has_its_shapes():
    model = Stack()
    assert summary_of(model)[0] == "first (Dense) ? 0 (unbuilt)"
    model.build((None, None, 3))
    rows = ["first (Dense) (None, None, 4) 16", "rest (Sequential) (None, None, 2) 10"]
    assert summary_of(model) == rows


def test_summary_options():
    inputs, model = deepkit.Input((3,), name="in"), Stack(name="stack")
    outputs = layers.Add(name="sum")([model(inputs), inputs[:, :2]])
    whole = deepkit.Model(inputs, outputs)
    model.first.trainable = False
    rows = summary_of(whole, expand_nested=True, show_trainable=True, layer_range=["st", "st"])
    assert rows.pop().startswith("deep (Dense) (None, 2) 10 input_layer")
    assert rows == [
        "stack (Stack) (None, 2) 26 in Y",
        "first (Dense) (None, 4) 16 - N",
        "rest (Sequential) (None, 2) 10 - Y",
    ]
    lines = []
    whole.summary(line_length=50, print_fn=lines.append)
    assert max(map(len, lines)) == 50


class Faulty(layers.Layer):
    def __init__(self, fault):
        super().__init__(name="faulty")
        self.fault = fault

    def call(self, x):
        return self.fault(x)


@pytest.mark.parametrize("has_input", [True, False])
@pytest.mark.parametrize("fault", [lambda x: x @ ops.ones((5, 2)), lambda x: x.kernel])
def test_an_error_names_the_layer_the_shape_and_the_users_line(fault, has_input):
    def train():
        start = [deepkit.Input((2,))] * has_input
        model = deepkit.Sequential([*start, layers.Dense(3), Faulty(fault)])
        model.compile("sgd", "mse")
        model.fit(np.ones((4, 2)), np.ones((4, 2)), verbose=0)

    with pytest.raises(Exception, match=r"'faulty' \(Faulty\), on inputs of shape \(\w+, 3\)") as e:
        train()
    frames = traceback.extract_tb(e.value.__traceback__)
    assert frames[-1].lineno == fault.__code__.co_firstlineno
    assert len(frames) <= 5


def test_an_op_on_placeholders_reports_their_shapes():
    with pytest.raises(ValueError, match=r"`add`, on inputs of shape \(None, 3\) and \(None, 4\)"):
        deepkit.Input((3,)) + deepkit.Input((4,))


def test_stand_in_sizes_are_explained_only_where_they_show():
    with pytest.raises(ValueError, match="None was tried as 2 for the batch and as 240"):
        Faulty(lambda x: x + ops.ones((7, 4)))(deepkit.Input((None, 3)))
    with pytest.raises(ValueError, match="doesn't fit") as caught:
        layers.Conv2D(1, 3)(deepkit.Input((2, 2, 2)))
    assert not hasattr(caught.value, "__notes__")


def test_reserved_names_and_symbolic_losses_are_explained():
    model = Stack()
    with pytest.raises(AttributeError, match="`layers` is taken"):
        model.layers = [layers.Dense(1)]
    with pytest.raises(TypeError, match="inside a layer's `call`"):
        model.add_loss(ops.mean(deepkit.Input((3,))))


def test_a_placeholder_takes_its_dtype_by_name_and_is_float32_by_default():
    assert deepkit.ops.exp(deepkit.KerasTensor([None, 3])).dtype == "float32"
    assert deepkit.ops.sum(deepkit.KerasTensor((2, 3), "bool")).dtype == "int32"
    with pytest.raises(NotImplementedError, match="sparse=True"):
        deepkit.KerasTensor((2,), sparse=True)
