"""A case's patient, from an order or an import: on the case, in the search and in the audit trail."""

import json
import logging

import pytest
from sqlalchemy import select

from cytotriage.apps.api.ordering.handler import OrderHandler
from cytotriage.cases.db.case_tables import Case
from cytotriage.cases.db.review_tables import AuditEvent
from cytotriage.cases.orders.details import order_details
from cytotriage.cases.orders.patients import matching_case_ids
from cytotriage.cases.orders.sheets import read_orders
from cytotriage.common.errors import RefusedError
from cytotriage.lis.order_details import details_of
from cytotriage.lis.order_messages import read_requests
from cytotriage.lis.patients import are_different
from cytotriage.lis.profile import Profile
from cytotriage.reports.proto_json import json_fields
from tests.apps.api.lab import ApiError
from tests.apps.api.plates import named
from tests.lis.peers import ANNA, BERTA, order, patient_update
from tests.pipeline.conftest import embedded_only, empty_database  # noqa: F401
from tests.pipeline.test_formats import RELEASED, upgrade

HISTORY = [
    "NTE|1||Previous LEEP; immunosuppressed",
    "OBX|1|ST|HPVGENO||16",
    "OBX|2|CWE|19762-4^Cytology^LN||HSIL^High-grade lesion^L||||||F|||20260128",
    "SPM|1|||LBC^ThinPrep vial||||CVX^Cervix",
]
SHEET = "Accession,Last name,First name,MRN,DOB,Cytology,HPV\n"
LATER = "20260131100000+0100"


def read(*more, message=None):
    (request,) = read_requests(message or order("C1", more=more), Profile(), None)
    return json_fields(details_of(request))


def place(lab, *given, **more):
    return OrderHandler(lab.rig.database, Profile(), None).take(order(*given, **more))


def found(client, search):
    return sorted(each["accession"] for each in client.ListCases(search=search)["cases"])


def case_of(client, accession):
    return client.case(client.ListCases(search=accession)["cases"][0]["id"])


def sheet(client, *rows, **fields):
    return client.ImportCases(content=named(SHEET + "\n".join(rows))["content"], **fields)


def test_an_order_gives_its_patient_sample_notes_and_other_results():
    assert read(*HISTORY) == {
        "patient": {
            "family_name": "Müller",
            "given_name": "Anna",
            "record_numbers": [{"number": "111", "authority": "WARD"}],
            "birth_date": "1980-02-29",
            "sex": "F",
        },
        "clinician": "Eva Weiß",
        "specimen": "ThinPrep vial, Cervix",
        "collected": "2026-01-30T08:15",
        "clinical_notes": "Previous LEEP; immunosuppressed",
        "other_results": [{"name": "Cytology", "value": "High-grade lesion", "date": "2026-01-28"}],
    }


def test_notes_come_from_the_patient_the_request_and_diagnoses_but_a_results_comment_stays_with_it():
    more = ["DG1|1||R87.81^HPV positive", "OBX|1|TX|^Cytology||HSIL\\.br\\R&D||||||P", "NTE|1||CIN 3\nlikely"]
    more += [
        "OBX|2|ST|^Wrong||NILM||||||W",
        "NTE|1||Of the wrong one",
        "OBX|3|SN|^CD4||<^200|/uL",
        f"OBX|4|ED|^PDF||{'^' * 10**6}",
    ]
    message = (
        order("C1", more=more).replace(b"\rORC", b"\rNTE|1||Pregnant\rORC").replace(b"0815||||||", b"0815||||||IUD")
    )
    details = read(message=message)
    assert details["clinical_notes"] == "Pregnant\nIUD\nHPV positive"
    assert [(each["name"], each["value"]) for each in details["other_results"]] == [
        ("Cytology", "HSIL R&D (preliminary); CIN 3 likely"),
        ("CD4", "< 200 /uL"),
        ("PDF", "An attachment, which is not shown here"),
    ]


def test_a_result_of_an_earlier_sample_says_so():
    details = read("ORC|PR|P0|C0", "OBR|2|P0|C0|HPV|||20240301", "NTE|1||Old note", "OBX|1|ST|HPVGENO^HPV||18")
    assert details["other_results"] == [{"name": "HPV (earlier sample)", "value": "18", "date": "2024-03-01"}]
    assert not details["clinical_notes"]


def test_long_notes_are_cut_visibly_and_never_refuse_the_order():
    assert read(f"NTE|1||{'x' * 3000}")["clinical_notes"] == f"{'x' * 2000}…"
    assert "too long to show" in read(*[f"NTE|1||{'x' * 1000}"] * 200)["clinical_notes"]


