"""The pages of someone who is not signed in. They are unstyled, since the style sheet too needs a sign-in."""

import html
from http import HTTPStatus

from starlette.responses import HTMLResponse, Response

_ASK_FOR_LINK = (
    "Open the link that <code>cytotriage serve</code> printed, or ask an administrator for one. "
    "On the server, <code>cytotriage access link NAME</code> makes one."
)
# It is plain text, so that the browser neither suggests the last person's address nor restores it.
_FORM = (
    '<form method="post" action="/sign-in"><label>Your e-mail address '
    '<input name="email" inputmode="email" autocomplete="off" size="40" required autofocus></label> '
    "<button>Sign in</button></form>"
)
_LEAVE_GOOGLE = (
    '<p>To use another account, <a href="https://accounts.google.com/Logout" target="_blank">sign out of Google</a>, '
    'and then <a href="/?gcp-iap-mode=CLEAR_LOGIN_COOKIE">start again</a>.</p>'
)
# It has no form-action, which browsers also apply to the redirect to the provider.
_FORM_POLICY = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'"


def refusal_page(problem: str, sign_in_url: str | None) -> Response:
    advice = f'<a href="{html.escape(sign_in_url)}">Sign in</a>' if sign_in_url else _ASK_FOR_LINK
    return _page(problem, f"<p>{advice}</p>", {})


def address_page(problem: str, *, is_behind_iap: bool) -> Response:
    return _page(problem, _FORM + _LEAVE_GOOGLE * is_behind_iap, {"Content-Security-Policy": _FORM_POLICY})


def _page(problem: str, rest: str, headers: dict[str, str]) -> Response:
    body = f"<main><h1>cytotriage</h1><p>{html.escape(problem)}</p>{rest}</main>"
    page = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in to cytotriage</title>{body}</html>'
    return HTMLResponse(page, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer", **headers})
