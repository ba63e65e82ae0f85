"""Figures of model size, servers, top-k lists and quantisation."""

from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from course_lib.evaluation.intervals import compute_accuracy_interval
from course_lib.teaching.lessons.lesson14.results import (
    PREDICTION_COLUMNS,
    SIZES,
    mark_correct,
    select_run,
)
from course_lib.teaching.plotting.charts import draw_accuracies, draw_grid
from course_lib.teaching.plotting.diagram import (
    PALE_BLUE,
    PALE_ORANGE,
    create_canvas,
    draw_arrow,
    draw_box,
)
from course_lib.teaching.plotting.style import CAUSAL, GREY, INK, create_figure, render_figure

_PROMPT_STYLES = {"no instruction": (-0.06, "o--", GREY), "codebook": (0.06, "s-", CAUSAL)}


@render_figure
def plot_accuracy_by_size(runs: pd.DataFrame) -> tuple[Figure, str]:
    """Plot the recorded float32 accuracy of each model and prompt, with and without calibration."""
    figure, panels = create_figure(2, width=8, height=3.6, sharey=True)
    positions, sentences = np.arange(len(SIZES)), []
    for axes, (title, column) in zip(panels, PREDICTION_COLUMNS.items(), strict=True):
        for prompt, (offset, line_format, colour) in _PROMPT_STYLES.items():
            intervals = []
            for role in SIZES:
                run = select_run(runs, role, "scoring", "float32", prompt)
                is_correct = mark_correct(run, column)
                intervals.append(compute_accuracy_interval(is_correct.sum(), len(is_correct)))
            accuracy, low, high = np.transpose(intervals)
            errors = [accuracy - low, high - accuracy]
            axes.errorbar(
                positions + offset, accuracy, errors, fmt=line_format, color=colour, label=prompt
            )
            values = ", ".join(f"{value:.1%}" for value in accuracy)
            sentences.append(f"{title.capitalize()}, {prompt}: {values}.")
        axes.set_xticks(positions, list(SIZES.values()))
        axes.set(title=title.capitalize(), xlabel="parameters", xlim=(-0.4, 2.4), ylim=(0, 1))
        axes.grid(axis="y")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, 0))
    panels[0].set_ylabel("accuracy on Banking77, with\n95% confidence interval")
    panels[1].legend(loc="lower right")
    sizes = ", ".join(SIZES.values())
    return figure, f"Accuracy of the models with {sizes} parameters. {' '.join(sentences)}"


@render_figure
def plot_accuracy_and_time(runs: Mapping[str, Any], title: str) -> tuple[Figure, str]:
    """Plot the uncalibrated accuracy and the time of each named row of the recorded results."""
    figure, (accuracy_axes, time_axes) = create_figure(
        2, width=8.5, height=1.2 + 0.36 * len(runs), sharey=True, width_ratios=[2.2, 1]
    )
    results = pd.DataFrame(
        {"name": name, "correct": mark_correct(run).sum(), "total": len(run["labels"])}
        for name, run in runs.items()
    )
    summary = draw_accuracies(accuracy_axes, results.assign(colour=CAUSAL))
    accuracy_axes.set_title(title)
    seconds = [run["seconds_per_text"] for run in runs.values()]
    bars = time_axes.barh(range(len(runs)), seconds, 0.6, color=GREY)
    time_axes.bar_label(bars, fmt="{:.2f}", padding=3, fontsize=9.5)
    time_axes.set(xlabel="CPU seconds per text", xlim=(0, 1.3 * max(seconds)))
    times = ", ".join(f"{value:.2f}" for value in seconds)
    return figure, f"{title}. {summary} CPU seconds per text, in that order: {times}."


@render_figure
def plot_client_and_server() -> tuple[Figure, str]:
    """Draw what the client and the server each do, and what passes between them."""
    figure, axes = create_canvas(2.2)
    client_text = "Client: your notebook\n\ntemplate, codebook\nverbalizer\ncalibration"
    draw_box(axes, 0.12, 0.5, client_text, PALE_BLUE)
    draw_box(axes, 0.89, 0.5, "Inference server\n\nweights\nforward pass\nKV cache", PALE_ORANGE)
    draw_arrow(axes, (0.26, 0.63), (0.78, 0.63))
    axes.text(0.52, 0.69, "request: the whole prompt", ha="center")
    draw_arrow(axes, (0.78, 0.37), (0.26, 0.37))
    response_text = "response: one token, and the\ntop-k log-probabilities"
    axes.text(0.52, 0.31, response_text, ha="center", va="top")
    return figure, (
        "The client holds the template, codebook, verbalizer and calibration, and sends the whole "
        "prompt. The server holds the weights, and returns one token and the top-k "
        "log-probabilities."
    )


@render_figure
def plot_listed_scores(
    scores: np.ndarray, is_listed: np.ndarray, texts: Sequence[str], codes: Sequence[str]
) -> tuple[Figure, str]:
    """Plot scores of shape (texts, codes), with a question mark for each that is not listed."""
    figure, axes = create_figure(width=8.5, height=1.2 + 0.36 * len(texts))
    cell_labels = np.where(is_listed, np.char.mod("%.1f", scores), "?")
    draw_grid(axes, np.where(is_listed, scores, np.nan), cell_labels, vmin=-9, vmax=0)
    axes.set_xticks(range(len(codes)), codes, fontsize=9.5)
    row_labels = [shorten(text, 38, placeholder="…") for text in texts]
    axes.set_yticks(range(len(texts)), row_labels, fontsize=9)
    title = f"The top-k lists contain {is_listed.sum()} of the {is_listed.size} scores"
    axes.set_title(title)
    return figure, f"A table of each code's log-probability for each message. {title}."


@render_figure
def plot_quantised_block(
    weights: torch.Tensor, restored: torch.Tensor, scale: float
) -> tuple[Figure, str]:
    """Plot one block of weights, and the multiples of `scale` that they were rounded to."""
    figure, axes = create_figure(width=8, height=3.2)
    indices = np.arange(len(weights))
    max_integer = round(weights.abs().max().item() / scale)
    levels = scale * np.arange(-max_integer, max_integer + 1)
    axes.hlines(levels, -1, len(weights), color="#DDDDDD", linewidth=1, zorder=0)
    axes.scatter(indices, restored.numpy(), 55, CAUSAL, "s", label="after quantisation")
    axes.scatter(indices, weights.numpy(), 14, INK, label="original")
    axes.set(xlabel="index in the block", ylabel="weight", xlim=(-1, len(weights)))
    figure.legend(loc="outside upper center", ncols=2)
    return figure, (
        f"{len(weights)} weights, each moved to the nearest of {len(levels)} equally spaced levels."
    )
