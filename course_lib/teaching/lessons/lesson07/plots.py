"""Charts of linear probes, training curves, and the recorded results on SST-2."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from course_lib.evaluation.intervals import (
    compute_accuracy_interval,
    compute_paired_difference_interval,
)
from course_lib.teaching.plotting.charts import draw_accuracies
from course_lib.teaching.plotting.style import (
    BLUE,
    CAUSAL,
    GREY,
    INK,
    create_figure,
    render_figure,
)

# Accuracy on SST-2, from Table 5 of Radford et al. (2018).
PAPER_ACCURACIES = {
    "paper's recipe": 0.913,
    "no auxiliary loss": 0.920,
    "no pre-training": 0.840,
    "LSTM": 0.905,
}
_SEED_STYLE: dict[str, Any] = {"color": CAUSAL, "alpha": 0.7, "edgecolors": INK, "linewidths": 0.4}


@render_figure
def plot_probe_accuracies(is_correct: Mapping[str, np.ndarray]) -> tuple[Figure, str]:
    """Plot accuracy by block for two models, each with an array of shape (blocks, examples)."""
    figure, ax = create_figure(height=3.3)
    summaries = []
    styles = zip(is_correct.items(), (CAUSAL, GREY), "os", strict=True)
    for (name, table), colour, marker in styles:
        intervals = [compute_accuracy_interval(row.sum(), len(row)) for row in table]
        accuracies, lows, highs = zip(*intervals, strict=True)
        block_numbers = range(1, len(table) + 1)
        ax.plot(block_numbers, accuracies, color=colour, marker=marker, label=name)
        ax.fill_between(block_numbers, lows, highs, color=colour, alpha=0.15, linewidth=0)
        summaries.append(f"{name}: {', '.join(f'{accuracy:.0%}' for accuracy in accuracies)}")
    ax.axhline(0.5, color=GREY, linestyle="--", linewidth=1, label="chance")
    ax.set(title="A linear probe on each block", xlabel="block", xticks=block_numbers)
    ax.set_ylabel("cross-validated accuracy,\nwith 95% confidence interval")
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.legend(loc="upper left", ncols=3)
    ax.margins(y=0.15)
    return figure, f"Accuracy from the first block to the last. {'. '.join(summaries)}."


@render_figure
def plot_schedule(factors: Sequence[float]) -> tuple[Figure, str]:
    """Plot the learning rate of each step, as a fraction of its peak."""
    figure, ax = create_figure(height=2.2)
    steps = np.arange(len(factors))
    peak_step = int(np.argmax(factors))
    ax.plot(steps, factors, ".-", color=INK, linewidth=1)
    ax.axvspan(0, peak_step, color=CAUSAL, alpha=0.2, linewidth=0)
    ax.text(peak_step / 2, 1.1, "warm-up", ha="center", size=9.5)
    ax.text(0.55 * len(factors), 0.62, "linear decay", size=9.5)
    ax.set(title="The learning rate schedule", xlabel="step", ylim=(0, 1.25))
    ax.set_ylabel("fraction of the peak")
    return figure, (
        f"The learning rate rises for {peak_step + 1} steps, and then falls linearly to nearly "
        f"zero at the last of {len(factors)} steps."
    )


@render_figure
def plot_training(step_losses: Sequence[float], history: pd.DataFrame) -> tuple[Figure, str]:
    """Plot training and validation curves.

    `history` has the validation `loss` and `accuracy` before training and after each epoch.
    """
    figure, (loss_axes, accuracy_axes) = create_figure(
        2, width=8, height=3.4, width_ratios=(1.6, 1)
    )
    epoch_count = len(history) - 1
    epochs = np.arange(len(history))
    step_epochs = np.linspace(0, epoch_count, len(step_losses), endpoint=False)
    epoch_losses = np.reshape(step_losses, (epoch_count, -1)).mean(axis=1)
    loss_axes.plot(step_epochs, step_losses, ".", color=CAUSAL, label="training, one batch")
    loss_axes.hlines(epoch_losses, epochs[:-1], epochs[1:], INK, label="training, epoch mean")
    loss_axes.plot(epochs, history["loss"], "s--", color=BLUE, label="validation")
    loss_axes.set(title="Loss", xlabel="epochs", xticks=epochs, ylabel="cross-entropy")
    accuracy_axes.plot(epochs, history["accuracy"], "s--", color=BLUE)
    accuracy_axes.set(title="Validation accuracy", xlabel="epochs", xticks=epochs, ylim=(0.35, 1))
    accuracy_axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    accuracy_axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=3)
    return figure, (
        f"Mean training loss by epoch: {', '.join(f'{loss:.2f}' for loss in epoch_losses)}. "
        "Before training and after each epoch, the validation loss is "
        f"{', '.join(f'{loss:.2f}' for loss in history['loss'])}, and the validation accuracy is "
        f"{', '.join(f'{accuracy:.1%}' for accuracy in history['accuracy'])}."
    )


@render_figure
def plot_gains(baseline_correct: np.ndarray, seeds_correct: np.ndarray) -> tuple[Figure, str]:
    """Plot each seed's accuracy, and its paired gain over the baseline.

    `baseline_correct` has shape (examples,), and `seeds_correct` has shape (seeds, examples).
    """
    figure, (accuracy_axes, gain_axes) = create_figure(2, width=8, height=3, sharey=True)
    names = [f"fine-tuned, seed {seed}" for seed in range(len(seeds_correct))]
    results = pd.DataFrame(
        {
            "name": ["zero-shot, calibrated", *names],
            "correct": [baseline_correct.sum(), *seeds_correct.sum(axis=1)],
            "total": len(baseline_correct),
            "colour": [GREY] + [CAUSAL] * len(names),
        }
    )
    summary = draw_accuracies(accuracy_axes, results)
    accuracy_axes.set_title(f"SST-2 ({len(baseline_correct)} test examples)")
    gain_texts = []
    for y, is_correct in enumerate(seeds_correct, start=1):
        interval = compute_paired_difference_interval(baseline_correct, is_correct)
        gain, low, high = 100 * np.array(interval)
        gain_axes.plot([low, high], [y, y], color=CAUSAL, alpha=0.45, linewidth=4)
        gain_axes.plot(gain, y, "o", color=CAUSAL, markersize=7)
        gain_texts.append(f"{gain:+.1f} ({low:+.1f} to {high:+.1f})")
        gain_axes.text(gain, y - 0.22, gain_texts[-1], ha="center", size=9.5)
    gain_axes.axvline(0, color=GREY, linestyle="--", linewidth=1)
    gain_axes.tick_params(axis="y", length=0)
    gain_axes.set(
        title="Gain over zero-shot", xlabel="points, with paired 95%\nconfidence interval"
    )
    return figure, f"SST-2. {summary} Paired gains in points: {', '.join(gain_texts)}."


@render_figure
def plot_toy_losses(losses_by_task: Mapping[str, Sequence[float]]) -> tuple[Figure, str]:
    """Plot a moving average of each toy task's loss."""
    figure, ax = create_figure(height=2.9)
    line_styles = ("-", "--", "-.", ":")
    for (task, losses), line_style in zip(losses_by_task.items(), line_styles, strict=True):
        ax.plot(pd.Series(losses).rolling(10, min_periods=1).mean(), line_style, label=task)
    ax.set(title="Four toy tasks", xlabel="step", ylabel="training loss")
    ax.legend()
    return figure, f"The training loss by step, for {', '.join(losses_by_task)}."