def test_the_case_shows_the_order_and_her_other_cases_and_each_look_is_audited(lab, doctor, caplog):
    caplog.set_level(logging.DEBUG, "cytotriage")
    place(lab, "C1")
    place(lab, "C2", more=HISTORY)
    place(lab, "C3", patient=BERTA.replace("222", "111"))  # a mistyped number
    place(lab, "C4", patient=ANNA.replace("WARD", "CLINIC"))  # another hospital's number
    sheet(doctor, "C5,MUELLER,Anna,0111,1980-02-29,,")
    earlier = lab.scan("C1", cells=1)
    doctor.sign_positive(earlier)
    case_id = lab.scan("C2")
    reader, blinded = lab.user("reader"), lab.user("blinded-reader", "reviewer", "blinded")

    shown = reader.case(case_id)
    assert shown["order"] == read(*HISTORY)
    others = [(each["accession"], each.get("signed_call")) for each in shown["other_cases"]]
    assert others == [("C5", None), ("C1", "positive")]
    hidden = blinded.case(case_id)
    assert (hidden["order"], hidden["other_cases"]) == (shown["order"] | {"other_results": []}, [])
    assert "High-grade" not in json.dumps(hidden)

    admin = lab.user("admin-1", "admin")
    looks = admin.ListAuditEvents(action="view_patients")["events"]
    assert [(each["actor"], each["description"]) for each in looks[:2]] == [
        ("blinded-reader", "shown: C2"),
        ("reader", "shown: C2, C5, C1"),
    ]
    reader.ListCases(search="Novak")
    assert admin.ListAuditEvents(action="view_patients")["events"][0]["description"] == "shown: C3"
    kept = admin.http.get(f"{lab.url}/audit.csv").text + str([vars(each) for each in caplog.records])
    assert not [word for word in ("ller", "LLER", "Novak", "1980-", "LEEP") if word in kept]


def test_a_search_finds_a_name_or_a_whole_record_number(lab, doctor):
    place(lab, "C1")
    place(lab, "C2", patient="943 476 5919^^^NHS~77^^^WARD||O'Brien-Łęcka^Mary^Anne")
    sheet(doctor, "C3,Παπαδοπούλου,Άννα,A-0042,,,", "C4,Иванова,Анна,,,,", "MUL-1,,,,,,", "C5,DARCY,JOERDIS,,,,")
    expected = {
        ("müller", "Muller", "MUELLER", "anna mül", "Müller, Anna", "111", "00111"): ["C1"],
        ("obrien", "o'brien", "lecka", "anne", "9434765919", "943 476 5919", "77"): ["C2"],
        ("παπαδοπουλου", "a0042"): ["C3"],
        ("иванова анна",): ["C4"],
        ("Jördis", "D'Arcy"): ["C5"],
        ("ann",): ["C1", "C2"],
        ("mul",): ["C1", "MUL-1"],
        ("11", "müller mary", "%", "#", "ller"): [],
    }
    for searches, accessions in expected.items():
        assert {each: found(doctor, each) for each in searches} == dict.fromkeys(searches, accessions)
    assert doctor.ListCases(search="C1")["cases"][0]["patient"]["family_name"] == "Müller"
    assert not any("patient" in each for each in doctor.ListCases()["cases"])
    OrderHandler(lab.rig.database, Profile(), None).take(patient_update("111^^^WARD||Maier^Anna"))
    assert (found(doctor, "Müller"), found(doctor, "Maier")) == ([], ["C1"])
    doctor.RemoveCases(case_ids=[case_of(doctor, "C4")["case"]["id"]], reason="An error")
    lab.scan("C4")
    assert (found(doctor, "Иванова"), "patient" in case_of(doctor, "C4")["order"]) == ([], False)


@embedded_only
def test_a_changed_order_keeps_its_notes_and_makes_a_signer_look_again(lab, doctor):
    place(lab, "C1", more=HISTORY)
    seen = doctor.case(case_id := lab.scan("C1"))
    place(lab, "C1", "XO", ANNA.replace("Müller", "Maier"), sent=LATER)
    assert doctor.case(case_id)["order"] == seen["order"] | {
        "patient": seen["order"]["patient"] | {"family_name": "Maier"}
    }
    with pytest.raises(ApiError, match="aborted"):
        doctor.SignCase(case_id=case_id, version=seen["version"], call="negative")


