"""Judging one answer. A notebook's `check` and `deepkit mark` both come here, and so agree."""

from __future__ import annotations

import difflib
import html
import warnings
from typing import Any, Literal, NamedTuple

import numpy as np

from deepkit.course.display import tell
from deepkit.course.exercises import EXERCISES
from deepkit.course.exercises.answers import Answer, Blank, explained
from deepkit.course.exercises.hints import Mistake

_ROUNDS = 4  # each has other sizes and numbers, so that no stored result passes
_LOOKS = {
    "right": ("Right", "#009e73"),
    "wrong": ("Not yet", "#d1282e"),
    "blank": ("To do", "#999999"),
}


class Verdict(NamedTuple):
    outcome: Literal["right", "wrong", "blank"]
    remark: str


def judge(name: str, function: Any) -> Verdict:
    """Try an answer to the exercise `name`. NumPy's generator is left as it was."""
    exercise, state = EXERCISES[name], np.random.get_state()
    answer = Answer(function, exercise.is_by_hand)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for seed in range(_ROUNDS):
                np.random.seed(seed)
                exercise.examine(answer, np.random.default_rng(seed))
    except Blank:
        return Verdict("blank", "Put your code in the place of the `raise` line, and run the cell.")
    except Mistake as mistake:
        return Verdict("wrong", str(mistake))
    except Exception as error:  # what the answer returned, such as a model, failed in use
        return Verdict("wrong", f"Using your result raised {explained(error)}")
    finally:
        np.random.set_state(state)
    return Verdict("right", exercise.praise)


def check(answer: Any) -> None:
    """Say whether a function solves the exercise that it is named after, and if not, give a hint.

    >>> from deepkit import course
    >>> def mean_absolute_error(predictions, targets):
    ...     return np.sum(np.abs(predictions - targets))
    >>> course.check(mean_absolute_error)  # doctest: +ELLIPSIS
    Not yet: mean_absolute_error. You add the errors up, ...
    """
    name = getattr(answer, "__name__", None)
    if not callable(answer) or name is None:
        raise TypeError(
            "`check` takes the function itself, with no brackets or quotes, as in "
            f"`course.check(accuracy)`, but got a {type(answer).__name__}."
        )
    if name not in EXERCISES:
        near = "".join(f", perhaps `{n}`" for n in difflib.get_close_matches(name, EXERCISES, 1))
        raise ValueError(f"No exercise is called `{name}`. Keep the lesson's name for it{near}.")
    outcome, remark = judge(name, answer)
    word, colour = _LOOKS[outcome]
    pieces = enumerate(html.escape(remark).split("`"))
    words = "".join(f"<code>{piece}</code>" if place % 2 else piece for place, piece in pieces)
    style = f"border-left: 5px solid {colour}; background: {colour}1a; padding: 0.5em 0.8em"
    # Those classes keep MathJax from reading an error's dollar signs as a formula.
    box = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">'
    rich = f"{box}<b>{word}: {name}.</b> {words}</div>"
    tell(f"{word}: {name}. {remark}", "text/html", rich)
