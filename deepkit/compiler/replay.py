"""A graph run one op at a time: where there is no compiler, or it wouldn't pay."""

from __future__ import annotations

from collections.abc import Sequence

from deepkit.core.aliases import Array
from deepkit.core.devices import copied, current_device, moved
from deepkit.core.graph import Graph
from deepkit.core.tensor import Tensor, wrap
from deepkit.core.variable import Variable, commit, stored


class Replay:
    """Runs a graph op by op, on NumPy or CuPy."""

    def __init__(self, graph: Graph, reads: list[Variable], writes: list[Variable]) -> None:
        self.graph, self.reads, self.writes = graph, reads, writes

    def evaluate(self, arguments: Sequence[Array]) -> list[Tensor]:
        """Return the results and the variables' new values, without assigning those."""
        # Copies, since a result may be a view of an argument that its owner goes on to change.
        tensors = [wrap(moved(copied(array), current_device())) for array in arguments]
        return self.graph.evaluate([*tensors, *map(stored, self.reads)])

    def run(self, arguments: Sequence[Array]) -> list[Tensor]:
        outputs = self.evaluate(arguments)
        count = len(outputs) - len(self.writes)
        commit(dict(zip(self.writes, outputs[count:], strict=True)))
        return outputs[:count]

    def explain(self) -> str:
        return "Nothing is fused. One by one: " + ", ".join(node.name for node in self.graph.nodes)