@embedded_only
def test_a_case_that_names_two_patients_shows_neither(lab, doctor):
    place(lab, "C1", more=HISTORY)
    with pytest.raises(ApiError, match="C1 is ordered for another patient"):
        sheet(doctor, "C0,Novák,Berta,222,,,", "C1,Novák,Berta,222,,,")
    assert found(doctor, "Novák") == []
    place(lab, "C1", patient=BERTA)
    sheet(doctor, "C2,Novák,Berta,222,,NILM,")
    place(lab, "C2")
    for accession, doubt in ("C1", "ordered for two patients"), ("C2", "its import name different patients"):
        details = case_of(doctor, accession)["order"]
        assert doubt in details.pop("doubt") and not any(details.values())
    assert found(doctor, "Novák") == found(doctor, "Müller") == ["C1", "C2"]
    right = "C2,Müller,Anna,111,,HSIL,"
    sheet(doctor, right, version=sheet(doctor, right, dry_run=True)["version"])
    details = case_of(doctor, "C2")["order"]
    assert (details["clinician"], [each["value"] for each in details["other_results"]]) == ("Eva Weiß", ["HSIL"])


def test_an_import_corrects_details_but_changes_the_patient_only_after_a_preview(lab, doctor):
    def changes(client, row):
        return [(x["field"], x["old_value"], x["new_value"]) for x in sheet(client, row, dry_run=True)["changes"]]

    agent, blinded = lab.user("lis", "agent"), lab.user("blinded-reader", "reviewer", "blinded")
    first = "C1,Müller,Anna,111,1980-02-29,HSIL,16"
    assert (sheet(agent, first)["added"], sheet(agent, first)["unchanged"]) == (1, 1)
    corrected = "C1,Maier,Anna,111,1980-02-29,LSIL,"
    assert changes(doctor, corrected) == [
        ("patient", "Müller, Anna · 111 · born 1980-02-29", "Maier, Anna · 111 · born 1980-02-29"),
        ("other_results", "Cytology: HSIL", "Cytology: LSIL"),
    ]
    assert [[bool(old or new) for _, old, new in changes(each, corrected)] for each in (agent, blinded)] == [
        [False, False],
        [True, False],
    ]
    assert (sheet(agent, corrected)["updated"], sheet(agent, "C1,,,,,,")["unchanged"]) == (1, 1)
    assert changes(doctor, "C1,Maier,,,,NULL,") == changes(doctor, "C1,N/A,unknown,111,,,") == []
    assert (found(doctor, "Müller"), found(doctor, "Maier")) == ([], ["C1"])

    other = "C1,Novák,Berta,222,,,"
    with pytest.raises(ApiError, match="names another patient for C1"):
        sheet(agent, other)
    assert [name for name, *_ in changes(doctor, other)] == ["other_patient", "other_results", "hpv_genotypes"]
    sheet(doctor, other, version=sheet(doctor, other, dry_run=True)["version"])
    now = case_of(doctor, "C1")
    assert (now["order"]["patient"]["birth_date"], now["order"]["other_results"]) == ("", [])
    assert now["case"]["hpv_genotypes"] == ""
    doctor.sign_positive(lab.scan("C1", cells=1))
    assert sheet(doctor, "C1,Novák,Berta,222,1975-11-03,,")["kept"] == 1
    with lab.rig.database.reading() as session:
        assert "ller" not in str(session.scalars(select(AuditEvent.detail)).all())


@embedded_only
def test_a_corrected_import_keeps_the_orders_genotypes_and_nothing_of_the_former_patient(lab, doctor):
    wrong = "Accession,Surname,MRN,HPV,Self collected\nC1,Novák,222,18,yes\nC2,Novák,222,18,yes"
    doctor.ImportCases(content=named(wrong)["content"])
    place(lab, "C1", more=HISTORY)
    right = "C1,Müller,Anna,111,,,", "C2,Müller,Anna,111,,,"
    sheet(doctor, *right, version=sheet(doctor, *right, dry_run=True)["version"])
    cases = [case_of(doctor, each)["case"] for each in ("C1", "C2")]
    assert [(x["hpv_genotypes"], x["status"]) for x in cases] == [("16", "awaiting_scan"), ("", "awaiting_scan")]


@embedded_only
def test_an_order_that_moves_to_another_accession_leaves_no_patient_on_the_first(lab, doctor):
    place(lab, "C1", placer="P1", more=HISTORY)
    case_id = lab.scan("C1")
    place(lab, "C2", "XO", placer="P1", sent=LATER)
    assert not any(doctor.case(case_id)["order"].values())
    assert case_of(doctor, "C2")["other_cases"] == []


def test_namesakes_with_one_birth_date_are_two_patients_if_one_authority_numbers_them_apart():
    def patient(pid):
        return details_of(read_requests(order("C1", patient=pid), Profile(), None)[0]).patient

    assert are_different(patient(ANNA), patient(ANNA.replace("111", "112")))
    assert not are_different(patient(ANNA), patient(ANNA.replace("111^^^WARD", "112^^^CLINIC")))


