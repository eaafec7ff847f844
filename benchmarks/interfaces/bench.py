"""What the rows of one size work on. Inputs are made when first asked for, and kept. The laboratory is a copy."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import count
from pathlib import Path

from benchmarks.interfaces import files
from benchmarks.interfaces.laboratory import FIRST_ID, accession, write_laboratory
from benchmarks.interfaces.sizes import Size
from cytotriage import SlideSpec, simulate
from cytotriage.cases import users
from cytotriage.cases.db.case_tables import Scan
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import Credential
from cytotriage.cases.migrating import migrate_database
from cytotriage.methylation.model_files import save_model
from cytotriage.runtime.settings import DataFolder
from tests.apps.api.plates import PANEL
from tests.emulator import Emulator
from tests.methylation.simulated_arrays import Platform
from tests.stack import processes

USER = "pathologist@laboratory.example"


def environment() -> dict[str, str]:
    """That of the tests, which allows only loopback. PYTHONPATH may name another release to time."""
    guarded = processes.environment({})
    return guarded | {"PYTHONPATH": os.pathsep.join(filter(None, [guarded["PYTHONPATH"], os.getenv("PYTHONPATH")]))}


class Bench:
    def __init__(self, size: Size, cache: Path, scratch: Path, stack: ExitStack) -> None:
        self.size, self.scratch, self.stack, self.environment = size, scratch, stack, environment()
        self._cache, self._serials = cache, count(1)

    def __getitem__(self, name: str) -> object:
        """For the names in braces in a row."""
        return getattr(self.size if hasattr(self.size, name) else self, name)

    def _kept(self, name: str, make: Callable[..., object], *arguments: object) -> Path:
        if not (path := self._cache / name).exists():
            print(f"Making {path}", file=sys.stderr)
            shutil.rmtree(making := self._cache / "making", ignore_errors=True)
            making.mkdir(parents=True)
            make(making / name, *arguments)
            (making / name).rename(path)
        return path

    def _sized(self, name: str, make: Callable[..., object], *arguments: object) -> Path:
        return self._kept(f"{self.size.name}-{name}", make, *arguments)

    def _run(self, *arguments: object) -> None:
        processes.run_command(*arguments, settings=self.environment)

    @property
    def serial(self) -> int:
        return next(self._serials)

    @property
    def out(self) -> Path:
        return self.scratch / f"out-{self.serial}"

    @property
    def tiny_slide(self) -> Path:
        return self._kept("tiny.ndpi", simulate, SlideSpec(diameter_mm=0.6, cells=60, ds_cells=2, seed=files.SEED))

    @property
    def full_slide(self) -> Path:
        return self._kept("full.ndpi", simulate, SlideSpec(ds_cells=400, scanner="violet", seed=files.SEED))

    @property
    def slide(self) -> Path:
        """With `ds_cells`."""
        small = SlideSpec(diameter_mm=5, ds_cells=self.size.ds_cells, seed=files.SEED)
        return self.full_slide if self.size.scale > 1 else self._sized("slide.ndpi", simulate, small)

    @property
    def full_slides(self) -> Path:
        return self._sized("full", files.write_copies, self.full_slide, self.size.scale)

    @property
    def tiny_slides(self) -> Path:
        return self._sized("tiny", files.write_copies, self.tiny_slide, self.size.cases_a_day)

    @property
    def cohort(self) -> Path:
        return self._sized("cohort.csv", files.write_cohort, self.size.patients, files.SEED)

    @property
    def million_rows(self) -> Path:
        return self._kept("million.csv", files.write_cohort, 1_000_000, files.SEED)

    @property
    def panel_cohort(self) -> Path:
        def make(path: Path) -> None:
            self._run("methylation", "simulate", "panel", path, "--samples", self.size.samples, "--seed=7")

        return self._sized("panel.csv", make)

    @property
    def plates(self) -> Path:
        return self._sized("plates.txt", files.write_plates, self.size.scale)

    @property
    def panel(self) -> Path:
        return self._kept("panel.json", partial(save_model, PANEL))

    @property
    def epic(self) -> Path:
        return self._sized("epic", files.write_array_samples, self.size.scale)

    @property
    def idats(self) -> Path:
        return self._sized("idats", lambda folder: Platform(20_000, files.SEED).write_cohort(folder, self.size.arrays))

    @property
    def bundles(self) -> Path:
        return self._sized("bundles", files.write_bundles, min(2 * self.size.scale, 16))

    @cached_property
    def bucket(self) -> str:
        emulator = self.stack.enter_context(Emulator(self.scratch / "emulator"))
        self.environment |= emulator.create_only_env
        return emulator.provision("laboratory").bucket

    @cached_property
    def data(self) -> Path:
        flat = self._sized("without-pyramid.tiff", files.write_without_pyramid, self.slide)
        kept = self._sized("laboratory", write_laboratory, self.size, self.tiny_slide, self.slide, flat)
        root = shutil.copytree(kept, self.scratch / "data")
        with closing(Database(DataFolder(root).database)) as database:
            migrate_database(database)
            with database.writing() as session:
                users.set_user(session, "benchmark", USER, ["pathologist", "admin"])
        return root

    @cached_property
    def database(self) -> Database:
        return self.stack.enter_context(closing(Database(DataFolder(self.data).database)))

    @cached_property
    def backups(self) -> Path:
        return self.out

    @property
    def backed_up(self) -> Path:
        if not self.backups.exists():
            self._run("backup", self.backups, "--data", self.data)
        return self.backups

    @property
    def case_sheet(self) -> Path:
        rows = (f"SHEET-{each},Family{each},Anna,{each},1980-02-29" for each in range(self.size.cases_a_day))
        (path := self.scratch / "cases.csv").write_text("\n".join(["Accession,Surname,First name,MRN,DOB", *rows]))
        return path

    def new_token(self) -> tuple[Credential, str]:
        with self.database.writing() as session:
            return users.create_token(session, "benchmark", USER, "", 1)

    @property
    def token_id(self) -> int:
        return self.new_token()[0].id

    @property
    def open_case_id(self) -> int:
        """Another each time."""
        return FIRST_ID + (self.size.days - self.size.open_days) * self.size.cases_a_day + self.serial

    @property
    def signed_accession(self) -> str:
        return accession(FIRST_ID + self.size.cases // 3 + self.serial)

    @property
    def export_list(self) -> Path:
        (path := self.out).write_text(
            "\n".join(["Accession", *(accession(FIRST_ID + n) for n in range(self.size.exported_cases))])
        )
        return path

    def scan_of(self, case_id: int | None) -> Scan:
        """For None, an unmatched one."""
        with self.database.reading() as session:
            return session.query(Scan).filter_by(case_id=case_id, is_dismissed=False).first()

    @property
    def open_scan_id(self) -> str:
        return self.scan_of(self.open_case_id).id

    @property
    def last_day(self) -> str:
        return f"{datetime.fromtimestamp(self.scan_of(FIRST_ID + self.size.cases - 1).scanned_at, UTC):%Y-%m-%d}"

    @property
    def first_day_age(self) -> str:
        """An age that about a day's cases have reached, however old the cached laboratory is."""
        first_day = datetime.fromtimestamp(self.scan_of(FIRST_ID).scanned_at, UTC)
        return f"{(datetime.now(UTC) - first_day).days - 1}d"
