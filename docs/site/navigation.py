"""Joins the Markdown pages into a site, so that they need none of Sphinx's markup themselves."""

import posixpath
import shutil
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx


def toctree(*lines: str) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", *lines, "```", ""])


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    if page == app.config.root_doc:
        for caption, names in app.config.sections.items():
            pages = [posixpath.normpath(f"docs/{name}") for name in names]
            present = [each for each in pages if each in app.env.found_docs]
            source[0] += toctree(f":caption: {caption}", *present)
    elif page == "datasets/README":
        source[0] += toctree(":glob:", "*")


def unlink_what_the_site_lacks(app: Sphinx, tree: nodes.document) -> None:
    """Keep only the text of a link to a folder of the repository, or to a page outside the site."""
    folder = Path(app.env.doc2path(app.env.docname)).parent
    for link in list(tree.findall(addnodes.pending_xref)):
        if link["reftype"] != "myst":
            continue
        target = link["reftarget"]
        if link["refdomain"] == "doc":
            is_elsewhere = (
                target not in app.env.found_docs and (app.srcdir / f"{target}.md").exists()
            )
        else:
            is_elsewhere = not target.startswith("#") and (folder / target).is_dir()
        if is_elsewhere:
            link.replace_self(link.children)


def add_front_page(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.add_config_value("sections", {}, "env")
    app.connect("source-read", add_contents)
    app.connect("doctree-read", unlink_what_the_site_lacks)
    app.connect("build-finished", add_front_page)
