"""Settings for exchanging orders and results with a laboratory system: HL7, a webhook and Pub/Sub."""

import base64
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.runtime.urls import is_loopback, require_secure_url

WEBHOOK = "webhook"
PUBSUB = "pubsub"
HL7 = "hl7"
CHANNEL_OPTIONS = {WEBHOOK: "--webhook-url", PUBSUB: "--results-topic", HL7: "--hl7-results"}
MLLP_PORT = 2575
_KEY_BYTES = range(24, 65)  # as Standard Webhooks asks


class MllpAddress(NamedTuple):
    host: str
    port: int
    has_tls: bool


@dataclass(frozen=True)
class Hl7Settings:
    hl7_orders: str = ""
    hl7_results: str = ""
    hl7_profile: Path | None = None
    hl7_cert: Path | None = None
    hl7_key: Path | None = None
    hl7_ca: Path | None = None
    hl7_trust_network: bool = False

    def __post_init__(self) -> None:
        orders, results = self.orders, self.results
        otherwise = "If the network itself is protected, say so with --hl7-trust-network."
        if isinstance(orders, MllpAddress):
            require(self.hl7_cert or not orders.has_tls, "--hl7-orders mllps:// needs --hl7-cert.")
            require(
                (orders.has_tls and self.hl7_ca) or self.hl7_trust_network or is_loopback(orders.host),
                f"Anyone who reaches --hl7-orders could send orders. Use mllps:// with --hl7-ca. {otherwise}",
            )
        if isinstance(results, MllpAddress):
            require(
                results.has_tls or self.hl7_trust_network or is_loopback(results.host),
                f"--hl7-results would send patients' results unencrypted. Use mllps://. {otherwise}",
            )
        require(not orders or orders != results, "--hl7-orders and --hl7-results must be different places.")
        require(self.hl7_cert or not self.hl7_key, "--hl7-key needs --hl7-cert.")

    @property
    def orders(self) -> MllpAddress | Path | None:
        return _parse_endpoint(self.hl7_orders, "--hl7-orders")

    @property
    def results(self) -> MllpAddress | Path | None:
        return _parse_endpoint(self.hl7_results, "--hl7-results")


@dataclass(frozen=True)
class DeliverySettings:
    webhook_url: str = field(default="", repr=False)
    """Kept out of the repr, since its path or query may be a credential."""
    webhook_secret: str = field(default="", repr=False)
    results_topic: str = ""
    hl7: Hl7Settings = field(default_factory=Hl7Settings, repr=False)

    def __post_init__(self) -> None:
        if self.webhook_url or self.webhook_secret:
            require_secure_url(self.webhook_url, "--webhook-url")
            require(
                len(self.webhook_key) in _KEY_BYTES,
                "--webhook-secret must be whsec_ and then 24 to 64 random bytes in base64. "
                "Make one with: echo whsec_$(openssl rand -base64 32)",
            )
        require(
            not self.results_topic or re.fullmatch(r"projects/[^/\s]+/topics/[^/\s]+", self.results_topic),
            "--results-topic must be given as projects/PROJECT/topics/NAME.",
        )

    @property
    def channels(self) -> tuple[str, ...]:
        targets = {WEBHOOK: self.webhook_url, PUBSUB: self.results_topic, HL7: self.hl7.hl7_results}
        return tuple(name for name, target in targets.items() if target)

    @property
    def webhook_key(self) -> bytes:
        """The decoded secret. Empty if the secret is not base64."""
        encoded = self.webhook_secret.removeprefix("whsec_")
        try:
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            return b""


def _parse_endpoint(text: str, option: str) -> MllpAddress | Path | None:
    if not text:
        return None
    if not re.search(r"://|:\d+$", text):
        return Path(text).expanduser().resolve()
    match = re.fullmatch(r"mllp(s?)://(?:\[([\da-f:]+)\]|([\w.-]*))(?::(\d{1,5}))?/?", text.lower())
    if not match or not 0 < (port := int(match[4] or MLLP_PORT)) < 65536:
        raise RefusedError(Refusal.BAD_INPUT, f"{option} must be mllp://HOST:PORT, mllps://HOST:PORT or a folder.")
    return MllpAddress(match[2] or match[3] or "127.0.0.1", port, bool(match[1]))
