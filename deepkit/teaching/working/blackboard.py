"""A step written out: forward through the layers, the loss, back again, and one weight's update."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from deepkit import activations
from deepkit.configs.configurable import is_built_in
from deepkit.core.aliases import Nest
from deepkit.core.variable import Variable
from deepkit.data.streams import is_stream
from deepkit.layers.basic.affine import Affine
from deepkit.layers.basic.dense import Dense
from deepkit.messages import ipython_shell, say
from deepkit.teaching.pages import Block, Code, Heading, Page, Paragraph, Picture, number
from deepkit.teaching.watching import check_compiled, untouched
from deepkit.teaching.working.arrays import drawn, equation, is_small
from deepkit.teaching.working.step import LossTerm, Stage, Step, take_step
from deepkit.teaching.working.update import Update
from deepkit.training import feeding

_MOST_PICTURED, _MOST_TERMS = 16, 4  # layers; products that are written out in a sum


def _formula_of(thing: Any) -> str:
    """Return the first sentence of a docstring, in which deepkit's own give their formulas."""
    paragraph = " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())
    return re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0].removeprefix("Return ")


def _is_in_steps(stage: Stage) -> bool:
    """Say whether a layer's activation, if it has one, was taken as a step of its own."""
    return stage.z is not None or vars(stage.layer).get("activation") is activations.linear


def _is_dense(stage: Stage) -> bool:
    return (
        type(stage.layer).call is Dense.call and stage.inputs[0].ndim == 2 and _is_in_steps(stage)
    )


def _input_names(stage: Stage) -> list[str]:
    return ["x"] if len(stage.inputs) == 1 else [f"x{n + 1}" for n in range(len(stage.inputs))]


def _weight_name(stage: Stage, weight: Variable) -> str:
    is_plain = sum(each.name == weight.name for each in stage.weights) == 1
    return weight.name if is_plain else "/".join(weight.path.split("/")[-2:])


def _sum_of_products(left: np.ndarray, right: np.ndarray) -> str:
    terms = [
        " * ".join(f"({number(x, 4)})" if x < 0 else number(x, 4) for x in pair)
        for pair in zip(left, right, strict=True)
    ]
    return " + ".join(
        terms[:_MOST_TERMS] + [f"... ({len(terms):,} terms)"] * (len(terms) > _MOST_TERMS)
    )


def _forward(stage: Stage, is_first: bool) -> Iterator[str]:
    layer, names = stage.layer, _input_names(stage)
    if is_first or len(names) > 1:
        yield from (equation(name, "", x) for name, x in zip(names, stage.inputs, strict=True))
    result, name = (stage.y, "y") if stage.z is None else (stage.z, "z")
    if _is_dense(stage):
        x, kernel, *bias = stage.inputs[0], *stage.weights.values()
        if not all(map(is_small, (x, kernel, result))):
            yield from (equation(w.name, "", array) for w, array in stage.weights.items())
        plus: list[str | np.ndarray] = ["+", *bias] if bias else []
        yield equation(name, "x @ kernel" + " + bias" * len(bias), result, x, "@", kernel, *plus)
        if is_small(result):
            added = "".join(f" + {number(b[0], 4)}" for b in bias)
            yield (
                f"{name}[0, 0] = {_sum_of_products(x[0], kernel[:, 0])}{added} = "
                f"{number(result[0, 0], 4)}"
            )
    else:
        yield from (
            equation(_weight_name(stage, w), "", array) for w, array in stage.weights.items()
        )
        kind = type(layer).__name__
        formula = f"{kind}({', '.join(names)})"
        if _is_in_steps(stage) and kind in ("Conv1D", "Conv2D", "Conv3D"):
            formula = "sum(window of x * kernel)" + " + bias" * (len(stage.weights) > 1)
        yield equation(name, formula, result)
    if stage.z is not None:
        yield equation("y", f"{_activation_name(stage)}(z)", stage.y)


def _activation_name(stage: Stage) -> str:
    function = vars(stage.layer)["activation"]
    return getattr(function, "__name__", type(function).__name__)


def _loss(term: LossTerm) -> Iterator[Block]:
    function = getattr(term.loss, "fn", term.loss)
    about = f": {_formula_of(function)}" if is_built_in(function) else "."
    yield Paragraph(f"The output {term.name!r} meets its targets in {term.loss.name!r}{about}")
    is_mean = np.allclose(term.each.mean(), term.value, 1e-4)
    total = f"{'mean' if is_mean else 'the reduction'} of these = {number(term.value, 6)}"
    lines = [equation("predictions", "", term.predictions), equation("targets", "", term.targets)]
    yield Code("\n".join([*lines, equation("each sample's loss", "", term.each), total]))


