"""Lists an analysis's findings (cells and places to view), and stores readers' verdicts on them."""

import re
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Analysis, Scan, Status
from cytotriage.cases.db.database import insert_into, lock
from cytotriage.cases.db.review_tables import Verdict, VerdictValue
from cytotriage.cases.review import blinding
from cytotriage.cases.status import find_case, refresh_cases
from cytotriage.cases.users import Person
from cytotriage.common.calls import Call
from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.detection.geometry import tile_around
from cytotriage.detection.result import SlideFacts
from cytotriage.reports.slide.places import THICK, places_to_view
from cytotriage.v1 import cells_pb2
from cytotriage.v1.cells_pb2 import Finding

CELL, GROUP, AREA, ADDED = "cell", "group", "area", "added"
_SUSPICIOUS = VerdictValue.CONFIRMED, VerdictValue.UNSURE
_PLACE_ID_PREFIXES = {GROUP: "g", AREA: "u"}
_EARLIER_CELLS = 24
MAX_VERDICTS_A_CALL, MAX_ADDED_CELLS = 10_000, 1000
_ADDED_ID = re.compile("a[0-9a-f]{8,32}")
_NOT_A_FINDING = "A finding is not of this analysis."
_CHANGED_ELSEWHERE = "You have changed that verdict in another window or on another computer. That change is kept."
_MAX_VERSION_LENGTH = 32
_VERDICT_KEY = ("analysis_id", "user", "finding_id")
_REPLACED = ("verdict", "version", "given_at", "seen_by_signature_id")
# Built once, since every request for a picture runs it.
_ANALYSED = select(Analysis, Scan).join(Scan).where(Analysis.id == bindparam("id"), Analysis.call.is_not(None))


def find_analysis(session: Session, analysis_id: int) -> tuple[Analysis, Scan]:
    if row := session.execute(_ANALYSED, {"id": analysis_id}).one_or_none():
        return row[0], row[1]
    raise RefusedError(Refusal.NOT_FOUND, "There is no such analysis.")


def gallery(session: Session, analysis: Analysis, person: Person, *, with_others: bool) -> list[Finding]:
    """Returns an analysis's findings with the person's verdicts, and if asked other readers' too."""
    findings = _findings_to_judge(session, analysis)
    given = select(Verdict).filter_by(analysis_id=analysis.id).order_by(Verdict.given_at, Verdict.finding_id)
    for row in session.scalars(given if with_others else given.filter_by(user=person.name)):
        if row.finding_id not in findings:
            place: dict[str, Any] = {"x_px": row.x_px, "y_px": row.y_px, "plane": row.plane}
            findings[row.finding_id] = _finding(analysis, row.finding_id, ADDED, **place)
        if row.user == person.name:
            findings[row.finding_id].verdict, findings[row.finding_id].verdict_version = row.verdict, row.version
        else:
            findings[row.finding_id].other_verdicts[row.user] = row.verdict
    if person.is_blinded:  # a place between the cells would give the threshold away
        return [each for rank, each in enumerate(findings.values()) if each.verdict or blinding.is_shown(each, rank)]
    return in_gallery_order(findings.values())


def in_gallery_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (not each.above_threshold, not each.shows_chromogen))


def is_place(finding: Finding) -> bool:
    """Returns whether a finding is a thick group or an unread area, which must be viewed before a negative."""
    return finding.kind in (GROUP, AREA)


