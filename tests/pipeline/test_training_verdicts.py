"""The labels that training takes from verdicts, across re-analyses."""

from cytotriage.admin.verdicts import VerdictReader, judged_marks
from cytotriage.cases import users
from cytotriage.cases.review import findings
from cytotriage.cli.options import open_slide_store
from cytotriage.pipeline.models import load_locked, publish_models
from cytotriage.training.examples import ExampleSet
from cytotriage.training.marks import MarkCutter
from cytotriage.v1.cells_pb2 import Verdict
from tests.detection.bundles import tile_bundle


def say(rig, analysis_id, **verdicts):
    with rig.database.writing() as session:
        person = users.Person.of(users.set_user(session, "test", "reader", ["reviewer"]))
        said = [Verdict(finding_id=finding_id, verdict=verdict) for finding_id, verdict in verdicts.items()]
        findings.set_verdicts(session, person, analysis_id, said)


def marks(rig, scan_id):
    with rig.database.reading() as session:
        return judged_marks(session, scan_id)[:2]


def test_a_verdict_that_was_changed_or_withdrawn_after_a_re_analysis_is_not_trained_on(rig, small_positive, tmp_path):
    scan_id = rig.upload(small_positive[0], accession="00123")
    rig.drain()
    say(rig, 1, c1="confirmed", c2="confirmed", c3="confirmed", c4="rejected")
    (first, _, third, fourth), unjudged = marks(rig, scan_id)
    assert len(unjudged) == rig.scan(scan_id)["ds_cells"] - 4 > 0
    rig.retry(scan_id)
    rig.drain()
    say(rig, 2, c1="rejected", c2="")
    assert {*marks(rig, scan_id)[0]} == {first._replace(is_positive=False), third, fourth}
    reader = VerdictReader(MarkCutter(tmp_path / "cut", for_tiles=False), {"123": "P7"}, ExampleSet(), lambda _: None)
    if rig.database.engine.dialect.name == "sqlite":
        reader.read(rig.database, open_slide_store(tmp_path, "", ""))
    else:
        reader.read(rig.database, open_slide_store(None, str(rig.database.engine.url), rig.slides.bucket.name))
    found = sorted((each.patient, each.accession, each.is_positive) for each in reader.into.examples)
    assert found == [("P7", "00123", label) for label in (False, False, True)]


def test_a_verdict_on_a_tile_stays_one_under_a_cell_network(rig, small_positive, tmp_path):
    publish_models(load_locked([tile_bundle(tmp_path / "tiles")]), rig.work, rig.database)
    scan_id = rig.upload(small_positive[0])
    rig.drain()
    with rig.database.reading() as session:
        shown = findings.machine_findings(findings.find_analysis(session, 1)[0]).values()
    without_a_nucleus = next(each for each in shown if (each.x_px, each.y_px) == (each.tile.x_px, each.tile.y_px))
    say(rig, 1, **{without_a_nucleus.id: "confirmed"})
    (tile,), _ = marks(rig, scan_id)
    assert not tile.is_cell
    publish_models(load_locked([]), rig.work, rig.database)
    rig.retry(scan_id)
    rig.drain()
    assert marks(rig, scan_id)[0] == [tile]
