"""Reading workbooks with python-calamine."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile, is_zipfile
from zlib import error as ZlibError

import python_calamine as calamine
from xlsxwriter.utility import xl_rowcol_to_cell

from course_lib.data.cells import Table, check_size, create_rows, find_columns, format_preview
from course_lib.data.header import find_header, sample_rows, split_header
from course_lib.data.options import ReadOptions
from course_lib.data.sheet_markup import Sheet, scan_markup


class SheetChoiceError(ValueError):
    """Several sheets could hold the table. `sheet_names` lists them."""

    def __init__(self, sheet_names: list[str]) -> None:
        self.sheet_names = sheet_names
        preview = format_preview(sheet_names)
        super().__init__(f'the table could be on any of the sheets {preview}. Pass sheet="...".')


def read_workbook(path: Path, options: ReadOptions) -> Table:
    try:
        sheets = _read_sheets(path, options)
    except (calamine.CalamineError, BadZipFile, ZlibError, ParseError, LookupError) as error:
        raise ValueError(
            "it is damaged, locked with a password or not really a workbook. Open it in a "
            "spreadsheet program and save it as .xlsx without a password."
        ) from error
    sheets = [sheet for sheet in sheets if any(any(row.cells) for row in sheet.rows)]
    sheets = [s for s in sheets if find_header(sample_rows(s.rows, options), options)] or sheets
    if len(sheets) > 1:
        raise SheetChoiceError([sheet.name for sheet in sheets])
    if not sheets:
        raise ValueError("it is empty.")
    [sheet] = sheets
    if sheet.uncached_formula:
        raise ValueError(
            f"the formula in cell {xl_rowcol_to_cell(*sheet.uncached_formula)} has no stored "
            "result. Open the workbook in a spreadsheet program and save it again."
        )
    table = split_header(lambda: sheet.rows, options)
    table.sheet_name, table.hidden_indices = sheet.name, sheet.hidden_indices
    _fill_merged_labels(table, sheet, options)
    return table


def _read_sheets(path: Path, options: ReadOptions) -> list[Sheet]:
    check_size(byte_count=path.stat().st_size)
    is_xlsx, has_merged_cells = False, path.suffix.lower() != ".ods"
    if is_zipfile(path):
        with ZipFile(path) as archive:
            check_size(byte_count=sum(member.file_size for member in archive.infolist()))
            is_xlsx = "xl/workbook.xml" in archive.namelist()
    with path.open("rb") as file, calamine.load_workbook(file) as workbook:
        sheets = [Sheet(name) for name in _list_sheets(workbook, options)]
        for sheet in sheets:
            if is_xlsx:  # The scan checks the size, before calamine allocates every cell.
                scan_markup(path, sheet)
            source = workbook.get_sheet_by_name(sheet.name, load_merged_cells=has_merged_cells)
            check_size(cell_count=(source.total_height + 1) * (source.total_width + 1))
            sheet.merged_ranges = source.merged_cell_ranges if has_merged_cells else []
            records: Any = source.to_python(False, preserve_errors=True)
            sheet.rows = list(create_rows(map(_unwrap_error, values) for values in records))
            for (row_index, column_index), digits in sheet.exact_integers.items():
                sheet.rows[row_index].cells[column_index] = digits
    return sheets


def _list_sheets(workbook: calamine.CalamineWorkbook, options: ReadOptions) -> list[str]:
    sheets = [s for s in workbook.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if options.sheet is None:
        visible_names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
        if names and not visible_names:
            raise ValueError(f'its sheets {format_preview(names)} are hidden. Pass sheet="...".')
        return visible_names
    if options.sheet not in names:
        raise ValueError(f"it has no sheet {options.sheet!r}, only {format_preview(names)}.")
    return [options.sheet]


def _unwrap_error(value: Any) -> Any:
    return value.value if isinstance(value, calamine.CellError) else value


def _fill_merged_labels(table: Table, sheet: Sheet, options: ReadOptions) -> None:
    """Copy a label that is merged over several rows into each of them."""
    label_indices = find_columns(options.label_heading, table.column_names)
    cells_by_row = {row.number - 1: row.cells for row in table.read_rows() if any(row.cells)}
    for (first_row, column), (last_row, _) in sheet.merged_ranges:
        if column in label_indices and first_row in cells_by_row:
            for row_index in filter(cells_by_row.__contains__, range(first_row, last_row + 1)):
                cells_by_row[row_index][column] = cells_by_row[first_row][column]
