"""An analysis's gallery, and readers' verdicts on it."""

import re
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.database import insert_into, lock
from cytotriage.cases.people import Person
from cytotriage.cases.review_tables import Said, Verdict
from cytotriage.cases.status import NEGATIVE, POSITIVE, find_case, refresh_cases
from cytotriage.cases.tables import Analysis, Scan, Status
from cytotriage.detection.card import CELL_NETWORK
from cytotriage.detection.geometry import tile_around
from cytotriage.errors import Refusal, RefusedError, require
from cytotriage.reports.places import THICK, places_to_view
from cytotriage.v1 import cells_pb2
from cytotriage.v1.cells_pb2 import Finding

CELL, GROUP, AREA, ADDED = "cell", "group", "area", "added"
_PLACE_ID_PREFIXES = {GROUP: "g", AREA: "u"}
# As many as a negative slide shows, so that the length of the gallery gives nothing away.
BLINDED_CELLS = 24
_EARLIER_CELLS = 24
MAX_VERDICTS_A_CALL, MAX_ADDED_CELLS = 10_000, 1000
_ADDED_ID = re.compile("a[0-9a-f]{8,32}")
_NOT_A_FINDING = "A finding is not of this analysis."
_VERDICT_KEY = ("analysis_id", "user", "finding_id")
# Built once, since every picture asks.
_ANALYSED = select(Analysis, Scan).join(Scan).where(Analysis.id == bindparam("id"), Analysis.call.is_not(None))


def find_analysis(session: Session, analysis_id: int) -> tuple[Analysis, Scan]:
    if row := session.execute(_ANALYSED, {"id": analysis_id}).one_or_none():
        return row[0], row[1]
    raise RefusedError(Refusal.NOT_FOUND, "There is no such analysis.")


def gallery(session: Session, analysis: Analysis, person: Person, *, with_others: bool) -> list[Finding]:
    """With the person's verdicts, and if asked other readers' too."""
    findings = _findings_to_judge(session, analysis)
    given = select(Verdict).filter_by(analysis_id=analysis.id).order_by(Verdict.given_at, Verdict.finding_id)
    for row in session.scalars(given if with_others else given.filter_by(user=person.name)):
        if row.finding_id not in findings:
            place: dict[str, Any] = {"x_px": row.x_px, "y_px": row.y_px, "plane": row.plane}
            findings[row.finding_id] = _finding(analysis, row.finding_id, ADDED, **place)
        if row.user == person.name:
            findings[row.finding_id].verdict = row.verdict
        else:
            findings[row.finding_id].other_verdicts[row.user] = row.verdict
    if person.is_blinded:  # a place between the cells would give the threshold away
        return [each for rank, each in enumerate(findings.values()) if each.verdict or _shows_when_blinded(each, rank)]
    return sorted(findings.values(), key=lambda each: (not each.above_threshold, not each.shows_chromogen))


def is_place(finding: Finding) -> bool:
    """Whether it is a thick group or an unread area, which a reader must view before signing a negative."""
    return finding.kind in (GROUP, AREA)


