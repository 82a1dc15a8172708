"""Sphinx's settings for the manual's site, which `make docs` builds from the repository's root."""

import sys
from pathlib import Path

import deepkit

sys.path.insert(0, str(Path(__file__).parent))

project, release = "deepkit", deepkit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_copybutton", "navigation", "reference"]

# The pages stay where they are, so their links work in the repository and on the site alike.
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "layers/**", "datasets/**"]
exclude_patterns = [".*", "build", "deepkit", "tests"]
myst_heading_anchors = 3
nitpicky = True
highlight_language = "text"
smartquotes = False

sections = {
    "First steps": [
        "getting-started",
        "course",
        "../layers/README",
        "plots",
        "diagnose",
        "show-step",
    ],
    "Models": ["layers", "sequences", "applications", "hub", "saving"],
    "Data": ["data", "input", "../datasets/README"],
    "Training": ["training", "optimize", "distillation", "sklearn"],
    "Tensors": ["ops", "autodiff"],
    "Speed": ["compiling", "precision", "gpu", "distributed", "performance"],
    "From Keras": ["keras", "scripts", "check", "old-files"],
    "Reference": ["reference", "platforms", "architecture", "../CHANGELOG"],
}

autodoc_typehints = "none"
autodoc_use_type_comments = False
autodoc_docstring_signature = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"deepkit {release}"
html_static_path, html_css_files = ["static"], ["site.css"]
html_copy_source = html_show_copyright = html_domain_indices = False
copybutton_exclude = ".gp, .go"  # prompts and outputs
