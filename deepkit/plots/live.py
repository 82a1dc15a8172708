"""A figure that is drawn again and again: in a notebook, in a window, or into a file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deepkit.files import going_on_if_busy, write_atomically
from deepkit.messages import ipython_shell, say
from deepkit.plots.training import curves


def _in_notebook() -> bool:
    return hasattr(ipython_shell(), "kernel")


class LiveView:
    def __init__(self, path: Path | None) -> None:
        self.path, self.figure, self._output = path, None, None

    def show(self, history: Any, metrics: str | Sequence[str] | None) -> None:
        from matplotlib import pyplot

        is_first = self.figure is None
        if self.figure is not None:
            self.figure.clear()
        figure = self.figure = curves(history, metrics, into=self.figure)
        is_window = figure.canvas.required_interactive_framework and not _in_notebook()
        if is_window and self.path is None:
            if is_first:
                figure.show()
            figure.canvas.draw_idle()
            figure.canvas.flush_events()
            return
        if is_first and figure.canvas.manager:
            pyplot.close(figure)
        if _in_notebook():
            from IPython.display import display

            if self._output is None:
                self._output = display(figure.for_notebook(), raw=True, display_id=True)
            else:
                self._output.update(figure.for_notebook(), raw=True)
        elif self.path is None:
            self.path = Path("curves.png")
            say(f"There is no display, so the curves go to {self.path.absolute()}")
        if self.path is not None:
            with going_on_if_busy():
                write_atomically(self.path, figure.encoded(self.path.suffix[1:].lower() or "png"))
