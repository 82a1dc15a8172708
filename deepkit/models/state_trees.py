"""A model's variables as nested dicts, keyed by the steps of their paths."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from deepkit.core.errors import one_of, suggestion
from deepkit.core.variable import Transaction, Variable
from deepkit.training.objectives import CompiledMetrics

if TYPE_CHECKING:
    from deepkit.models.model import Model


def _by_path(model: Model) -> dict[str, Variable]:
    optimizer = getattr(model, "optimizer", None)
    metrics = [
        each
        for metric in model.metrics
        for each in (metric.metrics if isinstance(metric, CompiledMetrics) else [metric])
    ]
    kinds = ("trainable_variables", "non_trainable_variables")
    named = [(f"{kind}/{v.path}", v) for kind in kinds for v in getattr(model, kind)]
    for kind, owners in (("optimizer", [optimizer] if optimizer else []), ("metrics", metrics)):
        named += [(f"{kind}_variables/{x.name}/{v.name}", v) for x in owners for v in x.variables]
    found: dict[str, Variable] = {}
    for path, variable in named:
        # Unlike weights, generators and totals often share a name. They are numbered.
        if path in found and variable in set(model.weights):
            raise ValueError(f"Two weights have the path {variable.path!r}. Name their layers.")
        options = (f"{path}_{n}" if n else path for n in range(len(found) + 1))
        found[next(option for option in options if option not in found)] = variable
    return found


def get_state_tree(model: Model, value_format: str = "backend_tensor") -> dict[str, Any]:
    """Return the weights and the optimizer's and metrics' state, in dicts nested by their paths.

    The values are tensors, or with `value_format="numpy_array"` arrays.

    >>> model = deepkit.Sequential([deepkit.Input((1,)), layers.Dense(1, name="top")], name="m")
    >>> model.get_state_tree()["trainable_variables"]["m"]["top"]["bias"]
    Tensor([0.])
    """
    one_of("value_format", value_format, ("backend_tensor", "numpy_array"))
    kinds = ("trainable", "non_trainable", "optimizer", "metrics")
    tree: dict[str, Any] = {f"{kind}_variables": {} for kind in kinds}
    for path, variable in _by_path(model).items():
        *steps, name = path.split("/")
        branch = tree
        for step in steps:
            branch = branch.setdefault(step, {})
        branch[name] = variable.numpy() if value_format == "numpy_array" else variable.value
    return tree


def set_state_tree(model: Model, state_tree: dict[str, Any]) -> None:
    """Assign all values in a tree like `get_state_tree`'s, or in a part of one; or else none."""
    variables = _by_path(model)
    with Transaction():
        for path, value in _flat(state_tree):
            if path not in variables:
                raise ValueError(f"The model has no {path!r}. {suggestion(path, variables)}")
            variables[path].assign(value)


def _flat(tree: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from ((f"{key}/{path}", leaf) for path, leaf in _flat(value))
        else:
            yield key, value
