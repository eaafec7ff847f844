"""Signing in with a password."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from argon2 import PasswordHasher
from sqlalchemy import select, update

from cytotriage.apps.web.application import CSRF_HEADER
from cytotriage.cases import passwords
from cytotriage.cases.db.review_tables import AuditEvent, Credential, User
from cytotriage.cases.restores import note_restore
from tests.apps.api.lab import ApiError, Client
from tests.pipeline.conftest import embedded_only

FIRST, SECOND = "quince lantern drizzle é", "walrus pebble anthem"
NAME = "dr-lang"


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "_HASHER", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))


@pytest.fixture
def admin(lab):
    lab.user(NAME)
    return lab.user("admin-1", "admin")


def browser(lab):
    client = Client(lab.url, NAME, "")
    client.http.headers = {CSRF_HEADER: "1"}
    return client


def by_link(lab, admin):
    (client := browser(lab)).http.get(admin.CreateSignInLink(user=NAME)["url"]).raise_for_status()
    return client


def by_password(lab, password, name=NAME, **headers):
    """Returns the signed-in browser, or None."""
    reply = (client := browser(lab)).http.post(
        f"{lab.url}/sign-in", {"name": name, "password": password}, headers=headers
    )
    assert reply.status_code in (200, 401)
    return client if reply.ok else None


def change(lab, table, **values):
    with lab.rig.database.writing() as session:
        session.execute(update(table).values(values))


def test_a_link_sets_a_password_and_a_new_link_resets_it(lab, admin):
    assert not by_password(lab, "")
    first = by_link(lab, admin)
    assert first.GetSession()["password_step"] == "set"
    first.SetPassword(password=FIRST)
    second = by_password(lab, FIRST.replace("é", "e\u0301"), " DR-Lang ")
    assert (second.GetSession()["user"]["has_password"], first.GetSession()["password_step"]) == (True, "change")
    with lab.rig.database.reading() as session:
        assert session.get(User, NAME).password_hash.startswith("$argon2id$")
        assert "quince" not in str(session.scalars(select(AuditEvent.detail)).all())

    unused_link = admin.CreateSignInLink(user=NAME)["url"]
    by_link(lab, admin).SetPassword(password=SECOND)
    assert [bool(by_password(lab, each)) for each in (FIRST, SECOND)] == [False, True]
    assert [each.http.get(lab.url).status_code for each in (first, second)] == [401, 401]
    assert requests.get(unused_link).status_code == 401


@embedded_only
def test_only_a_fresh_link_sets_a_password_without_the_old_one(lab, admin):
    stale = by_link(lab, admin)
    change(lab, Credential, created_at=time.time() - 3601)
    for client in stale, lab.user(NAME):
        with pytest.raises(ApiError, match="cannot set a password"):
            client.SetPassword(password=FIRST)
    (client := by_link(lab, admin)).SetPassword(password=FIRST)
    with pytest.raises(ApiError, match="current password is wrong"):
        client.SetPassword(password=SECOND)
    client.SetPassword(password=SECOND, old_password=FIRST)
    assert by_password(lab, SECOND)


@embedded_only
def test_a_weak_password_is_refused(lab, admin):
    admin.SetUser(name=NAME, roles=["reviewer"], version=1, full_name="Xenobia Quarrington")
    client = by_link(lab, admin)
    for weak in "r8#Lq!2vZp", "password12345", "a" * 100, "Xenobia Quarrington", "cytotriage2026", FIRST * 6:
        with pytest.raises(ApiError, match=r"12 to 128 characters|too easy to guess"):
            client.SetPassword(password=weak)


def test_guesses_are_limited_even_at_the_same_time_and_a_link_lifts_the_limit(lab, admin):
    def wrong_tries():
        return len(admin.ListAuditEvents(action="wrong_password")["events"])

    by_link(lab, admin).SetPassword(password=FIRST)
    with ThreadPoolExecutor(8) as threads:
        assert not any(threads.map(lambda number: by_password(lab, f"guess {number}"), range(8)))
    assert (wrong_tries(), by_password(lab, FIRST)) == (passwords.FREE_TRIES, None)
    change(lab, User, password_tried_at=time.time() - 61)
    assert (by_password(lab, "guess"), wrong_tries()) == (None, passwords.FREE_TRIES + 1)
    change(lab, User, password_tried_at=time.time() - 61)
    assert not by_password(lab, FIRST)
    change(lab, User, password_tried_at=time.time() - 121)
    assert by_password(lab, FIRST) and not by_password(lab, "guess") and by_password(lab, FIRST)
    change(lab, User, password_tried_at=0, password_failures=100)
    assert not by_password(lab, FIRST)
    by_link(lab, admin).SetPassword(password=SECOND)
    assert by_password(lab, SECOND)


def test_a_refusal_tells_nothing_of_the_name_and_stores_nothing_that_was_typed(lab, admin):
    by_link(lab, admin).SetPassword(password=FIRST)
    names = NAME, "admin-1", "nobody", SECOND, "a\0b", "a" * 9000
    replies = [requests.post(f"{lab.url}/sign-in", {"name": name, "password": "guess"}) for name in names]
    assert len({(each.status_code, each.text, len(each.cookies)) for each in replies}) == 1
    assert "walrus" not in admin.http.get(f"{lab.url}/audit.csv").text
    assert not by_password(lab, FIRST, **{"Sec-Fetch-Site": "cross-site"})


@embedded_only
def test_a_password_ends_with_the_users_roles_and_with_a_restore(lab, admin):
    by_link(lab, admin).SetPassword(password=FIRST)
    admin.SetUser(name=NAME, roles=[], version=1)
    admin.SetUser(name=NAME, roles=["reviewer"], version=2)
    assert not by_password(lab, FIRST)
    by_link(lab, admin).SetPassword(password=FIRST)
    admin.SetUser(name=NAME, roles=["pathologist"], version=3)
    assert by_password(lab, FIRST)
    with lab.rig.database.writing() as session:
        note_restore(session, is_live=True)
    assert not by_password(lab, FIRST)


@embedded_only
def test_a_full_name_and_a_title_stay_until_others_are_given(admin):
    admin.SetUser(name=NAME, roles=["reviewer"], version=1, full_name=" Maria  Lang ", title="Cytologist")
    user = admin.SetUser(name=NAME, roles=["pathologist"], version=2, title="")["user"]
    assert (user["full_name"], user["title"]) == ("Maria Lang", "")
    with pytest.raises(ApiError, match="printable"):
        admin.SetUser(name=NAME, roles=["reviewer"], version=3, full_name="Lang\u202e")
