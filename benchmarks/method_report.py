"""Print the tables of docs/results.md from the rows that `methods.py` recorded."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from course_lib.teaching.lessons.lesson13.results import (
    FOUR_TASKS,
    METHOD_NAMES,
    parse_correct,
    summarize_runs,
)
from course_lib.teaching.records import recorded

PEERS_BY_LABEL_COUNT = {
    0: ("cosine_minilm", "cosine_mpnet", "bart_pipeline"),
    8: ("logistic_minilm", "logistic_mpnet", "setfit"),
}
METHODS_WITH_UNLABELLED_TEXTS = ("auto", "auto_no_language_model", "prompt", "average")
FULL_TEST_COUNT = 300
RESAMPLE_COUNT = 10_000


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")


def format_interval(estimate: float, low: float, high: float, sign: str = "") -> str:
    return f"{100 * estimate:{sign}.1f} [{100 * low:.1f}, {100 * high:.1f}]".replace("-", "−")


def format_accuracy(row: pd.Series) -> str:
    """Format a row of `summarize_runs`, and say where it has fewer draws or examples."""
    text = format_interval(row["accuracy"], row["low"], row["high"])
    depends_on_draw = row["labels_per_class"] > 0 or row["method"] in METHODS_WITH_UNLABELLED_TEXTS
    if depends_on_draw and row["draw_count"] < 3:
        text += f" ({row['draw_count']} draw{'s' * (row['draw_count'] > 1)})"
    return text + (f" (n={row['test_count']})" if row["test_count"] < FULL_TEST_COUNT else "")


def format_costs(row: pd.Series) -> list[str]:
    return [f"{row['fit_seconds']:.1f}", f"{1000 * row['seconds_per_text']:,.0f}"]


def resample_accuracies(correct_by_task: Sequence[np.ndarray]) -> np.ndarray:
    """Bootstrap the mean accuracy over tasks. Equal sizes get equal resamples, so calls pair."""
    generator = np.random.default_rng(0)
    means = [
        generator.choice(correct, (RESAMPLE_COUNT, len(correct))).mean(axis=1)
        for correct in correct_by_task
    ]
    return np.mean(means, axis=0)


def compute_mean_accuracy(correct_by_task: Sequence[np.ndarray]) -> float:
    return float(np.mean([correct.mean() for correct in correct_by_task]))


def format_bootstrap(estimate: float, resamples: np.ndarray, sign: str = "") -> str:
    low, high = np.quantile(resamples, [0.025, 0.975])
    return format_interval(estimate, low, high, sign)


def compare_methods(
    runs: pd.DataFrame, method: str, baseline: str, tasks: Sequence[str]
) -> tuple[str, str]:
    """Format the gain and the error reduction, on the draws and examples that both methods have."""
    pairs = []
    for task in tasks:
        draws = [
            runs[(runs["method"] == name) & (runs["task"] == task)] for name in (method, baseline)
        ]
        if any(rows.empty for rows in draws):
            return "not run", "not run"
        if draws[0]["labels_per_class"].iloc[0] > 0:
            seeds = set(draws[0]["seed"]) & set(draws[1]["seed"])
            draws = [rows[rows["seed"].isin(seeds)] for rows in draws]
        first, second = map(parse_correct, draws)
        pairs.append((first[: len(second)], second[: len(first)]))
    correct, baseline_correct = zip(*pairs, strict=True)
    accuracy, baseline_accuracy = map(compute_mean_accuracy, (correct, baseline_correct))
    resamples, baseline_resamples = map(resample_accuracies, (correct, baseline_correct))
    gain, gains = accuracy - baseline_accuracy, resamples - baseline_resamples
    with np.errstate(divide="ignore", invalid="ignore"):
        reduction = format_bootstrap(
            gain / (1 - baseline_accuracy), gains / (1 - baseline_resamples)
        )
    return format_bootstrap(gain, gains, "+"), reduction


def print_four_tasks(summary: pd.DataFrame, label_count: int) -> None:
    """Print the methods that ran on two or more tasks. A mean needs all four."""
    selected = summary.query("labels_per_class == @label_count and task in @FOUR_TASKS")
    rows = []
    for name, results in selected.groupby("name", sort=False):
        cell_of = {row["task"]: format_accuracy(row) for _, row in results.iterrows()}
        mean = "not run"
        if len(results) == len(FOUR_TASKS):
            resamples = resample_accuracies(list(results["correct"]))
            mean = format_bootstrap(results["accuracy"].mean(), resamples)
        if len(results) > 1:
            costs = format_costs(results[["fit_seconds", "seconds_per_text"]].mean())
            rows.append(
                [name, *(cell_of.get(task, "not run") for task in FOUR_TASKS), mean, *costs]
            )
    header = ["Method", *FOUR_TASKS, "Mean", "Fit, s", "ms a text"]
    print_table(f"{label_count} labels a class", header, rows)


def print_one_task(summary: pd.DataFrame, task: str) -> None:
    selected = summary[(summary["task"] == task) & ~summary["method"].str.startswith("auto_no_")]
    selected = selected.sort_values("labels_per_class", kind="stable")
    rows = [
        [row["name"], row["labels_per_class"], format_accuracy(row), *format_costs(row)]
        for _, row in selected.iterrows()
    ]
    print_table(task, ["Method", "Labels a class", "Accuracy", "Fit, s", "ms a text"], rows)


def print_comparisons(runs: pd.DataFrame) -> None:
    rows = []
    for label_count, peers in PEERS_BY_LABEL_COUNT.items():
        selected = runs[runs["labels_per_class"] == label_count]
        for baseline in (*peers, "auto_distilled") if label_count else peers:
            gains = [compare_methods(selected, "auto", baseline, [task])[0] for task in FOUR_TASKS]
            means = compare_methods(selected, "auto", baseline, FOUR_TASKS)
            rows.append([METHOD_NAMES[baseline], label_count, *gains, *means])
    header = ["Against", "Labels", *FOUR_TASKS, "Mean", "Fewer errors, %"]
    print_table("The gain of AutoClassifier", header, rows)


def main() -> None:
    runs = recorded("methods")
    summary = summarize_runs(runs)
    for label_count in PEERS_BY_LABEL_COUNT:
        print_four_tasks(summary, label_count)
    print_comparisons(runs)
    print_one_task(summary, "Banking-77")
    print_one_task(summary, "TREC")


if __name__ == "__main__":
    main()
