"""The options of the API and its integrations, and the functions that turn options into settings."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from cytotriage.cli.options import Command, require_extra, setting, together
from cytotriage.runtime.lis_settings import DeliverySettings, Hl7Settings
from cytotriage.runtime.settings import SignOnSettings, WebSettings
from cytotriage.runtime.sign_out_policy import SignOutPolicy


def _option(
    flag: str, metavar: str, text: str, *, needs: tuple[str, str] | None = None
) -> Callable[[Command], Command]:
    """Returns a text option. `needs` names an extra and one of its modules, which the option requires."""

    def check(context: click.Context, option: click.Parameter, value: str) -> str:
        if value and needs:
            require_extra(*needs)
        return value.strip()  # a secret that was stored from a file often ends in a newline

    return setting(flag, metavar=metavar, default="", help=text, callback=check)


_SSO, _HL7 = ("sso", "authlib"), ("hl7", "hl7")
_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

time_zone_option = _option("--time-zone", "NAME", "The laboratory's zone, as Europe/Vienna.  [default: this machine's]")
hl7_options = together(
    _option("--hl7-orders", "PLACE", "Take orders at mllp://HOST:PORT or mllps://, or from a folder.", needs=_HL7),
    _option("--hl7-results", "PLACE", "Send results to mllp://HOST:PORT or mllps://, or into a folder.", needs=_HL7),
    setting("--hl7-profile", type=_EXISTING_FILE, help="The laboratory's names and codes for HL7 and FHIR, in TOML."),
    setting("--hl7-cert", type=_EXISTING_FILE, help="This end's certificate chain for mllps://."),
    setting("--hl7-key", type=_EXISTING_FILE, help="The certificate's key, if that is in another file."),
    setting("--hl7-ca", type=_EXISTING_FILE, help="The authority that signed the other end's certificate."),
    setting("--hl7-trust-network", is_flag=True, help="Allow MLLP beyond this machine without TLS or certificates."),
)
integration_options = together(
    _option("--oidc-issuer", "URL", "Sign people in through this OpenID Connect provider.", needs=_SSO),
    _option("--oidc-client-id", "ID", "The client id that is registered with the provider."),
    _option("--oidc-client-secret", "SECRET", "Use the variable: other users can read a command line."),
    _option("--iap-audience", "PATH,...", "Accept those whom Google's Identity-Aware Proxy signed in.", needs=_SSO),
    _option("--webhook-url", "URL", "Post each released report's id here.", needs=("webhook", "standardwebhooks")),
    _option("--webhook-secret", "SECRET", "Signs those posts: whsec_ and a key in base64. Use the variable."),
    _option("--results-topic", "PATH", "Publish the id to projects/P/topics/T.", needs=("cluster", "psycopg")),
    hl7_options,
    time_zone_option,
)


Settings = TypeVar("Settings")

report_profile_option = setting(
    "--report-profile", type=_EXISTING_FILE, help="The reports' letterhead and standard comments, in TOML."
)
web_options = together(
    setting("--public-url", metavar="URL", default="", help="The browsers' address, if not --host and --port."),
    setting("--tls-cert", type=_EXISTING_FILE, help="Serve HTTPS with this certificate chain."),
    setting("--tls-key", type=_EXISTING_FILE, help="The certificate's key, if that is in another file."),
    _option("--allowed-origins", "URL,...", "Let these sites' pages call the API with a token."),
    report_profile_option,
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


def pop_settings(kind: type[Settings], given: dict[str, Any], **others: Any) -> Settings:
    """Makes a dataclass from the options that are named for its fields, and removes them."""
    names = [field.name for field in fields(kind) if field.name in given and field.name not in others]  # type: ignore[arg-type]
    return kind(**{name: given.pop(name) for name in names}, **others)


def pop_web_settings(given: dict[str, Any], port: int) -> WebSettings:
    announcing = pop_settings(DeliverySettings, given, hl7=pop_settings(Hl7Settings, given))
    policy = pop_settings(SignOutPolicy, given, channels=announcing.channels)
    parts = {"policy": policy, "sign_on": pop_settings(SignOnSettings, given), "announcing": announcing}
    return pop_settings(WebSettings, given, host=given["host"], port=port, **parts)
