"""Rows that a laboratory would have stored, with times of the test's choosing."""

import random
import secrets
from collections import defaultdict
from datetime import UTC, datetime

from sqlalchemy import insert

from cytotriage.cases.db.case_tables import Analysis, Case, RegisteredModel, Scan
from cytotriage.cases.db.database import insert_into
from cytotriage.cases.db.review_tables import Signature, User

HOUR_S, DAY_S, WEEK_S = 3600, 86_400, 7 * 86_400
MONDAY_AT = datetime(2025, 1, 6, tzinfo=UTC).timestamp()  # of 2025-W02
POSITIVE, NEGATIVE, UNSATISFACTORY = "positive", "negative", "unsatisfactory"
_FIRST_ID = 100_000  # clear of the rows that the product numbers


class Records:
    def __init__(self):
        self.rows = defaultdict(list)

    def case(self, accession=None, status="signed", status_at=MONDAY_AT):
        case_id = _FIRST_ID + len(self.rows[Case])
        row = {"id": case_id, "accession": accession or f"C25-{case_id}", "status": status, "status_at": status_at}
        self.rows[Case].append(row)
        return case_id

    def scan(self, *calls, at=MONDAY_AT, case_id=None, scanner="scanner-1", brown=0.5, red=0.4, takes_s=60, **columns):
        """With an analysis for each call. None is one that gave no result."""
        scan_id = secrets.token_hex(16)
        times = {"scanned_at": at, "received_at": at, "queued_at": at, "finished_at": takes_s and at + takes_s}
        row = {"id": scan_id, "state": "analysed", "scanner": scanner, "file": "a.ndpi", "case_id": case_id}
        self.rows[Scan].append(row | times | {"is_dismissed": False} | columns)
        for call in calls:
            row = {"id": _FIRST_ID + len(self.rows[Analysis]), "scan_id": scan_id, "model_digest": "d", "options": b""}
            row["finished_at"] = times["finished_at"] if call else None
            self.rows[Analysis].append(
                row | {"call": call, "brown_density": call and brown, "red_density": call and red}
            )

    def sign(self, case_id, signer, call, machine_call, at=MONDAY_AT, step="sign", blinded=False, outcome="signed"):
        row = {"case_id": case_id, "case_version": len(self.rows[Signature]), "signer": signer, "step": step}
        row |= {"call": call, "machine_call": machine_call, "signed_at": at, "is_blinded": blinded, "outcome": outcome}
        row["report_id"] = f"{row['case_version']:032x}" if row["outcome"] == "signed" else None
        self.rows[Signature].append(row | {"comment": "", "amendment_reason": "", "evidence": {}})

    def store(self, database):
        with database.writing() as session:
            session.add(RegisteredModel(digest="d", card={}, registered_at=0))
            for name in {row["signer"] for row in self.rows[Signature]}:
                session.execute(insert_into(session, User).values(name=name, roles="reviewer").on_conflict_do_nothing())
            session.flush()
            for table in Case, Scan, Analysis, Signature:
                if self.rows[table]:
                    session.execute(insert(table.__table__), self.rows[table])


def programme(weeks, cases_a_week, starts_at=MONDAY_AT, seed=1):
    """Two scanners. In the last four weeks, the second's brown fades and its positivity halves."""
    records, rng = Records(), random.Random(seed)
    for week in range(weeks):
        batch = rng.uniform(-0.008, 0.008)
        for index in range(cases_a_week):
            at = starts_at + week * WEEK_S + rng.randrange(5) * DAY_S + rng.uniform(8, 16) * HOUR_S
            scanner = "api" if rng.random() < 0.01 else f"scanner-{1 + index % 2}"
            is_faded = scanner == "scanner-2" and week >= weeks - 4
            brown = rng.gauss(0.52 + batch - 0.1 * is_faded, 0.06) * (rng.random() > 0.01)
            red = rng.gauss(0.41 + batch, 0.05) * (rng.random() > 0.005)
            call = POSITIVE if rng.random() < (0.18 if is_faded else 0.42) else NEGATIVE
            if not (brown and red) or rng.random() < 0.02:
                call = UNSATISFACTORY
            is_open = week == weeks - 1 and rng.random() < 0.2
            case_id = records.case(status="to_read" if is_open else "signed", status_at=at)
            takes_s = rng.uniform(100, 500)
            records.scan(call, at=at, case_id=case_id, scanner=scanner, brown=brown, red=red, takes_s=takes_s)
            if not is_open:
                _read(records, rng, case_id, call, at + HOUR_S * rng.lognormvariate(2.6, 0.7))
    return records


def _read(records, rng, case_id, machine_call, at):
    reader, is_blinded = rng.randint(1, 4), rng.random() < 0.1
    is_different = rng.random() < reader * (0.04 if is_blinded else 0.008)
    call = (POSITIVE if machine_call == NEGATIVE else NEGATIVE) if is_different else machine_call
    step = {NEGATIVE: "reread", POSITIVE: "countersign"}.get(call) if rng.random() < 0.15 else None
    outcome = f"to_{step}" if step else "signed"
    records.sign(case_id, f"reviewer-{reader}", call, machine_call, at, blinded=is_blinded, outcome=outcome)
    if step:
        records.sign(case_id, "countersigner-1", rng.choice([call, machine_call]), machine_call, at + 5 * HOUR_S, step)