def set_verdicts(session: Session, person: Person, analysis_id: int, verdicts: Sequence[cells_pb2.Verdict]) -> None:
    require(len(verdicts) <= MAX_VERDICTS_A_CALL, f"One call takes up to {MAX_VERDICTS_A_CALL:,} verdicts.")
    analysis, scan = find_analysis(session, analysis_id)
    findings, slide = _findings_to_judge(session, analysis), (analysis.result or {})["slide"]
    lock(session, f"verdicts {scan.id}")
    # Before any time is taken, so that a signature either knows of a verdict or is older than it.
    case = find_case(session, scan.case_id, for_changing=True) if scan.case_id else None
    latest = {verdict.finding_id: verdict for verdict in verdicts}
    is_needed = Verdict.finding_id.in_(latest) | Verdict.finding_id.startswith("a")
    rows = session.scalars(select(Verdict).filter_by(analysis_id=analysis_id).where(is_needed)).all()
    own, added = {row.finding_id: row for row in rows if row.user == person.name}, {row.finding_id: row for row in rows}
    # Whether a hidden cell exists gives the call away. But a page may send what was said before blinded mode began.
    if person.is_blinded and _hidden_cell_ids(findings) & (latest.keys() - own.keys()):
        require(case and audit.has_seen_call(session, person.name, case.id, scan.received_at), _NOT_A_FINDING)
    for finding_id, given in latest.items():
        may_view = finding_id in findings and is_place(findings[finding_id])
        require(finding_id in findings or _ADDED_ID.fullmatch(finding_id), _NOT_A_FINDING)
        require(given.verdict in ("", *Said) and (may_view or given.verdict != Said.VIEWED), "A verdict is not known.")
        if not given.verdict:
            if finding_id in own:
                session.delete(own.pop(finding_id))
        elif finding_id in own:
            if given.verdict == Said.CONFIRMED != own[finding_id].verdict:
                own[finding_id].given_at = time.time()
            own[finding_id].verdict = given.verdict
        else:
            place = findings.get(finding_id) or added.get(finding_id) or _placed(verdicts, finding_id, slide)
            own[finding_id] = Verdict(
                analysis_id=analysis_id,
                user=person.name,
                finding_id=finding_id,
                verdict=given.verdict,
                x_px=place.x_px,
                y_px=place.y_px,
                plane=place.plane,
                given_at=time.time(),
            )
            session.add(own[finding_id])
    require(len(own.keys() - findings.keys()) <= MAX_ADDED_CELLS, f"A reader can add {MAX_ADDED_CELLS:,} cells.")
    carry_forward(session, scan.id, analysis_id)
    if case and case.last_signer == person.name and case.status == Status.TO_COUNTERSIGN:
        case.version += 1  # the pathologist signs for these cells
    elif case and case.signed_call == NEGATIVE:  # a confirmed cell opens it again
        version = case.version
        refresh_cases(session, [case.id])
        case.version = version  # or this reader could not sign the amendment
    said = {finding_id: given.verdict for finding_id, given in latest.items()}
    audit.record(session, person.name, "set_verdicts", scan.case_id, scan.id, analysis=analysis_id, verdicts=said)


def carry_forward(session: Session, scan_id: str, from_analysis_id: int | None = None) -> None:
    """Copies confirmed and unsure cells to the scan's latest analysis, so that no re-analysis makes one vanish.

    They come from the given analysis, or else from the one before the latest.
    """
    lock(session, f"verdicts {scan_id}")
    finished = select(Analysis).where(Analysis.scan_id == scan_id, Analysis.call.is_not(None))
    latest, *earlier = session.scalars(finished.order_by(Analysis.id.desc()).limit(2))
    if not earlier or from_analysis_id == latest.id:
        return
    marked = select(Verdict).filter_by(analysis_id=from_analysis_id or earlier[0].id)
    rows = session.scalars(marked.where(Verdict.verdict.in_([Said.CONFIRMED, Said.UNSURE]))).all()
    if not rows:
        return
    # A cell may lie at the very centre of a group or an area, and must stay a cell.
    at_place = {(each.x_px, each.y_px, is_place(each)): each.id for each in machine_findings(latest).values()}
    copies = []
    for row in rows:
        added_id = row.finding_id if _ADDED_ID.fullmatch(row.finding_id) else _id_of_place(row.x_px, row.y_px)
        copy = {name: getattr(row, name) for name in ("user", "verdict", "x_px", "y_px", "plane", "given_at")}
        same = row.x_px, row.y_px, row.finding_id[0] in _PLACE_ID_PREFIXES.values()
        copies.append(copy | {"analysis_id": latest.id, "finding_id": at_place.get(same, added_id)})
    adding = insert_into(session, Verdict)
    # A page that still shows the earlier analysis may confirm a cell that has been carried already.
    is_news = (adding.excluded.verdict == Said.CONFIRMED) & (Verdict.given_at < adding.excluded.given_at)
    news = {"verdict": adding.excluded.verdict, "given_at": adding.excluded.given_at}
    adding = adding.on_conflict_do_update(index_elements=_VERDICT_KEY, set_=news, where=is_news)
    session.connection().execute(adding, copies)


