"""What a GPU would do with a graph, found without one: every library call is taken to work."""

from unittest import mock

from deepkit.compiler.cuda import cudnn, lowering
from deepkit.compiler.cuda.launches import plan_for
from deepkit.compiler.cuda.libraries import Options
from deepkit.compiler.fusion import LIBRARY_CALLS

_OPTIONS = Options("gpu:0")


def ops_outside_the_graph(graph, reads=(), writes=()):
    """Return the names of the ops that would interrupt a step's CUDA graph."""
    with (
        mock.patch.object(cudnn, "convolution_for"),
        mock.patch.object(lowering, "call_for"),
        mock.patch.object(lowering, "_compute_capability", lambda: 90),
    ):
        plan = plan_for(graph, list(reads), list(writes), _OPTIONS)
    names = set()
    for node in (group.nodes[0] for group in plan.groups if not group.native):
        if node.name in ("scan", "switch"):
            for inner in node.params.get("branches") or [node.params["body"]]:
                names |= ops_outside_the_graph(inner)
        elif node.name not in LIBRARY_CALLS and not lowering.has_scatter_kernel(node, _OPTIONS):
            names.add(node.name)
    return names
