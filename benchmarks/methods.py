"""Accuracy and cost of each classification method, on the same draws of five public tasks.

    python benchmarks/methods.py                            # every row that the record lacks
    python benchmarks/methods.py --methods setfit --rerun   # replace one method's rows

Each row is saved to figures/results/methods.json when it is measured, so a run resumes. Costs are
CPU seconds on one thread, without loading the models. `method_report.py` prints the tables.

Model outputs are cached in build/method_outputs.sqlite. Delete it to measure them again.
"""

import argparse
import json
import platform
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from itertools import product
from typing import Any

import method_course as course
import method_peers as peers
import torch
from filelock import FileLock
from method_tasks import TASKS, UNLABELLED_COUNT, Draw, create_draw
from recording import ROOT

from course_lib.teaching.records import Recorder

RECORD_PATH = ROOT / "figures" / "results" / "methods.json"
SEEDS = (0, 1, 2)
KEY_COLUMNS = ("method", "task", "labels_per_class", "seed")
TASK_WITH_64_LABELS = "TREC"


@dataclass(frozen=True)
class Method:
    run: Callable[[Draw], peers.Result]
    label_counts: tuple[int, ...]
    tasks: tuple[str, ...] = tuple(TASKS)
    uses_unlabelled_texts: bool = False  # If not, all draws with no labels are the same.
    # For a slow method: how many of the first examples of each shuffled test sample it gets.
    test_counts: dict[str, int] = field(default_factory=dict)


FOUR_TASKS = ("SST-2", "AG News", "TREC", "Banking-8")
METHODS = {
    "cosine_minilm": Method(partial(peers.run_cosine, "embedding_small"), (0,)),
    "cosine_mpnet": Method(partial(peers.run_cosine, "embedding"), (0,)),
    "bart_pipeline": Method(peers.run_zero_shot_pipeline, (0,), FOUR_TASKS),
    "logistic_minilm": Method(partial(peers.run_logistic_regression, "embedding_small"), (8, 64)),
    "logistic_mpnet": Method(partial(peers.run_logistic_regression, "embedding"), (8, 64)),
    "setfit": Method(peers.run_setfit, (8, 64)),
    "fine_tuned": Method(peers.run_fine_tuning, (8, 64), ("TREC",)),
    "prompt": Method(course.run_prompt, (0, 8, 64), ("TREC",), uses_unlabelled_texts=True),
    "nearest_demonstrations": Method(
        course.run_nearest_demonstrations, (8, 64), ("TREC",), test_counts={"TREC": 100}
    ),
    "embedding": Method(course.run_embedding, (0, 8, 64)),
    "average": Method(course.run_average, (0, 8, 64), ("TREC",), uses_unlabelled_texts=True),
    "auto": Method(course.run_auto, (0, 8, 64), uses_unlabelled_texts=True),
    "auto_no_language_model": Method(
        partial(course.run_auto, language_model=None),
        (0, 8),
        FOUR_TASKS,
        uses_unlabelled_texts=True,
    ),
    "auto_no_unlabelled": Method(course.run_auto_without_unlabelled_texts, (0, 8), FOUR_TASKS),
    "auto_distilled": Method(course.run_distillation, (8,), FOUR_TASKS),
}


def list_settings(arguments: argparse.Namespace) -> list[tuple[str, str, int, int]]:
    """List the selected combinations of `KEY_COLUMNS` that the benchmark includes."""
    settings = []
    for name, task, label_count, seed in product(
        arguments.methods, arguments.tasks, arguments.labels, arguments.seeds
    ):
        method = METHODS[name]
        if task not in method.tasks or label_count not in method.label_counts:
            continue
        if label_count == 64 and task != TASK_WITH_64_LABELS:
            continue
        if label_count > 0 or seed == 0 or method.uses_unlabelled_texts:
            settings.append((name, task, label_count, seed))
    return settings


def measure_row(name: str, task: str, labels_per_class: int, seed: int) -> dict[str, Any]:
    method = METHODS[name]
    draw, test_labels = create_draw(TASKS[task], labels_per_class, seed)
    test_count = method.test_counts.get(task)
    test_labels = test_labels[:test_count]
    result = method.run(replace(draw, test_texts=draw.test_texts[:test_count]))
    correct = [a == b for a, b in zip(result.predictions, test_labels, strict=True)]
    return dict(zip(KEY_COLUMNS, (name, task, labels_per_class, seed), strict=True)) | {
        "accuracy": round(sum(correct) / len(correct), 4),
        "fit_seconds": round(result.fit_seconds, 2),
        "predict_seconds": round(result.predict_seconds, 2),
        "processor": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
        "details": result.details,
        "correct": "".join(str(int(value)) for value in correct),  # One digit per test example.
    }


def load_rows() -> dict[tuple[Any, ...], dict[str, Any]]:
    rows = json.loads(RECORD_PATH.read_bytes())["rows"] if RECORD_PATH.exists() else []
    return {tuple(row[column] for column in KEY_COLUMNS): row for row in rows}


def save_row(setting: tuple[Any, ...], row: dict[str, Any]) -> None:
    """Add or replace one row. The lock lets several processes record different methods."""
    recorder = Recorder(
        __file__,
        RECORD_PATH,
        cost="CPU seconds on one thread, without loading the models",
        data=f"One test sample for each task. Each seed draws the labelled examples and up to "
        f"{UNLABELLED_COUNT} other, unlabelled texts from the training split",
        peer_versions={name: version(name) for name in ("sentence-transformers", "setfit")},
    )
    with FileLock(ROOT / "build" / "methods.lock"), recorder:
        rows = load_rows() | {setting: row}
        recorder.rows = [rows[key] for key in sorted(rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--labels", nargs="+", type=int, choices=(0, 8, 64), default=(0, 8, 64))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--rerun", action="store_true", help="replace rows that are recorded")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for setting in list_settings(arguments):
        if arguments.rerun or setting not in load_rows():
            row = measure_row(*setting)
            save_row(setting, row)
            print({name: value for name, value in row.items() if name != "correct"}, flush=True)


if __name__ == "__main__":
    main()
