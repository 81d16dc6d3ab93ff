"""The settings of the manual's site, which `make docs` builds.

Sphinx reads from the repository's root, so that a relative link means the same in the site as in a repository viewer.
"""

import sys
from pathlib import Path

import pamelakit

sys.path.insert(0, str(Path(__file__).parent / "_sphinx"))

project = "pamelakit"
release = pamelakit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext", "manual"]

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs", "docs/**"]
myst_heading_anchors = 4
smartquotes = False  # They would turn the two hyphens of an option into a dash.
highlight_language = "none"

# A docstring gives each type in words, such as "list of str". Only our own classes can be linked without a network.
nitpicky = True
nitpick_ignore_regex = [("py:(class|exc)", r"(?!pamelakit\.).*")]
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True}
autodoc_class_signature = "separated"  # Users get results from calls, and do not construct them.
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"pamelakit {release}"
html_extra_path = ["_sphinx/root"]
html_show_copyright = False
html_copy_source = False
html_show_search_summary = False  # A page that is opened from a file may not fetch the others to quote them.
