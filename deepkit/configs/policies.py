"""Dtype policies: in which dtype a layer keeps its weights, and in which it computes."""

from __future__ import annotations

from typing import Any, Self

from deepkit.configs.registry import Config
from deepkit.core.dtypes import name_of_dtype
from deepkit.core.errors import suggestion
from deepkit.core.watched import defaults

_MIXED = ("mixed_float16", "mixed_bfloat16")


class DTypePolicy(str):
    """A layer's `variable_dtype` and `compute_dtype`. It is also its own `name`, as text.

    Under "mixed_float16" and "mixed_bfloat16", weights are float32, and are rounded to 16 bits
    where a layer reads them. Any other name is one dtype for both. None is `floatx()`.

    >>> policy = deepkit.DTypePolicy("mixed_float16")
    >>> policy.variable_dtype, policy.compute_dtype
    ('float32', 'float16')
    """

    name: str
    variable_dtype: str
    compute_dtype: str

    def __new__(cls, name: Any = None) -> Self:
        text = name if isinstance(name, str) else ""
        if "_from_" in text:
            raise NotImplementedError(f"deepkit has no quantization, so {name!r} can't work.")
        if text.startswith("mixed") and text not in _MIXED:
            raise ValueError(f"There is no dtype policy {name!r}. {suggestion(name, _MIXED)}")
        compute = name_of_dtype(text.removeprefix("mixed_") or name)
        self = super().__new__(cls, text if text in _MIXED else compute)
        self.name, self.compute_dtype = str(self), compute
        self.variable_dtype = "float32" if text in _MIXED else compute
        return self

    def __init__(self, name: Any = None) -> None:
        super().__init__()

    def get_config(self) -> Config:
        """Return the arguments for `from_config`."""
        return {"name": self.name}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Make a policy from what `get_config` returned."""
        return cls(**config)

    def __repr__(self) -> str:
        return f'<DTypePolicy "{self.name}">'


def get(identifier: Any) -> DTypePolicy:
    """Return the policy that a name, a dtype or a description stands for. None is the global one.

    >>> deepkit.dtype_policies.get("mixed_bfloat16").compute_dtype
    'bfloat16'
    """
    if isinstance(identifier, dict):
        config = identifier.get("config", {})
        if "name" not in config:
            kind = identifier.get("class_name")
            raise NotImplementedError(f"deepkit has no quantization, so a {kind} can't work.")
        identifier = config["name"]
    return DTypePolicy(defaults.policy if identifier is None else identifier)


def serialize(dtype_policy: DTypePolicy) -> Config:
    """Describe a policy as Keras does, for `deserialize`."""
    config = get(dtype_policy).get_config()
    return {
        "module": "keras",
        "class_name": "DTypePolicy",
        "config": config,
        "registered_name": None,
    }


def deserialize(config: Config) -> DTypePolicy:
    """Make the policy that `serialize` described."""
    return get(config)
