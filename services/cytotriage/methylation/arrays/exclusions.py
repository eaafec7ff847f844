"""Lists of probes to leave out, such as those that lie on a common variant."""

from pathlib import Path

from cytotriage.common.errors import refusal
from cytotriage.methylation.arrays.beta_tables import streams
from cytotriage.methylation.arrays.probes import PROBE_IN_BYTES, probe_id
from cytotriage.methylation.arrays.r_data import R_SIGNATURES, r_names
from cytotriage.tables.files import open_input


def read_probe_list(path: Path) -> frozenset[str]:
    """Returns every probe that is named anywhere in a text file, a workbook or an R vector."""
    place = str(path)
    with open_input(path) as file, streams.refuse_if_damaged(place):
        stream = streams.unpacked(file, place)
        if streams.head(stream).startswith(R_SIGNATURES):
            names = r_names(streams.whole(stream, place), place)
        else:
            text = streams.whole(streams.as_lines(stream, place, joins_sheets=True), place)
            names = [name.decode() for name in PROBE_IN_BYTES.findall(text)]
    if not (probes := frozenset(filter(None, map(probe_id, names)))):
        raise refusal(place, "it names no probe, such as cg00000029. Give a list of probe IDs.")
    return probes
