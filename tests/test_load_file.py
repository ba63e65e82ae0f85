import csv
import io
import json
import re
import unicodedata
import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.xml.constants import SHARED_STRINGS

from course_lib import load_file
from course_lib.data import cells

CLEAN = {
    "text": ["Good, I think; yes", "None", "NA", "007", 'He said "no"\nand left', "café"],
    "label": ["pos", "neg", None, "pos", "neg", "NA"],
    "id": ["01", "02", "03", None, "05", "06"],
}
ROWS = [list(row) for row in zip(*CLEAN.values(), strict=True)]
HEADER = list(CLEAN)


def format_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_file(path, **options).to_dict()

    return load


def create_workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def serialize_workbook(book, *replacements):
    """A workbook's bytes, edited to what another program would have written."""
    plain, edited = io.BytesIO(), io.BytesIO()
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(edited, "w", 8) as target:
        for name in source.namelist():
            content = source.read(name)
            for old, new in replacements if "sheet1" in name else ():
                content, found = re.subn(old, new, content)
                assert found
            target.writestr(name, content)
    return edited.getvalue()


CSV_VARIANTS = {
    "clean": format_csv([HEADER, *ROWS]),
    "semicolons": format_csv([HEADER, *ROWS], delimiter=";"),
    "tabs": format_csv([HEADER, *ROWS], delimiter="\t"),
    "bars": format_csv([HEADER, *ROWS], delimiter="|"),
    "byte-order mark": "\ufeff" + format_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "windows": format_csv([HEADER, *ROWS]).replace("\n", "\r\n"),
    "old mac": format_csv([HEADER, *ROWS]).replace("\n", "\r"),
    "headings": format_csv([[" TEXT", "Label\xa0", "id "], *ROWS]),
    "blank rows": format_csv([[], HEADER, ["", "", ""], *ROWS[:2], ["  "], *ROWS[2:], [], []]),
    "title": format_csv([["Survey", "", ""], [], HEADER, *ROWS]),
    "title with commas": "Survey, wave 2, final\n" + format_csv([HEADER, *ROWS], delimiter=";"),
    "title that says text": format_csv([["Text"], HEADER, *ROWS]),
    "separator hint": "sep=;\n" + format_csv([HEADER, *ROWS], delimiter=";"),
    "empty columns": format_csv([["", *row, ""] for row in [HEADER, *ROWS]]),
    "rows end in a separator": format_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "decomposed accents": unicodedata.normalize("NFD", format_csv([HEADER, *ROWS])),
}


@pytest.mark.parametrize("form", CSV_VARIANTS)
def test_a_csv_variant_equals_the_clean_file(load, form):
    assert load(CSV_VARIANTS[form]) == CLEAN


def test_every_format_reads_alike(load):
    frame = pd.DataFrame(CLEAN)
    assert load(frame.to_parquet(), "a.parquet") == CLEAN
    assert load(frame.to_json(orient="records", lines=True), "a.jsonl") == CLEAN
    assert load(frame.to_csv(sep="\t", index=False), "a.TSV") == CLEAN
    assert load(frame.to_csv(sep="\t", index=False), "excel.txt") == CLEAN
    padded_rows = [["Survey"], [], *([None, *row] for row in [HEADER, *ROWS])]
    assert (
        load(serialize_workbook(create_workbook(notes=[["Read me"]], data=padded_rows)), "a.xlsx")
        == CLEAN
    )


