"""Saving predictions beside the columns that they were made for."""

from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import Dataset
from numpy.typing import ArrayLike

from course_lib.data.cells import deduplicate_names, format_cell
from course_lib.data.writers import OutputTable, get_writer, stage_new_file


def export_predictions(
    path: str | Path,
    data: Dataset | pd.DataFrame,
    probabilities: ArrayLike,
    classes: Iterable[Any],
    *,
    predictions: Iterable[Any] | None = None,
) -> Path:
    """Write `data`, each row's prediction and its probabilities to a new file.

    Parameters
    ----------
    path : str or path
        An .xlsx, .parquet or .jsonl file. If it exists, the new file gets a number.
    data : Dataset or DataFrame
    probabilities : array-like of shape (n_examples, n_classes)
        The result of `predict_proba`.
    classes : array-like of shape (n_classes,)
        The classifier's `classes_`.
    predictions : sequence of shape (n_examples,), default=None
        A class, a list of classes or None for each row. The default is the most probable class.

    Returns
    -------
    Path
        The file that was written.
    """
    class_names = np.asarray(list(classes)).tolist()
    if class_names != sorted(class_names):
        raise ValueError(
            f"classes={class_names} is not sorted, so it is not in the order of predict_proba's "
            "columns. Pass the classifier's classes_."
        )
    matrix = np.asarray(probabilities, dtype=float)
    expected_shape = (len(data), len(class_names))
    if matrix.shape != expected_shape:
        raise ValueError(
            f"{len(data)} rows and {len(class_names)} classes need probabilities of shape "
            f"{expected_shape}, not {matrix.shape}."
        )
    if not ((matrix >= 0) & (matrix <= 1 + 1e-6)).all():
        raise ValueError("Probabilities lie between 0 and 1: pass the result of predict_proba.")
    if predictions is None:
        if not np.allclose(matrix.sum(axis=1), 1, atol=0.1):
            raise ValueError(
                "The probabilities of a row do not sum to 1. For a multi-label classifier, pass "
                "predictions=clf.predict(data)."
            )
        predictions = [class_names[index] for index in matrix.argmax(axis=1)]
    columns = {f"P({name})": column for name, column in zip(class_names, matrix.T, strict=True)}
    return export_table(path, data, {"prediction": predictions, **columns})


def export_table(
    path: str | Path, data: Dataset | pd.DataFrame, extra_columns: Mapping[str, Iterable[Any]]
) -> Path:
    """Write `data` under its original headings, then `extra_columns`, to a new file."""
    path = Path(path).expanduser()
    write_table = get_writer(path)
    if isinstance(data, pd.DataFrame):
        frame = data.reset_index(allow_duplicates=True) if any(data.index.names) else data
        names = [str(name) for name in frame.columns]
        arrays = [_convert_to_arrow(column) for _, column in frame.items()]
        headings: dict[str, str] = {}
        hidden_names: list[str] = []
    elif isinstance(data, Dataset):
        names = data.column_names
        arrays = data.with_format("arrow")[:].columns
        headings = getattr(data.info, "headings", {})
        hidden_names = getattr(data.info, "hidden_columns", [])
    else:
        raise TypeError(f"data must be a Dataset or a DataFrame, not a {type(data).__name__}.")
    for name, values in extra_columns.items():
        arrays.append(_convert_to_arrow(pd.Series(list(values), dtype=object)))
        if len(arrays[-1]) != len(data):
            raise ValueError(f"data has {len(data)} rows, but {name!r} has {len(arrays[-1])}.")

    output_names = [*(headings.get(name, name) for name in names), *extra_columns]
    table = pa.table(arrays, names=deduplicate_names(output_names))
    output = OutputTable(
        table.schema,
        lambda: [table],
        text_indices=[index for index, name in enumerate(names) if name == "text"],
        hidden_indices=[index for index, name in enumerate(names) if name in hidden_names],
    )
    path = find_unused_path(path)
    with stage_new_file(path) as staged_path:
        write_table(staged_path, output)
    return path


def write_new(path: Path, content: bytes) -> Path:
    """Write `content` to `find_unused_path(path)`, and return that path."""
    path = find_unused_path(path)
    with stage_new_file(path) as staged_path:
        staged_path.write_bytes(content)
    return path


def find_unused_path(path: Path) -> Path:
    """Return `path` if nothing has that name, or else the first unused of name-2, name-3, ..."""
    candidates = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(each for each in candidates if not each.exists() and not each.is_symlink())


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Values of several types.
        return pa.array(column.map(format_cell, na_action="ignore"), from_pandas=True)
