"""The formats alone. hl7apy and fhirclient, which the product does not use, judge what it writes."""

import json
import re
import tomllib
from contextlib import suppress
from zoneinfo import ZoneInfo

import pytest
from fhirclient.models.diagnosticreport import DiagnosticReport
from hypothesis import given, settings
from hypothesis import strategies as st

from cytotriage.common.errors import RefusedError
from cytotriage.lis.acknowledgements import acknowledge, read_acknowledgement
from cytotriage.lis.contents import ReportContents
from cytotriage.lis.fhir import diagnostic_report
from cytotriage.lis.order_messages import looks_whole, read_requests, split_file
from cytotriage.lis.orders import Hl7ErrorCode, MessageError
from cytotriage.lis.profile import TESTS, Codes, Profile, load_profile
from cytotriage.lis.result_messages import write_result
from cytotriage.reports.notices import report_notice
from cytotriage.runtime.lis_settings import Hl7Settings, MllpAddress
from cytotriage.v1.cases_pb2 import Report
from tests.conftest import REPOSITORY
from tests.lis.peers import ANNA, field, framed, order, segments, unescaped, validated
from tests.manual.pages import block

VIENNA = ZoneInfo("Europe/Vienna")
PAGE = REPOSITORY / "docs/laboratory-system.md"
AWKWARD = r"a|b^c~d\e&f \F\ \.br\ Größe Łódź 子宮 🔬"


def report(call="positive", number=1, comment="", reason="", **more):
    signature = {"signer": "dr-lang", "step": "amend" if reason else "sign", "call": call, "comment": comment}
    signature |= {"amendment_reason": reason, "signed_at": {"seconds": 1_769_950_800}}
    fields = {
        "id": f"{number:032x}",
        "number": number,
        "accession": "C26-0001",
        "call": call,
        "notice": report_notice(),
    }
    return Report(**fields | {"signatures": [signature], "confirmed": [{}] * 3 * (call == "positive")} | more)


def measured(result_id, call, score):
    model = {"name": "panel-1", "cutoff": 0.5, "trained_on": "simulated samples", "notice": "SIMULATED MODEL"}
    return {"id": result_id, "model": model, "score": {"call": call, "score": score}}


def request_of(message, **profile):
    (request,) = read_requests(message, Profile(**profile), VIENNA)
    return request


def oru(signed, earlier=(), ordered=None, **profile):
    orders = {"dual_stain": request_of(ordered, **profile).echo} if ordered else {}
    return write_result(ReportContents(signed, earlier, orders), Profile(**profile), VIENNA)


def observed(message):
    return {(row[3].split("^")[0], row[4]): (row[5].split("^")[0], row[8], row[11]) for row in segments(message, "OBX")}


def fhir(result, superseded_by=None):
    """Its strict mode refuses unknown elements, wrong types and missing ones. It follows each reference too."""
    document = json.loads(json.dumps(diagnostic_report(result, Profile(), superseded_by, VIENNA)))
    resource = DiagnosticReport(document, strict=True)
    assert {f"#{each.id}" for each in resource.contained} == set(re.findall(r'"(#[^"]*)"', json.dumps(document)))
    assert resource.as_json() == document
    assert not re.search(r': (""|\[\]|\{\}|null)[,}]', json.dumps(document))
    return resource


def test_the_documented_order_profile_and_result_are_the_real_ones():
    profile = tomllib.loads(block(PAGE.name, "[codes]").text)
    ordered, result = (block(PAGE.name, kind).text.replace("\n", "\r").encode() for kind in ("OML^O21", "ORU^R01"))
    validated(ordered)
    assert request_of(ordered, **profile).genotypes == ["16", "31"]
    assert oru(report(comment="Größere Gruppe & Einzelzellen"), ordered=ordered, **profile) == result
    specimen = validated(result).oru_r01_patient_result.oru_r01_order_observation.oru_r01_specimen
    assert specimen.spm.spm_2.eip_1.to_er7() == "C26-0001"
    assert all(f"`{name}`" in PAGE.read_text() for name in (*Profile.model_fields, *Codes.model_fields))


