"""`Model.diagnose` and `Model.show_step`. Their work is imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from deepkit.core.aliases import Nest
from deepkit.core.errors import short_traceback
from deepkit.core.variable import Variable

if TYPE_CHECKING:
    from deepkit.teaching.diagnosis.report import Report
    from deepkit.teaching.working.blackboard import Working


@short_traceback
def diagnose(self: Any, x: Nest, y: Nest = None, validation_data: Nest = None) -> Report:
    """Find out why the model doesn't learn, by experiments that leave it as it is.

    Give it the data that `fit` got, before or after training. The report holds the findings, the
    likeliest cause first; a sound model gets none. Print it, or let a notebook draw it.

    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> model = deepkit.Sequential([layers.Dense(1, activation="relu")])
    >>> model.compile("sgd", "mse")
    >>> model.diagnose(x, x.sum(axis=1))[0].title
    "The model can't reach its targets"
    """
    from deepkit.teaching.diagnosis.examination import examine

    return examine(self, x, y, validation_data)


@short_traceback
def show_step(
    self: Any,
    x: Nest,
    y: Nest = None,
    weight: Variable | str | None = None,
    index: int | Sequence[int] | None = None,
    print_fn: Callable[[str], Any] | None = None,
) -> Working:
    """Show one training step on this batch with all its working. The model stays as it is.

    It goes forward through the layers, to the loss, back by the chain rule, and through the
    optimizer's update of one number: that at `index` of `weight`, a variable or its path. Small
    arrays are written out, and large ones summed up and, in a notebook, drawn.

    >>> model = deepkit.Sequential([layers.Dense(1, use_bias=False, kernel_initializer="ones")])
    >>> model.compile(deepkit.optimizers.SGD(0.125), "mse")
    >>> working = model.show_step(np.array([[2.0]]), np.array([3.0]), print_fn=len)
    >>> print(*str(working).splitlines()[-3:], sep="\\n")
        new_w = w - rate * g
              = 1 - 0.125 * (-4)
              = 1.5
    """
    from deepkit.teaching.working.blackboard import shown_step

    return shown_step(self, x, y, weight, index, print_fn)
