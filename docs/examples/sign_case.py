"""Reads and signs the next case at a terminal: `TOKEN=... python sign_case.py http://127.0.0.1:8080`."""

import base64
import os
import sys
from pathlib import Path

import requests


def call(method, **fields):
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    reply = requests.post(f"{sys.argv[1]}/cytotriage.v1.{method}", json=fields, headers=headers, timeout=60)
    return reply.json() if reply.ok else sys.exit(reply.json()["message"])


case_id = call("CaseService/ClaimNextCase").get("case_id") or sys.exit("No case awaits you.")
seen = call("CaseService/GetCase", case_id=case_id)
print(seen["case"]["accession"], "- the machine says", seen["case"].get("machine_call", "nothing"))
print(*seen["reopened_because"], sep="\n")

for analysis_id in (scan["analysis"]["id"] for scan in seen["scans"] if "analysis" in scan):
    for finding in call("CellService/ListCells", analysis_id=analysis_id)["findings"]:
        place = {name: finding[name] for name in ("analysis_id", "x_px", "y_px", "plane")}
        crop = call("ImageService/GetCrop", **place, side_um=min(finding["diameter_um"] + 100, 2000))
        Path("finding.jpg").write_bytes(base64.b64decode(crop["jpeg"]))
        choices = "confirmed, rejected" + ", viewed" * (finding["kind"] in ("group", "area"))
        if not (verdict := input(f"See the {finding['kind']} in finding.jpg: {choices}, or Enter to stop? ")):
            break
        verdicts = [{"finding_id": finding["id"], "verdict": verdict, "replaces": finding["verdict_version"]}]
        call("CellService/SetVerdicts", analysis_id=analysis_id, verdicts=verdicts)

options = {each["call"]: each for each in call("CaseService/GetCase", case_id=case_id)["options"]}
option = options.get(input(f"Your call ({', '.join(options)})? ")) or sys.exit("Nothing was signed.")
if option["obstacles"]:
    sys.exit("\n".join(option["obstacles"]))
for section in option["draft"]["sections"]:  # the signer must see what the report will say
    facts = (f"{fact['name']}: {fact['value']}" for fact in section["facts"])
    print(section["title"], *facts, *section["paragraphs"], sep="\n  ")
print("Asks for:", option["draft"].get("action", "no repeat"))
comment = input(f"{option.get('needs_comment', '')} Your comment? ")
reason = input("The case has a report. Your reason for amending it? ") if seen["step"] == "amend" else ""
if input("Type sign to sign: ") == "sign":
    as_seen = {"case_id": case_id, "version": seen["version"], "draft_digest": option["draft"]["digest"]}
    print(call("CaseService/SignCase", **as_seen, call=option["call"], comment=comment, amendment_reason=reason))
