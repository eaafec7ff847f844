"""A simulated plate for `cytotriage demo`."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import update

from cytotriage.apps.methylation import messages
from cytotriage.apps.methylation.models import load_models
from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.database import Database
from cytotriage.cases.plates import stored_plates
from cytotriage.cases.scans.lifecycle import case_id_for, imports_cases
from cytotriage.cases.status import refresh_cases
from cytotriage.methylation.file_scoring import score_file
from cytotriage.methylation.qmsp.simulated_plate import made_up_delta_cts, plate_export
from cytotriage.v1.methylation_pb2 import AttachPlateRequest

_SELF_COLLECTED, _WITHOUT_CASE = 3, 8


def add_demo_plate(database: Database, export: Path, with_slides: Sequence[str]) -> None:
    """Stores a plate with these accessions, a few self-collected samples, and some samples that have no case."""
    (model,), actor = load_models([]), audit.command_line_actor()
    others = [f"{stored_plates.DEMO_PREFIX}{1001 + index}" for index in range(_SELF_COLLECTED + _WITHOUT_CASE)]
    delta_cts = made_up_delta_cts([*with_slides, *others], model.markers, seed=12)
    export.write_bytes(content := plate_export(delta_cts, scant=[others[2]]).encode())
    summary, plate = messages.plate_messages(score_file(model, content), export.name, content)
    with database.writing() as session:
        summary.id, is_new = stored_plates.store(session, actor, summary, plate)
        if not is_new:
            return
        for sample in plate.samples[: len(with_slides)]:  # their scans come later, so no case matches yet
            case_id = case_id_for(session, sample.score.sample)
            stored_plates.add_result(session, actor, case_id, summary, plate, sample)
        # So that the worklist begins with a slide.
        session.execute(update(Case).filter_by(accession=with_slides[0]).values(is_urgent=True))
        refresh_cases(session, [], with_slides)
        if not imports_cases(session):
            request = AttachPlateRequest(plate_id=summary.id, self_collected=others[:_SELF_COLLECTED])
            stored_plates.attach(session, actor, request)
