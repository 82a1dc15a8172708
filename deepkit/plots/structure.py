"""A model's layers, and how they are connected."""

from __future__ import annotations

import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from deepkit.configs.arguments import number
from deepkit.core import nest
from deepkit.core.dtypes import name_of_dtype
from deepkit.core.errors import one_of
from deepkit.core.variable import Substitution
from deepkit.files import write_atomically
from deepkit.layers.input import InputLayer
from deepkit.layers.layer import Layer
from deepkit.layers.network import Network
from deepkit.layers.shapes import placeholders_for
from deepkit.layers.state import all_layers, is_model, is_sequential, network_of, state_of
from deepkit.plots.diagram import Diagram, Line, draw
from deepkit.plots.folding import LayerBox, folded
from deepkit.plots.style import MUTED, PANEL, WEIGHTS
from deepkit.symbolic import KerasTensor, name_of, source_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

_MOST_UNFOLDED = 30  # boxes


class _Shown(NamedTuple):
    shapes: bool
    dtype: bool
    names: bool
    nested: bool
    activations: bool
    trainable: bool


def _graph_of(model: Model) -> Network | None:
    """Return a model's graph. A subclass has one if its `call` also works on placeholders."""
    shapes = next(iter((state_of(model).build_shapes or {}).values()), None)
    if network_of(model) or shapes is None:
        return network_of(model)
    before = {each: ([*each.calls], [*each.losses]) for each in map(state_of, all_layers(model))}
    names = (f"input_{n}" for n in itertools.count(1))
    try:
        inputs = nest.map_leaves(
            lambda x: InputLayer(batch_shape=(None, *x.shape[1:]), name=next(names)).output,
            placeholders_for(shapes),
        )
        with Substitution():
            return Network(inputs, model.call(inputs))
    except Exception:  # user code that needs real numbers can fail in any way
        return None
    finally:
        for state, (calls, losses) in before.items():
            state.calls, state.losses = calls, losses


def _box(source: Any, outputs: list[KerasTensor], shown: _Shown) -> LayerBox:
    is_layer = isinstance(source, Layer)
    kind = type(source).__name__ if is_layer else name_of(outputs[0])
    name = source.name if shown.names and is_layer else None
    activation = getattr(source, "activation", None)
    if activation is not None:
        activation = getattr(activation, "__name__", type(activation).__name__)
    learns = is_layer and bool(source.trainable_weights)
    details, results = [], []
    if shown.activations and activation is not None:
        details.append(Line(activation))
    if shown.trainable and is_layer and source.weights:
        details.append(Line("trainable" if learns else "frozen"))
    if shown.shapes or shown.dtype:
        for x in outputs:
            parts = [str(x.shape)] * shown.shapes + [name_of_dtype(x.dtype)] * shown.dtype
            results.append(Line(" ".join(parts), MUTED))
    is_open = shown.nested and is_model(source) and source.layers
    inside = _diagram(source, shown) if is_open else None
    fill = "white" if is_open or isinstance(source, InputLayer) else WEIGHTS if learns else PANEL
    return LayerBox.of(kind, name, details, results, fill, inside, traits=(activation, learns))


def _count(diagram: Diagram) -> int:
    return sum(_count(box.inside) if box.inside else 1 for box in diagram.boxes)


def _diagram(model: Model, shown: _Shown) -> Diagram:
    diagram, network = Diagram(), _graph_of(model)
    if network is None:
        is_line = is_sequential(model)
        for n, layer in enumerate(model.layers):
            diagram.add(_box(layer, [], shown), [n - 1] if is_line and n else [])
        if not diagram.boxes:
            diagram.add(_box(model, [], shown))
        return diagram
    boxes = {}
    for x in network.inputs:
        boxes[x] = diagram.add(_box(source_of(x), [x], shown))
    for call in network.calls:
        box = _box(call.function, call.outputs, shown)
        place = diagram.add(box, dict.fromkeys(boxes[x] for x in call.inputs))
        boxes = dict.fromkeys(call.outputs, place) | boxes
    return diagram


def plot_model(
    model: Model,
    to_file: str | os.PathLike[str] | None = "model.png",
    show_shapes: bool = False,
    show_dtype: bool = False,
    show_layer_names: bool = False,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: float = 200,
    show_layer_activations: bool = False,
    show_trainable: bool = False,
    splines: str = "ortho",
    *,
    fold: bool | None = None,
) -> Any:
    """Draw a box for each call of a layer, and write the picture unless `to_file` is None.

    Layers with trainable weights are yellow. Shapes and dtypes are those of the outputs. `rankdir`
    is "TB" (top to bottom), "BT", "LR" or "RL". The file's ending chooses its format: .png, .svg,
    .pdf, or .dot for Graphviz. `values` is that DOT text, which always has every layer.

    With `fold`, a block that recurs is one box in the model, and is drawn once beside it. Blocks
    count as the same if they connect the same kinds of layers in the same way, whatever their
    names and sizes. By default, a diagram of more than 30 boxes is folded.

    >>> model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)])
    >>> "(None, 2)" in deepkit.utils.plot_model(model, None, show_shapes=True).values
    True
    """
    if not is_model(model):
        raise TypeError(f"`plot_model` draws a model, but got {model!r}.")
    if not model.built:
        raise ValueError(
            f"{model.name!r} hasn't seen an input yet, so its shapes are unknown. Begin it with "
            "`Input(shape)`, or call it on data first."
        )
    one_of("rankdir", rankdir, ("TB", "BT", "LR", "RL"))
    one_of("splines", splines, ("ortho", "curved", "spline", "polyline", "line"))
    shown = (show_shapes, show_dtype, show_layer_names, expand_nested, show_layer_activations)
    diagram = _diagram(model, _Shown(*map(bool, (*shown, show_trainable))))
    if fold is None:
        fold = _count(diagram) > _MOST_UNFOLDED
    drawn = folded(diagram) if fold else diagram
    # Not in pyplot, or a course's next `plt.plot` would draw over the diagram.
    figure = draw(drawn, rankdir, splines, number("dpi", dpi, 1), in_pyplot=False)
    figure.values = diagram.to_dot(rankdir, splines)
    if to_file is not None:
        path = Path(to_file)
        if not path.absolute().parent.is_dir():
            raise FileNotFoundError(f"There is no folder {path.parent} to write the picture to.")
        kind = path.suffix[1:].lower() or "png"
        is_text = kind in ("dot", "gv")
        write_atomically(
            path, figure.values.encode() if is_text else figure.encoded(kind, dpi=figure.dpi)
        )
    return figure
