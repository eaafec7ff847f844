import re

import requests
from playwright.sync_api import expect

from tests.apps.dashboard.lab import Client


def test_an_administrator_adds_a_user_with_a_link_and_a_token_and_revokes_it(lab, signed_in):
    admin, name = signed_in(lab, "admin"), "lis@example.org"
    page, secret = admin.page, admin.dialog.get_by_label("Copy it now")
    page.get_by_role("link", name="Users").click()
    admin.button("Add user").click()
    admin.type(name)
    admin.dialog.get_by_label("Agent").check()
    admin.check_accessibility()
    admin.button("Save").click()
    row = page.locator("tr", has_text=name)

    row.get_by_role("button", name="Sign-in link").click()
    assert Client(secret.input_value()).call("AccessService/GetSession")["user"]["roles"] == ["agent"]
    admin.check_accessibility()
    admin.close_dialog()

    row.get_by_role("button", name="New token").click()
    admin.type("<i>LIS</i>")
    admin.check_accessibility()
    admin.press("Enter")
    with requests.Session() as http:
        http.trust_env, http.headers["Authorization"] = False, f"Bearer {secret.input_value()}"
        admin.close_dialog()
        expect(row).to_contain_text("<i>LIS</i>")
        admin.check_accessibility()
        assert http.get(lab.url).ok
        row.get_by_role("button", name="Revoke").click()
        admin.check_accessibility()
        admin.button("Revoke").click()
        expect(row).not_to_contain_text("LIS")
        assert http.get(lab.url).status_code == 401

    page.get_by_role("link", name="Audit trail").click()
    page.get_by_label("User", exact=True).fill(admin.name)
    admin.press("Enter")
    expect(page.locator("tbody")).not_to_contain_text("first-user")
    expect(page.locator("tbody")).to_contain_text("Revoke token")
    admin.check_accessibility()


def test_each_role_is_shown_only_what_it_may_do(lab, signed_in):
    case = lab.add_case(ds_cells=2)
    reviewer = signed_in(lab)
    expect(reviewer.page.get_by_role("navigation", name="Main")).to_have_text(
        re.compile("^WorklistStaining(Plates)?Tally$")
    )
    reviewer.visit("/users")
    reviewer.sees("Your roles do not allow")
    reviewer.check_accessibility()
    reviewer.expect_errors("401")
    reviewer.button("Log out").click()
    reviewer.sees("You are not signed in")

    admin = signed_in(lab, "admin")
    admin.open_case(case)
    admin.press("c", "s")
    expect(admin.page.locator(".verdict:not(:empty), dialog")).to_have_count(0)
    for name in "Confirm", "Add cell", "Sign":
        expect(admin.button(name)).to_have_count(0)
    signed_in(lab, "agent").sees("do not allow you to use the dashboard")


def test_a_reader_sets_a_password_from_a_link_and_then_signs_in_alone(lab, signed_in):
    admin, reader, password = signed_in(lab, "admin"), signed_in(lab), "quince lantern drizzle"
    page = reader.page
    reader.expect_errors("40[01]")

    def sign_in_with(text):
        page.get_by_label("User name").fill(reader.name)
        page.get_by_label("Password").fill(text)
        reader.press("Enter")

    reader.button("Set a password").click()
    for first, second, problem in (password, "other", "differ"), ("password12345", "password12345", "too easy"):
        reader.dialog.get_by_label("New password").fill(first)
        reader.dialog.get_by_label("Repeat it").fill(second)
        reader.press("Enter")
        expect(reader.dialog.get_by_role("alert")).to_contain_text(problem)
    reader.check_accessibility()
    for label in "New password", "Repeat it":
        reader.dialog.get_by_label(label).fill(password)
    reader.press("Enter")
    reader.sees("Your password is set")
    reader.button("Log out").click()
    reader.sees("You are not signed in")
    sign_in_with("a wrong password")
    reader.sees("The name or the password is wrong")
    reader.check_accessibility()
    sign_in_with(password)
    reader.button(reader.name).click()
    expect(reader.dialog.get_by_label("Current password")).to_be_focused()
    assert not [address for address in reader.addresses if "quince" in address]

    admin.visit("/users")
    row = admin.page.locator("tr", has=admin.page.get_by_text(reader.name, exact=True))
    row.get_by_role("button", name="Edit").click()
    admin.dialog.get_by_label("Full name").fill("Maria Lang")
    admin.dialog.get_by_label("Title").fill("Cytologist")
    admin.button("Save").click()
    expect(row).to_contain_text("Maria Lang, Cytologist")
    expect(row.get_by_role("cell", name="Set", exact=True)).to_be_visible()
