"""Figures that compare classification methods."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from course_lib.teaching.lessons.lesson13.results import FOUR_TASKS
from course_lib.teaching.plotting.charts import draw_grid
from course_lib.teaching.plotting.diagram import (
    PALE_BLUE,
    PALE_GREEN,
    PALE_GREY,
    PALE_ORANGE,
    PALE_PURPLE,
    connect_boxes,
    create_canvas,
    draw_box,
)
from course_lib.teaching.plotting.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    create_figure,
    render_figure,
)

_DESIGNS = (
    ("Prompt", "text + template", "language\nmodel", "log-probability of\neach label word"),
    ("Bi-encoder", "text", "embedding\nmodel", "cosine with each\nstored description"),
    ("Cross-encoder", "text + hypothesis,\nonce for each class", "NLI\nmodel", "entailment logit"),
)
_MARKERS_BY_LABEL_COUNT = {0: (GREY, "o"), 8: (BLUE, "s"), 64: (GREEN, "^")}


@render_figure
def plot_designs() -> tuple[Figure, str]:
    """Draw the input, the model and the class score of the three zero-shot methods."""
    figure, axes = create_canvas(height=2.7)
    sentences = []
    for y, colour, (name, model_input, model, score) in zip(
        (0.84, 0.5, 0.16), (PALE_ORANGE, PALE_GREEN, PALE_PURPLE), _DESIGNS, strict=True
    ):
        axes.text(0, y, name, weight="bold", va="center")
        boxes = [
            draw_box(axes, 0.31, y, model_input, PALE_GREY),
            draw_box(axes, 0.57, y, model, colour),
            draw_box(axes, 0.85, y, score, PALE_BLUE),
        ]
        connect_boxes(axes, boxes)
        sentences.append(f"{name}: {model_input}, into the {model}, gives the {score}.")
    return figure, " ".join(sentences).replace("\n", " ")


@render_figure
def plot_similarities(
    similarities: np.ndarray, texts: Sequence[str], descriptions: Sequence[str]
) -> tuple[Figure, str]:
    """Plot cosine similarities, with a row for each text and a column for each description."""
    figure, axes = create_figure(width=8, height=1 + 0.45 * len(texts))
    draw_grid(axes, similarities, np.char.mod("%.2f", similarities), 0, 1)
    axes.set_xticks(range(len(descriptions)), descriptions)
    axes.set_yticks(range(len(texts)), texts)
    axes.set_title("Cosine similarity")
    sentences = [
        f"{text!r} is nearest to {descriptions[row.argmax()]!r} ({row.max():.2f})."
        for text, row in zip(texts, similarities, strict=True)
    ]
    return figure, f"A heat map of cosine similarities. {' '.join(sentences)}"


@render_figure
def plot_weight_curve(
    weights: np.ndarray, accuracies: np.ndarray, selected_index: int, task: str
) -> tuple[Figure, str]:
    """Plot an ensemble's validation accuracy against the prompt's weight, and mark one weight."""
    figure, axes = create_figure(height=2.8)
    weight, accuracy = weights[selected_index], accuracies[selected_index]
    axes.plot(weights, accuracies, color=BLUE, marker=".")
    axes.plot(weight, accuracy, "D", color=ORANGE, markersize=10)
    title = f"{task}: weight {weight:.1f}, validation accuracy {accuracy:.1%}"
    axes.set(title=title, ylabel="accuracy", xlabel="weight of the prompt", ylim=(0.5, 1))
    axes.set_xticks([0, 0.5, 1], ["0: embeddings only", "0.5", "1: prompt only"])
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(axis="y")
    return figure, f"{title}. Embeddings only: {accuracies[0]:.1%}. Prompt: {accuracies[-1]:.1%}."


@render_figure
def plot_by_label_count(summary: pd.DataFrame, title: str) -> tuple[Figure, str]:
    """Plot one task's accuracies, with a row for each method and a marker for each label count."""
    names = list(dict.fromkeys(summary["name"]))
    figure, axes = create_figure(width=8, height=1.4 + 0.4 * len(names))
    for index, (label_count, (colour, marker)) in enumerate(_MARKERS_BY_LABEL_COUNT.items()):
        rows = summary[summary["labels_per_class"] == label_count]
        positions = [names.index(name) + 0.22 * (index - 1) for name in rows["name"]]
        axes.hlines(positions, rows["low"], rows["high"], color=colour, alpha=0.45, linewidth=3)
        axes.plot(rows["accuracy"], positions, marker, color=colour, label=f"{label_count} labels")
    axes.set_yticks(range(len(names)), names)
    axes.set(title=title, xlabel="accuracy, with 95% confidence interval")
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid()
    figure.legend(loc="outside lower right", ncols=3)
    sentences = [
        f"{row['name']}, {row['labels_per_class']} labels: {row['accuracy']:.1%}."
        for row in summary.to_dict("records")
    ]
    return figure, f"{title}. {' '.join(sentences)}"


