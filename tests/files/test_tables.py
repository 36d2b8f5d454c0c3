import csv
import math
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginscope.errors import InputError
from marginscope.files.tables import read_table, write_records, write_table


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,x_um\na,1.5\nb,1200\n",
        "Name;X (µm)\na;1,5\nb;1.200\n",
        "sep=;\nname;x_um\na;1,5\nb;1 200",
        'name,x_um\n"a", 1.5\nb,"1,200"\n',
        'name,x_um\na,"1,5"\nb,1200\n',
        "NAME\tX UM\t\na\t15e-1\t\n\t\t\nb\t1'200\t\n",
        "Study 7, second run;\n;\nname;x_um\na;1.5\nname;x_um\nb;1200\n",
        ",name,x_um\n0,a,1.5\n1,b,1200\n",
        "name,x_um,\na,1.5,odd\nb,1200,see photo\n",
        "name|x_um|note\na|150%\nb|１２００\n",
    ],
)
def test_one_table_as_people_save_it(read, text):
    table = read(text)
    assert table.texts("name") == ["a", "b"]
    assert table.numbers("x", "x_um") == [1.5, 1200]


def test_a_known_column_marks_the_header_below_any_title(read):
    table = read("Group,by JS\nYear,2026,\nname,group,x\na,P,1\nb,C,2\n", has=["group"])
    assert (table.texts("group"), table.line_numbers) == (["P", "C"], (4, 5))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a,x\nq,1.234\n", 1.234),
        ("a;x\nq;1,234\n", 1.234),
        ("a;x\n0,5;1.234\n", 1234),
        ('a,x\n0.5,"1,234"\n', 1234),
        ('a,x\nq,"0,234"\n', 0.234),
        ("a;x\nq;−1.234.567,5\n", -1234567.5),
    ],
)
def test_three_digits_after_a_mark(read, text, value):
    assert read(text).numbers("x") == [value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,x\nq,"1,234"\n', "line 2: '1,234'.*decimal or thousands"),
        ("a;x\nq;1.234\n", "decimal or thousands"),
        ("a;x\nq;1,5\nr;2,5\ns;2.5\n", "line 4: '2.5'.*not a number"),
        ("a,x\nq,1 2\n", "not a number"),
        ("a,x\nq,1e999\n", "not a number"),
        ("a,x\nq,1\nr,1,5\ns,2\n", "line 3 has more cells"),
        ('a,x\nq,1\n"r,2\ns,3\n', "line 3 opens a quote"),
        ("X,X \n1,2\n", "two columns"),
        ("a,b\n1,2\n", "no column 'x'. Its columns are: a, b"),
        ("a,x\n", "needs a header row"),
        ("", "needs a header row"),
    ],
)
def test_doubt_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text).numbers("x")


def test_missing_values_and_numeric_columns(read):
    table = read("a,x,y\nq,,\nr,NA,\n3,#DIV/0!,\nt,0,\n")
    assert np.array_equal(table.numbers("x"), [math.nan] * 3 + [0], equal_nan=True)
    assert [table.is_numeric(name) for name in table.header] == [False, True, False]


def test_a_workbook(tmp_path):
    path = tmp_path / "t.XLSX"
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="r" Type="{}" Target="{}"/></Relationships>'
    text = '<c r="{}" t="inlineStr"><is><t>{}</t></is></c>'.format
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", link.format(f"{office}/officeDocument", "xl/workbook.xml"))
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{main}" xmlns:r="{office}"><sheets>'
            '<sheet name="S" sheetId="1" r:id="r"/></sheets></workbook>',
        )
        book.writestr("xl/_rels/workbook.xml.rels", link.format(f"{office}/worksheet", "s.xml"))
        book.writestr(
            "xl/s.xml",
            f'<worksheet xmlns="{main}"><sheetData><row r="2">{text("A2", "Title")}</row>'
            f'<row r="3">{text("A3", "day")}{text("B3", "x")}</row>'
            f'<row r="4">{text("A4", "T1")}<c r="B4"><v>1.234</v></c></row>'
            '<row r="5"><c r="B5"><v>8</v></c></row></sheetData>'
            '<mergeCells><mergeCell ref="A4:A5"/></mergeCells></worksheet>',
        )
    table = read_table(path)
    assert (table.rows, table.line_numbers) == ((("T1", "1.234"), ("T1", "8")), (4, 5))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="damaged"):
        read_table(path)


def test_written_text_is_no_formula_and_numbers_are_plain(tmp_path):
    path = tmp_path / "t.csv"
    write_records(path, [{"a": "=1+1", "b": np.float64(-0.5)}, {"b": np.float32("nan"), "c": None}])
    with path.open() as file:
        assert list(csv.reader(file)) == [["a", "b", "c"], ["'=1+1", "-0.5", ""], ["", "", ""]]
    assert read_table(path).texts("a") == ["=1+1"]


@given(
    st.lists(
        st.tuples(st.text('ab,;|"=é\n ', max_size=8), st.floats(-1e30, 1e30)),
        min_size=1,
        max_size=6,
    )
)
def test_what_is_written_reads_back(tmp_path, rows):
    rows = [(f"n{text}n", value) for text, value in rows]
    write_table(tmp_path / "t.csv", ["name", "x"], rows)
    table = read_table(tmp_path / "t.csv")
    assert list(zip(table.texts("name"), table.numbers("x"), strict=True)) == rows
