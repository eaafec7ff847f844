import io
import zipfile
from collections import Counter

import pytest

from cytotriage.common.errors import RefusedError
from cytotriage.methylation.qmsp.reading import read_plates
from cytotriage.methylation.qmsp.spellings import read_role
from tests.methylation.plates import long_table, run, wells_of

QS = "appbio_quantstudio_"
DA = f"{QS}designandanalysis_"
# Reactions, those that amplified, and one of them: position, sample, marker and Ct. Counted from the files themselves.
EXPORTS = {
    "BioRad_qPCR_melt.rdml": (60, 26, "A1", "Alm12", "EvaGreen", 27.751),
    "Edward_qPCR_Nrd1_calibration_2019-02-02_Cq.txt.gz": (384, 279, "A4", "Sample 4", "", 28.64),
    "Stuart_dAgr_glyS_spoVG_5S_individualWells_Cq.txt.gz": (96, 90, "G7", "dAgr OD0.5 5S", "", 5.15),
    f"{DA}QS1_Standard_Curve_example01.xlsx": (96, 92, "H12", "Unk_10K", "RNaseP", 27.216),
    f"{DA}QS7Pro_Presence_and_Absence_autoexport.xls": (216, 97, "A2", "control", "Chr 1q", 15.816),
    f"{DA}QS7Pro_Primary_Analysis_example18.xlsx": (96, 84, "H12", "", "FAM", 35.59),
    f"{QS}example01.txt": (16, 16, "A18", "16SAMPLE_6.1", "TARGET_1", 18.842),
    f"{QS}example02.txt": (96, 68, "D12", "(+)", "TGFb", 27.989),
    f"{QS}example04.txt": (95, 91, "H12", "10K", "RNase P", 26.217),
    f"{QS}example08.xlsx": (36, 36, "A1", "13May2022-Rh-1", "TJP-1 Rhesus", 26.776),
    f"{QS}example10.xlsx": (8, 8, "B4", "Sample_2", "RefGene", 20.0),
    "cfxmaestro_example01.csv": (48, 48, "A3", "M4181 R Ctx", "FAM", 22.519),
    "example_quantsudio_results_only.txt": (24, 24, "A4", "5000018696625", "3'UTR", 25.711),
    "lc96_bACTXY.rdml": (384, 117, "D3", "Sample 39", "bACT", 22.15),
    "stepone_std.rdml": (24, 21, "A4", "pop1", "RNase P", 28.963),
}


@pytest.fixture(scope="module")
def exports(shared_data):
    return shared_data / "methylation/instruments/qpcr"


@pytest.mark.parametrize("name", EXPORTS)
def test_a_real_export_is_read(exports, name):
    reactions, amplified, *labels, ct = EXPORTS[name]
    wells = wells_of((exports / name).read_bytes())
    assert (len(wells), sum(well.ct is not None for well in wells)) == (reactions, amplified)
    assert [well.ct for well in wells if [well.position, well.sample, well.marker] == labels] == [
        pytest.approx(ct, abs=1e-3)
    ]


def test_the_one_other_real_file_holds_no_ct_values(exports):
    assert {path.name for path in exports.iterdir()} - set(EXPORTS) == {"sce.eds"}
    assert "holds no Ct values" in run("levels", exports / "sce.eds", status=2)


@pytest.mark.parametrize("name", [f"{QS}example04.txt", "stepone_std.rdml"])
def test_real_standards_and_water_keep_their_roles(exports, name):
    wells = wells_of((exports / name).read_bytes())
    assert {well.quantity for well in wells if well.role == "standard"} > {1250, 2500, 5000, 10_000}
    assert {well.ct for well in wells if well.role == "no_template"} == {None}


@pytest.mark.parametrize(
    "word",
    ["Undetermined", "UNDET.", "No Ct", "no cq", "No Amp", "n.d.", "N/A", "NaN", "-", "0", "0,00", "-1", "999", ">40"],
)
def test_every_spelling_of_no_amplification(word):
    (well,) = wells_of(f"sample;marker;ct\nS;A;{word}")
    assert (well.ct, well.omitted) == (None, False)