def set_verdicts(session: Session, person: Person, analysis_id: int, verdicts: Sequence[cells_pb2.Verdict]) -> None:
    require(len(verdicts) <= MAX_VERDICTS_A_CALL, f"One call takes up to {MAX_VERDICTS_A_CALL:,} verdicts.")
    analysis, scan = find_analysis(session, analysis_id)
    findings, slide = _findings_to_judge(session, analysis), analysis.stored_result.slide
    lock(session, f"verdicts {scan.id}")
    # The case's lock makes a signature either see these verdicts, or come before them.
    case = find_case(session, scan.case_id, for_changing=True) if scan.case_id else None
    latest = {verdict.finding_id: verdict for verdict in verdicts}
    is_needed = Verdict.finding_id.in_(latest) | Verdict.finding_id.startswith("a")
    rows = session.scalars(select(Verdict).filter_by(analysis_id=analysis_id).where(is_needed)).all()
    own, added = {row.finding_id: row for row in rows if row.user == person.name}, {row.finding_id: row for row in rows}
    # That a hidden cell exists would give the call away. But a page may send verdicts from before blinded mode.
    if person.is_blinded and blinding.hidden_cell_ids(findings) & (latest.keys() - own.keys()):
        require(case and audit.has_seen_call(session, person.name, case.id, scan.received_at), _NOT_A_FINDING)
    marked = []
    for given in verdict_changes(verdicts, findings, {key: (row.verdict, row.version) for key, row in own.items()}):
        row = own.get(finding_id := given.finding_id)
        if not given.verdict:
            if row:
                session.delete(own.pop(finding_id))
            continue
        if not row:
            place = findings.get(finding_id) or added.get(finding_id) or added_cell(verdicts, finding_id, slide)
            row = own[finding_id] = Verdict(analysis_id=analysis_id, user=person.name, finding_id=finding_id)
            row.x_px, row.y_px, row.plane, row.given_at = place.x_px, place.y_px, place.plane, time.time()
            session.add(row)
        if given.verdict == VerdictValue.CONFIRMED != row.verdict:
            row.given_at, row.seen_by_signature_id = time.time(), None
        if given.verdict != row.verdict and given.verdict in _SUSPICIOUS:
            marked.append(row)
        row.verdict, row.version = given.verdict, given.version or secrets.token_hex(8)
    require_few_added(own.keys() - findings.keys())
    if marked and (newest := _newest_analyses(session, scan.id)[0]) is not analysis:
        _copy_verdicts(session, marked, newest)  # the page still shows an earlier analysis
    if case and case.last_signer == person.name and case.status == Status.TO_COUNTERSIGN:
        case.version += 1  # the pathologist signs for these cells
    elif case and case.signed_call == Call.NEGATIVE:  # a confirmed cell opens it again
        version = case.version
        refresh_cases(session, [case.id])
        case.version = version  # a new version would keep this reader from signing the amendment
    logged = {finding_id: given.verdict for finding_id, given in latest.items()}
    audit.record(session, person.name, "set_verdicts", scan.case_id, scan.id, analysis=analysis_id, verdicts=logged)


def verdict_changes(
    verdicts: Sequence[cells_pb2.Verdict], findings: Mapping[str, Finding], stored: Mapping[str, tuple[str, str]]
) -> Iterator[cells_pb2.Verdict]:
    """Checks a reader's verdicts, and yields those to store. `stored` has their verdict and its version, by finding."""
    known_versions = _known_versions(verdicts)
    for finding_id, given in {verdict.finding_id: verdict for verdict in verdicts}.items():
        require(finding_id in findings or _ADDED_ID.fullmatch(finding_id), _NOT_A_FINDING)
        may_view = finding_id in findings and is_place(findings[finding_id])
        is_allowed = given.verdict in ("", *VerdictValue) and (may_view or given.verdict != VerdictValue.VIEWED)
        require(is_allowed, "A verdict is not known.")
        require(len(given.version) <= _MAX_VERSION_LENGTH, f"A version has up to {_MAX_VERSION_LENGTH} characters.")
        stored_verdict, stored_version = stored.get(finding_id, ("", ""))
        if given.HasField("replaces") and stored_version not in known_versions[finding_id]:
            require(given.verdict == stored_verdict, _CHANGED_ELSEWHERE, Refusal.CONFLICT)
        else:
            yield given


def require_few_added(added_ids: Collection[str]) -> None:
    require(len(added_ids) <= MAX_ADDED_CELLS, f"A reader can add {MAX_ADDED_CELLS:,} cells.")


def carry_forward(session: Session, scan_id: str) -> None:
    """Copies confirmed and unsure cells to a scan's new analysis, so that none vanishes.

    Rejections of a confirmed cell are copied too. Otherwise an overruled cell would count again.
    """
    lock(session, f"verdicts {scan_id}")
    latest, earlier = _newest_analyses(session, scan_id)
    rows = session.scalars(select(Verdict).filter_by(analysis_id=earlier.id)).all()
    confirmed = {row.finding_id for row in rows if row.verdict == VerdictValue.CONFIRMED and not _is_on_place(row)}
    if kept := [row for row in rows if row.verdict in _SUSPICIOUS or row.finding_id in confirmed]:
        _copy_verdicts(session, kept, latest)


def _known_versions(verdicts: Sequence[cells_pb2.Verdict]) -> dict[str, set[str]]:
    """Returns the versions that the sender knows of each verdict: those it saw, and its own in case of a repeat."""
    known: dict[str, set[str]] = defaultdict(set)
    for each in verdicts:
        known[each.finding_id] |= {each.replaces, each.version or each.replaces}
    return known


def _newest_analyses(session: Session, scan_id: str) -> Sequence[Analysis]:
    finished = select(Analysis).where(Analysis.scan_id == scan_id, Analysis.call.is_not(None))
    return session.scalars(finished.order_by(Analysis.id.desc()).limit(2)).all()


