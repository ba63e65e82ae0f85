"""Reading any supported file as a stream of validated rows."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from course_lib.data.cells import check_size, find_columns
from course_lib.data.delimited import read_delimited, read_text
from course_lib.data.header import MissingColumnError
from course_lib.data.labels import describe_similar_labels, map_labels
from course_lib.data.options import ReadOptions
from course_lib.data.records import read_json, read_parquet
from course_lib.data.workbook import read_workbook

READERS = {
    **dict.fromkeys((".csv", ".tsv"), read_delimited),
    ".txt": read_text,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    ".parquet": read_parquet,
}
MAX_LISTED_BLANK_ROWS = 10


class FileReader:
    """Validates a whole file when it is created. Each iteration then reads the file again.

    It yields the row number and the values of each row that is not blank.

    Attributes
    ----------
    schema : pyarrow.Schema
        The columns, under the file's own headings.
    text_index, label_index : int, int or None
        The indices of the text and label columns in `schema`.
    hidden_indices : list of int
        The indices of the columns that the workbook hides.
    row_count : int
    description : str
    """

    def __init__(self, path: Path, options: ReadOptions, *, limit_size: bool) -> None:
        if not path.is_file():
            raise FileNotFoundError(f"There is no file at {path.absolute()}.")
        try:
            read_table = READERS.get(path.suffix.lower())
            if read_table is None:
                raise ValueError(f"save it as one of {', '.join(READERS)}.")
            if options.sheet and read_table is not read_workbook:
                raise ValueError("only a workbook has sheets. Leave out `sheet`.")
            if limit_size:
                check_size(byte_count=path.stat().st_size)
            self._table = table = read_table(path, options)
            self._scan_rows(options, limit_size)
        except pa.ArrowException as error:
            cause = f"it is damaged or not really Parquet ({error})"
            raise ValueError(f"Cannot read {path.name}: {cause}") from error
        except ValueError as error:
            error.args = (f"Cannot read {path.name}: {error}",)  # The subclass is kept.
            raise
        source = f"{path.name}, sheet {table.sheet_name!r}" if table.sheet_name else path.name
        self.description = "\n".join([f"{self.row_count:,} rows from {source}.", *table.notes])

    def __iter__(self) -> Iterator[tuple[int, list[Any]]]:
        for number, cells in self._table.read_rows():
            if any(cells):
                values: list[Any] = [cells[index] or None for index in self._column_indices]
                values[self.text_index] = values[self.text_index] or ""
                if self.label_index is not None:
                    values[self.label_index] = self._labels.get(values[self.label_index])
                yield number, values

    def _scan_rows(self, options: ReadOptions, limit_size: bool) -> None:
        table, names = self._table, self._table.column_names
        text_index = _find_column(options.text_heading, "text", names, is_required=True)
        is_required = options.label_column is not None
        label_index = _find_column(options.label_heading, "label", names, is_required=is_required)
        if text_index == label_index:
            raise ValueError("text_column and label_column name the same column.")

        empty_indices = set(range(len(names)))
        label_counts: Counter[str] = Counter()
        first_rows: dict[str, int] = {}
        blank_rows: list[str] = []
        self.row_count = blank_count = inner_blank_count = character_count = 0
        for number, cells in table.read_rows():
            if limit_size:
                character_count += sum(map(len, cells))
                check_size(byte_count=character_count)
                check_size(cell_count=len(names) * (self.row_count + 1) + blank_count)
            if not any(cells):
                blank_count += 1
                if blank_count <= MAX_LISTED_BLANK_ROWS:
                    blank_rows.append(str(number))
                continue
            self.row_count += 1
            inner_blank_count = blank_count  # Blank rows at the end shift no other row.
            empty_indices = {index for index in empty_indices if not cells[index]}
            if label_index is not None and (cell := cells[label_index]):
                label_counts[cell] += 1
                first_rows.setdefault(cell, number)
        if not self.row_count:
            raise ValueError("it has no rows of data.")
        if text_index in empty_indices:
            raise ValueError(
                f"the text column {names[text_index]!r} is empty in every row. Name another with "
                f'text_column="...": the columns are {names}.'
            )

        self._labels, label_type = map_labels(label_counts, first_rows, options)
        if not pa.types.is_list(label_type):
            table.notes += describe_similar_labels(label_counts)
        if inner_blank_count:
            listed = ", ".join(blank_rows[:inner_blank_count])
            unlisted_count = inner_blank_count - MAX_LISTED_BLANK_ROWS
            rest = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
            table.notes.append(f"Skipped blank rows: {listed}{rest}.")
        unused_indices = {i for i in empty_indices if not table.header[i] and i != label_index}
        self._column_indices = indices = sorted(set(range(len(names))) - unused_indices)
        self.schema = pa.schema(
            (names[index], label_type if index == label_index else pa.string()) for index in indices
        )
        self.text_index = indices.index(text_index)
        self.label_index = None if label_index is None else indices.index(label_index)
        self.hidden_indices = [indices.index(i) for i in indices if i in table.hidden_indices]


def _find_column(heading: str, role: str, names: list[str], *, is_required: bool) -> Any:
    indices = find_columns(heading, names)
    if len(indices) > 1:
        raise ValueError(
            f"columns {indices[0] + 1} and {indices[1] + 1} are both headed {heading!r}. Rename "
            f"the one that does not hold the {role}s."
        )
    if is_required and not indices:
        raise MissingColumnError(heading, role, names)
    return indices[0] if indices else None
