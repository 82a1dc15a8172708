"""Layers that hand their input on as it is."""

from __future__ import annotations

from typing import Any

from deepkit import regularizers
from deepkit.core.aliases import Nest
from deepkit.layers.layer import Layer


class Identity(Layer):
    """Returns its input. It gives a tensor a name, or fills a place where a layer is wanted.

    >>> layers.Identity()(np.array([1.0, 2.0]))
    Tensor([1., 2.])
    """

    supports_masking = True

    def call(self, inputs: Nest) -> Nest:
        return inputs


class ActivityRegularization(Identity):
    """Returns its input, and adds `l1 * sum(|x|) + l2 * sum(x**2)` for each sample to the loss.

    >>> penalty = layers.ActivityRegularization(l1=0.5)
    >>> _ = penalty(np.array([[1.0, -3.0]]))
    >>> penalty.losses
    [Tensor(2.)]
    """

    __not_in_config__ = frozenset({"activity_regularizer"})

    def __init__(self, l1: float = 0.0, l2: float = 0.0, **kwargs: Any) -> None:
        super().__init__(activity_regularizer=regularizers.L1L2(l1, l2), **kwargs)

    @property
    def l1(self) -> float:
        """The factor of the absolute values."""
        return float(self.activity_regularizer.l1)

    @property
    def l2(self) -> float:
        """The factor of the squares."""
        return float(self.activity_regularizer.l2)
