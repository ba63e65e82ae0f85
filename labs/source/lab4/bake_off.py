"""The rules of lab 4's bake-off: run an entry on one task, within the budgets."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from course_lib import load_task, sample

LABEL_BUDGET = 15
TIME_LIMIT = 120  # seconds, for building the classifier and predicting
PRACTICE_CLASSES = {
    "reviews": {"negative": "a negative review", "positive": "a positive review"},
    "news": {
        "business": "business news",
        "sports": "sports news",
        "technology": "science and technology news",
        "world": "world news",
    },
}


class BudgetExceededError(Exception):
    """An entry used more labels or seconds than the rules allow."""


@dataclass
class Task:
    classes: dict[str, str]  # from each class to its description
    pool_texts: list[str]
    pool_labels: list[str]
    test_texts: list[str]
    test_labels: list[str]


@dataclass
class Result:
    is_correct: np.ndarray  # one value for each test text
    label_count: int
    seconds: float

    @property
    def correct_count(self) -> int:
        return int(self.is_correct.sum())

    @property
    def test_count(self) -> int:
        return len(self.is_correct)

    @property
    def accuracy(self) -> float:
        return self.correct_count / self.test_count

    def __repr__(self) -> str:
        return (
            f"Accuracy {self.accuracy:.1%} on {self.test_count} texts, "
            f"with {self.label_count} labels, in {self.seconds:.0f} s"
        )


def load_practice_task(name: str, seed: int, *, pool_size: int = 60, test_size: int = 100) -> Task:
    """Draw a task from the teaching set `name`, which is "reviews" or "news"."""
    splits = load_task(name)
    pool, test = sample(splits["train"], pool_size, seed), sample(splits["test"], test_size, seed)
    columns = [pool["text"], pool["label"], test["text"], test["label"]]
    return Task(dict(PRACTICE_CLASSES[name]), *map(list, columns))


def run_entry(build_classifier: Callable, task: Task, time_limit: float = TIME_LIMIT) -> Result:
    """Build a classifier from the pool, and evaluate it on the test texts."""
    requested_indices = set()

    def request_label(index: int) -> str:
        label = task.pool_labels[index]
        if len(requested_indices | {int(index)}) > LABEL_BUDGET:
            raise BudgetExceededError(f"The entry requested more than {LABEL_BUDGET} labels.")
        requested_indices.add(int(index))
        return label

    start = time.perf_counter()
    classifier = build_classifier(dict(task.classes), list(task.pool_texts), request_label)
    predictions = np.asarray(classifier.predict(list(task.test_texts)))
    seconds = time.perf_counter() - start
    if seconds > time_limit:
        raise BudgetExceededError(f"The entry took {seconds:.0f} s; the limit is {time_limit} s.")
    test_count = len(task.test_texts)
    if predictions.shape != (test_count,) or not set(predictions) <= set(task.classes):
        raise ValueError(f"predict must return one of {list(task.classes)} for each text.")
    return Result(predictions == np.array(task.test_labels), len(requested_indices), seconds)