def _shortcut(stage: Stage, terms: list[LossTerm], gradient: np.ndarray, name: str) -> str:
    """The gradient of a cross-entropy by the scores. Its formula is given only if it holds."""
    for term in (t for t in terms if np.array_equal(t.predictions, stage.y)):
        y, targets = stage.y, term.targets
        if targets.size < y.size:
            targets = targets.reshape(*y.shape[:-1], 1) == np.arange(y.shape[-1])
        targets = targets.reshape(y.shape).astype(y.dtype) if targets.size == y.size else None  # type: ignore[assignment]
        for count in (y.size // y.shape[-1], y.size) if targets is not None else ():
            if np.allclose((y - targets) / count, gradient, 1e-3, 1e-7):
                return equation(
                    name, f"(y - targets) / {count}", gradient, "(", y, "-", targets, f") / {count}"
                )
    return equation(name, "", gradient)


def _backward(stage: Stage, terms: list[LossTerm]) -> Iterator[str]:
    dy, names = stage.dy, _input_names(stage)
    if dy is None:
        yield "The loss is differentiated together with the activation, which avoids rounding to 0."
        if stage.dz is None:
            yield from (_shortcut(stage, terms, dx, "dL/dx") for dx in stage.dx if dx is not None)
            return
        yield _shortcut(stage, terms, stage.dz, "dL/dz")
    else:
        yield equation("dL/dy", "", dy)
        if stage.dz is not None and stage.slope is not None:
            formula = f"dL/dy * {_activation_name(stage)}'(z)"
            yield equation("dL/dz", formula, stage.dz, dy, "*", stage.slope)
        elif stage.dz is not None:
            yield equation("dL/dz", "dL/dy @ dy/dz", stage.dz)
    delta, out = (dy, "y") if stage.dz is None else (stage.dz, "z")
    assert delta is not None
    for weight, gradient in stage.dweights.items():
        name = _weight_name(stage, weight)
        if _is_dense(stage) and gradient.ndim == 2:
            yield equation(
                f"dL/d{name}", f"x.T @ dL/d{out}", gradient, stage.inputs[0].T, "@", delta
            )
        elif isinstance(stage.layer, Affine) and name == "bias":
            yield equation(f"dL/d{name}", f"sum of dL/d{out}, for each unit", gradient)
        else:
            yield equation(f"dL/d{name}", f"sum of dL/d{out} * d{out}/d{name}", gradient)
    for name, dx in zip(names, stage.dx, strict=True):
        if dx is not None and _is_dense(stage):
            kernel = next(iter(stage.weights.values()))
            yield equation("dL/dx", f"dL/d{out} @ kernel.T", dx, delta, "@", kernel.T)
        elif dx is not None and stage.slope is not None and stage.z is None:
            yield equation("dL/dx", "dL/dy * dy/dx", dx, delta, "*", stage.slope)
        elif dx is not None:
            yield equation(f"dL/d{name}", f"sum of dL/d{out} * d{out}/d{name}", dx)


def _update(update: Update, step: Step) -> Iterator[Block]:
    weight, place = update.weight, update.place
    yield Heading(f"4. The update, by {update.optimizer}", 3)
    yield Paragraph(
        f"Every weight moves in this way. Here w is {weight.path}{[*place]}, and g its gradient."
    )
    users = [stage for stage in step.stages if weight in stage.dweights]
    if len(users) == 1 and _is_dense(stage := users[0]) and len(place) == 2:
        delta, g = stage.dy if stage.dz is None else stage.dz, step.gradients[weight][place]
        assert delta is not None
        rest = g - stage.dweights[weight][place]
        penalty = f" + {number(rest, 4)} from its penalty" * bool(abs(rest) > 1e-4 * abs(g))
        yield Code(
            "dL/dw = "
            f"{_sum_of_products(stage.inputs[0][:, place[0]], delta[:, place[1]])}{penalty} = "
            f"{number(g, 4)}"
        )
    lines = [", ".join(f"{name} = {number(x, 6)}" for name, x in update.given.items())]
    for name, formula, with_numbers, value in update.lines:
        forms = dict.fromkeys([formula, with_numbers, number(value, 6)])
        lines += ["", f"{name} = " + f"\n{' ' * len(name)} = ".join(forms)]
    yield Code("\n".join(lines))


def _picture(arrays: Mapping[str, np.ndarray | None], is_gradient: bool) -> Iterator[Picture]:
    large = {
        n: x
        for n, x in arrays.items()
        if x is not None and x.dtype.kind in "iuf" and not is_small(x)
    }
    if large:
        yield Picture(", ".join(large), functools.partial(drawn, large, is_gradient))


class Working(Page):
    """What `model.show_step` has shown. Its numbers are those that `train_on_batch` would give.

    `loss` is the batch's. `gradients` and `new_weights` hold an array for each weight, by the
    variable. `str` is the text.
    """

    def __init__(self, step: Step) -> None:
        self._step, self._shown_in = step, None
        self.loss, self.gradients, self.new_weights = step.loss, step.gradients, step.new_weights

    def __repr__(self) -> str:
        return f"<Working of a step through {len(self._step.stages)} layers, loss {self.loss:.4f}>"

    def _show(self, print_fn: Callable[[str], Any] | None) -> None:
        shell = ipython_shell()
        if print_fn is None and hasattr(shell, "kernel"):
            self._ipython_display_()
            self._shown_in = shell.execution_count
        else:
            (print_fn or say)(str(self))

    def _ipython_display_(self) -> None:
        """The cell that made it has shown it already."""
        from IPython.display import display

        shell = ipython_shell()
        if hasattr(shell, "kernel") and shell.execution_count != self._shown_in:
            display({"text/html": self._repr_html_(), "text/plain": str(self)}, raw=True)

    def _blocks(self, is_rich: bool) -> Iterator[Block]:
        step, every = self._step, len(self._step.stages) // _MOST_PICTURED + 1
        yield Heading("1. Forward: each layer's x is the y of a layer before it", 3)
        for place, stage in enumerate(step.stages):
            yield _heading(stage)
            if vars(type(stage.layer)).get("__doc__") and not _is_dense(stage):
                yield Paragraph(_formula_of(type(stage.layer)))
            yield Code("\n\n".join(_forward(stage, not place)))
            shown = {"x": stage.inputs[0] if stage.inputs and not place else None, "y": stage.y}
            yield from _picture(shown, False) if not place % every else ()
        yield Heading("2. The loss", 3)
        for term in step.terms:
            yield from _loss(term)
        parts = [f"{t.weight:g} * " * (t.weight != 1) + number(t.value, 6) for t in step.terms]
        parts += [f"{number(step.penalty, 6)} of penalties"] * bool(step.penalty and step.terms)
        yield Code(
            " = ".join(dict.fromkeys(filter(None, ["L", " + ".join(parts), number(step.loss, 6)])))
        )
        yield Heading("3. Backward: the chain rule, from the loss to the first layer", 3)
        for place, stage in reversed([*enumerate(step.stages)]):
            if stage.dweights or any(dx is not None for dx in stage.dx):
                yield from (_heading(stage), Code("\n\n".join(_backward(stage, step.terms))))
                shown = {"dL/dy": stage.dy} | {
                    f"dL/d{_weight_name(stage, w)}": g.reshape(-1, g.shape[-1])
                    for w, g in [*stage.dweights.items()][:1]
                    if g.ndim
                }
                yield from _picture(shown, True) if not place % every else ()
        if step.update:
            yield from _update(step.update, step)
        else:
            yield Paragraph(
                "No update is shown: nothing is trained, or the optimizer searches for its step."
            )


def _heading(stage: Stage) -> Heading:
    shapes = " and ".join(str(x.shape) for x in stage.inputs)
    return Heading(
        f"{stage.layer.name} ({type(stage.layer).__name__}): {shapes} to {stage.y.shape}"
    )


def shown_step(
    model: Any, x: Nest, y: Nest, weight: Any, index: Any, print_fn: Callable[[str], Any] | None
) -> Working:
    check_compiled(model, "show_step")
    if not is_built_in(type(model).train_step) or model.optimizer is None:
        raise ValueError(
            "`show_step` follows the usual `train_step`, with the optimizer of `compile`. For a "
            "step of your own, compile one of the models inside it, and call `show_step` on that."
        )
    if is_stream(x):
        raise ValueError("`show_step` takes one batch: `show_step(*next(iter(dataset)))`.")
    batch = feeding.one_batch(model, x, y)
    with untouched(model, batch[0]):
        working = Working(take_step(model, batch, weight, index))
    working._show(print_fn)
    return working
