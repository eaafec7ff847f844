import gzip
import io
import struct
import zipfile

import pytest

from cytotriage.common.errors import RefusedError
from cytotriage.tables import limits, parse_table, read_table
from tests.tables.workbooks import xls, xlsx

ROWS = [["id", "x"], [1, 2], [3, 4]]


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", "id,x\n1,2\n")
    return file.getvalue()


def circular_xls():
    """A header, and a sector each for the allocation table, the directory, the short sectors' table, and those."""
    head = xls(ROWS)[:44] + struct.pack("<9i", 1, 1, 0, 4096, 2, 1, -2, 0, 0)
    entries = (
        struct.pack("<64sHBB3i36x2i4x", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, -1, -1, child, first, 64)
        for name, kind, child, first in (("Root Entry", 5, 1, 3), ("Workbook", 2, -1, 0))
    )
    sectors = head, struct.pack("<4i", -3, -2, -2, -2), b"".join(entries).ljust(512, b"\0"), struct.pack("<i", 0), b""
    return b"".join(sector.ljust(512, b"\xff") for sector in sectors)


FAULTS = {
    "empty": (b"", "empty_file", "t: the file is empty"),
    "blank": (b"\n \n", "empty_file", "holds no rows"),
    "picture": (b"\x89PNG\r\n\x1a\n\0\0\0\x81", "unsupported", "neither text nor a workbook"),
    "zip": (zipped(), "unsupported", "not xlsx"),
    "cut gzip": (gzip.compress(b"id,x\n1,2\n")[:-6], "corrupt", "gzip data"),
    "cut xlsx": (xlsx(Data=ROWS)[:-99], "corrupt", "damaged"),
    "cut xls": (xls(ROWS)[:700], "corrupt", "damaged"),
    "circular xls": (circular_xls(), "corrupt", "form no chain"),
    "no column": (
        b"Title\nid;y;z\n1;2;3\n",
        "bad_input",
        "t, line 2: there is no column 'x'. The header has 'id', 'y'",
    ),
    "two columns": (b"id,x,x\n1,2,3\n", "bad_input", "line 1: columns 2 and 3 are each named 'x'"),
    "two sheets": (xlsx(A=ROWS, B=ROWS), "bad_input", "'A' and 'B' each have these columns"),
    "long row": (b"id,x\n1,2\n2,1,5\n", "bad_input", "t, line 3: it has 3 cells"),
    "open quote": (b'id,x\n1,2\n"2,3\n4,5\n', "bad_input", "t, line 3: a cell is too long, or a quotation mark"),
    "two stray quotes": (
        b'id,x,note\n1,2,"a\n2,3,\n3,4,b"\n4,5,\n',
        "bad_input",
        'line 2: a quotation mark (") here and one on line 4',
    ),
    "stray quotes in short rows": (b'id,x,note,a,b\nP1,2,"a\nP2,3\nP3,4,b"\n', "bad_input", "one on line 4 make"),
    "ditto marks": (b'id;x;note\r\n1;2;"\r\n2;3\r\n\r\n3;4;"\r\n', "bad_input", "one on line 5 make one cell"),
    "stray quotes in two columns": (b'id,x,note\n1,2,"a\n2,3",b\n', "bad_input", "one on line 3 make one cell"),
    "word": (b"id,x\n1,2\n\n2,many\n", "bad_input", "t, line 4, column 'x': 'many' is not a number."),
    "word in a sheet": (xlsx(Data=[*ROWS, [5, "#REF!"]]), "bad_input", "t, sheet 'Data', line 4, column 'x': '#REF!'"),
    "infinite": (b"id,x\n1,1e999\n", "bad_input", "too large a number"),
    "ambiguous comma": (b'id,x\n1,5\n2,"1,234"\n', "bad_input", "line 3, column 'x': '1,234' may have a decimal mark"),
    "ambiguous point": (b"id;x\n1;1.234\n", "bad_input", "--decimal"),
    "point beside decimal commas": (b"id\tx\ty\n1\t1.234\t0,5\n", "bad_input", "--decimal"),
    "point typed into a sheet": (xlsx(Data=[*ROWS, [5, "1.234"]]), "bad_input", "--decimal"),
    "both marks": (b"id;x\n1;1.5\n2;2,5\n", "bad_input", "'2,5' is not a number with '.' as its decimal mark"),
    "columns swapped below": (b"id,x\n1,2\nx,id\n3,4\n", "bad_input", "t, line 3: a second header"),
    "formula never calculated": (
        xlsx(Data=[*ROWS, [5, "=B2*2"]]),
        "bad_input",
        "line 4, column 'x': '#UNCALCULATED' is a",
    ),
    "password": (xls(ROWS) + "EncryptedPackage".encode("utf-16-le"), "unsupported", "has a password"),
    "stray cell": (xlsx(Data=[*ROWS, *[[]] * 2000, {16384: 1}]), "too_large", "last rows and columns"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_refused_with_its_place_and_cause(fault):
    content, reason, words = FAULTS[fault]
    with pytest.raises(RefusedError) as refused:
        parse_table(content, "t", ["id", "x"]).column("x").numbers()
    assert (refused.value.reason, words in refused.value.message) == (reason, True), refused.value.message


@pytest.mark.parametrize(
    ("limit", "value", "content", "unit"),
    [
        ("MAX_BYTES", 5, b"id,x\n1,2\n", "5 bytes,"),
        ("MAX_BYTES", 500, gzip.compress(b"id,x\n" * 200), "bytes when unpacked"),
        ("MAX_BYTES", 9000, xlsx(Data=ROWS), "bytes when unpacked"),
        ("MAX_BYTES", 500, b"id" + b"," * 50 + b"\n1" * 50, "cells"),
        ("MAX_ROWS", 1, b"id\n1\n2\n", "rows"),
        ("MAX_COLUMNS", 1, b"id,x\n", "columns"),
    ],
    ids=["file", "gzip", "xlsx", "cells", "rows", "columns"],
)
def test_limits_hold(monkeypatch, limit, value, content, unit):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(RefusedError, match=unit) as refused:
        parse_table(content, "t", ["id"])
    assert refused.value.reason == "too_large"


def test_an_absent_file_a_folder_and_an_absent_sheet_are_refused(tmp_path):
    for path, reason in (tmp_path / "absent.csv", "not_found"), (tmp_path, "unreadable"):
        with pytest.raises(RefusedError, match=path.name) as refused:
            read_table(path, ["id"])
        assert refused.value.reason == reason
    with pytest.raises(RefusedError, match="no sheet 'B', only 'A'"):
        parse_table(xlsx(A=ROWS), "t", ["id"], sheet="B")


def test_a_callers_own_parser_is_refused_at_the_first_line_with_that_text():
    def lower(text):
        if text == "Z":
            raise ValueError("is not a grade.")
        return text.lower()

    assert parse_table(b"g\nA\nB\nA\n", "t", ["g"]).column("g").parse(lower) == ["a", "b", "a"]
    with pytest.raises(RefusedError, match="t, line 3, column 'g': 'Z' is not a grade"):
        parse_table(b"g\nA\nZ\nZ\n", "t", ["g"]).column("g").parse(lower)
