import numpy as np
import pytest

from cytotriage.common.errors import RefusedError
from cytotriage.methylation.index.abundances import read_abundances
from cytotriage.methylation.index.annotation import read_annotation, read_loci
from cytotriage.methylation.index.plan import IndexPlan
from cytotriage.methylation.index.published import read_cpg_list, read_weights
from cytotriage.methylation.index.samples import read_samples
from tests.methylation.plates import run


@pytest.fixture
def written(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n")
        return tmp_path / name

    return write


def plan_for(samples, **changes):
    return IndexPlan(samples, samples, **{"outcome": "type", "reference": samples} | changes)


def types_in(path):
    return read_abundances(path, ["A", "B", "C"], ["age"], None).is_o_type(["A", "B", "C"])


@pytest.mark.parametrize(
    "text",
    [
        "sample,Lactobacillus iners,L. crispatus,Lactobacillus vaginalis / a,250,250,500 / b,200,299,501 / c,0,0,0",
        "Sample ID;age;L_iners;Other;Total / A;44;0,5;0,5;1 / B;51;0,49;0,51;1",
        "sample,Lactobacillus gasseri / A,50 / B,49.5",
        "sample,L. iners,Other,Remarks / A,100,0,checked / B,10,90, / C,NA,40,",
        ",L. jensenii,Prevotella / A,700,300 / B,,900",
        "# Constructed from biom file / #OTU ID\tA\tB\ttaxonomy / 1\t600\t100\tg__Lactobacillus; s__iners / "
        "2\t400\t900\tg__Aerococcus; s__iners",
        "Genus,Species,A,B / Lactobacillus,iners,600,100 / Gardnerella,vaginalis,400,900 / Total,,1000,1000",
        "clade,A,B / k__B,100,100 / k__B|g__Lactobacillus,60,90 / k__B|g__Lactobacillus|s__Lactobacillus_iners,60,10 / "
        "k__B|g__Lactobacillus|s__Lactobacillus_casei,0,80 / k__B|g__Prevotella,40,10",
        "sample,species,reads / A,L. iners,300 / A,L. iners,300 / A,Other,400 / B,L. iners,1 / B,Other,400",
    ],
)
def test_community_types_from_every_layout(written, text):
    np.testing.assert_array_equal(types_in(written(text)), [0, 1, np.nan])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sample,Lactobacillus,Gardnerella / A,500,400", "The types need species"),
        ("sample,L. iners,L. gasseri / A,500,400", "counts only the four"),
        ("sample,L. iners,Other / A,-1.2,0.4", "not logs"),
        ("sample,L. iners,Firmicutes,Other / A,60.5,70,39.5", "add up to 170"),
        ("sample,L. iners,Other / X,1,2", "none of the samples"),
        ("sample,L. iners,Other / A,1,2 / a,2,1", "on line 2 too"),
        ("x,y / 1,2", "no header names the samples"),
    ],
)
def test_abundances_that_cannot_tell_the_type_are_refused(written, text, cause):
    with pytest.raises(RefusedError, match=cause):
        types_in(written(text))


def test_a_sample_table_as_people_type_it(written):
    text = (
        "Cohort 2 /  / Sample_ID;Type;Age;BMI;HRT;Site;Set / a;L-type;30,5;22,1;Yes;X;Train / b;o;61;;no;Y;validation"
    )
    path = written(f"{text} / c;NA;;30;-;x;")
    samples = read_samples(plan_for(path, covariates=["bmi", "hrt", "site"], split="set"))
    assert (samples.keys, samples.labels, samples.is_simulated) == (["A", "B", "C"], ("L-type", "O-type"), False)
    np.testing.assert_equal([samples.outcomes, samples.is_validation], [[0, 1, np.nan]] * 2)
    np.testing.assert_equal(samples.ages, [30.5, 61, np.nan])
    np.testing.assert_equal(
        samples.covariates, {"BMI": [22.1, np.nan, 30], "HRT": [1, 0, np.nan], "Site: Y": [0, 1, 0]}
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sample,type,age / a,L,30 / b,0,40", "line 3.*neither L nor O"),
        ("sample,type,age / a,IV,30", "not L or O"),
        ("sample,type,age / a,L,1975", "not an age"),
        ("sample,type,age / a,L,30 / A,O,40", "on line 2 too"),
        ("sample,patient,type,age / a,p,L,30 / b,p,L,30", "one sample for each patient"),
        ("sample,type / a,L", "no column 'age'"),
    ],
)
def test_a_doubtful_sample_table_is_refused(written, text, cause):
    with pytest.raises(RefusedError, match=cause):
        read_samples(plan_for(written(text)))


@pytest.mark.parametrize(
    "text",
    [
        "cg00000001 / CG00000002_TC21 / cg00000001",
        "cg00000001, cg00000002",
        "Table S7 / CpG,weight / (Intercept),1 / cg00000001,2 / cg00000002,3",
    ],
)
def test_a_published_list(written, text):
    assert read_cpg_list(written(text)) == ["cg00000001", "cg00000002"]


