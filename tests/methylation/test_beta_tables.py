import csv
import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cytotriage.common.errors import RefusedError
from cytotriage.methylation.arrays.beta_tables import blocks, text_tables
from cytotriage.methylation.arrays.beta_tables.betas import read_betas, write_betas
from cytotriage.methylation.arrays.preprocessing import read_probe_list
from cytotriage.methylation.measurements import Measurements
from cytotriage.tables import limits

R_FILES = Path(__file__).parent / "r_files"  # written by R 4.2's save() and saveRDS()
CLEAN = "cpg,A,Bé\ncg00000001,0.25,0.5\ncg00000002,NA,0.75\nch.X.123F,1,0\n"
PROBES = ["cg00000001", "cg00000002", "ch.X.123F"]
VALUES = [[0.25, np.nan, 1], [0.5, 0.75, 0]]
WIDE = "age,sample,cg00000001,cg00000002,ch.X.123F\n31,A,0.25,,1\n40,Bé,0.5,0.75,0\n"


def parquet(columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in ["cpg", "A", "Bé"], *zip(PROBES, [0.25, None, 1], VALUES[1], strict=True):
        sheet.append(row)
    book.save(file)
    return file.getvalue()


def long_table(values):
    return ("cpg,A\n" + "".join(f"cg{at:08},{value}\n" for at, value in enumerate(values))).encode()


FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace("0.", "0,"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "title, empty rows and total": f"Betas of cg00000001 and more\n\n{CLEAN},,\nTotal,1.25,1.25\n# the end\n",
    "capitals and padding": CLEAN.replace("cg0", " CG0").replace("ch.X", "CH.x").replace("NA", " n/a "),
    "write.table": '"A","Bé"\n"cg00000001",0.25,0.5\n"cg00000002",NA,0.75\n"ch.X.123F",1,0\n',
    "separator after each row": "cpg,A,Bé\ncg00000001,0.25,0.5,\ncg00000002,,0.75,\nch.X.123F,1,0,\n",
    "control first": CLEAN.replace("Bé\n", "Bé\nctl_negative,0.1,0.2\n"),
    "ids last": "A,Bé,cpg\n0.25,0.5,cg00000001\nNA,0.75,cg00000002\n1,0,ch.X.123F\n",
    "annotation": ",id,CHR,A,Bé,note\n1,cg00000001,1,0.25,0.5,ok\n2,cg00000002,1,,0.75,\n3,ch.X.123F,1,1,0,ok\n",
    "epic v2": "id,A,Bé\ncg00000001_TC21,0.125,0.5\n"
    "cg00000002_BC11,,0.75\nch.X.123F_BO21,1,0\ncg00000001_TC110,0.375,\n",
    "detection p": "ID_REF,A,Detection Pval,Bé,Detection Pval\n"
    "cg00000001,0.25,0,0.5,0.01\ncg00000002,0.9,0.011,0.75,0\nch.X.123F,1,0,0,0\n",
    "genomestudio": "[Header]\nGSGX Version\t1.9\n[Sample Methylation Profile]\n"
    "TargetID\tA.AVG_Beta\tA.Signal_A\tA.Signal_B\tBé.AVG_Beta\tBé.Intensity\n"
    "cg00000001\t0.25\t900\t300\t0.5\t5\ncg00000002\t\t9\t3\t0.75\t5\nch.X.123F\t1\t9\t3\t0\t5\n",
    "samples in rows": WIDE,
    "samples in rows, quoted commas": WIDE.replace("0.25", '"0,25"').replace("31", '"3,1"'),
    "samples in rows, write.table": "cg00000001\tcg00000002\tch.X.123F\nA\t0.25\tNA\t1\nBé\t0.5\t0.75\t0\n",
    "parquet": parquet({"A": [0.25, None, 1], "Bé": VALUES[1], "__index_level_0__": PROBES}),
    "parquet, samples in rows": parquet({"id": ["A", "Bé"], **dict(zip(PROBES, np.transpose(VALUES), strict=True))}),
    "xlsx": workbook(),
}


def read(content, **options):
    return read_betas(content.encode() if isinstance(content, str) else content, "betas.csv", **options)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_betas(form):
    table = read(FORMS[form])
    assert (table.samples, table.markers, table.values.dtype) == (["A", "Bé"], PROBES, np.float32)
    np.testing.assert_array_equal(table.values, VALUES)
    some = read(FORMS[form], cpgs=["CG00000001", "cg99999999"])
    assert (some.markers, some.values.tolist()) == (PROBES[:1], [[0.25], [0.5]])


def test_a_probe_without_any_signal_is_missing_and_not_unmethylated():
    table = read("id,A.Signal_A,A.Signal_B\ncg00000001,0,0\ncg00000002,900,0\ncg00000003,0,900\n")
    np.testing.assert_allclose(table.values, [[np.nan, 0, 0.9]])


def test_samples_named_like_probes_or_coordinates_are_samples():
    assert read("cpg,CG01,RS2,Pos\ncg00000001,0.5,1,0\n").samples == ["CG01", "RS2", "Pos"]
    assert read("cpg,chr,pos,A\ncg00000001,1,1234,0\n").samples == ["A"]


def test_controls_named_methylated_and_unmethylated_are_samples():
    assert read("cpg,A,DNA_Methylated,DNA_Unmethylated\ncg1,0.5,1,0\n").samples == [
        "A",
        "DNA_Methylated",
        "DNA_Unmethylated",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        ("gene,A\nTP53,0.5\n", "not a beta table"),
        ("cg1,0.5,0.6\ncg2,0.5,0.6\n", "no header"),
        ("odd,0.5,0.6\ncg2,0.5,0.6\n", "no header"),
        ("cpg,A\ncg1,0,5\n", "first row has 3 cells"),
        ("cpg,A,A\ncg1,0.5,0.6\n", "more than one sample is named 'A'"),
        (CLEAN[:-3], "ch.X.123F does not have 3 cells"),
        (WIDE[:-3], "row of 'Bé' has 4 cells"),
        (CLEAN.replace("0.75", "high"), "row cg00000002, column 'Bé': 'high' is not a number"),
        (CLEAN.replace("0.75", "75%"), "is a percentage"),
        (CLEAN.replace("0.75", "75"), "--scale percent"),
        (CLEAN.replace("0.75", "-2.5"), "--scale m"),
        (CLEAN.replace("0.75", "7500"), "intensities"),
        (long_table([0] * 300), "detection p-values"),
        ("id,A Methylated,A Unmethylated\n" + "cg1,12,9\n" * 60, "too small to be intensities"),
        ("id,A Methylated,B Unmethylated\ncg1,1200,900\n", "lacks its methylated"),
        ("!series_matrix_table_begin\nID_REF\tA\ncg1\t0.5\n", "cut short"),
        ("!series_matrix_table_begin\nID_REF\tA\n!series_matrix_table_end\n", "holds no betas"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (FORMS["parquet"][:-9], "damaged or cut short"),
        (b"IDAT\3\0\0\0", "methylation preprocess"),
        ((R_FILES / "frame.rda").read_bytes(), "write.csv"),
    ],
    ids=lambda each: each[:24] if isinstance(each, str) else "bytes",
)
def test_a_bad_table_is_refused_with_its_name_and_cause(content, cause):
    with pytest.raises(RefusedError, match=r"^betas\.csv") as refused:
        read(content)
    assert cause in refused.value.message


def test_percentages_and_m_values_are_converted_only_when_declared():
    betas = np.linspace(0.005, 0.995, 100)
    scales = {"beta": betas, "percent": 100 * betas, "m": np.log2(betas / (1 - betas))}
    for actual, values in scales.items():
        for declared in scales:
            if declared == actual:
                np.testing.assert_allclose(read(long_table(values), scale=declared).values[0], betas, atol=1e-6)
            else:
                with pytest.raises(RefusedError):
                    read(long_table(values), scale=declared)


def test_a_few_low_percentages_are_not_taken_for_betas():
    with pytest.raises(RefusedError, match="percent"):
        read(long_table([0.5, 80, 40]), cpgs=["cg00000000"])


def test_wanted_cpgs_and_replicates_are_found_in_every_block(monkeypatch):
    monkeypatch.setattr(text_tables, "_FIRST_BLOCK_BYTES", 50)
    monkeypatch.setattr(text_tables, "BLOCK_BYTES", 300)
    table = long_table(np.arange(200) / 256) + b'"CG00000002_TC22",0\n'
    found = read(table, cpgs=["cg00000150", "cg00000002"])
    assert (found.markers, found.values.tolist()) == (["cg00000002", "cg00000150"], [[1 / 256, 150 / 256]])


def test_a_table_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 5000)
    assert len(read(gzip.compress(long_table([0.5] * 1000))).markers) == 1000
    with pytest.raises(RefusedError, match="bytes when unpacked"):
        read(gzip.compress(b"cpg,A\n" + b"cg1,0.5\n" * 10_000))
    monkeypatch.setattr(blocks, "MAX_CELLS", 5)
    for form in "clean", "samples in rows", "parquet":
        with pytest.raises(RefusedError, match="more than 5 values"):
            read(FORMS[form])


