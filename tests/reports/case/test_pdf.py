"""The words of a case's report, and their layout as a PDF."""

import unicodedata
from concurrent.futures import ThreadPoolExecutor
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cytotriage.reports.case.document import report_document
from cytotriage.reports.case.pdf import write_pdf
from cytotriage.reports.notices import report_notice
from cytotriage.v1.cases_pb2 import Report
from tests.reports.case.reading import pages, rendered, text

VIENNA = ZoneInfo("Europe/Vienna")
SIGNED = {"signer": "lang", "step": "sign", "call": "negative", "signed_at": {"seconds": 1_782_946_800}}
ANALYSIS = {"qc": {"squamous_cells": 23_456, "min_squamous_cells": 5000, "coverage": 1}}
SCANT = ANALYSIS | {"faults": [{"reason": "too_few_cells", "text": "about 900 squamous cells"}]}
MARGIN_PT = 48


def report(family_name="Müller", order=None, **fields):
    patient = {"family_name": family_name, "given_name": "Anna", "birth_date": "1980-02-29"}
    patient |= {"record_numbers": [{"number": "111", "authority": "WARD"}]}
    usual = {"number": 1, "accession": "C26-0001", "call": "negative", "signatures": [SIGNED]}
    usual |= {"scans": [{"analysis": ANALYSIS}], "notice": report_notice()}
    return Report(**usual | {"order": {"patient": patient} | (order or {})} | fields)


def pdf_of(signed, paper="A4", warning=""):
    return write_pdf(report_document(signed, VIENNA), lambda _: None, paper, warning)


def section(signed, title):
    (found,) = (each for each in report_document(signed, VIENNA).sections if each.title == title)
    return found


def assert_inside_the_margins(pdf):
    for page in rendered(pdf):
        assert page[:, :MARGIN_PT].min() == page[:, -MARGIN_PT:].min() == page[:25].min() == page[-25:].min() == 255


@pytest.mark.parametrize(
    "name",
    [
        "Łęcka-Dvořáková Øystein Şığır",  # noqa: RUF001
        "Nguyễn Thị Hường",
        "Ɔsɛe Ŋɔnɔ Ɗanjuma",
        "Παπαδοπούλου Ἀφροδίτη",
        "Щербакова-Їжакевич Ђурђа Қасымова Ԥҳа",
        "O'Brien <b>&amp; <img src=x> ≥ 1",
    ],
)
def test_names_in_latin_greek_and_cyrillic_print_as_they_are(name):
    assert f"{name}, Anna · Record no. 111" in text(pdf_of(report(unicodedata.normalize("NFD", name))))


def test_a_letter_that_the_font_lacks_is_spelt_out():
    assert "U+5B50U+1F52C, Anna" in text(pdf_of(report("子🔬")))


@pytest.mark.parametrize("paper", ["A4", "letter"])
def test_each_page_of_a_long_report_names_the_patient_and_loses_nothing(paper):
    lines = [f"line{number}" for number in range(150)]
    signatures = [SIGNED | {"comment": "\n".join(lines), "amendment_reason": "W" * 2000}]
    long = report("Ж" * 300, {"clinician": "Weiß " * 900}, signatures=signatures, hpv_genotypes="16," * 66, number=2)
    pdf = pdf_of(long, paper, "Superseded.")
    read = pages(pdf)
    assert len(read) > 3
    for number, page in enumerate(read, 1):
        assert "Record no. 111 · Born 1980-02-29 · Accession C26-0001 Superseded." in page
        assert "ЖЖЖЖ" in page and f"Amended report 2 · Page {number} of {len(read)}" in page
    words = " ".join(read).split()
    assert [word for word in words if word.startswith("line")] == lines
    assert words.count("Weiß") == 900 and sum(len(word) for word in words if {*word} == {"W"}) == 2000
    assert_inside_the_margins(pdf)


