"""Tables of readings on glass."""

import pytest

from cytotriage.cases.reading_sets.slide_lists import read_slide_table
from cytotriage.common.errors import RefusedError
from tests.manual.pages import block
from tests.tables.workbooks import xlsx

EXPECTED = [("C27-0001", "positive"), ("C27-0002", "negative"), ("C27-0003", "unsatisfactory")]


@pytest.mark.parametrize(
    "content",
    [
        b"Title\r\n\r\nCase No.;Glass result;Call\r\nc27-0001;POS;no\r\nC27-0002;neg.;no\r\nC27-0003;Unsat;no",
        "Slide\tKey\nC27\u20130001\tP\nC27-0002\tN\nC27-0003\tU".encode("utf-16"),
        xlsx(
            hidden_rows=(),
            glass=[["Accession", "Reading"], ["C27-0001", 1], ["C27-0002", 0], ["C27-0003", "Inadequate"]],
        ),
    ],
    ids=["semicolons", "letters", "workbook"],
)
def test_a_table_is_read_as_people_write_it(content):
    assert read_slide_table(content, "glass", with_glass=True)[0] == EXPECTED


def test_the_manuals_table():
    assert (
        read_slide_table(block("reading-sets.md", "accession,glass").text.encode(), "", with_glass=True)[0] == EXPECTED
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("accession,glass\nC1,", "line 2, column 'glass': '' is not a call"),
        ("accession,glass\nC1,-", "'-' is not a call"),
        ("accession,glass\nC1,equivocal", "'equivocal' is not a call"),
        ("accession,glass\nC1,control", "'control' is not a call"),
        ("accession,glass\nC1,pos\nc1,neg", "line 3, column 'accession': 'c1' is also on line 2"),
        ("accession,glass\n", "no slide below it"),
        ("accession,pap\nC1,HSIL", "glass"),
        ("accession,call,model_digest\nC1,positive,abc", "holds the machine's calls"),
    ],
)
def test_a_doubtful_table_is_refused(text, words):
    with pytest.raises(RefusedError, match=f"glass.csv.*{words}"):
        read_slide_table(text.encode(), "glass.csv", with_glass=True)
