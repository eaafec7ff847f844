"""What spreadsheets do to a table, and what each reader makes of it."""

import re
from datetime import date

import pytest

from cytotriage import RefusedError, study_accuracy
from cytotriage.admin.export.selection import read_accessions
from cytotriage.cases.orders.sheets import read_orders
from cytotriage.cases.plates.stored_plates import accession_of
from cytotriage.cases.staining.run_sheets import read_runs
from cytotriage.methylation.arrays.beta_tables.betas import read_betas
from cytotriage.methylation.arrays.preprocessing import read_probe_list
from cytotriage.methylation.arrays.sample_sheet import read_sample_sheet
from cytotriage.methylation.index.abundances import read_abundances
from cytotriage.methylation.index.published import read_cpg_list, read_weights
from cytotriage.methylation.panel.cohort import read_cohort
from cytotriage.methylation.qmsp.reading import read_plates
from cytotriage.methylation.response.massarray import read_massarray
from cytotriage.reports.spreadsheet import csv_text
from cytotriage.tables import parse_table
from tests.tables.workbooks import Shown, rewritten, xls, xlsx

both_formats = pytest.mark.parametrize("save", [lambda rows, **more: xlsx(Data=rows, **more), xls], ids=["xlsx", "xls"])


@both_formats
def test_a_format_that_names_a_number_is_applied_and_one_that_rounds_it_is_not(save):
    shown = {
        Shown(7, "000"): "007",
        Shown(12345, "000"): "12345",
        Shown(7, '"C26-"0000'): "C26-0007",
        Shown(260007, r"00\-0000"): "26-0007",
        Shown(7, '[Red]"R&D"#;General'): "R&D7",
        Shown(3, '"CIN"0'): "CIN3",
        Shown(7.5, "000"): "7.5",
        Shown(1234, "#,##0.00"): "1234",
        Shown(4, '0" cells"'): "4",
        Shown(0.25, "0%"): "0.25",
        Shown(160004910101, "0.00E+00"): "160004910101",
        Shown("7", "000"): "7",
        Shown(date(2026, 3, 1), "dd.mm.yyyy"): "2026-03-01",
        Shown(True, "000"): "TRUE",
    }
    assert parse_table(save([["a"], *([cell] for cell in shown)]), "t", ["a"]).column("a").cells == [*shown.values()]


def test_a_format_is_applied_where_the_table_starts_late_and_the_sheet_misstates_its_size():
    content = xlsx(Data=[[], [], [None, None, "a", "b"], [], [None, None, 1, Shown(7, "000")]])
    content = rewritten(content, lambda name, xml: xml.replace(b'ref="C3:D5"', b'ref="A1"'))
    assert [column.cells for column in parse_table(content, "t", ["a"]).columns()] == [["1"], ["007"]]


def test_a_formula_gives_its_saved_result_in_its_format_whatever_wrote_the_xml():
    def calculated(name, xml):
        xml = re.sub(rb"(<f>1\+6</f>)<v ?(/>|></v>)", rb"\n  \1\n  <v>7</v>\n", xml)
        xml = re.sub(rb'(><f>""</f>)', rb' t="str"\1', xml)
        with_prefix = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")
        return with_prefix if "sheet1" in name else xml

    content = rewritten(xlsx(Data=[["a", "b"], [Shown("=1+6", "000"), '=""']]), calculated)
    assert [column.cells for column in parse_table(content, "t", ["a"]).columns()] == [["007"], [""]]


@both_formats
def test_a_merged_cell_counts_in_each_of_its_rows_and_makes_no_row_of_its_own(save):
    rows = [
        [None, "Run", "Accession"],
        [],
        [None, "R1", "A"],
        [None, None, "B"],
        [None, "R2", "C"],
        [],
        [None, None, "D"],
    ]
    table = parse_table(save(rows, merged=["B1:B2", "B3:B4", "B5:B6", "C5:C6"]), "t", ["run"])
    assert (table.column("run").cells, list(table.lines)) == (["R1", "R1", "R2", ""], [3, 4, 5, 7])


