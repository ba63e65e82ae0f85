"""A PNG of a widget's state, drawn without a browser. GitHub strips the styles from saved HTML."""

import re
from collections.abc import Mapping
from html.parser import HTMLParser
from itertools import zip_longest
from textwrap import shorten, wrap
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from course_lib.scoring.markup import BAR_STYLE, BAR_WIDTH_EM, TOKEN_STYLE
from course_lib.teaching.plotting.diagram import PALE_GREY
from course_lib.teaching.plotting.style import RenderedFigure, render_figure

_LINE_LENGTH = 100
_BAR_LENGTH = 10
_EIGHTH_BLOCKS = " ▏▎▍▌▋▊▉"
_MIN_COLUMN_LENGTH = 12
_MAX_ALT_LENGTH = 600
_FONT_SIZE = 9
_LINE_HEIGHT_INCHES = 0.2
_BLOCK_TAGS = {"br", "div", "li", "p", "pre", "table"}


def describe_controls(controls: Mapping[str, Any]) -> list[str]:
    """Describe each control as "description: value". A list has one line for each item."""
    lines = []
    for name, control in controls.items():
        value = getattr(control, "label", control.value)  # A menu shows its option's label.
        if isinstance(value, float):
            value = f"{value:.3g}"
        elif isinstance(value, list | tuple | dict):
            value = "\n".join(map(str, value)) or "none"
        description = getattr(control, "description", "") or name.capitalize()
        first_line, *other_lines = str(value).split("\n")
        lines.append(f"{description}: {first_line}")
        lines += [" " * (len(description) + 2) + line for line in other_lines]
    return lines


def render_snapshot(settings: list[str], result: str | RenderedFigure) -> RenderedFigure:
    """Draw HTML as monospace text below the lines of `settings`. A figure is its own snapshot."""
    alt = f"The widget's initial state. {_summarise_lines(settings)}."
    if isinstance(result, RenderedFigure):
        return RenderedFigure(result.data, width=result.width, alt=f"{alt} {result.alt}")
    parser = _TextExtractor()
    parser.feed(result)
    parser.close()
    return _plot_lines(settings, parser.lines, f"{alt} Output: {_summarise_lines(parser.lines)}")


class _TextExtractor(HTMLParser):
    """Converts the HTML of `scoring.markup` to lines of text, with aligned tables and bars."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._text = ""
        self._rows: list[list[str]] = []
        self._is_in_cell = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        style = dict(attrs).get("style") or ""
        if tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._text, self._is_in_cell = "", True
        elif tag in _BLOCK_TAGS:
            self._end_block()
        elif bar := re.match(rf"{re.escape(BAR_STYLE)}([\d.]+)", style):
            blocks, eighths = divmod(round(8 * _BAR_LENGTH * float(bar[1]) / BAR_WIDTH_EM), 8)
            filled = "█" * blocks + _EIGHTH_BLOCKS[eighths].strip()
            self._text += filled.ljust(_BAR_LENGTH, "·")
        elif style.startswith(TOKEN_STYLE) and self._text:
            self._text += " │ "  # The spaces let a long line wrap between tokens.

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th"):
            self._rows[-1].append(self._text)
            self._text, self._is_in_cell = "", False
        elif tag == "table":
            self.lines += _format_table(self._rows)
            self._rows = []
        elif tag in _BLOCK_TAGS:
            self._end_block()

    def handle_data(self, data: str) -> None:
        self._text += data

    def close(self) -> None:
        super().close()
        self._end_block()

    def _end_block(self) -> None:
        if not self._is_in_cell:
            self.lines += [line for line in self._text.splitlines() if line.strip()]
            self._text = ""


def _format_table(rows: list[list[str]]) -> list[str]:
    """Align the columns, and wrap the longest ones so that the table fits in `_LINE_LENGTH`."""
    lengths = [max(1, *map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    while sum(lengths) + 2 * len(lengths) > _LINE_LENGTH and max(lengths) > _MIN_COLUMN_LENGTH:
        lengths[lengths.index(max(lengths))] -= 1
    lines = [""]
    for row_index, row in enumerate(rows):
        for cells in zip_longest(*map(wrap, row, lengths), fillvalue=""):
            lines.append("  ".join(map(str.ljust, cells, lengths)))
        if row_index == 0:
            lines.append("  ".join("─" * length for length in lengths))
    return [*lines, ""]


def _summarise_lines(lines: list[str]) -> str:
    cleaned = (re.sub("[█-▏]+·*|·{2,}|─", "", line).strip() for line in lines)
    text = re.sub(" {2,}", ", ", "; ".join(filter(None, cleaned)))
    return shorten(text, _MAX_ALT_LENGTH, placeholder=" …")


def _wrap_lines(lines: list[str]) -> list[str]:
    """Wrap long lines, and keep one blank line of each run, except at the start and the end."""
    wrapped = "\n".join("\n".join(wrap(line, _LINE_LENGTH)) for line in lines)
    return re.sub("\n{3,}", "\n\n", wrapped).strip("\n").split("\n")


@render_figure
def _plot_lines(settings: list[str], output: list[str], alt: str) -> tuple[Figure, str]:
    settings = _wrap_lines(settings)
    lines = [*settings, "", *_wrap_lines(output)]
    line_height = 1 / (len(lines) + 1)
    figure = Figure(figsize=(8, _LINE_HEIGHT_INCHES / line_height))
    figure.set_layout_engine("none")
    settings_bottom = 1 - (len(settings) + 1) * line_height
    figure.add_artist(Rectangle((0, settings_bottom), 1, 1, color=PALE_GREY))
    for line_number, line in enumerate(lines, start=1):
        baseline = 1 - (line_number + 0.25) * line_height
        figure.text(0.015, baseline, line, family="monospace", size=_FONT_SIZE)
    return figure, alt
