"""The options of the API and its integrations, and the functions that turn options into settings."""

from collections.abc import Callable
from pathlib import Path

import click

from cytotriage.cli.options import Command, require_extra, setting, together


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
    _option("--iap-audience", "PATH", "Accept those whom Google's Identity-Aware Proxy signed in.", needs=_SSO),
    _option("--webhook-url", "URL", "Post each released report's id here.", needs=("webhook", "standardwebhooks")),
    _option("--webhook-secret", "SECRET", "Signs those posts: whsec_ and a key in base64. Use the variable."),
    _option("--results-topic", "PATH", "Publish the id to projects/P/topics/T.", needs=("cluster", "psycopg")),
    hl7_options,
    time_zone_option,
)
