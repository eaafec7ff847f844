"""Makes the data folder of a laboratory that orders over HL7, lists its staining runs, and has fallen behind."""

import json
import random
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from sqlalchemy import insert, select, text, update

from benchmarks.interfaces.files import PLATE_SAMPLES, SEED, full_plate
from benchmarks.interfaces.sizes import Size
from cytotriage.apps.methylation.messages import plate_messages
from cytotriage.cases import users
from cytotriage.cases.db.case_tables import Analysis, Case, Scan, ScanState
from cytotriage.cases.db.database import DAY_S, Database
from cytotriage.cases.db.lab_tables import Attachment, LabOrder, ListedSlide, PatientKey, Run, StoredPlate
from cytotriage.cases.db.review_tables import Announcement, Signature, Verdict
from cytotriage.cases.migrating import migrate_database
from cytotriage.cases.scans import lifecycle
from cytotriage.cases.status import rank_of
from cytotriage.lis.order_details import patient_of
from cytotriage.lis.orders import OrderRequest
from cytotriage.lis.patients import search_keys
from cytotriage.methylation.file_scoring import score_file
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.runtime.settings import DataFolder
from cytotriage.runtime.storage.folder_store import FolderStore
from cytotriage.runtime.storage.manifest import new_id
from cytotriage.v1.cases_pb2 import Report, ReportReleased
from cytotriage.v1.methylation_pb2 import MethylationResult
from tests.apps.api.lab import Lab, result_of
from tests.apps.api.plates import PANEL
from tests.pipeline.rig import Rig

FIRST_ID = 1000
"""Of the made-up cases and their analyses. Those below have slides."""
SLIDES_A_RUN, UNLISTED_DAYS = 30, 2
_EVENTS = "order_open import_add receive_scan claim view_case view_cells view_images set_verdicts sign view_report"
_TABLES = Run, ListedSlide, StoredPlate, Case, Scan, Analysis, LabOrder, Attachment, Signature, Verdict, Announcement
_TABLES += (PatientKey,)


def accession(case_id: int) -> str:
    return f"GYN-ZYTOLOGIE-SÜD-2031-{case_id:09}-A"


def reviewer(number: int) -> str:
    return f"reviewer-{number}.of-the-cytology-department@laboratory.example"


def write_laboratory(root: Path, size: Size, tiny: Path, slide: Path, without_pyramid: Path) -> None:
    """`slide` is analysed as case 1, and `without_pyramid` is case 2's. The made-up cases' images have expired."""
    data = DataFolder(root)
    root.mkdir(mode=0o700)
    with closing(Database(data.database)) as database, LocalCopies(data.cache, 1 << 30) as copies:
        migrate_database(database)
        rig = Rig(database, FolderStore(data.slides), FolderStore(data.work), copies)
        rig.upload(slide, accession=accession(1))
        rig.drain()
        rig.upload(without_pyramid, accession=accession(2))
        Lab(rig, "", tiny).conclude()
        failed = [rig.upload(tiny, accession=accession(3 + n), sha256=new_id() * 2) for n in range(size.failed_scans)]
        with database.writing() as session:
            for scan_id in failed:
                lifecycle.end_analysis(
                    session, lifecycle.get_scan(session, scan_id), ScanState.FAILED, "crashed", "It crashed."
                )
            for number in range(size.reviewers):
                users.set_user(session, "benchmark", reviewer(number), ["reviewer"])
                users.create_token(session, "benchmark", reviewer(number), "A script", 365)
            days = _Days(size, session.scalars(select(Analysis.model_digest)).first())
            for day in range(size.days):
                rows = days.rows(day)
                for table in filter(rows.get, _TABLES):
                    session.execute(insert(table.__table__), rows[table])
            for call, cells in ("positive", 20), ("negative", 0):
                of_call = update(Analysis).where(Analysis.id >= FIRST_ID, Analysis.call == call)
                session.execute(of_call.values(result=result_of(tiny, cells), ds_cells=cells))
            events = """INSERT INTO audit_events (at, actor, action, case_id, detail)
                SELECT status_at, coalesce(last_signer, 'cytotriage'), value, cases.id, '{}'
                FROM cases CROSS JOIN json_each(:events) ORDER BY cases.id"""
            session.execute(text(events), {"events": json.dumps(_EVENTS.split())})


