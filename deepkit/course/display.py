"""Showing things in the way that suits the place: under a notebook's cell, or from a script."""

from __future__ import annotations

import inspect
import pkgutil
import textwrap
from collections.abc import Mapping
from typing import Any

from deepkit.core.errors import one_of
from deepkit.messages import ipython_shell

# Notebooks name a topic and not a function, so they outlive a move of deepkit's private code.
_SOURCES = {
    "reverse mode": ["autodiff.reverse:Record", "autodiff.reverse:sweep"],
    "dense": ["layers.basic.dense:Dense", "layers.basic.affine:activate"],
    "cross-entropy": [
        "ops.neural.nonlinear:log_softmax",
        "ops.neural.crossentropy:sparse_categorical_crossentropy",
    ],
    "convolution": [
        "ops.neural.convolution:_patch_matrices",
        "ops.neural.convolution:_conv_forward",
        "ops.neural.convolution:_kernel_grad_forward",
        "ops.neural.convolution:_input_grad_forward",
    ],
    "pooling": [
        "ops.neural.pooling:_max_forward",
        "ops.neural.pooling:_winners_only",
        "ops.neural.pooling:_max_vjp",
    ],
    "dropout": ["layers.basic.dropout:Dropout.call", "random.distributions:dropout"],
    "batch norm": [
        "layers.normalization.batch_normalization:BatchNormalization.call",
        "layers.normalization.batch_normalization:_move",
    ],
    "adam": ["optimizers.adam:Adam.change"],
    "attention": ["ops.neural.attention:dot_product_attention"],
}


def tell(text: str, kind: str, rich: str) -> None:
    """Print `text`. A notebook shows `rich` instead, whose media type is `kind`."""
    if ipython_shell():
        from IPython.display import display

        display({"text/plain": text, kind: rich}, raw=True)
    else:
        print(text)


def show(thing: Any, name: str = "picture") -> None:
    """Show a figure or a report under the cell. A script writes `name.png`, or prints the report.

    >>> from deepkit import course
    >>> course.show("a report")
    a report
    """
    is_figure = hasattr(thing, "savefig")
    if ipython_shell():
        from IPython.display import display

        display(thing)
    elif is_figure:
        thing.savefig(f"{name}.png")
        print(f"Drew {name}.png")
    else:
        print(thing)
    if is_figure:
        from matplotlib import pyplot

        pyplot.close(thing)  # or a notebook would show it again when the cell ends


def compare(runs: Mapping[str, Any]) -> Any:
    """Return a figure of some histories' validation loss and accuracy, given by their names.

    The first run is a broad band, so that it stays visible when another has the very same curve.
    """
    from deepkit import plots

    figure = plots.curves(runs, ["val_loss", "val_accuracy"])
    for axes in figure.axes:
        legend = axes.get_legend()
        for line in axes.lines[:1] + (legend.get_lines()[:1] if legend else []):
            line.set(linewidth=7, alpha=0.35, solid_capstyle="round")
    return figure


def show_source(topic: str) -> None:
    """Show the installed deepkit's own code for a topic of the "build it yourself" lessons.

    >>> from deepkit import course
    >>> course.show_source("adam")  # doctest: +ELLIPSIS
    # deepkit/optimizers/adam.py, line ...
    def change(self, ...
    """
    parts = []
    for place in _SOURCES[one_of("topic", topic, tuple(_SOURCES))]:
        lines, first = inspect.getsourcelines(pkgutil.resolve_name(f"deepkit.{place}"))
        file = place.partition(":")[0].replace(".", "/")
        parts.append(f"# deepkit/{file}.py, line {first}\n{textwrap.dedent(''.join(lines))}")
    code = "\n\n".join(parts)
    tell(code, "text/markdown", f"```python\n{code}```")
