"""Streaming a file through a classifier: validate it, classify each batch, write the output."""

import hashlib
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from course_lib.cli.classify_checkpoint import Checkpoint
from course_lib.data.cells import deduplicate_names, find_columns, format_cell, format_preview
from course_lib.data.options import ReadOptions
from course_lib.data.reader import FileReader
from course_lib.data.writers import OutputTable, get_writer, inspect_xlsx_columns, stage_new_file
from course_lib.fast.kernels import use_deterministic_kernels
from course_lib.persistence import load_classifier
from course_lib.progress import create_progress_bar
from course_lib.template import Template

MAX_BATCH_ROWS = 128
MAX_BATCH_CHARACTERS = 2_000_000

Batch = list[tuple[int, list[Any]]]


class Result(NamedTuple):
    prediction: Any = None
    probabilities: list[float] | None = None
    error: str | None = None


def run_job(
    classifier_directory: Path, input_path: Path, output_path: Path, options: ReadOptions
) -> None:
    write_table = get_writer(output_path)
    if output_path.exists() or output_path.is_symlink():
        raise FileExistsError(f"{output_path} exists already. Choose another OUTPUT, or delete it.")
    checkpoint_path = output_path.with_name(f"{output_path.name}.checkpoint")
    clf = load_classifier(classifier_directory)
    fields = _get_fields(clf)
    text_field = "text" if "text" in fields else fields[0]
    options = replace(options, text_column=options.text_column or _get_default_column(text_field))
    fingerprint = {
        "input": _hash_files([input_path]),
        "classifier": _hash_files(_list_files(classifier_directory, checkpoint_path.name)),
        "options": repr(options),
        "batch size": repr((MAX_BATCH_ROWS, MAX_BATCH_CHARACTERS)),
    }
    reader = FileReader(input_path, options, limit_size=False)
    print(reader.description, flush=True)
    field_indices = {
        field: reader.text_index if field == text_field else _find_field(field, reader)
        for field in fields
    }
    if output_path.suffix.lower() == ".xlsx":  # Refuse now, not after the last prediction.
        batches = OutputTable(
            reader.schema, lambda: (_create_table(b, reader.schema) for b in _read_batches(reader))
        )
        inspect_xlsx_columns(batches)

    checkpoint, is_finished = Checkpoint(checkpoint_path, fingerprint), False
    try:
        if not checkpoint.is_empty:
            print(f"Resuming from {checkpoint_path}.", flush=True)
        with use_deterministic_kernels():  # A resumed run must give the same probabilities.
            summary = _classify_batches(clf, reader, field_indices, checkpoint)
        with stage_new_file(output_path) as staged_path:
            write_table(staged_path, _create_output(clf, reader, checkpoint))
            if _hash_files([input_path]) != fingerprint["input"]:
                is_finished = True  # The saved results may mix the two versions.
                raise ValueError(f"{input_path} changed while it was read. Run the command again.")
        is_finished = True
    finally:
        checkpoint.close(delete=is_finished)
    print(f"{summary}\nSaved {output_path.as_posix()}.")


def _get_fields(clf: Any) -> Sequence[str]:
    estimator = getattr(clf, "estimator", clf)
    if hasattr(estimator, "template"):
        return Template(estimator.template).fields
    return getattr(estimator, "fields", ["text"])


def _get_default_column(text_field: str) -> str | None:
    return None if text_field == "text" else text_field  # None reads a .txt file line by line.


def _find_field(field: str, reader: FileReader) -> int:
    indices = find_columns(field, reader.schema.names)
    if len(indices) != 1:
        raise ValueError(
            f"The classifier reads the field {field!r}, so INPUT needs exactly one column with "
            f"that heading. It has {format_preview(reader.schema.names)}."
        )
    return indices[0]


def _list_files(directory: Path, checkpoint_name: str) -> list[Path]:
    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path for path in paths if not path.name.startswith((".", checkpoint_name)))


