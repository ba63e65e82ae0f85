"""The representation that every file format is converted to: numbered rows of strings."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import Any, NamedTuple

MAX_BYTES = 50_000_000
MAX_CELLS = 5_000_000


class Row(NamedTuple):
    number: int  # From 1: the line of a text file, the row of a sheet, or the record.
    cells: list[str]


@dataclass
class Table:
    header: list[str]
    # Each call starts again. Blank rows are included; every other row is as wide as the header.
    read_rows: Callable[[], Iterable[Row]]
    notes: list[str] = field(default_factory=list)
    sheet_name: str | None = None
    hidden_indices: set[int] = field(default_factory=set)

    @property
    def column_names(self) -> list[str]:
        return [heading or f"column {number}" for number, heading in enumerate(self.header, 1)]


def create_rows(records: Iterable[Iterable[Any]]) -> Iterator[Row]:
    for number, values in enumerate(records, 1):
        yield Row(number, [format_cell(value) for value in values])


def check_size(*, byte_count: int = 0, cell_count: int = 0) -> None:
    if byte_count > MAX_BYTES or cell_count > MAX_CELLS:
        limit = f"{MAX_BYTES // 10**6} MB, uncompressed" if byte_count else f"{MAX_CELLS:,} cells"
        raise ValueError(
            f"it holds more than the limit of {limit}. Save the rows and columns that you need as "
            "a smaller file. `course classify` streams CSV, JSON Lines and Parquet of any size."
        )


def format_cell(value: Any) -> str:
    """Convert a value to the same string, whichever file format it came from."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip().replace("\r\n", "\n"))
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.timetz() == time():
        return str(value.date())
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def normalize_name(name: object) -> str:
    """Return the key by which headings and labels are compared."""
    key = " ".join(unicodedata.normalize("NFKC", format_cell(name)).casefold().split())
    # pandas saves a column of 0, 1 and missing values as 0.0 and 1.0.
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", key)


def find_columns(heading: str, header: Iterable[str]) -> list[int]:
    key = normalize_name(heading)
    return [index for index, cell in enumerate(header) if normalize_name(cell) == key]


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Number the duplicates: Notes, Notes (2), Notes (3)."""
    counts: dict[str, int] = {}
    for name in names:
        unique_name = name
        while unique_name in counts:
            counts[name] += 1
            unique_name = f"{name} ({counts[name]})"
        counts[unique_name] = 1
    return list(counts)


def format_preview(cells: Iterable[str]) -> str:
    """Return the start of a row, for a message."""
    preview = ", ".join(repr(cell) for cell in cells if cell)
    return preview if len(preview) <= 200 else preview[:200] + "…"
