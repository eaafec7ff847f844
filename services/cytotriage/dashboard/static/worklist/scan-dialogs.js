import { CaseService, ScanService } from "../lib/api.js";
import { askReason, openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { slideLabel } from "../lib/label.js";
import { field, textInput, toast } from "../lib/widgets.js";
import { sentence, STATUSES, wordsOf } from "../lib/words.js";
import { namesCase } from "../shell/search.js";

const UNMATCHED = {
  no_accession: "No accession was found in its barcode or file name.",
  not_ordered: "Its accession is not among the imported cases.",
  accession_conflict: "Its barcode and its file name disagree.",
  same_slide_in_another_case: "The same file, or part of the same DICOM series, came before under another accession.",
};

export function whyUnmatched(scan) {
  const candidates = scan.conflicting_accessions.length
    ? scan.conflicting_accessions
    : [scan.accession].filter(Boolean);
  return [
    h("p", UNMATCHED[scan.unmatched] ?? wordsOf(scan.unmatched ?? "")),
    h(
      "p",
      candidates.map((accession, index) => [index > 0 && " or ", h("b", h("bdi", accession))]),
    ),
  ];
}

export function openAssign(scan, onDone) {
  const outcome = h("span", { role: "status" }, "Read it from the glass, or scan its barcode.");
  const accession = textInput({
    required: true,
    autofocus: true,
    oninput: () => foretell().catch(() => fill(outcome)),
  });

  const reason = textInput({ required: true });

  // A mistyped accession makes a case, so say so before it does.
  async function foretell() {
    const search = accession.value.trim();
    const [first] = search ? (await CaseService.ListCases({ search, page_size: 1 })).cases : [];
    if (search !== accession.value.trim()) return;
    const exists = first?.accession.toLowerCase() === search.toLowerCase();
    fill(
      outcome,
      exists
        ? `Joins an existing case (${STATUSES[first.status].toLowerCase()}).`
        : "No case has this accession: one will be made.",
    );
  }

  // A scanner presses Enter itself, before anyone can read what would happen.
  let questioned;
  async function assign() {
    const search = accession.value.trim();
    const [first] = (await CaseService.ListCases({ search, page_size: 1 })).cases;
    const goesOn = first && namesCase(search, first.accession) && search.length > first.accession.length;
    if (goesOn && questioned !== (questioned = search)) {
      accession.value = first.accession;
      await foretell();
      throw new Error(`“${search}” looks like a barcode of case ${first.accession}. Assign again if that is meant.`);
    }
    await ScanService.AssignScan({ scan_id: scan.id, version: scan.version, accession: accession.value, reason: reason.value });
    toast("The scan is in case ", h("bdi", accession.value.trim()), ".");
    onDone();
  }

  openDialog({
    title: scan.unmatched ? "Assign the scan to a case" : "Move the scan to another case",
    body: [
      h("div", h("b", h("bdi", scan.file)), scan.unmatched && whyUnmatched(scan)),
      slideLabel(scan.id),
      field("Accession", accession, outcome),
      !scan.unmatched && field("Reason", reason, "It goes in the audit trail."),
    ],
    submit: { label: "Assign", run: assign },
  });
}

export function openRetry(scan, onDone) {
  const mpp = h("input", { type: "number", min: 0.05, max: 5, step: "any" });
  const exhaustive = h("input", { type: "checkbox" });

  async function retry() {
    const options = { mpp: mpp.value ? mpp.valueAsNumber : undefined, exhaustive: exhaustive.checked || undefined };
    await ScanService.RetryScan({ scan_id: scan.id, ...options });
    toast("The scan is queued for analysis.");
    onDone();
  }

  openDialog({
    title: "Analyse the scan again",
    body: [
      h(
        "div",
        h("b", h("bdi", scan.file)),
        h("p", scan.error ? sentence(scan.error.message) : "No signed report changes."),
      ),
      field("Pixel size in µm", mpp, "Only if the file lacks it or misstates it."),
      h("label.choice", exhaustive, "Score everything but bare glass (slower)"),
    ],
    submit: { label: "Analyse", run: retry },
  });
}

export function openDismiss(scan, onDone) {
  askReason({
    title: "Dismiss the scan",
    text: h(
      "div",
      h("b", h("bdi", scan.file)),
      h("p", "Nobody will read it. Dismiss only a test or junk. A control slide belongs in its staining run."),
    ),
    hint: "It goes in the audit trail. The scan stays stored.",
    label: "Dismiss",
    run: (reason) => ScanService.DismissScan({ scan_id: scan.id, version: scan.version, reason }).then(onDone),
  });
}
