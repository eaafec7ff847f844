"""Damaged tables give a table or a refusal. `python -m tests.tables.test_fuzz ROUNDS` runs it for longer."""

import gzip
import random
import re
import resource
import subprocess
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path

from cytotriage.common.errors import RefusedError
from cytotriage.tables import parse_table
from tests.tables.workbooks import Shown, rewritten, xls, xlsx

ROWS = [["id", "x"], [Shown(7, "000"), 1.5], ["ü", Shown(date(2026, 3, 1), "d-mmm")], [None, "=B2"], ["Total", 3]]
TEXT = 'Title\nid;x\n007;1,5\n"ü";"1.234,5"\nid;x\nTotal;3\n'
NUMBERS = b"0", b"-1", b"1048576", b"4294967295", b"99999999999", b"1e999", b""
MEMORY_BYTES, CPU_S = 2 << 30, 120


def damaged(content, chance):
    for _ in range(chance.randint(1, 3)):
        at, length = chance.randrange(len(content) + 1), chance.choice([1, 1, 2, 4])
        fill = chance.choice([chance.randbytes(length), b"\xff" * length, b"\0" * length, content[at // 2 :][:length]])
        content = content[:at] + fill + content[at + chance.choice([length] * 8 + [0, 40]) :]
    return content


def damaged_xlsx(content, chance):
    part = chance.choice(["sheet1", "sheet1", "sheet1", "styles", "Strings", "workbook"])

    def change(name, xml):
        if part not in name:
            return xml
        if chance.random() < 0.4:
            return damaged(xml, chance)
        return re.sub(rb'\d+(?=["<])', lambda old: chance.choice(NUMBERS) if chance.random() < 0.1 else old[0], xml)

    return rewritten(content, change)


def cases(rounds):
    new, old = xlsx(Data=ROWS, merged=["A3:A4"]), xls(ROWS, merged=["A3:A4"])
    for seed in range(rounds):
        chance = random.Random(seed)
        for content in TEXT.encode(), TEXT.encode("utf-16"), gzip.compress(TEXT.encode(), mtime=0), new, old:
            yield damaged(content, chance)
        yield damaged_xlsx(new, chance)


def read(content):
    with suppress(RefusedError):
        for column in parse_table(content, "t", ["id"]).columns():
            assert len(column.cells) == len(column.lines)
            for meaning in column.identifiers, column.numbers:
                with suppress(RefusedError):
                    assert len(meaning()) == len(column.lines)


def test_no_damage_crashes_the_reader_or_takes_the_machine():
    """In a process of its own, since a failed allocation in calamine would end this one."""
    subprocess.run([sys.executable, "-m", __name__, "100"], check=True)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    for each in cases(int(sys.argv[1])):
        read(each)
    # Not ru_maxrss, which starts from the peak of the process that started this one.
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    assert peak_kib * 1024 < MEMORY_BYTES / 2
