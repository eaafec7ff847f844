"""A real browser, and a provider that always admits the last person without asking."""

from contextlib import ExitStack

import pytest
import requests
from playwright.sync_api import expect

from cytotriage.apps.api.server import start_api
from cytotriage.apps.web.single_sign_on import IAP_HEADER
from cytotriage.cases.users import set_user
from cytotriage.runtime.settings import SignOnSettings, WebSettings
from tests.apps.api.provider import CLIENT_ID, EMAIL
from tests.apps.api.test_single_sign_on import IAP_AUDIENCE, iap_token, provider  # noqa: F401
from tests.pipeline.conftest import embedded_only
from tests.stack.servers import free_port

COLLEAGUE = "colleague@lab.example"


@pytest.fixture
def start(rig):
    with rig.database.writing() as session:
        for name in EMAIL, COLLEAGUE:
            set_user(session, "test", name, ["reviewer"])

    def run(sign_on):
        web = WebSettings(port=free_port(), sign_on=sign_on)
        start_api(stack, web, rig.database, rig.slides, rig.copies, None, [])
        return web.url

    with ExitStack() as stack:
        yield run


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def sign_in_as(page, address):
    page.get_by_role("link", name="Sign in").click()
    type_address(page, address)


def type_address(page, address):
    page.get_by_label("Your e-mail address").fill(address)
    page.get_by_role("button", name="Sign in").click()


def only_the_last_person_returns(page, url):
    expect(page.locator(".user")).to_have_text(EMAIL)
    page.get_by_role("button", name="Log out").click()
    sign_in_as(page, COLLEAGUE)
    expect(page.locator("main")).to_contain_text(f"signed in as {EMAIL}")
    assert page.goto(url).status == 401
    sign_in_as(page, f" {EMAIL.title()}")
    expect(page.locator(".user")).to_have_text(EMAIL)


@embedded_only
def test_a_provider_that_remembers_the_last_person_admits_nobody_else_as_them(start, provider, page):  # noqa: F811
    url = start(SignOnSettings(provider.url, CLIENT_ID))
    page.goto(url)  # with no cookies, as after a browser has cleared them
    sign_in_as(page, COLLEAGUE)
    expect(page.locator("main")).to_contain_text(f"signed in as {EMAIL}")
    expect(page.locator("main")).to_have_css("max-width", "416px")  # the page's policy admits its style
    type_address(page, EMAIL)
    with page.expect_request(lambda request: "login_hint=colleague" in request.url):
        only_the_last_person_returns(page, url)


@embedded_only
def test_behind_iap_a_browser_needs_its_own_session_and_a_program_does_not(start, provider, page):  # noqa: F811
    url, assertion = start(SignOnSettings(iap_audience=IAP_AUDIENCE)), {IAP_HEADER: iap_token(provider)}
    page.set_extra_http_headers(assertion)
    assert (page.goto(url).status, requests.get(url, headers=assertion).status_code) == (401, 200)
    sign_in_as(page, EMAIL)
    only_the_last_person_returns(page, url)
    page.set_extra_http_headers({IAP_HEADER: iap_token(provider, email=COLLEAGUE)})
    assert page.goto(url).status == 401
    for headers, form in (
        (assertion | {"Sec-Fetch-Site": "cross-site"}, {"email": EMAIL}),
        (assertion, {"email": EMAIL, "more": "a" * 5000}),
        (assertion, b"\xff"),
        ({IAP_HEADER: iap_token(provider, aud="other")}, {"email": EMAIL}),
        ({}, {"email": EMAIL}),
    ):
        reply = requests.post(f"{url}/sign-in", form, headers=headers)
        assert (reply.status_code, len(reply.cookies)) == (401, 0)
