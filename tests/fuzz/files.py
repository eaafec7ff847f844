"""The other files and messages that are parsed here."""

import asyncio
import bz2
import gzip
import json
import lzma
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cytotriage.admin.backup.archive import Archive
from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.apps.uploader.grouping import FileHints
from cytotriage.apps.uploader.journal import Journal, UploadState
from cytotriage.cases.db.database import Database
from cytotriage.cases.migrating import migrate_database
from cytotriage.common.errors import RefusedError
from cytotriage.detection.models.bundle import load_bundle
from cytotriage.detection.tiling import Target, Window
from cytotriage.lis import mllp
from cytotriage.lis.acknowledgements import read_acknowledgement
from cytotriage.lis.order_messages import looks_whole, split_file
from cytotriage.lis.profile import Profile
from cytotriage.methylation.arrays.beta_tables.betas import read_betas, write_betas
from cytotriage.methylation.arrays.idat import read_pair
from cytotriage.methylation.measurements import Measurements
from cytotriage.methylation.model_files import load_model, model_json
from cytotriage.pipeline import wire
from cytotriage.reports.slide.output_folder import TABLE_FILE, ReportFolder
from cytotriage.runtime.storage.manifest import parse_manifest
from cytotriage.runtime.storage.store import StoredCopyError
from cytotriage.slides import Box
from cytotriage.training.annotations import read_annotations
from cytotriage.training.examples import Example, ExampleSet
from cytotriage.v1.work_pb2 import Candidates
from tests.fuzz.mutations import BINARY, JSON, TEXT, Subject, flip, set_word, truncate, zero_sectors
from tests.methylation.simulated_arrays import write_idat
from tests.slides import builders

TESTS = Path(__file__).parents[1]
RELEASED = TESTS / "pipeline/released"
_ORDER = (
    "MSH|^~\\&|LIS|LAB|CYTOTRIAGE|LAB|20260131093000+0100||OML^O21^OML_O21|M1|P|2.5.1||||||UNICODE UTF-8\r"
    "PID|1||111^^^WARD^MR~7^^^A&1.2&ISO||Weiß^Anna\\T\\Eva||19800229|F\rORC|NW|P1^LIS|C26-1||||^^^^^S\r"
    "TQ1|1||||||||S\rOBR|1|P1^LIS|C26-1|P16KI67^Dual stain^L|||202601300815\rOBX|1|CWE|HPVGT||16^HPV16~18\r"
    "SPM|1|C26-1&LAB||SELF\r"
).encode()


def file_subject(path, read, ways, structure=(), *, may_differ=True, named=None):
    """`read` gives something to compare. Without a checksum a change may give another valid file."""
    expected = read()

    def judge(content):
        path.write_bytes(content)
        try:
            found = read()
        except RefusedError as error:
            assert (named or path.name) in error.message, error.message
            assert len(error.message) < 1000
            assert "MemoryError" not in error.message
            return "refused"
        assert may_differ or found == expected, "it gives other values"
        return "same" if found == expected else "another valid file"

    return Subject(path.read_bytes(), judge, ways, structure)


def idat(folder):
    numbers = np.random.default_rng(0).integers(300, 9000, 2000)
    for path, means in (folder / "red.idat", numbers[::-1]), (folder / "a.idat", numbers):
        write_idat(path, 10_000_000 + numbers.cumsum(), means)

    def read():
        found, _ = read_pair(path, folder / "red.idat")
        # It has no checksum, so a few means may change unseen.
        return len(found.means), np.count_nonzero(found.means != np.resize(numbers, len(found.means))) < 32

    return file_subject(path, read, BINARY, [range(100)], may_differ=False)


def betas(pack, folder):
    values = np.random.default_rng(0).beta(0.5, 0.5, (3, 200)).astype(np.float32)
    table = Measurements(["a", "b", "c"], [f"cg{number:08}" for number in range(200)], values, "beta")
    write_betas(table, path := folder / ("a.csv" if pack else "a.parquet"))
    path.write_bytes((pack or bytes)(path.read_bytes()))
    return file_subject(path, lambda: read_betas(path).values.tobytes(), BINARY, may_differ=not pack)


def r_matrix(folder):
    (path := folder / "a.rda").write_bytes(
        lzma.decompress((TESTS / "methylation/r_files/reference-xz.rda").read_bytes())
    )
    return file_subject(path, lambda: read_betas(path).values.tobytes(), BINARY)


def tile(suffix, folder):
    Image.fromarray(builders.picture(64, 64)).save(path := folder / f"a{suffix}")
    size = path.stat().st_size
    return file_subject(path, lambda: Example("a", True, path).pixels().tobytes(), BINARY, [range(200), range(size)])


def annotations(suffix, folder):
    class Cutter:
        def cut(self, slide, patient, marks, sha256):
            return marks

    builders.ndpi(folder / "a.ndpi", builders.picture(256, 64))
    square = {"type": "Polygon", "coordinates": [[[9, 9], [50, 9], [50, 50], [9, 50], [9, 9]]], "plane": {"z": 0}}
    feature = {"geometry": square, "properties": {"classification": {"name": "DS"}, "measurements": {"z_um": 0}}}
    circle = "<annotation><x>900</x><y>800</y><radius>7000</radius></annotation>"
    ndpa = f"<annotations><ndpviewstate><title>DS</title><z>0</z>{circle}</ndpviewstate></annotations>"
    (path := folder / f"a.ndpi{suffix}").write_text(ndpa if suffix == ".ndpa" else json.dumps({"features": [feature]}))

    def read():
        read_annotations(path, None, Cutter(), found := ExampleSet())
        return found.examples

    return file_subject(path, read, TEXT if suffix == ".ndpa" else JSON)


