"""The sign-in pages. Their style is inline, since the style sheets need a sign-in."""

import base64
import hashlib
import html
from http import HTTPStatus

from starlette.responses import HTMLResponse, Response

_PASSWORD_FORM = (
    '<form method="post" action="/sign-in"><label>User name '
    '<input name="name" autocomplete="username" autocapitalize="none" required autofocus></label> '
    '<label>Password <input name="password" type="password" autocomplete="current-password" required></label> '
    "<button>Sign in</button></form>"
    "<p>No password yet? Open the link that <code>cytotriage serve</code> printed, or ask an administrator for one. "
    "On the server, <code>cytotriage access link NAME</code> makes one.</p>"
)
# The field is of type text, so that the browser neither suggests the last person's address nor restores it.
_FORM = (
    '<form method="post" action="/sign-in"><label>Your e-mail address '
    '<input name="email" inputmode="email" autocomplete="off" required autofocus></label> '
    "<button>Sign in</button></form>"
)
_LEAVE_GOOGLE = (
    '<p>To use another account, <a href="https://accounts.google.com/Logout" target="_blank">sign out of Google</a>, '
    'and then <a href="/?gcp-iap-mode=CLEAR_LOGIN_COOKIE">start again</a>.</p>'
)
_STYLE = """
body { margin: 0; background: #f5f5f5; color: #1c1e21; font: 15px/1.5 system-ui, sans-serif; }
main { max-width: 26rem; margin: 15vh auto; padding: 1rem 2rem; background: #fff; border: 1px solid #dedfe1; }
main, input, button { border-radius: 5px; overflow-wrap: anywhere; }
h1 { font-size: 1.3rem; }
a { color: #175ea8; }
input, button { box-sizing: border-box; margin: 0.3rem 0 0.8rem; padding: 0.5rem 0.9rem; font: inherit; }
input { width: 100%; border: 1px solid #b4b7bc; }
button { border: 0; background: #175ea8; color: #fff; }
"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
# The policy has no form-action, which browsers also apply to the redirect to the provider.
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; frame-ancestors 'none'"


def refusal_page(problem: str, sign_in_url: str) -> Response:
    return _page(problem, f'<p><a href="{html.escape(sign_in_url)}">Sign in</a></p>')


def password_page(problem: str) -> Response:
    return _page(problem, _PASSWORD_FORM)


def address_page(problem: str, *, is_behind_iap: bool) -> Response:
    return _page(problem, _FORM + _LEAVE_GOOGLE * is_behind_iap)


def _page(problem: str, rest: str) -> Response:
    body = f"<main><h1>cytotriage</h1><p>{html.escape(problem)}</p>{rest}</main>"
    head = f'<meta charset="utf-8"><title>Sign in to cytotriage</title><style>{_STYLE}</style>'
    page = f'<!doctype html><html lang="en">{head}{body}</html>'
    return HTMLResponse(
        page, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer", "Content-Security-Policy": _POLICY}
    )
