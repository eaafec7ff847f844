"""Makes and reads sets through the API."""

from base64 import b64encode

from sqlalchemy import select

from cytotriage.cases.db.reading_tables import Reading, SetSlide

ADDED = {"finding_id": "a12345678", "verdict": "confirmed", "x_px": 200, "y_px": 300}


def from_table(organiser, text, key="glass", name="Validation"):
    return organiser.CreateReadingSet(
        name=name, key=key, content=b64encode(text.encode()).decode(), file_name="glass.csv"
    )


def next_reading(reader, set_id):
    return "".join(each["next_reading_id"] for each in reader.GetReadingSet(set_id=set_id)["set"]["rounds"])


def invite(organiser, set_id, reader, *, assisted):
    """Returns the reader's first reading."""
    organiser.InviteReader(set_id=set_id, reader=reader.name, assisted=assisted)
    return next_reading(reader, set_id)


def give(reader, reading_id, call, reading_s=30, **fields):
    """Returns the next reading."""
    if call == "positive":
        reader.SetReadingVerdicts(reading_id=reading_id, verdicts=[ADDED])
    return reader.FinishReading(reading_id=reading_id, call=call, reading_s=reading_s, **fields)["next_reading_id"]


def scan_of(lab, reading_id):
    """Looks in the database, since no reply tells a reader."""
    with lab.rig.database.reading() as session:
        return session.scalar(select(SetSlide.scan_id).join(Reading).where(Reading.id == reading_id))
