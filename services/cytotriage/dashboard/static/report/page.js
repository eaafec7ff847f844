// A released report. All that it shows comes from the frozen record, and nothing from the case as it is now.

import { CaseService } from "../lib/api.js";
import { cropSideUm, cropUrl } from "../lib/crops.js";
import { fill, h } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { isSimulated, methylationBadge, resultCard } from "../lib/methylation.js";
import { faultsInWords, modelStatus, qualityFacts } from "../lib/quality.js";
import { casePath, go, reportPath } from "../lib/router.js";
import { mayReview } from "../lib/session.js";
import { signatureList } from "../lib/signatures.js";
import { runCard } from "../lib/staining.js";
import { banner, button, facts } from "../lib/widgets.js";
import { ACTIONS, CALLS, counted, dateTime, imagesRemoved, sentence, wordsOf } from "../lib/words.js";
import { openNextCase } from "../case/claim.js";
import { deliveryStatus } from "../laboratory/report-status.js";

const MAX_PICTURES = 12;

export async function showReport({ root, params, signal }) {
  // The address holds the report's number, since its id is enough for an agent to read it.
  const detail = await CaseService.GetCase({ case_id: Number(params.caseId) || 0 });
  const ids = detail.signatures.map((signature) => signature.report_id).filter(Boolean);
  if (!ids[params.number - 1]) throw new Error("There is no such report.");
  const found = await CaseService.GetReport({ report_id: ids[params.number - 1] });
  const { report, superseded_by, reopened, images_removed_at } = found;

  const toCase = () => go(casePath(report.case_id));
  const linkTo = (number, text) =>
    h(
      "a",
      { href: `#${reportPath(report.case_id, number)}`, "aria-current": number === report.number && "true" },
      text,
    );
  bindKeys(
    "Report",
    [
      { keys: ["Escape"], does: "Back to the case", run: toCase },
      { keys: ["p"], does: "Print", run: () => print() },
      mayReview() && { keys: ["n"], does: "Claim and open the next case", run: openNextCase },
    ],
    signal,
  );
  if (signal.aborted) return;
  // Printed at the foot of every sheet.
  const { style } = document.documentElement;
  style.setProperty(
    "--sheet-name",
    `"${CSS.escape(`${report.accession}, report ${report.number}${superseded_by ? ", superseded" : ""}`)}"`,
  );
  signal.addEventListener("abort", () => style.removeProperty("--sheet-name"));
  fill(
    root,
    h(
      "div.report-tools",
      button("Back to the case", toCase, { key: "Esc" }),
      h(
        "nav",
        { "aria-label": "Reports" },
        ids.length > 1 && ids.map((_, index) => linkTo(index + 1, `Report ${index + 1}`)),
      ),
      button("Print", () => print(), { key: "p", kind: "primary" }),
    ),
    h(
      "article.report",
      superseded_by &&
        banner(
          "danger",
          h("span", h("b", "Superseded."), " This report was amended, and no longer stands. "),
          linkTo(ids.length, `See report ${ids.length}`),
        ),
      reopened && banner("warning", "The case has been opened again since this report was released."),
      deliveryStatus(report),
      reportBody(report, images_removed_at),
    ),
  );
}

function reportBody(report, removedAt) {
  const { signatures, methylation, methylation_only } = report;
  const last = signatures.at(-1);
  const test = methylation_only ? "DNA methylation" : "p16/Ki-67 dual-stain cytology";
  return [
    h(
      "header",
      h("div", h("p.muted", test), h("h1", h("bdi", report.accession))),
      h("b", report.number > 1 ? "Amended report" : "Report"),
    ),
    facts([
      ["HPV genotype", report.hpv_genotypes || "Not given"],
      ["Released", dateTime(last.signed_at, { zone: true })],
      ["Report number", report.number],
      methylation_only && ["No slide", report.no_slide_reason],
    ]),
    h(
      "div.result",
      { "data-call": report.call },
      h("strong", wordsOf(report.call)),
      report.confirmed.length > 0 && h("span", `${counted(report.confirmed.length, "dual-stained cell")} confirmed`),
      report.action && h("span", `${ACTIONS[report.action]} requested`),
      methylation_only && isSimulated(methylation) && h("span.badge.simulated", "Simulated"),
      methylation_only && h("span", "By methylation alone. No dual stain was read."),
    ),
    methylation.length > 0 && methylationSection(report),
    h("section", h("h2", "Signatures"), signatureList(report.signatures)),
    removedAt
      ? h("section", h("h2", "Images"), h("p", imagesRemoved(removedAt), " The rest of this report is as it was signed."))
      : report.confirmed.length > 0 && confirmedCells(report.confirmed),
    report.scans.map((scan, index) =>
      scanSection(scan, report.scans.length > 1 ? `Scan ${index + 1} of ${report.scans.length}` : "Scan"),
    ),
    h("footer", h("p", h("b", report.notice)), h("p.muted", `cytotriage ${report.software_version}`)),
  ];
}

function methylationSection({ methylation, methylation_call, methylation_only }) {
  const apart = [
    methylation_call && [methylationBadge(methylation_call, isSimulated(methylation)), " "],
    "A separate test, which has no part in the dual stain's result above.",
  ];
  const cards = methylation.map((result) => resultCard(result));
  return h("section", h("h2", "DNA methylation"), !methylation_only && h("p", apart), cards);
}

function confirmedCells(findings) {
  const figure = (finding) =>
    h(
      "figure",
      h("img", { src: cropUrl(finding), alt: "A confirmed cell" }),
      h("figcaption", `${cropSideUm(finding)} µm across`, finding.kind !== "cell" && `, ${finding.kind}`),
    );
  const title = findings.length > MAX_PICTURES ? `The first ${MAX_PICTURES} confirmed cells` : "Confirmed cells";
  return h("section", h("h2", title), h("div.figures", findings.slice(0, MAX_PICTURES).map(figure)));
}

function scanSection({ file, scanner, scanned_at, received_at, analysis, error, state, run }, title) {
  const source = [
    ["File", h("bdi", file)],
    ["Scanner", scanner],
    ["Scanned", dateTime(scanned_at ?? received_at)],
  ];
  if (!analysis)
    return h("section", h("h2", title), facts(source), h("p", `No result. ${sentence(error?.message ?? state)}`));
  const machine = analysis.call && ["Machine call", `${CALLS[analysis.call]}, ${counted(analysis.ds_cells, "cell")}`];
  return h(
    "section",
    h("h2", title),
    facts([...source, machine, ["Model", `${analysis.model.name} (${analysis.model.digest.slice(0, 12)})`]]),
    analysis.earlier_calls.includes("positive") && h("p", h("b", "An earlier analysis of this scan was positive.")),
    qualityFacts(analysis),
    analysis.faults.length > 0 && h("p", h("b", "Quality: "), faultsInWords(analysis)),
    run && runCard(run),
    modelStatus(analysis),
    h("p.muted.checksum", `Slide SHA-256 ${analysis.slide.sha256}`),
  );
}
