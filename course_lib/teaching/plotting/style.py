"""One style for every figure: colour-blind-safe, on white, with alt text."""

import os
from base64 import b64encode
from collections.abc import Callable
from functools import wraps
from html import escape
from io import BytesIO
from typing import Any, ParamSpec

import matplotlib
from cycler import cycler
from IPython.display import Image
from matplotlib.figure import Figure

# The palette of Okabe and Ito, but with Paul Tol's red, since theirs can pass for orange.
# Masked models are blue and causal ones orange, in every lesson.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#CC3311"
PURPLE, SKY, GREY, INK = "#CC79A7", "#56B4E9", "#8C8C8C", "#222222"
MASKED, CAUSAL = BLUE, ORANGE
MODEL_NAMES, MODEL_COLOURS = (
    {"causal": "GPT-2", "masked": "RoBERTa"},
    {"causal": CAUSAL, "masked": MASKED},
)

_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PURPLE, RED, SKY, GREY]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.06,  # Keeps two panels' tick labels apart.
    "font.size": 10.5,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.linewidth": 2,
    "text.color": INK,
    # A dollar sign in someone's text is not a formula. Pass parse_math=True where one is meant.
    "text.parse_math": False,
}
_DPI = 160
Arguments = ParamSpec("Arguments")


class RenderedFigure(Image):
    """A rendered figure. Its text form is its alt text, which nbval can compare."""

    def __repr__(self) -> str:
        return self.alt

    def to_html(self) -> str:
        """An `img` element that embeds the PNG."""
        source = f"data:image/png;base64,{b64encode(self.data).decode()}"
        style = f"width:{self.width}px;max-width:100%"
        return f'<img src="{source}" alt="{escape(self.alt)}" style="{style}">'

    def _repr_html_(self) -> str | None:
        # JupyterLab, which sets this variable, ignores a PNG's alt text. Saved lessons stay PNG.
        return self.to_html() if os.getenv("JPY_SESSION_NAME") else None

    def save(self, path: Any) -> None:
        path.write_bytes(self.data)


def create_figure(
    columns: int = 1,
    rows: int = 1,
    *,
    width: float = 7.5,
    height: float = 3.2,
    **subplot_options: Any,
) -> tuple[Figure, Any]:
    """Create a figure and its axes outside pyplot, which would display and retain it."""
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots(rows, columns, **subplot_options)


def render_figure(
    draw: Callable[Arguments, tuple[Figure, str]],
) -> Callable[Arguments, RenderedFigure]:
    """Turn a function that returns a figure and its alt text into one that returns a PNG."""

    @wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> RenderedFigure:
        png = BytesIO()
        with matplotlib.rc_context(_STYLE):
            figure, alt = draw(*args, **kwargs)
            figure.savefig(
                png, format="png", dpi=_DPI, facecolor="white", metadata={"Software": None}
            )
        return RenderedFigure(png.getvalue(), width=round(figure.get_figwidth() * 96), alt=alt)

    return render