@settings(max_examples=25)
@given(st.text(st.sampled_from(AWKWARD) | st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=40))
def test_any_text_survives_both_ways(text):
    text = f"<{text}>"
    name = re.sub(r"[\\|^&~]", lambda match: "\\{}\\".format("EFSTR"["\\|^&~".index(match[0])]), text)
    message = oru(report(comment=text), ordered=order("C26-0001", patient=f"1||{name}^Anna"))
    assert unescaped(segments(message, "NTE")[0][3]) == f"Signed as positive by dr-lang: {text}"
    assert [unescaped(each) for each in field(message, "PID-5").split("^")] == [text, "Anna"]


def test_no_text_can_add_a_segment_or_end_a_frame():
    comment = f"{AWKWARD}\r\nOBX|1|CE|DSCALL||NEG\x1c\r\x0bMSH|\tend"
    message = oru(report(comment=comment, accession="C26|1^2"))
    tree = validated(message).oru_r01_patient_result.oru_r01_order_observation
    notes = [unescaped(each.nte_3.to_er7()) for each in tree.nte]
    assert notes[:3] == [f"Signed as positive by dr-lang: {AWKWARD}", "OBX|1|CE|DSCALL||NEG", "MSH| end"]
    assert (unescaped(tree.obr.obr_3.ei_1.to_er7()), len(tree.oru_r01_observation)) == ("C26|1^2", 3)
    assert not re.search(rb"[\x0b\x1c\n]", message)


def test_a_narrow_character_set_spells_out_what_it_lacks():
    message = oru(report(comment="Größe Ł"), character_set="8859/1")
    assert validated(message, "latin-1").msh.msh_18.to_er7() == "8859/1"
    assert "Größe U+0141".encode("latin-1") in message


@pytest.mark.parametrize(
    ("call", "said"), [("positive", ("POS", "A")), ("negative", ("NEG", "N")), ("unsatisfactory", ("UNSAT", ""))]
)
def test_each_call_is_final_and_then_corrected(call, said):
    first = report("unsatisfactory", action="restain")
    message = oru(report(call, 2, reason="Restained"), [first])
    validated(message)
    assert (field(oru(first), "OBR-25"), field(message, "OBR-25")) == ("F", "C")
    assert observed(message)["DSCALL", ""] == (*said, "C")
    assert (observed(oru(first))["DSACTION", ""][0], observed(message)["DSACTION", ""][0]) == ("RESTAIN", "NONE")
    assert field(message, "NTE-3") == "Reason for the correction: Restained"


def test_methylation_is_a_test_of_its_own_and_is_taken_back_when_withdrawn():
    plain = report("negative")
    both = report("negative", 2, methylation=[measured(7, "positive", 0.912), measured(8, "negative", 1e-5)])
    both.methylation_call = "positive"
    message = oru(both, [plain], order("C26-0001"))
    validated(message)
    requests = [(row[2], row[3], row[4].split("^")[0], row[25]) for row in segments(message, "OBR")]
    assert requests == [("P-C26-0001", "C26-0001", "P16KI67", "C"), ("", "C26-0001", "METH", "F")]
    values = observed(message)
    assert (values["DSCALL", ""][0], values["METHCALL", ""]) == ("NEG", ("POS", "A", "F"))
    assert [values["METHSCORE", each][0] for each in "78"] == ["0.912", "0.00001"]
    assert b"SIMULATED MODEL" in message
    validated(withdrawn := oru(report("negative", 3), [plain, both]))
    assert {value for (code, _), value in observed(withdrawn).items() if "METH" in code} == {('""', "", "D")}
    assert "DNA methylation: withdrawn" in fhir(ReportContents(report("negative", 3), [plain, both], {})).conclusion


@pytest.mark.parametrize(("call", "said"), [("negative", "NEG"), ("unsatisfactory", "INVALID")])
def test_methylation_alone_says_nothing_of_the_dual_stain(call, said):
    alone = {"methylation_only": True, "no_slide_reason": "Self-collected", "methylation_call": "negative"}
    signed = report(f"methylation_{call}", methylation=[measured(7, "negative", 0.1), measured(8, None, 0.2)], **alone)
    validated(message := oru(signed))
    assert (observed(message)["METHCALL", ""][0], field(message, "SPM-4")[:4]) == (said, "SELF")
    assert ("METHSCORE", "8") not in observed(message)
    resource = fhir(ReportContents(signed, [], {}))
    assert (resource.code.coding[0].code, resource.conclusionCode[0].coding[0].code) == ("METH", said)
    assert not re.search("P16KI67|DSCALL", message.decode() + json.dumps(resource.as_json()))


