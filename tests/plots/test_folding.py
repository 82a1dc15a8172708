"""Folded diagrams: short, and with every layer accounted for."""

import collections

import numpy as np
import pytest

import deepkit
from deepkit import layers
from deepkit.plots.diagram import Diagram
from deepkit.plots.folding import LayerBox, folded
from deepkit.utils import plot_model

TIMES = " \N{MULTIPLICATION SIGN} "


def words(model, **options):
    figure = plot_model(model, None, **options)
    return [text.get_text().replace(TIMES, "*") for text in figure.axes[0].texts]


def resnet(stages):
    x = inputs = deepkit.Input((2,))
    for stage, blocks in enumerate(stages):
        for block in range(blocks):
            shortcut = x if block else layers.Dense(3 + stage)(x)
            inner = layers.Dense(3 + stage)(layers.Dense(2, "relu")(x))
            x = layers.ReLU()(layers.Add()([shortcut, inner]))
    return deepkit.Model(inputs, x)


def test_a_residual_network_is_its_stages_and_two_blocks():
    model = resnet([3, 4, 6, 3])
    assert words(model) == [
        *("The model", "InputLayer", "Block A", "Block B*2", "Block A", "Block B*3"),
        *("Block A", "Block B*5", "Block A", "Block B*2"),
        *("Block A", "as first used", "input", "Dense", "Dense", "Dense", "Add", "ReLU"),
        *("Block B", "as first used", "input", "Dense", "Dense", "Add", "ReLU"),
    ]
    shown = words(model, show_shapes=True)
    assert shown[shown.index("Block B*5") + 1] == "(None, 5)"
    figure = plot_model(model, None)
    assert figure.bbox.height < 1500
    assert figure.values.count('label="Add"') == 16


def test_only_a_large_model_folds_unless_told():
    assert words(resnet([4])).count("Add") == 4
    assert "Block A*3" in words(resnet([4]), fold=True)
    assert words(resnet([8]), fold=False).count("Add") == 8


def test_frozen_layers_stay_apart_and_names_stay_text():
    stack = [layers.Dense(1, name=f"${n}$", trainable=n > 3) for n in range(9)]
    model = deepkit.Sequential([deepkit.Input((1,), name="x"), *stack])
    assert words(model, fold=True, show_layer_names=True, show_trainable=True)[2:] == [
        *("Dense*4", r"from \$0\$", r"to \$3\$", "frozen"),
        *("Dense*5", r"from \$4\$", r"to \$8\$", "trainable"),
    ]


def test_blocks_fold_inside_a_nested_model_and_around_a_shared_input():
    x, context = inputs = deepkit.Input((2,)), deepkit.Input((2,))
    for _ in range(5):
        x = layers.Add()([x, layers.Multiply()([layers.Dense(2)(x), context])])
    outer = deepkit.Input((2,))
    model = deepkit.Model(outer, deepkit.Model(inputs, x)([outer, outer]))
    shown = words(model, fold=True, expand_nested=True)
    assert "Block A*5" in shown
    assert shown[-5:] == ["input", "input", "Dense", "Multiply", "Add"]


def random_network(rng):
    """Use a few random blocks again and again, with now and then a long skip."""
    diagram = Diagram()

    def add(kind, sources):
        box = LayerBox.of(kind, None, [], [], "white", None, None)
        return diagram.add(box, dict.fromkeys(sources))

    blocks = [
        [(rng.choice([*"abc"]), [n, *rng.integers(n + 1, size=rng.integers(2))]) for n in range(k)]
        for k in rng.integers(1, 6, 3)
    ]
    ends = [add("input", [])]
    for choice in rng.integers(3, size=20):
        made = ends[-1:]
        for kind, sources in blocks[choice]:
            made.append(add(f"{kind}{len(set(sources))}", [made[n] for n in sources]))
        ends.append(made[-1])
        if rng.random() < 0.1:
            ends.append(add("skip", [ends[-1], int(rng.integers(len(diagram.boxes)))]))
    return diagram


def unfolded(diagram, blocks):
    counts = collections.Counter()
    for box in diagram.boxes:
        title, _, times = box.lines[0].text.partition(TIMES)
        for _ in range(int(times or 1)):
            counts += unfolded(blocks[title], blocks) if title in blocks else {title: 1}
    del counts["input"]
    return counts


@pytest.mark.parametrize("seed", range(25))
def test_unfolding_gives_the_same_layers(seed):
    diagram = random_network(np.random.default_rng(seed))
    short = folded(diagram)
    parts = {box.lines[0].text: box.inside for box in short.boxes if box.inside}
    main = parts.pop("The model", short)
    assert len(main.boxes) < len(diagram.boxes)
    assert unfolded(main, parts) == unfolded(diagram, {})
