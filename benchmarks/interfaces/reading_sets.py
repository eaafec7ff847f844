"""Makes the reading sets that are timed. Each function returns the request that names what it made."""

from functools import cache

from sqlalchemy import update

from benchmarks.interfaces.bench import USER
from benchmarks.interfaces.laboratory import FIRST_ID, accession
from benchmarks.interfaces.server import Server
from cytotriage.cases.db.case_tables import Scan
from tests.cases.reading_sets.readers import give, invite

USUAL_SLIDES = 60


def to_create(server: Server) -> dict:
    """A set needs scans whose images are kept. These have none, so they are only marked as kept."""
    case_ids = range(FIRST_ID, FIRST_ID + USUAL_SLIDES * server.bench.size.scale)
    with server.bench.database.writing() as session:
        session.execute(update(Scan).where(Scan.case_id.in_(case_ids)).values(images_removed_at=None))
    return {"name": f"Set {server.bench.serial}", "key": "signed", "slides": [*map(accession, case_ids)]}


def new_set(server: Server) -> dict:
    return {"set_id": server.api.CreateReadingSet(**to_create(server))["set_id"]}


def closed_set(server: Server) -> dict:
    server.api.CloseReadingSet(**(request := new_set(server)))
    return request


def new_round(server: Server) -> dict:
    return server.api.InviteReader(**new_set(server), reader=USER)


@cache
def finished_set(server: Server) -> dict:
    """One reader has read it with the machine's help, and without."""
    request = new_set(server)
    for assisted in True, False:
        reading_id = invite(server.api, request["set_id"], server.api, assisted=assisted)
        while reading_id:
            reading_id = give(server.api, reading_id, ("positive", "unsatisfactory")[server.bench.serial % 7 == 0])
    server.api.CloseReadingSet(**request)
    return request


def new_reading(server: Server) -> dict:
    """Of case 1, whose slide has pixels."""
    made = server.api.CreateReadingSet(name=f"Set {server.bench.serial}", slides=[accession(1)])
    return {"reading_id": invite(server.api, made["set_id"], server.api, assisted=True)}