def test_an_accession_is_imported_as_the_sheet_shows_it_and_a_run_may_be_named_for_its_day():
    assert list(read_orders(xlsx(Data=[["Accession"], [Shown(7, "000")], [7]], hidden_rows=()), "f")[0]) == ["007", "7"]
    assert list(read_runs(xlsx(Data=[["Run", "Case"], [date(2026, 3, 1), "A"]], hidden_rows=()), "f")[0]) == [
        "2026-03-01"
    ]


def test_headings_and_cells_are_written_as_text_and_read_back():
    text = csv_text([{"=A1": "@B2", "dct": "-3.5", "n": -1}])
    assert text.splitlines() == ["\ufeff'=A1,dct,n", "'@B2,'-3.5,-1"]
    table = parse_table(text.encode(), "t", ["=A1"])
    assert (table.column("=A1").identifiers(), table.column("dct").numbers()) == (["@B2"], [-3.5])


def test_a_name_that_only_resembles_a_total_is_kept():
    table = parse_table(b"sample,x\nTotal RNA,1\nSUM149,2\ntotal,CIN\nsample,3\n-,-\nTotal,6\n", "t", ["sample"])
    assert (table.column("sample").cells, table.skipped_lines) == (["Total RNA", "SUM149", "total", "sample", "-"], [7])


def test_a_sample_named_like_a_total_keeps_its_wells_or_is_told_of(caplog):
    (plate,) = read_plates(b"Sample,Target,Ct\nMean,ACTB,25\nMean,EPB41L3,30\nMean,EPB41L3,Undetermined\n", "f")
    assert [well.ct for well in plate.wells] == [25, 30, None]
    (plate,) = read_plates(b"Sample,ACTB\nCount 1,25\nTotal 2,26\nMean,25.5\nTotal,n=2\n", "f")
    assert [well.sample for well in plate.wells] == ["Count 1", "Total 2"]
    assert read_betas(b"sample,cg00000029,cg00000108\nCount 1,0.1,0.9\nMean,0.1,0.9\n").samples == ["Count 1"]
    assert [message.partition(": ")[2] for message in caplog.messages] == ["line 4, 5.", "row 2."]


def test_a_standard_may_be_named_for_its_copies_and_a_sample_like_a_date():
    names = ["1.00E+06", "1e+3", "12E+3", "3-Mar"]
    (plate,) = read_plates("".join(["Sample,Target,Ct\n", *(f"{name},ACTB,25\n" for name in names)]).encode(), "f")
    assert [well.sample for well in plate.wells] == names
    assert [*map(accession_of, ["3-Mar", "2026-03-12", "1.6E+13", "NA"])] == ["3-MAR", "2026-03-12", "", ""]


def plates(path):
    return read_plates(path.read_bytes(), "f")


def orders(path):
    return read_orders(path.read_bytes(), "f")


@pytest.mark.parametrize(
    ("read", "rows", "words"),
    [
        (plates, "Sample,Target,Ct / 1.60005E+13,ACTB,25 / 1.60005E+13,ACTB,26", "line 2.*lost digits"),
        (plates, "Sample,Target,Ct / S1,ACTB,25 / S1,9-Sep,31", "line 3.*is a date"),
        (plates, "Sample,ACTB,2026-09-09 / S1,25,31", "heading '2026-09-09' is a date"),
        (orders, "Accession / A / #REF!", "line 3.*spreadsheet's error"),
        (orders, "Accession / 26. Mär", "is a date"),
        (read_massarray, "sample,u / 1.6E+13,0.5", "lost digits"),
        (read_sample_sheet, "Sample_Name / 1.6E+13", "lost digits"),
        (lambda path: read_cohort(path, "y"), "y,9-Sep / 1,2.5 / 0,9.5", "is a date"),
        (lambda path: study_accuracy(path, "y", ["t"]), "id,y,t / 1.6E+13,1,1 / 1.6E+13,0,0", "lost digits"),
    ],
)
def test_a_name_that_a_spreadsheet_has_changed_is_refused(tmp_path, read, rows, words):
    (tmp_path / "t").write_text(rows.replace(" / ", "\n"), encoding="utf-8")
    with pytest.raises(RefusedError, match=words):
        read(tmp_path / "t")


