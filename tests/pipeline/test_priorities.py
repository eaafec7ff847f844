"""The order of the work where there is no broker. test_messages.py has the same for Celery."""

from sqlalchemy import select

from cytotriage.cases.db.case_tables import Case, Priority, Queue
from cytotriage.cases.scans.priorities import update_priorities
from cytotriage.cases.status import refresh_cases
from cytotriage.pipeline import tasks
from cytotriage.pipeline.stages import TaskFailure
from tests.pipeline.conftest import embedded_only

REFUSAL = TaskFailure("corrupt", "It is damaged.", is_refusal=True)


def upload(rig, path, accession):
    """Each is another slide, as far as its checksum tells."""
    return rig.upload(path, file=accession, accession=accession, sha256=accession.encode().hex().zfill(64))


def set_urgent(rig, accession, is_urgent=True):
    with rig.database.writing() as session:
        case = session.scalars(select(Case).filter_by(accession=accession)).one()
        case.is_urgent = is_urgent
        refresh_cases(session, [case.id])


def queue_a_repeat(rig, path, accession):
    scan_id = upload(rig, path, accession)
    rig.commit(rig.claim(Queue.TILER), REFUSAL)
    rig.retry(scan_id)
    return scan_id


def run_next(rig):
    with rig.database.writing() as session:
        job = tasks.claim_next(session, [*Queue])
    rig.commit(job, rig.stages[job.queue](job))
    return job.scan_id, job.stage


def test_urgent_cases_go_first_then_new_scans_then_repeats(rig, tiny):
    repeat = queue_a_repeat(rig, tiny, "A")
    assert run_next(rig) == (repeat, "survey")
    new, urgent, calmed = (upload(rig, tiny, accession) for accession in "BCD")
    for accession, is_urgent in ("C", True), ("D", True), ("D", False):
        set_urgent(rig, accession, is_urgent)
        update_priorities(rig.database)
    stages = "survey", "tile", "score", "aggregate"
    expected = [(scan_id, stage) for scan_id in (urgent, new, calmed, repeat) for stage in stages]
    expected.remove((repeat, "survey"))
    assert [run_next(rig) for _ in expected] == expected


def test_a_repeat_is_urgent_only_until_its_case_has_a_report(rig, tiny):
    scan_id = queue_a_repeat(rig, tiny, "A")
    set_urgent(rig, "A")
    rig.retry(scan_id)
    assert [task.priority for task in rig.tasks()] == [Priority.URGENT]
    with rig.database.writing() as session:
        session.scalars(select(Case)).one().signed_call = "negative"
    update_priorities(rig.database)
    assert [task.priority for task in rig.tasks()] == [Priority.REPEAT]


@embedded_only
def test_starting_an_unfinished_analysis_again_keeps_its_priority(rig, tiny):
    """As a restore does, and an order that names another specimen."""
    for scan_id in queue_a_repeat(rig, tiny, "A"), upload(rig, tiny, "B"):
        rig.retry(scan_id)
    assert [task.priority for task in rig.tasks()] == [Priority.REPEAT, Priority.NEW]
