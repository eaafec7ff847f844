import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { slideLabel } from "../lib/label.js";
import { refresh, reportPath } from "../lib/router.js";
import { isBlinded } from "../lib/session.js";
import { signatureList } from "../lib/signatures.js";
import { controlBadge, runCard, runPath } from "../lib/staining.js";
import { banner, button, callBadge, facts, none, statusBadge, urgentBadge } from "../lib/widgets.js";
import { ACTIONS, counted, dateTime, number, wordsOf } from "../lib/words.js";
import { openPlace } from "../staining/dialogs.js";
import { openAssign, openRetry } from "../worklist/scan-dialogs.js";
import { methylationFact } from "./methylation.js";

export const reportCount = ({ signatures }) => signatures.filter((signature) => signature.report_id).length;

export function caseHeader(summary, scan, factList, actions) {
  return h(
    "div.case-header",
    h("h1", h("bdi", summary.accession)),
    summary.urgent && urgentBadge(),
    scan && slideLabel(scan.id, scan.images_removed_at),
    factList,
    h("div.actions", actions),
  );
}

export function caseFacts(detail, shownScan) {
  const { case: summary } = detail;
  const scan = detail.scans.find(({ id }) => id === shownScan?.id);
  return facts([
    ["HPV", summary.hpv_genotypes || none("Not given")],
    ["Status", statusBadge(summary.status)],
    !summary.methylation_only && ["Machine call", machineCall(summary, scan)],
    scan?.run && ["Control", h("a", { href: `#${runPath(scan.run.id)}` }, controlBadge(scan.run.status))],
    methylationFact(detail),
  ]);
}

function machineCall({ machine_call, ds_cells }, scan) {
  if (isBlinded()) return none("Hidden: blinded");
  if (!machine_call) return none("None yet");
  return [callBadge(machine_call), ` ${counted(ds_cells ?? 0, "cell")}`, scan?.analysis?.borderline && ", borderline"];
}

export const reportDifference = ({ differs_from_report }) =>
  differs_from_report &&
  banner("warning", h("span", h("b", differs_from_report), " The report stands until it is amended."));

/** Returns the banners about the case's signatures and its released report. */
export function signatureBanners(detail) {
  const { case: summary, signatures, step } = detail;
  const [last, released] = [signatures.at(-1), signatures.findLast((signature) => signature.report_id)];
  const signedText = ({ signer, call, action, signed_at }) => [
    h("b", call ? wordsOf(call) : "Signed", action && ` (${ACTIONS[action].toLowerCase()})`),
    ` by ${signer}, ${dateTime(signed_at)}.`,
  ];
  const report = released && h("a", { href: `#${reportPath(summary.id, reportCount(detail))}` }, "Report");
  if (summary.status === "signed") {
    const upheld = last !== released && ` Upheld by ${last.signer}, ${dateTime(last.signed_at)}.`;
    return [
      banner("info", h("span", "Signed ", released && signedText(released), upheld, " Changing it needs an amendment.")),
      reportDifference(detail),
    ];
  }
  const waitsFor = { to_reread: "a second reading", to_countersign: "a pathologist's countersignature" }[
    summary.status
  ];
  return [
    released &&
      banner(
        released.call.endsWith("positive") ? "danger" : "warning",
        h("span", "An earlier report stands: ", signedText(released), " The case is open again."),
        h("b", detail.reopened_because.join(" ")),
        report,
      ),
    waitsFor &&
      banner(
        "info",
        h("span", `Not released: it waits for ${waitsFor}. `, last && step !== "reread" && ["Signed ", signedText(last)]),
      ),
    summary.status === "not_ordered" &&
      banner("warning", "This accession is not among the imported cases. Import it, or move the scan to its case."),
  ];
}

export function openDetails({ signatures }, scan) {
  const { analysis } = scan ?? {};
  const then = (open) => () => {
    dialog.element.close();
    open(scan, refresh);
  };
  const dialog = openDialog({
    title: "Details",
    kind: "wide",
    body: [
      scan && [
        slideLabel(scan.id, scan.images_removed_at),
        facts([
          ["File", h("bdi", scan.file)],
          ["Scanner", scan.scanner],
          ["Scanned", dateTime(scan.scanned_at) || none()],
          ["Received", dateTime(scan.received_at)],
          analysis && [
            "Image",
            `${number(analysis.slide.width_px)} × ${number(analysis.slide.height_px)} px at ${analysis.mpp.toFixed(2)} µm/px`,
          ],
          analysis && ["Model", `${analysis.model.name} (${analysis.model.digest.slice(0, 12)})`],
        ]),
        runCard(scan.run),
      ],
      h("h3", "Signatures"),
      signatureList(signatures),
    ],
    buttons: scan && [
      button("Move to another case", then(openAssign)),
      button("Staining run", then(openPlace)),
      scan.can_retry && button("Analyse again", then(openRetry)),
    ],
  });
}