@given(
    arrays(np.float32, (3, 4), elements=st.floats(0, 1, width=32) | st.just(np.nan)),
    st.sampled_from(["csv", "tsv", "csv.gz", "parquet"]),
)
def test_what_is_written_is_read_back_exactly(tmp_path_factory, values, suffix):
    path = tmp_path_factory.getbasetemp() / f"betas.{suffix}"
    written = Measurements(["=1+1", 'Å, "b"', "12"], [*PROBES, "rs1"], values, "beta")
    write_betas(written, path)
    found = read_betas(path)
    assert (found.samples, found.markers) == (written.samples, written.markers)
    np.testing.assert_array_equal(found.values, values)
    assert suffix != "csv" or path.read_text().startswith("cpg,'=1+1,")


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 200), st.binary(max_size=3))
def test_damage_gives_betas_or_a_refusal(form, at, noise):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    try:
        values = read(content[:at] + noise + content[at + 2 :]).values
    except RefusedError:
        return
    assert not ((values < 0) | (values > 1)).any()


def test_r_files_are_read():
    first, second = (read_betas(R_FILES / f"reference-{name}.rda") for name in ("xz", "v2-bzip2"))
    assert first.samples == second.samples == ["Epi", "Fib", "IC"]
    np.testing.assert_allclose([first.values[2], second.values[2]], [[0.2, 0.1, 0.95, 0.05, 0.6]] * 2)
    np.testing.assert_allclose(read_betas(R_FILES / "transposed-with-na.rds").values[:, 0], [np.nan, 0.1, 0.2])
    assert read_probe_list(R_FILES / "probes.rda") == {"cg00000001", "ch.1.1234R"}