@pytest.mark.parametrize(
    ("text", "omitted"),
    [
        ("sample,marker,ct\nS,A,\nS,B,20", True),
        ("sample,marker,ct\nS,A,not run\nS,B,20", True),
        ("sample,A,ACTB\nS,N/A,20\nT,30,20", True),
        ("well,sample,marker,cq\nA1,S,A,\nA2,S,B,20", False),
        ("well,sample,marker,cq\nA1,S,A,\nA2,S,B,Undetermined", True),
        ("well,sample,marker,cq\nA1,S,A,\nA2,S,B,NaN", True),
        ("sample,A,ACTB,omit\nS,Undetermined,20,yes\nT,30,20,", True),
        ("well,omit,sample,marker,cq\nA1,false,S,A,\nA2,false,S,B,20", True),
    ],
)
def test_an_empty_ct_is_negative_only_where_an_instrument_writes_it_so(text, omitted):
    well = wells_of(text)[0]
    assert (well.ct, well.omitted) == (None, omitted)


def test_an_empty_ct_where_a_file_stops_within_its_line_is_in_doubt():
    text = "well,sample,marker,cq\nA1,S,B,20\nA2,S,A,"
    assert [wells_of(text + end)[1].inconclusive for end in ("", "\n")] == [True, False]


def test_the_instruments_verdicts():
    rows = "A1,S,A,8.2,false,No Amp\nA2,S,A,38,false,Inconclusive\nA3,S,A,30,TRUE,Amp"
    wells = wells_of(f"Well,Sample,Target,Cq,Omit,Amp Status\n{rows}")
    assert [(well.ct, well.inconclusive, well.omitted) for well in wells] == [
        (None, True, False),
        (38, True, False),
        (30, False, True),
    ]


def test_a_7500_export_with_decimal_commas():
    text = "* Block Type = 96alum\n\n[Results]\nWell\tSample Name\tTarget Name\tTask\tC\u0442\tQuantity\n"
    text += "A1\t\tA\tSTANDARD\t27,102\t1.250,000\n\nAnalysis Type\tSingleplex\n[Melt]\nWell\tT\n1\t2"
    (well,) = wells_of(text)
    assert (well.ct, well.role, well.quantity) == (27.102, "standard", 1250)


def test_a_column_mapping_serves_another_instrument():
    text = "Location|Specimen Code|Test|Cycle Number\nb02|S|A|31.5\nB3|S|A|45"
    columns = {"well": "Location", "sample": "Specimen Code", "marker": "Test", "ct": "Cycle Number"}
    wells = wells_of(text, columns=columns, not_amplified=["45"])
    assert [(well.position, well.sample, well.marker, well.ct) for well in wells] == [
        ("B2", "S", "A", 31.5),
        ("B3", "S", "A", None),
    ]


def test_a_wide_table_gives_only_its_markers():
    wells = wells_of("Sample ID,age,case,note,ACTB Ct,A,A\nS,34,1,x,25,30,31\nT,45,0,y,26,Undetermined,")
    assert Counter(well.marker for well in wells if not well.omitted) == {"ACTB": 2, "A": 3}


def test_replicates_with_numbered_headings_are_not_passed_over():
    text = "sample,ACTB,ACTB.1,LHX8 Ct rep 1,LHX8 Ct (Rep2),SOX11,SOX1-1,CA1,CA1.1\nS,25,25,0,30,31,32,33,34"
    wells = wells_of(text, markers=["LHX8", "SOX11", "CA1", "CA1.1"])
    assert Counter(well.marker for well in wells) == {
        "ACTB": 2,
        "LHX8": 2,
        "SOX11": 1,
        "SOX1-1": 1,
        "CA1": 1,
        "CA1.1": 1,
    }


LIGHTCYCLER = (
    "Experiment: x\nInclude\tPos\tName\tCp\nTrue\tA1\tSample 1\t25\nTrue\tA2\tSample 2\t\nFalse\tA3\tSample 3\t9"
)
CFX = "Well,Fluor,Target,Sample,Cq\nA01,FAM,,,30\nA01,VIC,,,25\n"


@pytest.mark.parametrize(
    ("export", "plate_map", "expected"),
    [
        (LIGHTCYCLER, "well;sample;marker\na01;S;ACTB\nA2;S;A", [("S", "ACTB"), ("S", "A"), ("", "")]),
        (CFX, "well,dye,sample,marker\nA1,fam,S,A\nA1,VIC,S,ACTB", [("S", "A"), ("S", "ACTB")]),
        (CFX, ",1,2\nA,S,T\nB,U,", [("S", "FAM"), ("S", "VIC")]),
    ],
)
def test_a_plate_map_names_the_wells(export, plate_map, expected):
    assert [(well.sample, well.marker) for well in wells_of(export, plate_map=plate_map.encode())] == expected


