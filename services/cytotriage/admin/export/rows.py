"""Builds a case's rows for the export. It holds only the fields named here: numbers, fixed terms and pseudonyms."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from sqlalchemy import select
from sqlalchemy.orm import Session

from cytotriage.admin.export.selection import Pseudonyms
from cytotriage.admin.verdicts import is_simulated
from cytotriage.cases.db.case_tables import Analysis, Case, Scan
from cytotriage.cases.db.review_tables import Verdict
from cytotriage.cases.plates.case_results import result_of
from cytotriage.cases.review.findings import ADDED, machine_findings
from cytotriage.cases.status import CaseContents, signatures_of

Row: TypeAlias = dict[str, Any]

CASES, SCANS, READINGS, VERDICTS = "cases.csv", "scans.csv", "readings.csv", "verdicts.csv"
METHYLATION, MARKERS, RESULTS = "methylation.csv", "markers.csv", "results.jsonl"
COLUMNS = {
    table: columns.split()
    for table, columns in {
        CASES: "case patient status hpv_genotypes machine_call ds_cells signed_call action methylation_call",
        SCANS: "scan case patient order scanner simulated control call ds_cells positive_tiles slide left_out tiles",
        READINGS: "case order reader step call action machine_call blinded methylation_only released",
        VERDICTS: "scan analysis finding kind x_px y_px z_um score reader verdict",
        METHYLATION: "case order plate model_digest simulated assay scale cutoff score call reasons flags coverage",
        MARKERS: "case order marker value",
    }.items()
}

_CELL = "x_px y_px z_um score"
_RESULT = "call borderline reasons ds_cells positive_tiles mpp exhaustive screen_missed_cells software_version"
_RESULT_PARTS = {
    "model": "digest threshold positive_at_cells networks",
    "slide": "format width_px height_px planes_z_um",
    "qc": "preparation preparation_checked squamous_cells min_squamous_cells coverage planes_present planes_analysed "
    "damaged_fraction unread_windows clipped_fraction out_of_focus_fraction obscured_fraction background_stain "
    "brown_cells red_nuclei brown_density red_density unstained_fraction places_to_view",
}
_RESULT_LISTS = {
    "cells": _CELL,
    "candidates": _CELL,
    "thick_groups": "x_px y_px diameter_um shows_chromogen",
    "unread_areas": "x_px y_px diameter_um cause shows_chromogen",
    "brown_examples": _CELL,
    "red_examples": _CELL,
}
# Genotypes are free text, so only these pass. None of the numbers is a month, so they cannot spell a date.
_GENOTYPE = r"(?<!\d)(?:16|18|26|31|33|35|39|45|51|52|53|56|58|59|66|68|73|82)(?!\d)"
_GENOTYPE_WORD = "HPV|HR|HIGH|RISK|TYPES?|OTHERS?|NON|NOT|AND|OR|POSITIVE|POS|NEGATIVE|NEG|DETECTED"
_GENOTYPES = re.compile(rf"(?:{_GENOTYPE}|{_GENOTYPE_WORD}|[ ,;:/+()&-])*", re.IGNORECASE | re.ASCII)


def genotypes_or_withheld(text: str) -> str:
    return text if _GENOTYPES.fullmatch(text) else "withheld"


@dataclass(frozen=True)
class CaseRows:
    session: Session
    case: Case
    evidence: CaseContents
    names: Pseudonyms

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Yields each row with its table's name. The rows of `SCANS` come from `scan_row` instead."""
        case = self.case
        same = _attributes(case, "status machine_call ds_cells signed_call action methylation_call")
        yield CASES, self._pseudonyms | same | {"hpv_genotypes": genotypes_or_withheld(case.hpv_genotypes)}
        for order, signature in enumerate(signatures_of(self.session, case), 1):
            row = self._pseudonyms | _attributes(signature, "step call action machine_call")
            row |= {"order": order, "reader": self.names.reader(signature.signer), "blinded": signature.is_blinded}
            row |= {"methylation_only": signature.is_methylation_only, "released": bool(signature.report_id)}
            yield READINGS, row
        for scan in self.evidence.scans:
            for order, analysis in enumerate(self.evidence.analyses[scan.id], 1):
                which = {"scan": self.names.scan(scan), "analysis": order}
                yield RESULTS, which | self._pseudonyms | _result(self.evidence.result_of(analysis).to_json())
                yield from ((VERDICTS, which | row) for row in self._verdicts(analysis))
        yield from self._methylation()

    def scan_row(self, scan: Scan) -> Row:
        row = self._pseudonyms | {"scan": self.names.scan(scan), "order": self.evidence.scans.index(scan) + 1}
        row |= {"scanner": self.names.scanner(scan.scanner), "simulated": is_simulated(scan, self.case.accession)}
        row |= {"control": self.evidence.controls.get(scan.id), "call": self.evidence.calls[scan.id]}
        if analyses := self.evidence.analyses[scan.id]:
            row |= _attributes(analyses[-1].stored_result, "ds_cells positive_tiles")
        return row

    @property
    def _pseudonyms(self) -> Row:
        return {"case": self.names.case(self.case), "patient": self.names.patient(self.case)}

    def _verdicts(self, analysis: Analysis) -> list[Row]:
        """Returns a row for each verdict. An added cell's id is free text from a client, so it is left out."""
        given = self.session.scalars(select(Verdict).filter_by(analysis_id=analysis.id)).all()
        findings, rows = machine_findings(analysis) if given else {}, []
        for verdict in given:
            row = _attributes(verdict, "x_px y_px verdict") | {"reader": self.names.reader(verdict.user), "kind": ADDED}
            row["z_um"] = analysis.stored_result.slide.planes_z_um[verdict.plane]
            if finding := findings.get(verdict.finding_id):
                row |= {"finding": finding.id, "kind": finding.kind, "score": _optional(finding, "score")}
            rows.append(row)
        return sorted(rows, key=lambda row: (row["y_px"], row["x_px"], row["reader"]))

    def _methylation(self) -> Iterator[tuple[str, Row]]:
        for order, attachment in enumerate(self.evidence.methylation, 1):
            result, which = result_of(attachment), self._pseudonyms | {"order": order}
            model, score = result.model, result.score
            row = which | _attributes(model, "simulated assay scale") | {"plate": self.names.plate(attachment.readings)}
            row |= {"model_digest": model.digest, "cutoff": _optional(model, "cutoff"), "coverage": score.coverage}
            row |= {name: _optional(score, name) for name in ("score", "call")}
            row |= {name: " ".join(each.code for each in getattr(score, name)) for name in ("reasons", "flags")}
            yield METHYLATION, row
            for marker, value in sorted(result.values.items()):
                yield MARKERS, which | {"marker": marker, "value": value}


def _result(result: Row) -> Row:
    parts = {part: _fields(result[part], names) for part, names in _RESULT_PARTS.items()}
    # A list that an earlier release did not store is left out: an empty one would say that no such cell was found.
    lists = {
        part: [_fields(each, names) for each in result[part]] for part, names in _RESULT_LISTS.items() if part in result
    }
    return _fields(result, _RESULT) | parts | lists


def _fields(source: Mapping[str, Any], names: str) -> Row:
    """Returns the named fields, except those that an earlier release did not store."""
    return {name: source[name] for name in names.split() if name in source}


def _attributes(source: object, names: str) -> Row:
    return {name: getattr(source, name) for name in names.split()}


def _optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None
