"""Reading CSV, TSV and plain text. The `csv` module never guesses a cell's type."""

import csv
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from course_lib.data.cells import MAX_BYTES, Row, Table, create_rows, format_cell, format_preview
from course_lib.data.header import find_header, get_label_keys, sample_rows, split_header
from course_lib.data.options import ReadOptions

SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\ud800"  # Decoded text cannot hold it, so a one-column file keeps its commas.
_QUOTE_ADVICE = "Repair the row, or pass quoted=False if quotes in this file are ordinary text."


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            for line in file:
                if "\0" in line and encoding == "utf-8-sig":
                    raise UnicodeError('it has NUL characters, which encoding="utf-8" would keep')
                yield line.removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f'{encoding!r} is not an encoding. Try "cp1252" or "utf-16".') from None
    except UnicodeError as error:
        raise ValueError(
            f'it is not {encoding.removesuffix("-sig")} text ({error}). Save it as "CSV UTF-8", '
            'or pass its encoding: encoding="cp1252" for Excel\'s plain "CSV" in Western Europe '
            'and the Americas, encoding="utf-16" for its "Unicode Text".'
        ) from None


def read_text(path: Path, options: ReadOptions) -> Table:
    """Read one text from each line, unless the options or the content indicate a table."""
    if options.text_column or options.label_column or options.separator or options.header_row:
        return read_delimited(path, options)
    if options.separator is None and any(_has_columns(path, options, s) for s in SEPARATORS):
        try:
            return read_delimited(path, options)
        except ValueError as error:
            error.args = (f'{error} If each line is one text, pass separator="".',)
            raise
    # zip wraps each line in a tuple of one cell.
    return Table(["text"], lambda: create_rows(zip(read_lines(path, options.encoding))))


def read_delimited(path: Path, options: ReadOptions) -> Table:
    separator = options.separator
    if separator is None:
        separator = max(["", *SEPARATORS], key=partial(_score_separator, path, options))
    table = split_header(partial(_parse_rows, path, options, separator, strict=True), options)
    read_unchecked_rows, header = table.read_rows, table.header
    sample = [row.cells for row in sample_rows(read_unchecked_rows(), options)]
    known_labels = set(get_label_keys(sample, header, options))
    min_width = max((index for index, name in enumerate(header, 1) if name), default=len(header))
    # Some programs end every row but the header with a separator.
    has_trailing_separator = all(cells[len(header) :] == [""] for cells in sample)

    def read_rows() -> Iterator[Row]:
        for row in read_unchecked_rows():
            if has_trailing_separator and row.cells[len(header) :] == [""]:
                row.cells.pop()
            is_short = len(row.cells) < min_width and not options.pad_rows
            if any(row.cells) and (is_short or len(row.cells) > len(header)):
                raise ValueError(_describe_wrong_width(row, len(header), separator))
            if separator and options.quoted is None:
                _check_stray_quotes(row, header, separator, known_labels, options)
            row.cells.extend([""] * (len(header) - len(row.cells)))
            yield row

    table.read_rows = read_rows
    return table


def _parse_rows(path: Path, options: ReadOptions, separator: str, *, strict: bool) -> Iterator[Row]:
    csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))
    reader = csv.reader(
        read_lines(path, options.encoding),
        delimiter=separator or _NO_SEPARATOR,
        quotechar=options.quote_character,
        quoting=csv.QUOTE_NONE if options.quoted is False else csv.QUOTE_MINIMAL,
        skipinitialspace=separator != " ",
        strict=strict,
    )
    line_number = 1
    try:
        for cells in reader:
            yield Row(line_number, [format_cell(cell) for cell in cells])
            line_number = reader.line_num + 1
    except csv.Error:
        if strict:
            raise ValueError(
                f"the row on line {line_number} opens a quote that does not close at the end of "
                f"its cell. {_QUOTE_ADVICE}"
            ) from None


def _score_separator(path: Path, options: ReadOptions, separator: str) -> tuple[bool, int]:
    """Prefer a separator that reveals the header, and then one that gives rows of equal width."""
    sample = sample_rows(_parse_rows(path, options, separator, strict=False), options)
    if header := find_header(sample, options):
        return True, len(header.cells)
    width_counts = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    return False, max(width_counts.values(), default=0)


def _has_columns(path: Path, options: ReadOptions, separator: str) -> bool:
    sample = sample_rows(_parse_rows(path, options, separator, strict=False), options)
    header = find_header(sample, options)
    if separator == "\t" and header and len(header.cells) > 1:
        return True
    if len(sample) < 2 or sum(map(bool, sample[0].cells)) < 2:
        return False
    # In prose, a comma or a semicolon is followed by a space.
    first_line = next(islice(read_lines(path, options.encoding), sample[0].number - 1, None))
    is_prose = separator != "\t" and f"{separator} " in first_line and header != sample[0]
    return not is_prose and all(len(row.cells) > 1 for row in sample)


def _describe_wrong_width(row: Row, width: int, separator: str) -> str:
    if any(cell.startswith("'") for cell in row.cells):
        advice = 'Pass quote_character="\'" if single quotes enclose its cells, or repair the row.'
    elif len(row.cells) > width:
        advice = (
            f"Put double quotes around a text that contains {separator!r}, or pass separator= if "
            "another character separates the columns."
        )
    else:
        advice = (
            "Put double quotes around a text that runs over several lines, or pass pad_rows=True "
            "if short rows only lack empty cells at their end."
        )
    return (
        f"line {row.number} has {len(row.cells)} cell(s) where {width} are expected "
        f"({format_preview(row.cells)}). {advice}"
    )


def _check_stray_quotes(
    row: Row, header: list[str], separator: str, known_labels: set[str], options: ReadOptions
) -> None:
    """Two stray quotes make valid CSV, with all the rows between them in one cell."""
    lines = [line for line in separator.join(row.cells).split("\n") if line]
    if len(lines) < 2:
        return
    rows = [line.split(separator) for line in lines if line.count(separator) == len(header) - 1]
    is_prose = len(rows) < len(lines) or any(f"{separator} " in line for line in lines)
    labelled_count = sum(key in known_labels for key in get_label_keys(rows, header, options))
    if len(rows) > 1 and (separator == "\t" or labelled_count > 1 or not is_prose):
        raise ValueError(
            f"the quotes that open on line {row.number} seem to enclose {len(lines)} whole rows. "
            f"{_QUOTE_ADVICE} Pass quoted=True if it really is one cell."
        )