@render_figure
def plot_by_task(summary: pd.DataFrame, title: str) -> tuple[Figure, str]:
    """Plot a table of accuracies, for the methods of `summary` that ran on two or more tasks."""
    table = summary.pivot_table("accuracy", "name", "task", sort=False)[list(FOUR_TASKS)]
    table = table.dropna(thresh=2)
    table["mean"] = table.mean(axis=1, skipna=False)
    percents = 100 * table.to_numpy()
    cell_texts = np.where(np.isnan(percents), "not run", np.char.mod("%.1f", percents))
    figure, axes = create_figure(width=8, height=0.9 + 0.36 * len(table))
    draw_grid(axes, np.nan_to_num(percents), cell_texts, 40, 110)
    axes.set_xticks(range(len(table.columns)), table.columns)
    axes.set_yticks(range(len(table)), table.index)
    axes.axvline(len(FOUR_TASKS) - 0.5, color="white", linewidth=6)
    axes.set_title(title)
    sentences = [
        f"{name}: {', '.join(row)}." for name, row in zip(table.index, cell_texts, strict=True)
    ]
    return figure, f"{title}, for {', '.join(table.columns)}. {' '.join(sentences)}"


@render_figure
def plot_accuracy_against_cost(means: pd.DataFrame, text_count: int) -> tuple[Figure, str]:
    """Plot each method's accuracy against the CPU time to fit it and classify `text_count` texts.

    `means` holds rows of `average_over_tasks`. Each point has its rank in the legend.
    """
    costs = means["fit_seconds"] + text_count * means["seconds_per_text"]
    rows = means.assign(seconds=costs).sort_values("seconds").to_dict("records")
    figure, axes = create_figure(width=8, height=3.4)
    best_accuracy, sentences = 0.0, []
    for rank, row in enumerate(rows, start=1):
        is_pareto_optimal = row["accuracy"] > best_accuracy
        best_accuracy = max(best_accuracy, row["accuracy"])
        point = (row["seconds"], row["accuracy"])
        fill = BLUE if is_pareto_optimal else "white"
        axes.plot(*point, "o", color=BLUE, mfc=fill, markersize=8, label=f"{rank} {row['name']}")
        is_next_close = rank < len(rows) and rows[rank]["seconds"] < 1.5 * row["seconds"]
        offset = (-12, 3) if is_next_close else (6, 3)
        axes.annotate(str(rank), point, xytext=offset, textcoords="offset points", color=INK)
        sentences.append(f"{row['name']}: {row['accuracy']:.1%} in {row['seconds']:,.0f} s.")
    label_count = rows[0]["labels_per_class"]
    title = f"Fit with {label_count} labels a class, classify {text_count:,} texts"
    axes.set(title=title, xscale="log", xlabel="CPU seconds (log scale)", ylabel="mean accuracy")
    axes.margins(0.12)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.get_major_locator().set_params(steps=[1, 2, 5, 10])
    axes.grid()
    figure.legend(loc="outside right center", fontsize=9)
    return figure, f"{title}. {' '.join(sentences)}"
