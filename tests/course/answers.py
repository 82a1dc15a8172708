"""The lessons' answers as text and as functions, and notebooks that hold them."""

import ast
import json
import linecache

import numpy as np

import deepkit
from deepkit.course.catalogue import lessons

LESSON_OF = {name: lesson for lesson in lessons() for name in lesson.exercises}


def source_of(name, *edits, blank=False):
    """Return an exercise's function, after replacing each odd edit's text by the next one's."""
    lesson = LESSON_OF[name]
    text = lesson.without_solutions if blank else lesson.source
    (node,) = (node for node in ast.parse(text).body if getattr(node, "name", None) == name)
    head, mark, body = (ast.get_source_segment(text, node) + "\n").rpartition('"""')
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in body
        body = body.replace(old, new)
    return head + mark + body


def function_of(name, *edits, blank=False):
    names = {"np": np, "keras": deepkit, "layers": deepkit.layers, "ops": deepkit.ops}
    source = source_of(name, *edits, blank=blank)
    linecache.cache["a cell"] = (0, None, source.splitlines(keepends=True), "a cell")
    exec(compile(source, "a cell", "exec"), names)
    return names[name]


def write_notebook(path, *cells):
    entries = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": c} for c in cells]
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {"cells": entries, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    path.write_text(json.dumps(document), "utf-8")
