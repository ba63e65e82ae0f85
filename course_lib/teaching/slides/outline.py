"""What each tagged cell puts on a slide, and what goes in the speaker notes."""

import html
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

HEADING = re.compile(r"^#{1,3} (.+)$", re.MULTILINE)
DISPLAY_FORMULA = re.compile(r"\$\$.+?\$\$", re.DOTALL)
BULLET_LIST = re.compile(r"(?:^- .+\n?(?:^  .+\n?)*)+", re.MULTILINE)
TABLE = re.compile(r"(?:^\|.+\n?)+", re.MULTILINE)
MAX_TABLE_ROWS = 3  # on one slide


class Slide(NamedTuple):
    """Markdown for the audience, and for the speaker."""

    content: str
    notes: str


def build_slides(notebook: Any) -> Iterator[Slide]:
    """Yield the slides of a saved lesson, in its order."""
    heading = ""
    for index, cell in enumerate(notebook.cells):
        is_tagged = "slide" in cell.metadata.get("tags", [])
        if cell.cell_type == "code" and is_tagged:
            later_prose = (c.source for c in notebook.cells[index:] if c.cell_type == "markdown")
            yield from _build_figure_slides(cell, heading, notes=next(later_prose, ""))
        if cell.cell_type != "markdown":
            continue
        prose = re.sub(r"^```.*?^```", "", cell.source, flags=re.DOTALL | re.MULTILINE)
        if is_tagged and prose.startswith("# "):
            yield from _build_opening_slides(prose)
        elif is_tagged and DISPLAY_FORMULA.search(prose):
            yield from _build_formula_slides(prose, heading)
        elif is_tagged:
            yield from _build_list_slides(prose, heading)
        heading = _find_last_heading(prose, default=heading)


def _build_opening_slides(prose: str) -> Iterator[Slide]:
    """The title, then the paragraphs up to the last question, then the learning objectives."""
    title, *paragraphs = prose.split("\n\n")
    objectives = BULLET_LIST.search(prose)
    opening = prose[: objectives.start()].split("\n\n")[1:] if objectives else paragraphs
    question_indices = [index for index, paragraph in enumerate(opening) if "?" in paragraph]
    question_end = max(question_indices, default=0) + 1
    if opening and opening[question_end - 1].endswith(":"):  # It introduces the next paragraph.
        question_end += 1
    yield Slide(title, notes="")
    question = "\n\n".join(["## The question", *opening[:question_end]])
    yield Slide(question, notes="\n\n".join(opening[question_end:]))
    if objectives:
        yield Slide(f"## Objectives\n\n{objectives[0]}", notes=prose[objectives.end() :])


def _build_formula_slides(prose: str, heading: str) -> Iterator[Slide]:
    """Each formula, under the paragraph that introduces it."""
    for formula in DISPLAY_FORMULA.finditer(prose):
        text_before = prose[: formula.start()].strip()
        introduction = HEADING.sub("", DISPLAY_FORMULA.split(text_before)[-1].split("\n\n")[-1])
        title = _find_last_heading(text_before, default=heading)
        yield Slide(f"## {title}\n\n{introduction}\n\n{formula[0]}", notes=prose)


def _build_list_slides(prose: str, heading: str) -> Iterator[Slide]:
    """The cell's first list, or else its first table, or else the whole cell."""
    if bullets := BULLET_LIST.search(prose):
        title = _find_last_heading(prose[: bullets.start()], default=heading)
        yield Slide(f"## {title}\n\n{bullets[0]}", notes=prose[bullets.end() :])
    elif table := TABLE.search(prose):
        title = _find_last_heading(prose[: table.start()], default=heading)
        header, separator, *rows = table[0].splitlines()
        for start in range(0, len(rows), MAX_TABLE_ROWS):
            lines = [f"## {title}", "", header, separator, *rows[start : start + MAX_TABLE_ROWS]]
            yield Slide("\n".join(lines), notes=prose.replace(table[0], ""))
    else:
        yield Slide(prose, notes="")


def _build_figure_slides(cell: Any, heading: str, notes: str) -> Iterator[Slide]:
    for output in cell.outputs:
        if image := output.get("data", {}).get("image/png"):
            alt = html.escape(output.metadata.get("image/png", {}).get("alt", ""))
            source = f"data:image/png;base64,{image.strip()}"
            yield Slide(f'## {heading}\n\n<img class="figure" alt="{alt}" src="{source}">', notes)


def _find_last_heading(prose: str, default: str) -> str:
    return [default, *HEADING.findall(prose)][-1]
