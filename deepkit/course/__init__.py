"""What the lessons import. `deepkit course FOLDER` writes them, and `deepkit mark FOLDER` marks.

Nothing here needs threads, processes or a compiler, so it also runs in a browser.
"""

from deepkit.course.bridge import as_op
from deepkit.course.display import compare, show, show_source
from deepkit.course.judging import check

__all__ = ["as_op", "check", "compare", "show", "show_source"]