def test_no_sheet_of_probes_is_passed_over(tmp_path):
    sheets = {name: [["cpg", name], [probe, 0.5]] for name, probe in (("A", "cg00000029"), ("B", "cg00000108"))}
    (tmp_path / "t").write_bytes(xlsx(Notes=[["About"]], **sheets))
    assert read_probe_list(tmp_path / "t") == {"cg00000029", "cg00000108"}
    with pytest.raises(RefusedError, match="'A' and 'B' each name probes"):
        read_betas(tmp_path / "t")
    assert read_betas(xlsx(hidden="A", **sheets)).samples == ["B"]


def test_a_row_of_means_is_no_sample_and_a_row_of_units_no_species(tmp_path):
    joined = "".join(f"sample,cg00000029,cg00000108\n{name},0.1,0.9\n" for name in ("S1\u00a0", "'=S2", "Mean"))
    assert read_betas(joined.encode()).samples == ["S1", "=S2"]
    (tmp_path / "t").write_text("species,S1,S2\n,-,-\nLactobacillus iners,900,0\nGardnerella,100,800\n")
    assert read_abundances(tmp_path / "t", ["S1", "S2"], [], None).lactobacilli.tolist() == [0.9, 0]


@both_formats
@pytest.mark.parametrize(
    "read",
    [
        read_accessions,
        orders,
        lambda path: read_runs(path.read_bytes(), "t"),
        lambda path: study_accuracy(path, "y", ["test"]),
        lambda path: read_cohort(path, "y", ["test"]),
    ],
    ids=["export", "import", "runs", "study", "panel"],
)
def test_a_table_that_chooses_people_refuses_hidden_rows(save, read, tmp_path):
    rows = [["Title"], ["accession", "y", "test", "run"], ["A", 1, 1, "R"], ["B", 0, 0, "R"], ["C", 0, 1, "R"]]
    (tmp_path / "t").write_bytes(save(rows, hidden_rows=[1, 4, 9]))
    with pytest.raises(RefusedError, match=r"has hidden these rows: 4\."):
        read(tmp_path / "t")
    (tmp_path / "t").write_bytes(save(rows, hidden_rows=[1, 9]))
    assert read(tmp_path / "t")


@pytest.mark.parametrize("read", [read_cpg_list, lambda path: read_weights(path, None)], ids=["list", "weights"])
def test_a_table_that_chooses_cpgs_refuses_hidden_rows(read, tmp_path):
    (tmp_path / "t").write_bytes(xlsx(Data=[["cpg", "weight"], ["cg00000029", 1], ["cg00000108", 2]], hidden_rows=[3]))
    with pytest.raises(RefusedError, match=r"has hidden these rows: 3\."):
        read(tmp_path / "t")


def test_hidden_rows_are_those_of_the_sheet_that_is_read():
    def shown(name, xml):
        return xml.replace(b' hidden="1"', b"") if name.endswith("sheet2.xml") else xml

    content = rewritten(xlsx(A=[["a"], [1]], B=[["b"], [1]]), shown)
    assert [parse_table(content, "t", [name]).hidden_lines() for name in "ab"] == [{2}, set()]


@pytest.mark.parametrize(
    ("heading", "allowed", "refused"),
    [
        ("Consent", ["yes", "Y", "x", "2026-03-01"], ["no", "0", "", "pending", "withdrawn 2026-04-01"]),
        ("research_consent_date", ["01.03.2026", "1 Mar 2026", '"March 1, 2026"'], [""]),
        ("Consent withdrawn", ["", "no"], ["yes", "2026-04-01"]),
        ("ConsentStatus", ["1", "20417"], ["no", "2", "99", "0000-00-00"]),
        ("ConsentNotes", ["by post", ""], []),
        ("Consent version", ["2"], []),
        ("Opt-out", ["FALSE"], ["x"]),
    ],
)
def test_an_export_refuses_a_row_without_consent(heading, allowed, refused, tmp_path):
    text = f"accession,{heading}\n" + "".join(f"A,{cell}\n" for cell in allowed)
    (tmp_path / "t").write_text(text)
    assert read_accessions(tmp_path / "t") == {"A"}
    for cell in refused:
        (tmp_path / "t").write_text(f"{text}B,{cell}\n")
        with pytest.raises(RefusedError, match=f"line {len(allowed) + 2}.*remove those"):
            read_accessions(tmp_path / "t")
