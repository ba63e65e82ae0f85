"""What python-calamine does not report about an .xlsx sheet, read from the sheet's XML."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol

from course_lib.data.cells import Row, check_size

CellIndex = tuple[int, int]  # Row and column, from 0.
MAX_EXACT_FLOAT_DIGITS = 15


@dataclass
class Sheet:
    name: str
    rows: list[Row] = field(default_factory=list)
    merged_ranges: list[tuple[CellIndex, CellIndex]] = field(default_factory=list)
    hidden_indices: set[int] = field(default_factory=set)
    exact_integers: dict[CellIndex, str] = field(default_factory=dict)  # 007, or a long id.
    uncached_formula: CellIndex | None = None


def scan_markup(path: Path, sheet: Sheet) -> None:
    """Check the size of an .xlsx sheet, and set the attributes that calamine does not report."""
    with ZipFile(path) as archive:
        padded_widths = _read_padded_widths(archive)
        row_index, max_width = -1, 0
        for _, element in iterparse(archive.open(_find_sheet_member(archive, sheet.name))):
            if element.tag.endswith("}col") and element.get("hidden") in ("1", "true"):
                first, last = int(element.attrib["min"]), int(element.attrib["max"])
                sheet.hidden_indices.update(range(first - 1, min(last, 16_384)))
            if not element.tag.endswith("}row"):
                continue
            namespace = element.tag.removesuffix("row")
            row_index, column_index = int(element.get("r", row_index + 2)) - 1, -1
            for cell in element:
                column_index += 1
                if reference := cell.get("r"):
                    row_index, column_index = xl_cell_to_rowcol(reference)
                if len(cell):
                    max_width = max(max_width, column_index + 1)
                    check_size(cell_count=(row_index + 1) * max_width)
                if cell.get("t", "n") != "n":
                    continue
                value = cell.findtext(f"{namespace}v") or ""
                width = padded_widths.get(cell.get("s", "0"), 0)
                if value.isdigit() and (width or len(value) > MAX_EXACT_FLOAT_DIGITS):
                    sheet.exact_integers[row_index, column_index] = value.zfill(width)
                if not value and cell.find(f"{namespace}f") is not None:
                    sheet.uncached_formula = sheet.uncached_formula or (row_index, column_index)
            element.clear()


def _find_sheet_member(archive: ZipFile, sheet_name: str) -> str:
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[sheet_name]
    [relationship_id] = (value for key, value in attributes.items() if key.endswith("}id"))
    relationships = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {item.get("Id"): item.attrib["Target"] for item in relationships}[relationship_id]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _read_padded_widths(archive: ZipFile) -> dict[str, int]:
    """Map each style whose number format is all zeros, such as 000, to its number of digits."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = fromstring(archive.read("xl/styles.xml"))
    formats = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = {item.get("numFmtId"): item.get("formatCode", "") for item in formats}
    style_codes = [codes.get(xf.get("numFmtId"), "") for xf in styles.iterfind("{*}cellXfs/{*}xf")]
    return {str(i): len(code) for i, code in enumerate(style_codes) if re.fullmatch("00+", code)}
