"""Reading the formats that name their own columns: JSON, JSON Lines and Parquet."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, starmap
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from course_lib.data.cells import MAX_BYTES, Table, check_size, create_rows, find_columns
from course_lib.data.delimited import read_lines
from course_lib.data.options import ReadOptions

_JSON_ADVICE = 'Each record must be an object such as {"text": "Great!", "label": "good"}.'


def read_json(path: Path, options: ReadOptions) -> Table:
    """Stream JSON Lines, or load one JSON document that holds a table."""
    with path.open(encoding="latin-1") as file:  # Only the size of the first line matters.
        check_size(byte_count=len(file.readline(MAX_BYTES + 1)))
    read_file_lines = partial(read_lines, path, options.encoding)
    first_lines = list(islice(filter(None, map(str.strip, read_file_lines())), 2))
    if not first_lines:
        raise ValueError("it is empty.")
    if len(first_lines) > 1 and first_lines[0].startswith("{") and first_lines[0].endswith("}"):
        return _tabulate_records(lambda: starmap(_decode_json, enumerate(read_file_lines(), 1)))
    check_size(byte_count=path.stat().st_size)
    records = _extract_records(_decode_json(1, "".join(read_file_lines())), options.text_heading)
    return _tabulate_records(lambda: records)


def read_parquet(path: Path, options: ReadOptions) -> Table:
    def read_records() -> Iterator[tuple[Any, ...]]:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            # One iterator for each row group, because an iterator keeps the groups it has read.
            for group_index in range(file.num_row_groups):
                # A repeated value is stored once, so every row can be as large as its group.
                group_size = file.metadata.row_group(group_index).total_byte_size
                batch_size = min(256, 1 + 10 * MAX_BYTES // (group_size + 1))
                for batch in file.iter_batches(batch_size, [group_index], use_threads=False):
                    yield from zip(*map(_convert_column, batch.columns), strict=True)

    header = [name.strip() for name in pq.read_schema(path).names]
    return Table(header, lambda: create_rows(read_records()))


def _decode_json(line_number: int, source: str) -> Any:
    try:
        value = _DECODER.decode(source.rstrip() or "{}")  # A blank line is an empty record.
        if "\\ud" in source or "\\uD" in source:
            json.dumps(value, ensure_ascii=False).encode()  # Fails on an unpaired surrogate.
        return value
    except (ValueError, RecursionError) as error:
        line_number += getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", error)
        raise ValueError(
            f"line {line_number} is not valid JSON ({reason}). {_JSON_ADVICE}"
        ) from None


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the key {key!r} twice")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys)


def _extract_records(document: Any, text_heading: str) -> list[Any]:
    """Accept an array of records, one record, and the layouts of `DataFrame.to_json`."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    has_text_key = bool(find_columns(text_heading, document))
    values = list(document.values())
    if not has_text_key and isinstance(rows := document.get("data"), list):
        if "columns" in document and all(isinstance(row, list) for row in rows):  # orient="split"
            return [dict(zip(document["columns"], row, strict=True)) for row in rows]
        return rows
    if all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise ValueError(f"its columns {list(document)} differ in length.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    if has_text_key or not find_columns(text_heading, values[0]):  # orient="columns"
        columns, document = document, {}
        for name, column in columns.items():
            for index, value in column.items():
                document.setdefault(index, {})[name] = value
    if list(document) == [str(index) for index in range(len(document))]:
        return list(document.values())
    return [{"index": index} | record for index, record in document.items()]


def _tabulate_records(read_records: Callable[[], Iterable[Any]]) -> Table:
    keys: dict[str, Any] = {}
    for number, record in enumerate(read_records(), 1):
        if not isinstance(record, dict):
            raise ValueError(f"record {number} is a {type(record).__name__}. {_JSON_ADVICE}")
        keys |= record
    header = [key.strip() for key in keys]
    return Table(header, lambda: create_rows(map(record.get, keys) for record in read_records()))


def _convert_column(column: pa.Array) -> list[Any]:
    if pa.types.is_binary(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.string())  # Older programs store text as bytes.
    return column.to_pylist()
