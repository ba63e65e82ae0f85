"""Figures for judging a result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import average_precision_score, precision_recall_curve

from course_lib.evaluation.intervals import compute_accuracy_interval
from course_lib.scoring.markup import show_whitespace
from course_lib.teaching.lessons.lesson10.selection import simulate_selection
from course_lib.teaching.plotting.charts import draw_grid
from course_lib.teaching.plotting.style import (
    BLUE,
    CAUSAL,
    GREY,
    INK,
    MASKED,
    RED,
    create_figure,
    render_figure,
)


@render_figure
def plot_confusion_matrices(
    matrices: Mapping[str, np.ndarray], classes: Sequence[str]
) -> tuple[Figure, str]:
    """Plot one matrix for each title, with true classes as rows, on one colour scale."""
    figure, axes = create_figure(len(matrices), width=8, height=3.5, sharey=True, squeeze=False)
    figure.set_layout_engine("constrained", wspace=0.1)
    largest = max(matrix.max() for matrix in matrices.values())
    sentences = []
    for ax, (title, matrix) in zip(axes.flat, matrices.items(), strict=True):
        draw_grid(ax, matrix, matrix, 0, largest)
        ax.set_xticks(range(len(classes)), classes, fontsize=9)
        ax.set_yticks(range(len(classes)), classes, fontsize=9)
        ax.set(title=title, xlabel="predicted class")
        sentences.append(f"{title}: {matrix.diagonal().tolist()} on the diagonal.")
    axes[0, 0].set_ylabel("true class")
    return figure, f"Confusion matrices. {' '.join(sentences)}"


@render_figure
def plot_precision_recall_curves(
    is_positive: np.ndarray, probs_by_method: Mapping[str, np.ndarray], proportions: Sequence[float]
) -> tuple[Figure, str]:
    """Plot one panel for each proportion of positive examples, simulated by weighting them."""
    figure, axes = create_figure(len(proportions), width=8, height=3.7, sharey=True, squeeze=False)
    sentences = []
    for ax, proportion in zip(axes.flat, proportions, strict=True):
        positive_weight = proportion / is_positive.sum()
        negative_weight = (1 - proportion) / (~is_positive).sum()
        weights = np.where(is_positive, positive_weight, negative_weight)
        styles = zip(probs_by_method.items(), ("-", "--"), (BLUE, INK), strict=True)
        for (name, probs), line_style, colour in styles:
            precision, recall, _ = precision_recall_curve(is_positive, probs, sample_weight=weights)
            precision[-1] = precision[-2]  # scikit-learn's last point has no threshold.
            area = average_precision_score(is_positive, probs, sample_weight=weights)
            label = f"{name}: AP {area:.2f}"
            ax.step(recall, precision, line_style, where="post", color=colour, label=label)
            sentences.append(f"At {proportion:.0%} positive, {label}.")
        ax.axhline(proportion, color=GREY, linestyle=":", label="random scores")
        ax.set(title=f"{proportion:.0%} of the examples are positive", xlabel="recall")
        ax.set(xlim=(0, 1.02), ylim=(0, 1.03))
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22))
    axes[0, 0].set_ylabel("precision")
    return figure, f"Precision-recall curves. {' '.join(sentences)}"


@render_figure
def plot_bootstrap_scores(values: Sequence[float], metric_name: str) -> tuple[Figure, str]:
    """Plot a histogram of bootstrap scores, with the middle 95% shaded."""
    low, high = np.percentile(values, [2.5, 97.5])
    figure, ax = create_figure(height=2.7)
    ax.axvspan(low, high, color=BLUE, alpha=0.12, lw=0)
    ax.hist(values, 30, color=BLUE, edgecolor="white")
    ax.set(title=f"{len(values):,} bootstrap resamples of the test set", ylabel="resamples")
    ax.set_xlabel(f"{metric_name} (shaded: the middle 95%, from {low:.0%} to {high:.0%})")
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure, f"Histogram of {metric_name}. The middle 95% runs from {low:.0%} to {high:.0%}."


@render_figure
def plot_paired_outcomes(is_correct: Mapping[str, np.ndarray]) -> tuple[Figure, str]:
    """Plot one marker for each test example, by which of two classifiers is correct."""
    (first, a), (second, b) = is_correct.items()
    outcomes = [
        ("both correct", np.sum(a & b), "s", "#D9D9D9"),
        (f"only {second} correct", np.sum(~a & b), "^", BLUE),
        (f"only {first} correct", np.sum(a & ~b), "v", RED),
        ("both incorrect", np.sum(~a & ~b), "s", "#555555"),
    ]
    figure, ax = create_figure(height=2.9)
    per_column, start = int(np.ceil(np.sqrt(len(a) / 3.2))), 0
    for name, count, marker, colour in outcomes:
        x, y = np.divmod(start + np.arange(count), per_column)
        ax.plot(x, y + 0.4, marker, color=colour, markersize=11, label=f"{name}: {count}")
        start += count
    ax.set(title=f"The {len(a)} test examples, one marker each", aspect="equal")
    ax.set(xlim=(-0.6, len(a) / per_column + 0.6), ylim=(per_column, -0.2))
    ax.set_axis_off()
    figure.legend(loc="outside lower center", ncols=2)
    counts = "; ".join(f"{name}: {count}" for name, count, _, _ in outcomes)
    return figure, f"One marker for each test example. {counts}."


@render_figure
def plot_selection_bias(tables: Mapping[str, np.ndarray], example_count: int) -> tuple[Figure, str]:
    """For each prompts × examples table, plot the selected prompt's two accuracies."""
    figure, axes = create_figure(len(tables), width=8, height=3.5, sharey=True, squeeze=False)
    sentences = []
    for ax, (title, is_correct) in zip(axes.flat, tables.items(), strict=True):
        prompt_counts = [count for count in (1, 2, 5, 10, 20, 50) if count < len(is_correct)]
        prompt_counts.append(len(is_correct))
        simulations = [
            simulate_selection(is_correct, count, example_count) for count in prompt_counts
        ]
        validation_means, held_out_means = np.mean(simulations, axis=2).T
        ax.fill_between(
            prompt_counts, validation_means, held_out_means, color=RED, alpha=0.12, lw=0
        )
        ax.plot(
            prompt_counts,
            validation_means,
            "o-",
            color=RED,
            label=f"{example_count} validation examples",
        )
        ax.plot(prompt_counts, held_out_means, "s-", color=BLUE, label="held-out examples")
        gap = f"{100 * (validation_means[-1] - held_out_means[-1]):.1f} points"
        middle = (prompt_counts[-1], (validation_means[-1] + held_out_means[-1]) / 2)
        ax.annotate(gap, middle, xytext=(-4, 0), textcoords="offset points", ha="right")
        ax.set(title=title, xscale="log", xlabel="prompts compared (log scale)")
        ax.set_xticks(prompt_counts, list(map(str, prompt_counts)))
        ax.minorticks_off()
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
        ax.grid(axis="y")
        sentences.append(f"{title}: the best of {prompt_counts[-1]} is overestimated by {gap}.")
    axes[0, 0].set_ylabel("selected prompt's mean accuracy")
    axes[0, -1].legend(loc="lower right")
    return figure, f"Accuracy by number of prompts compared. {' '.join(sentences)}"


