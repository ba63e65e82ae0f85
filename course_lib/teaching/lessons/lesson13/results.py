"""Summaries of the rows that `benchmarks/methods.py` records."""

import numpy as np
import pandas as pd

from course_lib.evaluation.intervals import compute_accuracy_interval

FOUR_TASKS = ("SST-2", "AG News", "TREC", "Banking-8")
METHOD_NAMES = {
    "prompt": "Prompt (SmolLM2-135M)",
    "nearest_demonstrations": "Nearest-neighbour demonstrations",
    "bart_pipeline": "NLI pipeline (BART-large)",
    "cosine_minilm": "Cosine similarity (MiniLM)",
    "cosine_mpnet": "Cosine similarity (mpnet)",
    "logistic_minilm": "Logistic regression (MiniLM)",
    "logistic_mpnet": "Logistic regression (mpnet)",
    "embedding": "EmbeddingClassifier (mpnet)",
    "setfit": "SetFit (MiniLM)",
    "fine_tuned": "Fine-tuned encoder (MiniLM)",
    "average": "Average of prompt and embeddings",
    "auto": "AutoClassifier",
    "auto_distilled": "AutoClassifier, distilled",
    "auto_no_language_model": "AutoClassifier, no language model",
    "auto_no_unlabelled": "AutoClassifier, no unlabelled texts",
}


def parse_correct(draws: pd.DataFrame) -> np.ndarray:
    """Return each test example's mean correctness over these recorded rows."""
    return np.mean([list(map(int, digits)) for digits in draws["correct"]], axis=0)


def summarize_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Average the draws of each method, task and number of labels.

    Parameters
    ----------
    runs : DataFrame
        The result of `recorded("methods")`.

    Returns
    -------
    DataFrame
        `correct` holds each test example's mean correctness over the draws. `low` and `high` are
        the Wilson interval for that many examples: it covers their sampling, and not the draws'.
        `fit_seconds` and `seconds_per_text` are CPU times on one thread.
    """
    rows = []
    for method, name in METHOD_NAMES.items():
        method_runs = runs[runs["method"] == method]
        for _, draws in method_runs.groupby(["task", "labels_per_class"]):
            correct = parse_correct(draws)
            _, low, high = compute_accuracy_interval(round(correct.sum()), len(correct))
            rows.append(
                {
                    "method": method,
                    "name": name,
                    "task": draws["task"].iloc[0],
                    "labels_per_class": draws["labels_per_class"].iloc[0],
                    "draw_count": len(draws),
                    "test_count": len(correct),
                    "accuracy": correct.mean(),
                    "low": low,
                    "high": high,
                    "fit_seconds": draws["fit_seconds"].mean(),
                    "seconds_per_text": draws["predict_seconds"].mean() / len(correct),
                    "correct": correct,
                }
            )
    return pd.DataFrame(rows)


def average_over_tasks(summary: pd.DataFrame) -> pd.DataFrame:
    """Average accuracy and cost over `FOUR_TASKS`, for the methods that ran on all of them."""
    selected = summary[summary["task"].isin(FOUR_TASKS)]
    groups = selected.groupby(["method", "name", "labels_per_class"], sort=False)
    means = groups[["accuracy", "fit_seconds", "seconds_per_text"]].mean()
    return means[groups.size() == len(FOUR_TASKS)].reset_index()