def test_an_order_for_a_dual_stain_is_answered_when_no_slide_will_come():
    alone = {"methylation_only": True, "no_slide_reason": "The vial leaked", "methylation_call": "negative"}
    signed = report("methylation_negative", methylation=[measured(7, "negative", 0.1)], **alone)
    validated(message := oru(signed, ordered=order("C26-0001")))
    requests = [(row[2], row[4].split("^")[0], row[25]) for row in segments(message, "OBR")]
    assert requests == [("", "METH", "F"), ("P-C26-0001", "P16KI67", "X")]
    assert [row[5] for row in segments(message, "ORC")] == ["CM", "CA"]
    assert (b"no slide: The vial leaked" in message, b"DSCALL" in message) == (True, False)
    assert (
        ": not done" in fhir(ReportContents(signed, [], {"dual_stain": request_of(order("C26-0001")).echo})).conclusion
    )
    assert observed(oru(report("positive", 2), [signed], order("C26-0001")))["DSCALL", ""] == ("POS", "A", "F")


def test_fhir_gives_the_same_report():
    orders = {"dual_stain": request_of(order("C26-0001")).echo}
    result = ReportContents(report("negative", 2, AWKWARD, "Overlap"), [report()], orders)
    resource = fhir(result)
    patient, specimen, call, cells, _ = resource.contained
    assert (resource.status, call.status, call.valueCodeableConcept.coding[0].code) == ("corrected", "corrected", "NEG")
    assert (patient.name[0].family, patient.identifier[0].value) == ("Müller", "111")
    assert (patient.birthDate.isostring, specimen.accessionIdentifier.value) == ("1980-02-29", "C26-0001")
    assert (cells.valueQuantity.value, resource.basedOn[0].identifier.value) == (0, "P-C26-0001")
    assert AWKWARD in resource.conclusion
    old = fhir(result, superseded_by="3")
    assert {old.status, old.contained[2].status, old.conclusionCode} == {"entered-in-error", None}


