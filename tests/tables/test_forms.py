"""One table, saved in many ways."""

import csv
import gzip
import io
import subprocess
import sys
from datetime import date
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotriage.common.errors import RefusedError
from cytotriage.tables import parse_table, read_table
from tests.tables.workbooks import Shown, xls, xlsx

TEXT = "Patient ID,Site,Score\n007,Zürich,1.5\n12,Malmö,1234\n"
GERMAN = TEXT.replace(",", ";").replace(".", ",")
ROWS = [["Patient ID", "Site", "Score"], ["007", "Zürich", 1.5], [12.0, "Malmö", 1234]]
NEEDS = [("accession", "patient_id"), "score"]
FORMS = {
    "plain": TEXT.encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "Windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": TEXT.replace("\n", "\r").encode(),
    "Excel's Unicode text": TEXT.replace(",", "\t").encode("utf-16"),
    "bars": TEXT.replace(",", "|").encode(),
    "decimal commas": GERMAN.encode(),
    "thousands": GERMAN.replace("1234", "1.234").encode(),
    "quoted thousands": TEXT.replace("1234", '"1,234"').encode(),
    "separator hint": f"sep=;\n{GERMAN}".encode(),
    "titles": f"Scores, by site, 2026\nExported by: A. N. Other\n\n{GERMAN}".encode(),
    "empty rows": TEXT.replace("\n", "\n\n,,\n , ,\n").encode(),
    "spaces": TEXT.replace(",", " , ").encode(),
    "other header spelling": TEXT.replace("Patient ID", "# PATIENT-id ").encode(),
    "trailing separators": TEXT.replace("1234", "1234,,").encode(),
    "no-break spaces": TEXT.replace(",", "\u00a0,\u00a0").replace("Patient ID", "Patient\u00a0ID").encode(),
    "marks of no width": TEXT.replace("007", "\u202a007\u200b").encode(),
    "numbers marked as text": TEXT.replace("1.5", "'1.5").replace("1234", '="1234"').encode(),
    "two files joined": TEXT.replace("12,", '\ufeff"Patient ID",SITE,score\n12,').encode(),
    "totals": (TEXT.replace("12,", "Subtotal,,1.5\n12,") + "Total: 2,,1235.5\nMean,,617.75\n").encode(),
    "psql": (TEXT.replace(",", " | ").replace("007", "-----+-----+----\n007") + "(2 rows)\n").encode(),
    "Markdown": (
        "```\n|" + TEXT.replace(",", "|").replace("007", ":---|---|---:\n007").replace("\n", "|\n|") + "\n```"
    ).encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "xlsx": xlsx(Data=ROWS),
    "xls": xls(ROWS),
    "xlsx with notes and titles": xlsx(Notes=[["Score"]], Empty=[], Data=[[], ["Study"], *([None, *r] for r in ROWS)]),
    "xlsx with a number format": xlsx(Data=[ROWS[0], [Shown(7, "000"), "Zürich", Shown(1.5, "0")], ROWS[2]]),
    "xlsx with a hidden copy": xlsx(hidden="Old", Data=ROWS, Old=ROWS[:2]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table_whatever_its_name(form, tmp_path):
    (tmp_path / "table.xls").write_bytes(FORMS[form])
    for table in read_table(tmp_path / "table.xls", NEEDS), parse_table(FORMS[form], "upload", NEEDS):
        assert table.column("accession", "patient id").cells == ["007", "12"]
        assert table.column("SITE").cells == ["Zürich", "Malmö"]
        assert table.column("score").numbers() == [1.5, 1234]
        assert table.find("age") is None


def test_lines_are_those_that_an_editor_or_excel_shows():
    assert list(parse_table(b'Title\n\nid,note\n1,"two\nlines"\n\n2\n', "t", ["id"]).lines) == [4, 7]
    assert list(parse_table(xlsx(Data=[[], [], [None, "id"], [None, 1], [], [None, 2]]), "t", ["id"]).lines) == [4, 6]


def test_a_workbooks_cells_read_as_they_are_shown():
    cells = [16000491010125.0, 0.1 + 0.2, True, date(2026, 3, 1), "#DIV/0!"]
    table = parse_table(xlsx(Data=[["a"], *([cell] for cell in cells)]), "t", ["a"])
    assert table.column("a").cells == ["16000491010125", "0.3", "TRUE", "2026-03-01", "#DIV/0!"]


def test_a_number_stored_as_a_number_is_never_ambiguous():
    assert parse_table(xlsx(Data=[["a"], [1.234]]), "t", ["a"]).column("a").numbers() == [1.234]


@pytest.mark.slow
def test_a_long_column_of_distinct_values_keeps_its_order():
    column = parse_table("\n".join(["a", *map(str, range(30_000)), "NA"]).encode(), "t", ["a"]).column("a")
    assert column.numbers()[:-1] == list(range(30_000))
    assert column.identifiers()[-2:] == ["29999", ""]


def test_a_sheet_can_be_chosen():
    assert len(parse_table(xlsx(All=ROWS, Some=ROWS[:2]), "t", NEEDS, sheet="some")) == 1


def test_a_header_alone_is_a_table_without_rows():
    assert parse_table(b"id,score\n", "t", ["id"]).column("score").numbers() == []


@pytest.mark.parametrize(
    ("cells", "mark", "expected"),
    [
        ("1,234 0,5", None, [1.234, 0.5]),
        ("1,234 1,234,567", None, [1234, 1234567]),
        ("1.234 2", None, [1.234, 2]),
        ("1,234 2", ",", [1.234, 2]),
        ("1,234 2", ".", [1234, 2]),
        ("\u22121\u202f234,5 +1E-03 ,5", None, [-1234.5, 0.001, 0.5]),
        ("NA - #N/A 3", None, [float("nan")] * 3 + [3]),
    ],
)
def test_a_column_tells_its_decimal_mark(cells, mark, expected):
    table = parse_table(f"x {cells}".replace(" ", "\n").encode(), "t", ["x"], decimal_mark=mark)
    assert table.column("x").numbers() == pytest.approx(expected, nan_ok=True)


@pytest.mark.slow
@given(
    st.lists(st.tuples(*[st.text('ab07 ,;|"\n\téü', max_size=6)] * 2), max_size=300),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8-sig", "utf-16"]),
)
def test_what_a_csv_writer_wrote_comes_back(rows, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "note"), *rows])
    try:
        table = parse_table(text.getvalue().encode(encoding), "t", ["id"])
    except RefusedError as error:  # these bytes could as well be two rows with stray quotes
        assert "look like several rows" in str(error)
        assert any("\n" in left + right and separator in left + right for left, right in rows)
        return
    filled = [(left.strip(), right.strip()) for left, right in rows if (left + right).strip()]
    assert list(zip(table.column("id").cells, table.column("note").cells, strict=True)) == filled


