"""Writing a stream of Arrow tables as .xlsx, Parquet or JSON Lines."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from course_lib.atomic import stage_output
from course_lib.data.cells import format_cell

EXCEL_MAX_ROWS, EXCEL_MAX_COLUMNS, EXCEL_MAX_CHARACTERS = 1_048_576, 16_384, 32_767
ROW_GROUP_BYTES = 16_000_000


@dataclass
class OutputTable:
    schema: pa.Schema
    read_batches: Callable[[], Iterable[pa.Table]]  # Each call starts again.
    text_indices: Collection[int] = ()  # Columns that never become numbers or dates in a workbook.
    hidden_indices: Collection[int] = ()

    def read_rows(self) -> Iterator[tuple[Any, ...]]:
        for batch in self.read_batches():
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


@contextmanager
def stage_new_file(path: Path) -> Iterator[Path]:
    """Like `stage_output`, but raise FileExistsError instead of replacing a file."""
    with stage_output(path) as staged_path:
        yield staged_path
        path.touch(exist_ok=False)


def get_writer(path: Path) -> Callable[[Path, OutputTable], None]:
    writers = {".xlsx": _write_xlsx, ".parquet": _write_parquet, ".jsonl": _write_json_lines}
    if path.suffix.lower() not in writers:
        raise ValueError(
            f"Export to .xlsx, .parquet or .jsonl, not to {path.name!r}. In a CSV file, Excel "
            "would run a text such as =1+1 as a formula and turn 007 into 7."
        )
    return writers[path.suffix.lower()]


def inspect_xlsx_columns(table: OutputTable) -> tuple[set[int], list[int]]:
    """Check Excel's limits. Return the columns to write as text, and each column's width."""
    advice = "Export to a .parquet or .jsonl file instead."
    names, text_indices = table.schema.names, set(table.text_indices)
    widths = [len(name) for name in names]
    for row_index, row in enumerate(table.read_rows()):
        if row_index + 1 >= EXCEL_MAX_ROWS or len(row) > EXCEL_MAX_COLUMNS:
            raise ValueError(
                f"A sheet holds {EXCEL_MAX_ROWS - 1:,} rows of {EXCEL_MAX_COLUMNS:,} columns. "
                + advice
            )
        for index, value in enumerate(row):
            if value is None or isinstance(value, float):
                continue
            text = _format_value(value)
            if len(text.encode("utf-16-le")) // 2 > EXCEL_MAX_CHARACTERS:
                raise ValueError(
                    f"Row {row_index} (from 0) of {names[index][:50]!r} is longer than the "
                    f"{EXCEL_MAX_CHARACTERS:,} characters that fit in a cell. {advice}"
                )
            widths[index] = max(widths[index], len(text))
            if text and index not in text_indices and _parse_number_or_date(text) is None:
                text_indices.add(index)
    return text_indices, [min(width + 4, 80) for width in widths]


def _write_parquet(path: Path, table: OutputTable) -> None:
    with pq.ParquetWriter(path, table.schema) as writer:
        # The writer keeps each row group's metadata, so small groups would make memory grow.
        group, byte_count = [], 0
        for batch in table.read_batches():
            group.append(batch)
            byte_count += batch.nbytes
            if byte_count >= ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, byte_count = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _write_json_lines(path: Path, table: OutputTable) -> None:
    names = table.schema.names
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in table.read_rows():
            record = dict(zip(names, row, strict=True))
            file.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")


def _write_xlsx(path: Path, table: OutputTable) -> None:
    text_indices, widths = inspect_xlsx_columns(table)
    options = {"constant_memory": True, "tmpdir": path.parent, "nan_inf_to_errors": True}
    workbook = Workbook(path, options | {"use_zip64": True})
    workbook.set_properties({"created": datetime(1980, 1, 1)})  # Equal tables give equal bytes.
    heading_format = workbook.add_format({"bold": True, "quote_prefix": True})
    literal_format = workbook.add_format({"quote_prefix": True})  # Stays text after an edit.
    date_format = workbook.add_format({"num_format": "yyyy-mm-dd"})
    time_format = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    formats_by_type: dict[type, Any] = {date: date_format, datetime: time_format}
    sheet = workbook.add_worksheet("predictions")
    for index, (name, width) in enumerate(zip(table.schema.names, widths, strict=True)):
        sheet.set_column(index, index, width, None, {"hidden": index in table.hidden_indices})
        sheet.write_string(0, index, name, heading_format)
    row_index = 0
    for row_index, row in enumerate(table.read_rows(), 1):
        for index, value in enumerate(row):
            text = _format_value(value)
            if text and index in text_indices:
                cell_format = literal_format if text[0] in "=+-@" else None
                sheet.write_string(row_index, index, text, cell_format)
            elif text:
                cell = value if isinstance(value, float) else _parse_number_or_date(text)
                sheet.write(row_index, index, cell, formats_by_type.get(type(cell)))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, row_index, len(widths) - 1)
    try:
        workbook.close()
    except FileCreateError as error:
        raise error.args[0] from None  # The OSError that XlsxWriter wrapped.


def _format_value(value: Any) -> str:
    """Join a list of labels with semicolons, where splitting would give it back."""
    if isinstance(value, list) and value and all(isinstance(item, str | int) for item in value):
        labels = [format_cell(item) for item in value]
        if not any(";" in label for label in labels):
            return ";".join(labels)
    return value if isinstance(value, str) else format_cell(value)


def _parse_number_or_date(text: str) -> float | date | None:
    """Accept what reads back unchanged: 12 and 2026-03-01, but not 007, 1.50 or a long id."""
    with suppress(ValueError):
        if re.fullmatch(r"-?\d[\d.]{0,10}", text) and text != "-0":
            return float(text) if format_cell(float(text)) == text else None
        if re.fullmatch(r"(19[1-9]|2\d\d)\d-\d\d-\d\d( (?!00:00:00)\d\d:\d\d:\d\d)?", text):
            return datetime.fromisoformat(text) if " " in text else date.fromisoformat(text)
    return None