def _hash_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _read_batches(reader: FileReader) -> Iterator[Batch]:
    """The boundaries depend only on the file, so a resumed run has the same batches."""
    batch: Batch = []
    character_count = 0
    for number, values in reader:
        batch.append((number, values))
        character_count += sum(len(value) for value in values if isinstance(value, str))
        if len(batch) == MAX_BATCH_ROWS or character_count > MAX_BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def _classify_batches(
    clf: Any, reader: FileReader, field_indices: dict[str, int], checkpoint: Checkpoint
) -> str:
    """Classify each batch that the checkpoint lacks, and return a summary of all the results."""
    class_counts, error_count = Counter(dict.fromkeys(clf.classes_.tolist(), 0)), 0
    warned_categories: set[type] = set()
    with create_progress_bar(reader.row_count, "row") as progress_bar:
        for batch_index, batch in enumerate(_read_batches(reader)):
            results = checkpoint.load_results(batch_index)
            if results is None:
                examples = [
                    {field: format_cell(values[index]) for field, index in field_indices.items()}
                    for _, values in batch
                ]
                with warnings.catch_warnings(record=True) as caught_warnings:
                    results = _classify_examples(clf, examples)
                checkpoint.save_results(batch_index, results)
                for warning in caught_warnings:
                    if warning.category not in warned_categories:
                        warned_categories.add(warning.category)
                        rows = f"rows {batch[0][0]} to {batch[-1][0]}, not repeated for later rows"
                        progress_bar.write(f"Warning ({rows}): {warning.message}", sys.stderr)
            for prediction, _, error in results:
                if error:
                    error_count += 1
                else:
                    class_counts.update(
                        prediction if isinstance(prediction, list) else [prediction]
                    )
            progress_bar.update(len(batch))
    counts = ", ".join(f"{name} {count:,}" for name, count in class_counts.items())
    errors = f"\nNot classified: {error_count:,}. The column `error` gives the reason."
    return f"Predictions: {counts}.{errors if error_count else ''}"


def _classify_examples(clf: Any, examples: list[dict[str, str]]) -> list[Result]:
    """Flag the examples that fail alone. An error that affects all of them is raised."""
    valid_examples = [example for example in examples if any(example.values())]
    try:
        results = _predict_results(clf, valid_examples) if valid_examples else []
    except ValueError:
        results = []
        for example in valid_examples:
            try:
                results += _predict_results(clf, [example])
            except ValueError as error:
                results.append(Result(error=str(error)))
        if len(results) > 1 and all(result.error for result in results):
            raise
    remaining = iter(results)
    return [
        next(remaining) if any(example.values()) else Result(error="The text is empty.")
        for example in examples
    ]


def _predict_results(clf: Any, examples: list[dict[str, str]]) -> list[Result]:
    probabilities = clf.predict_proba(examples)
    if _is_multi_label(clf):
        predictions = clf.apply_thresholds(probabilities)
    else:
        predictions = clf.classes_[probabilities.argmax(axis=1)].tolist()
    return list(map(Result, predictions, probabilities.tolist()))


def _is_multi_label(clf: Any) -> bool:
    return hasattr(clf, "apply_thresholds")


def _create_output(clf: Any, reader: FileReader, checkpoint: Checkpoint) -> OutputTable:
    classes = clf.classes_.tolist()
    class_type = pa.array(classes).type
    columns = [
        *zip(reader.schema.names, reader.schema.types, strict=True),
        ("prediction", pa.list_(class_type) if _is_multi_label(clf) else class_type),
        *((f"P({name})", pa.float64()) for name in classes),
        ("source_row", pa.int64()),
        ("error", pa.string()),
    ]
    names, types = zip(*columns, strict=True)
    schema = pa.schema(zip(deduplicate_names(names), types, strict=True))

    def read_batches() -> Iterator[pa.Table]:
        for batch_index, batch in enumerate(_read_batches(reader)):
            results = checkpoint.load_results(batch_index) or []
            for (number, values), result in zip(batch, results, strict=True):
                prediction, probabilities, error = result
                values += [prediction, *(probabilities or [None] * len(classes)), number, error]
            yield _create_table(batch, schema)

    return OutputTable(schema, read_batches, [reader.text_index], reader.hidden_indices)


def _create_table(batch: Batch, schema: pa.Schema) -> pa.Table:
    columns = zip(*(values for _, values in batch), strict=True)
    return pa.table(list(map(pa.array, columns, schema.types)), schema=schema)
