"""The services' settings. The command line fills them in from its options and CYTOTRIAGE_* variables."""

import re
import stat
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.lis_settings import DeliverySettings
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.runtime.urls import is_secure_url, require_secure_url

TOKEN_DAYS = 365
_ORIGIN = re.compile(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?")


def _split_at_commas(text: str) -> list[str]:
    return [each.strip() for each in text.split(",")] if text else []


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
    def bucket_file(self) -> Path:
        return self.root / "bucket.txt"

    @property
    def bucket(self) -> str:
        """The address of the bucket that holds the slides. It is empty if this folder holds them."""
        return self.bucket_file.read_text("utf-8").strip() if self.bucket_file.exists() else ""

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
class ServiceSettings:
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
class SignOnSettings:
    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: str = field(default="", repr=False)
    """Empty for a public client."""
    iap_audience: str = ""
    """Several are separated by commas, since each backend of a load balancer has its own."""

    @property
    def iap_audiences(self) -> list[str]:
        return _split_at_commas(self.iap_audience)

    def __post_init__(self) -> None:
        if self.oidc_issuer or self.oidc_client_id or self.oidc_client_secret:
            require_secure_url(self.oidc_issuer, "--oidc-issuer")
            require(
                not re.search(r"[?#]|//[^/]*@|/\.well-known/", self.oidc_issuer),
                "--oidc-issuer must be the issuer alone, with no password, query or /.well-known/ path.",
            )
            require(self.oidc_client_id, "--oidc-issuer needs --oidc-client-id.")
        require(
            all(re.fullmatch(r"/projects/\d+/\S+", each) for each in self.iap_audiences),
            "--iap-audience must look like /projects/PROJECT_NUMBER/global/backendServices/SERVICE_ID.",
        )


@dataclass(frozen=True)
class WebSettings:
    host: str = "127.0.0.1"
    port: int = 8080
    public_url: str = ""
    tls_cert: Path | None = None
    tls_key: Path | None = None
    allowed_origins: str = ""
    """The sites whose pages may call the API with a token, separated by commas."""
    policy: SignOutPolicy = field(default_factory=SignOutPolicy)
    sign_on: SignOnSettings = field(default_factory=SignOnSettings)
    announcing: DeliverySettings = field(default_factory=DeliverySettings)

    def __post_init__(self) -> None:
        if not is_secure_url(self.url) or urlsplit(self.url).path:
            fix = "Give --public-url https://NAME, with no path, and either --tls-cert or a proxy that serves HTTPS."
            raise RefusedError(Refusal.BAD_INPUT, f"Beyond this machine, sign-ins and slides need HTTPS. {fix}")
        for origin in self.origins:
            require(
                is_secure_url(origin) and _ORIGIN.fullmatch(origin),
                f"In --allowed-origins, {origin!r} must be https://NAME or http://localhost:PORT, with no path or *.",
            )

    @property
    def origins(self) -> list[str]:
        """The allowed origins as a browser spells them."""
        spelt = (each.lower().removesuffix("/") for each in _split_at_commas(self.allowed_origins))
        return [each.removesuffix(":443" if each.startswith("https:") else ":80") for each in spelt]

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.public_url.rstrip("/") or f"http{'s' * bool(self.tls_cert)}://{host}:{self.port}"

    @property
    def has_single_sign_on(self) -> bool:
        return self.sign_on != SignOnSettings()
