"""The services' settings. The command line fills them in from its options and CYTOTRIAGE_* variables."""

import stat
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from urllib.parse import urlsplit

from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.integrations import Announcing, SignOn, is_secure_url
from cytotriage.study.programme.period import choose_period

TOKEN_DAYS = 365


def laboratory_zone(name: str) -> tzinfo | None:
    """Returns the named time zone. For an empty name it returns None, which `datetime` takes as local time."""
    return choose_period(time_zone=name).zone if name else None


@dataclass(frozen=True)
class DataFolder:
    """The layout of the folder in which `serve` stores everything."""

    root: Path

    @property
    def database(self) -> Path:
        return self.root / "cytotriage.db"

    @property
    def journal(self) -> Path:
        return self.root / "upload-journal.db"

    @property
    def lock(self) -> Path:
        return self.root / "serve.lock"

    @property
    def address(self) -> Path:
        """The file that holds the dashboard's URL, as of the last start."""
        return self.root / "address.txt"

    @property
    def slides(self) -> Path:
        return self.root / "store"

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def incoming(self) -> Path:
        """The folder that is watched for slides by default."""
        return self.root / "incoming"

    def make_private(self) -> None:
        """Closes the database and objects to other accounts. The root may stay open, so that a scanner can write."""
        self.database.touch()  # SQLite gives its other files the mode of this one
        self.slides.mkdir(exist_ok=True)
        self.work.mkdir(exist_ok=True)
        for path in self.database, self.slides, self.work:
            path.chmod(path.stat().st_mode & ~stat.S_IRWXO)


@dataclass(frozen=True)
class Connections:
    """The addresses of a cluster's database, queue and buckets. A service leaves empty those it does not need."""

    database_url: str = field(default="", repr=False)
    redis_url: str = field(default="", repr=False)
    bucket: str = ""
    work_bucket: str = ""
    subscription: str = ""

    def require(self, *names: str) -> None:
        if lacking := [f"CYTOTRIAGE_{name.upper()}" for name in names if not getattr(self, name)]:
            raise RefusedError(Refusal.BAD_INPUT, f"Set {', '.join(lacking)}, or give the options of the same names.")


@dataclass(frozen=True)
class Running:
    """How a service runs, in a cluster or alone."""

    host: str
    port: int | None
    """The port for probes and metrics."""
    threads: int | None
    models: tuple[Path, ...]
    cache_gib: float
    device: str = "cpu"
    methylation_models: tuple[Path, ...] = ()

    @property
    def cache_bytes(self) -> int:
        return round(self.cache_gib * 2**30)


@dataclass(frozen=True)
class Policy:
    """A laboratory's rules for sign-out."""

    countersign_positives: bool = False
    reread_share: float = 0.1
    max_slides_a_day: int = 0
    """The most slides that one person may sign in any 24 hours. 0 is no limit."""
    channels: tuple[str, ...] = ()
    """The channels on which each released report is announced."""
    time_zone: str = ""

    def __post_init__(self) -> None:
        laboratory_zone(self.time_zone)
        require(0 <= self.reread_share <= 1, "--reread-share must be from 0 to 1.")


@dataclass(frozen=True)
class Web:
    host: str = "127.0.0.1"
    port: int = 8080
    public_url: str = ""
    tls_cert: Path | None = None
    tls_key: Path | None = None
    policy: Policy = field(default_factory=Policy)
    sign_on: SignOn = field(default_factory=SignOn)
    announcing: Announcing = field(default_factory=Announcing)

    def __post_init__(self) -> None:
        if not is_secure_url(self.url) or urlsplit(self.url).path:
            fix = "Give --public-url https://NAME, with no path, and either --tls-cert or a proxy that serves HTTPS."
            raise RefusedError(Refusal.BAD_INPUT, f"Beyond this machine, sign-ins and slides need HTTPS. {fix}")

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.public_url.rstrip("/") or f"http{'s' * bool(self.tls_cert)}://{host}:{self.port}"

    @property
    def has_single_sign_on(self) -> bool:
        return self.sign_on != SignOn()