CLEAN = order("C26-0001")
FORMS = {
    "line feeds": CLEAN.replace(b"\r", b"\n"),
    "Windows": b"\xef\xbb\xbf" + CLEAN.replace(b"\r", b"\r\n\r\n"),
    "no last return": CLEAN[:-1],
    "Latin-1": CLEAN.decode().replace("UNICODE UTF-8", "8859/1").encode("latin-1"),
    "no character set": CLEAN.replace(b"||||||UNICODE UTF-8", b""),
    "hex escapes": CLEAN.replace("ü".encode(), b"\\XC3BC\\"),
    "other delimiters": CLEAN.translate(bytes.maketrans(b"|^~&", b"#$*%")),
    "ORM of 2.3": CLEAN.replace(b"OML^O21^OML_O21", b"ORM^O01").replace(b"2.5.1", b"2.3"),
    "numbers in ORC alone": CLEAN.replace(b"OBR|1|P-C26-0001|C26-0001", b"OBR|1||"),
    "local time": CLEAN.replace(b"+0100", b""),
    "other segments": CLEAN + b"ZXY|1||free\ntext\rZPD|1|ED|PDF||" + b"^" * 1_000_000,
    "a prior result": CLEAN + b"ORC|PR|P0|C20-9\rOBR|2|P0|C20-9|P16KI67\r",
    "a batch": b"FHS|^~\\&\rBHS|^~\\&\r" + CLEAN + b"BTS|1\rFTS|1\r",
    "framed": framed(CLEAN),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_order_reads_alike_in_every_form(form):
    (message,) = split_file(FORMS[form])
    assert request_of(message) == request_of(CLEAN)


def test_a_file_that_stops_within_a_segment_or_a_batch_is_not_whole():
    batch = FORMS["a batch"]
    assert [looks_whole(each) for each in (batch, CLEAN, CLEAN[:-1], batch.partition(b"BTS")[0])] == [1, 1, 0, 0]


def test_specimens_carry_their_accessions_in_either_structure():
    head, specimens = b"".join(CLEAN.splitlines(True)[:2]), (b"SPM|1|a^x1\r", b"SPM|2|b^x2||SELF\r")
    orders = b"ORC|NW|P1\rOBR|1|||P16KI67\r", b"ORC|NW|P2\rOBR|2|||METH\r"
    trailing = head + b"".join(map(bytes.__add__, orders, specimens))
    leading = head.replace(b"O21", b"O33") + b"".join(map(bytes.__add__, specimens, orders))
    for message in trailing, leading:
        requests = read_requests(message, Profile(accession_field="SPM-2.2"), None)
        found = [(each.accession, each.placer_number, each.test, each.is_self_collected) for each in requests]
        assert found == [("X1", "P1", "dual_stain", None), ("X2", "P2", "methylation", True)]
    with pytest.raises(MessageError, match="several accessions"):
        request_of(head + orders[0] + b"".join(specimens), accession_field="SPM-2.2")


@pytest.mark.parametrize(
    ("message", "code", "cause"),
    [
        (b"GET / HTTP/1.1", "AE", "MSH segment"),
        (CLEAN.replace(b"OML^O21", b"ADT^A01"), "AR", "MSH-9"),
        (CLEAN.replace(b"|P|2.5.1", b"|T|2.5.1"), "AR", "MSH-11"),
        (CLEAN.replace(b"|P|2.5.1|||", b"|P|3|||AL"), "CR", "MSH-12"),
        (order("C1", sent="20261399"), "AE", "MSH-7"),
        (CLEAN.decode().encode("latin-1"), "AE", "not in utf-8"),
        (CLEAN.replace(b"ORC|NW|P-C26-0001|C26-0001", b"ORC|NW|P-C26-0001|C26-0002"), "AE", "ORC-3 and OBR-3 differ"),
        (order(""), "AE", "accession_field"),
        (order("C1", patient='""||Müller'), "AE", "PID-3"),
        (order("C1", more=["PID|2||222"]), "AE", "more than one patient"),
        (order("C1", control="HD"), "AE", "ORC-1"),
        (order("C1", test="PAP"), "AE", "No OBR-4"),
        (order("C1", more=["ORC|CA|P1"] * 200), "AE", "200 orders"),
        (CLEAN + CLEAN, "AE", "one message"),
        (order("C1", patient=ANNA + "^" * 200_000), "AE", "100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_order_is_answered_with_its_cause(message, code, cause):
    with pytest.raises(MessageError, match=cause) as refusal:
        request_of(message)
    (answer,) = acknowledge(message, refusal.value, Profile(), None)
    assert (field(answer, "MSA-1"), unescaped(field(answer, "ERR-8"))) == (code, str(refusal.value))
    own_id = field(answer, "MSH-10")  # random hexadecimal, which can spell C26
    assert not re.search("Müller|C26", answer.decode().replace(own_id, ""))
    if cause not in ("MSH segment", "MSH-12"):
        assert validated(answer).msa.msa_2.to_er7() == message.split(b"|")[9].decode()


HEAD = b"".join(CLEAN.splitlines(True)[:2])


def message_of(kind, *lines, version="2.5.1"):
    head = HEAD.replace(b"OML^O21^OML_O21", kind.encode()).replace(b"2.5.1", version.encode())
    return head + "".join(f"{line}\r" for line in lines).encode()


def ordering(number, test="P16KI67", control="NW"):
    return f"ORC|{control}|P{number}{test}|C{number}", f"OBR|1|P{number}{test}|C{number}|{test}"


def genotype(value, status="F"):
    return f"OBX|1|ST|HPVGENO||{value}||||||{status}"


def genotypes_in(message):
    return [(each.accession, *each.genotypes) for each in read_requests(message, Profile(), None)]


def test_each_specimen_keeps_its_own_genotype_in_every_structure():
    one, two = ("SPM|1|||LBC", genotype(16)), ("SPM|2|||LBC", genotype(18))
    leading = message_of("OML^O33^OML_O33", *one, *ordering(1), *two, *ordering(2))
    by_hl7apy = [each.obx.obx_5.to_er7() for each in validated(leading).oml_o33_specimen]
    assert genotypes_in(leading) == [("C1", by_hl7apy[0]), ("C2", by_hl7apy[1])]
    both_tests = message_of("OML^O33", *one, *ordering(1), *ordering(1, "METH"), *two, *ordering(2))
    assert genotypes_in(both_tests) == [("C1", "16"), ("C1", "16"), ("C2", "18")]
    for message in (
        message_of("OML^O21", *ordering(1), *one, *ordering(2), *two),
        message_of("OML^O33", *ordering(1), *one, *ordering(2), *two),
        message_of("OML^O33", one[0], *ordering(1), one[1], two[0], *ordering(2), two[1]),
        message_of("OML^O21", "SAC|1", one[1], *ordering(1), "SAC|2", two[1], *ordering(2), version="2.4"),
    ):
        assert genotypes_in(message) == [("C1", "16"), ("C2", "18")]
    only_second = message_of("OML^O33", one[0], *ordering(1), genotype(31, "W"), *two, *ordering(2))
    assert genotypes_in(only_second) == [("C1",), ("C2", "18")]
    with pytest.raises(MessageError, match="no ORC"):
        genotypes_in(message_of("OML^O33", *one, *ordering(1), *two, ordering(2)[1]))


@pytest.mark.parametrize(("parent", "expected"), [(1, ("C1", "16")), (9, ("C1",))])
def test_a_reflex_order_takes_the_genotype_only_from_its_own_sample(parent, expected):
    lines = *ordering(parent, "HPV", "PA"), genotype(16), *ordering(1, control="CH")
    assert genotypes_in(message_of("OML^O21", *lines)) == [expected]


@pytest.mark.parametrize("control", [["ORC|PR"], []])
def test_a_prior_result_under_a_specimen_does_not_give_it_an_older_samples_genotype(control):
    prior = *control, "OBR|1||C0|HPV" + "|" * 21 + "F", genotype(16)
    message = message_of("OML^O33", "SPM|1|C1", *ordering(1), *prior)
    assert request_of(message, accession_field="SPM-2.1").genotypes == []


def test_only_a_known_code_orders_a_test():
    assert genotypes_in(message_of("OML^O21", *ordering(1, "PAP"), *ordering(2))) == [("C2",)]
    assert request_of(order("C1", test="X^^L^p16ki67")).test == "dual_stain"
    assert request_of(order("C1", test="DSA"), order_codes={"dsa": "dual_stain"}).test == "dual_stain"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], None),
        (["SPM|1|||LBC"], ""),
        (["SPM|1|||ANAL"], "anal"),
        (["SPM|1|||17^Anal swab^L"], "anal"),
        (["SPM|1|||LBC||||9^Anus^L"], "anal"),
        (["SPM|1|||AK7"], "anal"),
        (["SPM|1|||LBC^Vial for cytol. anal."], ""),
        (["SPM|1|||LBC^Cervical canal"], "cervical"),
        (["SPM|1|||LBC^Anal or cervical"], "cervical"),
        (["SPM|1|||CVX^Cervix, atrophic"], "atrophic"),
        (["SPM|1|||CVX^Cervix, non-atrophic"], "cervical"),
        (["SPM|1|||LBC^Atrophic?"], ""),
        (["SPM|1|||LBC^Not anal"], ""),
        (["SPM|1|||AK7^Swab, not otherwise specified"], "anal"),
        (["OBR|2|||P16KI67" + "|" * 11 + "SWAB^^^17&Anus&L"], "anal"),
    ],
)
def test_the_specimen_is_read_from_its_type_or_site(lines, expected):
    requests = read_requests(order("C1", more=lines), Profile(order_codes={"AK7": "anal"}), None)
    assert requests[-1].specimen == expected