def bundle(name, ways, folder):
    for file, content in load_bundle().files.items():
        (folder / file).write_bytes(content)
    return file_subject(folder / name, lambda: load_bundle(folder), ways, may_differ=False, named=folder.name)


def methylation_model(folder):
    path = Path(shutil.copy(RELEASED / "methylation-model-1.json", folder))
    return file_subject(path, lambda: (model := load_model(path)).digest + model_json(model).encode().hex(), JSON)


def manifest(folder):
    path = Path(shutil.copy(RELEASED / "manifest-1.json", folder))
    return file_subject(path, lambda: parse_manifest(path.read_bytes()).SerializeToString(), JSON, named="manifest")


def backup_index(folder):
    (snapshot := folder / "snapshots/20270102T100000.000Z").mkdir(parents=True)
    path = Path(shutil.copy(RELEASED / "backup-1.json", snapshot / "backup.json"))

    def read():
        archive = Archive(folder)
        archive.verify(lambda share: None)
        return archive.snapshots[archive.choose()]

    return file_subject(path, read, JSON)


def journal(folder):
    path, files = folder / "journal.db", {f"{number}.ndpi": (9, number) for number in range(30)}
    with closing(Journal(path, "gs://a")) as written:
        scan = written.begin("0.ndpi", "a" * 64, is_refused=False, has_moved_from=bool)
        written.finish(scan.id, files, is_whole=False)
        written.save_contents({name: (stamp, FileHints("1.2.3")) for name, stamp in files.items()})

    def read():
        with closing(Journal(path, "gs://a")) as opened:
            assert opened.standing({"new.ndpi": (9, 99)}) == UploadState.UNSENT
            return opened.standing(files), opened.read_contents(), opened.crashes(files)

    used = [range(at, at + 64) for at in range(0, path.stat().st_size, 64) if any(path.read_bytes()[at : at + 64])]
    return file_subject(path, read, BINARY, used, named="journal")


def result(folder):
    measures = ("squamous_cells", "coverage", "out_of_focus_fraction", "obscured_fraction", "background_stain")
    stored = dict.fromkeys(("borderline", "ds_cells", "positive_tiles", "mpp", "exhaustive", "software_version"), 1)
    stored |= {"file": "a.ndpi", "call": "positive", "qc": dict.fromkeys(measures, 1), "reasons": ["damaged"]}
    stored |= {"thick_groups": [], "slide": {"sha256": "a"}, "model": {"digest": "b"}}
    (path := folder / "a.result.json").write_text(json.dumps(stored))

    def read():
        (reports := ReportFolder(folder)).write_table()
        return (folder / TABLE_FILE).read_bytes(), reports._may_write("a", stored)

    return file_subject(path, read, JSON)


def candidates(folder):
    window = Window(Target(Box(0, 0, 32, 32), 0, is_candidate=True), builders.picture(160, 160), is_whole=True)
    whole = Candidates(batches=[wire.write_batch([window])]).SerializeToString()
    name = wire.checksummed("candidates/a-0", whole)

    def judge(content):
        try:
            (found,) = wire.read_batch(wire.read_candidates(name, content).batches[0])
        except StoredCopyError:
            return "refused"
        assert found.target == window.target
        assert np.array_equal(found.pixels, window.pixels)
        return "same"

    return Subject(whole, judge, BINARY)


def hl7(folder):
    migrate_database(database := Database(folder / "orders.db"))
    desk = OrderHandler(database, Profile(), None)

    async def frames(content):
        (reader := asyncio.StreamReader()).feed_data(content + mllp.framed(_ORDER))
        reader.feed_eof()
        found = [await mllp.read_frame(reader)]
        while found[-1] != _ORDER:  # whatever came before it, the next message arrives whole
            found.append(await mllp.read_frame(reader))
        return found

    def judge(content):
        looks_whole(content)
        read_acknowledgement(content.replace(b"PID|1", b"MSA|AA"), desk.profile)
        messages = {*asyncio.run(frames(content)), *split_file(content)} - {_ORDER}
        answers = [read_acknowledgement(each, desk.profile) for sent in sorted(messages) for each in desk.answers(sent)]
        assert all(answers), "an answer cannot be read"
        return "same" if all(each.is_accepted for each in answers) else "refused"

    return Subject(mllp.framed(_ORDER), judge, TEXT)


SUBJECTS = {
    each.__name__.replace("_", "-"): each
    for each in (idat, r_matrix, methylation_model, manifest, backup_index, journal, result, candidates, hl7)
}
SUBJECTS |= {f"betas-{each.__name__}": partial(betas, each.compress) for each in (gzip, bz2, lzma)}
SUBJECTS |= {f"tile-{each}": partial(tile, f".{each}") for each in ("png", "jpg", "tif", "bmp", "webp")}
SUBJECTS |= {each: partial(annotations, f".{each}") for each in ("geojson", "ndpa")}
SUBJECTS |= {
    "betas-parquet": partial(betas, None),
    "bundle-card": partial(bundle, "bundle.json", JSON),
    "bundle-network": partial(bundle, "finder.onnx", [flip, set_word, truncate, zero_sectors]),
}
