"""Diagrams of models and of computations, and the models' table in a notebook."""

import itertools
import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from matplotlib import pyplot

import deepkit
from deepkit import layers, ops, plots
from deepkit.plots.layout import arrange
from deepkit.utils import plot_model
from tests.helpers import assert_close
from tests.plots.test_pictures import AWKWARD, texts


def arrows(figure):
    names = dict(re.findall(r'(\w+) \[label="(\w+)', figure.values))
    return sorted((names[a], names[b]) for a, b in re.findall(r"(\w+) -> (\w+)", figure.values))


class Residual(deepkit.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(3)

    def call(self, x):
        return x + self.dense(x)


def test_a_subclass_is_drawn_with_its_branches_and_left_as_it_was():
    model = Residual()
    model(np.ones((1, 3)))
    figure = plot_model(model, None)
    assert arrows(figure) == [("Dense", "add"), ("InputLayer", "Dense"), ("InputLayer", "add")]
    assert not hasattr(model.dense, "output")
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize(
    ("rankdir", "splines"), [("TB", "ortho"), ("RL", "curved"), ("BT", "line")]
)
def test_each_choice_shows_and_names_stay_plain(rankdir, splines, tmp_path):
    inner = deepkit.Sequential([layers.Dense(2, "relu", name=AWKWARD[0])], name=AWKWARD[1])
    inner.trainable = False
    model = deepkit.Sequential([deepkit.Input((3,), name=AWKWARD[2]), inner])
    path = tmp_path / "model.dot"
    figure = plot_model(model, path, True, True, True, rankdir, True, 50, True, True, splines)
    assert {*AWKWARD, "(None, 2) float32", "relu", "frozen"} <= set(texts(figure))
    assert '\\n<b>\\"\\n' in path.read_text()
    assert texts(plot_model(model, None)) == ["InputLayer", "Sequential"]


def test_plot_model_writes_a_png_and_explains_mistakes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = deepkit.Sequential([layers.Dense(1)])
    with pytest.raises(ValueError, match="hasn't seen an input"):
        plot_model(model)
    model.build((None, 1))
    plot_model(model)
    assert (tmp_path / "model.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(FileNotFoundError, match="no folder"):
        plot_model(model, "missing/model.png")


@pytest.mark.parametrize("seed", range(5))
def test_no_box_meets_another_or_an_edge(seed):
    rng = np.random.default_rng(seed)
    widths = rng.uniform(10, 50, 15).tolist()
    edges = [pair for pair in itertools.combinations(range(15), 2) if rng.random() < 0.2]
    ranks, places, paths = arrange(widths, edges, gap=5)
    assert [(path[0], path[-1]) for path in paths] == edges
    assert all(ranks[b] == ranks[a] + 1 for path in paths for a, b in itertools.pairwise(path))
    widths += [0] * (len(ranks) - 15)
    for a, b in itertools.combinations(range(len(ranks)), 2):
        assert ranks[a] != ranks[b] or abs(places[a] - places[b]) > (widths[a] + widths[b]) / 2


def test_the_computation_graph_has_each_value_and_gradient():
    w = deepkit.Variable(3.0, name="$w_$")

    def f(x, unused):
        return ops.sin(x * w) + x if x > 0 else x

    figure = plots.computation_graph(f, 2, 1.0)
    rows = {name: numbers for name, *numbers in figure.values}
    slope = np.cos(6)
    assert_close(rows["x"], [2, 3 * slope + 1])
    assert_close(rows["$w_$"], [3, 2 * slope])
    assert_close(rows["multiply"], [6, slope])
    assert_close(rows["unused"], [1, 0])
    assert {"$w_$", "value 6", "grad 0.9602"} <= set(texts(figure))
    with pytest.raises(TypeError, match="one float tensor"):
        plots.computation_graph(lambda x: 1.0, 1.0)


def test_the_computation_graph_of_a_model_names_its_weights():
    model = deepkit.Sequential([layers.Dense(9, name="top")], name="m")
    rows = {
        name: slope for name, _, slope in plots.computation_graph(model, np.ones((2, 3))).values
    }
    assert_close(rows["m/top/bias"], np.full(9, 2))


def test_a_sum_is_one_box():
    rows = plots.computation_graph(lambda x: ops.sum(x * x), [1.0, 2.0]).values
    assert [name for name, *_ in rows] == ["x", "multiply", "sum"]
    assert_close([rows[0][2], rows[2][1]], [np.array([2, 4]), 5])


def test_a_notebook_gets_a_table_in_which_names_are_text():
    model = deepkit.Sequential(
        [deepkit.Input((3,)), layers.Dense(2, name='<i>&"')], name="<script>"
    )
    table = ET.fromstring(model._repr_html_().replace("<br>", "<br/>"))
    assert [cell.text for cell in table.iter("td")] == ['<i>&" (Dense)', "(None, 2)", "8"]
    assert table.find("p/b").text == "Model: <script>"
    assert "unbuilt" in deepkit.Sequential([layers.Dense(1)])._repr_html_()
