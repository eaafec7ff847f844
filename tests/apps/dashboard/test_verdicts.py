"""No verdict is lost, given blind, or sent under another's name."""

from playwright.sync_api import expect

from tests.apps.dashboard.lab import MARKER

SET_VERDICTS = "**/SetVerdicts"


def test_a_lost_connection_and_a_reload_lose_no_verdict(lab, signed_in):
    case, reader = lab.add_case(ds_cells=4), signed_in(lab)
    api = lab.client(reader.name)
    reader.expect_errors("net::ERR_|Tile .* failed")
    reader.open_case(case)
    reader.context.set_offline(True)
    reader.judge("c", "c")
    reader.press("z")
    reader.judge("x", "u")
    expect(reader.save_state).to_have_text("5 verdicts not sent yet")
    reader.press("s")
    reader.sees("You cannot sign until")
    reader.button("Log out").click()
    expect(reader.dialog).to_contain_text("5 verdicts will stay")
    reader.check_accessibility()
    reader.close_dialog()
    assert MARKER not in reader.page.evaluate("JSON.stringify(localStorage)")

    reader.context.route(SET_VERDICTS, lambda route: route.abort())
    reader.context.set_offline(False)
    reader.page.reload()
    expect(reader.page.locator(".verdict:not(:empty)")).to_have_text(["Confirmed", "Rejected", "Unsure"])
    assert not api.verdicts(case)
    reader.context.unroute(SET_VERDICTS)
    expect(reader.save_state).to_have_text("Saved")
    assert api.verdicts(case) == {"c1": "confirmed", "c2": "rejected", "c3": "unsure"}


def test_verdicts_outlast_the_session_and_wait_for_their_own_reader(lab, signed_in):
    case, reader, colleague = lab.add_case(ds_cells=3), signed_in(lab), lab.add_user("reviewer")
    reader.expect_errors("401|Tile .* failed")
    reader.open_case(case)
    reader.context.request.post(f"{lab.url}/sign-out", headers={"X-Cytotriage-Csrf": "1"})
    reader.judge("c")
    reader.sees("Your session has ended")
    expect(reader.page.get_by_role("link", name="Sign in")).to_have_attribute("href", "/sign-in")
    reader.check_accessibility()

    other_tab = reader.context.new_page()
    other_tab.goto(lab.link(colleague))
    expect(other_tab.locator(".save-state")).to_have_text("Saved")
    other_tab.close()
    reader.page.bring_to_front()
    reader.judge("x")
    expect(reader.save_state).to_have_text("2 verdicts not sent yet")

    reader.sign_in()
    expect(reader.save_state).to_have_text("Saved")
    assert lab.client(reader.name).verdicts(case) == {"c1": "confirmed", "c2": "rejected"}
    assert not lab.client(colleague).verdicts(case)


def test_a_verdict_that_the_server_refuses_is_announced_and_holds_up_no_other(lab, signed_in):
    case, reader = lab.add_case(ds_cells=3), signed_in(lab)
    refusal = {"code": "invalid_argument", "message": "A verdict is not known."}
    reader.expect_errors("400")
    reader.context.route(
        SET_VERDICTS,
        lambda route: (
            route.fulfill(status=400, json=refusal) if "unsure" in route.request.post_data else route.fallback()
        ),
    )
    reader.open_case(case)
    reader.judge("c", "u", "x")
    reader.sees("A verdict was not saved")
    expect(reader.save_state).to_have_text("Saved")
    assert lab.client(reader.name).verdicts(case) == {"c1": "confirmed", "c3": "rejected"}


def test_a_picture_that_did_not_load_is_neither_rejected_nor_viewed(lab, signed_in):
    case, reader = lab.add_case(ds_cells=3, thick_groups=2), signed_in(lab)
    reader.expect_errors("net::ERR_")
    reader.context.route("**/crop.jpg?*", lambda route: route.abort())
    reader.page.clock.install()
    reader.open_case(case)
    reader.press("x")
    reader.sees("its picture was not in view")
    reader.press("r", "g")
    first_place = next(each for each in lab.client(reader.name).findings(case) if each["cause"])
    expect(reader.current).to_have_id(f"finding-{first_place['id']}")
    reader.page.clock.run_for(2000)
    expect(reader.save_state).to_have_text("Saved")
    assert not lab.client(reader.name).verdicts(case)

    reader.context.unroute("**/crop.jpg?*")
    expect(reader.current).to_have_attribute("data-verdict", "viewed")


def test_a_long_gallery_holds_few_tiles_and_keeps_verdicts_given_while_it_loads(lab, signed_in):
    case, reader = lab.add_case(diameter_mm=2, cells=500, ds_cells=200), signed_in(lab)
    api, held = lab.client(reader.name), []
    last = api.findings(case)[-1]
    reader.context.route(
        "**/ListCells",
        lambda route: route.fallback() if route.request.post_data_json["page_size"] else held.append(route),
    )
    with reader.page.expect_request(lambda request: '"page_size":0' in (request.post_data or "")):
        reader.open_case(case)
    reader.sees("Loading the rest")
    stale = api.call("CellService/ListCells", analysis_id=last["analysis_id"])
    reader.judge("c")
    expect(reader.save_state).to_have_text("Saved")
    held[0].fulfill(json=stale)
    reader.sees("1 confirmed")
    reader.press("End")
    expect(reader.current).to_have_id(f"finding-{last['id']}")
    expect(reader.current).to_be_in_viewport()
    assert reader.tiles.count() < 60


def test_a_late_reply_never_takes_a_reader_from_the_case_that_they_are_on(lab, signed_in):
    case, reader, held = lab.add_case(ds_cells=2), signed_in(lab), []
    for method in "ClaimNextCase", "SignCase":
        reader.context.route(f"**/{method}", lambda route: held.append(route))
    with reader.page.expect_request("**/ClaimNextCase"):
        reader.press("n")
    reader.open_case(case)
    held.pop().fulfill(json={"case_id": case.id + 1})
    reader.judge("c")
    reader.open_dialog("s", f"Sign {case.accession}")
    with reader.page.expect_request("**/SignCase"):
        reader.press("p", "Control+Enter")
    reader.press("Escape")
    expect(reader.dialog).to_have_attribute("aria-busy", "true")
    reader.visit("/plates")
    expect(reader.dialog).to_have_count(0)
    held.pop().fallback()
    reader.sees("is signed positive")
    assert (reader.page.url.endswith("/plates"), held) == (True, [])

    reader.open_case(case)
    reader.context.unroute("**/SignCase")
    reader.open_dialog("s", "Amend")
    reader.press("p")
    reader.button("Sign").click()
    reader.sees(f"Upheld by {reader.name}")