@pytest.mark.parametrize(
    ("accept", "application", "if_taken", "if_refused"),
    [
        ("", "", "AA", "AE"),
        ("AL", "", "CA", "CE"),
        ("NE", "", "AA", "AE"),
        ("AL", "NE", "CA", "CE"),
        ("NE", "AL", "AA", "AE"),
        ("AL", "AL", "CA AA", "CE"),
        ("NE", "NE", "", ""),
        ("ER", "SU", "AA", "CE"),
        ("SU", "ER", "CA", "AE"),
        ("", "ER", "", "AE"),
    ],
)
def test_each_acknowledgement_is_sent_when_it_is_asked_for(accept, application, if_taken, if_refused):
    message = CLEAN.replace(b"2.5.1||||", f"2.5.1|||{accept}|{application}".encode())
    for error, expected in (None, if_taken), (MessageError(Hl7ErrorCode.DATA_TYPE_ERROR, "Why."), if_refused):
        answers = [validated(each) for each in acknowledge(message, error, Profile(), None)]
        assert [each.msa.msa_1.to_er7() for each in answers] == expected.split()
        assert [each.name for each in answers] == ["ACK" if "C" in code else "ORL_O22" for code in expected.split()]


@pytest.mark.parametrize(
    ("kind", "version", "expected"),
    [
        ("OML^O33", "2.5.1", "ORL^O34^ORL_O34"),
        ("OML^O21", "2.4", "ORL^O22^ORL_O22"),
        ("ORM^O01", "2.3.1", "ACK^O01^ACK"),
        ("ORM^O01", "2.3", "ACK^O01"),
    ],
)
def test_an_answer_has_the_type_and_the_error_fields_of_its_version(kind, version, expected):
    message = message_of(kind, *ordering(1, "PAP"), version=version)
    with pytest.raises(MessageError) as refusal:
        request_of(message)
    (answer,) = acknowledge(message, refusal.value, Profile(), None)
    assert field(answer, "MSH-9") == expected
    # hl7apy finds no structure for an ACK of 2.3, whose segments are those of 2.3.1.
    parsed = validated(answer.replace(b"ACK^O01|", b"ACK^O01^ACK|").replace(b"|2.3|", b"|2.3.1|"))
    if version < "2.5":
        assert parsed.msa.msa_3.to_er7() == str(refusal.value)
        assert parsed.err.to_er7() == f"ERR|^^^103&{refusal.value}&HL70357"
    assert read_acknowledgement(re.sub(rb"(MSA\|AE\|\w+).*?\r", rb"\1\r", answer), Profile()).text == str(refusal.value)


