"""Each step against an outside answer, and on cases whose truth is known."""

import csv
import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cytotriage.common.errors import RefusedError
from cytotriage.methylation.arrays.beta_tables.betas import read_betas
from cytotriage.methylation.arrays.bmiq import NoThreeStatesError, bmiq
from cytotriage.methylation.arrays.cell_types import Profiles, cell_fractions, immune_fraction
from cytotriage.methylation.arrays.components import principal_components
from cytotriage.methylation.arrays.idat import read_pair
from cytotriage.methylation.arrays.imputation import impute
from cytotriage.methylation.arrays.manifest import read_manifest
from cytotriage.methylation.arrays.references import read_profiles, read_reference
from cytotriage.methylation.arrays.signals import signals
from cytotriage.methylation.measurements import Measurements
from tests.methylation.simulated_arrays import Platform

PROFILES = np.random.default_rng(0).beta(0.5, 0.5, (60, 3))
CPGS = [f"cg{at}" for at in range(60)]
REFERENCE = Profiles(["Epi", "Fib", "IC"], ["IC"], dict(zip(CPGS, PROFILES.tolist(), strict=True)))


def case_of(shared_data, name):
    folder = shared_data / "r-answers" / name
    return folder / "input.csv", json.loads((folder / "expected.json").read_text())["expected"]


@pytest.mark.parametrize(
    ("case", "references"),
    [
        ("epidish_rpc/a", ["centEpiFibIC"]),
        ("epidish_rpc/b", ["centDHSbloodDMC"]),
        ("hepidish/a", ["centEpiFibIC", "centBloodSub"]),
        ("hepidish/b", ["centEpiFibIC", "centBloodSub"]),
    ],
)
def test_cell_fractions_agree_with_epidish(shared_data, case, references):
    table, expected = case_of(shared_data, case)
    profiles = [read_profiles(shared_data / f"methylation/epidish/{name}.m.csv") for name in references]
    found = cell_fractions(read_betas(table), *profiles)
    assert (found.samples, found.cell_types) == (expected["samples"], expected["cell_types"])
    np.testing.assert_allclose(found.fractions, expected["fractions"], rtol=0, atol=1e-6)


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=3))
def test_a_mixture_is_recovered_despite_gaps_outliers_and_its_batch(weights):
    truth = np.array(weights) / sum(weights)
    values = np.stack([PROFILES @ truth, np.full(60, np.nan), np.full(60, 0.5)])
    values[0, :10], values[0, 10:13], values[1, :29] = np.nan, 1, PROFILES[:29, 0]
    found = cell_fractions(Measurements(["mixed", "sparse", "flat"], CPGS, values, "beta"), REFERENCE)
    np.testing.assert_allclose(found.fractions[0], truth, atol=0.005)
    assert np.isnan(found.fractions[1:]).all()
    assert immune_fraction(Measurements(["alone"], CPGS, values[:1], "beta"), REFERENCE)[0] == found.immune[0]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("cpg,Epi,IC\ncg1,0.1,0.9\ncg2,0.8,\ncg3,0.3,0.1\n", "lacks a value for cg2"),
        ("cpg,Epi,IC\ncg1,0.1,0.1\ncg2,0.8,0.8\ncg3,0.3,0.3\n", "tell them all apart"),
        ("cpg,B,NK\ncg1,0.1,0.9\ncg2,0.8,0.7\ncg3,0.3,0.1\n", "must have immune cells"),
    ],
)
def test_an_unusable_reference_is_refused(tmp_path, rows, cause):
    (tmp_path / "reference.csv").write_text(rows)
    with pytest.raises(RefusedError, match=cause):
        read_reference(tmp_path / "reference.csv")


@pytest.mark.parametrize("case", "ab")
def test_bmiq_agrees_with_watermelon(shared_data, case):
    table, expected = case_of(shared_data, f"bmiq/{case}")
    design, betas = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)
    np.testing.assert_allclose(bmiq(betas, design == 2), expected["nbeta"], rtol=0, atol=1e-5)


@pytest.mark.slow
@given(st.integers(0, 1000))
def test_bmiq_keeps_order_gaps_and_type_i_and_undoes_type_iis_bias(seed):
    platform = Platform(1500, seed)
    truth, is_type_ii = platform.betas, ~platform.is_type_i
    biased = np.where(is_type_ii, 0.08 + 0.8 * truth, truth)
    biased[0] = np.nan
    found = bmiq(biased, is_type_ii)
    np.testing.assert_array_equal(found[~is_type_ii], biased[~is_type_ii])
    assert np.isnan(found[0])
    assert (np.diff(found[1:][is_type_ii[1:]][np.argsort(biased[1:][is_type_ii[1:]])]) >= 0).all()
    assert np.nanmean(abs(found - truth)) < np.nanmean(abs(biased - truth)) / 2


def test_bmiq_refuses_a_fully_methylated_control():
    with pytest.raises(NoThreeStatesError):
        bmiq(np.random.default_rng(0).beta(40, 2, 2000), np.arange(2000) > 500)