def beta_of_signals(row, sample):
    methylated, unmethylated = (float(row[f"{sample} {each} signal"]) for each in ("Methylated", "Unmethylated"))
    return methylated / (methylated + unmethylated + 100), row[f"{sample} Detection Pval"]


GEO = {
    "GSE111165_test.csv": ((101, 200), lambda row, sample: (row[sample], row[f"{sample}_Detection_P_value"])),
    "GSE72120_test.txt": ((72, 200), beta_of_signals),
    "GSE158089_series_matrix.txt": ((14, 6), lambda row, sample: (row[sample], 0)),
    "biolearn_series_matrix.txt": ((5, 37), lambda row, sample: (row[sample], 0)),
}


def test_every_value_of_every_geo_file_is_read(shared_data):
    for path in (shared_data / "methylation/instruments/geo").iterdir():
        shape, value_and_p = GEO[path.name]
        lines = [line for line in path.read_text().splitlines() if line and not line.startswith("!")]
        rows = list(csv.DictReader(lines, delimiter="," if path.suffix == ".csv" else "\t"))
        table = read_betas(path)
        assert (table.values.shape, table.markers) == (shape, [row["ID_REF"] for row in rows])
        cells = np.array([[value_and_p(row, sample) for row in rows] for sample in table.samples], float)
        np.testing.assert_allclose(table.values, np.where(cells[..., 1] > 0.01, np.nan, cells[..., 0]), atol=1e-7)