@pytest.mark.parametrize(
    ("given", "effective"),
    [
        ("202601300815", "2026-01-30T08:15:00+01:00"),
        ("20260730081530.12-0500", "2026-07-30T08:15:30-05:00"),
        ("20260130", "2026-01-30"),
    ],
)
def test_a_result_has_its_collection_time_and_filler_number_wherever_the_order_had_them(given, effective):
    specimen = "SPM|1|C26-0001||CVX^Cervix^HL70487" + "|" * 13 + given
    ordered = message_of("OML^O33", specimen, "ORC|NW|P1", 'OBR|1|||P16KI67|||""')
    validated(message := oru(report(), ordered=ordered, accession_field="SPM-2.1"))
    assert [field(message, each) for each in ("OBR-3", "OBR-7", "SPM-17")] == ["C26-0001", given, given]
    result = ReportContents(report(), [], {"dual_stain": request_of(ordered, accession_field="SPM-2.1").echo})
    resource = fhir(result).as_json()
    _, sample, call, *_ = resource["contained"]
    times = resource["effectiveDateTime"], call["effectiveDateTime"], sample["collection"]["collectedDateTime"]
    assert times == (effective,) * 3
    assert sample["type"]["coding"][0]["system"] == "http://terminology.hl7.org/CodeSystem/v2-0487"


def test_without_a_collection_time_a_result_gives_the_first_time_on_record_and_says_so():
    first = report(scans=[{"received_at": {"seconds": 1_769_900_400}}])
    for message in oru(first, accession_field="OBR-18"), oru(report("negative", 2), [first]):
        validated(message)
        assert (field(message, "OBR-3"), field(message, "OBR-7")) == ("C26-0001", "20260201000000+0100")
        assert b"No collection time was given" in message
    assert fhir(ReportContents(first, [], {})).effectiveDateTime is None


def test_a_filler_number_with_only_a_namespace_does_not_replace_the_accession():
    ordered = message_of("OML^O33", "SPM|1|C26-0001", "ORC|NW|P1", "OBR|1||^LIS|P16KI67")
    assert field(oru(report(), ordered=ordered, accession_field="SPM-2.1"), "OBR-3") == "C26-0001"


