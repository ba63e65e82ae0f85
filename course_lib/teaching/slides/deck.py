"""A deck as one HTML file. Its scripts, figures and formulas are inside it, so it works offline."""

import base64
import html
import re
from importlib.resources import files
from pathlib import Path

import nbformat
import ziamath
from nbconvert import SlidesExporter
from nbformat.v4 import new_markdown_cell, new_notebook

from course_lib.teaching.slides.outline import build_slides

# Code is matched first, so that a dollar sign in it does not open a formula.
CODE_OR_FORMULA = re.compile(r"`[^`]*`|\$\$(.+?)\$\$|(?<!\\)\$(?!\s)(.+?)\$", re.DOTALL)
# A deck is one file, so a link to another file of the course would be broken.
RELATIVE_LINK = re.compile(r"\[([^\]]+)\]\([\w./]+\.(?:ipynb|md)(?:#[\w-]+)?\)")
REVEAL_FILES = {
    "style": "dist/reveal.css",
    "script": "dist/reveal.js",
    "notes_script": "plugin/notes/notes.js",
}
FONT_SIZE = 16  # of a formula's SVG, which is then scaled with the text around it


def render_deck(lesson_path: Path) -> str:
    """Return the HTML of the lesson's deck."""
    cells = []
    for slide in build_slides(nbformat.read(lesson_path, as_version=4)):
        for slide_type, text in (("slide", slide.content), ("notes", slide.notes)):
            source = CODE_OR_FORMULA.sub(_render_formula, RELATIVE_LINK.sub(r"\1", text))
            metadata = {"slideshow": {"slide_type": slide_type}}
            cells.append(new_markdown_cell(source, metadata=metadata))
    if not cells:
        raise ValueError(f"{lesson_path.name} has no cell with the tag 'slide'.")
    reveal_directory = files("sphinx_revealjs") / "_static" / "revealjs"
    resources = {
        name: (reveal_directory / path).read_text(encoding="utf-8")
        for name, path in REVEAL_FILES.items()
    }
    template = Path(__file__).with_name("deck.html.j2").read_text(encoding="utf-8")
    exporter = SlidesExporter(raw_template=template)
    resources["title"] = lesson_path.stem.replace("_", " ")
    return exporter.from_notebook_node(new_notebook(cells=cells), {"deck": resources})[0]


def _render_formula(match: re.Match[str]) -> str:
    display_latex, inline_latex = match.groups()
    if not (latex := display_latex or inline_latex):
        return match[0]
    latex = " ".join(latex.split())
    formula = ziamath.Latex(latex, size=FONT_SIZE, inline=display_latex is None)
    width = formula.getsize()[0] / FONT_SIZE * (1.4 if display_latex else 1.05)
    source = f"data:image/svg+xml;base64,{base64.b64encode(formula.svg().encode()).decode()}"
    kind = "display-formula" if display_latex else "inline-formula"
    alt = html.escape(latex).replace("|", "&#124;")  # A bar would end a table cell.
    return f'<img class="{kind}" style="width: {width:.2f}em" alt="{alt}" src="{source}">'
