"""What a model asks of the data that come in: their precision, and an axis that counts samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from deepkit.compiler.state.guard import no_real_call
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import FLOAT
from deepkit.core.errors import TracedValueError
from deepkit.core.graph import Graph
from deepkit.core.levels import outside_levels
from deepkit.core.phase import learning_phase
from deepkit.core.tracer import Tracer
from deepkit.core.watched import edits
from deepkit.data.arrays import Floats
from deepkit.layers.state import all_layers, network_of, state_of, takes_ids
from deepkit.training.setup import setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model


def floats_for(model: Model) -> Floats:
    """Floats become float32, unless a layer computes in float64, or they may stand for ids."""
    setup = setup_of(model)
    if setup.floats[0] != edits.count:  # going through all layers takes a while
        is_precise = any(layer.dtype == "float64" for layer in all_layers(model))
        network, line = network_of(model), state_of(model).line
        ends = (network.inputs, network.outputs) if network else ((), ())
        takes, gives = (any(x.dtype.kind in "iu" for x in end) for end in ends)
        takes |= bool(line and takes_ids(line[0]))
        dtypes = (None if is_precise or has_ids else FLOAT for has_ids in (takes, gives))
        setup.floats = edits.count, Floats(*dtypes)
    return setup.floats[1]


def check_sample_axis(model: Model, x: Nest) -> None:
    """Refuse one flat sample where each batch of its numbers would be taken for a whole sample.

    A model with an `Input` refuses it by itself. This is for one that has only seen other data.
    """
    network = network_of(model)
    if getattr(x, "ndim", 0) != 1 or not network or not state_of(model).line:
        return
    seen = network.inputs[0].shape
    if state_of(model).start is not None or seen[1:] in ((), (1,)) or len(x) < 2:
        return
    try:
        with no_real_call(model), outside_levels(), learning_phase(False), Tracer(1) as tracer:
            model(tracer.argument((len(x),), network.inputs[0].dtype))
    except (TracedValueError, ValueError):  # the step itself goes on eagerly, or says why not
        return
    from_x = Graph(tracer.arguments, tracer.nodes, []).downstream_of(tracer.arguments)
    if any(len(x) not in value.shape for value in from_x):
        raise ValueError(
            f"The model has seen data of shape {seen}, but got shape {x.shape}, and would mix up "
            "its numbers batch by batch. The first axis must count samples: for one sample, use "
            "`x[None]`."
        )
