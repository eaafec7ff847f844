"""Data frames in place of files."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cytotriage.common.errors import RefusedError
from cytotriage.methylation.arrays.beta_tables.betas import read_betas
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.qmsp.plate import ReadOptions
from cytotriage.tables import read_table
from tests.methylation.plates import codes
from tests.methylation.test_models import ONE_MARKER

COLUMNS = {
    "id": [7, None, 12],
    "site": ["Zürich", 'a "b",\nc', None],
    "score": [0.1 + 0.2, math.nan, 1234.0],
    "hpv": [True, False, None],
}
each_library = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"site": "category"}),
        pd.DataFrame(COLUMNS, index=[5, 3, 9]),
        pd.DataFrame(COLUMNS).set_index("id"),
        pd.DataFrame(COLUMNS).set_index("id", drop=False),
        pd.DataFrame(COLUMNS).set_index(["id", "site"]),
        pl.DataFrame(COLUMNS),
    ],
)
def test_a_frame_gives_its_values_exactly(frame):
    table = read_table(frame, ["id"])
    assert (table.header, list(table.lines)) == (list(COLUMNS), [2, 3, 4])
    assert table.column("id").identifiers() == ["7", "", "12"]
    assert table.column("site").cells == ["Zürich", 'a "b", c', ""]
    assert table.column("hpv").cells == ["True", "False", ""]
    np.testing.assert_array_equal(table.column("score").numbers(), COLUMNS["score"])


def test_single_precision_keeps_a_value_on_its_cut_off():
    frame = pd.DataFrame({"x": [0.7, None], "id": [1, 2]})
    for each in frame.astype("float32"), frame.astype("Float32"), pl.from_pandas(frame).cast(pl.Float32):
        assert read_table(each, ["x"]).column("x").cells == ["0.7", ""]


def test_the_header_is_found_below_a_title_that_pandas_took_for_it():
    frame = pd.DataFrame([[None, None], ["id", "age"], ["A1", 40]], columns=["Biopsies", "Unnamed: 1"])
    assert read_table(frame, ["id"]).column("age").numbers() == [40]


@each_library
def test_a_refusal_names_the_frame_and_the_cell(library):
    with pytest.raises(RefusedError, match=r"^the data frame, line 3, column 'age': 'old' is not a number"):
        read_table(library.DataFrame({"age": ["40", "old"]}), ["age"]).column("age").numbers()


@pytest.mark.parametrize("other", [pl.LazyFrame(COLUMNS), pd.Series([1]), COLUMNS], ids=["lazy", "series", "dict"])
def test_anything_else_is_refused(other):
    with pytest.raises(RefusedError, match="a pandas or Polars DataFrame"):
        read_table(other, ["id"])


@each_library
def test_a_null_ct_is_no_negative_unless_the_caller_says_so(library):
    plate = library.DataFrame(
        {
            "well": ["A1", "A1", "A2", "A2", "A3", "A3"],
            "sample": ["S", "S", "SssI", "SssI", "NTC", "NTC"],
            "marker": ["ACTB", "A"] * 3,
            "ct": [25, None, 25, 26, None, None],
        }
    )
    (unsure,) = score_file(ONE_MARKER, plate).samples
    (sure,) = score_file(ONE_MARKER, plate, options=ReadOptions(not_amplified=[""])).samples
    assert (unsure.call, codes(unsure.reasons), sure.call) == (None, ["missing_marker"], "negative")


def test_betas_come_from_a_frame_either_way_round():
    values = {"S": [0.25, None], "T": [0.5, 0.75]}
    cpgs = ["cg00000001", "cg00000002"]
    by_cpg = pd.DataFrame(values, index=cpgs)
    polars = pl.DataFrame({"cpg": cpgs} | values)
    for frame in by_cpg, by_cpg.T, polars, polars.cast({"cpg": pl.Categorical}):
        betas = read_betas(frame)
        assert (list(betas.samples), betas.markers) == (["S", "T"], cpgs)
        np.testing.assert_array_equal(betas.values, [[0.25, np.nan], [0.5, 0.75]])
    with pytest.raises(RefusedError, match="mixes numbers and text"):
        read_betas(pd.DataFrame({"S": [0.25, "high"]}, index=cpgs))