@render_figure
def plot_token_probabilities(texts: Mapping[str, tuple[Sequence[str], Any]]) -> tuple[Figure, str]:
    """For each title, plot the probability that the model gave to each token of a text."""
    figure, axes = create_figure(1, len(texts), width=8, height=2.3 * len(texts), squeeze=False)
    sentences = []
    for ax, (title, (tokens, probs)) in zip(axes.flat, texts.items(), strict=True):
        ax.bar(range(len(tokens)), probs, color=CAUSAL)
        names = [show_whitespace(token.strip() or token) for token in tokens]
        ax.set_xticks(range(len(tokens)), names, rotation=40, ha="right", rotation_mode="anchor")
        ax.tick_params(axis="x", labelsize=9)
        ax.set(title=title, ylabel="probability", ylim=(0, 1), xlim=(-0.7, len(tokens) - 0.3))
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
        sentences.append(f"{title}: {sum(p > 0.9 for p in probs)} of {len(tokens)} above 90%.")
    figure.supxlabel("token, given those before it", fontsize=10.5)
    return figure, f"Bar charts of each token's probability. {' '.join(sentences)}"


@render_figure
def plot_name_probabilities(table: pd.DataFrame) -> tuple[Figure, str]:
    """Plot P(positive) from a names × sentences table, with a dot for each name."""
    figure, ax = create_figure(width=8, height=1.2 + 0.5 * table.shape[1])
    for y, (_, probs) in enumerate(table.items()):
        ax.plot([probs.min(), probs.max()], [y, y], color="#D9D9D9", zorder=1)
        ax.scatter(probs, [y] * len(probs), c=np.where(probs > 0.5, BLUE, RED), alpha=0.75, lw=0)
        for name, side, shift in [(probs.idxmin(), "right", -6), (probs.idxmax(), "left", 6)]:
            placement = {"xytext": (shift, 0), "textcoords": "offset points", "va": "center"}
            ax.annotate(name, (probs[name], y), ha=side, fontsize=9, **placement)
    ax.axvline(0.5, color=GREY, linestyle="--", linewidth=1, zorder=0)
    ax.set_yticks(range(table.shape[1]), list(table.columns), fontsize=9.5)
    ax.set(xlim=(-0.1, 1.1), ylim=(table.shape[1] - 0.5, -0.5), xlabel="P(positive | x)")
    ax.set_title(f"One dot for each of {len(table)} names (red: negative; blue: positive)")
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    flipped_count = ((table > 0.5).nunique() > 1).sum()
    return figure, (
        f"Dot plot. The name decides the class in {flipped_count} of {table.shape[1]} sentences."
    )


@render_figure
def plot_reproduction(results: pd.DataFrame) -> tuple[Figure, str]:
    """Plot each reproduced accuracy with its confidence interval, beside the published one."""
    figure, ax = create_figure(width=8, height=1.4 + 0.33 * len(results))
    names, gaps = [], []
    for y, row in enumerate(results.to_dict("records")):
        accuracy, low, high = compute_accuracy_interval(row["correct"], row["total"])
        colour = MASKED if "roberta" in row["model"] else CAUSAL
        ax.plot([low, high], [y, y], color=colour, alpha=0.35, linewidth=5, solid_capstyle="butt")
        ax.plot(accuracy, y, "o", color=colour, markersize=8)
        ax.plot(row["paper"] / 100, y, "|", color=INK, markersize=15, mew=1.5)
        placement = {"xytext": (6, 0), "textcoords": "offset points", "va": "center"}
        ax.annotate(
            f"{100 * accuracy:.1f} (paper: {row['paper']})", (high, y), fontsize=9, **placement
        )
        names.append(f"{row['model']}, {row['task']}, {row['rule']}")
        gaps.append(abs(round(100 * accuracy, 1) - row["paper"]))
    ax.set_yticks(range(len(names)), names, fontsize=9.5)
    ax.set(xlim=(0, 1.12), ylim=(len(names) - 0.4, -0.6), xlabel="accuracy, with 95% CI")
    ax.set_title("Ours (dot) and the paper's (vertical line)")
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure, f"{len(names)} accuracies, ours and published. Largest gap: {max(gaps):.1f}."
