"""Exports whose layout is their maker's own."""

import io
import zipfile

import pytest

from tests.methylation.plates import codes, levels_of, long_table, run, wells_of
from tests.tables.workbooks import Shown, xlsx

ROTOR_GENE = """"Excel Analysed Data Export"
"File","run.rex"

"Quantitative analysis of Cycling A.Green (Page 1)"

"No.","Color","Name","Type","Ct","Ct Comment","Given Conc (copies/ul)","Calc Conc (copies/ul)"
"1","255","S","Unknown","27.50","","","12"
"2","255","T","Unknown","","NEG (NTC)","",""
"3","255","U","Unknown","","NEG (Multi Ct)","",""
"4","255","K1","Standard","25.00","","1000","990"
"5","255","K2","NTC","","NEG (NTC)","",""

"Quantitative analysis of Cycling A.Orange (Page 1)"

"No.","Name","Type","Ct","Ct Comment"
"1","S","Unknown","24.00",""
"2","T","Unknown","25.00",""
"3","U","Unknown","25.00",""
"4","K1","Standard","24.00",""
"5","K2","NTC","","NEG (NTC)"

"Melt analysis of Melt A.Green (Page 1)"
"No.","Name","Genotype","Peak 1"
"1","S","","81.5"
"""
ROTOR_MAP = "well,dye,marker\n" + "".join(f"{well},Green,A\n{well},Orange,ACTB\n" for well in range(1, 6))


@pytest.mark.parametrize("columns", [{}, {"well": "No."}])
@pytest.mark.parametrize("text", [ROTOR_GENE, ROTOR_GENE.replace('","', ";").replace('"', "")], ids=["quoted", "plain"])
def test_a_rotor_genes_channels_are_the_dyes_of_its_tubes(text, columns):
    levels = levels_of(text, plate_map=ROTOR_MAP.encode(), columns=columns)
    assert [(each.sample, each.delta_ct, codes(each.flags)) for each in levels.results] == [
        ("S", 3.5, []),
        ("T", 30, []),
        ("U", 30, ["doubtful_negative"]),
    ]
    assert levels.status == "passed"
    assert [(well.role, well.quantity) for well in levels.plate.wells[3:5]] == [
        ("standard", 1000),
        ("no_template", None),
    ]


@pytest.mark.parametrize("sample", ["007", Shown(7, "000")])
def test_a_cfx_workbook_has_backslashes_and_lower_case_in_its_archive(sample):
    content = xlsx(Data=[[None, "Well", "Fluor", "Target", "Sample", "Cq"], [None, "A01", "FAM", "ACTB", sample, 25.1]])
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name.replace("/", "\\").lower(), old.read(name))
    assert [(well.position, well.sample, well.ct) for well in wells_of(file.getvalue())] == [("A1", "007", 25.1)]


def as_sections(**sheets):
    return "".join(f"[{title}]\n" + "".join(f"{','.join(row)}\n" for row in rows) for title, rows in sheets.items())


@pytest.mark.parametrize("save", [xlsx, as_sections])
def test_design_and_analysis_keeps_the_quantities_in_a_second_table(save):
    header = ["Well Position", "Sample", "Target", "Task", "Cq"]
    rows = [["A1", "Std", "ACTB", "STANDARD", "20"], ["A2", "Std", "ACTB", "STANDARD", "23.3"]]
    rows.append(["A3", "S", "ACTB", "UNKNOWN", "22"])
    curve = [[*header, "Quantity"], [*rows[2], "250"], [*rows[1], "100"], [*rows[0], "1000"]]
    content = save(**{"Results": [header, *rows], "Standard Curve Result": curve})
    assert [well.quantity for well in wells_of(content)] == [1000, 100, None]


def test_standards_without_a_quantity_are_noted():
    assert codes(levels_of(long_table("S,ACTB,25\nS,A,30\nSTD1,ACTB,20")).notes) == ["standards_without_quantity"]


@pytest.mark.parametrize("name", ["x.xlsx", "x.HTML", "x.json"])
def test_a_csv_is_not_written_under_another_formats_name(tmp_path, name):
    (tmp_path / "p.csv").write_text(long_table("S,ACTB,25\nS,A,30"))
    assert "writes a .csv file" in run("levels", tmp_path / "p.csv", "--out", tmp_path / name, status=2)
    assert not (tmp_path / name).exists()
