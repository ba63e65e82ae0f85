"""Figures of learning from a few labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import softmax

from course_lib.teaching.plotting.diagram import (
    PALE_BLUE,
    PALE_GREEN,
    PALE_GREY,
    PALE_PURPLE,
    connect_boxes,
    create_canvas,
    draw_arrow,
    draw_box,
)
from course_lib.teaching.plotting.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    create_figure,
    render_figure,
)

COLOURS = {"prompt": BLUE, "head": PURPLE, "TF-IDF": INK, "PET": GREEN}
_LEGEND_NAMES = {"prompt": "fine-tuned prompt", "head": "classification head"}
_ANNOTATION_STYLE: dict[str, Any] = {
    "ha": "center",
    "va": "center",
    "bbox": {"fc": "white", "lw": 0, "pad": 0.5, "alpha": 0.85},
}
_MARKERS = {"prompt": "o", "head": "s", "TF-IDF": "^", "PET": "D"}


@render_figure
def plot_fine_tuning_methods() -> tuple[Figure, str]:
    figure, ax = create_canvas(height=2.4)
    methods = {
        "Standard fine-tuning": [
            "A dull film.",
            "mean hidden\nstate h",
            "classification\nhead (new)",
        ],
        "Prompt-based fine-tuning": [
            "A dull film.\nIt was <mask>.",
            "hidden state\nat the slot",
            "logits of\nterrible, great",
        ],
    }
    for y, last_colour, title in zip((0.68, 0.17), (PALE_PURPLE, PALE_BLUE), methods, strict=True):
        ax.text(0, y + 0.2, title, weight="bold", fontsize=11)
        text, state, last = methods[title]
        steps = [text, "RoBERTa", state, last, "P(l | x)"]
        colours = ["white", PALE_BLUE, "white", last_colour, "white"]
        columns = zip((0.08, 0.3, 0.5, 0.73, 0.94), steps, colours, strict=True)
        connect_boxes(ax, [draw_box(ax, x, y, step, colour) for x, step, colour in columns])
    return figure, (
        "Two ways from a review to class probabilities. Standard fine-tuning ends in a "
        "classification head with new weights. With a prompt, every weight is pre-trained."
    )


@render_figure
def plot_lora_layer(size: int, rank: int) -> tuple[Figure, str]:
    figure, ax = create_canvas(height=2.3)
    source = draw_box(ax, 0.06, 0.5, f"input x\n{size} values", "white")
    frozen = draw_box(ax, 0.48, 0.8, f"W, frozen\n{size} × {size}", PALE_GREY)
    down = draw_box(ax, 0.29, 0.2, f"A, trained\n{rank} × {size}", PALE_GREEN)
    projection = draw_box(ax, 0.48, 0.2, f"{rank} values", "white")
    up = draw_box(ax, 0.67, 0.2, f"B, trained\n{size} × {rank}", PALE_GREEN)
    total = draw_box(ax, 0.91, 0.5, f"sum\n{size} values", "white")
    connect_boxes(ax, [source, frozen, total])
    connect_boxes(ax, [source, down, projection, up, total])
    return figure, (
        f"A LoRA layer. The input passes through the frozen matrix W, and also through A, which "
        f"reduces it to {rank} values, and B, which expands those to {size}. The results are added."
    )


@render_figure
def plot_pet_steps(pattern_count: int) -> tuple[Figure, str]:
    figure, ax = create_canvas(height=2.5)
    labelled_box = draw_box(ax, 0.07, 0.55, "labelled\nexamples", PALE_GREY)
    soft_box = draw_box(ax, 0.61, 0.55, "a soft label\nfor each text", PALE_GREY)
    for number, y in enumerate(np.linspace(0.77, 0.33, pattern_count), start=1):
        connect_boxes(
            ax,
            [labelled_box, draw_box(ax, 0.32, y, f"tuned pattern {number}", PALE_BLUE), soft_box],
        )
    connect_boxes(ax, [soft_box, draw_box(ax, 0.9, 0.55, "one student\nwith a head", PALE_GREEN)])
    draw_box(ax, 0.32, 0.06, "unlabelled texts, scored by each pattern", PALE_GREY)
    draw_arrow(ax, (0.32, 0.13), (0.32, 0.26))
    for x, step in [(0.19, "1. Fine-tune"), (0.48, "2. Ensemble"), (0.78, "3. Distil")]:
        ax.text(x, 0.94, step, weight="bold", fontsize=11, ha="center")
    return figure, (
        f"PET in three steps. The labelled examples fine-tune {pattern_count} patterns, whose "
        "scores give soft labels to unlabelled texts, on which one student is trained."
    )


@render_figure
def plot_margins(scores: Mapping[str, np.ndarray], labels: Sequence[str]) -> tuple[Figure, str]:
    """For each title, plot the margin between the two classes, by true class."""
    figure, axes = create_figure(len(scores), width=8, height=2.9)
    for ax, (title, table) in zip(axes, scores.items(), strict=True):
        margin = table[:, 1] - table[:, 0]
        bins = np.histogram_bin_edges(margin, 24)
        styles: list[dict[str, Any]] = [
            {"color": RED, "alpha": 0.5},
            {"color": BLUE, "histtype": "step", "linewidth": 2},
        ]
        for name, style in zip(sorted(set(labels)), styles, strict=True):
            ax.hist(margin[np.array(labels) == name], bins, label=f"labelled {name}", **style)
        ax.axvline(0, color=INK, linestyle="--", linewidth=1)
        ax.set(title=title, xlabel="margin: M(great) - M(terrible)", ylabel="test reviews")
        ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure, f"Histograms of the margin for each true class: {' and '.join(scores).lower()}."


@render_figure
def plot_learning_curves(runs: pd.DataFrame) -> tuple[Figure, str]:
    """Plot the mean over seeds as a line, and each seed as a small marker."""
    figure, ax = create_figure(height=4.2)
    runs = runs.assign(accuracy=runs["correct"] / runs["total"])
    zero_shot = runs.loc[runs["method"] == "zero-shot", "accuracy"].item()
    ax.axhline(zero_shot, color=GREY, linestyle="--", linewidth=1, label="zero-shot prompt")
    calibrated = runs.loc[runs["method"] == "calibrated", "accuracy"].mean()
    ax.axhline(calibrated, color=GREY, linestyle=":", label="the same, calibrated")
    sentences = []
    for shift, method in zip(
        (1.05, 1.0, 0.95, 1.0), ("PET", "prompt", "head", "TF-IDF"), strict=True
    ):
        method_runs = runs[runs["method"] == method]
        style = {"color": COLOURS[method], "marker": _MARKERS[method]}
        means = method_runs.groupby("labelled")["accuracy"].mean()
        ax.plot(means.index * shift, means, label=_LEGEND_NAMES.get(method, method), **style)
        ax.scatter(
            method_runs["labelled"] * shift, method_runs["accuracy"], s=12, alpha=0.4, **style
        )
        sentences.append(f"{method}: {', '.join(f'{a:.0%} at {n}' for n, a in means.items())}.")
    sizes = sorted(set(runs["labelled"]) - {0})
    ax.set(
        xscale="log", xlabel="labelled examples (log scale)", ylabel="accuracy", ylim=(0.45, 0.95)
    )
    ax.set_title(f"Learning curves on SST-2 ({runs['total'].iloc[0]} test examples)")
    ax.set_xticks(sizes, map(str, sizes))
    ax.minorticks_off()
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.grid(axis="y")
    figure.legend(loc="outside right center")
    return figure, f"Accuracy by number of labelled examples. {' '.join(sentences)}"


@render_figure
def plot_word_margins(
    means: pd.DataFrame, verbalizer: Mapping[str, Sequence[str]]
) -> tuple[Figure, str]:
    """Plot each candidate's margin against its log-probability, and mark the selected words."""
    figure, ax = create_figure(height=4)
    first, second = means.columns
    margins, log_probs = means[second] - means[first], means.max(axis="columns")
    ax.scatter(log_probs, margins, s=8, color="#C8C8C8")
    for (name, words), colour in zip(verbalizer.items(), (RED, BLUE), strict=True):
        ax.scatter(
            log_probs[list(words)],
            margins[list(words)],
            s=22,
            color=colour,
            label=f"selected for {name}",
        )
    annotated_words: list[str] = []
    for word in [
        "terrible",
        "great",
        *(w for ws in verbalizer.values() for w in ws),
        *means.index[:12],
    ]:
        if word in means.index and all(
            abs(log_probs[word] - log_probs[other]) > 0.2 * np.ptp(log_probs)
            or abs(margins[word] - margins[other]) > 0.07 * np.ptp(margins)
            for other in annotated_words
        ):
            annotated_words.append(word)
            ax.plot(
                log_probs[word], margins[word], "o", color=INK, markersize=4.5, fillstyle="none"
            )
            offset = {"xytext": (0, np.sign(margins[word]) * 11), "textcoords": "offset points"}
            ax.annotate(word, (log_probs[word], margins[word]), **offset, **_ANNOTATION_STYLE)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.margins(0.09)
    ax.set(title="Probable words and discriminative words", ylabel=f"word margin for {second}")
    ax.set_xlabel("mean log-probability at the slot, for the class where it is higher")
    figure.legend(loc="outside lower center", ncols=2)
    return figure, (
        f"Scatter plot of {len(means)} candidate words. Those selected for {second} lie along the "
        f"top edge, and those selected for {first} along the bottom."
    )


@render_figure
def plot_soft_labels(pattern_scores: np.ndarray, soft_labels: np.ndarray) -> tuple[Figure, str]:
    """Plot each pattern's P(second class) and the soft label, sorted by the soft label."""
    figure, ax = create_figure(height=3.3)
    order = soft_labels[:, 1].argsort()
    ranks = np.arange(len(soft_labels))
    for number, (scores, marker) in enumerate(zip(pattern_scores, "o^s", strict=False), start=1):
        probs = softmax(scores, axis=1)[:, 1]
        style = {"marker": marker, "color": (BLUE, ORANGE, INK)[number - 1], "s": 13, "alpha": 0.7}
        ax.scatter(ranks, probs[order], label=f"pattern {number}", **style)
    ax.plot(ranks, soft_labels[order, 1], color=GREEN, label="soft label")
    ax.set(title="Three patterns, and one soft label", ylabel="P(positive)")
    ax.set_xlabel("unlabelled reviews, in order of their soft label")
    figure.legend(loc="outside right center")
    return figure, "The soft label as a rising line, with the patterns' probabilities around it."
