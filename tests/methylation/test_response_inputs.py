import gzip

import numpy as np
import pytest

from cytotriage.common.errors import RefusedError
from cytotriage.methylation.response import counts as counts_module
from cytotriage.methylation.response.counts import read_counts
from cytotriage.methylation.response.massarray import parse_massarray, read_massarray
from cytotriage.methylation.response.patients import PatientColumns, read_patients
from cytotriage.methylation.response.study import ResponseFiles, read_study
from cytotriage.methylation.response.transfer import Unit, read_units
from cytotriage.tables import limits

COUNTS = "chrom,start,end,A,B,C\nchr1,0,500,5,0,2\nchr1,500,1000,0,9,0\nchrX,100000,100500,1,1,1\nchrX,0,500,0,0,0\n"
TRIAL = "Sample,Arm,Response,Age,Karyotype,OS,Dead\na,EXP,CR,60,normal,3,1\nb,std,RD,,Complex,4,alive\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(params=["whole", "streamed"])
def counts_of(request, saved, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(counts_module, "_SMALL_BYTES", 75)
    return lambda content: read_counts(saved(content), {"A", "B", "C"})


@pytest.mark.parametrize(
    "text",
    [
        "Sample,W_CpG_1,W_CpG_2.3\nA,0.25,NA\nB,1,0\n",
        "Run 7;;;\n\nSample ID;Comment;W_CpG_1;W_CpG_2.3\r\nA;ok;0,25;failed\r\nB;;1;0\r\n",
        '"","W_CpG_1","W_CpG_2.3"\n"A",25%,\n"B",100%,0%\n',
        "Sample\tA\tB\nW_CpG_1\t0.25\t1\nW_CpG_2.3\t\t0\n",
        "Amplicon,CpG,Position,A,B\nW,CpG_1,31,0.25,1\nW,CpG_2.3,58,NA,0\n",
        "order,unit,GC,A_meth,B_meth,A_conf\n1,W_CpG_1,0.6,0.25,1,4\n2,W_CpG_2.3,0.5,,0,3\n",
        "Sample,Amplicon,CpG unit,Methylation\nA,W,CpG_1,0.25\nB,W,CpG_1,1\nB,W,CpG_2.3,0\n",
    ],
)
def test_each_layout_of_ratios_reads_alike(text):
    found = parse_massarray(text.encode(), "ratios.csv")
    assert (found.samples, found.markers) == (("A", "B"), ("W_CpG_1", "W_CpG_2.3"))
    np.testing.assert_array_equal(found.values, [[0.25, np.nan], [1, 0]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Sample,CpG_1\nA,25\n", "line 2, column 'CpG_1': '25' is not a fraction"),
        ("Sample,CpG_1\nA,0.2\na,0.3\n", "line 3.*is on line 2 too"),
        ("Sample,CpG_1,CpG_1\nA,0.2,0.3\n", "each named 'CpG_1'"),
        ("Sample,CpG_1\nA,0.2\nB,O.3\n", "'O.3' is not a number"),
        ("Sample,CpG_1\n,0.2\n", "needs a name"),
        ("Sample,Tissue\nA,marrow\n", "no column of methylation ratios"),
        ("Sample,CpG_1\n", "no rows"),
    ],
)
def test_bad_ratios_are_refused(text, cause):
    with pytest.raises(RefusedError, match=f"ratios.csv.*{cause}"):
        parse_massarray(text.encode(), "ratios.csv")


def test_real_epityper_files(shared_data):
    found = read_massarray(shared_data / "methylation/cross_platform/results_main_study_EpiTyper_3.txt")
    assert found.values.shape == (32, 48)
    assert found.of(["mandatory_1"])[[found.samples.index(name) for name in ("1T", "HCT15P")], 0].tolist() == [
        0.37,
        0.95,
    ]
    with pytest.raises(RefusedError, match="list of peaks"):
        read_massarray(shared_data / "methylation/instruments/massarray/EpiTYPER_peaks_Example.txt")


@pytest.mark.parametrize(
    "content",
    [
        COUNTS,
        gzip.compress(COUNTS.encode()),
        COUNTS.replace(",", ";").replace("\n", "\r\n").replace("100000", "1e+05") + ";;;;;\r\n",
        COUNTS.replace("chrom,start,end,A,B,C", "#'chr','start','end','A.bam','B.bam','C.bam'").replace(",", "\t"),
        "# featureCounts\nGeneid,Chr,Start,End,Length,in/A.sorted.bam,B.bam,C.counts\n"
        "x,1,1,500,500,5,0,2\ny,1,501,1000,500,0,9,0\nz,x,100001,100500,500,1,1,1\nw,X,1,500,500,0,0,0\n",
        COUNTS + "Total,,,6,10,3\n",
    ],
    ids=["plain", "gzip", "R", "deepTools", "featureCounts", "totals"],
)
def test_each_layout_of_counts_reads_alike(counts_of, content):
    found = counts_of(content)
    assert (found.samples, found.depths.tolist(), found.bins_read) == (["A", "B", "C"], [6, 10, 3], 4)
    assert [found.name(0), found.name(1)] == ["chr1:1-500", "chrX:100001-100500"]
    assert (found.counts.tolist(), found.other_columns) == ([[5, 0, 2], [1, 1, 1]], [])
    assert found.of_samples(np.array([True, True, False])).counts.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (COUNTS.replace(",9,", ",9.5,"), "bin 2, column 'B': 9.5 is not a whole number"),
        (COUNTS.replace(",9,", ",-9,"), "-9 is not a whole number"),
        (COUNTS.replace(",9,", ",,"), "an empty cell"),
        (COUNTS + "chr2,0,500,1,many,1\n", "many"),
        (COUNTS + "chr2,0,500,1", "empty cell|cut short"),
        (gzip.compress(COUNTS.encode())[:-12], "cut short"),
        (COUNTS + "chr1,0,500,1,1,1\n", "'chr1:1-500' has more than one row"),
        (COUNTS + ",100500,102000,6,10,3\n", "names no chromosome"),
        (COUNTS.replace("A,B,C", "A,B,a.bam"), "more than one column"),
        (COUNTS.replace("A,B,C", "D,E,F"), "none of its columns"),
        (COUNTS.replace("chrom", "place"), "no column 'chromosome'"),
    ],
    ids=range(11),
)
def test_bad_counts_are_refused(counts_of, content, cause):
    with pytest.raises(RefusedError, match=cause):
        counts_of(content)


