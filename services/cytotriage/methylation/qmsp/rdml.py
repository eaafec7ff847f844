"""Reads RDML 1.0 to 1.3, which is one XML document, either alone or in a zip archive."""

import re
import zipfile
from dataclasses import replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cytotriage.common.errors import Refusal, refusal
from cytotriage.methylation.qmsp.plate import Role, Well
from cytotriage.methylation.qmsp.spellings import position_at, read_position

_ROLES: dict[str, Role] = {
    "ntc": "no_template",
    "pos": "positive_control",
    "std": "standard",
    **dict.fromkeys(("nac", "ntp", "nrt"), "negative_control"),
}
_GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ROCHE_RESULTS = "calculated_data.xml"


def is_rdml(content: bytes) -> bool:
    return re.search(rb"<(\w+:)?rdml[\s>]", content[:1000]) is not None


def archived_wells(archive: zipfile.ZipFile, name: str) -> dict[str, list[Well]] | None:
    """Returns the wells of a zipped RDML file by plate, or None if the archive is not RDML."""
    for part in archive.namelist():
        if "/" not in part and part.lower().endswith(".xml") and is_rdml(document := archive.read(part)):
            return rdml_wells(
                document, name, archive.read(_ROCHE_RESULTS) if _ROCHE_RESULTS in archive.namelist() else b""
            )
    return None


def rdml_wells(document: bytes, name: str, roche_results: bytes = b"") -> dict[str, list[Well]]:
    """Returns the wells by plate. CFX writes each dye as its own run, so runs are joined unless they share a dye."""
    root = _parsed(document, name)
    samples = {sample.get("id", ""): sample for sample in root.iterfind("sample")}
    dyes = {target.get("id", ""): _dye_of(target) for target in root.iterfind("target")}
    try:
        verdicts = _roche_verdicts(_parsed(roche_results, name)) if roche_results else {}
        runs = {
            f"{experiment.get('id')}/{run.get('id')}": _run_wells(run, samples, dyes, verdicts)
            for experiment in root.iterfind("experiment")
            for run in experiment.iterfind("run")
        }
    except (ValueError, KeyError) as error:
        raise refusal(name, f"its RDML is faulty ({error}). Export it again.", Refusal.CORRUPT) from error
    wells = [well for run in runs.values() for well in run]
    run_dyes = [dye for run in runs.values() for dye in {well.dye for well in run}]
    return {"": wells} if len(set(run_dyes)) == len(run_dyes) else runs


def _parsed(document: bytes, name: str) -> Element:
    if b"<!DOCTYPE" in document.replace(b"\0", b""):
        raise refusal(name, "its XML has a DOCTYPE, which RDML never has.", Refusal.UNSUPPORTED)
    try:
        root = ElementTree.fromstring(document)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise refusal(name, f"its XML is damaged or cut short ({error}). Export it again.", Refusal.CORRUPT) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _id_of(parent: Element, tag: str) -> str:
    return "" if (child := parent.find(tag)) is None else child.get("id", "")


def _dye_of(target: Element) -> str:
    return _id_of(target, "dyeId") or target.findtext("dyeId", "").strip()


def _roche_verdicts(root: Element) -> dict[tuple[str, str], tuple[str, str]]:
    """Reads the calls and quantities from a LightCycler 96's extra file.

    The calls are needed because this instrument reports a Cq even for a flat curve.
    """
    analysed = {source.findtext("graphId"): source for source in root.iter("absQuantDataSource")}
    verdicts = {}
    for reaction in root.iter("react"):
        for graph in reaction.iterfind("factGraph"):
            source = analysed.get(graph.get("id"), graph)
            key = reaction.get("id", ""), graph.get("targetId", "")
            verdicts[key] = source.findtext("call", ""), source.findtext("standard", "")
    return verdicts


def _run_wells(
    run: Element, samples: dict[str, Element], dyes: dict[str, str], verdicts: dict[tuple[str, str], tuple[str, str]]
) -> list[Well]:
    columns = int(run.findtext("pcrFormat/columns") or 0)
    wells = []
    for reaction in run.iterfind("react"):
        place, sample = reaction.get("id", ""), samples[_id_of(reaction, "sample")]
        position = position_at(*divmod(int(place) - 1, columns)) if columns > 1 and place.isdigit() else place
        for data in reaction.iterfind("data"):
            target = _id_of(data, "tar")
            call, quantity = verdicts.get((place, target), ("", ""))
            # From RDML 1.3 a sample can have a type for each target.
            types = {each.get("targetId"): each.text or "" for each in sample.iterfind("type")}
            kind, sample_name = types.get(target, types.get(None, "")).strip(), _sample_name(sample, target)
            role = _ROLES.get(kind, "sample") if sample_name else "sample"  # a LightCycler 96's unused wells are `ntp`
            amount = float(quantity or sample.findtext("quantity/value") or 0)
            well = Well(
                read_position(position),
                sample_name,
                _marker_name(target, dyes.get(target, "")),
                None if call == "Negative" else _cq(data),
                role,
                omitted=call == "Invalid" or data.findtext("excl", "false").strip() != "false",
                quantity=amount if role == "standard" and 0 < amount < float("inf") else None,
                dye=dyes.get(target, ""),
            )
            wells.append(well)
    # A run with no Cq at all was not analysed, which is not the same as negative.
    return wells if run.find("react/data/cq") is not None else [replace(well, omitted=True) for well in wells]


def _cq(data: Element) -> float | None:
    """Returns the Cq, or None if nothing amplified. RDML writes that as -1, and a StepOne as the run's last cycle."""
    cq = float(data.findtext("cq") or -1)
    last_cycle = max((float(cycle.text or 0) for cycle in data.iterfind("adp/cyc")), default=float("inf"))
    return cq if 0 < cq < last_cycle else None


def _sample_name(sample: Element, target: str) -> str:
    """Returns a sample's name. StepOne appends the target to it, and a LightCycler 96 keeps it in the description."""
    identifier = sample.get("id", "")
    return (
        sample.findtext("description", "").strip()
        if _GUID.fullmatch(identifier)
        else identifier.removesuffix(f"_{target}")
    )


def _marker_name(target: str, dye: str) -> str:
    marker = target.removeprefix(f"{dye}@")
    return dye if _GUID.fullmatch(marker) else marker