def _findings_to_judge(session: Session, analysis: Analysis) -> dict[str, Finding]:
    """With the best cells of an earlier positive, so that nobody overrules it unseen."""
    findings = machine_findings(analysis)
    positives = select(Analysis).filter_by(scan_id=analysis.scan_id, call=POSITIVE).where(Analysis.id < analysis.id)
    if analysis.call == POSITIVE or not (earlier := session.scalar(positives.order_by(Analysis.id.desc()).limit(1))):
        return findings
    at_place = {(each.x_px, each.y_px): each for each in findings.values() if each.kind == CELL}
    for cell in [each for each in machine_findings(earlier).values() if each.above_threshold][:_EARLIER_CELLS]:
        place = cell.x_px, cell.y_px
        finding = at_place.get(place) or _finding(
            analysis, _id_of_place(*place), ADDED, x_px=cell.x_px, y_px=cell.y_px, plane=cell.plane
        )
        findings.setdefault(finding.id, finding).found_earlier = True
    return findings


def _shows_when_blinded(finding: Finding, rank: int) -> bool:
    return rank < BLINDED_CELLS if finding.kind == CELL else not finding.found_earlier


def _hidden_cell_ids(findings: dict[str, Finding]) -> set[str]:
    ranked = enumerate(findings.values())
    return {each.id for rank, each in ranked if each.kind == CELL and not _shows_when_blinded(each, rank)}


def _id_of_place(x_px: int, y_px: int) -> str:
    return f"a{x_px % 2**32:08x}{y_px % 2**32:08x}"


def _placed(verdicts: Sequence[cells_pb2.Verdict], finding_id: str, slide: dict[str, Any]) -> cells_pb2.Verdict:
    first = next(verdict for verdict in verdicts if verdict.finding_id == finding_id and verdict.verdict)
    is_inside = 0 <= first.x_px < slide["width_px"] and 0 <= first.y_px < slide["height_px"]
    require(is_inside and first.plane < len(slide["planes_z_um"]), "An added cell lies outside the slide.")
    return first


def machine_findings(analysis: Analysis) -> dict[str, Finding]:
    """A cell's id is its rank, which says nothing of the threshold."""
    result = analysis.result or {}
    planes_z_um = result["slide"]["planes_z_um"]
    scores_tiles = result["model"].get("networks", [CELL_NETWORK])[0] != CELL_NETWORK
    nominal_plane = planes_z_um.index(min(planes_z_um, key=abs))
    findings = [
        _finding(
            analysis,
            f"c{rank}",
            CELL,
            x_px=cell["x_px"],
            y_px=cell["y_px"],
            plane=planes_z_um.index(cell["z_um"]),
            score=cell["score"],
            above_threshold=rank <= len(result["cells"]),
            tile=tile_around(cell["x_px"], cell["y_px"], result["mpp"])._asdict() if scores_tiles else None,
        )
        for rank, cell in enumerate([*result["cells"], *result["candidates"]], 1)
    ]
    for place in places_to_view(result):
        kind, fields = GROUP if place.cause == THICK else AREA, place._asdict()
        finding_id = f"{_PLACE_ID_PREFIXES[kind]}{fields.pop('number')}"
        findings.append(_finding(analysis, finding_id, kind, plane=nominal_plane, **fields))
    return {finding.id: finding for finding in findings}


def _finding(analysis: Analysis, finding_id: str, kind: str, **fields: Any) -> Finding:
    return Finding(analysis_id=analysis.id, scan_id=analysis.scan_id, id=finding_id, kind=kind, **fields)