def test_patients(saved):
    more = "c,EXP,CRi,70,Normal,NA,0\nd,EXP,,1,other,1,1\ne,,CR,1,other,1,1\n"
    columns = PatientColumns("response", (), ["cri"], "arm", "exp", ["age", "karyotype"], [("os", "dead")])
    found = read_patients(saved(TRIAL + more), columns)
    assert (found.samples, found.responded.tolist(), found.is_treated.tolist()) == (list("abc"), [1, 0, 0], [1, 0, 1])
    expected = {"Age": {"Age": [60, np.nan, 70]}, "Karyotype": {"Karyotype: Complex vs normal": [0, 1, 0]}}
    np.testing.assert_equal(found.covariates, expected)
    np.testing.assert_equal(found.survival["OS"], ([3, 4, np.nan], [1, 0, 0]))
    assert found.rows(["C", "d"]).tolist() == [2, -1]
    assert not found.is_simulated


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c,EXP,CRi,70,normal,1,0", "line 4.*'CRi'.*--responder"),
        ("c,EPX,CR,70,normal,1,0", "at most one other arm"),
        ("A,EXP,CR,70,normal,1,0", "is on line 2 too"),
        ("c,EXP,CR,70,normal,-1,0", "negative time"),
        ("c,EXP,CR,70,normal,1,2", "'2' must be 1, yes or dead"),
        ("c,EXP,CR,7o,normal,1,0", "'7o' is not a number"),
    ],
)
def test_bad_patients_are_refused(saved, row, cause):
    with pytest.raises(RefusedError, match=cause):
        read_patients(saved(TRIAL + row), PatientColumns("response", (), (), "arm", "EXP", ["age"], [("os", "dead")]))


def test_a_patient_with_a_second_sample_is_refused_since_it_could_validate_the_first(saved):
    with pytest.raises(RefusedError, match=r"line 3.*one sample for each patient"):
        read_patients(saved("sample,patient,response\nseq-1,P1,CR\nmass-1,p1,CR\n"), PatientColumns("response"))


def test_bands_of_numbers_are_categories(saved):
    table = saved("id,response,age\na,CR,<60\nb,RD,60-70\nc,CR,<60\n")
    assert list(read_patients(table, PatientColumns("response", covariates=["age"])).covariates["age"]) == [
        "age: 60-70 vs <60"
    ]


def test_positions_come_from_a_manifest_too_large_for_the_reader_of_tables(tmp_path, monkeypatch):
    rows = 'cg00000001_TC21,chrX,1e+05\ncg00000002,1,"16,080"\ncg00000003,0,n/a\nrs10000001\n' + "cg00000004,2,7\n" * 99
    contents = {
        "patients": "sample,response\nA,CR\nB,RD\n",
        "counts": COUNTS,
        "betas": "cpg,A\ncg00000001,25\ncg00000002,50\ncg00000003,75\n",
        "manifest": f"Illumina, Inc.\n[Assay]\nIlmnID,CHR,MAPINFO\n{rows}[Controls]\n21630339,STAINING,Red,DNP\n",
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    files = ResponseFiles(**{name: tmp_path / name for name in contents}, scale="percent")
    study = read_study(files, PatientColumns("response"))
    assert study.places == {"cg00000001": ("X", 100_000), "cg00000002": ("1", 16_080)}
    assert study.betas.values.tolist() == [[0.25, 0.5, 0.75]]
    files.manifest.write_text("IlmnID,CHR,MAPINFO\ncg00000001,1,1.23E+08\n")
    with pytest.raises(RefusedError, match="is not a position"):
        read_study(files, PatientColumns("response"))


def test_units(saved):
    assert read_units(saved("Unit,Probes\nu,cg01; cg02_BC11\nv,\n")) == [Unit("u", ["cg01", "cg02"]), Unit("v", [])]
    assert read_units(saved("unit,chr,start,end\nu,chrX,5,9\n")) == [Unit("u", span=("X", 5, 9))]
    with pytest.raises(RefusedError, match="'WNT10A' is not a list of probes"):
        read_units(saved("unit,probe\nu,WNT10A\n"))
    with pytest.raises(RefusedError, match="is not a position"):
        read_units(saved("unit;chr;start;end\nu;1;16.080;16.081\n"))
