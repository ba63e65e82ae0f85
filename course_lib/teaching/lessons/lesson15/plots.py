"""Figures of prevalence estimates, agreement, abstention and multi-label classification."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from course_lib.teaching.plotting.charts import draw_grid
from course_lib.teaching.plotting.diagram import PALE_BLUE, PALE_GREEN, PALE_GREY, PALE_ORANGE
from course_lib.teaching.plotting.style import (
    BLUE,
    GREY,
    INK,
    RED,
    create_figure,
    render_figure,
)

_DRAWN_INTERVAL_COUNT = 30


@render_figure
def plot_error_counts(is_positive: np.ndarray, is_predicted: np.ndarray) -> tuple[Figure, str]:
    """Plot the true and the predicted count as bars that share the true positives."""
    true_positives = int((is_positive & is_predicted).sum())
    false_negatives = int((is_positive & ~is_predicted).sum())
    false_positives = int((~is_positive & is_predicted).sum())
    figure, axes = create_figure(height=2.3)
    shared_segment = ("true positives", true_positives, PALE_GREY)
    _draw_segments(axes, 0, [shared_segment, ("false negatives", false_negatives, PALE_BLUE)])
    _draw_segments(axes, 1, [shared_segment, ("false positives", false_positives, PALE_ORANGE)])
    names = [f"positive: {is_positive.sum()}", f"predicted positive: {is_predicted.sum()}"]
    axes.set_yticks([0, 1], names)
    axes.set(xlabel="reviews", ylim=(1.5, -0.5))
    return figure, (
        f"Two bars that share {true_positives} true positives. The true count adds "
        f"{false_negatives} false negatives, and the predicted count {false_positives} false "
        "positives."
    )


@render_figure
def plot_repeated_intervals(
    intervals: Mapping[str, np.ndarray], prevalence: float
) -> tuple[Figure, str]:
    """Plot a panel for each method. Its array has a row (estimate, low, high) for each study."""
    figure, panels = create_figure(len(intervals), width=8, height=4, sharex=True, sharey=True)
    sentences = []
    for axes, (method, rows) in zip(panels, intervals.items(), strict=True):
        estimates, lows, highs = rows.T
        is_covered = (lows <= prevalence) & (prevalence <= highs)
        for index in range(min(len(rows), _DRAWN_INTERVAL_COUNT)):
            colour, marker = (BLUE, "o") if is_covered[index] else (RED, "x")
            axes.plot([lows[index], highs[index]], [index, index], color=colour, linewidth=1.2)
            axes.plot(estimates[index], index, marker, color=colour, markersize=4)
        axes.axvline(prevalence, color=INK, linestyle="--", linewidth=1)
        summary = f"coverage {is_covered.mean():.0%}, width {100 * (highs - lows).mean():.1f}"
        axes.set_title(f"{method}\n{summary}", fontsize=10)
        axes.set(xlabel="estimated prevalence", yticks=[])
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        sentences.append(f"{method}: {summary} points.")
    panels[0].set_ylabel("simulated studies")
    return figure, f"Intervals around a prevalence of {prevalence:.1%}. {' '.join(sentences)}"


@render_figure
def plot_agreement(agreements: Mapping[str, tuple[float, float]]) -> tuple[Figure, str]:
    """Plot a bar for each name, from its observed and its chance agreement."""
    figure, axes = create_figure(height=2.5)
    sentences = []
    for position, (name, (observed, chance)) in enumerate(agreements.items()):
        segments = [
            ("chance agreement", chance, PALE_GREY),
            ("beyond chance", observed - chance, PALE_GREEN),
            ("disagreement", 1 - observed, PALE_ORANGE),
        ]
        _draw_segments(axes, position, segments, "{:.0%}")
        sentences.append(f"{name}: {observed:.0%} agreement, and {chance:.0%} by chance.")
    axes.set_yticks(range(len(agreements)), list(agreements))
    axes.set(xlabel="examples", xlim=(0, 1), ylim=(len(agreements) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure, f"Stacked bars. {' '.join(sentences)}"


@render_figure
def plot_risk_coverage(
    coverages: np.ndarray,
    risks: np.ndarray,
    upper_bounds: np.ndarray,
    candidate_sizes: Sequence[int],
    max_error_rate: float,
) -> tuple[Figure, str]:
    """Plot the error rate of the accepted predictions, and its upper confidence bound.

    The arrays have one value for each number of accepted predictions, from 1.
    """
    figure, axes = create_figure(height=3.4)
    axes.plot(coverages, upper_bounds, "--", color=GREY, label="upper confidence bound")
    axes.plot(coverages, risks, color=BLUE, label="error rate in the sample", clip_on=False)
    indices = np.array(candidate_sizes) - 1
    candidates = coverages[indices], upper_bounds[indices]
    axes.plot(*candidates, "o", color=INK, label="thresholds that we try", clip_on=False)
    axes.axhline(max_error_rate, color=RED, linewidth=1, label="highest allowed error rate")
    axes.set(xlim=(0, 1), ylim=(0, 0.2), xlabel="coverage: the fraction that is accepted")
    axes.set(ylabel="risk: their error rate", yticks=np.linspace(0, 0.2, 5))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid()
    axes.legend(loc="upper right")
    middle = np.abs(coverages - 0.5).argmin()
    return figure, (
        f"A risk-coverage curve. The error rate is {risks[middle]:.0%} at a coverage of "
        f"{coverages[middle]:.0%}, with an upper bound of {upper_bounds[middle]:.1%}, and "
        f"{risks[-1]:.1%} at full coverage."
    )


@render_figure
def plot_class_probabilities(
    texts: Sequence[str], classes: Sequence[str], probs_by_title: Mapping[str, np.ndarray]
) -> tuple[Figure, str]:
    """Plot a heat map of texts × classes for each title."""
    figure, panels = create_figure(len(probs_by_title), width=8.5, height=3.1, sharey=True)
    sentences = []
    for axes, (title, probs) in zip(panels, probs_by_title.items(), strict=True):
        draw_grid(axes, probs, np.char.mod("%.2f", probs), 0, 1)
        axes.set_xticks(range(len(classes)), classes, rotation=35, ha="right")
        axes.set_yticks(range(len(texts)), [fill(text, 24) for text in texts], fontsize=9.5)
        axes.set_title(title)
        row_sums = ", ".join(f"{total:.1f}" for total in probs.sum(axis=1))
        sentences.append(f"{title}: the rows sum to {row_sums}.")
    return figure, f"Heat maps of each class's probability. {' '.join(sentences)}"


@render_figure
def plot_benchmark_f1(results: pd.DataFrame) -> tuple[Figure, str]:
    """Plot the recorded F1 scores of each `method` and `label_count`, with a dot for each seed."""
    groups = results.groupby(["label_count", "method"], sort=False)
    means = groups[["macro_f1", "micro_f1"]].mean()
    figure, panels = create_figure(2, width=8, height=1 + 0.3 * len(means), sharey=True)
    colours = [BLUE if method == "MultiLabelClassifier" else "#BBBBBB" for _, method in means.index]
    for axes, metric in zip(panels, means.columns, strict=True):
        axes.barh(range(len(means)), means[metric], color=colours)
        for position, (_, group) in enumerate(groups):
            scores = group[metric]
            axes.plot(scores, [position] * len(scores), ".", color=INK, markersize=4)
            axes.text(scores.max() + 0.012, position, f"{scores.mean():.2f}", va="center")
        axes.set(title=metric.replace("_f1", "-F1"), xlim=(0, 0.5))
    names = [f"{label_count:,.0f} labels: {method}" for label_count, method in means.index]
    panels[0].set_yticks(range(len(names)), names, fontsize=9.5)
    panels[0].invert_yaxis()
    rows = zip(names, means.to_numpy(), strict=True)
    summary = "; ".join(f"{name}, {macro:.2f} and {micro:.2f}" for name, (macro, micro) in rows)
    return figure, f"Macro-F1 and micro-F1 on GoEmotions. {summary}."


@render_figure
def plot_count_ratios(counts: pd.DataFrame) -> tuple[Figure, str]:
    """Plot `counted` divided by `true`, for each class in the index."""
    ratios = (counts["counted"] / counts["true"]).sort_values()
    figure, axes = create_figure(width=8, height=3.4)
    axes.bar(ratios.index, ratios, color=BLUE)
    axes.axhline(1, color=INK, linestyle="--", linewidth=1)
    axes.set_xticks(range(len(ratios)), ratios.index, rotation=60, ha="right", fontsize=9)
    axes.set(ylabel="predicted count / true count", xlim=(-0.7, len(ratios) - 0.3))
    return figure, (
        f"The predicted count of {len(ratios)} classes is from {ratios.iloc[0]:.1f} times the true "
        f"count ({ratios.index[0]}) to {ratios.iloc[-1]:.1f} times ({ratios.index[-1]})."
    )


def _draw_segments(
    axes: Any, position: int, segments: Sequence[tuple[str, float, str]], value_format: str = "{}"
) -> None:
    """Draw one stacked bar from (name, value, colour), and add new names to the legend."""
    left = 0.0
    for name, value, colour in segments:
        is_in_legend = name in axes.get_legend_handles_labels()[1]
        label = None if is_in_legend else name
        axes.barh(position, value, 0.7, left, color=colour, edgecolor=GREY, label=label)
        if value > 1e-9:
            text = value_format.format(value)
            axes.text(left + value / 2, position, text, ha="center", va="center")
        left += value
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
