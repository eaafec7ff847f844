"""Runs an export, case by case."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from cytotriage.admin.export.output_folder import ExportFolder
from cytotriage.admin.export.rows import COLUMNS, RESULTS, SCANS, CaseRows, Row
from cytotriage.admin.export.selection import Pseudonyms, Selection
from cytotriage.admin.verdicts import judged_marks
from cytotriage.cases import audit
from cytotriage.cases.db.case_tables import Analysis, Scan
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import Verdict
from cytotriage.cases.status import CaseContents, find_case
from cytotriage.common.errors import RefusedError
from cytotriage.detection.geometry import CROP_PX, TILE_PX, downsample_for, tile_around
from cytotriage.detection.result import StoredResult
from cytotriage.pipeline.stored_slides import StoredSlides, slides_with_temporary_cache
from cytotriage.reports.spreadsheet import csv_header, csv_lines
from cytotriage.runtime.storage.store import Store, StoredCopyError
from cytotriage.slides import open_slide
from cytotriage.slides.deidentification import suffix_for, write_deidentified_copy
from cytotriage.slides.slide import Progress, Slide
from cytotriage.slides.source import SlideBytes
from cytotriage.training.marks import Mark, MarkCutter

# A TIFF states its resolution as a fraction.
_SAME_MPP = 1e-5


@dataclass(frozen=True)
class _ScanFiles:
    """An analysed scan, with what is needed to copy its slide and cut its tiles."""

    scan: Scan
    row: Row
    name: str
    result: StoredResult
    marks: Sequence[Mark]


@dataclass
class Exporter:
    database: Database
    store: Store | None
    """The slide store. It is None if neither slides nor tiles are exported."""
    names: Pseudonyms
    folder: ExportFolder
    with_slides: bool
    with_tiles: bool
    progress: Callable[[str, float], None]
    left_out: list[dict[str, str]] = field(default_factory=list)
    """The slides and tiles that could not be exported. These hold real scan ids, so they stay in the laboratory."""
    _counts: Counter[str] = field(default_factory=Counter)
    _batches: list[str] = field(default_factory=list)

    def run(self, selection: Selection) -> dict[str, int]:
        """Writes the export, and returns the number of rows, slides and tiles of each kind."""
        slide_names = {self.names.slide(case, scan) for case in selection.cases for scan in selection.scans[case.id]}
        with self.folder.filling(slide_names if self.with_slides else ()) as summary, ExitStack() as stack:
            self._audit("export_started", selection, slides=self.with_slides, tiles=self.with_tiles)
            slides = stack.enter_context(slides_with_temporary_cache(self.store)) if self.store else None
            with self._tables() as write:
                for done, case in enumerate(selection.cases):
                    show = partial(self.progress, f"case {done + 1:,} of {len(selection.cases):,}")
                    write(self._case_rows(case.id, slides, partial(_show_part, show, done, len(selection.cases))))
                self.folder.publish_tiles(self._batches)
            counts = {Path(table).stem: self._counts[table] for table in (*COLUMNS, RESULTS)}
            counts |= {kind: self._counts[kind] for kind in ("slides", "positive_tiles", "negative_tiles")}
            summary["counts"] = counts
        self._audit("export_finished", None, **counts)
        return counts

    def _audit(self, action: str, selection: Selection | None, **detail: object) -> None:
        actor, where = audit.command_line_actor(), {"folder": str(self.folder.root.resolve()), "key": self.names.key_id}
        with self.database.writing() as session:
            audit.record(session, actor, action, None, None, **where, **detail)
            if selection:
                audit.record_each(session, actor, "export_case", {case.id: where for case in selection.cases})

    @contextmanager
    def _tables(self) -> Iterator[Callable[[Iterable[tuple[str, Row]]], None]]:
        """Yields a function that writes rows. The earlier tables are replaced only once all the new ones are whole."""
        with ExitStack() as stack:
            tables = *COLUMNS, RESULTS
            files = {table: stack.enter_context((self.folder.scratch / table).open("wb")) for table in tables}
            for table, columns in COLUMNS.items():
                files[table].write(csv_header(columns).encode())

            def write(rows: Iterable[tuple[str, Row]]) -> None:
                by_table = defaultdict(list)
                for table, row in rows:
                    by_table[table].append(row)
                    self._counts[table] += 1
                for row in by_table.pop(RESULTS, ()):
                    files[RESULTS].write(json.dumps(row).encode() + b"\n")
                for table, of_table in by_table.items():
                    files[table].write(csv_lines(map(row.get, COLUMNS[table]) for row in of_table).encode())

            yield write
        for table in files:
            (self.folder.scratch / table).replace(self.folder.root / table)

    def _case_rows(self, case_id: int, slides: StoredSlides | None, progress: Progress) -> list[tuple[str, Row]]:
        progress(0)
        analysed = []
        with self.database.reading() as session:  # closed before the slides are copied, which is slow
            case = find_case(session, case_id)
            evidence = CaseContents.of(session, case)
            case_rows = CaseRows(session, case, evidence, self.names)
            rows = [*case_rows.rows()]
            for scan in evidence.scans:
                rows.append((SCANS, row := case_rows.scan_row(scan)))
                if not (analyses := evidence.analyses[scan.id]):
                    row["left_out"] = "not_analysed"
                    continue
                marks = tile_marks(session, analyses) if self.with_tiles else []
                analysed.append(_ScanFiles(scan, row, self.names.slide(case, scan), analyses[-1].stored_result, marks))
        for done, each in enumerate(analysed):
            of_scan = partial(_show_part, progress, done, len(analysed))
            if slides and self.with_slides:
                with self._leaving_out(each, "slide"):
                    self._copy_slide(slides, each, of_scan)
            if slides and each.marks:
                with self._leaving_out(each, "tiles"):
                    self._cut_tiles(slides, each)
        return rows

    @contextmanager
    def _leaving_out(self, each: _ScanFiles, part: str) -> Iterator[None]:
        try:
            yield
        except (RefusedError, StoredCopyError) as error:
            each.row.setdefault("left_out", error.reason)
            self.left_out.append({"scan": each.scan.id, "part": part, "reason": error.reason, "message": str(error)})

    def _copy_slide(self, slides: StoredSlides, each: _ScanFiles, progress: Progress) -> None:
        scan, mpp = each.scan, each.result.mpp
        path = self.folder.slides / (each.name + suffix_for(each.result.slide.format))
        if not _is_copied(path, mpp):
            path.unlink(missing_ok=True)
            data = SlideBytes(slides.find(scan.id, scan.manifest_sha256).sources)
            unchecked = self.folder.scratch / "slide"
            try:
                write_deidentified_copy(data, unchecked, mpp, progress)
                path.parent.mkdir(exist_ok=True)
                unchecked.replace(path)
            finally:
                unchecked.unlink(missing_ok=True)
        each.row["slide"] = path.relative_to(self.folder.root).as_posix()
        self._counts["slides"] += 1

    def _cut_tiles(self, slides: StoredSlides, each: _ScanFiles) -> None:
        scan, mpp = each.scan, each.result.mpp
        batch = self.folder.cut_tiles / self.names.key.pseudonym("T", repr((each.name, mpp, each.marks)))
        if not batch.exists():
            with slides.find(scan.id, scan.manifest_sha256).open(mpp) as slide:
                cut_tiles(slide, each.marks, each.row["patient"], each.row["scan"], self.folder.scratch / batch.name)
            (self.folder.scratch / batch.name).rename(batch)
        self._batches.append(batch.name)
        labels = [tile.parent.name for tile in batch.glob("*/*")]
        self._counts.update(f"{label}_tiles" for label in labels)
        each.row["tiles"] = len(labels)


def _show_part(progress: Progress, done: int, total: int, share: float) -> None:
    progress((done + share) / total)


def _is_copied(path: Path, mpp: float) -> bool:
    """Whether an earlier run copied this slide at this pixel size, which a later analysis may have corrected."""
    with suppress(RefusedError), open_slide(path) as slide:
        return math.isclose(slide.info.mpp, mpp, rel_tol=_SAME_MPP)
    return False


def tile_marks(session: Session, analyses: Sequence[Analysis]) -> list[Mark]:
    """Returns the tiles to cut from one scan's finished analyses, or an empty list if no place has a label."""
    if not session.scalar(select(exists().where(Verdict.analysis_id.in_(each.id for each in analyses)))):
        return []
    marks, unjudged, mpp = judged_marks(session, analyses[-1].scan_id)
    tiles = sorted({_as_tile(mark, mpp) for mark in marks if mark.is_positive is not None})
    # A tile's label covers all of it. So an unsure, positive or unjudged cell keeps the tile from being negative.
    unlabelled = [mark._replace(is_positive=None) for mark in marks if mark.is_positive is not False]
    return tiles + unlabelled + unjudged if tiles else []


def _as_tile(mark: Mark, mpp: float) -> Mark:
    """Returns the tile that analysis would cut around a cell, shifted if needed to hold the cell network's crop."""
    if not mark.is_cell:
        return mark
    tile, slack_px = tile_around(mark.x_px, mark.y_px, mpp), (TILE_PX - CROP_PX) / 2 * downsample_for(mpp)
    x_px, y_px = np.clip(tile[:2], np.subtract(mark[:2], slack_px), np.add(mark[:2], slack_px)).tolist()
    return Mark(x_px, y_px, mark.plane, mark.is_positive, tile.side_um, tile.side_um)


def cut_tiles(slide: Slide, marks: Sequence[Mark], patient: str, scan: str, folder: Path) -> None:
    """Writes `positive/` and `negative/` tiles, named `<patient>_<scan>-<plane>-<x>-<y>-<width>-<height>.png`."""
    examples = MarkCutter(folder, for_tiles=True).cut(slide, patient, marks, scan)
    for path, is_positive in {example.path: example.is_positive for example in examples}.items():
        labelled = folder / ("positive" if is_positive else "negative")
        labelled.mkdir(exist_ok=True)
        path.rename(labelled / f"{patient}_{path.name}")