@pytest.mark.parametrize(("encoding", "signs"), [("utf-8", "\u2212≥µéñ漢€"), ("cp1252", "µéüß€±")])
def test_a_lone_sign_among_digits_is_decoded(encoding, signs):
    for sign, rows in product(signs, (0, 3, 5000)):
        content = ("id,x\n" + "1,+\n" * rows + f"2,{sign}\n").encode(encoding)
        assert parse_table(content, "t", ["x"]).column("x").cells[-1] == sign


@pytest.mark.parametrize(
    ("file", "needs", "first"),
    [
        ("wid_qcin/Results.csv", ["sample", "cq"], "16000491010125"),
        ("instruments/qpcr/cfxmaestro_example01.csv", ["sample", "cq"], "M3905 R Ctx"),
        ("instruments/qpcr/Edward_qPCR_Nrd1_calibration_2019-02-02_Cq.txt.gz", ["pos", "cp"], "A1"),
        ("instruments/qpcr/appbio_quantstudio_example08.xlsx", ["well position", "omit", ("ct", "crt")], "A1"),
    ],
)
def test_instruments_exports_are_read(shared_data, file, needs, first):
    assert read_table(shared_data / "methylation" / file, needs).column(needs[0]).cells[0] == first


def test_importing_the_reader_loads_no_library():
    code = "import sys, cytotriage.tables; print({'numpy', 'python_calamine', 'xlrd', 'bs4'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_note_may_have_line_breaks_and_commas():
    table = parse_table(b'id,age,hpv,note\n1,40,16,"Scant, bloody\nRepeat, soon"\n2,50,18,\n', "t", ["id"])
    assert table.column("id").cells == ["1", "2"]