cell_texts = st.text('ab ,;\t|"\n\\=é', min_size=1, max_size=12).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(texts=st.lists(cell_texts, min_size=1, max_size=5), separator=st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "random.csv"
    for tail in ([], ["label"]):
        rows = [["text", *tail], *([text, *tail] for text in texts)]
        path.write_text(format_csv(rows, delimiter=separator), encoding="utf-8")
        assert load_file(path, quoted=True)["text"] == texts


def test_one_column_keeps_its_commas(load):
    content = "# Exported: May\n# Source: form\n"
    content += 'text\nGood, very good\n"Bad, quoted"\na;b\nmore, text, here\n'
    assert load(content) == {"text": ["Good, very good", "Bad, quoted", "a;b", "more, text, here"]}


def test_one_text_per_line(load):
    content = 'text\r\n"Open, quote\r\n\r\na\u2028b\x0cc\r\n007'
    assert load(content, "a.txt") == {"text": ["text", '"Open, quote', "a\u2028b\x0cc", "007"]}


# Each: the file, what the message says, the argument that resolves it, and the texts it then gives.
AMBIGUOUS = [
    ("Review,label\na,x\n", "found 'Review', 'label'", {"text_column": " review"}, ["a"]),
    ("a;x\nb, c;y\n", "header_row=0", {"header_row": 0, "text_column": "column 1"}, ["a", "b, c"]),
    ("text:label\na:x\n", "no column is headed 'text'", {"separator": ":"}, ["a"]),
    ("text,label\na,x\nb\n", "line 3 has 1 .*pad_rows=True", {"pad_rows": True}, ["a", "b"]),
    ('text,label\n"a,x\nb,y\n', "line 2 opens a quote", {"quoted": False}, ['"a', "b"]),
    ('text\tlabel\n"a" b\tx\n', "quoted=False", {"quoted": False}, ['"a" b']),
    ('text,label\n"a,x\nb,y\n9",x\nc,y\n', "whole rows", {"quoted": False}, ['"a', "b", '9"', "c"]),
    ('id\ttext\n1\t"a\n2\t9"\n', "whole rows", {"quoted": False}, ['"a', '9"']),
    (
        'id,text\n1,"a\n2,b\n3,9"\n4,c\n',
        "quotes.*quoted=",
        {"quoted": False},
        ['"a', "b", '9"', "c"],
    ),
    (
        "label;text\nSport;'Regen; Sieg'\n",
        "quote_character=",
        {"quote_character": "'"},
        ["Regen; Sieg"],
    ),
    ("a,x\ntext,label\nz,x\n", "looks like data.*header_row=2", {"header_row": 2}, ["z"]),
    ("a\nb\ntext\nz\n", "looks like data", {"header_row": 3}, ["z"]),
    ("body,via\na,text\nb,app\n", "looks like data", {"text_column": "body"}, ["a", "b"]),
    ("text\ncafé\n".encode("cp1252"), 'encoding="cp1252"', {"encoding": "cp1252"}, ["café"]),
    ("text\ncafé\n".encode("utf-16"), 'encoding="utf-16"', {"encoding": "utf-16"}, ["café"]),
    ("text\na\n".encode("utf-16-le"), "not utf-8", {"encoding": "utf-16-le"}, ["a"]),
]


@pytest.mark.parametrize(("content", "message", "options", "texts"), AMBIGUOUS)
def test_an_ambiguous_file_is_refused_without_the_named_argument(
    load, content, message, options, texts
):
    with pytest.raises(ValueError, match=message):
        load(content)
    assert load(content, **options)["text"] == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", 'text,label\n"a\nb",x\nGood, very,x\n', "line 4 has 3"),
        ("a.csv", "text,label\na,x\nGood, very,\n", "line 3 has 3"),
        ("a.csv", "text,label,Text\na,x,b\n", "columns 1 and 3"),
        ("a.csv", "text,label,LABEL\na,x,y\n", "columns 2 and 3"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b"', "line 3"),
        ("a.jsonl", '{"text": "a", "text": "b"}', "'text' twice"),
        ("a.jsonl", '{"text": "half \\ud83d"}', "line 1"),
        ("a.json", '[{"text": "a"}, ["b"]]', "record 2 is a list"),
        ("a.json", '[\n{"text": "a"}\n{"text": "b"}]', "line 3"),
        ("a.json", '{"text": ["a", "b"], "label": ["x"]}', "differ in length"),
        ("a.csv", "text,label\n,x\n,y\n", "'text' is empty in every row"),
        ("a.xlsx", "text,label\na,x\n", "not really a workbook"),
        ("a.parquet", "text,label\na,x\n", "not really Parquet"),
        ("a.numbers", "", "save it as one of"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(load, name, content, message):
    with pytest.raises(ValueError, match=f"Cannot read {name}: .*{message}"):
        load(content, name)


def test_other_columns_survive_repeated_missing_and_reserved_headings(load):
    data = load(",Body,text,note,note,Team\n0,a,b,c,d,x\n", text_column="body", label_column="team")
    assert list(data) == ["column 1", "text", "text (2)", "note", "note (2)", "label"]
    assert [column[0] for column in data.values()] == ["0", "a", "b", "c", "d", "x"]


def test_a_named_label_column_must_exist(load):
    with pytest.raises(ValueError, match="no column is headed 'Team'.*label_column"):
        load("text,label\na,x\n", label_column="Team")


@pytest.mark.parametrize(
    ("option", "message"),
    [({"encoding": "windows"}, "is not an encoding"), ({"sheet": "April"}, "only a workbook")],
)
def test_an_option_that_cannot_apply_is_refused(load, option, message):
    with pytest.raises(ValueError, match=message):
        load("text\na\n", **option)


def test_a_row_without_a_text_is_kept(load):
    assert load("text,label\n,x\na,y\n") == {"text": ["", "a"], "label": ["x", "y"]}


def test_the_description_says_what_was_skipped(tmp_path):
    (tmp_path / "a.csv").write_text("Survey\ntext\na\n", encoding="utf-8")
    assert "Skipped above the header: 'Survey'" in load_file(tmp_path / "a.csv").info.description


def test_a_class_gets_its_most_common_spelling(load):
    labels = load("text,label\na,pos\nb,Pos\nc, ＰＯＳ \nd,Pos\ne, \n")["label"]
    assert labels == ["Pos", "Pos", "Pos", "Pos", None]


def test_labels_that_differ_in_final_punctuation_are_reported(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,waste\nb,Waste.\nc,C\nd,C++\n", encoding="utf-8")
    notes = load_file(tmp_path / "a.csv").info.description.splitlines()[1:]
    assert notes == ["These labels are separate classes: 'waste', 'waste.'."]


def test_labels_take_the_form_of_the_classes(load):
    assert load("text,label\na,POS\nb,\n", classes={"pos": ["good"]})["label"] == ["pos", None]
    from_pandas = pd.DataFrame({"text": list("abc"), "label": [1, None, 0]}).to_csv(index=False)
    assert load(from_pandas, classes=[0, 1])["label"] == [1, None, 0]
    assert load(from_pandas, classes=["0", "1"])["label"] == ["1", None, "0"]
    with pytest.raises(ValueError, match=r"'pso' \(first in row 3\)"):
        load("text,label\na,pos\nb,pso\n", classes=["neg", "pos"])
    with pytest.raises(ValueError, match="differ in more than case"):
        load("text,label\na,pos\n", classes=["Pos", "pos"])


def test_json_values_become_text(load):
    records = [{"text": 7, "label": 1, "tags": ["é"]}, {"label": float("nan"), "ok": True}]
    assert load("\n".join(map(json.dumps, records)), "a.jsonl") == {
        "text": ["7", ""],
        "label": ["1", None],
        "tags": ['["é"]', None],
        "ok": [None, "TRUE"],
    }


def test_typed_cells_read_as_they_are_meant(load):
    values = [1, 2.5, True, date(2026, 3, 1), datetime(2026, 3, 1, 9, 30), 7, "a_x000D_\nb", "#N/A"]
    book = create_workbook(data=[["text"], *([value] for value in values)])
    book["data"]["A7"].number_format = "000"
    expected = ["1", "2.5", "TRUE", "2026-03-01", "2026-03-01 09:30:00", "007", "a\nb", "#N/A"]
    assert load(serialize_workbook(book), "a.xlsx")["text"] == expected


def test_escapes_in_a_shared_table_of_strings(load):
    # Excel and LibreOffice keep strings in a table of their own, which openpyxl does not write.
    stored = ["text", "a_x001b_b", "_x005F_x000D_"]
    spec = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    numbers = serialize_workbook(create_workbook(data=[[0], [1], [2]]), (b't="n"', b't="s"'))
    content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(numbers)) as source, zipfile.ZipFile(content, "w") as target:
        items = "".join(f"<si><t>{text}</t></si>" for text in stored)
        target.writestr("xl/sharedStrings.xml", f'<sst xmlns="{spec}">{items}</sst>')
        part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/>'
        for name in set(source.namelist()) - {"xl/sharedStrings.xml"}:
            target.writestr(name, source.read(name).decode().replace("</Types>", part + "</Types>"))
    assert load(content.getvalue(), "a.xlsx")["text"] == ["a\x1bb", "_x000D_"]


def test_a_formula_gives_its_stored_result_or_an_error(load):
    book = create_workbook(data=[["text", "label"], ["a", "=1+1"], [], ["b", "x"], ["c", '=""']])
    with pytest.raises(ValueError, match="formula in cell B2 has no stored result"):
        load(serialize_workbook(book), "a.xlsx")
    results = (rb"1\+1</f><v ?(/>|></v>)", b"1+1</f><v>2</v>"), (b'r="B5"', b'r="B5" t="str"')
    assert load(serialize_workbook(book, *results), "a.xlsx")["label"] == ["2", "x", None]


def test_rows_outside_the_declared_range_are_read(load):
    content = serialize_workbook(
        create_workbook(data=[HEADER, *ROWS]), (b'ref="A1:C7"', b'ref="A1:A2"')
    )
    assert load(content, "a.xlsx") == CLEAN


def test_a_choice_between_sheets_is_the_callers(load):
    content = serialize_workbook(create_workbook(March=[["text"], ["a"]], April=[["text"], ["b"]]))
    with pytest.raises(ValueError, match="'March', 'April'. Pass sheet="):
        load(content, "a.xlsx")
    with pytest.raises(ValueError, match="no sheet 'May'"):
        load(content, "a.xlsx", sheet="May")
    assert load(content, "a.xlsx", sheet="April") == {"text": ["b"]}


def test_a_hidden_sheet_is_read_only_when_it_is_named(load):
    book = create_workbook(data=[HEADER, *ROWS])
    book.create_chartsheet("chart")
    book["data"].sheet_state = "hidden"
    content = serialize_workbook(book)
    with pytest.raises(ValueError, match="'data' are hidden. Pass sheet="):
        load(content, "a.xlsx")
    assert load(content, "a.xlsx", sheet="data") == CLEAN


def test_the_size_limit_counts_unpacked_bytes(load, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 100_000)
    long = "a" * 30_000
    repeated = io.BytesIO()
    pq.write_table(pa.table({"text": [long] * 10}), repeated)
    for name, content in {
        "a.txt": long * 4,
        "a.xlsx": serialize_workbook(
            create_workbook(data=[["text"], *([f"{long}{i}"] for i in range(4))])
        ),
        "a.parquet": repeated.getvalue(),
    }.items():
        with pytest.raises(ValueError, match="more than the limit"):
            load(content, name)


def test_the_size_limit_counts_empty_cells(load, monkeypatch):
    monkeypatch.setattr(cells, "MAX_CELLS", 10_000)
    sparse = create_workbook(data=[["text"], ["a"]])
    sparse["data"]["XFD2"] = "far"
    new_keys = "\n".join(json.dumps({"text": "a", str(i): 1}) for i in range(200))
    for name, content in {"a.xlsx": serialize_workbook(sparse), "a.jsonl": new_keys}.items():
        with pytest.raises(ValueError, match="more than the limit"):
            load(content, name)


def test_two_distant_cells_are_refused_before_the_sheet_is_allocated(load):
    sparse = create_workbook(data=[["text"], ["a"]])
    sparse["data"]["XFD1048576"] = "far"
    with pytest.raises(ValueError, match="more than the limit"):
        load(serialize_workbook(sparse), "a.xlsx")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "records", "index", "split", "table"])
def test_each_json_layout_of_pandas_gives_the_rows(load, orient, indent):
    options = {"index": False} if orient == "table" else {}
    assert (
        load(pd.DataFrame(CLEAN).to_json(orient=orient, indent=indent, **options), "a.json")
        == CLEAN
    )


def test_json_of_columns_and_of_one_record(load):
    assert load(json.dumps(CLEAN), "a.json") == CLEAN
    assert load('{"text": "a", "tags": ["x"]}', "a.json") == {"text": ["a"], "tags": ['["x"]']}
    indexed = pd.DataFrame({"text": ["a", "b"]}, index=["r7", "r9"]).to_json()
    assert load(indexed, "a.json") == {"index": ["r7", "r9"], "text": ["a", "b"]}


@pytest.mark.parametrize("separator", "\t,;")
def test_a_table_in_a_txt_file_asks_for_the_text_column(load, separator):
    content = "Comment|mood\nLovely soup.|1\nCold tea.|0\n".replace("|", separator)
    with pytest.raises(ValueError, match='Comment.*mood.*text_column.*separator=""'):
        load(content, "a.txt")
    data = load(content, "a.txt", text_column="Comment", label_column="mood")
    assert data == {"text": ["Lovely soup.", "Cold tea."], "label": ["1", "0"]}
    assert load(content, "a.txt", separator="")["text"] == content.splitlines()


def test_prose_with_commas_is_neither_a_table_nor_enclosed_rows(load):
    assert load("Good, thanks\nBad, sorry\n", "a.txt")["text"] == ["Good, thanks", "Bad, sorry"]
    assert load('id,text\n1,"Dear sir\nThanks, Bob"\n')["text"] == ["Dear sir\nThanks, Bob"]


@pytest.mark.parametrize("text_column", ["Q7", "Any comments?"])
def test_the_header_rows_of_a_survey_are_not_responses(load, text_column):
    import_ids = ['{"ImportId":"_recordId"}', '{"ImportId":"QID7_TEXT"}']
    rows = [["ResponseId", "Q7"], ["Response ID", "Any comments?"], import_ids, ["R_1", "Fine"]]
    assert load(format_csv(rows), text_column=text_column)["text"] == ["Fine"]
    content = serialize_workbook(create_workbook(data=rows))
    assert load(content, "a.xlsx", text_column=text_column)["text"] == ["Fine"]


def test_label_lists_are_multi_label_only_if_one_has_several_labels(load):
    def load_labels(labels, **options):
        frame = pd.DataFrame({"text": "a", "label": labels})
        actual = load(frame.to_json(orient="records", lines=True), "a.jsonl", **options)["label"]
        assert load(frame.to_parquet(), "a.parquet", **options)["label"] == actual
        assert load(frame.to_csv(index=False), **options)["label"] == actual
        return actual

    assert load_labels([["good"], []]) == ["good", None]
    assert load_labels([["a", "b"], [], None, ["a"]]) == [["a", "b"], [], None, ["a"]]
    assert load_labels([[1, 0], [1]], classes=[0, 1]) == [[1, 0], [1]]


def test_label_separator_splits_a_cell(load):
    content = "text,label\na,anger; Sadness;anger\nb,joy\nc,\nd,[]\n"
    classes = ["anger", "joy", "sadness"]
    labels = load(content, label_separator=";", classes=classes)["label"]
    assert labels == [["anger", "sadness"], ["joy"], None, []]
    with pytest.raises(ValueError, match="label_separator"):
        load(content, classes=classes)


def test_boolean_classes(load):
    labels = load("text,label\na,TRUE\nb,false\nc,\n", classes={True: ["yes"], False: ["no"]})[
        "label"
    ]
    assert json.dumps(labels) == "[true, false, null]"


def test_blank_rows_are_described_and_source_rows_are_numbered(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("id,text\n1,a\n\n2,b\n,\n3,c\n\n", encoding="utf-8")
    data = load_file(path, row_numbers=True)
    assert data.info.description.endswith("Skipped blank rows: 3, 5.")
    assert data["source_row"] == [2, 4, 6]


def test_a_merged_label_applies_to_each_row(load):
    book = create_workbook(data=[["text", "label", "note"], ["a", "x", "n"], ["b"], ["c"], ["d"]])
    book["data"].merge_cells("B2:B4")
    book["data"].merge_cells("C2:C3")
    data = load(serialize_workbook(book), "a.xlsx")
    assert (data["label"], data["note"]) == (["x", "x", "x", None], ["n", None, None, None])


@pytest.mark.parametrize(
    "replacements",
    [
        {  # Strict Open XML
            "schemas.openxmlformats.org/spreadsheetml/2006": "purl.oclc.org/ooxml/spreadsheetml",
            "schemas.openxmlformats.org/officeDocument/2006": "purl.oclc.org/ooxml/officeDocument",
        },
        {"</fills>": "<fill/></fills>"},
    ],
)
def test_workbooks_from_other_programs(load, replacements):
    book = create_workbook(data=[["text", "id"], ["a", 7]])
    book["data"]["B2"].number_format = "000"
    edited = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(serialize_workbook(book))) as source:
        members = {name: source.read(name).decode() for name in source.namelist()}
    for old, new in replacements.items():
        assert any(old in content for content in members.values())
        members = {name: content.replace(old, new) for name, content in members.items()}
    with zipfile.ZipFile(edited, "w") as target:
        for name, content in members.items():
            target.writestr(name, content)
    assert load(edited.getvalue(), "a.xlsx") == {"text": ["a"], "id": ["007"]}


@pytest.mark.parametrize("name", ["survey.xls", "survey.ods"])  # Written by xlwt and odfpy.
def test_xls_and_ods(name):
    data = load_file(Path(__file__).parent / "fixtures" / "workbooks" / name, row_numbers=True)
    assert data.to_dict() == {
        "text": ["café", "007"],
        "label": ["pos", "neg"],
        "stars": ["5", "2.5"],
        "source_row": [4, 5],
    }
