"""The layer that is made from a plain function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Self

from deepkit import ops
from deepkit.configs.configurable import as_plain
from deepkit.configs.registry import Config, CustomObjects, custom_object_scope, name_lambdas
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.errors import TracedValueError
from deepkit.layers.calling import Args, Kwargs, infer_outputs, traced_outputs
from deepkit.layers.layer import Layer
from deepkit.layers.shapes import placeholders_for, shapes_of

_ROLES = ("function", "output_shape", "mask")  # the arguments that may be functions


class Lambda(Layer):
    """Returns `function(inputs, **arguments)`. The function computes with `deepkit.ops`.

    It is given `training` and `mask` if it has such parameters. The `mask` argument here is the
    output's mask, or a function of the inputs and their mask. `output_shape` is one sample's, or a
    function of the input's whole shape; it is needed only where `function` can't be traced.

    Files hold no code. To load one, pass the function in `custom_objects`, under its own name or,
    if it is a `lambda`, under the layer's.

    >>> layers.Lambda(lambda x: x**2)(np.array([1.0, 3.0]))
    Tensor([1., 9.])
    """

    __not_in_config__ = frozenset(_ROLES)

    def __init__(
        self,
        function: Function,
        output_shape: Nest = None,
        mask: Nest = None,
        arguments: Config | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(function):
            raise TypeError(f"Lambda takes a function, as in `lambda x: 2 * x`, not {function!r}.")
        self.function, self.mask, self.arguments = function, mask, dict(arguments or {})
        self._output_shape, self.supports_masking = output_shape, mask is not None

    def call(self, inputs: Nest, mask: Nest = None, training: bool | None = None) -> Nest:
        wanted = _parameter_names(self.function)
        offers = {"mask": mask, "training": training}
        taken = {name: value for name, value in offers.items() if name in wanted}
        return self.function(inputs, **(taken | self.arguments))

    def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
        if callable(self.mask):
            return self.mask(inputs, mask)
        return None if self.mask is None else ops.convert_to_tensor(self.mask)

    def get_config(self) -> Config:
        given = zip(_ROLES, (self.function, self._output_shape, self.mask), strict=True)
        described = {role: _describe(value) for role, value in given if value is not None}
        return super().get_config() | described

    @classmethod
    def from_config(
        cls, config: Config, custom_objects: CustomObjects = None, safe_mode: bool | None = None
    ) -> Self:
        """Make the layer that `get_config` described, looking its functions up by name.

        A config holds no code, so no `safe_mode` runs any.
        """
        kept = {key: x.function for key, x in config.items() if isinstance(x, _Description)}
        with custom_object_scope(custom_objects):
            return super().from_config(name_lambdas(config | kept, config.get("name", "lambda")))


@infer_outputs.register
def _outputs_of_function(layer: Lambda, args: Args, kwargs: Kwargs) -> Nest:
    """Trace the function, which also tells the dtype. `output_shape` is for when that fails."""
    try:
        return traced_outputs(layer, args, kwargs)
    except TracedValueError as error:
        if layer._output_shape is None:
            error.__notes__ = ["Use `deepkit.ops` in the function, or give `output_shape`."]
            raise
    if callable(layer._output_shape):
        return placeholders_for(layer._output_shape(shapes_of(args[0])), layer.compute_dtype)
    batch = nest.leaves(args[0])[0].shape[0]
    samples = placeholders_for(layer._output_shape, layer.compute_dtype)
    return nest.map_leaves(lambda x: placeholders_for((batch, *x.shape), x.dtype), samples)


def _parameter_names(function: Function) -> Any:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # some functions that are written in C don't tell
        return ()


class _Description(dict[str, Any]):
    """A function's entry in a config. Until it is written to a file, it keeps the function too."""

    function: Callable[..., Any]


def _describe(value: object) -> Any:
    if not callable(value) or isinstance(value, Layer):
        return as_plain(value)
    description = _Description(as_plain(value, exactly=True))
    description.function = value
    return description
