"""The table of `model.summary()` in HTML, for notebooks."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from deepkit.layers.state import all_layers
from deepkit.models.summary import summary_table

if TYPE_CHECKING:
    from deepkit.models.model import Model


def html_table(model: Model) -> str:
    """Return the layers, nested ones too. Colours are left to the notebook's theme."""
    has_frozen = any(layer.weights and not layer.trainable for layer in all_layers(model))
    (heading, *rows), totals = summary_table(model, True, has_frozen)

    def row(cells: list[str], tag: str) -> str:
        sides = ("right" if name == "Param #" else "left" for name in heading)
        parts = (
            f'<{tag} style="text-align: {side}; white-space: pre">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    # The classes keep MathJax from making a formula of a name with dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>Model: {escape(model.name)}</b></p>"
        f"<table><thead>{row(heading, 'th')}</thead>"
        f"<tbody>{''.join(row(cells, 'td') for cells in rows)}</tbody></table>"
        f"<p>{'<br>'.join(map(escape, totals))}</p></div>"
    )