def test_real_signals_give_genomestudios_betas(shared_data):
    def rows(name):
        return gzip.decompress((shared_data / f"methylation/arrays/melon_450k_{name}.csv.gz").read_bytes()).decode()

    (header, *methylated), (_, *unmethylated) = rows("methylated").splitlines(), rows("unmethylated").splitlines()
    names = [f"{sample}.Signal_{allele}" for allele in "BA" for sample in header.split(",")[1:]]
    lines = [f"{m},{u.partition(',')[2]}" for m, u in zip(methylated, unmethylated, strict=True)]
    found, expected = read("\n".join([",".join(["id", *names]), *lines])), read(rows("betas"))
    assert found.samples == expected.samples
    is_given = np.isfinite(expected.values)
    assert (~is_given).sum() == 74
    np.testing.assert_allclose(found.values[is_given], expected.values[is_given], atol=1e-5)


def test_the_papers_probe_lists_have_its_counts(shared_data):
    counts = {"non_CpG_names": 2932, "zhou_list": 82108, "snp_names": 6102, "chrY_names": 537}
    folder = shared_data / "methylation/probe_filters"
    assert {name: len(read_probe_list(folder / f"{name}.csv.gz")) for name in counts} == counts


@pytest.mark.parametrize(
    "form",
    [
        *("{sample}{kind}", "{sample}_{kind}_Signal", "{sample} {kind}-Intensity", "{sample} {kind} Intensity"),
        *("{sample} ({kind})", "{sample}/{kind} signal", "{kind} signal {sample}", "{kind}_{sample}", "{kind}{sample}"),
        "{kind} [{sample}]",
    ],
)
def test_a_heading_may_join_the_sample_and_its_signal_in_any_way(form):
    kinds = "Unmethylated", "Methylated", "Detection Pval"
    header = ",".join(form.format(sample=sample, kind=kind) for sample in ("S1", "S2") for kind in kinds)
    betas = read_betas(f"ID_REF,{header}\ncg00000001,300,600,0,50,50,0.5\n".encode())
    assert betas.samples == ["S1", "S2"]
    np.testing.assert_allclose(betas.values, [[0.6], [np.nan]])


@pytest.mark.parametrize(("separator", "mark"), [(",", ","), ("\t", ","), (";", ","), (";", ".")])
def test_a_signal_is_not_read_a_thousand_times_too_small(separator, mark):
    def table(unmethylated):
        rows = ["ID_REF", "S Methylated", "S Unmethylated"], ["cg00000001", f'"600{mark}000"', f'"{unmethylated}"']
        return "".join(f"{separator.join(row)}\n" for row in rows).encode()

    with pytest.raises(RefusedError, match=r"column 'S Methylated'.*thousands separator"):
        read_betas(table("300"))
    np.testing.assert_allclose(read_betas(table(f"300{mark}0")).values, [[0.6]])


def test_detection_p_values_that_fit_no_sample_are_refused():
    with pytest.raises(RefusedError, match="'1 Detection Pval' names no sample"):
        read_betas(b"cpg,S1,1 Detection Pval\ncg00000001,0.5,0.9\n")


def test_a_sample_whose_name_holds_meth_keeps_its_betas():
    names = ["A", "Dexamethasone", "Methylated control", "Unmethylated control"]
    assert read_betas(f"cpg,{','.join(names)}\ncg00000001,0.5,0.4,1,0\n".encode()).samples == names


def test_numeric_annotation_is_no_sample():
    text = (
        "TargetID,SNP,Distance,MinorAlleleFrequency,Offsets,A\ncg00000001,rs1,16,0.05,,0.25\ncg00000002,,,,1;38,0.5\n"
    )
    betas = read_betas(text.encode())
    assert (betas.samples, betas.values.tolist()) == (["A"], [[0.25, 0.5]])
