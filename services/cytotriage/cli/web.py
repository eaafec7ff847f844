"""The options of the API, which `serve` and `run api` share."""

from dataclasses import fields
from typing import Any, TypeVar

import click

from cytotriage.cli.integrations import _EXISTING_FILE, integration_options
from cytotriage.cli.options import setting, together
from cytotriage.runtime.lis_settings import DeliverySettings, Hl7Settings
from cytotriage.runtime.settings import SignOnSettings, WebSettings
from cytotriage.runtime.sign_out_policy import SignOutPolicy

Settings = TypeVar("Settings")

web_options = together(
    setting("--public-url", metavar="URL", default="", help="The browsers' address, if not --host and --port."),
    setting("--tls-cert", type=_EXISTING_FILE, help="Serve HTTPS with this certificate chain."),
    setting("--tls-key", type=_EXISTING_FILE, help="The certificate's key, if that is in another file."),
    setting("--countersign-positives", is_flag=True, help="A pathologist must sign each positive."),
    setting(
        "--reread-share",
        default=SignOutPolicy.reread_share,
        help="The share of negatives to hold for a second reader, if there is one.",
    ),
    setting(
        "--max-slides-a-day",
        type=click.IntRange(0),
        default=SignOutPolicy.max_slides_a_day,
        help="The most slides that one person may sign in any 24 hours. 0 is no limit.",
    ),
    integration_options,
)


def take(kind: type[Settings], given: dict[str, Any], **others: Any) -> Settings:
    """Makes a dataclass from the options that are named for its fields, and removes them."""
    names = [field.name for field in fields(kind) if field.name in given and field.name not in others]  # type: ignore[arg-type]
    return kind(**{name: given.pop(name) for name in names}, **others)


def take_web(given: dict[str, Any], port: int) -> WebSettings:
    announcing = take(DeliverySettings, given, hl7=take(Hl7Settings, given))
    policy = take(SignOutPolicy, given, channels=announcing.channels)
    parts = {"policy": policy, "sign_on": take(SignOnSettings, given), "announcing": announcing}
    return take(WebSettings, given, host=given["host"], port=port, **parts)