@pytest.mark.parametrize(("case", "unlike_r"), [("a", 0), ("b", 7)])
def test_imputation_agrees_with_impute_knn(shared_data, case, unlike_r):
    path, expected = case_of(shared_data, f"impute_knn/{case}")
    table = read_betas(path)
    rows = np.array([table.markers.index(cpg) for cpg in expected["cpg"]])
    columns = np.array([table.samples.index(sample) for sample in expected["sample"]])
    betas, answers = table.values.T, np.array(expected["value"])
    assert np.isnan(betas).sum() == len(answers)
    is_sparse = np.isnan(betas).mean(axis=1)[rows] > 0.5
    impute(betas)
    np.testing.assert_allclose(betas[rows, columns][~is_sparse], answers[~is_sparse], rtol=0, atol=1e-6)
    # R documents the sample's mean for a probe that lacks over half its values, but returned 0: unmethylated.
    assert answers[is_sparse].tolist() == [0] * unlike_r
    np.testing.assert_allclose(betas[rows, columns][is_sparse], betas.mean(axis=0)[columns[is_sparse]], atol=1e-5)


def test_imputation_in_groups_recovers_hidden_values():
    random = np.random.default_rng(0)
    truth = random.beta(0.5, 0.5, (8000, 3)) @ random.dirichlet([1, 1, 1], 20).T
    is_hidden = random.random(truth.shape) < 0.02
    betas = np.where(is_hidden, np.nan, truth).astype(np.float32)
    by_probe_means = abs(np.nanmean(betas, axis=1, keepdims=True) - truth)[is_hidden].mean()
    impute(betas)
    np.testing.assert_array_equal(betas[~is_hidden], truth[~is_hidden].astype(np.float32))
    assert abs(betas - truth)[is_hidden].mean() < by_probe_means / 8


@pytest.fixture(scope="module")
def real_array(shared_data):
    folder = shared_data / "methylation/arrays"
    pair = read_pair(folder / "4207113116_A_Grn.idat", folder / "4207113116_A_Red.idat")
    manifest = read_manifest(folder / "hm27_manifest.csv.gz", folder / "hm27_controls.csv")
    return folder, pair, manifest, signals(*pair, manifest, "the pair")


def test_the_real_idat_pair_agrees_with_illuminaio(real_array):
    folder, pair, manifest, found = real_array
    answers = json.loads((folder / "4207113116_A_expected.json").read_text())
    for idat, expected in zip(pair, (answers["Grn"], answers["Red"]), strict=True):
        assert (idat.barcode, idat.chip, len(idat.means)) == (expected["barcode"], expected["chip"], expected["n"])
        assert (idat.means.sum(), idat.beads.sum()) == (expected["colsums"]["Mean"], expected["colsums"]["NBeads"])
        assert list(map(str, idat.addresses[:5])) == expected["first_ids"]
    with gzip.open(folder / "4207113116_A_raw_beta.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    assert manifest.probes == [row["cpg"] for row in rows]
    expected = np.array([[float(row[allele]) for row in rows] for allele in "MU"])
    np.testing.assert_array_equal(np.nan_to_num(found.intensities), expected)


# The answers below are those of mepylome 0.10.1, MethylData(prep="noob"), on the same beads.
def test_noob_agrees_with_mepylome_on_the_real_pair(real_array):
    found = real_array[-1].noob()
    first = [[4199.782, 237.577, 179.164, 1816.897], [628.732, 5971.221, 3513.285, 2254.897]]
    np.testing.assert_allclose(found[:, :4], first, atol=2e-3)
    np.testing.assert_allclose(np.log(found).mean(axis=1), [6.416012, 8.122833], atol=2e-6, rtol=0)


@pytest.fixture(scope="module")
def simulated_array(tmp_path_factory):
    folder, platform = tmp_path_factory.mktemp("array"), Platform()
    platform.write_manifest(folder / "manifest.csv")
    platform.write_pair(folder, "1_A", platform.betas, seed=0)
    pair = read_pair(folder / "1_A_Grn.idat", folder / "1_A_Red.idat")
    return signals(*pair, read_manifest(folder / "manifest.csv"), "the pair")


def test_noob_agrees_with_mepylome_on_both_designs(simulated_array):
    found = simulated_array.noob()
    first = [[825.824, 4609.824, 6669.707, 3660.311], [5445.806, 1225.848, 364.782, 2597.818]]
    np.testing.assert_allclose(found[:, :4], first, atol=2e-3)
    np.testing.assert_allclose(np.log(found).mean(axis=1), [7.516903, 7.754626], atol=2e-6, rtol=0)


def test_detection_p_is_the_normal_tail_of_both_signals_backgrounds(simulated_array):
    dim = replace(simulated_array, intensities=simulated_array.intensities / 10)
    centres = np.array([np.median(each) for each in dim.negatives])[dim.is_red.astype(int)].sum(axis=0)
    spreads = np.array([stats.median_abs_deviation(each, scale="normal") for each in dim.negatives])
    expected = stats.norm.sf(dim.intensities.sum(axis=0), centres, spreads[dim.is_red.astype(int)].sum(axis=0))
    assert 0.1 < (expected > 0.01).mean() < 0.9
    np.testing.assert_allclose(dim.detection_p(), expected, atol=1e-5)


def test_components_find_a_planted_batch_and_nothing_in_noise():
    random = np.random.default_rng(0)
    betas, plates = random.normal(0.5, 0.05, (1500, 40)).astype(np.float32), ["a", "b"] * 20
    variables = {"plate": plates, "age": random.normal(size=40), "id": list(map(str, range(40))), "sex": ["F"] * 40}
    noise = principal_components(betas, variables)
    assert [each.variable for each in noise.associations] == ["plate", "age"]
    assert min(each.p_values.min() for each in noise.associations) > noise.threshold
    betas[:200, ::2] += 0.1
    plate, age = principal_components(betas, variables).associations
    assert plate.p_values[0] < 1e-6 < noise.threshold < age.p_values.min()
