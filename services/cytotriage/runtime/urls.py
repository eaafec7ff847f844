"""Checks that an address is HTTPS, or else on this machine."""

import ipaddress
import re
from urllib.parse import urlsplit

from cytotriage.common.errors import require


def is_https(url: str) -> bool:
    return urlsplit(url).scheme == "https"


def is_secure_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_whole = bool(parts.hostname) and parts.port != 0 and url.isprintable() and not re.search(r"[ \\]", url)
    except ValueError:
        return False
    return is_whole and (is_https(url) or (parts.scheme == "http" and is_loopback(parts.hostname)))


def require_secure_url(url: str, option: str) -> None:
    require(is_secure_url(url), f"{option} must be an https:// address. http:// is accepted only on loopback.")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
