"""Times the daily tally, and orders and results over MLLP, in a database that holds years of cases."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from hl7.client import MLLPClient
from sqlalchemy import insert, select, update

from cytotriage.api.announcing import Announcer
from cytotriage.api.ordering import start_ordering
from cytotriage.cases import worklist
from cytotriage.cases.database import Database
from cytotriage.cases.review_tables import Announcement, Signature
from cytotriage.cases.status import ERA_S
from cytotriage.cases.tables import Case
from cytotriage.cases.tally import daily_tally
from cytotriage.cloud.integrations import Announcing, Hl7
from cytotriage.cloud.settings import DataFolder
from cytotriage.lis.profile import Profile
from cytotriage.v1.cases_pb2 import Report, ReportReleased
from tests.lis.peers import Receiver, field, order
from tests.quality.records import DAY_S, MONDAY_AT, Records
from tests.stack.processes import run_command
from tests.stack.servers import LOOPBACK, free_port

CASES_A_DAY = 120


def fill(database: Database, cases: int) -> str:
    """All but the last 200 are signed and delivered. Gives the day before the last."""
    records, announcements = Records(), []
    for number in range(cases):
        at, is_open = MONDAY_AT + number * DAY_S / CASES_A_DAY, number >= cases - 200
        case_id = records.case(f"C{number}", "to_read" if is_open else "signed", at)
        records.rows[Case][-1] |= {"ordered_at": at, "is_imported": True, "rank": at if is_open else 3 * ERA_S - at}
        records.scan("negative", at=at, case_id=case_id)
        if not is_open:
            records.sign(case_id, f"reviewer-{number % 4}", "negative", "negative", at)
            signature = {"signer": "reviewer", "step": "sign", "call": "negative", "signed_at": {"seconds": int(at)}}
            report = Report(
                id=str(number),
                number=1,
                case_id=case_id,
                accession=f"C{number}",
                call="negative",
                signatures=[signature],
            )
            records.rows[Signature][-1] |= {"report_id": report.id, "report": report.SerializeToString()}
            row = {"channel": "hl7", "case_id": case_id, "report_id": report.id, "created_at": at, "delivered_at": at}
            announcements.append(row | {"message": ReportReleased(number=1).SerializeToString()})
    records.store(database)
    with database.writing() as session:
        session.execute(insert(Announcement), announcements)
    return f"{datetime.fromtimestamp(at - DAY_S, UTC):%Y-%m-%d}"


def cpu_so_far_s() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def show(what: str, work: Callable[[], object], each_of: int = 1) -> None:
    cpu_s, wall_s = cpu_so_far_s(), time.perf_counter()
    work()
    cpu_ms, wall_ms = (1000 * s / each_of for s in (cpu_so_far_s() - cpu_s, time.perf_counter() - wall_s))
    print(f"{what:64}{cpu_ms:9.1f} ms CPU{wall_ms:9.1f} ms")


def time_tally(database: Database, day: str, what: str) -> None:
    with database.reading() as session:
        daily_tally(session, day, "UTC", 1000)
        show(f"The tally's page, {what}", lambda: daily_tally(session, day, "UTC", 1000))
        show("The worklist's counts", lambda: worklist.counts(session))


def time_traffic(database: Database, messages: int) -> None:
    with ExitStack() as stack:
        start_ordering(stack, database, Hl7(f"mllp://:{(port := free_port())}"), Profile(), None)
        client, receiver = stack.enter_context(MLLPClient(LOOPBACK, port)), stack.enter_context(Receiver())
        orders, answers = [order(f"N{number}") for number in range(messages)], []
        for what in "An order, sent and acknowledged", "The same again":
            show(what, lambda: answers.extend(map(client.send_message, orders)), messages)
        assert {field(each, "MSA-1") for each in answers} == {"AA"}
        with database.writing() as session:
            first = select(Announcement.id).order_by(Announcement.id).limit(messages)
            session.execute(update(Announcement).where(Announcement.id.in_(first)).values(delivered_at=None))
        announcer = Announcer(database, Announcing(hl7=Hl7(hl7_results=receiver.url)))
        show(
            f"A result, sent and acknowledged, of {messages:,} waiting", lambda: announcer.deliver_due("hl7"), messages
        )
        assert len(receiver.messages) == messages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--messages", type=int, default=500)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Database(DataFolder(Path(folder)).database)) as database:
        database.migrate()
        day = fill(database, given.cases)
        time_tally(database, day, f"{given.cases:,} cases, 200 open")
        show("cytotriage tally, in a process of its own", lambda: run_command("tally", "--data", folder, "--day", day))
        time_traffic(database, given.messages)
        with database.writing() as session:
            session.execute(update(Case).values(status="to_read"))
        time_tally(database, day, "if every case were open")


if __name__ == "__main__":
    main()
