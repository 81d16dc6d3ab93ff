"""A Sphinx extension that keeps the manual's pages in plain Markdown, and checks that the manual is complete.

It makes the sidebar from the lists in docs/index.md, and links each `pk.name` in the text to the reference.
"""

import inspect
import re
from functools import cached_property

from docutils import nodes
from pygments.lexer import RegexLexer, words
from pygments.lexers.special import TextLexer
from pygments.token import Comment, Keyword, Name, Number, Text
from sphinx.addnodes import desc_signature, pending_xref
from sphinx.transforms import SphinxTransform
from sphinx.util import logging

import pamelakit as pk
from pamelakit import notebook

logger = logging.getLogger(__name__)

LISTED_PAGE = re.compile(r"^- \[([^]]+)\]\(([^)#]+)\.md\)", re.MULTILINE)
DOTTED_NAME = re.compile(r"(\w+)\.(\w+(?:\.\w+)*)(?:\(.*\))?")
# What the manual's examples call an object of each class.
VARIABLES = {
    "diagnosis": "Diagnosis",
    "explorer": "notebook.Explorer",
    "fit": "Fit",
    "model": "Model",
    "plan": "Plan",
    "profile": "Profile",
    "reduction": "Reduction",
    "study": "Study",
    "trace": "Trace",
}


class PamelaLexer(RegexLexer):
    """Highlights the blocks that are marked `pamela`."""

    declarations = ("numeric", "parameter", "resource", "process", "channel", "import", "shared", "output", "required")
    control = ("seq", "par", "if", "else", "while", "using", "use", "delay", "wait", "signal")
    tokens = {  # noqa: RUF012  (Pygments reads this attribute of the class.)
        "root": [
            (r"[#%].*", Comment),
            (words(declarations + control, suffix=r"\b"), Keyword),
            (r"\d[\w.]*", Number),
            (r"\w+", Name),
            (r"[\s\S]", Text),
        ]
    }


def add_contents(app, docname, source):
    """Give the first page a hidden table of contents for each of its sections that lists pages."""
    if docname != app.config.root_doc:
        return
    preamble, *sections = source[0].split("\n## ")
    for section in sections:
        caption = section.partition("\n")[0]
        entries = "\n".join(f"{title} <{page}>" for title, page in LISTED_PAGE.findall(section))
        if entries:
            preamble += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"
    source[0] = "\n## ".join([preamble, *sections])


class LinkPublicNames(SphinxTransform):
    """Links code such as `pk.load` or `fit.plan(P=8)` to the reference. A `pk.name` that is not there is an error."""

    default_priority = 500

    def apply(self):
        for literal in list(self.document.findall(nodes.literal)):
            match = DOTTED_NAME.fullmatch(literal.astext())
            if not match or is_in_link_or_heading(literal):
                continue
            owner, name = match.groups()
            if owner == "pk" and name != "__version__":
                target = name
            elif is_documented_member(VARIABLES.get(owner, owner), name):
                target = f"{VARIABLES.get(owner, owner)}.{name}"
            else:
                continue
            link = pending_xref(refdomain="py", reftype="obj", reftarget=f"pamelakit.{target}", refdoc=self.env.docname)
            link.source = literal.source
            link.line = literal.line
            literal.replace_self(link)
            link.append(literal)


def is_documented_member(class_name, name):
    """Return whether a public class has a method or a property of this name, which gets an entry in the reference."""
    if class_name == "notebook.Explorer":
        member = vars(notebook.Explorer).get(name)
    elif class_name in pk.__all__:
        member = vars(getattr(pk, class_name)).get(name)
    else:
        return False
    return inspect.isfunction(member) or isinstance(member, property | cached_property)


def is_in_link_or_heading(node):
    while node is not None:
        if isinstance(node, nodes.reference | pending_xref | nodes.title | desc_signature):
            return True
        node = node.parent
    return False


def skip_constructors(app, what, name, obj, skip, options):
    """Leave out the constructors, since users get each object from a call."""
    if name in ("__init__", "__new__"):
        return True
    return None


def shorten_property_functions(app, what, name, obj, options, lines):
    """Keep only the summary of each property function but the first, since they all have the same arguments."""
    is_property_function = name.startswith("pamelakit.ats.") and "Return a test that has this problem" in " ".join(
        lines
    )
    if is_property_function and name != "pamelakit.ats.late_sender":
        del lines[2:]


def restore_property_text(app, what, name, obj, options, lines):
    """Show a property's docstring as it was written. Napoleon takes the words before its first colon for a type."""
    if what == "property":
        lines[:] = [*inspect.getdoc(obj).splitlines(), ""]


def check_completeness(app, env):
    """Warn of each page that the contents lack, and of each public name that the reference lacks."""
    listed = {page for pages in env.toctree_includes.values() for page in pages}
    for page in sorted(env.found_docs - listed - {app.config.root_doc}):
        logger.warning(f"{page}.md is in no contents list. Add a line for it to one of the lists in docs/index.md.")
    documented = env.domains["py"].objects
    for module in (pk, pk.ats, pk.library, notebook):
        for name in module.__all__:
            if f"{module.__name__}.{name}" not in documented:
                logger.warning(f"{module.__name__}.{name} is public. Add it to a page in docs/reference/.")


def setup(app):
    app.add_lexer("pamela", PamelaLexer)
    app.add_lexer("csv", TextLexer)
    app.add_transform(LinkPublicNames)
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", skip_constructors)
    app.connect("autodoc-process-docstring", shorten_property_functions)
    app.connect("autodoc-process-docstring", restore_property_text)
    app.connect("env-check-consistency", check_completeness)
    return {"parallel_read_safe": True}
