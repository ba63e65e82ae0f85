"""Finding the header among the first rows of a table, and telling a title from data."""

from collections.abc import Callable, Iterable
from itertools import dropwhile, islice

from course_lib.data.cells import Row, Table, find_columns, format_preview, normalize_name
from course_lib.data.options import ReadOptions

MAX_HEADER_SEARCH_ROWS = 30
SAMPLE_ROW_COUNT = 1000


class MissingColumnError(ValueError):
    """The table has no column with the requested heading. `header` lists those that it has."""

    def __init__(self, heading: str, role: str, header: list[str]) -> None:
        self.header = header
        super().__init__(
            f"no column is headed {heading!r}; found {format_preview(header)}. Name the column of "
            f'{role}s with {role}_column="...". If the table has no header, pass header_row=0: '
            'its columns are then "column 1", "column 2" and so on.'
        )


def sample_rows(rows: Iterable[Row], options: ReadOptions) -> list[Row]:
    """Return the first rows that are not blank, up to about a million characters."""
    sample, character_count = [], 0
    last_required_row = options.header_row or 0
    filled_rows = (row for row in rows if any(row.cells))
    for row in islice(filled_rows, SAMPLE_ROW_COUNT + last_required_row):
        sample.append(row)
        character_count += len(row.cells) + sum(map(len, row.cells))
        if character_count > 1_000_000 and row.number >= last_required_row:
            break
    return sample


def find_header(sample: list[Row], options: ReadOptions) -> Row | None:
    """Return the first row with both headings, or else the first with the text heading."""
    if options.header_row is not None:
        return next((row for row in sample if row.number == options.header_row), None)
    rows = sample[:MAX_HEADER_SEARCH_ROWS]
    candidates = [row for row in rows if find_columns(options.text_heading, row.cells)]
    labelled = [row for row in candidates if find_columns(options.label_heading, row.cells)]
    return next(iter(labelled or candidates), None)


def split_header(read_rows: Callable[[], Iterable[Row]], options: ReadOptions) -> Table:
    """Separate the header, and anything above it, from the data rows."""
    sample = sample_rows(read_rows(), options)
    if not sample:
        raise ValueError("it is empty.")
    if options.header_row == 0:
        return Table([""] * len(sample[0].cells), read_rows)
    header = find_header(sample, options)
    if header is None and options.header_row is not None:
        raise ValueError(
            f"header_row={options.header_row} is blank or past the end. Rows count from 1."
        )
    if header is None:
        max_width = max(map(_count_filled_cells, sample[:MAX_HEADER_SEARCH_ROWS]))
        first_wide_row = next(row for row in sample if _count_filled_cells(row) > max_width / 2)
        raise MissingColumnError(options.text_heading, "text", first_wide_row.cells)

    index = sample.index(header)
    above, below = sample[:index], sample[index + 1 :]
    # A Qualtrics export has three header rows: column codes, questions and import ids.
    survey_row_count = max((i for i, row in enumerate(below[:2], 1) if _has_ids(row)), default=0)
    survey_rows = below[:survey_row_count]
    is_certain = options.header_row is not None or survey_rows
    if not is_certain and _is_data(above, header, below, options):
        raise ValueError(
            f"row {header.number} looks like the header, but what is above it looks like data "
            f"({format_preview(above[0].cells)}). Pass header_row={header.number} to skip what "
            "is above, or text_column= if the header is another row."
        )
    notes = [f"Skipped above the header: {format_preview(row.cells)}" for row in above]
    notes += [f"Skipped a survey header row: {format_preview(row.cells)}" for row in survey_rows]
    header_end = [header, *survey_rows][-1].number
    return Table(
        header.cells, lambda: dropwhile(lambda row: row.number <= header_end, read_rows()), notes
    )


def get_label_keys(rows: Iterable[list[str]], header: list[str], options: ReadOptions) -> list[str]:
    """Return the normalized label of each row that has one."""
    indices = find_columns(options.label_heading, header)
    labels = [cells[index] for cells in rows for index in indices if index < len(cells)]
    return [normalize_name(label) for label in labels if label]


def _is_data(above: list[Row], header: Row, below: list[Row], options: ReadOptions) -> bool:
    # Sorting a sheet can move its header down, and a data cell can hold the word "text".
    if all(row.cells[0].startswith("# ") for row in above):
        return False
    if find_columns(options.label_heading, header.cells):
        labels_above = get_label_keys((row.cells for row in above), header.cells, options)
        labels_below = get_label_keys((row.cells for row in below), header.cells, options)
        return not set(labels_above).isdisjoint(labels_below)
    width = _count_filled_cells(header)
    if width == 1 and len(above) > 1 and above[-1].number == header.number - 1:
        return True
    return any(_count_filled_cells(row) > max(1, width // 2) for row in above)


def _has_ids(row: Row) -> bool:
    return any(cell.startswith('{"ImportId"') for cell in row.cells)


def _count_filled_cells(row: Row) -> int:
    return sum(map(bool, row.cells))