def _is_on_place(row: Verdict) -> bool:
    return row.finding_id[0] in _PLACE_ID_PREFIXES.values()


def _copy_verdicts(session: Session, rows: Sequence[Verdict], latest: Analysis) -> None:
    """Copies verdicts to a newer analysis. Only a confirmation replaces one that the reader has given there."""
    # A cell may lie at the very centre of a group or an area, and must stay a cell.
    at_place = {(each.x_px, each.y_px, is_place(each)): each.id for each in machine_findings(latest).values()}
    copies = []
    for row in rows:
        added_id = row.finding_id if _ADDED_ID.fullmatch(row.finding_id) else _id_of_place(row.x_px, row.y_px)
        copy = {name: getattr(row, name) for name in ("user", "x_px", "y_px", "plane", *_REPLACED)}
        finding_id = at_place.get((row.x_px, row.y_px, _is_on_place(row)), added_id)
        copies.append(copy | {"analysis_id": latest.id, "finding_id": finding_id})
    adding = insert_into(session, Verdict)
    is_newly_confirmed = (adding.excluded.verdict == VerdictValue.CONFIRMED) & (
        Verdict.verdict != VerdictValue.CONFIRMED
    )
    replaced = {name: adding.excluded[name] for name in _REPLACED}
    adding = adding.on_conflict_do_update(index_elements=_VERDICT_KEY, set_=replaced, where=is_newly_confirmed)
    session.connection().execute(adding, copies)


def _findings_to_judge(session: Session, analysis: Analysis) -> dict[str, Finding]:
    """Returns the findings, plus the best cells of an earlier positive analysis, which a reader must see too."""
    findings = machine_findings(analysis)
    if analysis.call == Call.POSITIVE:
        return findings
    positives = select(Analysis).filter_by(scan_id=analysis.scan_id, call=Call.POSITIVE).order_by(Analysis.id.desc())
    if not (earlier := session.scalar(positives.where(Analysis.id < analysis.id).limit(1))):
        return findings
    at_place = {(each.x_px, each.y_px): each for each in findings.values() if each.kind == CELL}
    for cell in [each for each in machine_findings(earlier).values() if each.above_threshold][:_EARLIER_CELLS]:
        place = cell.x_px, cell.y_px
        finding = at_place.get(place) or _finding(
            analysis, _id_of_place(*place), ADDED, x_px=cell.x_px, y_px=cell.y_px, plane=cell.plane
        )
        findings.setdefault(finding.id, finding).found_earlier = True
    return findings


def _id_of_place(x_px: int, y_px: int) -> str:
    return f"a{x_px % 2**32:08x}{y_px % 2**32:08x}"


def added_cell(verdicts: Sequence[cells_pb2.Verdict], finding_id: str, slide: SlideFacts) -> cells_pb2.Verdict:
    first = next(verdict for verdict in verdicts if verdict.finding_id == finding_id and verdict.verdict)
    is_inside = 0 <= first.x_px < slide.width_px and 0 <= first.y_px < slide.height_px
    require(is_inside and first.plane < len(slide.planes_z_um), "An added cell lies outside the slide.")
    return first


def machine_findings(analysis: Analysis) -> dict[str, Finding]:
    """Returns the analysis's cells and places by id. A cell's id is its rank, which does not reveal the threshold."""
    result = analysis.stored_result
    planes_z_um = result.slide.planes_z_um
    scores_tiles = result.model.scores_tiles
    nominal_plane = planes_z_um.index(min(planes_z_um, key=abs))
    findings = [
        _finding(
            analysis,
            f"c{rank}",
            CELL,
            x_px=cell.x_px,
            y_px=cell.y_px,
            plane=planes_z_um.index(cell.z_um),
            score=cell.score,
            above_threshold=rank <= len(result.cells),
            tile=tile_around(cell.x_px, cell.y_px, result.mpp)._asdict() if scores_tiles else None,
        )
        for rank, cell in enumerate([*result.cells, *result.candidates], 1)
    ]
    for place in places_to_view(result):
        kind, fields = GROUP if place.cause == THICK else AREA, place._asdict()
        finding_id = f"{_PLACE_ID_PREFIXES[kind]}{fields.pop('number')}"
        findings.append(_finding(analysis, finding_id, kind, plane=nominal_plane, **fields))
    return {finding.id: finding for finding in findings}


def _finding(analysis: Analysis, finding_id: str, kind: str, **fields: Any) -> Finding:
    return Finding(analysis_id=analysis.id, scan_id=analysis.scan_id, id=finding_id, kind=kind, **fields)
