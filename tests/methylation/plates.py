"""Small plates, as people type them."""

import json

from click.testing import CliRunner

from cytotriage.cli import main
from cytotriage.methylation.qmsp.levels import plate_levels
from cytotriage.methylation.qmsp.plate import ReadOptions
from cytotriage.methylation.qmsp.reading import read_plates

CONTROLS = "SssI,ACTB,25\nSssI,A,26\nH2O,ACTB,Undetermined\nH2O,A,Undetermined\n"


def long_table(rows, controls=CONTROLS):
    return f"sample,marker,ct\n{rows}\n{controls}"


def wells_of(text, **options):
    (plate,) = read_plates(text.encode() if isinstance(text, str) else text, "p.csv", ReadOptions(**options))
    return plate.wells


def levels_of(text, **options):
    (levels,) = plate_levels(read_plates(text.encode(), "p.csv", ReadOptions(**options)))
    return levels


def codes(findings):
    return [each.code for each in findings]


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["methylation", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments and not status else result.output