@settings(max_examples=25, deadline=None)
@given(st.text(max_size=40), st.sampled_from([1, 50]))
def test_no_text_keeps_a_report_from_being_released(piece, times):
    written = piece * times
    order = {"clinical_notes": written, "collected": piece, "other_results": [{"name": written, "value": written}]}
    signatures = [SIGNED | {"comment": written, "signer_full_name": written}]
    pdf = pdf_of(report(written, order, signatures=signatures, hpv_genotypes=written, standard_comments=[written]))
    assert "Negative" in text(pdf) and "For research use" in text(pdf)
    assert_inside_the_margins(pdf)


def test_a_negative_is_in_neutral_type_with_its_genotype_beside_it():
    pdf = pdf_of(report(hpv_genotypes="16, 31"))
    assert "Negative HPV genotype 16, 31" in text(pdf)
    (page,) = rendered(pdf)
    assert np.ptp(page, axis=2).max() == 0
    assert "Negative HPV genotype Not given" in text(pdf_of(report()))


@pytest.mark.parametrize(
    ("collected", "shown"),
    [
        ("2026-01-30T08:15", "2026-01-30 08:15 CET"),
        ("2026-01-30T23:15-05:00", "2026-01-31 05:15 CET"),
        ("2026-01-30", "2026-01-30"),
        ("2026-02-31T08:15", "2026-02-31T08:15"),
    ],
)
def test_times_are_in_the_laboratorys_zone(collected, shown):
    assert f"Collected {shown} Released 2026-07-02 01:00 CEST" in text(pdf_of(report(order={"collected": collected})))


@pytest.mark.parametrize(
    ("call", "analyses", "said"),
    [
        ("negative", [ANALYSIS], "Satisfactory for evaluation. About 23,000 squamous cells, and the specimen needs 5,"),
        ("negative", [SCANT], "in the signer's judgement, despite the findings below. About 900 squamous cells."),
        ("negative", [SCANT, ANALYSIS], "Satisfactory for evaluation. Scan 1: About 900 squamous cells. Scan 2: About"),
        ("positive", [SCANT], "Limited."),
        ("unsatisfactory", [ANALYSIS], "Unsatisfactory for evaluation. This is not a negative result."),
        ("unsatisfactory", [None], "No result. Refused."),
    ],
)
def test_the_adequacy_statement_follows_the_call_and_the_findings(call, analyses, said):
    scans = [{"analysis": each, "state": "refused"} for each in analyses]
    assert said in " ".join(section(report(call=call, scans=scans), "Adequacy").paragraphs)


def test_an_overruled_signers_comment_says_what_they_signed():
    first = SIGNED | {"comment": "Nothing seen", "signer_full_name": "Maria Lang", "signer_title": "Cytotechnologist"}
    second = SIGNED | {"signer": "novak", "step": "reread", "call": "positive"}
    read = text(pdf_of(report(call="positive", signatures=[first, second])))
    assert "Maria Lang, who signed negative Nothing seen" in read
    assert "Signed by Maria Lang, Cytotechnologist on 2026-07-02 01:00 CEST, as negative. Read again by novak" in read


def test_pictures_show_what_the_gallery_did_and_say_how_many_are_left_out():
    tile = {"kind": "cell", "x_px": 1, "tile": {"x_px": 192, "side_um": 176.64}}
    confirmed = [{"kind": "cell", "x_px": 5}, tile, {"kind": "group", "diameter_um": 90.4}, *[{"kind": "added"}] * 11]
    pictures = section(report(confirmed=confirmed), "The first 12 of 14 confirmed cells").pictures
    assert [(each.x_px, each.side_um) for each in pictures] == [(5, 88), (192, 177), (0, 178), *[(0, 88)] * 9]


def test_a_score_is_not_rounded_across_its_cutoff():
    measured = {"model": {"cutoff": 0.5, "outcome": "CIN3+"}, "score": {"score": 0.49996, "call": "negative"}}
    assert "Negative Score 0.49996 (positive from 0.5)" in text(pdf_of(report(methylation=[measured])))


def test_reports_that_are_made_at_once_do_not_mix():
    reports = [report(name) for name in ("Müller", "Παππά", "Жукова", "Łęcka")] * 2
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(pdf_of, reports)) == list(map(pdf_of, reports))