def test_published_weights_as_r_writes_them(written):
    leaf = read_weights(
        written('"","s1" / "(Intercept)",-2 / "cg00000001",1.5 / "cg00000002",0 / "cg00000003:IC",-1e-2'), None
    ).leaf
    assert (leaf.intercept, leaf.coefficients, leaf.immune_interactions) == (
        -2,
        {"cg00000001": 1.5},
        {"cg00000003": -0.01},
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cpg,weight / cg00000001,1 / cg00000001_BC11,2", "earlier line"),
        ("cpg,weight / cg00000001,1 / cg00000002,", "has no weight"),
        ("cpg,weight / cg00000001,1 / age,2", "neither a CpG"),
        ("cpg,weight / cg00000001,0", "other than 0"),
        ("gene,weight / LHX8,1", "no column holds CpGs"),
    ],
)
def test_weights_that_would_be_misread_are_refused(written, text, cause):
    with pytest.raises(RefusedError, match=cause):
        read_weights(written(text), None)


def test_sets_from_gmt_and_from_a_table(written):
    gmt, table = (
        written("gut\tabout\tcg00000001\tcg00000002\t", "sets.gmt"),
        written("Set;CpG / blood;CG00000003 / Blood;cg00000004"),
    )
    assert read_annotation(plan_for(gmt, sets=[gmt, table])).cpg_sets == {
        "gut": ["cg00000001", "cg00000002"],
        "blood": ["cg00000003", "cg00000004"],
    }
    for text, cause in ("a\t\tTP53", "--manifest"), ("a\t\tTP53\tcg00000001", "mixes"), ("a,b,TP53", "tabs between"):
        with pytest.raises(RefusedError, match=cause):
            read_annotation(plan_for(gmt, sets=[written(text, "sets.gmt")]))


def test_a_manifests_annotation_in_each_arrays_spelling(written):
    header = "Illumina, Inc. / [Assay] / IlmnID,Name,UCSC_RefGene_Name,UCSC_RefGene_Group,Relation_to_UCSC_CpG_Island"
    body = (
        "cg00000001_BC11,cg00000001,Lhx8;TP53,exon_1;5UTR,N_Shore / "
        "cg00000002,cg00000002,TP53,exon_12,Island / cg00000003,cg00000003 / [Controls] / 12,X"
    )
    loci, cpgs = read_loci(written(f"{header} / {body}")), ["cg00000001", "cg00000002", "cg00000003"]
    assert loci.labels("gene", cpgs) == [["LHX8", "TP53"], ["TP53"], []]
    assert loci.labels("gene_region", cpgs) == [["First exon", "5'UTR"], ["Body"], ["No gene"]]
    assert loci.labels("island", cpgs) == [["Shore"], ["Island"], ["Open sea"]]
    with pytest.raises(RefusedError, match="no header with IlmnID"):
        read_loci(written("IlmnID,CHR / cg00000001,1"))


def test_regions_of_a_real_450k_manifest(shared_data):
    path, notes = shared_data / "methylation" / "arrays" / "melon_450k_manifest.csv.gz", []
    annotation = read_annotation(plan_for(path, manifest=path))
    found = annotation.enrichments(
        [*annotation.loci.row_of, "cg99999999"], {"Index": ["cg00000029", "cg99999999"]}, notes
    )
    assert {each.group: each.observed for each in found} == {"Island": 0, "Shore": 1, "Shelf": 0, "Open sea": 0}
    assert sum(each.size for each in found) == len(annotation.loci.row_of) > 3000 and "lacks 1 of" in notes[0]


@pytest.mark.parametrize(
    "text",
    [
        '"","x" / "(Intercept)",2 / "cg00000029",-0.5',
        '"","lambda.min" / "(Intercept)",2 / "cg00000108",0 / "cg00000029",-5e-01',
        "Title,, / ,x,Remarks / (Intercept),2,checked / cg00000029,-0.5,checked",
        '"","mine" / "(Intercept)",2 / "cg00000029",-0.5',
        '"";"V1" / "X.Intercept.";2 / "cg00000029";-0,5',
        '"","V1","V2" / "1","(Intercept)","2" / "2","cg00000029","-0.5"',
        '"","site","weight" / "1","(Intercept)",2 / "2","cg00000029",-0.5',
    ],
)
def test_weights_as_write_csv_saves_them(written, text):
    leaf = read_weights(written(text), None).leaf
    assert (leaf.intercept, leaf.coefficients) == (2, {"cg00000029": -0.5})


def test_two_unnamed_columns_of_weights_are_not_guessed_between(written):
    with pytest.raises(RefusedError, match="no column 'weight'"):
        read_weights(written('"","V1","V2" / "cg00000029",1,2'), None)


@pytest.mark.slow
def test_an_index_that_runs_backwards_gives_no_model_until_its_sign_is_given(written, tmp_path):
    names = [f"S{number}" for number in range(12)]
    betas = written(
        f"cpg,{','.join(names)} / cg00000029,{','.join(f'{0.1 + 0.05 * n:.2f}' for n in range(12))}", "b.csv"
    )
    rows = " / ".join(f"{name},{30 + n % 5},{int(n > 5)},0.{n % 4 + 1}" for n, name in enumerate(names))
    files = betas, written(f"sample,age,y,ic / {rows}"), "--weights", written("cpg,weight / cg00000029,-2", "w.csv")
    command = "discover", "index", *files, "--outcome=y", "--immune=ic", "--out", tmp_path
    model = tmp_path / "index-model.json"
    found = run(*command, "--index-sign=-1", "--index-offset=-0.6", "--index-scale=4", "--json")
    assert (found["runs_backwards"], found["model"]["validated_on"][-9:]) == (False, "AUC 1.00.")
    first, *_ = run("score", betas, "--model", model, "--json")["results"]
    assert first["score"] == pytest.approx(-(-2 * 0.1 + 0.6) / 4)
    assert "runs backwards" in run(*command)
    assert not model.exists()