@render_figure
def plot_ablations(runs: pd.DataFrame) -> tuple[Figure, str]:
    """Plot each seed of `recorded("gpt1_ablations")`, beside the paper's accuracies."""
    zero_shot_accuracy = runs.loc[runs["seed"].isna(), "accuracy"].item()
    probe_runs = runs.query("head_first == True")
    other_runs = runs.query("head_first == False")
    groups = {
        "linear probe": probe_runs["head_alone"],
        "probe, then fine-tune": probe_runs["accuracy"],
        "paper's recipe": other_runs.query("lm_weight > 0 and layers == 12")["accuracy"],
        "no auxiliary loss": other_runs.query("lm_weight == 0")["accuracy"],
        "no pre-training": other_runs.loc[other_runs["layers"].isna(), "accuracy"],
    }
    figure, ax = create_figure(height=3.8)
    for x, accuracies in enumerate(groups.values()):
        offsets = np.linspace(-0.09, 0.09, len(accuracies))
        seed_points = ax.scatter(x + offsets, accuracies, **_SEED_STYLE)
    names = list(groups | PAPER_ACCURACIES)
    paper_positions = [names.index(name) for name in PAPER_ACCURACIES]
    paper_points = ax.scatter(paper_positions, list(PAPER_ACCURACIES.values()), marker="D", c=INK)
    zero_shot_line = ax.axhline(zero_shot_accuracy, color=INK, linestyle=":", linewidth=1.2)
    figure.legend(
        [paper_points, seed_points, zero_shot_line],
        ["the paper", f"one seed, {runs.attrs['train_rows']} labels", "zero-shot, calibrated"],
        loc="outside lower center",
        ncols=3,
    )
    ax.set_xticks(range(len(names)), [fill(name, 12) for name in names])
    ax.set(title="Six ways to train", xlim=(-0.5, len(names) - 0.5))
    _format_accuracy_axis(ax)
    ranges = [f"{name} {group.min():.0%} to {group.max():.0%}" for name, group in groups.items()]
    return figure, f"SST-2: zero-shot {zero_shot_accuracy:.0%}; {'; '.join(ranges)}."


@render_figure
def plot_layer_transfer(runs: pd.DataFrame) -> tuple[Figure, str]:
    """Plot accuracy by the number of transferred blocks, from `recorded("gpt1_ablations")`."""
    transfer_runs = runs.query("head_first == False and lm_weight > 0")
    means = transfer_runs.groupby("layers")["accuracy"].mean()
    figure, ax = create_figure(height=3)
    ax.scatter(transfer_runs["layers"], transfer_runs["accuracy"], label="one seed", **_SEED_STYLE)
    ax.plot(means, color=CAUSAL, label="mean of the seeds")
    ax.set(title="Layer transfer", xticks=means.index)
    ax.set_xlabel("pre-trained blocks (0: only the embeddings)")
    ax.legend(loc="upper left")
    _format_accuracy_axis(ax)
    summary = ", ".join(f"{mean:.0%} with {count:.0f}" for count, mean in means.items())
    return figure, f"Mean accuracy on SST-2 by the number of pre-trained blocks: {summary}."


def _format_accuracy_axis(ax: Any) -> None:
    ax.axhline(0.5, color=GREY, linestyle="--", linewidth=1)
    ax.set(ylabel="accuracy on SST-2", ylim=(0.45, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.grid(axis="y")