def test_fhir_keeps_the_use_of_each_name_and_the_authority_of_each_identifier():
    ordered = order("C1", patient="111^^^WARD&1.2.3&ISO^MR||Alt^Anna^^^^^M~Müller^Anna^Eva^^Dr^^L")
    patient = fhir(ReportContents(report(), [], {"dual_stain": request_of(ordered).echo})).contained[0].as_json()
    assert patient["name"] == [
        {"use": "maiden", "family": "Alt", "given": ["Anna"]},
        {"use": "official", "family": "Müller", "given": ["Anna", "Eva"], "prefix": ["Dr"]},
    ]
    (identifier,) = patient["identifier"]
    assert (identifier["system"], identifier["type"]["coding"][0]["code"]) == ("urn:oid:1.2.3", "MR")


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(CLEAN)),
            st.integers(0, 9),
            st.binary(max_size=3) | st.sampled_from([b"|", b"^", b"~", b"\r", b"&"]),
        )
    )
)
def test_a_damaged_message_is_read_or_refused_and_can_be_answered(edits):
    message = CLEAN
    for place, length, text in edits:
        message = message[:place] + text + message[place + length :]
    with suppress(MessageError):
        read_requests(message, Profile(), None)
    assert all(
        read_acknowledgement(each, Profile()).is_accepted for each in acknowledge(message, None, Profile(), None)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[codes]\npositive = "neg^Positive"', "different codes"),
        ('[codes]\npostive = "P"', "codes.postive"),
        ("[codes]\npositive = 10828004", "in quotes"),
        ('accession_field = "PID-3"', "accession_field"),
        ("format_version = 2", "format_version"),
        ("[codes", "TOML"),
        ('[order_codes]\nmeth = "dual_stain"', "meth is already the code of another test"),
        ('[order_codes]\nX = "pap"', "order_codes.X"),
    ],
)
def test_a_bad_profile_is_refused_by_file_and_cause(tmp_path, text, cause):
    (path := tmp_path / "lab.toml").write_text(text)
    with pytest.raises(RefusedError, match=rf"lab\.toml: .*{cause}"):
        load_profile(path)


def test_a_released_profile_opens():
    profile = load_profile(REPOSITORY / "tests/pipeline/released/hl7-profile-1.toml")
    assert (profile.meaning_of([[["cintec"]]], TESTS), profile.signer("dr-lang")[0]) == ("dual_stain", "4711")


@pytest.mark.parametrize(
    "given",
    [
        {"hl7_orders": "mllp://0.0.0.0"},
        {"hl7_orders": "mllps://0.0.0.0", "hl7_cert": "ours.pem"},
        {"hl7_orders": "mllps://"},
        {"hl7_results": "mllp://lis.lab.example:2575"},
        {"hl7_results": "lis.lab.example:2575"},
        {"hl7_results": "mllp://localhost:99999"},
        {"hl7_orders": "drop", "hl7_results": "./drop/"},
    ],
)
def test_unsafe_or_mistyped_places_are_refused(given):
    with pytest.raises(RefusedError, match="--hl7-"):
        Hl7Settings(**given)


def test_it_is_off_unless_asked_for_and_then_on_loopback():
    assert (Hl7Settings().orders, Hl7Settings().results, Hl7Settings("mllp://").orders) == (
        None,
        None,
        MllpAddress("127.0.0.1", 2575, False),
    )
    assert Hl7Settings("mllp://[::]:7", hl7_trust_network=True).orders == MllpAddress("::", 7, False)


@pytest.mark.parametrize("version", ["2.3.1", "2.4"])
def test_a_long_cause_fits_the_fields_of_an_old_version(version):
    error = MessageError(Hl7ErrorCode.DATA_TYPE_ERROR, "MSH-9 must be A^B, C^D or E^F. " + "Here is more advice. " * 5)
    (answer,) = acknowledge(message_of("ORM^O01", version=version), error, Profile(), None)
    for text in field(answer, "MSA-3"), field(answer, "ERR-1"):
        assert r"MSH-9 must be A\S\B, C\S\D or E\S\F." in text
        assert len(text) <= 80


def test_a_message_may_not_order_one_accession_for_two_specimens():
    message = order("C1", more=["SPM|1|||CVX", "ORC|NW||C1", "OBR|2||C1|P16KI67", "SPM|1|||ANAL"])
    with pytest.raises(MessageError, match="another specimen"):
        read_requests(message, Profile(), None)
