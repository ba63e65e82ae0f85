"""Checkers for lesson 13."""

from collections.abc import Callable
from typing import Any

import numpy as np

from course_lib.teaching.checking import (
    assert_close,
    assert_equal,
    assert_true,
    checker,
    convert_to_array,
)


@checker
def check_standardised_average(answer: Callable[..., Any]) -> str:
    """Check `average_standardised_scores(scores_by_model)` on three models of different scales."""
    generator = np.random.default_rng(0)
    scales = np.array([0.1, 1, 5])[:, None, None]
    scores = scales * (generator.normal(size=(3, 5, 4)) + generator.normal(size=(3, 1, 4)))
    calibrated = scores - scores.mean(axis=1, keepdims=True)

    def average_with_deviation(values: np.ndarray, axis: Any) -> np.ndarray:
        return (calibrated / values.std(axis=axis, keepdims=True)).mean(axis=0)

    assert_close(
        answer(list(scores.copy())),
        average_with_deviation(calibrated, axis=(1, 2)),
        "For each model, subtract the mean of each column, and divide by the standard deviation.",
        mistakes={
            "The model with the largest scale dominates. Divide by its standard deviation.": (
                calibrated.mean(axis=0)
            ),
            "Compute the standard deviation after you subtract the label bias.": (
                average_with_deviation(scores, axis=(1, 2))
            ),
            "Use one standard deviation for each model, not one for each class.": (
                average_with_deviation(calibrated, axis=1)
            ),
        },
    )
    return "Each model now has the same influence, whatever the scale of its scores."


@checker
def check_neighbour_selection(answer: Callable[..., Any]) -> str:
    """Check `select_neighbours(query, embeddings, labels, count, max_per_class)`."""
    angles = np.radians([50, 10, 170, 30, 80, 20, 120])
    embeddings = np.column_stack([np.cos(angles), np.sin(angles)])
    labels = ["refund", "card", "pin", "card", "refund", "card", "pin"]
    cases = (
        # The query, count, max_per_class, the expected indices, and those with no class limit.
        ([1.0, 0.0], 3, 3, [3, 5, 1], [3, 5, 1]),
        ([1.0, 0.0], 4, 2, [4, 0, 5, 1], [0, 3, 5, 1]),
        ([0.0, 1.0], 2, 1, [6, 4], [6, 4]),
        ([1.0, 0.0], 5, 1, [6, 0, 1], [4, 0, 3, 5, 1]),
    )
    for query, count, max_per_class, expected, unlimited in cases:
        actual = answer(np.array(query), embeddings.copy(), list(labels), count, max_per_class)
        context = f"With {count=} and {max_per_class=}:"
        assert_equal(
            convert_to_array(actual).astype(int),
            expected,
            f"{context} visit the examples from the most similar to the least, skip those whose "
            "class is full, and stop at count.",
            mistakes={
                f"{context} the nearest example must come last.": expected[::-1],
                f"{context} a class has more than max_per_class examples.": unlimited,
            },
        )
    return "The prompt now shows several classes, and the most similar example is next to the text."


@checker
def check_break_even_count(answer: Callable[..., Any]) -> str:
    """Check `compute_break_even_count(teacher_seconds, student_seconds, distillation_count)`."""
    for teacher_seconds, student_seconds, text_count in ((0.5, 0.1, 2000), (0.3, 0.05, 500)):
        actual = convert_to_array(answer(teacher_seconds, student_seconds, text_count), ())
        saving = teacher_seconds - student_seconds
        assert_true(actual > 0, f"Expected a positive number of texts, but got {actual}.")
        assert_close(
            actual,
            text_count * (teacher_seconds + student_seconds) / saving,
            "Divide the cost of distillation by the seconds that the student saves on each text.",
            mistakes={
                "The student must also embed the distillation texts.": (
                    text_count * teacher_seconds / saving
                ),
                "The student's predictions have a cost too. Divide by the saving on each text.": (
                    text_count * (teacher_seconds + student_seconds) / teacher_seconds
                ),
            },
        )
    return "With a much faster student, the answer is little more than distillation_count."