class _Days:
    def __init__(self, size: Size, model_digest: str) -> None:
        self._size, self._model_digest, self._random = size, model_digest, random.Random(SEED)
        self._first_day_at = (time.time() // DAY_S - size.days) * DAY_S
        content = full_plate([accession(each) for each in range(PLATE_SAMPLES)], SEED).encode()
        self._summary, plate = plate_messages(score_file(PANEL, content), "plate.txt", content)
        self._plate, self._sample = plate.SerializeToString(), plate.samples[0]

    def rows(self, day: int) -> dict[type, list[dict]]:
        size, self._rows = self._size, defaultdict(list)
        for index in range(day * size.cases_a_day, (day + 1) * size.cases_a_day):
            at = self._first_day_at + index * DAY_S / size.cases_a_day
            run_id = 1 + index // SLIDES_A_RUN if day < size.days - UNLISTED_DAYS else None
            if run_id and not index % SLIDES_A_RUN:
                name = f"AUTOSTAINER-2-RUN-{run_id:06}"
                self._rows[Run].append({"id": run_id, "name": name, "status": "passed", "created_at": at})
                self._scan(FIRST_ID + size.cases + run_id, at, "positive", None, run_id)
            if not index % 120:
                plate = {"summary": self._summary.SerializeToString(), "scored": self._plate}
                self._rows[StoredPlate].append(plate | {"id": 1 + index // 120, "digest": new_id()})
            if self._random.random() < 0.01:
                self._scan(FIRST_ID + 2 * size.cases + index, at, "negative", None, None)
            self._case(index, at, run_id, days_signed=size.days - size.open_days - day)
        return self._rows

    def _scan(self, analysis_id: int, at: float, call: str, case_id: int | None, run_id: int | None) -> str:
        """Without a case, it is its run's control, or else unmatched."""
        is_control, scan_id = bool(run_id and not case_id), new_id()
        row = dict.fromkeys(("scanned_at", "received_at", "queued_at", "images_removed_at"), at)
        row |= {"id": scan_id, "state": "analysed", "finished_at": at + 90, "case_id": case_id, "run_id": run_id}
        row |= {"scanner": f"scanner-{analysis_id % self._size.scale}", "file": f"{accession(analysis_id)} - 1.ndpi"}
        row |= {"is_control": is_control, "is_dismissed": is_control}
        self._rows[Scan].append(row | {"slide_sha256": scan_id * 2, "manifest_sha256": scan_id * 2})
        row = {"id": analysis_id, "scan_id": scan_id, "model_digest": self._model_digest, "options": b"", "call": call}
        row |= {"brown_density": self._random.gauss(0.5, 0.06), "red_density": self._random.gauss(0.4, 0.05)}
        self._rows[Analysis].append(row | {"finished_at": at + 90})
        return scan_id

    def _case(self, index: int, at: float, run_id: int | None, days_signed: int) -> None:
        case_id, call = FIRST_ID + index, "positive" if self._random.random() < 0.42 else "negative"
        scan_id = self._scan(case_id, at, call, case_id, run_id)
        case = {"id": case_id, "accession": accession(case_id), "is_imported": True, "ordered_at": at, "version": 2}
        case |= {"status": "to_read", "status_at": at, "machine_call": call, "is_urgent": self._random.random() < 0.02}
        case |= dict.fromkeys(("signed_call", "last_signer", "methylation_call"))
        self._rows[ListedSlide] += [{"accession": case["accession"], "run_id": run_id, "is_control": False}] * bool(
            run_id
        )
        self._order(case_id, at, "open")
        if days_signed <= 0 and index % 50 == 1:
            self._order(case_id, at, "disputed")
        if has_plate := index % 3 == 0:
            plate_id, case["methylation_call"] = 1 + index // 120, self._sample.score.call
            result = MethylationResult(plate_id=plate_id, model=self._summary.model, score=self._sample.score)
            row = {"id": case_id, "case_id": case_id, "plate_id": plate_id, "readings": str(plate_id), "wells": "A1"}
            row |= {"model_name": PANEL.name, "call": case["methylation_call"], "attached_at": at}
            self._rows[Attachment].append(row | {"result": result.SerializeToString()})
        if days_signed > 0:
            self._sign(case, scan_id, has_plate, is_delivered=days_signed > 10)
        self._rows[Case].append(case | {"rank": rank_of(Case(**case), at)})

    def _order(self, case_id: int, at: float, state: str) -> None:
        family_name = "Müller-Lüdenscheidt" if case_id % 100 == 0 else f"Family{case_id % 5000}"
        given_name = "Anna" if case_id % 30 == 0 else f"Given{case_id % 300}"
        echo = {"PID-3": [[[f"{state}-{case_id}"]]], "PID-5": [[[family_name], [given_name]]]}
        keys = search_keys(patient_of(echo)) if state == "open" else ()
        self._rows[PatientKey] += [{"key": key, "case_id": case_id} for key in keys]
        request = OrderRequest(accession(case_id), "dual_stain", f"P-{case_id}", False, False, at, [], None, None, echo)
        row = {"case_id": case_id, "test": request.test, "state": state, "placer_number": request.placer_number}
        self._rows[LabOrder].append(
            row | {"sent_at": at, "received_at": at, "request": {"format_version": 1} | vars(request)}
        )

    def _sign(self, case: dict, scan_id: str, has_plate: bool, is_delivered: bool) -> None:
        case_id, at, report_id = case["id"], case["status_at"] + self._random.uniform(600, 40_000), new_id()
        signer = reviewer(self._random.randrange(self._size.reviewers))
        call = case["machine_call"] if self._random.random() < 0.97 else "unsatisfactory"
        case |= {"status": "signed", "status_at": at, "signed_call": call, "last_signer": signer}
        signature = {"signer": signer, "step": "sign", "call": call}
        report = Report(
            id=report_id, number=1, case_id=case_id, accession=case["accession"], call=call, notice="." * 1000
        )
        report.signatures.add(**signature, signed_at={"seconds": int(at)})
        signature |= {"case_id": case_id, "case_version": 1, "comment": "", "amendment_reason": "", "signed_at": at}
        signature |= {"is_blinded": False, "machine_call": case["machine_call"], "evidence": {scan_id: case_id}}
        signature |= {"attachment_ids": str(case_id) * has_plate, "outcome": "signed", "report_id": report_id}
        self._rows[Signature].append(signature | {"report": report.SerializeToString()})
        verdict = {"analysis_id": case_id, "user": signer, "x_px": 100, "y_px": 100, "plane": 0, "given_at": at}
        verdict["verdict"] = "confirmed" if call == "positive" else "rejected"
        self._rows[Verdict] += [verdict | {"finding_id": f"c{rank}"} for rank in (1, 2, 3)]
        row = {"case_id": case_id, "report_id": report_id, "created_at": at, "attempts": 1}
        row |= {"delivered_at": at if is_delivered else None, "state": "waiting" if is_delivered else "rejected"}
        row["message"] = ReportReleased(report_id=report_id, case_id=case_id, number=1).SerializeToString()
        self._rows[Announcement] += [row | {"channel": channel} for channel in ("hl7", "webhook")]
