import { CaseService, ScanService, thenRedraw } from "../lib/api.js";
import { askReason, openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { slideLabel } from "../lib/label.js";
import { constants } from "../lib/session.js";
import { field, textInput, toast } from "../lib/widgets.js";
import { sentence, STATUSES, wordsOf } from "../lib/words.js";
import { namesCase } from "../shell/search.js";

const UNMATCHED = {
  no_accession: "No accession was found in its barcode or file name.",
  not_ordered: "Its accession is not among the imported cases.",
  accession_conflict: "Its barcode and its file name disagree.",
  same_slide_in_another_case: "The same file, or part of the same DICOM series, came before under another accession.",
  reagent_barcode: "Its only readable barcode may be a reagent's.",
  reused_accession: "A case with its accession was signed long ago. The accession may now be another patient's.",
  control_or_case: "It was taken for a control slide, but may be a patient's.",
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
  const isNewCase = h("input", { type: "checkbox" });
  const newCaseChoice = h("label.choice", { hidden: true }, isNewCase, "Make a new case with this accession");
  const accession = textInput({
    required: true,
    autofocus: true,
    oninput: () => {
      isNewCase.checked = false;
      preview().catch(() => fill(outcome));
    },
  });
  const reason = textInput({ required: !scan.unmatched });

  /** Shows what assigning would do. Returns the case that the text names, and whether the match is exact. */
  async function preview() {
    const search = accession.value.trim();
    const found = search ? await CaseService.ListCases({ search, page_size: 1 }) : { cases: [] };
    const [[first], spelling] = [found.cases, found.search_as_accession];
    const named = first && first.status !== "not_ordered" && namesCase(spelling, first.accession) ? first : null;
    const isExact = Boolean(named) && named.accession === spelling;
    if (search === accession.value.trim()) {
      const joins = isExact && `Joins an existing case (${STATUSES[named.status].toLowerCase()}).`;
      fill(outcome, search && (joins || "No case has this accession."));
      newCaseChoice.hidden = isExact || !search;
    }
    return { named, isExact, spelling };
  }

  // A barcode scanner presses Enter itself, before anyone can read what would happen. So a new case needs the checkbox.
  async function assign() {
    const typed = accession.value.trim();
    const { named, isExact, spelling } = await preview();
    if (!isExact && !isNewCase.checked) {
      if (named) accession.value = named.accession;
      accession.select();
      if (!named) throw new Error(`“${typed}” names no case. Correct it, or tick the box to make one.`);
      await preview();
      throw new Error(`“${typed}” looks like a barcode of case ${named.accession}. Assign again to put the scan there.`);
    }
    const request = { accession: typed, reason: reason.value, new_case: isNewCase.checked };
    await thenRedraw(ScanService.AssignScan({ scan_id: scan.id, version: scan.version, ...request }), onDone);
    toast("The scan is now in case ", h("bdi", spelling), ".");
  }

  openDialog({
    title: scan.unmatched || scan.dismissed ? "Assign the scan to a case" : "Move the scan to another case",
    body: [
      h("div", h("b", h("bdi", scan.file)), scan.unmatched && whyUnmatched(scan)),
      slideLabel(scan.id),
      field("Accession", accession, outcome),
      newCaseChoice,
      field("Reason", reason, [scan.unmatched && "Needed for a case that was signed long ago. ", "It goes in the audit trail."]),
    ],
    submit: { label: "Assign", run: assign },
  });
}

export function openRetry(scan, onDone) {
  const mpp = h("input", { type: "number", min: constants.min_mpp, max: constants.max_mpp, step: "any" });
  const exhaustive = h("input", { type: "checkbox" });

  async function retry() {
    const options = { mpp: mpp.value ? mpp.valueAsNumber : undefined, exhaustive: exhaustive.checked || undefined };
    await thenRedraw(ScanService.RetryScan({ scan_id: scan.id, ...options }), onDone);
    toast("The scan is queued for analysis.");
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
    hint: "It goes in the audit trail. The scan is then listed under Dismissed.",
    label: "Dismiss",
    run: (reason) => thenRedraw(ScanService.DismissScan({ scan_id: scan.id, version: scan.version, reason }), onDone),
  });
}