@pytest.mark.parametrize("collected", ["1/5/2026", "1/25/26", "at home"])
def test_columns_that_identify_nobody_do_not_refuse_a_file(collected):
    orders, notes = read_orders(f"Accession,Patient,Collected,HPV\nC1,P-007,{collected},16\n".encode(), "a.csv")
    assert (orders["C1"].genotypes, orders["C1"].details) == (["16"], None)
    assert "Not used: Patient, Collected." in notes
    assert any(each.startswith("No collection date was taken. a.csv, line 2") for each in notes)


def test_a_sheet_gives_the_same_fields_as_an_order():
    text = (
        "Accession;Patient name;Patient ID;Date of birth;Sex;Clinician;Specimen type;Collected;History;Pap\n"
        "C1;Na, Yu-mi;111.0;29.02.1980;F;Dr Weiß;ThinPrep;2026-01-30 08:15;Previous LEEP;HSIL\n"
    )
    orders, notes = read_orders(text.encode(), "a.csv")
    assert json_fields(orders["C1"].details) == {
        "patient": {
            "family_name": "Na",
            "given_name": "Yu-mi",
            "record_numbers": [{"number": "111", "authority": ""}],
            "birth_date": "1980-02-29",
            "sex": "F",
        },
        "clinician": "Dr Weiß",
        "specimen": "ThinPrep",
        "collected": "2026-01-30T08:15",
        "clinical_notes": "Previous LEEP",
        "other_results": [{"name": "Cytology", "value": "HSIL", "date": ""}],
    }
    assert "Record numbers: column “Patient ID”." in notes and not any("Not used" in each for each in notes)


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        (["3/4/1980", "13/4/1980"], "1980-04-03"),
        (["3/4/1980", "4/13/1980"], "1980-03-04"),
        (["4/4/1980"], "1980-04-04"),
        (["3-Apr-1980"], "1980-04-03"),
        (["3 April 1980"], "1980-04-03"),
        (["03APR1980"], "1980-04-03"),
        (['"Apr 3, 1980"'], "1980-04-03"),
        (["3. 4. 1980"], "1980-04-03"),
        (["1980-4-3"], "1980-04-03"),
        (["4/3/1980 12:00:00 AM", "4/13/1980 8:15 PM"], "1980-04-03"),
        (["19800403"], "1980-04-03"),
        (["1980/04/03 00:00:00"], "1980-04-03"),
    ],
)
def test_a_date_is_read_as_the_file_shows_it_to_be_written(dates, first):
    orders, _ = read_orders(("Accession,DOB\n" + "".join(f"C{i},{x}\n" for i, x in enumerate(dates))).encode(), "a")
    assert orders["C0"].details.patient.birth_date == first


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("C1,A,B,1,3/4/1980,,", "line 2, column 'DOB'.* the day or the month first"),
        ("C1,A,B,1,13/4/1980,,\nC2,A,B,1,4/13/1980,,", "the day or the month first"),
        ("C1,A,B,1,29.02.1981,,", "is not a date"),
        ("C1,A,B,1,3.4.80,,", "is not a date"),
        ("C1,A,B,1,29314,,", "is not a date"),
        ("C1,A,B,9.43477E+09,,,", "has lost digits"),
        ("C1,#REF!,B,1,,,", "a spreadsheet's error"),
        (f"C1,{'A' * 201},B,1,,,", "over 200 characters"),
        ("C1,A,B,1,,,\nC1,C,D,2,,,", "line 3.* on an earlier row with another patient"),
    ],
)
def test_a_sheet_with_a_doubtful_identity_is_refused(rows, cause):
    with pytest.raises(RefusedError, match=f"a.csv.*{cause}"):
        read_orders((SHEET + rows).encode(), "a.csv")


def test_an_order_stored_by_an_earlier_release_is_shown_and_found(empty_database):  # noqa: F811
    sample = json.loads((RELEASED / "database-0002.json").read_bytes())
    row = {"id": 1, "case_id": 1, "test": "dual_stain", "state": "open", "placer_number": "P"}
    request = json.loads((RELEASED / "order-1.json").read_bytes())
    sample["rows"]["orders"] = [row | {"sent_at": 0, "received_at": 0, "request": request}]
    upgrade(empty_database, "0007", sample)
    with empty_database.reading() as session:
        assert order_details(session, session.get(Case, 1)).patient.given_name == "Berta"
        assert [session.scalars(matching_case_ids(each)).all() for each in ("novak b", "222", "22")] == [[1], [1], []]