def test_the_list_of_wells_reads_back(tmp_path):
    run("simulate", "plate", tmp_path / "p.txt", "--samples", 2)
    listed = run("wells", tmp_path / "p.txt", "--omit", "A2", "--out", tmp_path / "p.csv", "--json")["wells"]
    again = run("wells", tmp_path / "p.csv", "--json")["wells"]
    assert [well | {"plate": ""} for well in again] == [well | {"plate": ""} for well in listed]
    assert "A2    SIM-00001  ACTB" in run("wells", tmp_path / "p.csv")


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("no_template", ["NTC", "H₂O", "water 2", "No template control"]),
        ("negative_control", ["WGA", "Neg Ctrl-01", "NEG"]),
        ("positive_control", ["SssI 1:1000", "M.SssI_10%", "POSITIVE_CONTROL"]),
        ("standard", ["STD_1", "Std-03", "Standard 1 (1e8)"]),
        (None, ["STD-24-0173", "PC01", "Waterhouse", "NAC20240017", "Unkn", "positive"]),
    ],
)
def test_controls_are_known_by_name_and_accessions_are_not(role, names):
    assert {read_role(name) for name in names} == {role}


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


def rdml(*runs):
    body = "".join(
        f'<run id="{number}"><react id="A1"><sample id="S"/><data><tar id="A"/>{data}</data></react></run>'
        for number, data in enumerate(runs)
    )
    return f'<rdml version="1.3"><sample id="S"/><target id="A"/><experiment id="e">{body}</experiment></rdml>'


def test_rdml_runs_that_overlap_are_plates_of_their_own():
    plates = read_plates(rdml("<cq>-1</cq>", "<cq>30</cq><excl>bubble</excl>", "").encode(), "p.xml")
    assert [(well.ct, well.omitted) for plate in plates for well in plate.wells] == [
        (None, False),
        (30, True),
        (None, True),
    ]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", {}, "empty"),
        ("[Amplification Data]\nWell\tCycle\tRn\n1\t1\t0.5", {}, "holds no Ct values"),
        ("Well,Sample,Rn\nA1,S,0.5", {}, "holds no Ct values"),
        ("sample,marker,ct\n", {}, "holds no Ct values"),
        (zipped("rdml_data.xml", rdml("")), {}, "holds no Ct values"),
        (zipped("rdml_data.xml", rdml("<cq>x</cq>")), {}, "RDML is faulty"),
        (zipped("rdml_data.xml", rdml("<cq>1</cq>"))[:-30], {}, "damaged"),
        (zipped("rdml_data.xml", "<!DOCTYPE x>" + rdml("<cq>1</cq>")), {}, "DOCTYPE"),
        (zipped("photo.jpg", "x"), {}, "archive"),
        (long_table("S,A,27102"), {}, "line 2, column 'ct': '27102' cannot be a Ct"),
        (long_table("S,A,3O.1"), {}, "'3O.1' is not a Ct"),
        ("sample,ACTB,A\nS,25,3O.1\nT,25,31", {}, "'3O.1' is not a Ct"),
        ("sample,marker,ct,role\nS,A,30,postive", {}, "is not one of"),
        (long_table("S,A,30"), {"omit": ["A1"]}, "no well 'A1'"),
        (long_table("S,A,30"), {"roles": {"HeLa": "positive_control"}}, "no control or standard named 'HeLa'"),
        (long_table("S,A,30"), {"columns": {"ct": "Cycle"}}, "no column 'Cycle'"),
        (CFX, {"plate_map": b"well,sample,marker\nA1,S,A"}, "several dyes"),
        (CFX, {"plate_map": b"well,sample\nA1,S\nA01,T"}, "listed twice"),
        (CFX, {"plate_map": b"well,sample\nB1,S"}, "none of its wells"),
        ("well,sample,marker,ct\nA1,S,A,30", {"plate_map": b"well,sample\nA1,T"}, "a different sample"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(content, options, cause):
    with pytest.raises(RefusedError, match=cause):
        wells_of(content, **options)
